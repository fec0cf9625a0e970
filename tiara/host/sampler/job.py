"""Runs a plan on the host: latents in and out, models, progress and resuming."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import comfy.model_base
import comfy.model_management
import comfy.model_sampling
import comfy.sample
import comfy.samplers
import folder_paths
import latent_preview
from torch import Tensor

from ...sampling import solver
from ...sampling.engine import Engine, State
from ...sampling.plan import Sweep
from ...sampling.store import Store
from ..report import notify
from .denoiser import Denoiser, Guided

FOLDER = "tiara_resume"


class Job:
    """A latent to fill, checked and measured before any long work."""

    def __init__(
        self, guided: Guided, latent: dict[str, Any], start: dict[str, Any] | None, steps: int, scheduler: str
    ) -> None:
        self.guided, model = guided, guided.model
        if latent["samples"].is_nested:
            raise ValueError(
                "This sampler makes video without sound. Give it the video latent alone, or use the stock KSampler with context windows."
            )
        samples = comfy.sample.fix_empty_latent_channels(
            model, latent["samples"], latent.get("downscale_ratio_spacial"), latent.get("downscale_ratio_temporal")
        )
        if not guided.fits(samples):
            raise ValueError(
                f"latent_image is not a latent for {guided.family.name}. Use that model's empty latent node."
            )
        frames = guided.from_host(samples)
        self.shape, self.length = frames.shape, len(frames)
        self.known = self._masked(frames, latent.get("noise_mask")) | self._leading(start)
        if not self.known and "noise_mask" not in latent and samples.any():
            notify(
                [
                    "latent_image sets only the size and length; its content is not used. To extend a clip, connect it to start_latent."
                ]
            )
        self.sampling = model.get_model_object("model_sampling")
        self.sigmas = comfy.samplers.calculate_sigmas(self.sampling, scheduler, steps).cpu()
        self.levels: list[float] = self.sigmas.tolist()

    def _masked(self, frames: Tensor, mask: Tensor | None) -> dict[int, Tensor]:
        if mask is None:
            return {}
        rows = mask.movedim(2, 0).flatten(1) if mask.ndim == 5 else mask.flatten(1)
        if len(rows) != len(frames) or not ((rows == 0).all(1) | (rows == 1).all(1)).all():
            raise ValueError(
                "This sampler keeps or generates whole frames, but the latent's mask is partial. Set the image strength to 1, or remove the mask."
            )
        return {index: frames[index] for index in (rows[:, 0] == 0).nonzero()[:, 0].tolist()}

    def _frames(self, latent: dict[str, Any], name: str) -> Tensor:
        samples = latent["samples"]
        if not self.guided.fits(samples) or self.guided.from_host(samples).shape[2:] != self.shape[2:]:
            raise ValueError(
                f"{name} and latent_image differ in size or come from different VAEs. Resize the pictures to the video's size."
            )
        return self.guided.from_host(samples)

    def _leading(self, start: dict[str, Any] | None) -> dict[int, Tensor]:
        if start is None:
            return {}
        frames = self._frames(start, "start_latent")
        if len(frames) >= self.length or frames.shape[1] not in (1, self.shape[1]):
            raise ValueError(
                "start_latent already fills the video, or has another batch size. latent_image sets the total length and the batch, so enlarge it."
            )
        return dict(enumerate(frames.expand(-1, *self.shape[1:])))

    def place(self, keyframes: dict[str, Any], video_frames: str) -> None:
        pictures = self._frames(keyframes, "keyframes").flatten(0, 1)
        typed = video_frames.replace(",", " ").split()
        if not all(word.isdecimal() for word in typed) or len(typed) not in (0, len(pictures)):
            raise ValueError(
                f"keyframe_frames must list one frame number for each of the {len(pictures)} keyframes, such as 0, 80, 160."
            )
        spread = [round(index * (self.length - 1) / max(1, len(pictures) - 1)) for index in range(len(pictures))]
        indices = [-(-int(word) // self.guided.family.grid.stride) for word in typed] or spread
        if max(indices) >= self.length or len({*indices, *self.known}) < len(indices) + len(self.known):
            raise ValueError(
                "A keyframe lies past the end of the video, or in the same latent frame as another given frame. Change keyframe_frames."
            )
        self.known |= {index: picture.expand(self.shape[1:]) for index, picture in zip(indices, pictures, strict=True)}

    def steps_below(self, share: float) -> int:
        count = sum(level < self.level(share) for level in self.levels[:-1])
        if not 0 < count < len(self.levels) - 1:
            raise ValueError(
                "With this low_noise_below, one of the two models would get no step. Change it, or use more steps."
            )
        return count

    def window(self, video_frames: int) -> int:
        window = self.guided.family.grid.latents_for(video_frames)
        if window < 2:
            raise ValueError(
                f"window holds one latent frame, so nothing links the frames. Set it to the model's trained length, at least {self.guided.family.grid.stride + 1}."
            )
        return window

    def level(self, share: float) -> float:
        """The noise level at a share of the training range, with no sampler shift."""
        if self.convention is solver.flow:
            return share
        return float(self.sampling.percent_to_sigma(1 - share)) if share < 1 else self.levels[0]

    @property
    def takes_clean_frames(self) -> bool:
        """Whether the host itself shows this model a start image as a clean frame: Wan 2.2 5B, LTX and Predict2."""
        return type(self.guided.model.model).process_timestep is not comfy.model_base.BaseModel.process_timestep

    @property
    def convention(self) -> solver.Convention:
        if isinstance(self.sampling, comfy.model_sampling.CONST):
            return solver.flow
        return solver.preserving if isinstance(self.sampling, comfy.model_sampling.V_PREDICTION_DDPM) else solver.scaled


@dataclass
class Sampling:
    job: Job
    engine: Engine
    plan: Callable[[], Iterator[Sweep]]
    window: int
    finisher: Guided | None = None  # takes the plan's second stage
    key: str | None = None  # names the saved state; None saves nothing

    def store(self) -> Store | None:
        return Store(Path(folder_paths.get_output_directory(), FOLDER), self.key, notify) if self.key else None

    def run(self) -> dict[str, Tensor]:
        job, guided = self.job, self.job.guided
        views = (view for sweep in self.plan() for window in sweep.windows for view in window.views)
        if not guided.family.takes_sigmas and any(len(set(view.sigmas)) > 1 for view in views):
            raise ValueError(
                f"{guided.family.name} cannot take a noise level per frame. Use the Queue Sampler with its default preset."
            )
        latent_format = guided.model.get_model_object("latent_format")
        store = self.store()
        total = (job.length - len(job.known)) * (len(job.levels) - 1)
        if state := store and store.load():
            notify([f"Resuming a saved run, {self._done(state) / max(1, total):.0%} done."])
        else:
            known = {
                index: guided.from_host(latent_format.process_in(guided.to_host(x[None].float())))[0]
                for index, x in job.known.items()
            }
            state = self.engine.start(job.shape, known)
        preview = latent_preview.prepare_callback(guided.model, total)

        def work(sweeps: Iterator[Sweep], denoiser: Denoiser) -> None:
            def progress() -> None:
                if store:
                    store.save_if_due(state)
                preview(self._done(state) - 1, denoiser.latest, None, total)

            self.engine.run(state, sweeps, denoiser, denoiser.batch, progress)

        shape = (min(self.window, job.length), *job.shape[1:])
        remaining = islice(self.plan(), state.sweep, None)
        try:
            for finishing, sweeps in groupby(remaining, lambda sweep: bool(sweep.stage and self.finisher)):
                model = self.finisher if finishing and self.finisher else guided
                model.load(shape, job.length, job.sigmas, self.engine.seed, partial(work, sweeps))
        except (Exception, comfy.model_management.InterruptProcessingException):
            if store and self._done(state):
                store.save(state)
            raise
        if store:
            store.finish(state)
        for chunk in state.x.split(64):  # in place, so that a long video is not held twice
            chunk.copy_(guided.from_host(latent_format.process_out(guided.to_host(chunk))))
        for index, frame in job.known.items():
            state.x[index] = frame
        return {"samples": guided.to_host(state.x).to(comfy.model_management.intermediate_device())}

    def _done(self, state: State) -> int:
        return sum(state.steps) + len(state.pending) - len(self.job.known) * (len(self.job.levels) - 1)
