"""TiARA on a large 3D attention, with no mask and no subtraction, so that any fused kernel can do nearly all of it.

With the tokens ordered spot by spot, a query's own spot lies less than `frames` tokens from it. A causal call, shifted
by that many, attends to all keys before this band, and the same on the reversed tokens to all keys after it. The band
is computed explicitly and reweighted, and the parts are joined by their log-sum-exps.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from .backends import Backend
from .grid import Grid, by_spot
from .logsumexp import Partial
from .motion import PerFrame, apply_per_frame_


def attend(
    q: Tensor, k: Tensor, v: Tensor, others: Partial | None, grid: Grid, settings: PerFrame, backend: Backend, into: Partial
) -> None:  # fmt: skip
    """q, k and v hold the video alone, and `others` is its attention to all other tokens."""
    frames, spots = grid.frames, grid.spots
    hidden = _outside_band(frames, q.device)
    (q, _), (k, near_k), (v, near_v) = (_spot_major(x, grid, hidden.shape[1]) for x in (q, k, v))
    early, late = slice(None, -frames), slice(frames, None)
    after = backend(_reversed(q[:, :, early]), _reversed(k[:, :, late]), _reversed(v[:, :, late]), causal=True)
    after = Partial(_reversed(after.out), after.lse.flip(2))
    before = backend(q[:, :, late], k[:, :, early], v[:, :, early], causal=True)

    shape = (*q.shape[:2], spots, frames, -1)
    logits = product(q.view(-1, frames, q.shape[-1]), near_k.mT).view(shape)
    del q, k, near_k
    torch.add(hidden, logits, alpha=v.shape[-1] ** -0.5, out=logits)
    logits[:, :, 0, :, :frames] = logits[:, :, -1, :, 2 * frames :] = -torch.inf  # the ends have one neighbour
    sums = [pad(before.lse, (frames, 0), value=-torch.inf), pad(after.lse, (0, frames), value=-torch.inf)]
    sums += [by_spot(others.lse, spots).flatten(2)] if others else []
    far = torch.stack(sums, -1).view(shape)

    top = torch.maximum(logits.amax(-1, keepdim=True), far.amax(-1, keepdim=True))
    weights, shares = logits.sub_(top).exp_(), far.sub_(top).exp_()
    apply_per_frame_(weights[..., frames : 2 * frames], settings, grid.anchors)
    total = weights.sum(-1, keepdim=True) + shares.sum(-1, keepdim=True)
    weights, shares = torch.div(weights, total, out=v.new_empty(weights.shape)), shares.div_(total)
    del logits

    out = v.new_empty(v.shape).view(shape)
    out[:, :, 0] = 0
    torch.mul(before.out.unflatten(2, (-1, frames)), shares[:, :, 1:, :, :1], out=out[:, :, 1:])
    out[:, :, :-1].addcmul_(after.out.unflatten(2, (-1, frames)), shares[:, :, :-1, :, 1:2])
    if others:
        out.addcmul_(by_spot(others.out, spots), shares[..., 2:])
    out.flatten(0, 2).baddbmm_(weights.flatten(0, 2), near_v)  # last, so that what weighs most is rounded once
    _copy(by_spot(into.out, spots), out)
    by_spot(into.lse, spots).copy_(total.log_().add_(top)[..., 0])


def product(a: Tensor, b: Tensor) -> Tensor:
    """A batched a @ b in float32. CUDA needs no float32 copy of half-precision inputs for that, from torch 2.8."""
    if a.is_cuda and torch.version.cuda and a.dtype != torch.float32 and hasattr(torch.ops.aten.bmm, "dtype"):
        return torch.bmm(a, b, torch.float32)
    return torch.bmm(a.float(), b.float())


@lru_cache(16)
def _outside_band(frames: int, device: torch.device) -> Tensor:
    """A mask from a spot's queries to the keys of the spot before, itself and the next, padded for the matrix units."""
    distance = torch.arange(-(-3 * frames // 8) * 8) - frames - torch.arange(frames)[:, None]
    return torch.where(distance.abs() < frames, 0.0, -torch.inf).to(device)


def _spot_major(x: Tensor, grid: Grid, width: int) -> tuple[Tensor, Tensor]:
    """A copy ordered spot by spot, and a view of it: for each head and spot, `width` tokens from the spot before."""
    rows = x.new_empty(x.shape[:3].numel() + width, x.shape[-1])
    inside = slice(grid.frames, grid.frames - width)
    rows[: inside.start] = rows[inside.stop :] = 0
    copy = rows[inside].view(x.shape)
    _copy(copy.unflatten(2, (grid.spots, -1)), by_spot(x, grid.spots))
    return copy, rows.unfold(0, width, grid.frames)[:-1].mT


def _fits_words(x: Tensor) -> bool:
    """A GPU moves a strided tensor element by element, so it is given as 8-byte words where it can be."""
    sizes = (x.storage_offset(), x.shape[-1], *x.stride()[:-1])
    return x.stride(-1) == 1 and all(size * x.element_size() % 8 == 0 for size in sizes)


def _copy(target: Tensor, source: Tensor) -> None:
    if _fits_words(target) and _fits_words(source):
        target, source = target.view(torch.int64), source.view(torch.int64)
    target.copy_(source)


def _reversed(x: Tensor) -> Tensor:
    return x.view(torch.int64).flip(2).view(x.dtype) if _fits_words(x) else x.flip(2)
