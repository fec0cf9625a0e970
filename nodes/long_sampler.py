from typing import Any

from comfy.samplers import CFGGuider, Sampler
from comfy.sd import VAE
from comfy_api.latest import io
from torch import Tensor

from ..tiara.host.report import notify
from ..tiara.host.sampler import upstream
from ..tiara.host.sampler.clips import ClipSampler
from ..tiara.host.sampler.director import Options
from ..tiara.host.sampler.inputs import Expert, Job
from ..tiara.host.sampler.place import Place
from ..tiara.host.sampler.timeline import CUTS, REDO, Latent
from ..tiara.prompts.script import read_ranges
from . import widgets


def directing(loop: bool, only: str, script_follows_clip: bool) -> Options:
    ranges = read_ranges(only, "only")
    if len(ranges) > 1:
        raise ValueError("only takes one range. Write one, such as 10s-20s.")
    return Options(loop, ranges[0] if ranges else None, script_follows_clip)


def sample_clips(
    place: Place | None, job: Job, noise: Any, solver: Sampler, vae: VAE | None, context: int, svi: str, resume: bool,
    options: Options, memory: str,
) -> Latent:  # fmt: skip
    uses_svi = svi == "on" or (svi == "auto" and place is not None and upstream.loads_svi(place.graph, place.node))
    if place and job.timeline.own > job.window and REDO not in job.latent:
        upstream.check_schedule(place.graph, place.node)
    result = ClipSampler(job, noise, solver, vae, context, uses_svi, options, memory).run(place if resume else None)
    if place and CUTS in result and job.family.frame_axis and not place.has("TiARA_DecodeLong"):
        notify(
            [
                "This film has cuts or pictures. Decode it with Decode Long: VAE Decode lets each shot bleed into the next."
            ]
        )
    return result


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
                *widgets.directing(),
                widgets.memory(),
            ],
            outputs=[io.Latent.Output(tooltip="The whole video, with its sound.")],
            hidden=[io.Hidden.dynprompt, io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls, noise: Any, guider: CFGGuider, sampler: Sampler, sigmas: Tensor, latent_image: Latent, length: int = 0,
        window: int = 0, vae: VAE | None = None, low_noise_guider: CFGGuider | None = None,
        low_noise_sigmas: Tensor | None = None, context: int = -1, svi: str = "auto", resume: bool = True,
        loop: bool = False, only: str = "", script_follows_clip: bool = False, memory: str = "auto",
    ) -> io.NodeOutput:  # fmt: skip
        experts = [Expert(guider, sigmas)]
        if low_noise_guider is not None and low_noise_sigmas is not None:
            experts.append(Expert(low_noise_guider, low_noise_sigmas))
        elif low_noise_guider is not None or low_noise_sigmas is not None:
            raise ValueError("low_noise_guider and low_noise_sigmas work together. Connect both, or neither.")
        options = directing(loop, only, script_follows_clip)
        job = Job("Long Sampler", experts, latent_image, length, window, is_directed=options != Options())
        return io.NodeOutput(
            sample_clips(Place.of(cls.hidden), job, noise, sampler, vae, context, svi, resume, options, memory)
        )


NODES = [LongSampler]
