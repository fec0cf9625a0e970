"""The reweighting matrix of Algorithm 1: a motion-adaptive diagonal, and corners."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import torch
from torch import Tensor

MAX_STRENGTH = 20.0


@dataclass(frozen=True)
class Reweighting:
    alpha: float = 4.0
    corner_strength: float = 4.0
    corner_width: float = 0.5  # frames at least (1 - width) of the clip apart are in a corner
    low_band: float = 0.3  # both edges are fractions of the Nyquist frequency
    high_band: float = 0.9
    window_length: int = 7
    constant: bool = False
    whole_frame: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.alpha <= MAX_STRENGTH and 0 <= self.corner_strength <= MAX_STRENGTH):
            raise ValueError(f"alpha and corner_strength must lie between 0 and {MAX_STRENGTH:g}.")
        if self.window_length < 5 or self.window_length % 2 == 0:
            raise ValueError(
                f"window_length is {self.window_length}, but it is centred on a frame: use an odd number from 5."
            )
        if not 0 <= self.corner_width <= 1:
            raise ValueError("corner_width is a share of the clip: use a value between 0 and 1.")
        low, motion = self.bins
        if not (low and motion):
            raise ValueError(
                f"low_band {self.low_band:g} and high_band {self.high_band:g} leave a frequency band empty. Set "
                f"low_band above 0 and high_band at least {2 / self.fft_size:.2f} higher, or raise window_length."
            )

    @property
    def is_off(self) -> bool:
        return self.alpha == 0 and self.corner_strength * self.corner_width == 0

    @property
    def fft_size(self) -> int:
        return 2 * self.window_length + 1

    @property
    def bins(self) -> tuple[list[int], list[int]]:
        """The Fourier bins of the low band and of the motion band."""
        kept = [k for k in range(self.window_length + 1) if 2 * k / self.fft_size < self.high_band]
        low = [k for k in kept if 2 * k / self.fft_size < self.low_band]
        return low, kept[len(low) :]

    def intensity(self, weights: Tensor, rows: range) -> Tensor:
        """Equation 2. `weights` is [..., rows, frames]: attention from the frames `rows`, at any scale per row.

        A band's power is a quadratic form in the few weights around the diagonal, so no FFT is needed.
        """
        taps, forms = spectrum(self, weights.shape[-1], rows, weights.device)
        near = weights.gather(-1, taps.expand(*weights.shape[:-1], -1)).view(-1, self.window_length - 2)
        near = near.T.contiguous()  # taps first: the sums below then run along whole vectors
        motion, total = (forms @ near).mul_(near).sum(1).unbind()
        return motion.div_(total.clamp_min_(1e-37)).view(weights.shape[:-1])

    def apply_(self, weights: Tensor, rows: range, anchors: tuple[int, ...] = ()) -> Tensor:
        """Multiplies float32 `weights` by exp(Λ) in place. The rows no longer sum to what they did."""
        if not self.constant and self.alpha:
            weights.diagonal(rows.start, -2, -1).mul_(self.intensity(weights, rows).mul_(self.alpha).exp_())
        return weights.mul_(fixed_gain(self, weights.shape[-1], rows, anchors, weights.device))


OFF = Reweighting(alpha=0.0, corner_strength=0.0)
PerFrame = Sequence[Reweighting | None]  # for each frame's queries


def runs(settings: PerFrame, rows: range) -> Iterator[tuple[Reweighting, range]]:
    """The stretches of `rows` that are reweighted alike."""
    for own, run in groupby(rows, settings.__getitem__):
        if own:
            frames = list(run)
            yield own, range(frames[0], frames[-1] + 1)


def apply_per_frame_(weights: Tensor, settings: PerFrame, anchors: tuple[int, ...], first: int = 0) -> Tensor:
    """`Reweighting.apply_` on the attention from the frames `first` and on."""
    for own, rows in runs(settings, range(first, first + weights.shape[-2])):
        own.apply_(weights.narrow(-2, rows.start - first, len(rows)), rows, anchors)
    return weights


@lru_cache(256)
def spectrum(settings: Reweighting, frames: int, rows: range, device: torch.device) -> tuple[Tensor, Tensor]:
    # The window's two ends are zero.
    window = torch.blackman_window(settings.window_length, periodic=False, dtype=torch.float64)[1:-1]
    offsets = torch.arange(len(window)) - len(window) // 2
    taps = (torch.tensor(rows)[:, None] + offsets) % frames
    phase = (offsets[:, None] - offsets).double() * 2 * math.pi / settings.fft_size
    low, motion = settings.bins
    forms = [
        window.outer(window) * (torch.tensor(band) * phase[..., None]).cos().sum(-1) for band in (motion, low + motion)
    ]
    return taps.to(device), torch.stack(forms).float().to(device)


@lru_cache(256)
def fixed_gain(
    settings: Reweighting, frames: int, rows: range, anchors: tuple[int, ...], device: torch.device
) -> Tensor:
    distance = (torch.tensor(rows)[:, None] - torch.arange(frames)).abs()
    corners = distance >= math.ceil(round(frames * (1 - settings.corner_width), 6))
    corners[:, list(anchors)] = False
    bias = torch.where(distance == 0, -settings.alpha, -settings.corner_strength * corners)
    return bias.float().exp().to(device)
