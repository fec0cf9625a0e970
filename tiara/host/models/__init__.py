"""One adapter for each model family."""

from typing import Any

from .adapter import Family
from .call import network_of
from .cogvideox import CogVideoX
from .cosmos import Cosmos, CosmosPredict2
from .hunyuan import HunyuanVideo
from .kandinsky import Kandinsky5
from .ltx import LTX2, LTXVideo
from .minimax import MiniMaxH3
from .mochi import Mochi
from .unet import SVD, AnimateDiff
from .wan import Wan, WanControlled

FAMILIES: tuple[type[Family], ...] = (
    Wan, WanControlled, LTXVideo, LTX2, HunyuanVideo, CogVideoX, MiniMaxH3, SVD, AnimateDiff, Mochi, Cosmos,
    CosmosPredict2, Kandinsky5,
)  # fmt: skip


def family_of(model: Any, feature: str, *, text: bool = False) -> type[Family]:
    """The adapter for the host's BaseModel. Raises if there is none, or if it lacks what `feature` needs."""
    names = {type(model).__name__, type(network_of(model)).__name__}
    able = [family for family in FAMILIES if family.takes_text or not text]
    found = next((family for family in FAMILIES if not names.isdisjoint(family.networks)), None)
    if found is None or found not in able:
        raise ValueError(
            f"{feature} does not support {found.name if found else 'this model'} ({type(model).__name__}). "
            f"Remove the node, or load one of: {'; '.join(family.name for family in able)}."
        )
    return found
