"""One window after another, each an ordinary clip that begins with the end of the last."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..plan import Window, roles_of


def usual_overlap(window: int) -> int:
    """For a model with no trained way to continue. A third costs at most 1.5 times ordinary sampling."""
    return max(1, round(window / 3))


@dataclass(frozen=True)
class Blocks:
    window: int
    overlap: int
    period: int = 1  # windows start on multiples of this

    def windows(self, length: int, given: int = 0, has_ending: bool = False) -> Iterator[Window]:
        """The first `given` frames are there already. The last window is only as long as it needs to be."""
        done = given
        while done < length:
            start = max(0, done - self.overlap) // self.period * self.period
            stop = min(length, start + self.window)
            if stop <= done:
                raise ValueError(
                    "The context fills the whole window, so no frame is left to generate. Lower context or raise window."
                )
            if has_ending and 0 < 2 * (length - stop) < stop - done:  # a few frames cannot lead to an end picture
                stop -= (stop - done - (length - stop)) // 2 // self.period * self.period
            frames = tuple(range(start, stop))
            yield Window(frames, roles_of(frames, range(done, stop), set()), anchors=tuple(range(done - start)))
            done = stop
