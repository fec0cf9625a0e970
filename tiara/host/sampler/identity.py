"""Digests of what a result depends on: data, and as much of a model as can be seen from outside."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import comfy.ldm.modules.attention
import torch
from comfy.model_patcher import ModelPatcher
from comfy.nested_tensor import NestedTensor
from comfy.samplers import CFGGuider

SAMPLED = 2**16  # values that stand for a tensor of weights
# What a guider holds that is digested in other ways, or only while it runs
_NOT_SETTINGS = {"model_patcher", "model_options", "original_conds", "conds", "inner_model", "loaded_models"}


def digest(value: Any, sampled: bool = False) -> str:
    """`sampled` reads only some values of a large tensor, which is enough to tell weights apart."""
    found = hashlib.sha256()
    for piece in _pieces(value, sampled, {}):
        found.update(piece.encode(errors="replace") if isinstance(piece, str) else piece)
    return found.hexdigest()[:24]


def _pieces(value: Any, sampled: bool, seen: dict[int, Any]) -> Iterator[Any]:
    """An object counts where it is first met. Lists and the like count each time, unless they hold themselves."""
    if isinstance(value, str | bytes | int | float | range | torch.dtype | None):
        yield f"{value!r},"
    elif isinstance(value, torch.Tensor):
        yield f"{tuple(value.shape)}{value.dtype}"
        if type(value) in (torch.Tensor, torch.nn.Parameter) and not value.is_meta:
            flat = value.detach().reshape(-1)
            flat = flat[:: max(1, len(flat) // SAMPLED)] if sampled else flat
            yield flat.cpu().contiguous().view(torch.uint8).numpy()
    elif id(value) not in seen:
        seen[id(value)], parts = value, _parts(value)
        yield f"{type(value).__name__}[{len(parts)}"
        for part in parts:
            yield from _pieces(part, sampled, seen)
        if isinstance(value, list | tuple | dict):
            del seen[id(value)]
    else:
        yield f"again {list(seen).index(id(value))},"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [part for pair in sorted(value.items(), key=lambda pair: str(pair[0])) for part in pair]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, NestedTensor):
        return value.unbind()
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)]
        return [value.__qualname__, value.__code__.co_code, value.__defaults__, cells]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type | ModuleType):
        return [value.__name__]
    if isinstance(value, ModelPatcher | torch.nn.Module):  # their state changes as they are loaded
        return []
    return [{name: part for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("_")}]


def stamp(path: str | Path) -> tuple[int, int] | None:
    return (os.path.getsize(path), os.stat(path).st_mtime_ns) if os.path.isfile(path) else None


@cache
def _algorithm() -> str:
    """Changes with any change to the code that samples."""
    return digest([path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py"))])


def _weights(model: ModelPatcher) -> list[Any]:
    """Their file, or if the loader does not tell, their norms and biases as they were before any patch."""
    if model.cached_patcher_init:
        return [(each, stamp(each)) if isinstance(each, str) else each for each in model.cached_patcher_init[1]]
    small = ((name, weight) for name, weight in model.model.named_parameters() if weight.ndim == 1)
    return [model.backup[name].weight if name in model.backup else weight for name, weight in small]


def of_guider(guider: CFGGuider) -> str:
    """All but its prompts."""
    model = guider.model_patcher
    sampling = model.get_model_object("model_sampling")
    return digest(
        [
            (_algorithm(), type(guider), {key: own for key, own in vars(guider).items() if key not in _NOT_SETTINGS}),
            (type(model.model), _weights(model), model.model_dtype(), model.model.manual_cast_dtype if "manual_cast_dtype" not in model.object_patches else None),
            (type(sampling).__mro__, list(sampling.buffers()), {k: v for k, v in vars(sampling).items() if k[0] != "_"}),
            (model.patches, model.object_patches, model.wrappers, guider.model_options),
            comfy.ldm.modules.attention.optimized_attention.__name__,
        ],
        sampled=True,
    )  # fmt: skip
