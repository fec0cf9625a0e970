"""Attention over some of the keys, with each row's log-sum-exp, by which such parts are joined."""

from typing import NamedTuple

import torch
from torch import Tensor

CHUNK_LOGITS = 1 << 24
HIDDEN = -3e4  # finite, since kernels disagree about rows that are wholly masked, and within float16


class Partial(NamedTuple):
    out: Tensor
    lse: Tensor  # float32, [batch, heads, queries]: the natural logarithm of the weight behind each row


def chunks(count: int, elements: int, limit: int) -> list[slice]:
    """Cuts an axis, `count` long, of a tensor with so many elements into even pieces of about `limit` or fewer."""
    step = -(-count // -(-elements // limit))
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def empty_output(q: Tensor) -> Partial:
    """Token by token in memory, so that the host needs no copy to join the heads."""
    batch, heads, tokens, channels = q.shape
    out = q.new_empty(batch, tokens, heads, channels).transpose(1, 2)
    return Partial(out, q.new_empty(batch, heads, tokens, dtype=torch.float32))


def attend_in_chunks(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Partial:
    """From plain float32 operations: the reference for fused kernels, and their stand-in where there is none."""
    out, lse = empty_output(q)
    mask = None if mask is None else mask.expand(*q.shape[:3], -1)
    for head in range(q.shape[1]):
        keys, values = k[:, head].float().mT * q.shape[-1] ** -0.5, v[:, head].float()
        for rows in chunks(q.shape[2], len(q) * q.shape[2] * k.shape[2], CHUNK_LOGITS):
            seen = slice(rows.stop if causal else None)
            logits = q[:, head, rows].float() @ keys[..., seen]
            if mask is not None:
                logits += mask[:, head, rows, seen]
            if causal:
                square = logits[..., rows]
                square += torch.full_like(square[0], -torch.inf).triu_(1)
            lse[:, head, rows] = logits.logsumexp(-1)
            out[:, head, rows] = logits.softmax(-1) @ values[:, seen]
    return Partial(out, lse)
