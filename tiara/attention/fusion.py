"""FreeNoise's window-based attention fusion: only the attention is windowed."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .grid import AttendVideo, Grid, mask_rows, pick_keys


@dataclass(frozen=True)
class Fusion:
    window: int
    stride: int

    def __post_init__(self) -> None:
        if not 1 <= self.stride <= self.window:
            raise ValueError("A stride longer than the window would skip frames. Lower stride or raise window.")

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, rows: range, inner: AttendVideo
    ) -> Tensor:
        """Each frame's output is the triangle-weighted mean over the windows that hold it."""
        if grid.frames <= self.window:
            return inner(q, k, v, mask, grid, rows)
        total = torch.zeros_like(q, dtype=torch.float32)
        weight = total.new_zeros(q.shape[2], 1)
        rising = torch.arange(1, self.window + 1, device=q.device)
        share = torch.minimum(rising, rising.flip(0)).repeat_interleave(grid.spots)[:, None]
        last, (before, after) = grid.frames - self.window, grid.others
        for first in [*range(0, last, self.stride), last]:
            held = range(first, first + self.window)
            own = slice(held.start * grid.spots, held.stop * grid.spots)
            anchors = tuple(frame - first for frame in grid.anchors if frame in held)
            window = Grid(self.window, grid.spots, grid.start, anchors)
            keys = pick_keys(k, v, mask_rows(mask, own), [before, grid.span(held), after])
            total[:, :, own] += share * inner(q[:, :, own], *keys, window, rows[first : held.stop]).float()
            weight[own] += share
        return (total / weight).to(q.dtype)
