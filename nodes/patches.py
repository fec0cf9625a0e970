from typing import Any

from comfy_api.latest import io

from ..tiara.attention.motion import MAX_STRENGTH, Reweighting
from ..tiara.host.patching import windows, wrappers
from ..tiara.host.patching.attention import AttentionPatch
from ..tiara.host.patching.frames import StepRange
from . import widgets

LAST_LAYER = 999


class Attention(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_Attention",
            display_name="TiARA Attention",
            category=widgets.CATEGORY,
            description="Makes each frame draw on its neighbours, less so where there is motion.",
            is_experimental=True,
            search_aliases=["temporal consistency", "flicker"],
            inputs=[
                io.Model.Input("model", tooltip="A video model."),
                io.Float.Input(
                    "alpha",
                    default=4.0,
                    min=0.0,
                    max=MAX_STRENGTH,
                    step=0.1,
                    tooltip="How much less a spot attends to itself in its own frame. Higher is steadier and slower.",
                ),
                io.Float.Input(
                    "corner_strength",
                    default=4.0,
                    min=0.0,
                    max=MAX_STRENGTH,
                    step=0.1,
                    tooltip="How much less a spot attends to itself in distant frames.",
                ),
                widgets.number(
                    "corner_width", 0.5, 0.0, 1.0, "Frames count as distant from (1 - this) of the window apart."
                ),
                widgets.number(
                    "low_band", 0.3, 0.0, 1.0, "Frequencies from this share of the Nyquist frequency count as motion."
                ),
                widgets.number(
                    "high_band", 0.9, 0.0, 1.0, "Frequencies from this share up count as noise and are ignored."
                ),
                widgets.whole(
                    "window_length", 7, 5, 31, "Length of the Blackman window over a row of the attention map. Odd."
                ),
                widgets.switch("constant", False, "Apply the whole of alpha everywhere, with no motion analysis."),
                widgets.number("start_percent", 0.0, 0.0, 1.0, "The part of sampling at which this starts."),
                widgets.number("end_percent", 1.0, 0.0, 1.0, "The part of sampling at which this ends."),
                widgets.whole("first_layer", 0, 0, LAST_LAYER, "The first block to change, counted from 0."),
                widgets.whole("last_layer", LAST_LAYER, 0, LAST_LAYER, "The last block to change."),
                widgets.switch(
                    "whole_frame",
                    False,
                    "On 3D attention, bias all of a frame and not just the same spot. Much stronger: try alpha 0.5 to 2 and no corners.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="For any sampler or guider.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        start_percent: float = 0.0,
        end_percent: float = 1.0,
        first_layer: int = 0,
        last_layer: int = LAST_LAYER,
        **settings: Any,
    ) -> io.NodeOutput:
        if first_layer > last_layer:
            raise ValueError("first_layer is after last_layer. Swap them.")
        patch = AttentionPatch(
            Reweighting(**settings), StepRange(start_percent, end_percent), range(first_layer, last_layer + 1)
        )
        return io.NodeOutput(wrappers.with_attention(model, patch))


class WindowFusion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_WindowFusion",
            display_name="Window Fusion (FreeNoise)",
            category=widgets.CATEGORY,
            description="Runs the model once on the whole video, with only its attention in overlapping windows.",
            is_experimental=True,
            search_aliases=["freenoise", "sliding window attention"],
            inputs=[
                io.Model.Input("model", tooltip="A video model."),
                widgets.window(),
                io.Int.Input(
                    "stride",
                    default=20,
                    min=1,
                    max=widgets.MAX_FRAMES,
                    tooltip="Video frames from one window to the next. FreeNoise uses a quarter of the window.",
                ),
                widgets.switch("freenoise", True, "Repeat the first window's noise, shuffled, along the video."),
            ],
            outputs=[io.Model.Output(tooltip="For the stock KSampler, with a latent of the whole length.")],
        )

    @classmethod
    def execute(cls, model: Any, window: int, stride: int, freenoise: bool = True) -> io.NodeOutput:
        return io.NodeOutput(windows.with_fusion(model, window, stride, freenoise))


class RandomizedBlending(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_RandomizedBlending",
            display_name="Randomized Blending",
            category=widgets.CATEGORY,
            description="Context windows that meet at a new random frame on every step, for refining a long video with a KSampler.",
            is_experimental=True,
            search_aliases=["streamingt2v", "refine long video"],
            inputs=[
                io.Model.Input("model", tooltip="A video model."),
                widgets.window(),
                io.Int.Input(
                    "overlap",
                    default=28,
                    min=1,
                    max=widgets.MAX_FRAMES,
                    tooltip="Video frames that two windows share. StreamingT2V uses a third of the window.",
                ),
                widgets.seed(),
            ],
            outputs=[io.Model.Output(tooltip="For a KSampler with a finished video and a low denoise.")],
        )

    @classmethod
    def execute(cls, model: Any, window: int, overlap: int, seed: int) -> io.NodeOutput:
        return io.NodeOutput(windows.with_random_cuts(model, window, overlap, seed))


NODES = [Attention, WindowFusion, RandomizedBlending]
