"""What both kinds of sampling start from, checked before any long work."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import comfy.model_base
import comfy.model_sampling
import torch
from comfy.model_patcher import ModelPatcher
from comfy.samplers import CFGGuider
from torch import Tensor

from ...sampling import solver
from ..media import decoders
from ..models import Family, family_of
from ..patching.scenes import KEY, Blend
from ..patching.windows import RANDOMIZED
from ..report import notify
from .cutter import Cutter, every_cond, reference_frames, refuse_timed
from .guides import ltx_guide_frames
from .timeline import CUTS, EXCERPT, LOOP, MAX_FRAMES, REDO, STEPS, WINDOW, Latent, Layout, Timeline, checked


@dataclass(frozen=True)
class Expert:
    """A model with its prompts, and the noise levels that it takes a window through."""

    guider: CFGGuider
    sigmas: Tensor


def convention_of(model: ModelPatcher) -> solver.Convention:
    sampling = model.get_model_object("model_sampling")
    if isinstance(sampling, comfy.model_sampling.CONST):
        return partial(solver.flow, noise_scale=getattr(sampling, "noise_scale", 1.0))
    return solver.preserving if isinstance(sampling, comfy.model_sampling.V_PREDICTION_DDPM) else solver.scaled


def check_finite(*tensors: Tensor) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise ValueError(
            "The model gave NaN, which would be a black video. Likely causes are fp16 or fp8 on a model that needs bf16, "
            "SageAttention or --fast, a LoRA for another model, or a damaged file. Mend that and run again; finished windows are kept."
        )


class Job:
    def __init__(
        self,
        node: str,
        experts: Sequence[Expert],
        latent: Latent,
        length: int,
        window: int,
        start: Latent | None = None,
        is_directed: bool = False,
    ) -> None:
        """`length` and `window` are in video frames, and 0 leaves them to the latent and the model.

        `is_directed` is whether the sampler's own inputs ask for more than the latent's clip as it is.
        """
        for name, value in (("length", length), ("window", window)):
            if not 0 <= value <= MAX_FRAMES:
                raise ValueError(f"{name} is {value}. Set it to between 1 and {MAX_FRAMES:,} frames, or to 0.")
        self.experts, self.latent = experts, latent
        self.model: ModelPatcher = experts[0].guider.model_patcher
        self.family: Family = family_of(self.model.model, node)
        self.latent_format = self.model.get_model_object("latent_format")
        for expert in experts:
            self._check(expert, node)
        if len(experts) > 1 and not torch.isclose(experts[0].sigmas[-1].cpu(), experts[1].sigmas[0].cpu()):
            raise ValueError("low_noise_sigmas must begin where sigmas ends. Take both from one SplitSigmas node.")
        self.sigmas = torch.cat([expert.sigmas[:-1].cpu() for expert in experts] + [experts[-1].sigmas[-1:].cpu()])
        self.steps = len(self.sigmas) - 1
        self.conds = every_cond([expert.guider.original_conds for expert in experts])
        blends = (cond["model_conds"][KEY].cond for cond in self.conds if KEY in cond["model_conds"])
        self.blend: Blend | None = next(blends, None)
        self.timeline = timeline = self._timeline()
        rates = (cond["frame_rate"] for cond in self.conds if "frame_rate" in cond)
        self.fps = self.blend.prompts.fps if self.blend else next(rates, self.family.checked_fps(self.model, 0))

        grid = self.family.grid
        usual = latent.get(WINDOW) or (grid.frames_in(timeline.own) if length and timeline.own > 1 else 0)
        self.window = grid.clip_latents(window or usual or self.family.trained_length(self.model))
        if self.window < 2:
            raise ValueError(
                f"window holds one latent frame, so nothing links the frames. Set it to the model's trained length, at least {grid.stride + 1}, or to 0."
            )
        latents = grid.clip_latents(length) if length else timeline.own
        if REDO in latent and (latents != timeline.own or timeline.is_empty):
            raise ValueError("Redo needs a finished video, and keeps its length. Give it one, and set length to 0.")
        is_directed |= bool(latent.keys() & {REDO, CUTS, LOOP} or (self.blend and any(self.blend.prompts.directions)))
        self.is_whole = latents == timeline.own <= self.window and not is_directed
        top = float(self.model.get_model_object("model_sampling").sigma_max)
        self.is_partial = float(experts[0].sigmas[0]) < 0.99 * top
        if EXCERPT in latent and self.is_partial and self.blend and len(self.blend.prompts.holds) > 1:
            raise ValueError(
                "latent_image is a range from the middle of a film, but the script counts from the film's start. "
                "Empty only on the sampler before, and set it on this one."
            )
        if not (self.is_partial or timeline.is_empty or latent.keys() & {"noise_mask", STEPS, REDO}):
            notify(
                [
                    "The sigmas start at pure noise, so latent_image sets only the size and length. To rework its video, lower denoise."
                ]
            )
        timeline.set_length(latents, self.is_partial)
        timeline.fit_sound(self.is_whole)
        self.start_leads: dict[int, Tensor] = {} if start is None else start.get(CUTS, {})
        if start is not None:
            timeline.start_with(start)
        self.cutters = [
            Cutter(each.guider.original_conds, timeline, self.latent_format, self.is_whole) for each in experts
        ]
        for expert in [] if self.is_whole else experts:
            for key, value in expert.guider.model_options["transformer_options"].items():
                refuse_timed(value, f'the model\'s "{key}"', timeline)
        decoders.check(self.result()["samples"])

    def _check(self, expert: Expert, node: str) -> None:
        model = expert.guider.model_patcher
        if (handler := expert.guider.model_options.get("context_handler")) is not None:
            is_ours = getattr(getattr(handler, "fuse_method", None), "name", "") == RANDOMIZED
            other = "Randomized Blending" if is_ours else "context windows"
            raise ValueError(f"The {node} makes its own windows. Remove the {other} node from the model.")
        same_latents = type(model.get_model_object("latent_format")) is type(self.latent_format)
        if family_of(model.model, node) is not self.family or not same_latents:
            raise ValueError(
                "The low-noise model works on other latents than the first. Load both halves of one model pair."
            )
        if len(expert.sigmas) < 2:
            raise ValueError(
                "The sigmas hold no step. Raise steps or denoise, or split them so that each model gets one."
            )

    def _timeline(self) -> Timeline:
        layout, samples = Layout(self.family), checked(self.model, self.family, self.latent)
        references = reference_frames(
            self.conds, self.latent_format, isinstance(self.model.model, comfy.model_base.WAN22_Animate)
        )
        guides = ltx_guide_frames(self.conds, samples.shape[-2] * samples.shape[-1])
        fps = next((cond["frame_rate"] for cond in self.conds if "frame_rate" in cond), None)
        timeline = Timeline.of(layout, layout.tracks(samples, self.latent.get("noise_mask")), references, guides, fps)
        timeline.scale = self.latent_format.spacial_downscale_ratio
        return timeline

    def result(self) -> Latent:
        """Keeps what else the latent held, as the host's samplers do, with a noise mask that has the new length."""
        spent = ("downscale_ratio_spacial", "downscale_ratio_temporal", "noise_mask", STEPS, REDO, CUTS, LOOP)
        kept = {key: value for key, value in self.latent.items() if key not in spent}
        return (
            kept
            | self.timeline.layout.latent(self.timeline.tracks())
            | {WINDOW: self.family.grid.frames_in(self.window)}
        )
