"""The exact world: Gaussian video, whose ideal denoiser is a formula, in the place of a Wan network.

Spatial frequency r has a variance in proportion to 1 / (r² + 0.5), and frames i and j correlate by 0.97 ** |i - j|.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from .host import random_wan

SIDE, LATENTS, WINDOW = 24, 81, 21
CORRELATION = 0.97

_frequency = torch.fft.fftfreq(SIDE, 1 / SIDE)
RADIUS = torch.hypot(_frequency[:, None], _frequency)
_falling = 1 / (RADIUS**2 + 0.5)
VARIANCE = _falling / _falling.mean()
BANDS = {"coarse": RADIUS <= 2, "fine": RADIUS > SIDE / 4}


@cache
def _modes(frames: int) -> tuple[Tensor, Tensor]:
    time = torch.arange(frames)
    return torch.linalg.eigh(CORRELATION ** (time[:, None] - time).abs().float())


def denoised(x: Tensor, sigma: Tensor) -> Tensor:
    """The posterior mean of [B, C, T, H, W], with one sigma for each clip."""
    values, vectors = (part.to(x) for part in _modes(x.shape[2]))
    variance, sigma = values.view(-1, 1, 1) * VARIANCE[:, : SIDE // 2 + 1].to(x), sigma.view(-1, 1, 1, 1, 1)
    spectrum = torch.fft.rfft2(torch.einsum("bcthw,tk->bckhw", x, vectors))
    spectrum *= (1 - sigma) * variance / ((1 - sigma) ** 2 * variance + sigma**2)
    return torch.einsum("bckhw,tk->bcthw", torch.fft.irfft2(spectrum), vectors)


def model(shift: float) -> Any:
    """Stands for text-to-video weights, which know one noise level for the whole clip."""
    from comfy_extras.nodes_model_advanced import ModelSamplingSD3

    def velocity(x: Tensor, timestep: Tensor, **_: Any) -> Tensor:
        sigma = timestep.view(len(x), -1).amax(1) / 1000
        return (x - denoised(x.float(), sigma)) / sigma.view(-1, 1, 1, 1, 1)

    wan = random_wan(dim=24, ffn_dim=24, num_heads=2, num_layers=0, text_dim=16)
    wan.model.diffusion_model.forward = velocity
    return ModelSamplingSD3().patch(wan, shift)[0]


def measure(video: Tensor) -> dict[str, tuple[float, float]]:
    """For each band: the last window's strength over the first's, and the worst step between frames over the first
    window's mean step. Both are 1 in truth. `video` is in the model's own space."""
    spectrum, found = torch.fft.fft2(video), {}
    for name, band in BANDS.items():
        power = spectrum[..., band].abs().square().mean((0, 1, 3))
        steps = spectrum[..., band].diff(dim=2).abs().square().mean((0, 1, 3)).sqrt()
        strength = (power[-WINDOW:].mean() / power[:WINDOW].mean()).sqrt()
        found[name] = float(strength), float(steps.max() / steps[: WINDOW - 1].mean())
    return found
