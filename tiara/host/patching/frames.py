"""Each frame's absolute index and noise level, under any sampler or window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..models import Adapter
from ..report import HostChanged


@dataclass(frozen=True)
class Frames:
    """The latent frames of one window."""

    indices: Sequence[int]
    sigmas: Sequence[float] = ()  # none if all frames share the call's
    anchors: tuple[int, ...] = ()  # positions of finished frames that the window reads
    written: range | None = None  # the indices that it makes, if it is the only window to make them
    times: range | None = None  # the video frames whose prompts it may read, which are those of its shot


@dataclass(frozen=True)
class StepRange:
    """A part of sampling, kept as noise levels so that it holds for each frame on its own."""

    start_percent: float
    end_percent: float

    def __post_init__(self) -> None:
        if not 0 <= self.start_percent <= self.end_percent <= 1:
            raise ValueError(
                "start_percent and end_percent must lie between 0 and 1, with the start first. Swap or correct them."
            )

    def holds(self, sampling: Any, sigmas: Sequence[float]) -> list[bool]:
        high = sampling.percent_to_sigma(self.start_percent) * (1 + 1e-6)
        low = sampling.percent_to_sigma(self.end_percent) * (1 - 1e-6)
        return [low <= sigma <= high for sigma in sigmas]


def stock_indices(adapter: Adapter, length: int, retained: Sequence[int]) -> Sequence[int]:
    """The frames of a call from any sampler but ours. `length` is the whole latent's."""
    if (own := adapter.sub_window()) is not None:
        return own
    if (window := adapter.call.options.get("context_window")) is not None:
        anchor = getattr(window, "causal_anchor_index", None)
        indices = [*([] if anchor is None else [anchor]), *window.index_list]
        if len(indices) == adapter.latents:  # the key outlives its window
            return [place if place in retained else index for place, index in enumerate(indices)]
    if adapter.shape[adapter.family.frame_axis] < length:
        raise HostChanged(f"The model got {adapter.latents} of {length} latent frames with no word of which ones")
    return range(adapter.latents)


def at_own_sigmas(
    adapter: Adapter, windows: Sequence[Frames], sigma: Tensor, model: Callable[[Tensor], Tensor]
) -> Tensor:
    """Runs `model`, which knows only `sigma`, with each frame at its own level, and returns the estimate of x0.

    Input scaling and the conversion to x0 are linear, so those for `sigma` can be undone and replaced.
    """
    x, sampling = adapter.call.x, adapter.call.model.model_sampling
    clips = len(x) // (adapter.latents if adapter.family.frame_axis == 0 else 1)
    own = torch.tensor([window.sigmas for window in windows], device=x.device)
    own = own.repeat_interleave(clips // len(adapter.call.options["cond_or_uncond"]) // len(windows), 0)
    own = own.repeat(clips // len(own), 1)
    lowest = float(sampling.timestep(sampling.sigma_min))  # for models whose timestep is the level's logarithm
    adapter.set_timesteps(sampling.timestep(own.flatten()).float().nan_to_num(neginf=lowest).view_as(own))

    def coefficients(sigmas: Tensor) -> list[Tensor]:
        one = torch.ones(sigmas.numel(), 1, device=x.device)
        flat = sigmas.flatten()
        found = (
            sampling.calculate_input(flat, one),
            sampling.calculate_denoised(flat, 0 * one, one),
            sampling.calculate_denoised(flat, one, 0 * one),
        )
        return [c.view(-1, 1, 1, 1) if adapter.family.frame_axis == 0 else c.view(len(x), 1, -1, 1, 1) for c in found]

    (scale, skip, gain), (shared_scale, shared_skip, shared_gain) = coefficients(own), coefficients(sigma)
    scaled = x * (scale / shared_scale)
    output = (model(scaled) - shared_skip * scaled) / shared_gain
    return skip * x + gain * output
