"""Runs a model once on a noised clip, and records its attention over frames."""

from typing import Any

import comfy.sample
import comfy.samplers
import torch
from comfy.model_patcher import ModelPatcher

from ...attention.maps import AttentionMaps
from ...attention.motion import Reweighting
from ..models import family_of
from ..models.text import Conditioning
from . import attention, wrappers
from .context import context_of
from .frames import StepRange


def with_and_without(
    model: ModelPatcher, positive: Conditioning, latent: dict[str, Any], window: int, percent: float, layer: int
) -> tuple[Reweighting, list[AttentionMaps]]:
    """The settings in force, or the defaults if the model has no TiARA, and maps without and with them.

    The clip is the first `window` video frames of `latent`. A `layer` below 0 is every layer that TiARA changes.
    """
    family = family_of(model.model, "Attention Inspector")
    samples = latent["samples"]
    if samples.is_nested or samples.ndim != (5 if family.frame_axis else 4) or not samples.any():
        raise ValueError("The inspector needs a finished video latent, without sound. Connect a sampler's output.")
    count = family.grid.latents_for(window)
    clip = samples[:1, :, :count] if family.frame_axis else samples[:count]
    if clip.shape[family.frame_axis] < 2:
        raise ValueError("One latent frame has no attention over frames. Use a longer clip or window.")
    sampling = model.get_model_object("model_sampling")
    sigma = min(float(sampling.percent_to_sigma(percent)), float(sampling.sigma_max))
    everywhere = attention.AttentionPatch(Reweighting(), StepRange(0, 1), range(10**6))
    patches = context_of(model.model_options).attention or (everywhere,)
    acting = [
        each for each in patches if each.steps.holds(sampling, [sigma])[0] and (layer < 0 or layer in each.layers)
    ]
    if not acting:
        raise ValueError("TiARA Attention is off at this percent or layer. Choose one inside its ranges.")
    layers = acting[-1].layers if layer < 0 else range(layer, layer + 1)

    maps = [AttentionMaps(*clip.shape[-2:]) for _ in range(2)]
    for seen, own in zip(maps, ((), patches), strict=True):
        observer = attention.Observer(seen, acting[-1].settings, layers)
        watched = wrappers.patched(model, attention=own, observer=observer, fusion=None)
        watched.model_options.pop("context_handler", None)
        guider = comfy.samplers.CFGGuider(watched)
        guider.set_conds(positive, positive)
        noise, sigmas = comfy.sample.prepare_noise(clip, 0), torch.tensor([sigma, 0.0])
        guider.sample(noise, clip, comfy.samplers.sampler_object("euler"), sigmas, disable_pbar=True, seed=0)
        if not seen.maps:
            raise ValueError(f"This model has no attention over frames in layer {layer}. Choose another, or -1.")
    return acting[-1].settings, maps
