from dataclasses import asdict, replace
from functools import partial
from typing import Any

import comfy.samplers
from comfy_api.latest import io

from ..tiara.host.models import family_of
from ..tiara.host.sampler.denoiser import Guided
from ..tiara.host.sampler.fingerprint import fingerprint, source_of
from ..tiara.host.sampler.job import Job, Sampling
from ..tiara.sampling.engine import Engine
from ..tiara.sampling.plans import queue, rollout
from . import plans, widgets

QUEUE_ETA = 1.0
AS_PRESET = " -1 takes the preset's."


def _main_inputs() -> list[Any]:
    return [
        io.Model.Input("model", tooltip="A video model."),
        io.Conditioning.Input("positive", tooltip="One prompt, or Prompt Blend's output."),
        io.Conditioning.Input("negative", tooltip="What to steer away from. Not used at cfg 1."),
        io.Latent.Input(
            "latent_image",
            tooltip="An empty latent with the size and length of the whole video. Frames that its mask protects are kept.",
        ),
        widgets.seed(),
        io.Int.Input("steps", default=20, min=1, max=1000, tooltip="Denoising steps for each frame."),
        io.Float.Input("cfg", default=5.0, min=0.0, max=100.0, step=0.1, tooltip="Strength of the text guidance."),
        widgets.window(),
    ]


def _shared_options(eta: float) -> list[Any]:
    schedulers = ["simple", *(name for name in comfy.samplers.SCHEDULER_NAMES if name != "simple")]
    return [
        io.Latent.Input(
            "start_latent",
            optional=True,
            tooltip="An encoded image or clip to begin with. Its frames come back unchanged.",
        ),
        widgets.choice("scheduler", schedulers, "The noise levels, as in KSampler."),
        widgets.choice("solver", ["euler", "dpmpp_2m"], "dpmpp_2m is second order, at no extra model calls."),
        widgets.number("eta", eta, 0.0, 1.0, "Fresh noise in each step; 1 is fully ancestral."),
        widgets.switch(
            "resume",
            True,
            "Save progress under output/tiara_resume, and go on from it when the same graph is queued again.",
        ),
    ]


def _schema(
    node_id: str, name: str, alias: str, description: str, main: list[Any], eta: float, options: list[Any]
) -> io.Schema:
    return io.Schema(
        node_id=node_id,
        display_name=name,
        category=widgets.CATEGORY,
        description=description,
        search_aliases=["long video", "extend video", alias],
        inputs=[*_main_inputs(), *main, *_shared_options(eta), *options],
        outputs=[io.Latent.Output()],
        hidden=[io.Hidden.dynprompt, io.Hidden.unique_id],
    )


def _job(
    name: str, model: Any, positive: Any, negative: Any, cfg: float, latent_image: Any, steps: int,
    start_latent: Any = None, scheduler: str = "simple", **settings: Any,
) -> tuple[Job, dict[str, Any]]:  # fmt: skip
    """The job, and the inputs that are left for the plan."""
    guided = Guided(model, family_of(model.model, name), positive, negative, cfg)
    return Job(guided, latent_image, start_latent, steps, scheduler), settings


def _named(node: Any, sampling: Sampling, resume: bool, *settings: Any) -> Sampling:
    job, hidden = sampling.job, node.hidden
    if resume and hidden and hidden.dynprompt:
        inputs = (
            job.guided.positive,
            job.guided.negative,
            job.guided.cfg,
            tuple(job.shape),
            job.known,
            source_of(job.guided.model),
        )
        sampling.key = fingerprint(hidden.dynprompt, hidden.unique_id, inputs, sampling.engine, settings)
    return sampling


class QueueSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "TiARA_QueueSampler",
            "Queue Sampler",
            "fifo diffusion",
            "Samples a video of any length, one window at a time.",
            [
                io.Combo.Input(
                    "preset",
                    options=list(queue.PRESETS),
                    default="default",
                    tooltip="default is the cheapest and the steadiest; fifo is FIFO-Diffusion's diagonal; miga is MIGA's blocks, guides and finish.",
                )
            ],
            QUEUE_ETA,
            [
                io.Model.Input(
                    "low_noise_model",
                    optional=True,
                    tooltip="Wan 2.2's second expert. It finishes the whole video after one swap.",
                ),
                widgets.number(
                    "low_noise_below",
                    0.875,
                    0.0,
                    1.0,
                    "The second model takes the steps that start below this noise level: 0.875 for Wan 2.2 text-to-video, 0.9 for image-to-video.",
                    step=0.005,
                ),
                widgets.whole(
                    "block", -1, -1, widgets.MAX_FRAMES, "Video frames that share a noise level." + AS_PRESET
                ),
                widgets.whole("lag", -1, -1, 1000, "Steps by which each block trails the one before." + AS_PRESET),
                widgets.whole(
                    "context",
                    -1,
                    -1,
                    widgets.MAX_FRAMES,
                    "Earlier video frames that a window reads and does not change." + AS_PRESET,
                ),
                widgets.number(
                    "context_noise",
                    -1.0,
                    -1.0,
                    1.0,
                    "Above 0, the context poses as being at the new frames' level, with this share of its noise. At 0 it keeps its own level."
                    + AS_PRESET,
                ),
                widgets.whole(
                    "guide_frames",
                    -1,
                    -1,
                    widgets.MAX_FRAMES,
                    "Video frames' worth of the window spent on glimpses from further back." + AS_PRESET,
                ),
                widgets.choice(
                    "shift_windows", ["preset", "on", "off"], "Move the seams between windows on every step."
                ),
                widgets.whole(
                    "finish_steps", -1, -1, 1000, "Last steps, taken by the whole video at one level." + AS_PRESET
                ),
                widgets.number(
                    "tail_correlation",
                    -1.0,
                    -1.0,
                    1.0,
                    "How much of its coarse noise each frame takes from the one before. It needs a low eta."
                    + AS_PRESET,
                ),
                widgets.number(
                    "history_scale",
                    -1.0,
                    -1.0,
                    20.0,
                    "How strongly new frames are guided towards their context, from 1 (off) up to cfg. It uses the negative pass and costs nothing."
                    + AS_PRESET,
                ),
            ],
        )

    @classmethod
    def execute(
        cls, seed: int, window: int, preset: str, solver: str = "euler", eta: float | None = None, resume: bool = True,
        low_noise_model: Any = None, low_noise_below: float = 0.875, **inputs: Any,
    ) -> io.NodeOutput:  # fmt: skip
        job, settings = _job("Queue Sampler", **inputs)
        finisher = None if low_noise_model is None else job.guided.with_model(low_noise_model)

        def sampling(base: queue.Queue, usual_eta: float, unnamed: tuple[str, ...] = ()) -> Sampling:
            plan = plans.queue(base, job.guided.family.grid, preset, job.guided.cfg, **settings)
            plan = replace(plan, clean_given=job.takes_clean_frames)
            if finisher:
                plan = replace(plan, finish=job.steps_below(low_noise_below), finish_together=preset == "miga")
            fresh = usual_eta if eta is None else eta
            engine = Engine(job.levels, job.convention, seed, solver == "dpmpp_2m", fresh, plan.tail_correlation)
            sweeps = partial(plan.sweeps, job.length, job.levels, job.known.keys())
            named = {name: value for name, value in asdict(plan).items() if name not in unnamed}
            return _named(cls, Sampling(job, engine, sweeps, plan.window, finisher), resume, named)

        base = queue.Queue.preset(preset, job.window(window), len(job.levels) - 1)
        if settings.get("history_scale", -1) < 0:  # A run that 0.1.0 saved goes on with the preset it began with.
            context = max(1, round(0.28 * base.window)) if preset == "default" else base.context
            began = replace(base, context=context, history_scale=1.0, finish_context=None)
            saved = sampling(began, 0.7, ("history_scale", "finish_context"))
            if (store := saved.store()) and store.exists():
                return io.NodeOutput(saved.run())
        return io.NodeOutput(sampling(base, QUEUE_ETA).run())


class HistorySampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "TiARA_HistorySampler",
            "History Sampler",
            "diffusion forcing",
            "Rolls a video out window by window with History Guidance. For models trained with a noise level per frame.",
            [
                io.Combo.Input(
                    "scheme",
                    options=list(rollout.SCHEMES),
                    default="fractional",
                    tooltip="What guides: the history as it is (vanilla), partly noised (fractional), each half alone (temporal), or the last two together.",
                ),
                io.Float.Input(
                    "history_scale",
                    default=1.5,
                    min=1.0,
                    max=20.0,
                    step=0.1,
                    tooltip="Strength of the history guidance, apart from cfg. 1 is off.",
                ),
            ],
            0.0,
            [
                widgets.whole(
                    "context",
                    -1,
                    -1,
                    widgets.MAX_FRAMES,
                    "Video frames of history in each window. -1 is half the window.",
                ),
                widgets.number("fractional_level", 0.3, 0.0, 1.0, "The noise on the history in the fractional scheme."),
                widgets.number(
                    "stabilisation",
                    0.02,
                    0.0,
                    0.2,
                    "The noise on generated history, so that its flaws do not build up.",
                ),
                io.Latent.Input(
                    "keyframes",
                    optional=True,
                    tooltip="Encoded pictures, as a batch or as frames, to place in the video and fill between.",
                ),
                io.String.Input(
                    "keyframe_frames",
                    default="",
                    optional=True,
                    advanced=True,
                    tooltip="The video frame of each keyframe, such as 0, 80, 160. Empty spreads them from the first frame to the last.",
                ),
            ],
        )

    @classmethod
    def execute(
        cls, seed: int, window: int, solver: str = "euler", eta: float = 0.0, resume: bool = True,
        keyframes: Any = None, keyframe_frames: str = "", **inputs: Any,
    ) -> io.NodeOutput:  # fmt: skip
        job, settings = _job("History Sampler", **inputs)
        if keyframes is not None:
            job.place(keyframes, keyframe_frames)
        size = job.window(window)
        plan = plans.rollout(size, job.guided.family.grid, job.level, job.levels[0], **settings)
        engine = Engine(job.levels, job.convention, seed, solver == "dpmpp_2m", eta)
        sweeps = partial(plan.sweeps, job.length, job.levels, job.known.keys())
        return io.NodeOutput(_named(cls, Sampling(job, engine, sweeps, size), resume, plan).run())


NODES = [QueueSampler, HistorySampler]
