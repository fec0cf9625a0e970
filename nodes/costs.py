"""What a sampler's run will cost, counted from the real plans."""

import time
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from ..tiara.host.editor.graphs import Graph
from ..tiara.host.editor.guess import Guess, Sampler
from ..tiara.sampling.plans.blocks import Blocks, usual_overlap
from ..tiara.sampling.plans.queue import Queue
from ..tiara.sampling.plans.rollout import Rollout
from ..tiara.sampling.timeline import TimeGrid
from .long_sampler import directing
from .plans import HistoryWidgets, QueueWidgets

COUNTED_WINDOWS = 12  # the cost of a longer video is scaled up from this many
MAX_WINDOW = 1024  # latent frames
MAX_COUNTED = 1_000_000  # latent frames in all windows
MAX_SECONDS = 1.0  # of counting
TOO_LARGE = "This run is too large to count."


def guess(node: Sampler) -> Guess:
    loop, only, follows = (node.value(name) for name in ("loop", "only", "script_follows_clip"))
    return node.guess(directing(bool(loop), only or "", bool(follows)))


def settings_of(node: Sampler) -> dict[str, Any]:
    """The widgets that decide a sampler's plan. A value is None if another node computes it."""
    inputs = node.graph[node.key]["inputs"]
    names = {field.name for field in fields(HistoryWidgets if "scheme" in inputs else QueueWidgets)}
    settings = {name: node.value(name) for name in names & inputs.keys()}
    return settings if "scheme" in inputs else {"preset": "default"} | settings


def makes_clips(settings: dict[str, Any]) -> bool:
    return "preset" in settings and None not in settings.values() and not QueueWidgets(**settings).is_stepwise


def sampler(graph: Graph, node: str, workflow: str | None = None) -> dict[str, Any]:
    """The arguments of `cost` for a node, or else why they are not known."""
    own = Sampler(graph, node, workflow)
    settings, found = settings_of(own), guess(own)
    steps, cfg = (None if "sigmas" in graph[node]["inputs"] else own.value("steps")), own.value("cfg")
    if None in settings.values() or not (makes_clips(settings) or (steps and cfg is not None)):
        return {"unknown": "A setting comes by wire, so the cost is not known."}
    if not found.window:
        return {"unknown": "The window is the model's own, so the cost is not known yet."}
    windows = [len(step.window.frames) for step in found.steps] if found.steps and makes_clips(settings) else None
    sizes = {"frames": found.frames, "stride": found.family.grid.stride, "window": found.window, "batch": found.batch}
    return {
        "arguments": settings
        | sizes
        | {"steps": steps or 1, "cfg": cfg or 1, "given": found.given, "windows": windows},
        "counts_passes": bool(steps) and cfg is not None,  # a clip takes as many, so its share is known without them
        "keeps_more": found.keeps_more,
    }


def _passes(
    chosen: QueueWidgets | HistoryWidgets, size: int, length: int, given: int, steps: int, grid: TimeGrid, cfg: float
) -> Iterator[tuple[int, int]]:
    """(passes, latent frames in each)"""
    plan: Queue | Rollout
    if isinstance(chosen, HistoryWidgets):
        plan = chosen.plan(size, grid, float, 1.0)
    elif chosen.is_stepwise:
        plan = chosen.plan(size, steps, grid, cfg)
        written = plan.window - plan.context - plan.ahead - plan.guides
        if steps * length * size / written > MAX_COUNTED:  # a sweep lists all its windows at once
            raise ValueError(TOO_LARGE)
    else:
        blocks = Blocks(size, usual_overlap(size) if chosen.context < 0 else grid.latents_in(chosen.context))
        yield from ((steps * (1 + (cfg != 1)), len(window.frames)) for window in blocks.windows(length, given))
        return
    for sweep in plan.sweeps(length, [1 - step / steps for step in range(steps + 1)], set(range(given))):
        for window in sweep.windows:
            yield sum(1 + bool(view.text and cfg != 1) for view in window.views), len(window.frames)


def cost(
    frames: int | None, stride: int, window: int, steps: int, cfg: float, batch: int = 1, given: int = 0,
    windows: list[int] | None = None, **settings: Any,
) -> dict[str, Any]:  # fmt: skip
    """Passes of one window of one video through the model. Without `frames`, only the ratio to ordinary sampling holds.

    `given` counts the latent frames that the video starts with. `windows` has those of each clip, if they are planned.
    """
    if not (1 <= steps <= 1000 and 1 <= stride < window):
        raise ValueError("window must hold at least two latent frames, and steps must lie between 1 and 1000.")
    grid, ordinary = TimeGrid(stride), steps * (1 + (cfg != 1))
    size, length = grid.latents_for(window), grid.latents_for(max(1, frames or COUNTED_WINDOWS * window))
    if not 0 <= given < length:
        raise ValueError("start_latent already fills the video. Make the video longer.")
    if size > MAX_WINDOW:
        raise ValueError(TOO_LARGE)
    given, made = min(given, size), length - given  # no window reads more of what is given
    counted = made if windows else min(made, COUNTED_WINDOWS * size)
    chosen = QueueWidgets(**settings) if "preset" in settings else HistoryWidgets(**settings)
    planned = [(ordinary, each) for each in windows or ()] or _passes(
        chosen, size, given + counted, given, steps, grid, cfg
    )
    passes, evaluated, deadline = 0, 0, time.thread_time() + MAX_SECONDS
    for count, latents in planned:
        passes, evaluated = passes + count, evaluated + count * latents
        if time.thread_time() > deadline:
            raise ValueError(TOO_LARGE)
    return {
        "passes": round(batch * passes * made / counted),
        "clips": batch * evaluated / min(size, length) * made / counted / ordinary,
        "ratio": evaluated / counted / ordinary,
    }
