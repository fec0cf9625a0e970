"""What one window gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from comfy.samplers import CFGGuider
from torch import Tensor

from ...sampling.plan import Role, Window
from .cutter import Cond, Conds, every_cond
from .timeline import Layout, Track


@dataclass
class Clip:
    """A window as an ordinary clip for the user's guider and solver. Its parts are its own, so they may be changed."""

    window: Window
    layout: Layout
    guiders: list[CFGGuider]  # the user's own, one for each expert
    conds: list[Conds]  # for each expert
    sigmas: Tensor  # of all experts
    references: Track
    video: Track
    guides: Track
    sound: Track | None
    past: Tensor  # all frames before those written
    past_sound: int  # leading latents of the sound that are finished
    past_noise: Callable[[], Tensor]  # from which the context was made
    wrappers: dict[str, Callable[..., Any]] = field(default_factory=dict)  # by the host's kind

    @property
    def context(self) -> Tensor:
        """The finished frames with which the window begins."""
        return self.past[:, :, self.past.shape[2] - len(self.window.having(Role.CONTEXT)) :]

    @property
    def every_cond(self) -> list[Cond]:
        return every_cond(self.conds)

    def tracks(self) -> list[Track]:
        return [self.references + self.video + self.guides, *([] if self.sound is None else [self.sound])]
