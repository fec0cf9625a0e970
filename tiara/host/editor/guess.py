"""What a sampler will make, as far as its graph tells before any model is loaded."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from comfy_execution.graph_utils import is_link
from comfy_extras.nodes_math import MathExpressionNode

from ...prompts.schedule import Schedule
from ...prompts.script import Script, component_names, parse, read_ranges
from ...sampling.plans.blocks import Blocks, usual_overlap
from ...sampling.plans.shots import Step
from ..models import Family
from ..models.cosmos import COSMOS
from ..models.hunyuan import HUNYUAN_VIDEO
from ..models.ltx import LTX_VIDEO
from ..models.minimax import MINIMAX_H3
from ..models.mochi import MOCHI
from ..models.unet import ANIMATEDIFF, STABLE_VIDEO
from ..models.wan import WAN
from ..sampler.director import Options
from ..sampler.planner import Planner
from ..sampler.timeline import MAX_FRAMES, REDO, Layout, Redo, Timeline, Track
from . import graphs, runs
from .graphs import Graph
from .outline import Outline

MAX_PLANNED = 50_000  # latent frames in all windows
# By the name of the node that makes the latent, a family with its time grid and fps. Any other is taken for Wan's.
_FAMILIES = {
    "EmptyLatentImage": ANIMATEDIFF, "SVD": STABLE_VIDEO, "LTXV": LTX_VIDEO, "MiniMaxH3": MINIMAX_H3, "Mochi": MOCHI,
    "Cosmos(?!Predict)": COSMOS, "Wan22.*Latent|HunyuanVideo15|HunyuanImage|Kandinsky": HUNYUAN_VIDEO,
}  # fmt: skip
_KEEPS_LENGTH = re.compile("Sampler|Redo|NoiseMask|Upscale|Upsampler|AVLatent|Inplace|Guide|RepeatLatentBatch")
_LATENT_INPUTS = ("latent_image", "samples", "latent", "video_latent", "av_latent")
# A panel computes as a workflow is opened, so it takes no expression that could be slow.
_ARITHMETIC = re.compile(r"(?:[\d\s+\-/%(),.]|\*(?!\*)|\b(?:[a-z]|min|max|round|floor|ceil|int)\b(?!\s*\.)){1,200}")


@dataclass(frozen=True)
class Guess:
    """Lengths count video frames. None is not known."""

    family: Family
    fps: float
    frames: int | None
    window: int | None
    batch: int
    given: int  # latent frames of start_latent
    keeps_more: bool  # whether frames are kept that could not be counted
    steps: list[Step] | None  # of the window-by-window sampler
    offset: int = 0  # the video frame at which the script starts


@dataclass(frozen=True)
class Sampler:
    """A sampler node in a graph."""

    graph: Graph
    key: str
    workflow: str | None = None
    _results: dict[str, Any] = field(default_factory=dict)  # of Math Expression nodes

    def _source(self, key: str, name: str) -> Any:
        """An input's value or link, past primitives, switches and arithmetic."""
        found = self.graph[key]["inputs"].get(name)
        for _ in self.graph:
            if not is_link(found):
                break
            node = self.graph[found[0]]
            if node["class_type"].startswith("Primitive"):
                found = node["inputs"].get("value")
            elif node["class_type"] == "ComfySwitchNode" and isinstance(on := self.value("switch", found[0]), bool):
                found = node["inputs"].get("on_true" if on else "on_false")
            elif node["class_type"] == "ComfyMathExpression" and (results := self._computed(found[0])):
                found = results[found[1]]
            else:
                break
        return found

    def _computed(self, key: str) -> Any:
        """The outputs of a Math Expression, by which the official templates turn seconds into frames; or None."""
        if key not in self._results:
            self._results[key] = None
            values = {name.removeprefix("values."): self.value(name, key) for name in self.graph[key]["inputs"]}
            expression = values.pop("expression") or ""
            if _ARITHMETIC.fullmatch(expression) and all(isinstance(each, int | float) for each in values.values()):
                with suppress(Exception):  # a run reports it on that node
                    self._results[key] = MathExpressionNode.execute(expression, values).result
        return self._results[key]

    def value(self, name: str, key: str | None = None) -> Any:
        """None if another node computes it."""
        found = self._source(key or self.key, name)
        return None if is_link(found) else found

    def _chain(self, name: str) -> Iterator[str]:
        """The nodes that a latent has come through, back to the one that decides its length."""
        link = self._source(self.key, name)
        for _ in self.graph:
            if not is_link(link):
                return
            yield (key := link[0])
            if not _KEEPS_LENGTH.search(self._kind(key)):
                return
            link = next(filter(None, (self._source(key, each) for each in _LATENT_INPUTS)), None)

    def _kind(self, key: str) -> str:
        return self.graph[key]["class_type"]

    def _script(self, key: str, fps: float) -> Script | None:
        names = {"script", "fps", "transition", "seconds_per_prompt", "components"} & self.graph[key]["inputs"].keys()
        values = {name: self.value(name, key) for name in names}
        if None in values.values():
            return None
        try:
            if "components" in values:
                values["components"] = component_names(values["components"])
            return parse(values.pop("script"), values.pop("fps", 0) or fps, **values)
        except ValueError:  # the timeline shows it
            return None

    def _frames(self, key: str, name: str, family: Family, fps: float) -> int | None:
        found = self._source(key, name)
        if not is_link(found):
            return found
        kind = self._kind(found[0])
        script = self._script(found[0], fps) if kind in graphs.SCRIPT_OUTPUTS else None
        return graphs.frames_output(kind, script, family) if script else None

    def _length(self, chain: list[str], family: Family, fps: float) -> int | None:
        for key in chain:
            if self._kind(key) in graphs.SAMPLERS and self._source(key, "length"):
                return self._frames(key, "length", family, fps)
        if not chain:
            return None
        if self._kind(chain[-1]).startswith("VAEEncode") and is_link(pixels := self._source(chain[-1], "pixels")):
            kind = self._kind(pixels[0])
            return 1 if kind == "LoadImage" else self.value("length", pixels[0]) if kind == "ImageFromBatch" else None
        name = "batch_size" if family is ANIMATEDIFF else "video_frames" if family is STABLE_VIDEO else "length"
        return self._frames(chain[-1], name, family, fps)

    def _window(self, chain: list[str], family: Family, fps: float) -> int | None:
        """As the sampler chooses it, except where that takes the model's trained length."""
        if self._source(self.key, "window"):
            return self.value("window")
        if earlier := [key for key in chain if self._kind(key) in graphs.SAMPLERS]:
            return Sampler(self.graph, earlier[0])._window(chain[chain.index(earlier[0]) + 1 :], family, fps)
        return self._length(chain, family, fps) if self._source(self.key, "length") else None

    def _ran(self, script_node: str) -> Outline | None:
        """The real thing, from a run of this graph with any script and seed."""
        for run in runs.of_sampler(self.workflow, self.key):
            if graphs.changes(run.queued.graph, self.graph, self.key, script_node) <= graphs.SEEDS:
                return run.outline
        return None

    def guess(self, options: Options) -> Guess:
        chain, start = list(self._chain("latent_image")), list(self._chain("start_latent"))
        maker = self._kind(chain[-1]) if chain else ""
        fed = graphs.feeding(self.graph, self.key)
        script_node = next((key for key in fed if self._kind(key) in graphs.SCRIPT_OUTPUTS), "")
        ran = self._ran(script_node)
        family = ran.family if ran else next((own for name, own in _FAMILIES.items() if re.search(name, maker)), WAN)
        script = self._script(script_node, ran.fps if ran else family.fps) if script_node else None
        fps, grid = script.fps if script else family.fps, family.grid

        frames, window = self._length([self.key, *chain], family, fps), self._window(chain, family, fps)
        window = grid.frames_in(ran.planner.blocks.window) if ran else window
        batch = (self.value("batch_size", chain[-1]) or 1) if chain and family.frame_axis else 1
        for key in chain:
            batch *= (self.value("amount", key) or 1) if self._kind(key) == "RepeatLatentBatch" else 1
        given_frames = self._length(start, family, fps)
        given = ran.timeline.given if ran else grid.clip_latents(given_frames) if given_frames else 0
        keeps_more = bool(start and not given) or any("NoiseMask" in self._kind(key) for key in chain)
        if not (frames and window and frames <= MAX_FRAMES and grid.clip_latents(window) > 1):
            return Guess(family, fps, frames, window, batch, given, keeps_more, None)
        outline = ran or self._outline(chain, family, fps, grid.clip_latents(window), given, options)
        blocks = outline.planner.blocks
        if grid.clip_latents(frames) * blocks.window > MAX_PLANNED * max(1, blocks.window - blocks.overlap):
            return Guess(family, fps, frames, window, batch, given, keeps_more, None)
        director, every_step = outline.directed(script, grid.clip_latents(frames))
        steps = list(filter(director.is_needed, every_step))
        return Guess(family, fps, frames, window, batch, given, keeps_more, steps, director.offset)

    def _outline(
        self, chain: list[str], family: Family, fps: float, window: int, given: int, options: Options
    ) -> Outline:
        """The model decides how its windows overlap. These are the most used ones."""
        starts_on_picture = family is WAN and "start_image" in self.graph[chain[-1]]["inputs"]
        overlap = 1 if starts_on_picture else usual_overlap(window)
        overlap = min(overlap, 4 if family is LTX_VIDEO else 7 if family is MINIMAX_H3 else overlap)
        if (context := self.value("context") or -1) > 0:
            overlap = family.grid.latents_in(context)
        blocks, recalls = Blocks(window, overlap, family.grid.period), self.value("memory") != "off"
        planner = Planner(blocks, 1, False, starts_on_picture, False, starts_on_picture, recalls)
        marks = {}
        if self._kind(chain[0]) == "TiARA_Redo" and (ranges := self.value("ranges", chain[0])):
            marks[REDO] = Redo(read_ranges(ranges, "ranges"), self.value("fps", chain[0]) or 0, 1.0)
        none, video = (Track(torch.zeros(1, 1, length, 1, 1)) for length in (0, 1))
        timeline = Timeline(Layout(family), none, video, none, None, None, 1, 0, True, given)
        return Outline("", [], [], 0, planner, options, family, fps, timeline, marks, False, Schedule(()), False)
