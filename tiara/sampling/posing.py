"""How a model that knows only one noise level for a whole clip is made to continue finished frames.

The context poses as being at that level, CFG also guides towards it while the layout forms, the estimate is corrected by
what the model gets wrong about the context, and the overlap is cross-faded. Where time matters, it is axis 2.
"""

import torch
from torch import Tensor

NOISE_SHARE = 0.5
LAYOUT_ABOVE = 0.7  # of noise in a frame; pushing the model in later steps makes fine detail jump at the joins
HINT = 0.5  # of the noise's strength
COARSE = 0.1  # cycles per latent pixel
SETTLING_STEPS = 12  # with fewer, the model cannot take back fine detail that was carried to the wrong place
LAST_STEP_SHARE = 0.5  # of the correction; the cross-fade takes the rest, so a join is spread over both its sides


def stand_in(clean: Tensor) -> Tensor:
    """The picture in the place of noise: no spatial frequency of it is stronger than noise would be.

    Otherwise the model would read tint and layout as stronger than they are, and contrast would grow with every window.
    """
    spectrum = torch.fft.rfft2(clean, norm="ortho")
    return torch.fft.irfft2(spectrum / spectrum.abs().clamp_min(1), clean.shape[-2:], norm="ortho")


def _outline(clean: Tensor) -> Tensor:
    """The stand-in without its tint, which is left free so that night can fall."""
    shown = stand_in(clean)
    return shown - shown.mean((-2, -1), keepdim=True)


def forms_layout(a: float, b: float) -> bool:
    return b / (a + b) > LAYOUT_ABOVE


def hint(picture: Tensor, a: float, b: float, frames: int) -> Tensor:
    """Shown in the frames after a lone start picture, which would otherwise outvote it with another subject."""
    distance = torch.arange(frames, device=picture.device).view(-1, 1, 1) / max(1, frames // 2)
    return HINT * b * forms_layout(a, b) * (1 - distance).clamp_min(0) * _outline(picture)


def signal(clean: Tensor, a: float, b: float, noise_share: float) -> Tensor:
    """What a frame x = a·x0 + b·ε shows of x0, if its stand-in takes the place of all but `noise_share` of ε."""
    if noise_share == 1:
        return a * clean
    return stand_in(clean).mul_((1 - noise_share) * b).add_(clean, alpha=a)


def hidden(clean: Tensor, b: float, noise_share: float, cfg: float, steps: int) -> Tensor:
    """What CFG's negative pass is not to see: so much of the context's outline that its effect is doubled."""
    scale = min(1, 1 / (cfg - 1)) * min(1, steps / SETTLING_STEPS)  # CFG multiplies the difference by cfg - 1
    return _outline(clean) * ((1 - noise_share) * b * scale)


def corrected(denoised: Tensor, context: Tensor, steps: int, is_last: bool) -> Tensor:
    """Moves the estimate of the context towards the truth, and the frames after it by the same, fading with distance."""
    count = context.shape[2]
    error = context - denoised[:, :, :count]
    if is_last:
        error *= LAST_STEP_SHARE
    elif steps < SETTLING_STEPS:
        height, width = error.shape[-2:]
        frequency = torch.hypot(torch.fft.fftfreq(height)[:, None], torch.fft.rfftfreq(width)).to(error.device)
        gain = torch.where(frequency <= COARSE, 1.0, steps / SETTLING_STEPS)
        error = torch.fft.irfft2(torch.fft.rfft2(error) * gain, (height, width))
    distance = torch.arange(denoised.shape[2] - count, device=error.device).view(-1, 1, 1)
    return denoised + torch.cat([error, error[:, :, -1:] * (1 - distance / (count + 1)).clamp_min(0)], dim=2)


def fade_in(count: int) -> Tensor:
    """The later window's share of each frame in an overlap."""
    return torch.arange(1, count + 1).view(-1, 1, 1) / (count + 1)
