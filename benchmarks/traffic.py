"""Counts what an attention route launches, moves and holds. On the meta device this costs nothing at any size."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..tiara.attention import backends, triangles

ONLY_WRITE_FIRST = ("copy_", "fill_", "zero_")


def _bytes(tensors: Any) -> int:
    """An element that a view repeats counts once."""
    total = 0
    for x in tree_leaves(tensors):
        if isinstance(x, Tensor) and x.numel():
            reach = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
            total += min(x.numel(), reach) * x.element_size()
    return total


class Traffic(TorchDispatchMode):
    """Each operation counts as one launch that reads its inputs once and writes its outputs once."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device
        self.launches = self.attention_launches = self.moved = self.peak = 0
        self._held: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        outputs = [x for x in tree_leaves(result) if isinstance(x, Tensor) and x.device.type == self.device]
        if func.is_view or name == "_unsafe_view" or not outputs:
            return result
        if not func._schema.is_mutable:
            self._held.update({x.untyped_storage(): x.untyped_storage().nbytes() for x in outputs})
            self.peak = max(self.peak, sum(self._held.values()))
        if "empty" not in name:
            self.launches += 1
            self.attention_launches += "attention" in name
            reads = args[1:] if name in ONLY_WRITE_FIRST or name.startswith("new_") or name.endswith("_like") else args
            self.moved += _bytes((reads, {**(kwargs or {}), "out": None})) + _bytes(outputs)
        return result


@contextmanager
def as_on_a_gpu() -> Iterator[Traffic]:
    """For tensors on the meta device: a fused kernel takes every call, and products need no float32 copies."""
    with (
        mock.patch.object(backends.Backend, "choose", lambda *_: backends.CPU),
        mock.patch.object(triangles, "product", lambda a, b: torch.bmm(a, b, torch.float32)),
        Traffic("meta") as traffic,
    ):
        yield traffic
