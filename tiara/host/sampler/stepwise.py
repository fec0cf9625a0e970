"""Runs a plan whose windows hold several noise levels, or meet many times, with our own step rule."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice

import comfy.model_management
import latent_preview
from torch import Tensor

from ...prompts.keys import fold, read_key
from ...sampling.engine import Engine, State
from ...sampling.plan import Sweep
from ...sampling.plans.queue import Queue
from ...sampling.plans.rollout import Rollout
from ..editor.monitor import Monitor
from ..patching.context import Video
from ..patching.frames import Frames
from ..patching.loading import reading
from ..report import notify
from . import identity
from .cutter import Cond
from .denoiser import Denoiser, with_denoiser
from .inputs import Job
from .place import Place
from .timeline import CUTS, REDO, STEPS, Latent

ADVICE = "Use the Long Sampler, or the Queue Sampler's default preset with its advanced inputs at -1."
_REFUSED = {
    "control": "a ControlNet",
    "mask": "a conditioning mask",
    "area": "a conditioning area",
    "time_dim_replace": "Kandinsky's start image",
    "guiding_frame_index": "HunyuanVideo's guiding frame",
    "keyframe_idxs": "LTX guides",
    "ref_latent": "a reference latent",
    "time_dim_concat": "reference frames appended in time",
}


def _obstacles(job: Job) -> Iterator[str]:
    if job.timeline.sound is not None:
        yield "sound"
    if len(job.timeline.references):
        yield "a reference picture before the video"
    if REDO in job.latent:
        yield "ranges from Redo"
    if CUTS in job.latent or (job.blend and any(job.blend.prompts.directions)):
        yield "a script's --cut, --seed, --picture or LoRA tag"
    if STEPS in job.latent:
        yield "an unfinished take"
    if (mask := job.timeline.video.mask) is not None:
        rows = mask.movedim(2, 0).flatten(1)
        if not ((rows == 0).all(1) | (rows == 1).all(1)).all():
            yield "a mask over part of a frame, or an image strength below 1"
    for cond in job.conds:
        yield from (name for key, name in _REFUSED.items() if cond.get(key) is not None)
        if _depends_on_step(cond):
            yield "a timestep range or hook keyframes"
    for expert in job.experts:
        options = expert.guider.model_options
        wrapper = getattr(options.get("model_function_wrapper"), "__module__", "")
        if any(
            "cache" in name.lower() or name == "rel_l1_thresh" for name in [*options["transformer_options"], wrapper]
        ):
            yield "a step cache such as EasyCache or TeaCache, which would reuse another window's result"


def _depends_on_step(cond: Cond) -> bool:
    hooks = cond["hooks"].hooks if cond.get("hooks") else ()
    has_range = cond.get("start_percent", 0) > 0 or cond.get("end_percent", 1) < 1 or "clip_start_percent" in cond
    return has_range or any(len(hook.hook_keyframe.keyframes) > 1 for hook in hooks)


class StepwiseSampler:
    def __init__(self, job: Job) -> None:
        if obstacle := next(_obstacles(job), None):
            raise ValueError(f"This plan cannot carry {obstacle}. {ADVICE}")
        self.job, timeline = job, job.timeline
        self.x = timeline.video.samples.movedim(2, 0)  # [frames, batch, channels, height, width]
        kept = [] if timeline.video.mask is None else (timeline.video.mask[0, 0, :, 0, 0] == 0).nonzero()[:, 0].tolist()
        self.given = {frame: self.x[frame].clone() for frame in [*range(timeline.given), *kept]}

    def place(self, keyframes: Latent, video_frames: str) -> None:
        job, length = self.job, len(self.x)
        pictures = job.timeline.matching(keyframes, "keyframes")[0].movedim(2, 0).flatten(0, 1)
        keys = [
            read_key(f"{word}f" if word.isdecimal() else word)
            for word in re.split(r"[\s,;]+", fold(video_frames).strip())
            if word
        ]
        times = [key.start.frame(job.fps) for key in keys if key and not key.end]
        if len(times) != len(keys) or len(times) not in (0, len(pictures)):
            raise ValueError(
                f"keyframe_frames must list one frame number or time for each of the {len(pictures)} keyframes, such as 0, 80, 10s."
            )
        if not (times or self.given or len(pictures) > 1):
            raise ValueError("There is one keyframe, and nothing says where. Give its frame in keyframe_frames.")
        first = max(self.given, default=-1) + 1  # after a start picture, the last keyframe is the end
        count = len(pictures) - (not first)
        spread = (
            [length - 1 - round(back * (length - max(1, first)) / count) for back in reversed(range(len(pictures)))]
            if not times
            else []
        )
        indices = [-(-time // job.family.grid.stride) for time in times] or spread
        if max(indices) >= length or len({*indices, *self.given}) < len(indices) + len(self.given):
            raise ValueError(
                "A keyframe lies past the end of the video, or in the same latent frame as another given frame. Change keyframe_frames."
            )
        self.given |= {
            index: picture.expand(self.x.shape[1:]) for index, picture in zip(indices, pictures, strict=True)
        }

    def _key(self, engine: Engine, plan: Queue | Rollout, place: Place) -> str:
        """Its windows meet many times, so the whole run has one."""
        job = self.job
        whole, frames = Video(len(self.x)), Frames(range(len(self.x)))
        conds = [identity.digest(reading(cond, whole, job.family.grid, frames)) for cond in job.conds]
        guiders = [identity.of_guider(expert.guider) for expert in job.experts]
        video = self.x if job.is_partial else tuple(self.x.shape)
        return identity.digest([guiders, conds, video, self.given, engine, plan, place.model_files()])

    def run(self, engine: Engine, plan: Queue | Rollout, place: Place | None) -> Latent:
        """Work is saved and resumed only with a `place`."""
        job = self.job
        take, key = (place.take(job, engine.seed), self._key(engine, plan, place)) if place else (None, "")
        all_sweeps = partial(plan.sweeps, len(self.x), engine.sigmas, self.given.keys())
        views = (view for sweep in all_sweeps() for window in sweep.windows for view in window.views)
        if not job.family.takes_sigmas and any(len(set(view.sigmas)) > 1 for view in views):
            raise ValueError(f"{job.family.name} cannot take a noise level per frame. {ADVICE}")
        total = (len(self.x) - len(self.given)) * job.steps
        if take and (saved := take.load(key)):
            state = State.of(saved)
            notify([f"Resuming a saved run, {self._done(state) / max(1, total):.0%} done."])
        else:
            state = self._start(engine)
        preview = latent_preview.prepare_callback(job.model, total)
        monitor = Monitor()

        def work(sweeps: Iterator[Sweep], denoiser: Denoiser) -> None:
            def progress() -> None:
                if take:
                    take.save_if_due(key, state.saved)
                preview(self._done(state) - 1, denoiser.newest, None, total)
                monitor.advance(self._done(state), total)

            engine.run(state, sweeps, denoiser, denoiser.batch, progress)

        remaining = islice(all_sweeps(), state.sweep, None)
        try:
            for expert, sweeps in groupby(remaining, lambda sweep: min(sweep.stage, len(job.experts) - 1)):
                with_denoiser(job, expert, engine.seed, partial(work, sweeps))
        except (Exception, comfy.model_management.InterruptProcessingException):
            if take and self._done(state):
                take.save(key, state.saved())
            raise
        if take:
            take.save(key, state.saved(), "finished")
        self._convert(state.x, job.latent_format.process_out)
        for frame, latent in self.given.items():
            self.x[frame] = latent
        return job.result()

    def _start(self, engine: Engine) -> State:
        """Works in the timeline's own memory, so that a long video is not held twice."""
        for frame, latent in self.given.items():
            self.x[frame] = latent
        self._convert(self.x, self.job.latent_format.process_in)
        return engine.start(self.x, self.given.keys(), self.job.is_partial and not self.job.timeline.is_empty)

    def _convert(self, x: Tensor, convert: Callable[[Tensor], Tensor]) -> None:
        for source, target in zip(x.split(64), self.x.split(64), strict=True):
            target.copy_(convert(source.movedim(0, 2)).movedim(2, 0))

    def _done(self, state: State) -> int:
        return sum(state.steps) + len(state.pending) - len(self.given) * self.job.steps
