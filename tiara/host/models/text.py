"""Encoded prompts, and the choice among them for each frame of one model call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...attention.streams import Streams

Conditioning = list[list[Any]]


@dataclass(frozen=True)
class Text:
    embedding: Tensor  # [1, tokens, channels]
    mask: Tensor  # [1, tokens], integer: some models read a float mask as a bias
    pooled: Tensor | None = None
    glyphs: tuple[Tensor, ...] = ()  # HunyuanVideo 1.5's encoding of text in quotes

    @classmethod
    def of(cls, conditioning: Conditioning) -> "Text":
        if len(conditioning) != 1 or len(conditioning[0][0]) != 1:
            raise ValueError(
                "Each prompt must be one plain conditioning, but this one is combined, scheduled or batched. "
                "Connect a single text encoder's output, and combine after Prompt Blend."
            )
        embedding, extras = conditioning[0]
        mask, glyphs = extras.get("attention_mask"), extras.get("conditioning_byt5small")
        mask = torch.ones(embedding.shape[:2]) if mask is None else mask
        return cls(embedding, mask.long(), extras.get("pooled_output"), () if glyphs is None else (glyphs,))

    def to(self, device: torch.device) -> "Text":
        pooled = None if self.pooled is None else self.pooled.to(device)
        return Text(self.embedding.to(device), self.mask.to(device), pooled, self.glyphs)

    def towards(self, other: "Text", weight: float) -> "Text":
        """The shorter text is extended with zeros. A token counts if it counts in either."""
        length = max(self.mask.shape[1], other.mask.shape[1])

        def extended(x: Tensor) -> Tensor:
            missing = length - x.shape[1]
            return torch.cat([x, x.new_zeros(1, missing, *x.shape[2:])], dim=1) if missing else x

        return Text(
            torch.lerp(extended(self.embedding), extended(other.embedding), weight),
            extended(self.mask) | extended(other.mask),
            None if self.pooled is None or other.pooled is None else torch.lerp(self.pooled, other.pooled, weight),
            self.glyphs + other.glyphs,
        )


@dataclass(frozen=True)
class FrameTexts:
    texts: Sequence[Text]
    early: Sequence[int]  # each frame's text in the layers below `from_layer`
    late: Sequence[int]
    from_layer: int

    def streams(self, layer: int, start: int = 0) -> Streams:
        lengths = [text.mask.shape[1] for text in self.texts]
        return Streams(lengths, self.late if layer >= self.from_layer else self.early, start)

    @property
    def pooled(self) -> Tensor | None:
        """[texts, channels]"""
        vectors = [text.pooled for text in self.texts if text.pooled is not None]
        return torch.cat(vectors) if vectors else None
