from collections.abc import Iterable
from typing import Any

from .adapter import Family


class Mochi(Family):
    name = "Mochi"
    networks = ("AsymmDiTJoint",)
    frames_per_latent = 6
    takes_text = False  # it pools the text inside the network, for all frames at once

    def self_attention(self) -> Iterable[tuple[int, Any]]:
        return enumerate(block.attn for block in self.blocks())

    def other_tokens(self) -> tuple[int | None, int | None]:
        return 0, None
