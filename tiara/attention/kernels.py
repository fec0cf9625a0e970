"""softmax(QKᵀ/√d + Λ)·V for temporal and for full 3D attention, never building a tokens x tokens matrix."""

import torch
from torch import Tensor

from . import cpu_route, gpu_route, logsumexp
from .grid import Grid, join, mask_rows, pick_keys
from .motion import Reweighting


def reweighted(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, rows: range, settings: Reweighting
) -> Tensor:
    """TiARA attention for the video queries of the frames `rows`."""
    if grid.frames == k.shape[2]:
        return _temporal(q, k, v, mask, grid, rows, settings)
    same_spot = cpu_route.attend if q.device.type == "cpu" else gpu_route.attend
    kernel = _whole_frame if settings.whole_frame else same_spot
    return kernel(q, k, v, mask, grid, rows, settings)


def _temporal(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, rows: range, settings: Reweighting
) -> Tensor:
    """One token per frame, as in 2D+1D models: the whole map is small."""
    out = torch.empty_like(q)
    for part in logsumexp.chunks(len(q), q):
        queries, keys, values = (x[part].float().unbind(1) for x in (q, k.mT, v))
        logits = queries[0].new_empty(len(queries), len(queries[0]), len(rows), grid.frames)
        # Head by head, the products read the host's layout as it is; all heads at once would need copies.
        for own, query, key in zip(logits, queries, keys, strict=True):
            own.baddbmm_(query, key, beta=0, alpha=q.shape[-1] ** -0.5)
        if mask is not None:
            logits += mask.expand(len(q), -1, -1, -1)[part].transpose(0, 1)
        weights = settings.apply_(logits.softmax(-1), rows, grid.anchors)
        weights *= weights.sum(-1, keepdim=True).reciprocal_()
        for own, weight, value in zip(out[part].unbind(1), weights, values, strict=True):
            own.copy_(weight.bmm(value))
    return out


def _whole_frame(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, grid: Grid, rows: range, settings: Reweighting
) -> Tensor:
    """Biases every key of a frame alike: attends to each frame on its own, then mixes the results."""
    groups = [[grid.span(range(frame, frame + 1))] for frame in range(grid.frames)]
    if k.shape[2] > grid.frames * grid.spots:
        groups.append([slice(0, grid.start), slice(grid.tokens.stop, None)])
    outputs = []
    for index, frame in enumerate(rows):
        own = slice(index * grid.spots, (index + 1) * grid.spots)
        parts = [logsumexp.attend(q[:, :, own], *pick_keys(k, v, mask_rows(mask, own), group)) for group in groups]
        lse = torch.stack([lse for _, lse in parts], dim=-1)
        if mask is not None:  # the kernels report a log-sum-exp of 0 for a frame that is wholly masked
            visible = [join([mask[..., span] for span in group], 3).amax(-1, keepdim=True) for group in groups]
            lse = lse.masked_fill(mask_rows(torch.cat(visible, -1), own).isneginf(), -torch.inf)  # type: ignore[union-attr]
        shares = lse.softmax(-1)
        settings.apply_(shares[..., None, : grid.frames], range(frame, frame + 1), grid.anchors)
        shares /= shares.sum(-1, keepdim=True)
        mixed = torch.zeros_like(parts[0][0], dtype=torch.float32)
        for (part, _), share in zip(parts, shares.split(1, -1), strict=True):
            mixed.addcmul_(part, share)
        outputs.append(mixed.to(q.dtype))
    return join(outputs)
