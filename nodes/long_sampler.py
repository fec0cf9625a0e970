from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy.samplers import CFGGuider, Sampler
from comfy.sd import VAE
from comfy_api.latest import io
from torch import Tensor

from ..tiara.host.sampler import fingerprint, takes, upstream
from ..tiara.host.sampler.clips import ClipSampler
from ..tiara.host.sampler.inputs import Expert, Job
from ..tiara.host.sampler.timeline import Latent
from . import widgets


def sample_clips(
    hidden: Any,
    job: Job,
    noise: Any,
    solver: Sampler,
    vae: VAE | None,
    context: int,
    svi: str,
    resume: bool,
    *settings: Any,
) -> Latent:
    """`hidden` tells the node's place in its graph, and `settings` are any others that change the video."""
    in_graph = hidden and hidden.dynprompt
    uses_svi = svi == "on" or (svi == "auto" and in_graph and upstream.loads_svi(hidden.dynprompt, hidden.unique_id))
    if in_graph and job.timeline.own > job.window:
        upstream.check_schedule(hidden.dynprompt, hidden.unique_id)
    sampler, key = ClipSampler(job, noise, solver, vae, context, bool(uses_svi)), None
    if resume and in_graph:
        experts = [
            (each.guider.original_conds, each.guider.cfg, each.sigmas, fingerprint.source_of(each.guider.model_patcher))
            for each in job.experts
        ]
        plan = (job.window, context, uses_svi, job.timeline.given, job.timeline.tracks())
        key = fingerprint.fingerprint(hidden.dynprompt, hidden.unique_id, experts, plan, noise.seed, settings)
    return sampler.run(takes.store_for(key))


class LongSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_LongSampler",
            display_name="Long Sampler",
            category=widgets.CATEGORY,
            description="Takes the place of SamplerCustomAdvanced, and makes a video of any length, with its sound, one window at a time.",
            search_aliases=["long video", "extend video", "sampler custom advanced"],
            inputs=[
                io.Noise.Input(
                    "noise", tooltip="The first window gets this noise, and each later one a seed made from it."
                ),
                io.Guider.Input("guider", tooltip="The model and its prompts."),
                io.Sampler.Input("sampler", tooltip="Any solver."),
                io.Sigmas.Input(
                    "sigmas", tooltip="The noise levels of each window. They may start part of the way down."
                ),
                io.Latent.Input(
                    "latent_image", tooltip="The first clip if length is set, and otherwise the whole video."
                ),
                widgets.length(),
                widgets.whole("window", 0, 0, widgets.MAX_FRAMES, widgets.WINDOW_TIP, advanced=False),
                widgets.vae(),
                io.Guider.Input(
                    "low_noise_guider",
                    optional=True,
                    tooltip="Wan 2.2's second expert, with its own cfg. It finishes each window.",
                ),
                io.Sigmas.Input(
                    "low_noise_sigmas", optional=True, tooltip="Its noise levels: the second output of SplitSigmas."
                ),
                widgets.whole(
                    "context",
                    -1,
                    -1,
                    widgets.MAX_FRAMES,
                    "Video frames with which a window begins again. -1 is what the model is used to.",
                ),
                widgets.svi(),
                widgets.resume(),
            ],
            outputs=[io.Latent.Output(tooltip="The whole video, with its sound.")],
            hidden=[io.Hidden.dynprompt, io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls, noise: Any, guider: CFGGuider, sampler: Sampler, sigmas: Tensor, latent_image: Latent, length: int = 0,
        window: int = 0, vae: VAE | None = None, low_noise_guider: CFGGuider | None = None,
        low_noise_sigmas: Tensor | None = None, context: int = -1, svi: str = "auto", resume: bool = True,
    ) -> io.NodeOutput:  # fmt: skip
        experts = [Expert(guider, sigmas)]
        if low_noise_guider is not None and low_noise_sigmas is not None:
            experts.append(Expert(low_noise_guider, low_noise_sigmas))
        elif low_noise_guider is not None or low_noise_sigmas is not None:
            raise ValueError("low_noise_guider and low_noise_sigmas work together. Connect both, or neither.")
        job = Job("Long Sampler", experts, latent_image, length, window)
        return io.NodeOutput(sample_clips(cls.hidden, job, noise, sampler, vae, context, svi, resume))


class LoadTake(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="TiARA_LoadTake",
            display_name="Load Take",
            category=widgets.CATEGORY,
            description="Opens a run that one of our samplers saved. Decode a finished one; give an unfinished one to a sampler to go on.",
            search_aliases=["saved run", "resume", "load latent"],
            inputs=[
                io.Model.Input("model", tooltip="The model that made it."),
                io.Combo.Input("take", options=takes.names(), tooltip="A file in output/tiara_resume, newest first."),
            ],
            outputs=[io.Latent.Output(tooltip="The video as far as it got.")],
        )

    @classmethod
    def fingerprint_inputs(cls, take: str, **_: Any) -> int | None:
        return (takes.folder() / take).stat().st_mtime_ns if take in takes.names() else None

    @classmethod
    def execute(cls, model: ModelPatcher, take: str) -> io.NodeOutput:
        return io.NodeOutput(takes.load(model, take))


NODES = [LongSampler, LoadTake]
