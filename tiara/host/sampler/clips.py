"""Samples a video one window after another. Each is an ordinary run of the user's own guider, solver and sigmas."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import comfy.model_management
import comfy.model_patcher
import comfy.patcher_extension
import comfy.utils
import latent_preview
import torch
from comfy.samplers import CFGGuider, Sampler
from comfy.sd import VAE
from torch import Tensor

from ...sampling import posing
from ...sampling.plan import Role, Window
from ...sampling.plans.blocks import Blocks
from ...sampling.store import Store
from ..models.call import network_of
from ..patching import scenes
from ..patching.context import Video, with_context
from ..patching.frames import Frames
from ..patching.wrappers import WRAPPERS
from ..report import notify
from . import continuations, noise, takes
from .clip import Clip
from .cutter import Conds
from .guides import LtxGuides, cut_keyframes
from .inputs import Expert, Job
from .timeline import Latent, Track, ending_of

Preview = Callable[[int, Tensor], None]  # (steps taken in this window, the estimate of its video)


def _written(window: Window) -> range:
    return range(window.written[0], window.written[-1] + 1)


class ClipSampler:
    def __init__(
        self, job: Job, source: Any, solver: Sampler, vae: VAE | None = None, context: int = -1, svi: bool = False
    ) -> None:
        """`source` is a NOISE. `context` is in video frames, and below 0 it is the usual one of the model."""
        self.job, self.timeline, self.source, self.solver = job, job.timeline, source, solver
        self.guides = LtxGuides(job.conds, job.timeline) if len(job.timeline.guides) else None
        self.progress = takes.Progress(job)
        self.continuation = self._continuation(vae, context, svi)
        self.windows = self._plan()
        makes_sound = job.timeline.sound is not None and bool(job.timeline.sound.full_mask().any())
        with_sound = tuple(map(_written, self.windows)) if makes_sound else ()
        self.video = Video(len(job.timeline.references) + len(job.timeline), with_sound)
        if any(window.written[0] for window in self.windows):
            self._check_continuing()

    def _continuation(self, vae: VAE | None, context: int, svi: bool) -> continuations.Continuation:
        job = self.job
        form, overlap = continuations.choose(job.model, job.conds, job.window, svi)
        if context >= 0:
            if form.has_fixed_overlap or context == 0:
                raise ValueError(f"This model continues from {form.name}, which rules out that context. Set it to -1.")
            overlap = job.family.grid.latents_in(context)
        return form(job.window, overlap, job.family.grid, job.latent_format, vae, job.conds)

    def _plan(self) -> list[Window]:
        job, mask = self.job, self.timeline.video.mask
        has_ending = (
            any(cutter.has_ending for cutter in job.cutters)
            or (self.guides is not None and self.guides.has_ending)
            or (mask is not None and bool(ending_of(mask)))
            or any(each["resolved_frame_index"] for cond in job.conds for each in cond.get("minimax_keyframes") or ())
        )
        period = getattr(network_of(job.model.model), "patch_size_t", None) or job.family.grid.period
        window = job.window if job.is_whole or period != 2 else job.window + job.window % 2  # CogVideoX 1.5 packs pairs
        return list(
            Blocks(window, self.continuation.overlap, period).windows(
                len(self.timeline), self.timeline.given, has_ending
            )
        )

    def _check_continuing(self) -> None:
        job, form = self.job, self.continuation
        if job.experts[-1].sigmas[-1] > 0.05:
            raise ValueError(
                "The sigmas stop before 0, but each window must be finished before the next can continue it. For two "
                "experts, use one Long Sampler, and connect the second guider and sigmas to its low_noise inputs."
            )
        if not form.wants_vae:
            return
        if form.vae is None:
            notify(
                [
                    f"This model continues from {form.name}. No vae is connected, so it gets the last latent frames as they are, and the joins may show. Connect the model's VAE to vae."
                ]
            )
        elif (form.vae.latent_channels, form.vae.latent_dim) != (job.latent_format.latent_channels, 3):
            raise ValueError("This VAE does not fit the latent. Connect the model's video VAE to vae.")

    def run(self, store: Store | None) -> Latent:
        job, done = self.job, 0
        if store and (saved := store.load()):
            done = takes.restore(saved, self.timeline)
            notify([f"Resuming a saved run, {done / len(self.windows):.0%} done."])
        total = len(self.windows) * job.steps
        show = latent_preview.prepare_callback(job.model, total)

        def preview(step: int, video: Tensor) -> None:
            show(done * job.steps + step, self.timeline.layout.to_host([video[:, :, -1:]]), None, total)

        def state() -> takes.Saved:
            return takes.saved(self.timeline, done, *self._finished(done))

        try:
            while done < len(self.windows):
                self._make(done, preview)
                done += 1
                if store:
                    store.save_if_due(state)
        except (Exception, comfy.model_management.InterruptProcessingException):
            if store and done:
                store.save(state())
            raise
        if store:
            store.keep_result(state)
        return job.result()

    def _finished(self, windows: int) -> tuple[int, int]:
        """Latents of picture and of sound, once this many windows are done."""
        if not windows:
            return self.timeline.given, self.timeline.given_sound
        return self.windows[windows - 1].frames[-1] + 1, self._sound_span(self.windows[windows - 1]).stop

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

    def _cut(self, index: int) -> Clip:
        job, timeline, window = self.job, self.timeline, self.windows[index]
        video, references = timeline.video[list(window.frames)], timeline.references
        if timeline.is_empty:  # the host treats an empty latent in its own way
            video, references = (
                replace(track, samples=torch.zeros_like(track.samples)) for track in (video, references)
            )
        if video.mask is not None:
            video.mask[:, :, : len(window.having(Role.CONTEXT))] = 1  # the continuation decides how these are shown
        span, first = self._sound_span(window), window.written[0]
        clip = Clip(
            window, timeline.layout, [expert.guider for expert in job.experts],
            [cutter.cut(window.frames) for cutter in job.cutters], job.sigmas,
            references, video, timeline.guides, None if timeline.sound is None else timeline.sound[span],
            past=timeline.video.samples[:, :, :first],
            past_sound=max(0, self._finished(index)[1] - span.start), past_noise=partial(self._past_noise, index),
        )  # fmt: skip
        if not job.is_whole:
            clip.guides = self.guides.cut(window, clip.every_cond) if self.guides else clip.guides
            for cond in clip.every_cond:
                if cond.get("minimax_keyframes"):
                    cut_keyframes(cond, window, timeline)
        if first:
            self.continuation.show(clip)
        return clip

    def _noise(self, window: Window, tracks: list[Track]) -> list[Tensor]:
        batch = {key: value for key, value in self.job.latent.items() if key == "batch_index"}
        return noise.draw(self.source, window, batch | self.timeline.layout.latent(tracks), self.timeline)

    def _past_noise(self, index: int) -> Tensor:
        """The noise from which a window's context was made. Where there is none, any will do."""
        window, video = self.windows[index], self.timeline.video
        count = len(window.having(Role.CONTEXT))
        if index:
            before = self.windows[index - 1]
            drawn = self._noise(before, [video[list(before.frames)]])[0][:, :, -count:]
            if drawn.shape[2] == count and drawn.any():
                return drawn
        generator = torch.Generator().manual_seed((noise.seed_of(self.source.seed, window) + 1) % 2**63)
        return torch.randn(video[:count].samples.shape, generator=generator)

    def _make(self, index: int, preview: Preview) -> None:
        timeline, window = self.timeline, self.windows[index]
        span = self._sound_span(window)
        heard = max(span.start, self._finished(index)[1])
        wanted = [
            timeline.video[list(window.written)],
            *([] if timeline.sound is None else [timeline.sound[heard : span.stop]]),
        ]
        if not any(track.full_mask().any() for track in wanted):
            return
        clip = self._cut(index)
        video, *sound = self._sample(clip, preview)
        lead, count = len(clip.references), len(window.having(Role.CONTEXT))
        if window.frames[0] == 0:
            timeline.references = replace(timeline.references, samples=video[:, :, :lead])
        if self.job.is_whole:
            timeline.guides = replace(timeline.guides, samples=video[:, :, lead + len(timeline) :])
        video, own = (
            video[:, :, lead : lead + len(clip.video)],
            timeline.video[window.frames[0] : window.frames[-1] + 1],
        )
        if self.continuation.fades:
            generated = torch.tensor(window.frames[:count]).view(-1, 1, 1) >= timeline.given
            own.samples[:, :, :count].lerp_(
                video[:, :, :count], posing.fade_in(count) * generated * own[:count].full_mask()
            )
        own.samples[:, :, count:] = video[:, :, count:]
        if timeline.sound is not None:
            timeline.sound.samples[:, :, heard : span.stop] = sound[0][:, :, heard - span.start :]

    def _sample(self, clip: Clip, preview: Preview) -> list[Tensor]:
        layout, tracks = clip.layout, clip.tracks()
        drawn = self._noise(clip.window, tracks)
        latents, noises, taken = [track.samples for track in tracks], drawn, self.progress.taken(clip.window)
        if taken:
            noises = [drawn[0] * self.progress.missing_noise(clip.window)]
        mask, seed, step = layout.latent(tracks).get("noise_mask"), noise.seed_of(self.source.seed, clip.window), 0

        def callback(own_step: int, denoised: Tensor, *_: Any) -> None:
            preview(step + own_step, layout.from_host(denoised)[0][:, :, : len(clip.references) + len(clip.video)])

        for expert, conds in zip(self.job.experts, clip.conds, strict=True):
            sigmas = expert.sigmas[max(0, taken - step) :].clone()  # some solvers change them
            if len(sigmas) > 1:
                made = self._guider(expert, conds, clip).sample(
                    layout.to_host(noises), layout.to_host(latents), self.solver, sigmas, denoise_mask=mask,
                    callback=callback, disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED, seed=seed,
                )  # fmt: skip
                # The next expert adds no noise, as under DisableNoise, but is given kept frames afresh.
                free = [track.full_mask() != 0 for track in tracks]
                results = [part.float().cpu() for part in layout.from_host(made)]
                latents = [
                    result.where(own, track.samples) for result, own, track in zip(results, free, tracks, strict=True)
                ]
                noises, seed = (
                    [each.masked_fill(own, 0) for each, own in zip(drawn, free, strict=True)],
                    seed ^ self.source.seed,
                )
            step += len(expert.sigmas) - 1
        return latents

    def _guider(self, expert: Expert, conds: Conds, clip: Clip) -> CFGGuider:
        """The user's guider, for this window."""
        guider, lead, first = copy(expert.guider), len(clip.references), clip.window.frames[0]
        anchors = tuple(lead + position for position in clip.window.anchors)
        frames = Frames(range(first, first + lead + len(clip.video)), anchors=anchors, written=_written(clip.window))
        options = comfy.model_patcher.create_model_options_clone(guider.model_options)
        guider.original_conds, guider.model_options = conds, with_context(options, video=self.video, windows=(frames,))
        has_blend = any(scenes.KEY in cond["model_conds"] for cond in clip.every_cond)
        for kind, wrapper in (clip.wrappers | (WRAPPERS if has_blend else {})).items():
            comfy.patcher_extension.add_wrapper_with_key(
                kind, "tiara_clip", wrapper, guider.model_options, is_model_options=True
            )
        return guider
