"""Windows saved under a key made from all that they read. Resuming, extending and editing are all this."""

import time
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from torch import Tensor

from ...sampling.store import Saved, Take
from ..report import notify
from .solving import Made

FORMAT = 3


def file_of(key: str) -> str:
    return f"windows/{key}.safetensors"


class SavedWindows:
    """A key cannot see everything about a model. So before the first window from an earlier run is used, its first model
    call is made again. If that agrees, the model is the same, and this run takes on the earlier one's `maker`."""

    def __init__(self, take: Take) -> None:
        self.take, self.maker = take, uuid4().hex
        self.same_model: dict[str, bool] = {self.maker: True}
        self.reused: list[bool] = []
        self.keys: list[str] = []

    def get(self, key: str, make: Callable[[], Made], agrees: Callable[[Made], bool]) -> list[Tensor]:
        saved, began = self.take.folder.read(file_of(key)), time.monotonic()
        saved = saved if saved and saved.format == FORMAT else None
        if saved and saved.notes["maker"] not in self.same_model:
            self.same_model[saved.notes["maker"]] = is_same = agrees(Made.of(saved.tensors))
            if is_same:
                self.maker = saved.notes["maker"]
            else:
                notify(["The model no longer answers as it did for the saved windows, so they are sampled again."])
        if saved and self.same_model[saved.notes["maker"]]:
            made, is_reused = Made.of(saved.tensors), True
            self.take.earlier_seconds += float(saved.notes["seconds"])
        else:
            made, is_reused = make(), False
            notes = {"maker": self.maker, "seconds": f"{time.monotonic() - began:.2f}"}
            self.take.folder.write(file_of(key), Saved(FORMAT, made.tensors(), notes))
        self.keys.append(key)
        self.reused.append(is_reused)
        return made.tracks


def summary(reused: Sequence[bool], seconds: Sequence[tuple[float, float]]) -> str:
    """`seconds` is where each window starts and ends."""
    fresh: list[Any] = []
    for is_reused, (start, end) in zip(reused, seconds, strict=True):
        if not is_reused:
            fresh.append((fresh.pop()[0] if fresh and fresh[-1][1] >= start else start, end))
    sampled = ", ".join(f"{start:.1f}s-{end:.1f}s" for start, end in fresh) or "nothing"
    return f"Reused {sum(reused)} of {len(reused)} windows from earlier runs, and sampled {sampled}."
