"""One window after another, each an ordinary clip that begins with the end of the last."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from ..plan import Window, roles_of


def usual_overlap(window: int) -> int:
    """For a model with no trained way to continue. A third costs 1.5 times ordinary sampling, so it is rounded down,
    except in windows so short that the motion would be lost."""
    return max(1, window // 3, min(3, round(window / 3)))


@dataclass(frozen=True)
class Blocks:
    window: int
    overlap: int
    period: int = 1  # windows start on multiples of this
    unsettled: Set[int] = frozenset()  # frames on which a window should not end, if half of it can be kept

    def windows(self, length: int, given: int = 0, has_ending: bool = False, ahead: int = 0) -> Iterator[Window]:
        """The first `given` frames are there already. The last window is only as long as it needs to be, and also reads
        `ahead` frames after the end."""
        done, end = given, length + ahead
        while done < length:
            start = max(0, done - self.overlap) // self.period * self.period
            stop = min(end, start + self.window)
            if stop < length:
                earlier = range(stop, (done + stop) // 2 - 1, -self.period)
                stop = next((each for each in earlier if each > done and each - 1 not in self.unsettled), stop)
            if has_ending and 0 < 2 * (end - stop) < stop - done:  # a few frames cannot lead to an end picture
                stop -= (stop - done - (end - stop)) // 2 // self.period * self.period
            while length <= stop < end:
                stop -= self.period
            if stop <= done:
                raise ValueError(
                    "The context fills the whole window, so no frame is left to generate. Lower context or raise window."
                )
            frames = tuple(range(start, stop))
            roles = roles_of(frames, range(done, min(stop, length)), set())
            yield Window(frames, roles, anchors=(*range(done - start), *range(length - start, stop - start)))
            done = stop
