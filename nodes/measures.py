import json
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import comfy.model_management
from comfy_api.latest import io, ui

from ..tiara.host.media.pictures import pictures, rate
from ..tiara.host.patching import inspector, wrappers
from ..tiara.host.report import notify
from ..tiara.prompts.script import Script, parse
from . import widgets

if TYPE_CHECKING:
    from ..tiara.metrics.measure import Report

IMAGES_FPS = 16.0


def _text(name: str, default: str, tooltip: str) -> Any:
    return io.String.Input(name, default=default, optional=True, tooltip=tooltip)


def _one_of(images: Any, video: Any, names: str) -> Any:
    if images is not None and video is not None:
        raise ValueError(f"Connect only one of {names}. To compare two clips, use one first and one second input.")
    return video if images is None else images


def _prompt_at(parsed: Script, fps: float) -> Callable[[int], str]:
    """The prompt nearest in time, for a clip at `fps`."""
    changes = [(earlier.end + later.start) / 2 for earlier, later in zip(parsed.holds, parsed.holds[1:], strict=False)]
    return lambda frame: parsed.prompts[bisect_right(changes, frame * parsed.fps / fps)].text


def _script(script: str, fps: float | None) -> Script:
    parsed = parse(script, fps or IMAGES_FPS)
    if fps is None and [hold.start for hold in parsed.holds] != [hold.start for hold in parse(script, 240).holds]:
        notify([f"Images have no rate, so the script is timed at {IMAGES_FPS:g} fps. For another, use Create Video."])
    return parsed


def _differences(reports: Sequence["Report"], rates: Sequence[float]) -> Iterator[str]:
    sizes = ["{} × {}".format(*report.size) for report in reports]
    if len(set(sizes)) > 1:
        yield f"The clips are {sizes[0]} and {sizes[1]}. Scores depend on size, so scale one to the other to compare them."
    if max(rates) - min(rates) > 0.1:
        yield f"The clips run at {rates[0]:g} and {rates[1]:g} fps. Scores compare neighbouring frames, which favours the higher rate."


def _drawable(title: str, instead: str) -> str:
    from ..tiara.metrics.lettering import families_for  # slow to import

    if families_for(title):
        return title
    notify([f'No font on the server has all the letters of "{title[:60]}", so the plot says "{instead}".'])
    return instead


class Measure(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_Measure",
            display_name="Measure",
            category=widgets.CATEGORY,
            description="Measures a video's consistency and motion, and plots them over time, for one clip or two.",
            search_aliases=["vbench", "metrics", "flicker score", "compare videos"],
            is_output_node=True,
            inputs=[
                io.Image.Input("images", optional=True, tooltip="The frames of a clip. Connect this or video."),
                io.Video.Input("video", optional=True, tooltip="A clip of any length. Connect this or images."),
                io.Image.Input("second_images", optional=True, tooltip="The frames of a clip to compare with."),
                io.Video.Input("second_video", optional=True, tooltip="A clip to compare with."),
                _text("title", "first", "The first clip's name in the plot."),
                _text("second_title", "second", "The second clip's name in the plot."),
                _text(
                    "subject_model",
                    "",
                    "For subject consistency: a folder, or a Hugging Face name to download. The paper's is facebook/dino-vitb16. Empty skips it.",
                ),
                _text(
                    "clip_model",
                    "",
                    "For background consistency, CLIP-temp, CLIP score and imaging quality: a folder, or a Hugging Face name to download. The paper's is openai/clip-vit-base-patch32. Empty skips them.",
                ),
                _text("script", "", "For CLIP score: the prompt, or Prompt Split's normal form."),
            ],
            outputs=[
                io.String.Output(display_name="JSON", tooltip="Each clip's size and mean scores."),
                io.Image.Output(display_name="plot", tooltip="The scores over time, with a column for each clip."),
            ],
        )

    @classmethod
    def execute(
        cls, images: Any = None, video: Any = None, second_images: Any = None, second_video: Any = None,
        title: str = "first", second_title: str = "second", subject_model: str = "", clip_model: str = "",
        script: str = "",
    ) -> io.NodeOutput:  # fmt: skip
        from ..tiara.metrics import measure, networks, plots  # slow to import

        first = _one_of(images, video, "images and video")
        second = _one_of(second_images, second_video, "second_images and second_video")
        if first is None:
            raise ValueError("Measure has no clip. Connect images or video.")
        subject_model, clip_model = (name.strip().strip('"') for name in (subject_model, clip_model))
        if script.strip() and not clip_model:
            raise ValueError("script is only used for CLIP score. Give a clip_model too, or empty script.")
        clips = [clip for clip in (first, second) if clip is not None]
        own_rates = list(map(rate, clips))
        fps = next(filter(None, own_rates), None)  # the script's frames are those of the first video
        parsed, rates = (
            _script(script, fps) if script.strip() else None,
            [own or fps or IMAGES_FPS for own in own_rates],
        )
        device = comfy.model_management.get_torch_device()
        loaded: list[networks.Subject | networks.Clip] = []
        if subject_model or clip_model:
            comfy.model_management.free_memory(2**31, device)
        if subject_model:
            loaded.append(networks.Subject(subject_model, device))
        if clip_model:
            loaded.append(networks.Clip(clip_model, device))
        reports = [
            measure.measure(pictures(clip), loaded, _prompt_at(parsed, own) if parsed else None)
            for clip, own in zip(clips, rates, strict=True)
        ]
        notify(list(_differences(reports, rates)))
        summary = reports[0].summary() | ({"second": reports[1].summary()} if reports[1:] else {})
        titles = map(_drawable, (title, second_title)[: len(clips)], ("first", "second"))
        plot = plots.over_time(list(zip(titles, reports, strict=True)))
        text = json.dumps(summary, indent=1, ensure_ascii=False)
        return io.NodeOutput(text, plot, ui=ui.PreviewImage(plot, cls=cls).as_dict() | {"text": (text,)})


class AttentionInspector(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_AttentionInspector",
            display_name="Attention Inspector",
            category=widgets.CATEGORY,
            description="Shows the attention over frames and the motion intensity, with and without TiARA.",
            search_aliases=["attention map", "choose alpha", "visualize attention"],
            is_output_node=True,
            inputs=[
                io.Model.Input("model", tooltip="From TiARA Attention. A plain model is shown with TiARA's defaults."),
                io.Conditioning.Input("positive", tooltip="The prompt that made the clip."),
                io.Latent.Input("latent", tooltip="A sampled or encoded video. Its first window is used."),
                widgets.window(),
                widgets.number(
                    "percent", 0.5, 0.0, 0.99, "The part of sampling to look at: 0 is pure noise.", advanced=False
                ),
                widgets.whole("layer", -1, -1, 999, "The block to look at. -1 is the mean of all that TiARA changes."),
            ],
            outputs=[io.Image.Output(display_name="plot", tooltip="The maps without TiARA and with it.")],
        )

    @classmethod
    def execute(
        cls, model: Any, positive: Any, latent: dict[str, Any], window: int, percent: float = 0.5, layer: int = -1
    ) -> io.NodeOutput:
        from ..tiara.metrics import plots  # slow to import

        settings, maps = inspector.with_and_without(wrappers.as_set(model), positive, latent, window, percent, layer)
        where = "mean of the layers" if layer < 0 else f"layer {layer}"
        title = f"alpha {settings.alpha:g}, corners {settings.corner_strength:g}, {percent:.0%} of sampling, {where}"
        plot = plots.attention(title, *zip(*(each.means() for each in maps), strict=True))
        return io.NodeOutput(plot, ui=ui.PreviewImage(plot, cls=cls))


NODES = [Measure, AttentionInspector]
