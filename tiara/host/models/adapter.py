"""Where TiARA, PromptBlend and the samplers reach into one call of a model."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from ...attention import streams
from ...attention.grid import Attend, Grid
from ..report import HostChanged
from .call import Call, Handler, network_of
from .family import Family
from .text import FrameTexts, Text


class Adapter:
    """The defaults suit a diffusion transformer with 2 x 2 patches."""

    patch: ClassVar[int] = 2

    def __init__(self, family: Family, call: Call) -> None:
        self.family = family
        self.call, self.inputs, self.network = call, call.inputs, network_of(call.model)
        # With sound, the sampler sees video and audio as one flat pack.
        shape = self.shape = self.inputs["latent_shapes"][0] if call.x.ndim == 3 else call.x.shape
        self.latents = self.count_latents(shape)
        self.spots = -(-shape[-2] // self.patch) * -(-shape[-1] // self.patch)
        self.joint_texts: FrameTexts | None = None  # set if frames choose their text inside the self-attention

    # Time

    def count_latents(self, shape: Sequence[int]) -> int:
        if len(shape) != 5:
            raise ValueError(f"This {self.family.name} model is making an image. Give the sampler a video latent.")
        return shape[2]

    def token_frames(self) -> Sequence[int]:
        """The latent frame that stands for each frame of tokens."""
        return range(self.latents)

    def sub_window(self) -> Sequence[int] | None:
        """The latent frames of this call, if a node pack has windows of its own."""
        return None

    def given_frames(self) -> Tensor | None:
        """A flag for each latent frame that the conditioning supplies."""
        mask = self.inputs.get("denoise_mask")
        return None if mask is None or mask.ndim != 5 else mask.amax((0, 1, 3, 4)) < 1

    # Attention

    def blocks(self) -> Sequence[Any]:
        return self.network.blocks

    def decoder_start(self) -> int:
        return len(self.blocks()) // 2

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        """(layer, the module that makes the attention call over frames)"""
        return enumerate(block.self_attn for block in self.blocks())

    def intercept(self, module: Any, handler: Handler) -> None:
        self.call.intercept(module, handler)

    def other_tokens(self) -> tuple[int | None, int | None]:
        """How many tokens come before and after the video in that call. One of the two may be unknown."""
        return 0, 0

    def grid(self, tokens: int) -> Grid:
        frames = len(self.token_frames())
        before, after = self.other_tokens()
        spare = tokens - frames * self.spots - (before or 0) - (after or 0)
        if spare < 0 or (spare and None not in (before, after)):
            raise HostChanged(
                f"{self.family.name} attends over {tokens} tokens, which does not fit {frames} frames of {self.spots}"
            )
        return Grid(frames, self.spots, spare if before is None else before)

    # A timestep per frame

    def set_timesteps(self, timesteps: Tensor) -> None:
        """`timesteps` is [batch, latent frames]."""
        self.call.wrap(self.call.model, lambda *_, **__: timesteps, "process_timestep")

    # A text per frame

    def prepare_text(self, text: Text, extras: dict[str, Any]) -> Text:
        """The part of text encoding that the host leaves to the model, done once for each prompt."""
        return text

    def cross_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.cross_attn for block in self.blocks())

    def text_start(self) -> int:
        """In joint attention, the first token of the prompt."""
        return 0

    def set_texts(self, texts: FrameTexts) -> None:
        rows, inputs = len(self.call.x), self.inputs
        inputs["c_crossattn"] = torch.cat([text.embedding for text in texts.texts], dim=1).expand(rows, -1, -1)
        if "attention_mask" in inputs or not all(text.mask.all() for text in texts.texts):
            inputs["attention_mask"] = torch.cat([text.mask for text in texts.texts], dim=1).expand(rows, -1)
        if "y" in inputs and (pooled := texts.pooled) is not None:
            inputs["y"] = pooled[list(texts.late)].mean(0).expand(rows, -1)
        if len(texts.texts) > 1:
            self.separate_texts(texts)

    def separate_texts(self, texts: FrameTexts) -> None:
        """Makes each frame read only its own of the texts that `set_texts` laid end to end."""
        for layer, module in self.cross_attention():
            self.call.intercept(module, partial(self._read_text, texts.streams(layer)))

    def _read_text(
        self, choice: streams.Streams, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, plain: Attend
    ) -> Tensor | None:
        if k.shape[2] != sum(choice.lengths):
            return None  # the attention to a start image
        return streams.cross(q, k, v, mask, self.grid(q.shape[2]), choice, plain)
