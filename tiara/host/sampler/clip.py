"""What one window gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from comfy.samplers import CFGGuider
from torch import Tensor

from ...sampling.plan import Role, Window
from ...sampling.plans.shots import Step
from ..patching.frames import Frames
from .cutter import Cond, Conds, every_cond
from .timeline import Layout, Track


@dataclass(frozen=True)
class Ending:
    """What a window must lead to: frames that are kept, or an end picture."""

    kept: Tensor | None = None  # the window's last latent frames
    picture: Tensor | None = None  # [batch, height, width, 3]
    ends_on: Tensor | None = None  # in place of a picture: latent frames whose last video frame it is
    is_first_frame: bool = False  # or whose first


@dataclass
class Clip:
    """A window as an ordinary clip for the user's guider and solver. Its parts are its own, so they may be changed."""

    step: Step
    frames: Frames
    layout: Layout
    guiders: list[CFGGuider]  # the user's own, one for each expert
    conds: list[Conds]  # for each expert
    sigmas: Tensor  # of all experts
    references: Track
    video: Track
    guides: Track
    sound: Track | None
    past: Tensor  # the shot's frames before those written
    past_sound: int  # leading latents of the sound that are finished
    past_noise: Callable[[], Tensor]  # from which the context was made
    ending: Ending | None = None
    start_picture: Tensor | None = None  # encoded, for a model whose clips cannot begin with it as their past
    wrappers: dict[str, Callable[..., Any]] = field(default_factory=dict)  # by the host's kind

    @property
    def window(self) -> Window:
        return self.step.window

    @property
    def opens(self) -> bool:
        """Whether it starts where its shot does."""
        return self.window.frames[0] == self.step.shot.frames.start

    @property
    def context(self) -> Tensor:
        """The finished frames with which the window begins."""
        return self.past[:, :, self.past.shape[2] - len(self.window.having(Role.CONTEXT)) :]

    @property
    def every_cond(self) -> list[Cond]:
        return every_cond(self.conds)

    def tracks(self) -> list[Track]:
        return [self.references + self.video + self.guides, *([] if self.sound is None else [self.sound])]
