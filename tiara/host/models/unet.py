"""The paper's own setting: U-Nets with 2D + 1D attention, whose frames lie along the batch."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import lcm
from typing import Any

import torch
from torch import Tensor

from ...attention.streams import Choice
from ...sampling.timeline import TimeGrid
from .adapter import Adapter
from .call import Call, Handler
from .family import Family
from .text import FrameTexts


def _inside(module: Any, class_name: str) -> list[Any]:
    return [child for child in module.modules() if type(child).__name__ == class_name]


class _UNet(Adapter):
    """A layer is one of the U-Net's input, middle and output blocks, counted in that order."""

    def __init__(self, family: Family, call: Call) -> None:
        super().__init__(family, call)
        self.spots = 1

    def count_latents(self, shape: Sequence[int]) -> int:
        return shape[0] // len(self.call.options["cond_or_uncond"])

    def blocks(self) -> Sequence[Any]:
        return [*self.network.input_blocks, self.network.middle_block, *self.network.output_blocks]

    def decoder_start(self) -> int:
        return len(self.network.input_blocks) + 1

    def _each(self, class_name: str) -> list[tuple[int, Any]]:
        return [(layer, found) for layer, block in enumerate(self.blocks()) for found in _inside(block, class_name)]

    def set_timesteps(self, timesteps: Tensor) -> None:
        super().set_timesteps(timesteps.flatten())


class SVD(_UNet):
    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return [
            (layer, block.attn1) for layer, found in self._each("SpatialVideoTransformer") for block in found.time_stack
        ]


class AnimateDiff(_UNet):
    batches_texts = weighs_tokens = False

    def __init__(self, family: Family, call: Call) -> None:
        super().__init__(family, call)
        self._temporal = self._each("VersatileAttention")  # the motion modules are in the U-Net only while it samples
        if not self._temporal:
            raise ValueError(
                "This image model has no motion module. Add one with AnimateDiff-Evolved, or load a video model."
            )

    def sub_window(self) -> Sequence[int] | None:
        return self.call.options.get("ad_params", {}).get("sub_idxs")

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return self._temporal

    def intercept(self, module: Any, handler: Handler) -> None:
        self.call.intercept_attribute(module, "actual_attention", handler)

    def set_texts(self, batch: Sequence[FrameTexts]) -> None:
        # Repeating a whole text leaves cross-attention as it is.
        (texts,), clips = batch, len(self.call.x) // self.latents
        length = lcm(*texts.lengths)
        bank = torch.cat([text.embedding.repeat(1, length // text.mask.shape[1], 1) for text in texts.texts])
        self.inputs["c_crossattn"] = bank[[choice.first for choice in texts.late] * clips]
        if "y" in self.inputs and (pooled := texts.pooled) is not None:  # SDXL: the pooled text, then the picture size
            size = self.inputs["y"][:, pooled.shape[1] :].to(pooled)
            self.inputs["y"] = torch.cat([texts.by_frame(pooled).repeat(clips, 1), size], dim=1)

        def read(choices: Sequence[Choice], forward: Any, x: Tensor, context: Tensor, **kwargs: Any) -> Tensor:
            first, second, weights = (list(each) * clips for each in zip(*choices, strict=True))
            out = forward(x, context=bank[first].to(context), **kwargs)
            if first == second:
                return out
            return out.lerp(
                forward(x, context=bank[second].to(context), **kwargs), out.new_tensor(weights).view(-1, 1, 1)
            )

        # Another node's patch on the cross-attention must see both texts, and only the whole block calls it.
        options = self.call.options
        is_patched = "attn2_patch" in options.get("patches", {}) or options.get("patches_replace", {}).get("attn2")
        for layer, block in self._each("BasicTransformerBlock") if len(texts.texts) > 1 else ():
            self.call.wrap(block if is_patched else block.attn2, partial(read, texts.streams(layer).frames))


STABLE_VIDEO = Family(
    "Stable Video Diffusion",
    ("SVD_img2vid",),
    SVD,
    25,
    "SVD_img2vid_Conditioning",
    TimeGrid(1),
    frame_axis=0,
    takes_text=False,
    takes_sigmas=True,
)
ANIMATEDIFF = Family(
    "SD1.5 and SDXL with AnimateDiff-Evolved",
    ("UNetModel",),
    AnimateDiff,
    16,
    "Empty Latent Image",
    TimeGrid(1),
    frame_axis=0,
    takes_sigmas=True,
    fps=8,
)
