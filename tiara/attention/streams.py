"""Attention in which each frame reads its own text. The texts lie end to end along the token axis, as streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from .grid import Attend, Grid, join_rows, mask_rows, pick_keys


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


def cross(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, streams: Streams, plain: Attend) -> Tensor:
    """Cross-attention. Reference tokens before and after the video read the nearest frame's text."""
    sizes, spans, choices = [grid.spots] * grid.frames, streams.spans, streams.frames
    sizes[0] += grid.start
    sizes[-1] += q.shape[2] - grid.tokens.stop

    def attend(stream: int, rows: slice) -> Tensor:
        keys, values, own = pick_keys(k, v, mask_rows(mask, rows), [spans[stream]])
        if streams.biases and (bias := streams.biases[stream]) is not None:
            own = bias.to(q).expand(len(q), 1, 1, -1)
        return plain(q[:, :, rows], keys, values, own)

    parts, ends = [], list(accumulate(sizes, initial=0))
    for (first, second), run in groupby(range(len(choices)), lambda frame: choices[frame][:2]):
        frames = list(run)
        rows = slice(ends[frames[0]], ends[frames[-1] + 1])
        out = attend(first, rows)
        if second != first:
            weights = torch.tensor([choices[frame].weight for frame in frames])
            weights = weights.repeat_interleave(torch.tensor([sizes[frame] for frame in frames]))
            out = out.lerp(attend(second, rows), weights[:, None].to(out))
        parts.append(out)
    return join_rows(parts)
