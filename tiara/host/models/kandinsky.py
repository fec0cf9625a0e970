from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from .adapter import Adapter
from .family import Family
from .text import FrameTexts


class Kandinsky5(Adapter):
    batches_texts = weighs_tokens = False

    def blocks(self) -> Sequence[Any]:
        return self.network.visual_transformer_blocks

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.self_attention for block in self.blocks())

    def cross_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.cross_attention for block in self.blocks())

    def separate_texts(self, batch: Sequence[FrameTexts]) -> None:
        super().separate_texts(batch)

        def one_by_one(forward: Any, context: Tensor, time: Tensor, positions: Tensor, **kwargs: Any) -> Tensor:
            parts = context.split(batch[0].lengths, dim=1)
            return torch.cat([forward(part, time, positions[:, : part.shape[1]], **kwargs) for part in parts], dim=1)

        for block in self.network.text_transformer_blocks:
            self.call.wrap(block, one_by_one)


KANDINSKY_5 = Family("Kandinsky 5", ("Kandinsky5",), Kandinsky5, 121, "Kandinsky5ImageToVideo")
