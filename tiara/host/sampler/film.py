"""The video while it is made: cuts each window's clip out of the timeline, and writes the result back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from ...sampling import posing
from ...sampling.plan import Role, Window
from ...sampling.plans.shots import Shot, Step
from .clip import Clip, Ending
from .continuations import Continuation
from .director import DECODED_BEFORE, FIRST_FRAME, Director
from .guides import LtxGuides, cut_keyframes
from .inputs import Job
from .pictures import Storyboard, decode, encode
from .planner import frames_of
from .timeline import CUTS, EXCERPT, LOOP, Latent, Track, resized_lead


class Film:
    def __init__(self, job: Job, director: Director, continuation: Continuation) -> None:
        self.job, self.director, self.continuation = job, director, continuation
        timeline = self.timeline = job.timeline
        self.guides = LtxGuides(job.conds, timeline) if len(timeline.guides) else None
        self.storyboard = Storyboard(director.pictures, continuation.vae, timeline.video.samples)
        self.leads = job.start_leads | {shot.frames.start: self._lead(shot) for shot in director.shots if shot.lead}
        self.recalled: dict[int, Tensor] = {}  # by shot: the picture of its subject
        self.staged: dict[int, Tensor] = {}  # by shot: the start picture that was made from that
        self.own_masks = [timeline.video.mask, None if timeline.sound is None else timeline.sound.mask]
        self._after = {
            span.stop: timeline.video.samples[:, :, max(0, span.stop - DECODED_BEFORE) : span.stop + 1].clone()
            for span in director.spans or ()
        }
        if director.redo:
            self._set_masks(
                [
                    track.full_mask() * own.view(-1, *[1] * (track.samples.ndim - 3))
                    for track, own in zip((timeline.video, timeline.sound), director.redo_masks(), strict=False)
                    if track is not None
                ]
            )

    def _set_masks(self, masks: list[Tensor | None] | list[Tensor]) -> None:
        self.timeline.video = replace(self.timeline.video, mask=masks[0])
        if self.timeline.sound is not None:
            self.timeline.sound = replace(self.timeline.sound, mask=masks[1])

    def _lead(self, shot: Shot) -> Tensor:
        """As an earlier sampler made it, or else like the shot's first frame."""
        video, first = self.timeline.video.samples, shot.frames.start + shot.lead
        if (earlier := self.job.latent.get(CUTS, {}).get(shot.frames.start)) is not None:
            return resized_lead(earlier, video).clone()
        return video[:, :, [first] * shot.lead]

    @contextmanager
    def showing(self, shot: Shot) -> Iterator[None]:
        """Meanwhile the timeline holds the shot's lead, in place of the end of the shot before."""
        under = self.timeline.video.samples[:, :, shot.frames.start : shot.frames.start + shot.lead]
        kept = under.clone()
        under.copy_(self.leads.get(shot.frames.start, kept))
        try:
            yield
        finally:
            if shot.lead:
                self.leads[shot.frames.start] = under.clone()
            under.copy_(kept)

    def encode_pictures(self, steps: list[Step]) -> None:
        """All at once, so that the VAE does not push the model off a small card for each."""
        for step in filter(self.has_work, steps):
            if step.shot.picture is not None:
                self.storyboard.opening(step.shot.picture)
            if step.has_ending and (index := step.shot.end_picture) is not None and index != FIRST_FRAME:
                self.continuation.end_latent(Ending(picture=self.storyboard.pixels(index)))

    def _sound_span(self, window: Window) -> slice:
        timeline, grid = self.timeline, self.job.family.grid
        if timeline.sound is None or timeline.sound_grid is None:
            return slice(0, 0)
        start = timeline.sound_grid.latent_at(grid.video_frame(window.frames[0]))
        count = timeline.sound_grid.latents_for(grid.frames_in(len(window.frames)))
        if len(window.frames) == timeline.own and abs(timeline.own_sound - count) <= 1:
            count = timeline.own_sound  # an encoder rounds in another way than the empty latent's node
        is_last = window.frames[-1] == len(timeline) - 1
        return slice(start, len(timeline.sound) if is_last else min(len(timeline.sound), start + count))

    def _heard(self, step: Step, before: Step | None) -> int:
        """The first latent of the sound that a window writes."""
        first = step.shown.start
        if before and before.window.frames[-1] + 1 == before.kept.stop == first:
            heard = self._sound_span(before.window).stop
        elif step.follows_kept or first > step.shot.given:
            heard = self.timeline.sound_at(first)
        else:
            heard = self.timeline.given_sound
        return max(heard, self._sound_span(step.window).start)

    def has_work(self, step: Step) -> bool:
        timeline, first = self.timeline, step.shown.start
        if step.is_staging:
            return bool(timeline.video[first : first + 1].full_mask().any())
        wanted = [timeline.video[first : step.window.written[-1] + 1]]
        if timeline.sound is not None:
            wanted.append(timeline.sound[self._heard(step, None) : self._sound_span(step.window).stop])
        return any(track.full_mask().any() for track in wanted)

    def cut(self, step: Step, before: Step | None, past_noise: Callable[[], Tensor]) -> Clip:
        job, timeline, window, shot = self.job, self.timeline, step.window, step.shot
        picture = self._start_picture(step) if step.kept.start == shot.frames.start + shot.given else None
        if picture is not None and step.is_staging and shot.has_known_subject:
            self.recalled[shot.number] = picture
        if picture is not None and shot.given:
            timeline.video.samples[:, :, shot.frames.start] = picture[:, :, 0]
        video, references = timeline.video[list(window.frames)], timeline.references
        if timeline.is_empty:  # the host treats an empty latent in its own way
            video, references = (
                replace(track, samples=torch.zeros_like(track.samples)) for track in (video, references)
            )
        if video.mask is not None:  # the continuation decides how frames that are only read are shown
            is_free = [
                role is not Role.WRITE or frame < step.shown.start
                for frame, role in zip(window.frames, window.roles, strict=True)
            ]
            video.mask[:, :, is_free] = 1
        span, frames = self._sound_span(window), frames_of(step, len(references))
        is_new_shot = shot.is_cut and window.frames[0] == shot.frames.start
        sound = None if timeline.sound is None else timeline.sound[span]
        past_sound = self._heard(step, before) - span.start
        if sound is not None and is_new_shot:  # under its lead lies the sound of the shot before
            is_other_shots = torch.arange(len(sound)).view(-1, *[1] * (sound.samples.ndim - 3)) < past_sound
            mask = None if sound.mask is None else torch.where(is_other_shots, sound.mask[:, :, -1:], sound.mask)
            sound, past_sound = Track(sound.samples.masked_fill(is_other_shots, 0), mask), 0
        clip = Clip(
            step, frames, timeline.layout, [expert.guider for expert in job.experts],
            [cutter.cut(window.frames) for cutter in job.cutters], job.sigmas,
            references, video, timeline.guides, sound,
            past=timeline.video.samples[:, :, shot.frames.start : window.written[0]],
            past_sound=past_sound, past_noise=past_noise,
            ending=self._ending(step) if step.has_ending else None,
            start_picture=None if shot.given else picture,
        )  # fmt: skip
        if not job.is_whole:
            clip.guides = self.guides.cut(window, clip.every_cond) if self.guides else clip.guides
            for cond in clip.every_cond:
                if cond.get("minimax_keyframes"):
                    cut_keyframes(cond, window, timeline)
        return clip

    def _start_picture(self, step: Step) -> Tensor | None:
        """As an opening latent frame, for the first window of a shot."""
        shot, recall = step.shot, step.shot.recalls
        if not step.is_staging:
            return self.staged.get(shot.number) if shot.picture is None else self.storyboard.opening(shot.picture)
        if recall is None:
            return self.continuation.first_picture()
        if recall.picture is not None:
            return self.storyboard.opening(recall.picture)
        with self.showing(recall.shot):
            frames = self.timeline.video.samples[:, :, recall.frames.start : recall.frames.stop].clone()
        return frames if len(recall.frames) == 1 else self._last_picture(frames)

    def _last_picture(self, clip: Tensor) -> Tensor:
        """As an opening latent frame. With no VAE, the last latent frame has to do."""
        if (vae := self.continuation.vae) is None:
            return clip[:, :, -1:]
        return torch.cat([encode(vae, each) for each in decode(vae, clip)[:, -1:]])

    def _ending(self, step: Step) -> Ending:
        video = self.timeline.video.samples
        if ahead := step.window.having(Role.AHEAD):
            return Ending(kept=video[:, :, list(ahead)], ends_on=self._after[ahead[0]])
        if step.shot.end_picture == FIRST_FRAME:
            mask, first = self.timeline.video.mask, video[:, :, : self.director.lead].clone()
            if step.shot.picture is not None and step.kept.start == 0:
                first = self.storyboard.opening(step.shot.picture)
            elif step.kept.start == 0 and (mask is None or mask[:, :, 0].all()):  # this window is yet to make it
                if (picture := self.continuation.first_picture()) is None:
                    raise ValueError(
                        "A loop of one window needs a start picture. Write --picture 1, or make the video longer."
                    )
                first = picture.expand(len(video), -1, -1, -1, -1)
            return Ending(ends_on=first, is_first_frame=True)
        assert step.shot.end_picture is not None
        return Ending(picture=self.storyboard.pixels(step.shot.end_picture))

    def write(self, step: Step, before: Step | None, clip: Clip, made: list[Tensor]) -> None:
        timeline, window, (video, *sound) = self.timeline, step.window, made
        lead, count, written = len(clip.references), len(window.having(Role.CONTEXT)), step.kept
        if step.is_staging:
            self.staged[step.shot.number] = self._last_picture(video[:, :, lead : lead + len(window.frames)])
            return
        if window.frames[0] == 0 and not self.director.redo:
            timeline.references = replace(timeline.references, samples=video[:, :, :lead])
        if self.job.is_whole:
            timeline.guides = replace(timeline.guides, samples=video[:, :, lead + len(timeline) :])
        video, own = video[:, :, lead:], timeline.video[window.frames[0] : written[-1] + 1]
        if self.continuation.fades:
            generated = torch.tensor(window.frames[:count]).view(-1, 1, 1) >= step.shot.frames.start + step.shot.given
            own.samples[:, :, :count].lerp_(
                video[:, :, :count], posing.fade_in(count) * generated * own[:count].full_mask()
            )
        own.samples[:, :, count:] = video[:, :, count : count + len(written)]
        if timeline.sound is not None:
            span, heard = self._sound_span(window), self._heard(step, before)
            stop = span.stop if written[-1] == window.frames[-1] else timeline.sound_at(written.stop)
            track, new = timeline.sound[heard:stop], sound[0][:, :, heard - span.start : stop - span.start]
            track.samples.copy_(new.where(track.full_mask() != 0, track.samples))

    def finish(self) -> Latent:
        """Leaves the timeline as the sampler hands it on."""
        timeline, leads = self.timeline, self.leads
        self._set_masks(self.own_masks)
        if self.director.shown:
            shown = self.director.shown_latents
            if shown.start in leads:
                timeline.video.samples[:, :, shown.start : shown.start + self.director.lead] = leads[shown.start]
            timeline.crop(shown)
            leads = self.leads = {
                start - shown.start: lead
                for start, lead in leads.items()
                if shown.start < start < shown.stop - lead.shape[2]
            }
        marks = {CUTS: leads, LOOP: self.director.options.loop}
        marks[EXCERPT] = bool(self.director.shown and self.director.shown_latents.start)
        return self.job.result() | {key: value for key, value in marks.items() if value}
