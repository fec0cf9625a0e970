"""Saves a run's state as it goes, in one safetensors file for each run."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

NEWEST_FORMAT = 2
# Saves are a twentieth of the time so far apart, within these seconds, and take at most a hundredth of the time.
MIN_INTERVAL, MAX_INTERVAL = 3.0, 300.0
KEPT = {".unfinished": 4, ".finished": 2}  # runs of each kind; the oldest go first


@dataclass(frozen=True)
class Saved:
    format: int
    tensors: dict[str, Tensor]


def read(path: Path) -> Saved | None:
    """None if the file is damaged."""
    try:
        with safe_open(path, "pt") as file:
            version = int(file.metadata()["format"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError:
        return None
    if version > NEWEST_FORMAT:
        raise ValueError(
            f"{path} was saved by a newer ComfyUI-TiARA. Update the pack, or delete that file to start again."
        )
    return Saved(version, tensors)


class Store:
    def __init__(self, folder: Path, key: str, notify: Callable[[list[str]], None]) -> None:
        """`key` must differ between any two runs that would give different videos."""
        self.folder, self.key, self.notify = folder, key, notify
        self.started = time.monotonic()
        self.due = self.started + MIN_INTERVAL
        self.in_use = False  # whether this run has been long enough to be saved

    def _path(self, kind: str) -> Path:
        return self.folder / f"{self.key}{kind}.safetensors"

    def load(self) -> Saved | None:
        for path in filter(Path.exists, map(self._path, reversed(KEPT))):
            if saved := read(path):
                self.in_use = True
                return saved
            self.notify([f"The saved run {path.name} is damaged, so sampling starts from the beginning."])
        return None

    def save_if_due(self, state: Callable[[], Saved]) -> None:
        if time.monotonic() >= self.due:
            self.save(state())

    def keep_result(self, state: Callable[[], Saved]) -> None:
        """A long run's result is kept, so that a failure in a later node loses no sampling."""
        if self.in_use and not self._path(".finished").exists():
            self.save(state(), ".finished")

    def save(self, saved: Saved, kind: str = ".unfinished") -> None:
        """A failure leaves the last save as it was, and never stops the run."""
        began, partial = time.monotonic(), self.folder / f"{self.key}.partial"
        tensors = {name: tensor.contiguous() for name, tensor in saved.tensors.items()}
        self.in_use = True
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            save_file(tensors, partial, {"format": str(saved.format)})
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(self._path(kind))
            self._prune(kind)
        except (OSError, SafetensorError) as error:
            self.notify(
                [f"Progress could not be saved in {self.folder} ({error}). Sampling goes on; free some disk space."]
            )
            if partial.is_file():
                partial.unlink()
        now = time.monotonic()
        self.due = now + max(MIN_INTERVAL, min(MAX_INTERVAL, (now - self.started) / 20), 100 * (now - began))

    def _prune(self, saved: str) -> None:
        for other in KEPT.keys() - {saved}:
            self._path(other).unlink(missing_ok=True)
        for leftover in [*self.folder.glob("*.partial"), *self.folder.glob(".tmp*")]:  # from killed runs
            leftover.unlink(missing_ok=True)
        for kind, count in KEPT.items():
            for path in sorted(self.folder.glob(f"*{kind}.safetensors"), key=lambda path: path.stat().st_mtime_ns)[
                :-count
            ]:
                path.unlink()
