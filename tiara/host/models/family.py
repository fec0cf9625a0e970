"""The facts about a model family that hold for every call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from comfy.model_patcher import ModelPatcher

from ...sampling.timeline import SoundGrid, TimeGrid

if TYPE_CHECKING:
    from .adapter import Adapter

TRAINED_FRAMES = "tiara_trained_frames"  # an attachment of a model whose class does not tell


@dataclass(frozen=True)
class Family:
    name: str
    networks: tuple[str, ...]  # the host's class names
    adapter: type["Adapter"]
    trained_frames: int
    empty_latent: str  # the node that makes one
    grid: TimeGrid = TimeGrid(4)
    frame_axis: int = 2
    takes_text: bool = True  # a text for each frame
    takes_sigmas: bool = False  # a noise level for each frame
    sound: SoundGrid | None = None
    needs_sound: bool = False
    other_trained_frames: Mapping[str, int] = field(default_factory=dict)  # by the host's model class

    def trained_length(self, model: ModelPatcher) -> int:
        """In video frames."""
        usual = self.other_trained_frames.get(type(model.model).__name__, self.trained_frames)
        return model.get_attachment(TRAINED_FRAMES) or usual
