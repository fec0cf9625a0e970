"""The folder of saved work: safetensors files with checksums, within a budget in bytes."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

NEWEST_FORMAT = 3
# Saves of a take are a twentieth of the time so far apart, within these seconds, and take at most a hundredth of the time.
MIN_INTERVAL, MAX_INTERVAL = 3.0, 300.0
HOUR, DAY = 3600, 86400
HALF_LIFE = 7 * DAY  # of what a file is worth, from when it was last used

Notify = Callable[[list[str]], None]


@dataclass(frozen=True)
class Saved:
    format: int
    tensors: dict[str, Tensor]
    notes: dict[str, str] = field(default_factory=dict)


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _notes(path: Path) -> dict[str, str]:
    """Empty for a file that is not ours, or is gone."""
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
    except (SafetensorError, OSError):
        return {}
    return notes if notes.get("format", "").isdecimal() else {}


def read(path: Path) -> Saved | None:
    """None if the file is damaged, or is not one of ours."""
    if not (notes := _notes(path)):
        return None
    if int(notes["format"]) > NEWEST_FORMAT:
        raise ValueError(
            f"{path} was saved by a newer ComfyUI-TiARA. Update the pack, or delete that file to start again."
        )
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    is_whole = notes["checksum"] == _checksum(tensors) if "checksum" in notes else notes["format"] == "1"
    return Saved(int(notes["format"]), tensors, notes) if is_whole else None


@dataclass(frozen=True)
class Folder:
    """Several servers may share one: no file is ever changed in place."""

    path: Path
    budget: int
    notify: Notify

    def read(self, name: str) -> Saved | None:
        path = self.path / name
        if not path.is_file():
            return None
        if saved := read(path):
            os.utime(path)
            return saved
        self.notify([f"The saved file {path.name} is damaged, so that part is sampled again."])
        return None

    def write(self, name: str, saved: Saved) -> bool:
        """A failure leaves any earlier file as it was, and never stops the run."""
        path, tensors = self.path / name, {key: tensor.contiguous() for key, tensor in saved.tensors.items()}
        partial = path.with_name(f"{uuid4().hex}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            save_file(tensors, partial, saved.notes | {"format": str(saved.format), "checksum": _checksum(tensors)})
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        except (OSError, SafetensorError) as error:
            self.notify(
                [f"Progress could not be saved in {self.path} ({error}). Sampling goes on; free some disk space."]
            )
            if partial.is_file():
                partial.unlink()
            return False
        return True

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self.path.rglob("*"):
            try:
                if path.is_file():
                    yield path, path.stat()
            except FileNotFoundError:  # another server has just removed it
                continue

    def trim(self, graph: str) -> None:
        """Removes the files that hold least work for their size. The newest take of each of the graph's nodes stays."""
        now, files = time.time(), dict(self._files())
        for path, stat in files.items():
            if (path.suffix == ".partial" or path.name.startswith(".tmp")) and now - stat.st_mtime > DAY:
                path.unlink(missing_ok=True)  # from a killed run
        if sum(stat.st_size for stat in files.values()) <= self.budget:
            return
        by_age = sorted(
            (path for path in files if path.suffix == ".safetensors"), key=lambda path: files[path].st_mtime
        )
        ours = {path: notes for path in by_age if (notes := _notes(path))}
        newest = {notes.get("node"): path for path, notes in ours.items() if notes.get("graph") == graph}
        in_use = {
            *newest.values(),
            *(self.path / name for path in newest.values() for name in json.loads(ours[path].get("uses", "[]"))),
        }

        def worth(path: Path) -> float:
            seconds = float(ours[path].get("seconds", HOUR))
            return seconds / files[path].st_size * 0.5 ** ((now - files[path].st_mtime) / HALF_LIFE)

        excess = sum(files[path].st_size for path in ours) - self.budget
        for path in sorted(ours.keys() - in_use, key=worth):
            if excess > 0:
                path.unlink(missing_ok=True)
                excess -= files[path].st_size


class Take:
    """One run's whole video, saved as it goes under a name that a person can recognise."""

    def __init__(self, folder: Folder, label: str, notes: dict[str, str]) -> None:
        """`notes` go into the file, and must name the "graph" and its "node"."""
        self.folder, self.label, self.notes = folder, label, notes
        self.started = time.monotonic()
        self.due = self.started + MIN_INTERVAL
        self.earlier_seconds = 0.0  # of work that this run did not have to do
        self._unfinished: list[Path] = []

    def _named(self, key: str, kind: str) -> list[Path]:
        return sorted(self.folder.path.glob(f"*{key}.{kind}.safetensors"))

    def load(self, key: str) -> Saved | None:
        for path in [*self._named(key, "finished"), *self._named(key, "unfinished")]:
            if saved := self.folder.read(path.name):
                self.earlier_seconds = float(saved.notes.get("seconds", 0))
                return saved
        return None

    def save_if_due(self, key: str, state: Callable[[], Saved]) -> None:
        if time.monotonic() >= self.due:
            self.save(key, state())

    def replaces(self, key: str) -> None:
        """Says that this run has got past the unfinished take with that key, which can go once this one is saved."""
        self._unfinished += self._named(key, "unfinished")

    def save(self, key: str, saved: Saved, kind: str = "unfinished") -> None:
        """`key` must differ between any two takes that hold different videos."""
        began = time.monotonic()
        self.replaces(key)
        name = next((path.name for path in self._named(key, kind)), f"{self.label} {key}.{kind}.safetensors")
        notes = self.notes | saved.notes | {"seconds": f"{self.earlier_seconds + began - self.started:.1f}"}
        if self.folder.write(name, Saved(saved.format, saved.tensors, notes)):
            for path in self._unfinished:
                if path.name != name:
                    path.unlink(missing_ok=True)
            self._unfinished = [self.folder.path / name] * (kind == "unfinished")
            self.folder.trim(self.notes["graph"])
        now = time.monotonic()
        self.due = now + max(MIN_INTERVAL, min(MAX_INTERVAL, (now - self.started) / 20), 100 * (now - began))
