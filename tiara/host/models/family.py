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
    fps: float = 24
    other_fps: Mapping[str, float] = field(default_factory=dict)
    reads_fps: bool = False  # from the conditioning's frame_rate

    def trained_length(self, model: ModelPatcher) -> int:
        """In video frames."""
        usual = self.other_trained_frames.get(type(model.model).__name__, self.trained_frames)
        return model.get_attachment(TRAINED_FRAMES) or usual

    def checked_fps(self, model: ModelPatcher, fps: float) -> float:
        """0 stands for the model's own."""
        own = float(self.other_fps.get(type(model.model).__name__, self.fps))
        if fps and fps != own and self.sound and not self.reads_fps:
            raise ValueError(
                f"{self.name} makes its sound for {own:g} fps, so {fps:g} would part it from the picture. Set fps to 0."
            )
        if fps and not 1 <= fps <= 240:
            raise ValueError(f"fps is {fps:g}. Set it to between 1 and 240, or to 0 for the model's own.")
        return float(fps or own)
