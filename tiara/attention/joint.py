"""Joint attention in which each frame reads its own text, with the streams before the video.

All queries attend at once to the keys that they share. What each reads from its own stream is a small attention, which
is joined to that by the log-sum-exps. So reading two streams costs little more than reading one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from .backends import Backend
from .fusion import Fusion
from .grid import Grid, join_rows, pick_keys
from .logsumexp import HIDDEN, Partial
from .streams import Choice, Streams

# As AttendVideo, with the log-sum-exp
WeighVideo = Callable[[Tensor, Tensor, Tensor, Tensor | None, Grid, range], Partial]


class _Reading(NamedTuple):
    rows: slice
    part: Partial  # their attention to one stream alone
    weight: Tensor  # [rows]: how much of their output is the one with that stream


def attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, streams: Streams,
    weigh: WeighVideo, fusion: Fusion | None, backend: Backend,
) -> Tensor:  # fmt: skip
    """Every query sees all other tokens and one stream at a time. A mask is the same for all queries.

    A stream sees itself, frames and sound see what they chose, and references see what the first frame does.
    """
    texts = slice(streams.start, streams.spans[-1].stop)
    shared = pick_keys(k, v, mask, [slice(0, texts.start), slice(texts.stop, None)])

    def video(query: Tensor, key: Tensor, value: Tensor, own: Tensor | None, window: Grid, frames: range) -> Tensor:
        choices = streams.frames[frames.start : frames.stop]
        base = weigh(query, key, value, own, window, frames)
        return _add(base, _read_by_frames(query, k, v, mask, choices, streams.spans, backend))

    inputs = (q[:, :, grid.tokens], *shared, replace(grid, start=grid.start - sum(streams.lengths)), range(grid.frames))
    frames = fusion.attend(*inputs, video) if fusion else video(*inputs)
    before = q[:, :, : grid.start]
    readings = _read_by_others(before, *pick_keys(k, v, mask, [texts]), streams, backend)
    return join_rows([_add(backend(before, *shared), readings), frames])


def _add(base: Partial, readings: Sequence[_Reading]) -> Tensor:
    """The weighted mean of the outputs that each row would have with each of its streams beside the shared keys."""
    kept, shares = torch.zeros_like(base.lse), []
    for rows, part, weight in readings:
        lead = part.lse - base.lse[:, :, rows]
        kept[:, :, rows] += weight * torch.sigmoid(-lead)
        shares.append(weight * torch.sigmoid(lead))
    out = base.out.mul_(kept[..., None])
    for (rows, part, _), share in zip(readings, shares, strict=True):
        out[:, :, rows].addcmul_(part.out, share[..., None])
    return out


def _read_by_frames(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, choices: Sequence[Choice], spans: Sequence[slice], backend: Backend
) -> list[_Reading]:  # fmt: skip
    spots, weights = q.shape[2] // len(choices), torch.zeros(len(spans), len(choices))
    for frame, (first, second, weight) in enumerate(choices):
        weights[first, frame] += 1 - weight
        weights[second, frame] += weight
    on_device, readings = weights.to(q.device), []
    for frames, own in _launches(weights.nonzero().tolist(), spans):
        rows = slice(frames.start * spots, frames.stop * spots)
        keys, values, hidden = pick_keys(k, v, mask, [slice(spans[own[0]].start, spans[own[-1]].stop)])
        hidden = None if hidden is None else _fold(hidden.expand(len(q), -1, -1, -1).mT, len(own)).mT
        part = backend(_fold(q[:, :, rows], len(own)), _fold(keys, len(own)), _fold(values, len(own)), hidden)
        part = Partial(*(x.unflatten(0, (len(q), -1)).transpose(1, 2).flatten(2, 3) for x in part))
        chosen = on_device[own.start : own.stop, frames.start : frames.stop]
        readings.append(
            _Reading(rows, part, (chosen.diagonal() if len(own) > 1 else chosen[0]).repeat_interleave(spots))
        )
    return readings


def _launches(pairs: Sequence[Sequence[int]], spans: Sequence[slice]) -> list[tuple[range, range]]:
    """Gathers sorted (stream, frame) pairs into frames that read one stream, or one each of streams of equal length."""
    runs: list[tuple[range, range]] = []
    for stream, frame in pairs:
        if runs and runs[-1][0].stop == frame and runs[-1][1].start == stream:
            runs[-1] = (range(runs[-1][0].start, frame + 1), runs[-1][1])
        else:
            runs.append((range(frame, frame + 1), range(stream, stream + 1)))
    launches, lengths = runs[:1], [span.stop - span.start for span in spans]
    for frames, streams in runs[1:]:
        earlier, theirs = launches[-1]
        follows = (earlier.stop, theirs.stop) == (frames.start, streams.start)
        if follows and len(frames) == 1 and len(earlier) == len(theirs) and lengths[theirs[0]] == lengths[streams[0]]:
            launches[-1] = (range(earlier.start, frames.stop), range(theirs.start, streams.stop))
        else:
            launches.append((frames, streams))
    return launches


def _fold(x: Tensor, count: int) -> Tensor:
    """Cuts the tokens into `count` pieces, which become rows of the batch."""
    return x.unflatten(2, (count, -1)).transpose(1, 2).flatten(0, 1)


def _read_by_others(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, streams: Streams, backend: Backend
) -> list[_Reading]:
    """The tokens before the video are few, so one masked call serves them all. k and v are the streams'."""
    stretches = [
        (streams.frames[0], streams.start),
        *((Choice(stream, stream), length) for stream, length in enumerate(streams.lengths)),
        (streams.frames[0], q.shape[2] - streams.spans[-1].stop - len(streams.sound)),
        *((choice, 1) for choice in streams.sound),
    ]
    choices, sizes = zip(*stretches, strict=True)
    table = torch.tensor(choices, dtype=torch.float32).repeat_interleave(torch.tensor(sizes), 0)
    mixed = table[:, 2].nonzero()[:, 0].tolist()
    twice = slice(mixed[0], mixed[-1] + 1) if mixed else slice(0, 0)  # these rows come again, for their second stream
    first, second, weight = table.to(q.device).T
    hidden = torch.cat([first, second[twice]])[:, None] != first[streams.start : streams.spans[-1].stop]
    mask = torch.where(hidden, HIDDEN, q.new_zeros(1, 1, 1, 1) if mask is None else mask)
    out, lse = backend(torch.cat([q, q[:, :, twice]], 2), k, v, mask)
    once, again = slice(0, q.shape[2]), slice(q.shape[2], None)
    return [
        _Reading(once, Partial(out[:, :, once], lse[:, :, once]), 1 - weight),
        _Reading(twice, Partial(out[:, :, again], lse[:, :, again]), weight[twice]),
    ]
