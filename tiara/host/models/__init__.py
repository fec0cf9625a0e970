"""The model families: the facts about each, and its adapter for one model call."""

from comfy.model_base import BaseModel

from .adapter import Adapter
from .call import network_of
from .cogvideox import COGVIDEOX
from .cosmos import COSMOS, COSMOS_PREDICT2
from .family import Family
from .hunyuan import HUNYUAN_VIDEO
from .kandinsky import KANDINSKY_5
from .ltx import LTX_2, LTX_VIDEO
from .minimax import MINIMAX_H3
from .mochi import MOCHI
from .unet import ANIMATEDIFF, STABLE_VIDEO
from .wan import WAN, WAN_CONTROLLED

__all__ = ["FAMILIES", "Adapter", "Family", "family_of"]

FAMILIES = (
    WAN, WAN_CONTROLLED, LTX_VIDEO, LTX_2, HUNYUAN_VIDEO, COGVIDEOX, MINIMAX_H3, STABLE_VIDEO, ANIMATEDIFF, MOCHI, COSMOS,
    COSMOS_PREDICT2, KANDINSKY_5,
)  # fmt: skip


def family_of(model: BaseModel, feature: str, *, text: bool = False) -> Family:
    """Raises if the model is of no known family, or lacks what `feature` needs."""
    names = {type(model).__name__, type(network_of(model)).__name__}
    able = [family for family in FAMILIES if family.takes_text or not text]
    found = next((family for family in FAMILIES if not names.isdisjoint(family.networks)), None)
    if found is None or found not in able:
        raise ValueError(
            f"{feature} does not support {found.name if found else 'this model'} ({type(model).__name__}). "
            f"Remove the node, or load one of: {'; '.join(family.name for family in able)}."
        )
    return found
