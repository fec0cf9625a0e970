"""Tells the panels how far a sampler has got, and records its run."""

import time
from typing import Any

from ...sampling.plans.shots import Step
from .. import report
from ..sampler.film import Film
from ..sampler.planner import Planner
from ..sampler.reuse import SavedWindows
from . import graphs, runs
from .outline import Outline, video_frames
from .pictures import Previewer

EVENT = "tiara.progress"


class Monitor:
    """The time left. With no server it does nothing."""

    def __init__(self) -> None:
        self.queued = report.running()
        self._first: tuple[float, float] | None = None  # (time, work done) after the first step, which loads the model
        self._left: float | None = None

    def advance(self, done: float, total: float) -> None:
        """Both count work in any unit that takes an even time."""
        began, before = self._first = self._first or (time.monotonic(), done)
        if done > before:
            self._left = (time.monotonic() - began) / (done - before) * (total - done)
        self._send()

    def _details(self) -> dict[str, Any]:
        return {}

    def _send(self) -> None:
        report.send(EVENT, {"left": self._left} | self._details())


class FilmMonitor(Monitor):
    """Also each finished window, as a preview and as what a later run may reuse."""

    def __init__(self, film: Film, planner: Planner, steps: list[Step], saved: SavedWindows | None) -> None:
        super().__init__()
        self.film, self.steps, self.saved = film, steps, saved
        self._sampled = 0.0  # latent frames of the windows that were not reused
        self._is_sampling = False
        if not self.queued:
            return
        self._sizes = [len(step.window.frames) * film.has_work(step) for step in steps]
        self._previewer = Previewer(film.job)
        loras = {name for step in steps for name, _ in step.setting.loras}
        files = graphs.files(self.queued.graph, self.queued.node, loras)
        self.run = runs.Run(self.queued, Outline.of(film.director, planner, steps), loras, files, saved is not None)
        runs.add(self.run)
        self._send()

    def after_step(self, step: int) -> None:
        """`step` counts from 0 in each window."""
        if not self.queued:
            return
        skipped, self._is_sampling = self.film.director.skipped_steps, True
        sizes, share = self._sizes[len(self.run.keys) :], (step + 1 - skipped) / (self.film.job.steps - skipped)
        self.advance(self._sampled + share * sizes[0], self._sampled + sum(sizes))

    def after_window(self) -> None:
        if not self.queued:
            return
        run, index = self.run, len(self.run.keys)
        shown = self.steps[index].shown
        self._sampled += self._sizes[index] * self._is_sampling
        self._is_sampling = False
        run.stretches.append(video_frames(self.film.job.family, shown))
        run.previews.append(self._previewer.animation(shown))
        run.keys.append(self.saved.keys[-1] if self.saved and self._sizes[index] else None)
        run.has_reused = bool(self.saved and any(self.saved.reused))
        self._send()

    def _details(self) -> dict[str, Any]:
        run, done, offset = self.run, len(self.run.keys), self.film.director.offset
        shown = [(index, own) for index, own in enumerate(run.stretches) if run.previews[index]]
        return {
            "run": self.run.id,
            "windows": [done, len(self.steps)],
            "fps": self.film.job.fps,
            "stretches": [(index, own.start - offset, own.stop - offset) for index, own in shown],
            # A later shot reads nothing of this one, so it may yet be reused.
            "at_most": bool(self.saved) and len({step.shot.number for step in self.steps[done:]}) > 1,
        }
