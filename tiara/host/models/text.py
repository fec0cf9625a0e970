"""Encoded prompts, and the choice among them for each frame of one model call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ...attention.streams import Choice, Streams
from ...prompts.align import Pairs

Conditioning = list[list[Any]]
# What the host's text encoders put beside the embedding
TEXT_KEYS = {
    "pooled_output",
    "attention_mask",
    "conditioning_byt5small",
    "minimax_token_tags",
    "unprocessed_ltxav_embeds",
}


@dataclass(frozen=True)
class Text:
    embedding: Tensor  # [1, tokens, channels]
    mask: Tensor  # [1, tokens], integer: some models read a float mask as a bias
    pooled: Tensor | None = None
    glyphs: tuple[Tensor, ...] = ()  # HunyuanVideo 1.5's encoding of text in quotes
    tags: Tensor | None = None  # MiniMax H3's mark on the tokens of a picture
    bias: Tensor | None = None  # [tokens]: the logarithm of what each counts for in attention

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
        pooled, tags = extras.get("pooled_output"), extras.get("minimax_token_tags")
        return cls(embedding, mask.long(), pooled, () if glyphs is None else (glyphs,), tags)

    def to(self, device: torch.device) -> "Text":
        pooled = None if self.pooled is None else self.pooled.to(device)
        return replace(self, embedding=self.embedding.to(device), mask=self.mask.to(device), pooled=pooled)

    def towards(self, other: "Text", weight: float) -> "Text":
        """For two texts that were padded to one length."""
        return Text(
            torch.lerp(self.embedding, other.embedding, weight),
            self.mask | other.mask,
            None if self.pooled is None or other.pooled is None else torch.lerp(self.pooled, other.pooled, weight),
            self.glyphs + other.glyphs,
            self.tags,
        )

    def aligned_towards(self, other: "Text", pairs: Pairs, weight: float) -> "Text":
        """Blends the tokens that meet. A token that occurs n times counts for 1/n each time, and one that meets none
        fades, so attention reads this as `self` at a weight of 0 and as `other` at 1."""
        both, count = torch.cat([self.embedding, other.embedding], dim=1), self.mask.shape[1]
        visible = torch.cat([self.mask, other.mask], dim=1)[0].tolist()
        tokens = []  # for each of the result's, the one or two rows of `both` that make it, with their shares
        for own, theirs in pairs:
            shares = {}
            if own is not None and visible[own]:
                shares[own] = 1 - weight
            if theirs is not None and visible[count + theirs]:
                shares[count + theirs] = weight
            if any(shares.values()):
                tokens.append(shares)
        times = Counter(row for shares in tokens for row in shares)
        start, end = both[:, list(map(min, tokens))], both[:, list(map(max, tokens))]
        counts_for = torch.tensor([sum(share / times[row] for row, share in shares.items()) for shares in tokens])
        return Text(start.lerp(end, weight), self.mask.new_ones(1, len(tokens)), bias=counts_for.log().to(both.device))


@dataclass(frozen=True)
class FrameTexts:
    texts: Sequence[Text]
    early: Sequence[Choice]  # each frame's in the layers below `from_layer`
    late: Sequence[Choice]
    from_layer: int = 0
    sound: Sequence[Choice] = ()  # for each of its latents

    @property
    def lengths(self) -> list[int]:
        return [text.embedding.shape[1] for text in self.texts]

    def streams(self, layer: int, start: int = 0) -> Streams:
        frames = self.late if layer >= self.from_layer else self.early
        return Streams(self.lengths, frames, start, self.sound, [text.bias for text in self.texts])

    @property
    def pooled(self) -> Tensor | None:
        """[texts, channels]"""
        vectors = [text.pooled for text in self.texts if text.pooled is not None]
        return torch.cat(vectors) if vectors else None

    def by_frame(self, vectors: Tensor) -> Tensor:
        """From one vector for each text, one for each frame, as in the last layer."""
        first, second, weights = map(list, zip(*self.late, strict=True))
        return vectors[first].lerp(vectors[second], vectors.new_tensor(weights)[:, None])
