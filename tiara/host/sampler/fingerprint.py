"""A name for a sampling run that changes whenever its result could."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy.model_patcher import ModelPatcher
from comfy.nested_tensor import NestedTensor
from comfy_execution.graph import DynamicPrompt

from ..patching.scenes import BlendCond


def fingerprint(graph: DynamicPrompt, node_id: str, *values: Any) -> str:
    """Covers `values`, every node upstream of `node_id`, and the size and date of each file that those nodes name.

    Node ids and titles do not count.
    """
    digests: dict[str, str] = {}

    def links(node: str) -> dict[str, Any]:
        inputs = graph.get_node(node)["inputs"]
        return {
            name: (upstream(value[0]), value[1])
            for name, value in inputs.items()
            if isinstance(value, list) and len(value) == 2 and graph.has_node(str(value[0]))
        }

    def upstream(node: str) -> str:
        if node not in digests:
            kind, inputs = graph.get_node(node)["class_type"], graph.get_node(node)["inputs"]
            stamps = [_stamps(value) for _, value in sorted(inputs.items()) if isinstance(value, str)]
            digests[node] = _digest([kind, {**inputs, **links(node)}, stamps])
        return digests[node]

    return _digest([links(node_id), values])


def source_of(model: ModelPatcher) -> list[Any]:
    """The size and date of a model's file, which its loader node need not name."""
    _, arguments, *_ = model.cached_patcher_init or (None, ())
    return [_stamps(argument) for argument in arguments if isinstance(argument, str)]


def _stamps(name: str) -> list[tuple[int, int]]:
    folders = [folder for paths, _ in folder_paths.folder_names_and_paths.values() for folder in paths]
    paths = [Path(folder, name) for folder in [*folders, folder_paths.get_input_directory()]] if len(name) < 500 else []
    return sorted({(path.stat().st_size, path.stat().st_mtime_ns) for path in paths if os.path.isfile(path)})


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece)
    return digest.hexdigest()[:24]


def _pieces(value: Any) -> Iterator[Any]:
    """Objects that are not data add nothing; the nodes that made them are in the graph."""
    if isinstance(value, BlendCond):
        value = value.cond
    if isinstance(value, NestedTensor):
        value = value.unbind()
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, torch.Tensor):
        yield repr(tuple(value.shape)).encode()
        yield value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, str | int | float | None):
        yield f"{value!r},".encode()
