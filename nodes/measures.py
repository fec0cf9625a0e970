import json
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import comfy.model_management
from comfy_api.latest import io, ui

from ..tiara.host.media.pictures import pictures
from ..tiara.host.patching import inspector
from ..tiara.prompts.script import parse
from . import widgets


def _text(name: str, default: str, tooltip: str) -> Any:
    return io.String.Input(name, default=default, optional=True, tooltip=tooltip)


def _one_of(images: Any, video: Any, names: str) -> Any:
    if images is not None and video is not None:
        raise ValueError(f"Connect only one of {names}. To compare two clips, use one first and one second input.")
    return video if images is None else images


def _prompt_at(script: str, fps: float) -> Callable[[int], str]:
    parsed = parse(script, fps)
    changes = [(earlier.end + later.start) / 2 for earlier, later in zip(parsed.holds, parsed.holds[1:], strict=False)]
    return lambda frame: parsed.prompts[bisect_right(changes, frame)].text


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
            outputs=[io.String.Output(display_name="JSON"), io.Image.Output(display_name="plot")],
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
        device = comfy.model_management.get_torch_device()
        loaded: list[networks.Subject | networks.Clip] = []
        if subject_model or clip_model:
            comfy.model_management.free_memory(2**31, device)
        if subject_model:
            loaded.append(networks.Subject(subject_model, device))
        if clip_model:
            fps = 16.0 if video is None else float(video.get_frame_rate())
            loaded.append(networks.Clip(clip_model, device, _prompt_at(script, fps) if script.strip() else None))
        clips = [(title, first), *([] if second is None else [(second_title, second)])]
        reports = [(name[:60], measure.measure(pictures(clip), loaded)) for name, clip in clips]
        summary = reports[0][1].summary() | ({"second": reports[1][1].summary()} if reports[1:] else {})
        text, plot = json.dumps(summary, indent=1, ensure_ascii=False), plots.over_time(reports)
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
            outputs=[io.Image.Output(display_name="plot")],
        )

    @classmethod
    def execute(
        cls, model: Any, positive: Any, latent: dict[str, Any], window: int, percent: float = 0.5, layer: int = -1
    ) -> io.NodeOutput:
        from ..tiara.metrics import plots  # slow to import

        settings, maps = inspector.with_and_without(model, positive, latent, window, percent, layer)
        where = "mean of the layers" if layer < 0 else f"layer {layer}"
        title = f"alpha {settings.alpha:g}, corners {settings.corner_strength:g}, {percent:.0%} of sampling, {where}"
        plot = plots.attention(title, *zip(*(each.means() for each in maps), strict=True))
        return io.NodeOutput(plot, ui=ui.PreviewImage(plot, cls=cls))


NODES = [Measure, AttentionInspector]
