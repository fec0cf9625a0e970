"""Samples a video one window after another. Each is an ordinary run of the user's own guider, solver and sigmas."""

import json
from copy import copy
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import comfy.model_management
import latent_preview
from comfy.samplers import Sampler
from comfy.sd import VAE
from torch import Tensor

from ...sampling.plans.blocks import Blocks
from ...sampling.plans.shots import Loras
from ...sampling.store import Saved
from ..editor.monitor import FilmMonitor
from ..media import loras
from ..models.call import network_of
from ..patching import loading
from ..report import notify
from . import continuations, identity, reuse, takes
from .clip import Clip
from .director import Director, Options
from .film import Film
from .inputs import Expert, Job
from .memory import Memory
from .noise import Noises
from .place import Place
from .planner import Planner
from .solving import Preview, Solving
from .timeline import Latent, ending_of

PAST_READ = 21  # latent frames; no continuation reads further back than this or a window


class ClipSampler:
    def __init__(
        self, job: Job, source: Any, solver: Sampler, vae: VAE | None, context: int, svi: bool, options: Options,
        memory: str,
    ) -> None:  # fmt: skip
        """`source` is a NOISE. `context` is in video frames, and below 0 it is the usual one of the model."""
        self.job, self.solver, self.progress = job, solver, takes.Progress(job)
        self.director = Director(job, options)
        self.continuation = self._continuation(vae, context, svi)
        self.film = Film(job, self.director, self.continuation)
        # A video that follows a control video or a source has its subject and its colours from there.
        is_free = not (job.is_partial or any(cutter.follows_video for cutter in job.cutters))
        holds_colours = memory == "auto" and is_free and job.latent_format.latent_rgb_factors
        self.memory = Memory(job, self.director) if holds_colours else None
        self.planner = self._planner(recalls=memory != "off" and is_free and self.continuation.can_recall)
        self.planner.stage_cuts(self.director)
        planned = self.planner.steps(self.director)
        self.steps = list(filter(self.director.is_needed, planned))
        self.noises = Noises(source, job, is_retake=self.director.redo is not None)
        self.video = self.planner.video(self.director, planned)
        self.experts = lru_cache(1)(self._experts)
        for own in {step.setting.loras for step in self.steps}:
            self.experts(own)  # one that does not fit is named now
        self._check()

    def _continuation(self, vae: VAE | None, context: int, svi: bool) -> continuations.Continuation:
        job = self.job
        form, overlap = continuations.choose(job.model, job.conds, job.window, svi)
        if context >= 0:
            if form.has_fixed_overlap or context == 0:
                raise ValueError(f"This model continues from {form.name}, which rules out that context. Set it to -1.")
            overlap = job.family.grid.latents_in(context)
        return form(job.window, overlap, job.family.grid, job.latent_format, vae, job.conds)

    def _planner(self, recalls: bool) -> Planner:
        job, mask, guides = self.job, self.film.own_masks[0], self.film.guides
        has_ending = (
            any(cutter.has_ending for cutter in job.cutters)
            or (guides is not None and guides.has_ending)
            or (mask is not None and bool(ending_of(mask)))
            or any(each["resolved_frame_index"] for cond in job.conds for each in cond.get("minimax_keyframes") or ())
        )
        period = getattr(network_of(job.model.model), "patch_size_t", None) or job.family.grid.period
        window = job.window if job.is_whole or period != 2 else job.window + job.window % 2  # CogVideoX 1.5 packs pairs
        form, sound = self.continuation, job.timeline.sound
        makes_sound = sound is not None and bool(sound.full_mask().any())
        blocks, has_picture = Blocks(window, form.overlap, period), form.first_picture() is not None
        return Planner(blocks, form.ahead, has_ending, form.needs_picture, makes_sound, has_picture, recalls)

    def _experts(self, own: Loras) -> list[Expert]:
        experts = []
        for expert in self.job.experts:
            guider = copy(expert.guider)
            for name, strength in own:
                guider.model_patcher = loras.applied(guider.model_patcher, name, strength)
            experts.append(Expert(guider, expert.sigmas))
        return experts

    def _check(self) -> None:
        job, form, shots = self.job, self.continuation, self.director.shots
        notify(self.director.unseen())
        has_pictures = any(shot.picture is not None or shot.end_picture is not None for shot in shots)
        if has_pictures and form.vae is None:
            raise ValueError("--picture and loop need the video VAE. Connect it to the sampler's vae.")
        continues = any(step.kept.start > step.shot.frames.start or step.has_ending for step in self.steps)
        if continues and job.experts[-1].sigmas[-1] > 0.05:
            raise ValueError(
                "The sigmas stop before 0, but each window must be finished before the next can continue it. For two "
                "experts, use one Long Sampler, and connect the second guider and sigmas to its low_noise inputs."
            )
        is_staged = any(shot.is_staged for shot in shots)
        lacks_picture = form.first_picture() is None and any(shot.is_staged and not shot.recalls for shot in shots)
        if form.needs_picture and (lacks_picture or (is_staged and form.vae is None)):
            raise ValueError(
                "This model cannot start a shot from nothing. Give each --cut a --picture; or connect a start picture to "
                "the model's own node, and the VAE to the sampler's vae."
            )
        if form.vae is None and form.wants_vae and continues:
            notify(
                [
                    f"This model continues from {form.name}. No vae is connected, so it gets the last latent frames as they are, and the joins may show. Connect the model's VAE to vae."
                ]
            )
        elif form.vae is None and is_staged:
            notify(
                [
                    "A subject comes back after a cut by way of its picture, and no vae is connected to make one. Connect the model's VAE to vae, or the shot may start with a flicker."
                ]
            )
        fitting = (job.timeline.video.samples.shape[1], 3 if job.family.frame_axis else 2)
        is_used = has_pictures or is_staged or (form.wants_vae and continues)
        if form.vae is not None and is_used and (form.vae.latent_channels, form.vae.latent_dim) != fitting:
            raise ValueError("This VAE does not fit the latent. Connect the model's video VAE to vae.")

    def run(self, place: Place | None) -> Latent:
        """Work is saved and reused only with a `place`."""
        job, done = self.job, 0
        self.film.encode_pictures(self.steps)
        saved = reuse.SavedWindows(place.take(job, self.noises.source.seed)) if place else None
        guiders = [identity.of_guider(expert.guider) for expert in job.experts] if place else []
        constants = identity.digest([guiders, self.solver, place.model_files()]) if place else ""
        total = len(self.steps) * job.steps
        show = latent_preview.prepare_callback(job.model, total)
        monitor = FilmMonitor(self.film, self.planner, self.steps, saved)

        def preview(step: int, video: Tensor) -> None:
            show(done * job.steps + step, job.timeline.layout.to_host([video[:, :, -1:]]), None, total)
            monitor.after_step(step)

        def state() -> Saved:
            assert saved
            is_whole = done == len(self.steps) or self.director.redo  # a video that is being redone has no gap
            finished = None if is_whole else 0 if self.director.shown else self.steps[done - 1].kept.stop
            return takes.saved(self.film, finished, {"uses": json.dumps(list(map(reuse.file_of, saved.keys)))})

        def name() -> str:
            """Of the take so far. Kept frames are in no window's key."""
            assert saved
            return identity.digest([saved.keys, job.timeline.tracks()[0].samples[:, :, :, :1]])[:8]

        try:
            for index in range(len(self.steps)):
                with self.film.showing(self.steps[index].shot):
                    self._make(index, preview, saved, constants)
                done += 1
                monitor.after_window()
                if saved:
                    saved.take.replaces(key := name())
                    saved.take.save_if_due(key, state)
        except (Exception, comfy.model_management.InterruptProcessingException):
            if saved and done:
                saved.take.save(name(), state())
            raise
        if saved and any(saved.reused):
            made = [step for step in self.steps if self.film.has_work(step)]
            notify([reuse.summary(saved.reused, [self.director.seconds(step.shown) for step in made])])
        result = self.film.finish()
        if saved:
            saved.take.save(name(), state(), "finished")
        return result

    def _make(self, index: int, preview: Preview, saved: reuse.SavedWindows | None, constants: str) -> None:
        step, before = self.steps[index], self.steps[index - 1] if index else None
        if not self.film.has_work(step):
            return
        clip = self.film.cut(step, before, partial(self.noises.of_context, step, before))
        drawn, seeds = self.noises.draw(step, clip.tracks()), self.noises.solver_seeds(step)
        taken = self.director.skipped_steps or self.progress.taken(step.window)
        share = self.progress.missing_noise(step.window) if self.progress.taken(step.window) else None

        @cache
        def solving() -> Solving:
            self.continuation.prepare(clip)
            return Solving(clip, self.experts(step.setting.loras), self.solver, self.video, drawn, seeds, taken, share)

        if saved:
            own = [(name, strength, identity.stamp(loras.path_of(name))) for name, strength in step.setting.loras]
            noise = (
                drawn,
                seeds,
                self.noises.seed_of(before) if before and before.shot == step.shot else None,
                taken,
                share,
            )
            key = identity.digest([constants, own, noise, *self._reads(clip)])
            made = saved.get(key, lambda: solving().run(preview), lambda earlier: solving().agrees(earlier))
        else:
            made = solving().run(preview).tracks
        if self.memory:
            made = [self.memory.restored(clip, made[0], self.film.recalled.get(step.shot.number)), *made[1:]]
        self.film.write(step, before, clip, made)

    def _reads(self, clip: Clip) -> list[Any]:
        """What a clip holds before its continuation prepares it. Its place in the video does not count."""
        form, grid = self.continuation, self.job.family.grid
        conds = [
            {
                name: [identity.digest(loading.reading(cond, self.video, grid, clip.frames)) for cond in group]
                for name, group in groups.items()
            }
            for groups in clip.conds
        ]
        past = clip.past[:, :, -max(PAST_READ, form.window) :], clip.past[:, :, :1], clip.past_sound
        window = replace(clip.window, frames=(), roles=()), [role.name for role in clip.window.roles], clip.opens
        ends = clip.ending, clip.start_picture, clip.step.follows_kept, form.fades and clip.step.follows_change
        return [conds, clip.tracks(), past, window, ends, [each.sigmas for each in self.job.experts], form.constants()]
