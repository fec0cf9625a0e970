"""Where the video sits among the tokens of one attention call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Grid:
    """`frames` x `spots` tokens, frame by frame, from token `start`. Other tokens are text, audio or references."""

    frames: int
    spots: int
    start: int = 0
    anchors: tuple[int, ...] = ()  # history and guide frames, which the corner penalty spares

    @property
    def tokens(self) -> slice:
        return self.span(range(self.frames))

    @property
    def others(self) -> list[slice]:
        return [slice(0, self.start), slice(self.tokens.stop, None)]

    def span(self, frames: range) -> slice:
        return slice(self.start + frames.start * self.spots, self.start + frames.stop * self.spots)


# (q, k, v, mask) -> output
Attend = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]
# The same, where q holds just the video's tokens. The grid describes the keys, and the range is its frames' place in
# the whole call, of which they may be one window.
AttendVideo = Callable[[Tensor, Tensor, Tensor, Tensor | None, Grid, range], Tensor]


def join(parts: Sequence[Tensor], dim: int = 2) -> Tensor:
    """Concatenates, without a copy if there is only one part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def join_rows(parts: Sequence[Tensor]) -> Tensor:
    """Joins outputs token by token in memory, so that the host needs no second copy to join the heads."""
    return parts[0] if len(parts) == 1 else torch.cat([part.transpose(1, 2) for part in parts], 1).transpose(1, 2)


def by_spot(x: Tensor, spots: int) -> Tensor:
    """A view of [B, H, frames * spots, ...] as [B, H, spots, frames, ...]."""
    return x.unflatten(2, (-1, spots)).transpose(2, 3)


def mask_rows(mask: Tensor | None, rows: slice) -> Tensor | None:
    return mask if mask is None or mask.shape[2] == 1 else mask[:, :, rows]


def pick_keys(
    k: Tensor, v: Tensor, mask: Tensor | None, spans: Sequence[slice]
) -> tuple[Tensor, Tensor, Tensor | None]:
    spans = [span for span in spans if range(k.shape[2])[span]]
    k, v = (join([x[:, :, span] for span in spans]) for x in (k, v))
    # The mask is always a copy: CUDA's kernels reject one that starts at an odd place in memory.
    return k, v, None if mask is None else torch.cat([mask[..., span] for span in spans], 3)


def route(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, *, video: AttendVideo, plain: Attend
) -> Tensor:
    """Video queries go through `video`, and those before and after them through `plain`."""
    if q.shape[2] == grid.frames * grid.spots:
        return video(q, k, v, mask, grid, range(grid.frames))
    inside = grid.tokens
    parts = [video(q[:, :, inside], k, v, mask_rows(mask, inside), grid, range(grid.frames))]
    for place, rows in ((0, slice(0, inside.start)), (2, slice(inside.stop, q.shape[2]))):
        if rows.stop > rows.start:
            parts.insert(place, plain(q[:, :, rows], k, v, mask_rows(mask, rows)))
    return join_rows(parts)
