from collections.abc import Iterable, Sequence
from typing import Any

from .adapter import Family


class Cosmos(Family):
    name = "Cosmos 1"
    networks = ("GeneralDIT",)
    frames_per_latent = 8

    def blocks(self) -> Sequence[Any]:
        return list(self.network.blocks.values())

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.blocks[0].block.attn for block in self.blocks())

    def cross_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.blocks[1].block.attn for block in self.blocks())


class CosmosPredict2(Family):
    name = "Cosmos Predict2"
    networks = ("MiniTrainDIT",)
    takes_levels = True
