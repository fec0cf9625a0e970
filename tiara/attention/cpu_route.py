"""TiARA on 3D attention for CPUs: ordinary attention, a small correction, and a second try where that is imprecise."""

import torch
from torch import Tensor

from . import logsumexp
from .grid import Grid, by_spot
from .motion import Reweighting


def _dense(x: Tensor) -> Tensor:
    return x.to(torch.float32, memory_format=torch.contiguous_format)


def attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, rows: range, settings: Reweighting
) -> Tensor:
    """Biases only the keys at the query's own spot, as a correction to ordinary attention.

    If those keys' weights change by g, the output O becomes (O + Σ g·v) / (1 + Σ g).
    """
    out, lse = logsumexp.attend(q, k, v, mask)
    queries, keys, values, outputs, lse = (
        by_spot(x, grid.spots) for x in (q, k[:, :, grid.tokens], v[:, :, grid.tokens], out, lse[..., None])
    )
    if mask is not None:
        mask = mask.expand(*q.shape[:3], -1)
        own_mask = by_spot(mask[..., grid.tokens], grid.spots).unflatten(4, (-1, grid.spots))
        own_mask = own_mask.diagonal(0, 2, 5).movedim(-1, 2)

    kept = torch.empty_like(lse)
    for spots in logsumexp.chunks(grid.spots, q):
        logits = _dense(queries[:, :, spots]) @ _dense(keys[:, :, spots]).mT
        logits.mul_(q.shape[-1] ** -0.5).sub_(lse[:, :, spots])
        if mask is not None:
            logits += own_mask[:, :, spots]
        before = logits.exp_()
        change = settings.apply_(before.clone(), rows, grid.anchors).sub_(before)
        kept[:, :, spots] = change.sum(-1, keepdim=True).add_(1)
        corrected = (change @ _dense(values[:, :, spots])).add_(outputs[:, :, spots])
        torch.div(corrected, kept[:, :, spots], out=outputs[:, :, spots])

    # Dividing by the weight that is kept magnifies O's rounding error, so such rows are done again with no subtraction.
    fragile = kept[..., 0] < (0.2 if q.dtype == torch.float32 else 0.75)
    step = max(32, q.numel() // k.shape[2] // 2)  # rows whose mask is half the size of q
    for batch, head in fragile.any(-1).any(-1).nonzero().tolist():
        one = (slice(batch, batch + 1), slice(head, head + 1))
        for places in fragile[batch, head].nonzero().split(step):
            _redo(q[one], k[one], v[one], None if mask is None else mask[one], out[one], places, grid, rows, settings)
    return out


def _redo(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    out: Tensor,
    places: Tensor,
    grid: Grid,
    rows: range,
    settings: Reweighting,
) -> None:
    """For some queries of one head: attends to all other spots, and adds the reweighted own spot in float32."""
    spot, frame = places.unbind(1)
    tokens, each = frame * grid.spots + spot, torch.arange(len(spot), device=q.device)
    own = grid.start + spot[:, None] + grid.spots * torch.arange(grid.frames, device=q.device)
    hidden = q.new_zeros(len(tokens), k.shape[2]) if mask is None else mask[0, 0, tokens]
    logits = (k[0, 0, own].float() @ q[0, 0, tokens, :, None].float())[..., 0] * q.shape[-1] ** -0.5
    logits += hidden.gather(1, own)
    others, lse = logsumexp.attend(q[:, :, tokens], k, v, hidden.scatter_(1, own, -torch.inf)[None, None])
    shares = torch.cat([logits, lse[0, 0, :, None]], dim=1).softmax(-1)
    maps = shares.new_zeros(len(tokens), len(rows), grid.frames)
    maps[each, frame] = shares[:, :-1]
    weights, rest = settings.apply_(maps, rows, grid.anchors)[each, frame], shares[:, -1:]
    total = (weights[:, None] @ v[0, 0, own].float())[:, 0] + rest * others[0, 0]
    out[0, 0, tokens] = (total / (weights.sum(-1, keepdim=True) + rest)).to(out.dtype)
