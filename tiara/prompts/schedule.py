"""Equation 5: the prompt as a pure function of frame, noise level and layer."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import cos, pi
from typing import NamedTuple

from .script import Hold

METHODS = ("promptblend", "interpolate", "switch", "motion_injection")
EASINGS: dict[str, Callable[[float], float]] = {
    "linear": lambda a: a,
    "ease_in_out": lambda a: (1 - cos(pi * a)) / 2,
    "ease_in": lambda a: a * a,
    "ease_out": lambda a: a * (2 - a),
}


class Mix(NamedTuple):
    """(1 - weight) of prompt `first`, and `weight` of the prompt after it."""

    first: int
    weight: float = 0.0


@dataclass(frozen=True)
class Schedule:
    holds: Sequence[Hold]
    method: str = "promptblend"
    easing: str = "linear"

    def mix(self, frame: int, in_step_range: bool, in_layer_range: bool) -> Mix:
        """`frame` counts video frames from the start of the whole video."""
        blends = self.method == "interpolate" or (self.method != "switch" and (in_step_range or in_layer_range))
        if self.method == "motion_injection" and not blends:
            return Mix(0)
        index = max(0, bisect_right(self.holds, frame, key=lambda hold: hold.start) - 1)
        end = self.holds[index].end
        if not blends or frame <= end or index == len(self.holds) - 1 or self.holds[index + 1].is_cut:
            return Mix(index)
        return Mix(index, EASINGS[self.easing]((frame - end) / (self.holds[index + 1].start - end)))
