"""The fused attention kernels that also give the log-sum-exp, each tried on a small input before its first use."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.backends import cuda

from .logsumexp import HIDDEN, Partial, attend_in_chunks

aten = torch.ops.aten

# Both take (q, k, v, mask, causal). A causal call has as many queries as keys, and no mask.
Run = Callable[[Tensor, Tensor, Tensor, Tensor | None, bool], Partial]
Accepts = Callable[[Tensor, Tensor, Tensor, Tensor | None, bool], bool]


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    run: Run
    accepts: Accepts
    tolerance: float = 0.02  # of the output, relative, and of the log-sum-exp, absolute
    faults: dict[tuple[object, ...], str | None] = field(default_factory=dict)  # for each kind of call that was tried


def _cpu(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Partial:
    return Partial(*aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, causal, attn_mask=mask))


def _flash(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Partial:
    return Partial(*aten._scaled_dot_product_flash_attention(q, k, v, 0.0, causal)[:2])


def _cudnn(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Partial:
    out, lse = aten._scaled_dot_product_cudnn_attention(q, k, v, mask, True, 0.0, causal)[:2]
    return Partial(out, lse.view(q.shape[:3]))


def _efficient(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Partial:
    mask = None if mask is None else mask.expand(*q.shape[:3], -1)
    out, lse = aten._scaled_dot_product_efficient_attention(q, k, v, mask, True, 0.0, causal)[:2]
    return Partial(out, lse[..., : q.shape[2]])


def _on_cuda(can_use: Callable[..., bool]) -> Accepts:
    """ROCm too. Torch's public function pads other head sizes, and the kernels themselves do not."""
    return lambda q, k, v, mask, causal: (
        q.is_cuda and q.shape[-1] % 8 == 0 and can_use(cuda.SDPAParams(q, k, v, mask, 0.0, causal, False))
    )


def _is_half_and_unmasked(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> bool:
    return mask is None and q.dtype in (torch.float16, torch.bfloat16)


CPU = Kernel("torch's CPU attention", _cpu, lambda q, *_: q.is_cpu)
# By the names of torch's SDPBackend
TORCH = {
    "FLASH_ATTENTION": Kernel("torch's flash attention", _flash, _on_cuda(cuda.can_use_flash_attention)),
    "CUDNN_ATTENTION": Kernel("cuDNN attention", _cudnn, _on_cuda(cuda.can_use_cudnn_attention)),
    "EFFICIENT_ATTENTION": Kernel(
        "torch's efficient attention", _efficient, _on_cuda(cuda.can_use_efficient_attention)
    ),
}


def _sage(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Partial:
    from sageattention import sageattn

    result = sageattn(q, k, v, tensor_layout="HND", is_causal=causal, smooth_k=False, return_lse=True)
    if isinstance(result, Tensor):
        raise TypeError("it gives no log-sum-exp before version 2")
    return Partial(*result)


def _flash_attn(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Partial:
    from flash_attn import flash_attn_func

    out, lse, _ = flash_attn_func(*(x.transpose(1, 2) for x in (q, k, v)), causal=causal, return_attn_probs=True)
    return Partial(out.transpose(1, 2), lse)


SAGE = Kernel("SageAttention", _sage, _is_half_and_unmasked, tolerance=0.15)  # it rounds to 8 bits
FLASH_ATTN = Kernel("flash-attn", _flash_attn, _is_half_and_unmasked)


@dataclass(frozen=True)
class Backend:
    """Attends with the first of its kernels that takes the call and is right."""

    kernels: tuple[Kernel, ...] = (*TORCH.values(), CPU)
    report: Callable[[str], None] = logging.warning
    triton: bool = False  # whether our own kernels may do the work around these

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, causal: bool = False) -> Partial:
        mask = None if mask is None else _prepared(mask, q)
        kernel = self.choose(q, k, v, mask, causal)
        return (kernel.run if kernel else attend_in_chunks)(q, k, v, mask, causal)

    def exact(self) -> "Backend":
        return replace(self, kernels=tuple(kernel for kernel in self.kernels if kernel is not SAGE))

    def choose(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Kernel | None:
        kind = (q.device, q.dtype, q.shape[-1], mask is not None, causal)
        for kernel in self.kernels:
            if not kernel.accepts(q, k, v, mask, causal):
                continue
            if kind not in kernel.faults:
                kernel.faults[kind] = _try(kernel, *kind)
                if fault := kernel.faults[kind]:
                    self.report(
                        f"{kernel.name} failed TiARA's check ({fault}), so the attention that TiARA changes runs on "
                        "the next kernel. Results are right, but may be slower. Updating it may help."
                    )
            if not kernel.faults[kind]:
                return kernel
        return None


def _prepared(mask: Tensor, q: Tensor) -> Tensor:
    """A finite copy, whose rows start at multiples of 16 elements as CUDA's kernels need."""
    keys = mask.shape[-1]
    padded = torch.nn.functional.pad(mask, (0, -keys % 16)).contiguous().clamp_min_(HIDDEN)
    return padded[..., :keys].expand(-1, -1, q.shape[2], -1)


def samples(device: torch.device, dtype: torch.dtype, tokens: int, channels: int) -> list[Tensor]:
    """q, k and v for a check. The keys have a mean, which some kernels remove and must then put back."""
    q, k, v = torch.randn(3, 2, 2, tokens, channels, generator=torch.Generator().manual_seed(0), device="cpu")
    return [x.to(device, dtype) for x in (q, k + 1, v)]


def fault_in(run: Callable[[], Partial], expected: Partial, tolerance: float) -> str | None:
    try:
        out, lse = run()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a build for another torch or another card can fail in any way
        return f"{type(error).__name__}: {error}"
    if out.shape != expected.out.shape or lse.shape != expected.lse.shape:
        return "its results have another shape"
    if not (out.float() - expected.out).norm() < tolerance * expected.out.float().norm():
        return "its output is wrong"
    return None if (lse - expected.lse).abs().max() < tolerance else "its log-sum-exp is wrong"


def _try(
    kernel: Kernel, device: torch.device, dtype: torch.dtype, channels: int, masked: bool, causal: bool
) -> str | None:
    q, k, v = samples(device, dtype, 300, channels)  # several tiles, the last one part-filled
    q = q if causal else q[:, :, :170]
    mask = _prepared(v[:, :1, :, :1].mT, q) if masked else None
    expected = attend_in_chunks(q, k, v, mask, causal)
    return fault_in(lambda: kernel.run(q, k, v, mask, causal), expected, kernel.tolerance)
