"""Attention in which each frame reads its own text. The texts lie end to end along the token axis, as streams."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from .grid import Attend, AttendVideo, Grid, join, mask_rows, pick_keys


class Choice(NamedTuple):
    """(1 - weight) of what is read from stream `first`, and `weight` of what is read from `second`."""

    first: int
    second: int
    weight: float = 0.0


@dataclass(frozen=True)
class Streams:
    lengths: Sequence[int]
    frames: Sequence[Choice]
    start: int = 0  # the first stream's first token
    sound: Sequence[Choice] = ()  # in joint attention, for each of the tokens just before the video
    biases: Sequence[Tensor | None] = ()  # in cross-attention, the logarithm of what each token of a stream counts for

    @property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate(self.lengths, initial=self.start))]


def _read(
    choices: Sequence[Choice], sizes: Sequence[int], start: int, attend: Callable[[int, slice, range], Tensor]
) -> list[Tensor]:
    """Choice n holds for `sizes[n]` queries, from query `start` on. `attend` gets a stream, queries and their choices."""
    parts, ends = [], list(accumulate(sizes, initial=start))
    for (first, second), run in groupby(range(len(choices)), lambda place: choices[place][:2]):
        places = list(run)
        own = range(places[0], places[-1] + 1)
        rows = slice(ends[own.start], ends[own.stop])
        out = attend(first, rows, own)
        if second != first:
            weights = torch.tensor([choices[place].weight for place in own])
            weights = weights.repeat_interleave(torch.tensor(sizes[own.start : own.stop]))
            out = out.lerp(attend(second, rows, own), weights[:, None].to(out))
        parts.append(out)
    return parts


def cross(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, streams: Streams, plain: Attend) -> Tensor:
    """Cross-attention. Reference tokens before and after the video read the nearest frame's text."""
    sizes, spans = [grid.spots] * grid.frames, streams.spans
    sizes[0] += grid.start
    sizes[-1] += q.shape[2] - grid.tokens.stop

    def attend(stream: int, rows: slice, _: range) -> Tensor:
        keys, values, own = pick_keys(k, v, mask_rows(mask, rows), [spans[stream]])
        if streams.biases and (bias := streams.biases[stream]) is not None:
            own = bias.to(q).expand(len(q), 1, 1, -1)
        return plain(q[:, :, rows], keys, values, own)

    return join([part.transpose(1, 2) for part in _read(streams.frames, sizes, 0, attend)], 1).transpose(1, 2)


def joint(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    grid: Grid,
    *,
    streams: Streams,
    video: AttendVideo,
    plain: Attend,
) -> Tensor:
    """Joint attention, with the streams before the video. Every query sees all other tokens and one stream at a time.

    A stream sees itself, frames and sound see what they chose, and references see what the first frame does.
    """
    spans = streams.spans

    @lru_cache(2)
    def keys(stream: int) -> tuple[Tensor, Tensor, Tensor | None]:
        return pick_keys(k, v, mask, [slice(0, streams.start), spans[stream], slice(spans[-1].stop, None)])

    def seeing(stream: int, rows: slice) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        own_k, own_v, own_mask = keys(stream)
        return q[:, :, rows], own_k, own_v, mask_rows(own_mask, rows)

    def frames(stream: int, rows: slice, own: range) -> Tensor:
        shifted = replace(grid, start=grid.start - sum(streams.lengths) + streams.lengths[stream])
        return video(*seeing(stream, rows), shifted, own)

    others = [
        (streams.frames[0], streams.start),
        *((Choice(stream, stream), length) for stream, length in enumerate(streams.lengths)),
        (streams.frames[0], grid.start - spans[-1].stop - len(streams.sound)),
        *((choice, 1) for choice in streams.sound),
    ]
    choices, sizes = zip(*(pair for pair in others if pair[1]), strict=True)
    before = _read(choices, sizes, 0, lambda stream, rows, _: plain(*seeing(stream, rows)))
    return join(before + _read(streams.frames, [grid.spots] * grid.frames, grid.start, frames))
