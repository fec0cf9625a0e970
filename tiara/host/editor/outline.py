"""Plans a run again for another script, with the sampler's own director and planner, and no model."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, cast

import torch

from ...prompts import speech
from ...prompts.cast import first_appearances
from ...prompts.schedule import Schedule
from ...prompts.script import Hold, Script
from ...sampling.plans.shots import Step
from ..media import loras
from ..models import Family
from ..models.minimax import MINIMAX_H3
from ..patching.scenes import Blend, Prompts, Scene
from ..sampler import identity
from ..sampler.director import FIRST_FRAME, Director, Options
from ..sampler.inputs import Job
from ..sampler.planner import Planner, frames_of
from ..sampler.timeline import CUTS, REDO, Timeline, Track


@dataclass(frozen=True)
class Planned:
    """A window. Two runs of one graph give it the same saved key if they give it the same `signature`."""

    frames: range  # the video frames that it makes, in the script's time
    signature: str
    moved_signature: str  # the same wherever its shot lies; the saved key may be too


@dataclass(frozen=True)
class Outline:
    """All of a run that decides which windows there are, and which prompts each one reads."""

    script: str  # as typed
    holds: list[Hold]
    steps: list[Step]
    offset: int  # the video frame at which the script starts
    planner: Planner
    options: Options
    family: Family
    fps: float
    timeline: Timeline  # of one pixel
    marks: dict[str, Any]  # of the latent
    is_partial: bool
    schedule: Schedule
    pads_text: bool

    @classmethod
    def of(cls, director: Director, planner: Planner, steps: list[Step]) -> "Outline | None":
        job, timeline = director.job, director.job.timeline
        if not (job.blend and job.blend.prompts.script):
            return None
        prompts = job.blend.prompts
        references, video, guides = map(_one_pixel, (timeline.references, timeline.video, timeline.guides))
        small = replace(timeline, references=references, video=video, guides=guides, sound=None)
        marks = {CUTS: dict.fromkeys(job.latent.get(CUTS, {})), REDO: job.latent.get(REDO)}
        return cls(
            prompts.script, list(prompts.holds), steps, director.offset, planner, director.options, job.family, job.fps,
            small, marks, job.is_partial, job.blend.schedule,
            job.blend.on_inputs or any(scene.is_padded for scene in prompts.scenes),
        )  # fmt: skip

    def directed(self, script: Script | None, latents: int) -> tuple[Director, list[Step]]:
        blend = self._blend(script) if script else None
        timeline = replace(self.timeline, video=self.timeline.video.resized(latents))
        job = SimpleNamespace(
            family=self.family, fps=self.fps, blend=blend, timeline=timeline, latent=self.marks, is_partial=self.is_partial
        )  # fmt: skip
        director = Director(cast(Job, job), self.options)
        self.planner.stage_cuts(director)
        return director, self.planner.steps(director)

    def plan(self, script: Script, latents: int) -> tuple[list[Step], list[Planned]]:
        director, every_step = self.directed(script, latents)
        steps = list(filter(director.is_needed, every_step))
        assert director.job.blend
        texts = self.planner.video(director, every_step).texts_of(director.job.blend, self.family.grid)
        shared, planned = self._shared(script, latents, len(every_step)), list[Planned]()
        for index, step in enumerate(steps):
            reading = texts.reading(frames_of(step, len(self.timeline.references)))
            own = identity.digest([shared, reading, self._shape(step, latents)])
            earlier = [(planned[each], len(steps[each].kept)) for each in self._read_by(steps, index)]
            planned.append(
                Planned(
                    video_frames(self.family, step.shown, self.offset),
                    identity.digest([own, step.window.frames[0], [(each.signature, kept) for each, kept in earlier]]),
                    identity.digest([own, [(each.moved_signature, kept) for each, kept in earlier]]),
                )
            )
        return steps, planned

    def _blend(self, script: Script) -> Blend:
        """Each scene holds, in place of an encoding, all that its encoding comes from."""
        scenes, picture, directions = [], None, []
        for prompt, hold in zip(script.prompts, script.holds, strict=True):
            own = prompt.directions
            picture = own.picture if own.cut or own.picture is not None else picture
            source = {"parts": prompt.parts, "negative": prompt.negative}
            extras = source | ({"picture": picture} if self.family is MINIMAX_H3 else {})
            scene = Scene([[torch.zeros(1, 1, 1), extras]], speech=speech.seconds_spoken(prompt.text) * script.fps)
            silent = Scene([[torch.zeros(1, 1, 1), extras | {"silent": True}]], speech=0)
            scenes.append(replace(scene, silent=silent) if scene.speech else scene)
            found = tuple((loras.find(name, hold.line), strength) for name, strength in own.loras)
            directions.append(replace(own, loras=found))
        prompts = Prompts(
            script.holds, scenes, script.fps, directions=directions, first_appearances=first_appearances(script)
        )
        return Blend(prompts, replace(self.schedule, holds=script.holds))

    def _shared(self, script: Script, latents: int, windows: int) -> str:
        """What every window depends on."""
        prompts = script.prompts
        return identity.digest(
            [
                len({prompt.negative for prompt in prompts}) > 1,  # then the negative is a blend too
                self.pads_text and [prompt.parts for prompt in prompts],
                self.family is MINIMAX_H3 and any(prompt.directions.picture is not None for prompt in prompts),
                self.planner.has_ending and latents,
                windows == 1 and (latents, any(prompt.directions for prompt in prompts)),  # a whole clip is not cut
            ]
        )

    def _shape(self, step: Step, latents: int) -> list[Any]:
        """What a window depends on, beside its prompts and earlier windows."""
        window, shot = step.window, step.shot
        return [
            (window.frames[0] - shot.frames.start, [role.name for role in window.roles], window.anchors),
            (step.setting.seed, step.setting.loras, step.is_staging, step.follows_kept, step.follows_change),
            (
                shot.number,
                shot.lead,
                shot.given,
                shot.is_cut,
                shot.has_known_subject,
                shot.picture,
                step.has_ending and [shot.end_picture],
            ),
            step.is_staging
            and shot.recalls
            and [shot.recalls.picture, shot.recalls.frames.stop - shot.recalls.shot.frames.start],
            self.family.sound and window.frames[-1] == latents - 1,  # the last one takes all the sound that is left
        ]

    def _read_by(self, steps: list[Step], index: int) -> list[int]:
        """The earlier windows whose results a window may read."""
        step, timeline = steps[index], self.timeline
        if not index:
            return []
        if step.is_staging and (recall := step.shot.recalls) and recall.picture is None:
            is_given = (
                recall.frames.stop <= timeline.given or not timeline.video[: recall.frames.stop].full_mask().any()
            )
            return [
                place
                for place, other in enumerate(steps[: 0 if is_given else index])
                if other.shot == recall.shot and other.window.frames[0] < recall.frames.stop
            ]
        goes_on = steps[index - 1].shot == step.shot or bool(self.family.sound and not step.shot.is_cut)
        if step.has_ending and step.shot.end_picture == FIRST_FRAME:
            return [*range(min(2, index)), index - 1]
        reads_first = len(timeline.references) and not timeline.is_empty
        return [0] * bool(reads_first) + [index - 1] * goes_on


def video_frames(family: Family, latents: range, offset: int = 0) -> range:
    start, stop = (family.grid.frames_in(edge) if edge else 0 for edge in (latents.start, latents.stop))
    return range(start - offset, stop - offset)


def _one_pixel(track: Track) -> Track:
    mask = None if track.mask is None else track.mask.amax((0, 1, 3, 4), keepdim=True)
    return Track(torch.zeros(1, 1, len(track), 1, 1), mask)
