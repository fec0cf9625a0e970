"""What decides a film's windows, beside its script and its length. It holds no model, so it can outlive a run."""

from dataclasses import dataclass, replace
from itertools import pairwise

from ...sampling.plans.blocks import Blocks
from ...sampling.plans.shots import Step
from ..patching.context import Video
from ..patching.frames import Frames
from .director import Director


@dataclass(frozen=True)
class Planner:
    blocks: Blocks
    ahead: int  # kept latent frames that a window reads after those that it makes
    has_ending: bool  # whether the conditioning has an end picture
    needs_picture: bool  # whether the model was never trained to start from nothing
    makes_sound: bool
    has_picture: bool = False  # whether the conditioning has a start picture
    recalls: bool = False  # whether a cut brings back a subject that has been seen

    def stage_cuts(self, director: Director) -> None:
        director.stage_cuts(self.needs_picture, self.has_picture, self.recalls)

    def steps(self, director: Director) -> list[Step]:
        # A lone picture from the middle of a transition can have a blurred subject, and the next window would lose it.
        unsettled = director.in_transitions() if self.needs_picture else set()
        steps = director.steps(replace(self.blocks, unsettled=unsettled), self.ahead, self.has_ending)
        starts, stride = set(director.scene_starts()[1:]), self.blocks.window - self.blocks.overlap

        def follows_change(step: Step) -> bool:
            first = step.window.frames[0]
            return not starts.isdisjoint(
                range(max(first - stride, step.shot.frames.start + step.shot.lead) + 1, first + 1)
            )

        return [replace(step, follows_change=follows_change(step)) for step in steps]

    def video(self, director: Director, steps: list[Step]) -> Video:
        """A line of dialogue may go to each window's stretch, and to those that are there already."""
        timeline, steps = director.job.timeline, [step for step in steps if not step.is_staging]
        edges = {0, len(timeline), *(edge for step in steps for edge in (step.shown.start, step.kept.stop))}
        with_sound = tuple(range(*pair) for pair in pairwise(sorted(edges))) if self.makes_sound else ()
        return Video(len(timeline.references) + len(timeline), with_sound, director.retimed)


def frames_of(step: Step, references: int) -> Frames:
    """What the patches are told of a window that has this many reference frames before it."""
    window, times = step.window, step.shot.times
    return Frames(
        range(window.frames[0], window.frames[-1] + 1 + references),
        anchors=tuple(references + each for each in window.anchors),
        written=step.shown,
        times=times[:1] if step.is_staging and times else times,
    )
