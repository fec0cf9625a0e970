"""What a plan is made of."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    """What a window does with one of its frames."""

    WRITE = auto()
    CONTEXT = auto()  # read: the frames just before those written
    MEMORY = auto()  # read: from further back
    GIVEN = auto()  # read: the user's own
    AHEAD = auto()  # read: later frames, which another window writes


PAST = (Role.CONTEXT, Role.MEMORY, Role.GIVEN)


@dataclass(frozen=True)
class View:
    """One call of the denoiser on a window.

    A frame that is listed at another level than its own is shown as its latest estimate of x0, freshly noised.
    """

    sigmas: tuple[float, ...]
    weight: float = 1.0  # the weights of a window's views sum to 1
    text: float = 0.0  # its share of the text guidance; these sum to 1 too
    noise_share: float = 1.0  # below 1, such frames get less noise and more signal than their level implies
    blind: bool = False  # whether the history is hidden, so that image conditioning must be too
    history_scale: float = 1.0  # above 1, the negative pass sees a fainter past, so CFG also guides towards that past


@dataclass(frozen=True)
class Window:
    frames: tuple[int, ...]
    roles: tuple[Role, ...]
    views: tuple[View, ...] = ()  # none if the user's own solver steps it
    anchors: tuple[int, ...] = ()  # positions of finished frames, which TiARA's corners spare

    def having(self, role: Role) -> tuple[int, ...]:
        return tuple(frame for frame, own in zip(self.frames, self.roles, strict=True) if own is role)

    @property
    def written(self) -> tuple[int, ...]:
        return self.having(Role.WRITE)


def roles_of(frames: Sequence[int], written: range, given: Set[int], memory: int = 0) -> tuple[Role, ...]:
    """The first `memory` frames come from further back."""

    def role(position: int, frame: int) -> Role:
        if frame in given:
            return Role.GIVEN
        if frame in written:
            return Role.WRITE
        if frame >= written.stop:
            return Role.AHEAD
        return Role.MEMORY if position < memory else Role.CONTEXT

    return tuple(role(position, frame) for position, frame in enumerate(frames))


@dataclass(frozen=True)
class Sweep:
    """Windows that all read the video as it was before the sweep, and write no frame twice."""

    windows: Sequence[Window]
    stage: int = 0  # 1 for the finish, which a second model may take
    needed_from: int = 0  # no later sweep shows an earlier frame at another level than its own
