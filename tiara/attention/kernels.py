"""softmax(QKᵀ/√d + Λ)·V for temporal and for full 3D attention, never building a large tokens x tokens matrix."""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from . import triangles
from .backends import Backend, fault_in, samples
from .grid import Grid, mask_rows, pick_keys
from .logsumexp import CHUNK_LOGITS, HIDDEN, Partial, chunks, empty_output
from .motion import PerFrame, Reweighting, apply_per_frame_

SMALL = 1 << 16  # logits for each head. Up to here the whole matrix costs less than the calls that would avoid it
CHUNK = 1 << 26  # elements of q handled at once: few launches, and temporaries like a model's feed-forward layers'
CPU_CHUNK = 1 << 18  # the same where they should stay in the cache
LOG2_E = math.log2(math.e)


def temporal(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, settings: PerFrame) -> Tensor:
    """One token per frame, as in 2D+1D models: very many small maps."""
    out = torch.empty_like(q)
    for part in chunks(len(q), q.numel(), CPU_CHUNK if q.is_cpu else CHUNK):
        queries, keys, values = (x[part].float().unbind(1) for x in (q, k.mT, v))
        logits = queries[0].new_empty(len(queries), len(queries[0]), grid.frames, grid.frames)
        # Head by head, the products read the host's layout as it is; all heads at once would need copies.
        for own, query, key in zip(logits, queries, keys, strict=True):
            own.baddbmm_(query, key, beta=0, alpha=q.shape[-1] ** -0.5)
        if mask is not None:
            logits += mask.expand(len(q), -1, -1, -1)[part].transpose(0, 1)
        weights = apply_per_frame_(logits.softmax(-1), settings, grid.anchors)
        weights *= weights.sum(-1, keepdim=True).reciprocal_()
        for own, weight, value in zip(out[part].unbind(1), weights, values, strict=True):
            own.copy_(weight.bmm(value))
    return out


def reweighted(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, settings: PerFrame, backend: Backend
) -> Partial:
    """3D attention for the video's queries."""
    whole = [frame for frame, own in enumerate(settings) if own and own.whole_frame]
    if len(whole) == grid.frames:
        result = empty_output(q)
    else:
        result = _same_spot(q, k, v, mask, grid, settings, backend) if any(settings) else backend(q, k, v, mask)
    for frame in whole:
        rows = slice(frame * grid.spots, (frame + 1) * grid.spots)
        result.out[:, :, rows], result.lse[:, :, rows] = _whole_frame(
            q[:, :, rows], k, v, mask_rows(mask, rows), grid, settings, frame, backend
        )
    return result


def _same_spot(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, settings: PerFrame, backend: Backend
) -> Partial:
    if q.shape[2] * k.shape[2] <= SMALL:
        return _explicit(q, k, v, mask, grid, settings, range(grid.frames))
    result = empty_output(q)
    if grid.spots == 1 or (mask is not None and mask[..., grid.tokens].any()):  # causal kernels take no mask
        for frames in chunks(grid.frames, q.shape[:3].numel() * k.shape[2], CHUNK_LOGITS):
            rows = slice(frames.start * grid.spots, frames.stop * grid.spots)
            result.out[:, :, rows], result.lse[:, :, rows] = _explicit(
                q[:, :, rows], k, v, mask_rows(mask, rows), grid, settings, range(grid.frames)[frames]
            )
        return result
    others = backend(q, *pick_keys(k, v, mask, grid.others)) if k.shape[2] > q.shape[2] else None
    k, v = k[:, :, grid.tokens], v[:, :, grid.tokens]
    with torch.cuda.device_of(q):  # Triton launches on the current card, wherever the tensors are
        attend = _with_triton(q, k, v, grid.frames, backend) or triangles.attend
        for heads in chunks(q.shape[1], q.numel(), CHUNK):
            own = others and Partial(others.out[:, heads], others.lse[:, heads])
            into = Partial(result.out[:, heads], result.lse[:, heads])
            attend(q[:, heads], k[:, heads], v[:, heads], own, grid, settings, backend, into)
    return result


def _with_triton(q: Tensor, k: Tensor, v: Tensor, frames: int, backend: Backend) -> Callable[..., None] | None:
    fits = q.dtype != torch.float32 and q.shape[-1] in (32, 64, 128) and frames <= 64  # a spot's map fits in registers
    if not (backend.triton and fits and all(x.stride(-1) == 1 for x in (q, k, v))):
        return None
    return _checked_triton(q.device, q.dtype, q.shape[-1], frames, backend.report)


@cache
def _checked_triton(
    device: torch.device, dtype: torch.dtype, channels: int, frames: int, report: Callable[[str], None]
) -> Callable[..., None] | None:
    grid, settings, backend = Grid(frames, 5), [Reweighting()] * frames, Backend(())
    _, k, v = samples(device, dtype, frames * grid.spots + 8, channels)
    q, found = k[:, :, grid.tokens] / 4, empty_output(k[:, :, grid.tokens])  # rows with some weight on themselves

    def run() -> Partial:
        from .triton_kernels import attend

        others = backend(q, *pick_keys(k, v, None, grid.others))
        attend(q, k[:, :, grid.tokens], v[:, :, grid.tokens], others, grid, settings, backend, found)
        return found

    if fault := fault_in(run, _explicit(q, k, v, None, grid, settings, range(frames)), 0.02):
        report(f"TiARA's Triton kernels failed their check ({fault}), so torch does their work, a little slower.")
        return None
    from .triton_kernels import attend

    return attend


def _explicit(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, settings: PerFrame, rows: range
) -> Partial:
    """With all logits of the frames `rows` at hand. They are in base 2, whose power a CPU takes faster."""
    logits = (q.float() * (LOG2_E * q.shape[-1] ** -0.5)) @ k.float().mT
    if mask is not None:
        logits.add_(mask.clamp_min(HIDDEN), alpha=LOG2_E)
    top = logits.amax(-1, keepdim=True)
    weights = logits.sub_(top).exp2_()
    video = weights[..., grid.tokens].view(-1, len(rows), grid.spots, grid.frames, grid.spots)
    apply_per_frame_(video.diagonal(0, 2, 4).movedim(-1, 1), settings, grid.anchors, rows.start)
    total = weights.sum(-1, keepdim=True)
    out = torch.div(weights @ v.float(), total, out=torch.empty_like(q))  # in q's layout, which is the host's
    return Partial(out, total.log_().add_(top, alpha=1 / LOG2_E)[..., 0])


def _whole_frame(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, settings: PerFrame, frame: int, backend: Backend
) -> Partial:
    """Biases every key of a frame alike: one frame's queries attend to each frame on its own, and mix the results."""
    groups = [[grid.span(range(each, each + 1))] for each in range(grid.frames)]
    if k.shape[2] > grid.frames * grid.spots:
        groups.append(grid.others)
    parts = [backend(q, *pick_keys(k, v, mask, group)) for group in groups]
    sums = torch.stack([part.lse for part in parts], dim=-1)
    shares = sums.softmax(-1)
    apply_per_frame_(shares[..., None, : grid.frames], settings, grid.anchors, frame)
    total = shares.sum(-1, keepdim=True)
    mixed = torch.zeros_like(q, dtype=torch.float32)
    for part, share in zip(parts, (shares / total).split(1, -1), strict=True):
        mixed.addcmul_(part.out, share)
    return Partial(mixed, sums.logsumexp(-1) + total[..., 0].log())
