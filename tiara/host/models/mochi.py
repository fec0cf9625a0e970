from collections.abc import Iterable
from typing import Any

from ...sampling.timeline import TimeGrid
from .adapter import Adapter
from .family import Family


class Mochi(Adapter):
    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.attn for block in self.blocks())

    def other_tokens(self) -> tuple[int | None, int | None]:
        return 0, None


# It pools the text inside the network, for all frames at once.
MOCHI = Family("Mochi", ("AsymmDiTJoint",), Mochi, 163, "EmptyMochiLatentVideo", TimeGrid(6), takes_text=False)
