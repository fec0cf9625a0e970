from dataclasses import replace
from functools import partial
from typing import Any

import comfy.samplers
from comfy.model_patcher import ModelPatcher
from comfy.samplers import Sampler
from comfy.sd import VAE
from comfy_api.latest import io
from comfy_extras.nodes_custom_sampler import Noise_RandomNoise
from torch import Tensor

from ..tiara.host.models.text import Conditioning
from ..tiara.host.sampler import ksampler, upstream
from ..tiara.host.sampler.continuations import takes_clean_frames
from ..tiara.host.sampler.director import Options
from ..tiara.host.sampler.inputs import Expert, Job, convention_of
from ..tiara.host.sampler.place import Place
from ..tiara.host.sampler.stepwise import ADVICE, StepwiseSampler
from ..tiara.host.sampler.timeline import Latent
from ..tiara.sampling.engine import Engine
from ..tiara.sampling.plans import queue, rollout
from . import widgets
from .long_sampler import directing, sample_clips
from .plans import HistoryWidgets, QueueWidgets

ETA_TIP = "Fresh noise in each step; 1 is fully ancestral."
AS_PRESET = " -1 takes the preset's."


def _main_inputs(latent_tip: str, window_tip: str) -> list[Any]:
    return [
        io.Model.Input("model", tooltip="A video model."),
        io.Conditioning.Input("positive", tooltip="One prompt, or Prompt Blend's output."),
        io.Conditioning.Input("negative", tooltip="What to steer away from. Not used at cfg 1."),
        io.Latent.Input("latent_image", tooltip=f"{latent_tip} What its mask protects is kept."),
        widgets.seed(),
        io.Int.Input("steps", default=20, min=1, max=1000, tooltip="Denoising steps for each frame."),
        io.Float.Input("cfg", default=5.0, min=0.0, max=100.0, step=0.1, tooltip="Strength of the text guidance."),
        io.Int.Input("window", default=0, min=0, max=widgets.MAX_FRAMES, tooltip=window_tip),
    ]


def _shared_options(eta: Any) -> list[Any]:
    schedulers = ["simple", *(name for name in comfy.samplers.SCHEDULER_NAMES if name != "simple")]
    return [
        io.Latent.Input(
            "start_latent",
            optional=True,
            tooltip="An encoded image or clip to begin with. Its frames come back unchanged.",
        ),
        widgets.choice("scheduler", schedulers, "The noise levels, as in KSampler."),
        widgets.choice("solver", ["euler", "dpmpp_2m"], "dpmpp_2m is second order, at no extra model calls."),
        eta,
        widgets.resume(),
    ]


def _schema(
    node_id: str, name: str, alias: str, description: str, main: list[Any], eta: Any, options: list[Any],
    is_experimental: bool = False,
) -> io.Schema:  # fmt: skip
    return io.Schema(
        node_id=node_id,
        display_name=name,
        category=widgets.CATEGORY,
        description=description,
        search_aliases=["long video", "extend video", alias],
        inputs=[*main, *_shared_options(eta), *options],
        outputs=[io.Latent.Output(tooltip="The whole video, for Decode Long or Redo.")],
        hidden=[io.Hidden.dynprompt, io.Hidden.unique_id],
        is_experimental=is_experimental,
    )


class QueueSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "TiARA_QueueSampler",
            "Queue Sampler",
            "fifo diffusion",
            "Takes the place of KSampler, and makes a video of any length, one window at a time.",
            [
                *_main_inputs("The whole video, or its first clip if length is set.", widgets.WINDOW_TIP),
                io.Combo.Input(
                    "preset",
                    options=list(queue.PRESETS),
                    default="default",
                    tooltip="default continues each model the way it was trained to; fifo is FIFO-Diffusion's diagonal; miga is MIGA's blocks, guides and finish.",
                ),
            ],
            widgets.number(
                "eta", -1.0, -1.0, 1.0, ETA_TIP + " -1 is 1 for fifo and miga with no tail_correlation, and else 0."
            ),
            [
                io.Model.Input(
                    "low_noise_model",
                    optional=True,
                    tooltip="Wan 2.2's second expert. It takes the last steps.",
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
                    "How much of its coarse noise each frame takes from the one before. A high eta washes it out."
                    + AS_PRESET,
                ),
                widgets.number(
                    "history_scale",
                    -1.0,
                    -1.0,
                    20.0,
                    "How strongly new frames are guided towards their context, from 1 (off) up to cfg. It can build up contrast."
                    + AS_PRESET,
                ),
                widgets.length(),
                widgets.number(
                    "denoise", 1.0, 0.01, 1.0, "Below 1, the video in latent_image is reworked, as in KSampler."
                ),
                io.Sampler.Input("sampler", optional=True, tooltip="Any solver, in place of solver and eta."),
                io.Sigmas.Input(
                    "sigmas", optional=True, tooltip="Noise levels, in place of steps, scheduler and denoise."
                ),
                widgets.vae(),
                widgets.number(
                    "low_noise_cfg", -1.0, -1.0, 100.0, "The second model's cfg. -1 is the first's.", step=0.1
                ),
                widgets.svi(),
                *widgets.directing(),
                widgets.memory(),
            ],
        )

    @classmethod
    def execute(
        cls, model: ModelPatcher, positive: Conditioning, negative: Conditioning, latent_image: Latent, seed: int, steps: int,
        cfg: float, window: int, start_latent: Latent | None = None, scheduler: str = "simple", solver: str = "euler",
        eta: float = -1.0, resume: bool = True, low_noise_model: ModelPatcher | None = None, low_noise_below: float = 0.875,
        length: int = 0, denoise: float = 1.0, sampler: Sampler | None = None, sigmas: Tensor | None = None,
        vae: VAE | None = None, low_noise_cfg: float = -1.0, svi: str = "auto", loop: bool = False, only: str = "",
        script_follows_clip: bool = False, memory: str = "auto", **plan_widgets: Any,
    ) -> io.NodeOutput:  # fmt: skip
        chosen = QueueWidgets(**plan_widgets)
        ksampler.check_seed(seed)
        sigmas = ksampler.sigmas_for(model, scheduler, steps, denoise, sampler) if sigmas is None else sigmas
        experts = [Expert(ksampler.guider_for(model, positive, negative, cfg), sigmas)]
        if low_noise_model is not None:
            low = ksampler.guider_for(low_noise_model, positive, negative, cfg if low_noise_cfg < 0 else low_noise_cfg)
            experts = ksampler.split(experts[0].guider, low, sigmas, low_noise_below)
            if chosen.finish_steps >= 0:
                raise ValueError("With two models, low_noise_below decides on the last steps. Set finish_steps to -1.")
        elif low_noise_cfg >= 0:
            raise ValueError("low_noise_cfg is for a second model. Connect low_noise_model, or set it to -1.")
        options, place = directing(loop, only, script_follows_clip), Place.of(cls.hidden)
        job = Job("Queue Sampler", experts, latent_image, length, window, start_latent, options != Options())
        eta = float(chosen.preset != "default" and chosen.tail_correlation <= 0) if eta < 0 else eta

        if not chosen.is_stepwise:
            if sampler is None:
                sampler = ksampler.solver_for(solver, eta)
                for expert in experts:
                    ksampler.scale_input(expert.guider)
            noise = Noise_RandomNoise(seed)
            return io.NodeOutput(
                sample_clips(place, job, noise, sampler, vae, chosen.context, svi, resume, options, memory)
            )

        if sampler is not None or svi == "on" or options != Options():
            raise ValueError(
                f"This plan has its own step rule, so it cannot use sampler, svi, loop, only or script_follows_clip. {ADVICE}"
            )
        plan = replace(chosen.plan(job.window, job.steps, job.family.grid, cfg), clean_given=takes_clean_frames(model))
        if len(experts) > 1:
            plan = replace(plan, finish=len(experts[1].sigmas) - 1, finish_together=chosen.preset == "miga")
        stepwise = StepwiseSampler(job)
        engine = Engine(
            job.sigmas.tolist(), convention_of(model), seed, solver == "dpmpp_2m", eta, plan.tail_correlation
        )
        return io.NodeOutput(stepwise.run(engine, plan, place if resume else None))


class HistorySampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "TiARA_HistorySampler",
            "History Sampler",
            "diffusion forcing",
            "Rolls a video out window by window with History Guidance. For models trained with a noise level per frame.",
            [
                *_main_inputs(
                    "The whole video.", "Video frames that the model sees at once. 0 is what it was trained on."
                ),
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
            widgets.number("eta", 0.0, 0.0, 1.0, ETA_TIP),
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
                    tooltip="The video frame or time of each keyframe, such as 0, 80, 10s. Empty spreads them up to the last frame.",
                ),
            ],
            is_experimental=True,
        )

    @classmethod
    def execute(
        cls, model: ModelPatcher, positive: Conditioning, negative: Conditioning, latent_image: Latent, seed: int, steps: int,
        cfg: float, window: int, start_latent: Latent | None = None, scheduler: str = "simple", solver: str = "euler",
        eta: float = 0.0, resume: bool = True, keyframes: Latent | None = None, keyframe_frames: str = "",
        **plan_widgets: Any,
    ) -> io.NodeOutput:  # fmt: skip
        ksampler.check_seed(seed)
        expert = Expert(
            ksampler.guider_for(model, positive, negative, cfg), ksampler.sigmas_for(model, scheduler, steps)
        )
        job = Job("History Sampler", [expert], latent_image, 0, window, start_latent)
        stepwise, sigmas = StepwiseSampler(job), job.sigmas.tolist()
        place = Place.of(cls.hidden)
        if keyframes is not None:
            if place and job.family.frame_axis and upstream.encodes_batch_as_clip(place.graph, place.node, "keyframes"):
                raise ValueError(
                    "VAE Encode takes a batch of pictures for the frames of one clip, so keyframes has lost some. "
                    "Encode each picture on its own, and join them with Latent Batch."
                )
            stepwise.place(keyframes, keyframe_frames)
        sigma_at = partial(ksampler.sigma_at, model, top=sigmas[0])
        plan = HistoryWidgets(**plan_widgets).plan(job.window, job.family.grid, sigma_at, sigmas[0])
        engine = Engine(sigmas, convention_of(model), seed, solver == "dpmpp_2m", eta)
        return io.NodeOutput(stepwise.run(engine, plan, place if resume else None))


NODES = [QueueSampler, HistorySampler]
