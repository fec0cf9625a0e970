"""TiARA on 3D attention for GPUs: a few large launches, no waiting on the device, and one cost for any input.

The spots are cut into groups. A group's queries attend to the keys outside the group with no mask, to the group's other
spots with a small one, and to their own spot explicitly. The three results are joined by their log-sum-exps.
"""

import torch
from torch import Tensor

from . import logsumexp
from .grid import Grid, by_spot
from .motion import Reweighting

GROUP_TOKENS = 4096  # enough queries to fill a GPU, and few enough that the masked part stays a small share
HIDDEN = -3e4  # finite, since kernels disagree about rows that are wholly masked, and within float16


def attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, rows: range, settings: Reweighting
) -> Tensor:
    out = torch.empty_like(q)
    size = -(-grid.spots // -(-grid.spots * grid.frames // GROUP_TOKENS))
    hidden = q.new_zeros(size * len(rows), -(-size * grid.frames // 16) * 16)[:, : size * grid.frames]
    hidden.view(size, len(rows), size, grid.frames).diagonal(0, 0, 2).fill_(HIDDEN)
    queries, outputs = by_spot(q, grid.spots), by_spot(out, grid.spots)
    keyed = [_spot_major(k, grid), _spot_major(v, grid)]
    if mask is not None:
        keyed.append(_spot_major(mask.mT, grid).clamp_min_(HIDDEN))
    for first in range(0, grid.spots, size):
        spots = slice(first, min(first + size, grid.spots))
        count = (spots.stop - first) * grid.frames
        for x in keyed if first else ():  # The order of keys is free, so the group's move to the front.
            own = x[:, :, first * grid.frames :][:, :, :count]
            x[:, :, :count], own[...] = own, x[:, :, :count].clone()
        bias = None if mask is None else by_spot(keyed[2].mT.expand(-1, -1, q.shape[2], -1), grid.spots)[:, :, spots]
        group = queries[:, :, spots].contiguous()
        outputs[:, :, spots] = _group(group, keyed[0], keyed[1], bias, hidden, grid, rows, settings)
    return out


def _spot_major(x: Tensor, grid: Grid) -> Tensor:
    """A copy with the video's tokens first, spot by spot, and then all others."""
    copy, video = x.new_empty(x.shape), grid.frames * grid.spots
    copy[:, :, :video].unflatten(2, (grid.spots, -1)).copy_(by_spot(x[:, :, grid.tokens], grid.spots))
    if x.shape[2] > video:
        copy[:, :, video:] = torch.cat([x[:, :, : grid.start], x[:, :, grid.tokens.stop :]], 2)
    return copy


def _group(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, hidden: Tensor, grid: Grid, rows: range, settings: Reweighting
) -> Tensor:
    """q is [B, H, spots, rows, channels], and the keys of those spots come first."""
    spots, flat = q.shape[2], q.flatten(2, 3)
    count = spots * grid.frames
    own_k, own_v = (x[:, :, :count].unflatten(2, (spots, -1)) for x in (k, v))
    logits = logsumexp.product(q, own_k.mT).mul_(q.shape[-1] ** -0.5)
    near, far = hidden[None, None, : flat.shape[2], :count], None
    if mask is not None:
        logits += mask[..., :count].unflatten(4, (spots, -1)).diagonal(0, 2, 4).movedim(-1, 2)
        mask = mask.flatten(2, 3)
        near, far = near.where(near < 0, mask[..., :count]), mask[..., count:]
    parts = [logsumexp.attend(flat, k[:, :, :count], v[:, :, :count], near)]
    if count < k.shape[2]:
        parts.append(logsumexp.attend(flat, k[:, :, count:], v[:, :, count:], far))
    shares = torch.cat([logits, *(lse.reshape(*q.shape[:4], 1) for _, lse in parts)], -1).softmax(-1)
    settings.apply_(shares[..., : grid.frames], rows, grid.anchors)
    own, *others = shares.div_(shares.sum(-1, keepdim=True)).split([grid.frames] + [1] * len(parts), -1)
    total = logsumexp.product(own.to(q.dtype), own_v)
    for (part, _), share in zip(parts, others, strict=True):
        total.addcmul_(part.unflatten(2, (spots, -1)), share)
    return total
