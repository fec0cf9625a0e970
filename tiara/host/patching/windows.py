"""What ComfyUI's own context windows lack: attention-only fusion, and randomized blending."""

import random
from dataclasses import dataclass
from typing import Any

import comfy.context_windows as core
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...attention.fusion import Fusion
from ..models import family_of
from ..models.unet import ANIMATEDIFF
from . import wrappers

RANDOMIZED = "randomized"  # our way of joining the host's context windows


def with_fusion(model: ModelPatcher, window: int, stride: int, freenoise: bool) -> ModelPatcher:
    family = family_of(model.model, "Window Fusion")
    fusion = Fusion(family.grid.latents_for(window), family.grid.latents_in(stride))
    model = wrappers.patched(model, fusion=fusion)

    def shuffle(
        executor: Any, guider: Any, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, noise: Tensor, *args: Any
    ) -> Tensor:
        if noise.ndim < 4:
            raise ValueError("The noise shuffle needs a latent without sound. Turn freenoise off.")
        noise = core.apply_freenoise(
            noise.clone(), family.frame_axis, fusion.window, fusion.window - fusion.stride, extra_args["seed"]
        )
        return executor(guider, sigmas, extra_args, callback, noise, *args)

    model.remove_wrappers_with_key(WrappersMP.SAMPLER_SAMPLE, "tiara")
    if freenoise:
        model.add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, "tiara", shuffle)
    return model


@dataclass(frozen=True)
class _RandomCuts:
    """StreamingT2V's rule: in each overlap, frames before a random cut keep the earlier window's prediction."""

    seed: int

    def __call__(
        self, length: int, full_length: int, idxs: list[int], handler: Any, sigma: Tensor, **_: Any
    ) -> list[float]:
        windows = handler.context_schedule.func(full_length, handler, {})
        rng = random.Random(f"{self.seed} {float(sigma.flatten()[0])}")  # both CFG branches get the same cuts
        cuts = [0]
        for earlier, later in zip(windows, windows[1:], strict=False):
            first = max(later[0], cuts[-1])
            cuts.append(rng.randint(first, max(first, earlier[-1])))
        if idxs not in windows:
            raise ValueError("Randomized Blending cannot cut sound. Give the sampler the video latent alone.")
        index = windows.index(idxs)
        own = range(cuts[index], [*cuts, full_length][index + 1])
        return [float(frame in own) for frame in idxs]


def with_random_cuts(model: ModelPatcher, window: int, overlap: int, seed: int) -> ModelPatcher:
    family = family_of(model.model, "Randomized Blending")
    if family is ANIMATEDIFF:  # it would take a window's two CFG halves for one clip
        raise ValueError("Randomized Blending does not support AnimateDiff. Use AnimateDiff-Evolved's context options.")
    window, overlap = family.grid.latents_for(window), family.grid.latents_in(overlap)
    if overlap >= window:
        raise ValueError("The overlap fills the whole window. Lower overlap or raise window.")
    model = model.clone()
    model.model_options["context_handler"] = core.IndexListContextHandler(
        core.get_matching_context_schedule(core.ContextSchedules.STATIC_STANDARD),
        core.ContextFuseMethod(RANDOMIZED, _RandomCuts(seed)),
        window,
        overlap,
        dim=family.frame_axis,
        causal_window_fix=family.grid.stride > 1,
    )
    core.create_prepare_sampling_wrapper(model)
    return model
