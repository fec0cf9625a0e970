# mypy: allow-untyped-defs
"""`triangles.attend` with two Triton kernels around one causal call, in under half of its passes over memory.

Only imported where Triton is installed. Its kernels have no annotations but the ones that Triton reads.
"""

import triton
import triton.language as tl
from torch import Tensor

from .backends import Backend
from .grid import Grid
from .logsumexp import Partial
from .motion import OFF, PerFrame, fixed_gain, runs, spectrum


def attend(
    q: Tensor, k: Tensor, v: Tensor, others: Partial | None, grid: Grid, settings: PerFrame, backend: Backend, into: Partial
) -> None:  # fmt: skip
    (batch, heads, _, channels), frames = q.shape, grid.frames
    early, late = slice(None, -frames), slice(frames, None)
    far = backend(
        _both_ways(q, grid)[:, :, late], _both_ways(k, grid)[:, :, early], _both_ways(v, grid)[:, :, early], causal=True
    )
    tensors = (q, k, v, *far, *(others or into), *into)
    strided = [each for x in tensors for each in (x, *x.stride()[:3])]
    for own, rows in runs([each or OFF for each in settings], range(frames)):
        forms = spectrum(own, frames, rows, q.device)[1]
        gain = fixed_gain(own, frames, range(frames), grid.anchors, q.device)
        _join[(grid.spots, heads, batch)](
            *strided, forms, gain, 0.0 if own.constant else float(own.alpha), channels**-0.5, rows.start, rows.stop,
            frames, grid.spots, CHANNELS=channels, SIDE=max(16, triton.next_power_of_2(frames)),
            TAPS=forms.shape[-1], TAP_SIDE=triton.next_power_of_2(forms.shape[-1]), OTHERS=others is not None,
        )  # fmt: skip


def _both_ways(x: Tensor, grid: Grid) -> Tensor:
    """The batch ordered spot by spot, and then the batch again with those tokens reversed."""
    batch, heads, tokens, channels = x.shape
    out, rows = x.new_empty(2 * batch, heads, tokens, channels), 32
    _reorder[(triton.cdiv(tokens, rows), heads, batch)](
        x, *x.stride()[:3], out, grid.frames, grid.spots, channels, rows
    )
    return out


@triton.jit
def _start(x, batch_stride, head_stride):
    """This program's head of its batch item."""
    return x + tl.program_id(2).to(tl.int64) * batch_stride + tl.program_id(1).to(tl.int64) * head_stride


@triton.jit
def _reorder(x, x_batch, x_head, x_token, out, frames, spots, CHANNELS: tl.constexpr, ROWS: tl.constexpr):
    tokens = frames * spots
    place = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channel, valid = tl.arange(0, CHANNELS)[None, :], place < tokens
    rows = tl.load(_start(x, x_batch, x_head) + (place % frames * spots + place // frames) * x_token + channel, valid)
    batch = tl.num_programs(1).to(tl.int64) * tokens * CHANNELS
    target = _start(out, batch, tokens * CHANNELS) + channel
    tl.store(target + place * CHANNELS, rows, valid)
    tl.store(target + tl.num_programs(2) * batch + (tokens - 1 - place) * CHANNELS, rows, valid)


@triton.jit
def _intensity(weights, forms, row, column, frames, TAPS: tl.constexpr, TAP_SIDE: tl.constexpr):
    """As `Reweighting.intensity`."""
    taps = tl.arange(0, TAP_SIDE)[None, :]
    near = tl.zeros((weights.shape[0], TAP_SIDE), tl.float32)
    motion, total = near, near
    for tap in tl.static_range(TAPS):
        frame = (row + tap - TAPS // 2 + TAPS * frames) % frames
        weight = tl.sum(tl.where(column == frame, weights, 0.0), 1)[:, None]
        near = tl.where(taps == tap, weight, near)
        motion += weight * tl.load(forms + tap * TAPS + taps, taps < TAPS, 0.0)
        total += weight * tl.load(forms + (TAPS + tap) * TAPS + taps, taps < TAPS, 0.0)
    return (tl.sum(motion * near, 1) / tl.maximum(tl.sum(total * near, 1), 1e-37))[:, None]


@triton.jit
def _join(
    q, q_batch, q_head, q_token, k, k_batch, k_head, k_token, v, v_batch, v_head, v_token,
    far, far_batch, far_head, far_token, far_lse, far_lse_batch, far_lse_head, far_lse_token,
    other, other_batch, other_head, other_token, other_lse, other_lse_batch, other_lse_head, other_lse_token,
    out, out_batch, out_head, out_token, lse, lse_batch, lse_head, lse_token,
    forms, gain, alpha, scale, first, last, frames, spots,
    CHANNELS: tl.constexpr, SIDE: tl.constexpr, TAPS: tl.constexpr, TAP_SIDE: tl.constexpr, OTHERS: tl.constexpr,
):  # fmt: skip
    """One spot's queries: the band, and its join with the two triangles and the other tokens."""
    spot, hidden = tl.program_id(0), -float("inf")
    row, column, channel = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :], tl.arange(0, CHANNELS)[None, :]
    token, valid = row.to(tl.int64) * spots + spot, row < frames
    has_before, has_after = valid & (spot > 0), valid & (spot < spots - 1)
    query = tl.load(_start(q, q_batch, q_head) + token * q_token + channel, valid, 0.0)
    keys = _start(k, k_batch, k_head) + token * k_token + channel
    values = _start(v, v_batch, v_head) + token * v_token + channel

    own = tl.where(column < frames, tl.dot(query, tl.trans(tl.load(keys, valid, 0.0))) * scale, hidden)
    # The band holds the later frames of the spot before and the earlier frames of the next, so they share one map.
    left = tl.dot(query, tl.trans(tl.load(keys - k_token, has_before, 0.0))) * scale
    right = tl.dot(query, tl.trans(tl.load(keys + k_token, has_after, 0.0))) * scale
    near = tl.where((column < row) & (spot < spots - 1), right, hidden)
    near = tl.where((column > row) & (column < frames) & (spot > 0), left, near)

    forwards, backwards = ((spot - 1) * frames + row).to(tl.int64), ((spots - 1 - spot) * frames - 1 - row).to(tl.int64)
    reverse = tl.num_programs(2).to(tl.int64)
    sums = _start(far_lse, far_lse_batch, far_lse_head)
    before = tl.load(sums + forwards * far_lse_token, has_before, hidden)
    after = tl.load(sums + reverse * far_lse_batch + backwards * far_lse_token, has_after, hidden)
    top = tl.maximum(tl.max(tl.maximum(own, near), 1)[:, None], tl.maximum(before, after))
    if OTHERS:
        rest = tl.load(_start(other_lse, other_lse_batch, other_lse_head) + token * other_lse_token, valid, hidden)
        top = tl.maximum(top, rest)
    own, near, before, after = tl.exp(own - top), tl.exp(near - top), tl.exp(before - top), tl.exp(after - top)
    lift = tl.exp(alpha * _intensity(own, forms, row, column, frames, TAPS, TAP_SIDE))
    own *= tl.load(gain + row * frames + column, valid & (column < frames), 1.0) * tl.where(row == column, lift, 1.0)
    total = tl.sum(own + near, 1)[:, None] + before + after
    if OTHERS:
        rest = tl.exp(rest - top)
        total += rest

    near = near / total
    result = tl.dot((own / total).to(query.dtype), tl.load(values, valid, 0.0))
    result = tl.dot(
        tl.where(column > row, near, 0.0).to(query.dtype), tl.load(values - v_token, has_before, 0.0), result
    )
    result = tl.dot(
        tl.where(column < row, near, 0.0).to(query.dtype), tl.load(values + v_token, has_after, 0.0), result
    )
    outputs = _start(far, far_batch, far_head) + channel
    result += before / total * tl.load(outputs + forwards * far_token, has_before, 0.0)
    result += after / total * tl.load(outputs + reverse * far_batch + backwards * far_token, has_after, 0.0)
    if OTHERS:
        result += (
            rest / total * tl.load(_start(other, other_batch, other_head) + token * other_token + channel, valid, 0.0)
        )
    written = (row >= first) & (row < last)
    tl.store(_start(out, out_batch, out_head) + token * out_token + channel, result.to(query.dtype), written)
    tl.store(_start(lse, lse_batch, lse_head) + token * lse_token, top + tl.log(total), written)
