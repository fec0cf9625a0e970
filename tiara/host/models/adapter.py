"""Where TiARA, PromptBlend and the samplers reach into one call of a model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from ...attention import streams
from ...attention.grid import Attend, Grid, join
from ..report import HostChanged
from .call import Call, Handler, network_of
from .family import Family
from .text import FrameTexts, Text


class Adapter:
    """The defaults suit a diffusion transformer with 2 x 2 patches."""

    patch: ClassVar[int] = 2
    batches_texts: ClassVar[bool] = True  # whether the rows of one call can have different streams
    weighs_tokens: ClassVar[bool] = True  # whether a token reaches attention as it is, so that it can be repeated

    def __init__(self, family: Family, call: Call) -> None:
        self.family = family
        self.call, self.inputs, self.network = call, call.inputs, network_of(call.model)
        # With sound, the sampler sees video and audio as one flat pack.
        shape = self.shape = self.inputs["latent_shapes"][0] if call.x.ndim == 3 else call.x.shape
        sound = self.inputs["latent_shapes"][1:] if call.x.ndim == 3 else ()
        self.sound_latents: int = sound[0][family.sound.axis] if sound and family.sound else 0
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

    def own_texts(self, rows: slice) -> FrameTexts:
        """The text that the host gave some rows of the batch."""
        embedding, mask, only = (
            self.inputs["c_crossattn"][rows],
            self.inputs.get("attention_mask"),
            streams.Choice(0, 0),
        )
        text = Text(embedding, torch.ones_like(embedding[..., 0], dtype=torch.long) if mask is None else mask[rows])
        frames = [only] * len(self.token_frames())
        return FrameTexts([text], frames, frames, sound=[only] * self.sound_latents)

    def set_texts(self, batch: Sequence[FrameTexts]) -> None:
        """One for each equal share of the batch, such as CFG's two passes."""
        inputs, lengths = self.inputs, [sum(texts.lengths) for texts in batch]

        def end_to_end(part: str) -> Tensor:
            first: Tensor = getattr(batch[0].texts[0], part)
            out = first.new_zeros(len(self.call.x), max(lengths), *first.shape[2:])
            for rows, texts in zip(out.chunk(len(batch)), batch, strict=True):
                for text, span in zip(texts.texts, texts.streams(0).spans, strict=True):
                    rows[:, span] = getattr(text, part)
            return out

        inputs["c_crossattn"], every = end_to_end("embedding"), [text for texts in batch for text in texts.texts]
        if "attention_mask" in inputs or not all(text.mask.all() for text in every):
            inputs["attention_mask"] = end_to_end("mask")
        if "y" in inputs and (pooled := batch[0].pooled) is not None:
            inputs["y"] = batch[0].by_frame(pooled).mean(0).expand(len(self.call.x), -1)
        if len(every) > len(batch) or len(set(lengths)) > 1 or any(text.bias is not None for text in every):
            self.separate_texts(batch)

    def separate_texts(self, batch: Sequence[FrameTexts]) -> None:
        """Makes each frame read only its own of the texts that `set_texts` laid end to end."""
        for layer, module in self.cross_attention():
            self.call.intercept(module, partial(self.read_text, [texts.streams(layer) for texts in batch], False))

    def read_text(
        self, batch: Sequence[streams.Streams], is_sound: bool, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, plain: Attend
    ) -> Tensor | None:  # fmt: skip
        if k.shape[2] != max(sum(each.lengths) for each in batch):
            return None  # the attention to a start image
        count = self.sound_latents
        grid, parts = Grid(count, 1, q.shape[2] - count) if is_sound else self.grid(q.shape[2]), []
        for index, each in enumerate(batch):
            rows = slice(index * len(q) // len(batch), (index + 1) * len(q) // len(batch))
            own = mask if mask is None or len(mask) == 1 else mask[rows]
            chosen = replace(each, frames=each.sound) if is_sound else each
            parts.append(streams.cross(q[rows], k[rows], v[rows], own, grid, chosen, plain).transpose(1, 2))
        return join(parts, 0).transpose(1, 2)
