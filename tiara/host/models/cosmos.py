from collections.abc import Iterable, Sequence
from typing import Any

from ...sampling.timeline import TimeGrid
from .adapter import Adapter
from .family import Family


class Cosmos(Adapter):
    def blocks(self) -> Sequence[Any]:
        return list(self.network.blocks.values())

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.blocks[0].block.attn for block in self.blocks())

    def cross_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.blocks[1].block.attn for block in self.blocks())


COSMOS = Family("Cosmos 1", ("GeneralDIT",), Cosmos, 121, "EmptyCosmosLatentVideo", TimeGrid(8))
COSMOS_PREDICT2 = Family(
    "Cosmos Predict2", ("MiniTrainDIT",), Adapter, 93, "CosmosPredict2ImageToVideoLatent", takes_sigmas=True, fps=16
)
