"""From a script's flags, a loop and ranges to redo, to the windows that make the film."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from ...prompts.keys import Time
from ...prompts.lines import Line, ScriptError
from ...prompts.prompt import Directions
from ...prompts.script import Hold
from ...sampling.plans import shots
from ...sampling.plans.blocks import Blocks
from ...sampling.plans.shots import Recall, Setting, Shot, Step
from ..patching.scenes import Blend
from .inputs import Job
from .timeline import CUTS, LOOP, REDO, WINDOW, Redo

FIRST_FRAME = -1  # as an end picture: the video's own
DECODED_BEFORE = 3  # latent frames that a causal VAE gets before one whose picture is wanted


@dataclass(frozen=True)
class Options:
    """The inputs by which a sampler directs the film."""

    loop: bool = False
    only: tuple[Time, Time | None] | None = None  # the range to render
    script_follows_clip: bool = False


class Director:
    def __init__(self, job: Job, options: Options) -> None:
        if LOOP in job.latent and len(job.timeline) == job.timeline.own and not options.only:  # it stays a loop
            options = replace(options, loop=True)
        self.job, self.options, self.grid, self.length = job, options, job.family.grid, len(job.timeline)
        self.fps = job.fps
        self.lead = self.grid.clip_latents(1)
        self.offset = self._given_frames() if options.script_follows_clip else 0
        if options.script_follows_clip and not self.offset:
            raise ValueError("script_follows_clip is on, but there is no clip to follow. Give one, or turn it off.")
        if options.loop and options.only:
            raise ValueError("A loop needs the whole video. Empty only, or turn loop off.")
        blend = job.blend
        self.holds = self._shifted(blend.prompts.holds) if blend else []
        self.directions = (blend.prompts.directions if blend else ()) or [Directions()] * len(self.holds)
        self.pictures: Tensor | None = blend.prompts.pictures if blend else None
        self.first_appearances: Sequence[int] = blend.prompts.first_appearances if blend else ()
        self.redo: Redo | None = job.latent.get(REDO)
        self.spans = self._spans(self.redo) if self.redo else None
        self.shown = self._frames(*options.only, self.fps, "only") if options.only else None
        self.shots = self._shots()

    def _given_frames(self) -> int:
        """Video frames at the start that are finished, as start_latent or under a mask."""
        timeline = self.job.timeline
        free = timeline.video.full_mask().movedim(2, 0).flatten(1).any(1).nonzero()
        given = max(timeline.given, int(free.min()) if len(free) else 0)
        return self.grid.frames_in(given) if given else 0

    def _shifted(self, holds: Sequence[Hold]) -> list[Hold]:
        return [replace(hold, start=hold.start + self.offset, end=hold.end + self.offset) for hold in holds]

    def retimed(self, blend: Blend) -> Blend:
        """With the script after the given clip, and in a loop with a way back to its first prompt."""
        holds, scenes = self._shifted(blend.prompts.holds), list(blend.prompts.scenes)
        last = self.job.timeline.frames - 1
        if self.options.loop and (count := sum(hold.start < last for hold in holds)) > 1:
            if blend.on_inputs:
                raise ValueError("A loop cannot blend input embeddings. Set blend_on to encoder_output.")
            final = holds[count - 1]
            final = replace(final, end=max(final.start, min(final.end, last - round(self.fps))))
            holds = [*holds[: count - 1], final, Hold(last, last, Line(holds[0].line.number, "the loop"))]
            scenes = [*scenes[:count], scenes[0].silent or scenes[0]]
        prompts = replace(blend.prompts, holds=holds, scenes=scenes, keyframes=())
        return replace(blend, prompts=prompts, schedule=replace(blend.schedule, holds=holds))

    def _ends(self) -> range:
        """The lengths, in latent frames, at which a clip can end."""
        return range(self.lead, self.length + self.grid.period, self.grid.period)

    def _nearest_end(self, frame: int) -> int:
        after = self.grid.clip_latents(self.grid.frames_covering(max(1, frame)))
        before = max(self.lead, after - self.grid.period)
        return min((after, before), key=lambda end: abs(self.grid.frames_in(end) - frame))

    def _frames(self, start: Time, end: Time | None, fps: float, name: str) -> range:
        frames = self.job.timeline.frames
        if start.frame(fps) >= frames - 1:
            raise ValueError(f"{name} starts at {start}, but the video ends at {(frames - 1) / fps:.2f}s. Change it.")
        return range(start.frame(fps), frames if end is None else min(frames, end.frame(fps) + 1))

    def _spans(self, redo: Redo) -> list[range]:
        """The latent frames that cover each range. Ranges with too little between them to hold on to are joined."""
        grid, spans = self.grid, list[range]()
        for frames in sorted(
            (self._frames(*times, redo.fps or self.fps, "A range of Redo") for times in redo.ranges),
            key=lambda own: own.start,
        ):
            start = max((end for end in self._ends() if grid.frames_in(end) <= frames.start), default=0)
            stop = grid.latents_for(frames.stop - 1) + 1
            stop = min(self.length, -(-stop // grid.period) * grid.period)
            if spans and start < spans[-1].stop + self.lead:
                start, stop = spans[-1].start, max(spans.pop().stop, stop)
            spans.append(range(start, stop))
        return spans

    def _shots(self) -> list[Shot]:
        timeline, frames = self.job.timeline, self.job.timeline.frames
        first = self.directions[0].picture if self.directions else None
        opens = {self.lead + start: Shot(range(0), is_cut=True) for start in self.job.latent.get(CUTS, {})}
        for index, (hold, own) in enumerate(zip(self.holds, self.directions, strict=True)):
            if not (own.cut or own.picture is not None) or not (index or self.offset):
                continue
            end = self._nearest_end(hold.start + (not own.cut))
            if end < self.length:
                if end <= max(timeline.given - 1, self.lead) or (end in opens and opens[end].times):
                    raise ScriptError(
                        hold.line, "this is too close to the cut, picture or given clip before it. Start it later."
                    )
                opens[end] = Shot(range(0), is_cut=own.cut, picture=own.picture, times=range(hold.start, frames))
            elif not own.cut and hold.start < frames + self.grid.stride:
                if self.options.loop:
                    raise ScriptError(
                        hold.line, "a loop ends on its first frame. Remove this --picture, or turn loop off."
                    )
                opens[self.length] = Shot(range(0), picture=own.picture)  # the video ends on it
        if first is not None and not self.offset and timeline.given:
            raise ScriptError(self.holds[0].line, "the video starts with start_latent. Remove that, or this --picture.")
        starts = [(0, Shot(range(0), picture=None if self.offset else first)), *sorted(opens.items())]
        found: list[Shot] = []
        for (end, shot), (stop, later) in pairwise([*starts, (self.length, Shot(range(0)))]):
            if end >= self.length:
                break
            lead, is_last = self.lead * bool(end), stop >= self.length
            leads_to = None if later.is_cut else later.picture
            until = later.times.start if later.is_cut and later.times else frames
            found.append(
                replace(
                    shot, frames=range(end - lead, min(stop, self.length)), lead=lead, number=len(found),
                    given=int(shot.picture is not None and self.lead == 1) or timeline.given * (not end),
                    end_picture=FIRST_FRAME if is_last and self.options.loop else leads_to,
                    times=range(shot.times.start if shot.times else 0, until),
                )
            )  # fmt: skip
        return found

    def _settings(self) -> list[Setting]:
        settings = [Setting()]
        for index, (hold, own) in enumerate(zip(self.holds, self.directions, strict=True)):
            if own.seed is not None or (own.seed, own.loras) != (settings[-1].seed, settings[-1].loras):
                frame = self._nearest_end(hold.start + (own.picture is not None and not own.cut)) if index else 0
                settings.append(Setting(frame, own.seed, own.loras))
        return settings

    def scene_starts(self) -> list[int]:
        """The first latent frame of each hold."""
        return [self.grid.latents_for(hold.start + 1) for hold in self.holds]

    def in_transitions(self) -> set[int]:
        """The latent frames that blend two prompts."""
        return {
            latent
            for hold, later in pairwise(self.holds)
            if not later.is_cut and hold.end < self.job.timeline.frames
            for latent in range(
                self.grid.latents_for(hold.end + 1), min(self.length, self.grid.latents_for(max(1, later.start)))
            )
        }

    def stage_cuts(self, needs_picture: bool, has_picture: bool, recalls: bool) -> None:
        """Gives a cut a start picture if the model needs one, or if it `recalls` and the subject has been seen before.

        `has_picture` is whether the conditioning has a start picture. A video that is being reworked has its openings.
        """
        for index, shot in enumerate(self.shots):
            if not shot.is_cut or shot.picture is not None:
                continue
            recall = self._first_seen(shot) if recalls else None
            if needs_picture or recall:
                is_start = recall and has_picture and recall.frames.stop == 1 and recall.picture is None
                self.shots[index] = replace(
                    shot, given=int(self.lead == 1), is_staged=not self.job.is_partial, has_known_subject=bool(recall),
                    recalls=None if is_start else recall
                )  # fmt: skip

    def _first_seen(self, shot: Shot) -> Recall | None:
        starts = [hold.start for hold in self.holds]
        if not (self.first_appearances and shot.times and shot.times.start in starts):
            return None
        scene = self.first_appearances[starts.index(shot.times.start)]
        start = starts[scene] if scene or self.offset else 0
        source = next((each for each in self.shots[: shot.number][::-1] if each.times and start in each.times), None)
        if source is None or source.times is None:
            return None
        if source.times.start == start:
            return Recall(source, range(source.frames.start, source.frames.start + 1))
        # In mid-shot. Under the last frames of a shot lies the lead of the next.
        stop = min(self._nearest_end(start) + self.grid.period, source.frames.stop - self.lead)
        stop -= (stop - self.lead) % self.grid.period
        first = max(source.frames.start, (stop - 1 - DECODED_BEFORE) // self.grid.period * self.grid.period)
        return Recall(source, range(first, stop)) if first < stop and self.grid.frames_in(stop) >= start else None

    def steps(self, blocks: Blocks, ahead: int, has_ending: bool) -> Iterator[Step]:
        """`has_ending` is whether the conditioning has an end picture."""
        settings, wanted = self._settings(), self._wanted()
        for shot in self.shots:
            own = range(shot.frames.start + shot.lead, shot.frames.stop)
            spans = (
                [None]
                if self.spans is None
                else [span for span in self.spans if span.start < own.stop and span.stop > own.start]
            )
            for span in spans:
                for step in shots.steps(blocks, shot, settings, span, ahead, has_ending and own.stop == self.length):
                    if step.window.frames[0] < wanted.get(shot.number, 0):
                        yield step

    def _wanted(self) -> dict[int, int]:
        """By shot, the latent frame up to which it is made. One before the range to render is made only to be recalled."""
        wanted: dict[int, int] = {}
        for shot in reversed(self.shots):
            if not self.shown or self.grid.frames_in(shot.frames.stop) > self.shown.start:
                wanted[shot.number] = shot.frames.stop
            is_made = shot.number in wanted and (not self.shown or shot.frames.start < self.shown_latents.stop)
            if is_made and (recall := shot.recalls) and recall.picture is None:
                wanted[recall.shot.number] = max(wanted.get(recall.shot.number, 0), recall.frames.stop)
        return wanted

    def is_needed(self, step: Step) -> bool:
        return self.shown is None or step.shown.start < self.shown_latents.stop

    @property
    def shown_latents(self) -> range:
        """A clip that covers the range to render, and does not reach back into a shot that is not rendered."""
        assert self.shown
        start = self.grid.latents_for(self.shown.start) * bool(self.shown.start) // self.grid.period * self.grid.period
        shot = next(shot for shot in self.shots if self.grid.frames_in(shot.frames.stop) > self.shown.start)
        stop = self.grid.clip_latents(self.grid.frames_covering(self.shown.stop))
        return range(max(start, shot.frames.start), min(self.length, stop))

    def seconds(self, latents: range) -> tuple[float, float]:
        start, stop = (self.grid.frames_in(max(1, edge)) - 1 for edge in (latents.start, latents.stop))
        return start / self.fps, stop / self.fps

    @property
    def skipped_steps(self) -> int:
        """At the start of each window, when ranges are made again at less than full strength."""
        return self.job.steps - max(1, round(self.redo.strength * self.job.steps)) if self.redo else 0

    def unseen(self) -> list[str]:
        """Notices of prompts that lie wholly inside the given clip."""
        is_take = WINDOW in self.job.latent and not self.job.timeline.given  # its frames came from this script
        given = 0 if is_take else self._given_frames()
        return [
            f"{hold.line} ends inside the given clip, so it is never seen. Start the script later, or turn script_follows_clip on."
            for hold, later in pairwise(self.holds)
            if later.start <= given > 1
        ][:10]

    def redo_masks(self) -> list[Tensor]:
        """For the picture and any sound, along time."""
        timeline = self.job.timeline
        masks = [torch.zeros(len(track)) for track in (timeline.video, timeline.sound) if track is not None]
        for span in self.spans or ():
            masks[0][span.start : span.stop] = 1
            if timeline.sound is not None:
                masks[1][timeline.sound_at(span.start) : timeline.sound_at(span.stop)] = 1
        return masks
