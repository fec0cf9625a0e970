"""What a plan is made of."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    """One call of the denoiser on a window.

    A frame that is listed at another level than its own is shown as its latest estimate of x0, freshly noised.
    """

    levels: tuple[float, ...]
    weight: float = 1.0  # the weights of a window's views sum to 1
    text: float = 0.0  # its share of the text guidance; these sum to 1 too
    noise_share: float = 1.0  # below 1, such frames get less noise and more signal than their level implies
    blind: bool = False  # whether the history is hidden, so that image conditioning must be too
    history_scale: float = 1.0  # above 1, the negative pass sees a fainter past, so CFG also guides towards that past


@dataclass(frozen=True)
class Window:
    frames: tuple[int, ...]
    written: tuple[int, ...]  # the frames that take a step
    views: tuple[View, ...]
    anchors: tuple[int, ...] = ()  # positions of history and guide frames


@dataclass(frozen=True)
class Sweep:
    """Windows that all read the video as it was before the sweep, and write no frame twice."""

    windows: Sequence[Window]
    stage: int = 0  # 1 for the finish, which a second model may take
    needed_from: int = 0  # no later sweep shows an earlier frame at another level than its own
