"""Ordinary attention that also returns each row's log-sum-exp."""

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

CHUNK_LOGITS = 1 << 24
CPU_CHUNK = 1 << 18  # elements of q handled at once, so that the temporaries stay in the cache
GPU_CHUNK = 1 << 26  # few launches, and temporaries below those of a model's feed-forward layers


def chunks(count: int, q: Tensor) -> list[slice]:
    """Cuts an axis of q, `count` long, into pieces of a size that suits its device."""
    pieces = -(-q.numel() // (CPU_CHUNK if q.device.type == "cpu" else GPU_CHUNK))
    step = -(-count // pieces)
    return [slice(first, first + step) for first in range(0, count, step)]


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The output, and the float32 log-sum-exp of the logits as [batch, heads, queries].

    Torch's fused kernels compute both, but its public function drops the second.
    """
    aten = torch.ops.aten
    if q.device.type == "cpu":
        out, lse = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=mask)
        return out, lse
    if q.device.type == "cuda" and q.shape[-1] % 8 == 0:  # ROCm too
        bias = None if mask is None else _aligned(mask).expand(-1, -1, q.shape[2], -1)
        backend = torch._fused_sdp_choice(q, k, v, bias)  # the one that torch's own attention would take
        if backend == SDPBackend.CUDNN_ATTENTION.value:
            out, lse = aten._scaled_dot_product_cudnn_attention(q, k, v, bias, True)[:2]
            return out, lse.view(q.shape[:3])
        if backend == SDPBackend.FLASH_ATTENTION.value:
            out, lse = aten._scaled_dot_product_flash_attention(q, k, v)[:2]
            return out, lse
        if backend == SDPBackend.EFFICIENT_ATTENTION.value:
            bias = None if bias is None else bias.expand(*q.shape[:3], -1)
            out, lse = aten._scaled_dot_product_efficient_attention(q, k, v, bias, True)[:2]
            return out, lse[..., : q.shape[2]]
    return attend_in_chunks(q, k, v, mask)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b in float32. CUDA needs no float32 copy of half-precision inputs for that, from torch 2.8."""
    if a.is_cuda and torch.version.cuda and a.dtype != torch.float32 and hasattr(torch.ops.aten.bmm, "dtype"):
        if b.stride(-2) == 1:  # flattening may copy, and a copy that transposes is slow
            return torch.bmm(a.flatten(0, -3), b.mT.flatten(0, -3).mT, torch.float32).unflatten(0, a.shape[:-2])
        return torch.bmm(a.flatten(0, -3), b.flatten(0, -3), torch.float32).unflatten(0, a.shape[:-2])
    return a.float() @ b.float()


def _aligned(mask: Tensor) -> Tensor:
    """The memory-efficient kernel needs each mask row to start at a multiple of 16 elements."""
    if mask.stride(2) % 16 == 0 and mask.stride(3) == 1 and mask.storage_offset() == 0 and mask.shape[:2] == (1, 1):
        return mask
    return torch.nn.functional.pad(mask, (0, -mask.shape[-1] % 16)).contiguous()[..., : mask.shape[-1]]


def attend_in_chunks(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The same from plain float32 operations, for devices with no such kernel (MPS among them)."""
    out, lse = torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)
    mask = None if mask is None else mask.expand(*q.shape[:3], -1)
    step = max(1, CHUNK_LOGITS // (len(q) * k.shape[2]))
    for head in range(q.shape[1]):
        keys, values = k[:, head].float().mT * q.shape[-1] ** -0.5, v[:, head].float()
        for first in range(0, q.shape[2], step):
            rows = (slice(None), head, slice(first, first + step))
            logits = q[rows].float() @ keys
            if mask is not None:
                logits += mask[rows]
            lse[rows] = logits.logsumexp(-1)
            out[rows] = logits.softmax(-1).nan_to_num_() @ values
    return out, lse
