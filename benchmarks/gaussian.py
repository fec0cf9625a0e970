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
def _modes(frames: int, given: int) -> tuple[Tensor, Tensor, Tensor]:
    """For the frames after those given: the share of the last that each expects, and the modes of what is left."""
    time = torch.arange(frames - given)
    expected = CORRELATION ** (time + 1.0) * bool(given)
    values, vectors = torch.linalg.eigh(CORRELATION ** (time[:, None] - time).abs().float() - expected.outer(expected))
    return expected, values, vectors


def denoised(x: Tensor, sigma: Tensor, given: Tensor) -> Tensor:
    """The posterior mean of [B, C, T, H, W], with one sigma for each clip, if its first frames are known to be `given`."""
    count, sigma = given.shape[2], sigma.view(-1, 1, 1, 1, 1)
    expected, values, vectors = (part.to(x) for part in _modes(x.shape[2], count))
    mean = expected.view(-1, 1, 1) * given[:, :, -1:].sum(2, keepdim=True)
    variance = values.view(-1, 1, 1) * VARIANCE[:, : SIDE // 2 + 1].to(x)
    spectrum = torch.fft.rfft2(torch.einsum("bcthw,tk->bckhw", x[:, :, count:] - (1 - sigma) * mean, vectors))
    spectrum *= (1 - sigma) * variance / ((1 - sigma) ** 2 * variance + sigma**2)
    return torch.cat([given, mean + torch.einsum("bckhw,tk->bcthw", torch.fft.irfft2(spectrum), vectors)], 2)


def picture() -> Tensor:
    """A true first frame."""
    noise = torch.randn(1, 16, 1, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    return torch.fft.ifft2(torch.fft.fft2(noise) * VARIANCE.sqrt()).real


def model(shift: float, kind: str = "text") -> Any:
    """Stands for weights that know one noise level for a clip ("text"), that also read start frames beside the noise
    ("picture"), or that are told which frames are clean ("clean")."""
    import comfy.model_base
    from comfy_extras.nodes_model_advanced import ModelSamplingSD3

    def velocity(x: Tensor, timestep: Tensor, **_: Any) -> Tensor:
        levels, noisy = timestep.view(len(x), -1) / 1000, x[:, :16].float()
        is_given = x[0, 16, :, 0, 0] > 0.5 if kind == "picture" else levels[0] == 0
        given, sigma = x[:, -16:, : int(is_given.cumprod(0).sum())].float(), levels.amax(1)
        return (noisy - denoised(noisy, sigma, given)) / sigma.view(-1, 1, 1, 1, 1)

    wan = random_wan(dim=24, ffn_dim=24, num_heads=2, num_layers=0, text_dim=16, in_dim=36 if kind == "picture" else 16)
    wan.model.diffusion_model.forward = velocity
    if kind == "clean":
        wan.model.__class__ = comfy.model_base.WAN22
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
