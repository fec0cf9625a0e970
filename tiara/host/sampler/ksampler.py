"""From KSampler's kind of widgets to the guider, solver and sigmas that our samplers take."""

from typing import Any

import comfy.model_patcher
import comfy.patcher_extension
import comfy.samplers
from comfy.model_patcher import ModelPatcher
from comfy.samplers import CFGGuider, Sampler
from torch import Tensor

from ...sampling import solver
from ..models.text import Conditioning
from ..patching.loading import without_hook
from .inputs import Expert, convention_of


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**64:
        raise ValueError(f"seed is {seed}. Set it to a whole number from 0 to {2**64 - 1}.")


def sigmas_for(
    model: ModelPatcher, scheduler: str, steps: int, denoise: float = 1.0, sampler: Sampler | None = None
) -> Tensor:
    """As KSampler makes them, which leaves out the last level but one for some solvers."""
    if not 1 <= steps <= 10_000:
        raise ValueError(f"steps is {steps}. Set it to between 1 and 10,000.")
    if not 0.01 <= denoise <= 1:
        raise ValueError(f"denoise is {denoise}. Set it to between 0.01 and 1.")
    function, special = (
        getattr(sampler, "sampler_function", None),
        comfy.samplers.KSampler.DISCARD_PENULTIMATE_SIGMA_SAMPLERS,
    )
    name = next((name for name in special if comfy.samplers.sampler_object(name).sampler_function is function), "euler")
    return comfy.samplers.KSampler(model, steps, "cpu", name, scheduler, denoise).sigmas


def sigma_at(model: ModelPatcher, share: float, top: float) -> float:
    """The noise level at a share of the training range, with no sampler shift."""
    if convention_of(model) not in (solver.scaled, solver.preserving):
        return share
    return float(model.get_model_object("model_sampling").percent_to_sigma(1 - share)) if share < 1 else top


def guider_for(model: ModelPatcher, positive: Conditioning, negative: Conditioning, cfg: float) -> CFGGuider:
    guider = CFGGuider(model)
    guider.set_conds(*([[text, without_hook(extras)] for text, extras in each] for each in (positive, negative)))
    guider.set_cfg(cfg)
    return guider


def split(high: CFGGuider, low: CFGGuider, sigmas: Tensor, share: float) -> list[Expert]:
    """The second expert takes the steps that start below this share of the training range."""
    first = int((sigmas[:-1] >= sigma_at(high.model_patcher, share, float(sigmas[0]))).sum())
    if not 0 < first < len(sigmas) - 1:
        raise ValueError(
            "With this low_noise_below, one of the two models would get no step. Change it, or use more steps."
        )
    return [Expert(high, sigmas[: first + 1]), Expert(low, sigmas[first:])]


def solver_for(name: str, eta: float) -> Sampler:
    """The host's own solver of that name, or its ancestral form."""
    if not eta:
        return comfy.samplers.ksampler(name)
    return comfy.samplers.ksampler({"euler": "euler_ancestral", "dpmpp_2m": "dpmpp_2m_sde"}[name], {"eta": eta})


def scale_input(guider: CFGGuider) -> None:
    """The host's solvers give CogVideoX an input of far too much variance. With this they are its own DDIM."""

    def scaled(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return executor(x * solver.preserving(float(sigma[0]))[0], sigma, *args, **kwargs)

    if convention_of(guider.model_patcher) is solver.preserving:
        guider.model_options = comfy.model_patcher.create_model_options_clone(guider.model_options)
        kind = comfy.patcher_extension.WrappersMP.PREDICT_NOISE
        comfy.patcher_extension.add_wrapper_with_key(kind, "tiara", scaled, guider.model_options, is_model_options=True)
