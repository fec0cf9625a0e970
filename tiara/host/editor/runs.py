"""The latest runs of the window-by-window samplers, in memory. They hold no model and no latent."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from ..report import Running
from .outline import Outline, Planned

KEPT = 16


@dataclass(eq=False)
class Run:
    queued: Running
    outline: Outline | None  # None without a script
    loras: set[str]  # that the script names
    files: list[Any]  # as they were: the size and date of each that the graph or the script names
    saves: bool
    id: str = field(default_factory=lambda: uuid4().hex)
    has_reused: bool = False
    planned: list[Planned] | None = None  # its windows, once a forecast has worked them out
    # For each finished window
    stretches: list[range] = field(default_factory=list)  # video frames
    previews: list[bytes | None] = field(default_factory=list)  # animated WebP
    keys: list[str | None] = field(default_factory=list)  # None if nothing was saved for it


_runs: deque[Run] = deque(maxlen=KEPT)


def add(run: Run) -> None:
    _runs.appendleft(run)


def of_sampler(workflow: str | None, node: str) -> list[Run]:
    """Newest first."""
    return [run for run in _runs.copy() if (run.queued.workflow, run.queued.node) == (workflow, node)]


def named(run_id: str) -> Run:
    return {run.id: run for run in _runs.copy()}[run_id]
