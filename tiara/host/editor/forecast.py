"""Which windows a sampler's next run will reuse. It says so only where it is sure."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from ...prompts.script import Script
from ..sampler import place, reuse
from . import graphs
from .graphs import SEEDS, Graph
from .outline import Outline, Planned
from .runs import Run

State = Literal["reused", "partly reused", "new", "unknown"]

MAX_FRAMES = 20_000  # of an edited script


class _Unknown(Exception):
    """Says why, to the user."""


@dataclass(frozen=True)
class Forecast:
    windows: list[tuple[range, State]]  # with their video frames, in the script's time; none if the plan is not known
    doubt: str = ""  # why nothing is known
    slack: int = 0  # the video frames by which a flag may miss its time

    def of_scenes(self, script: Script) -> list[State | None]:
        """By the windows that make each hold. None where the sampler makes nothing."""
        if not self.windows:
            return ["unknown"] * len(script.holds)
        slacks = [self.slack * bool(prompt.directions) for prompt in script.prompts]
        stops = [hold.start - slack for hold, slack in zip(script.holds, slacks, strict=True)][1:] + [script.frames]
        found = []
        for hold, slack, stop in zip(script.holds, slacks, stops, strict=True):
            start = hold.start + slack
            stop = max(start + 1, min(hold.end + 1, stop))
            states = {state for own, state in self.windows if own.start < stop and start < own.stop}
            found.append(_together(states))
        return found


def _together(states: set[State]) -> State | None:
    if len(states) < 2:
        return next(iter(states), None)
    return "unknown" if "unknown" in states else "partly reused"


@dataclass(frozen=True)
class NextRun:
    graph: Graph
    script_node: str
    script: Script
    read: Callable[[str], Script]  # with the settings of the script's node
    varying: Collection[str] = ()  # the nodes whose values the browser changes as it queues them

    def forecast(self, runs: Sequence[Run]) -> Forecast:
        """`runs` are one sampler's, newest first."""
        changes = {run: graphs.changes(run.queued.graph, self.graph, run.queued.node, self.script_node) for run in runs}
        same = [run for run in runs if not changes[run]]
        latest, planned = (same or runs)[0], list[Planned]()
        try:
            if changes[latest] - SEEDS:
                raise _Unknown(
                    f"{min(changes[latest] - SEEDS - {'class_type'}, default='A node')} has changed since the last run."
                )
            planned = self._plan(latest)
            if not same:
                raise _Unknown("The seed has changed since the last run. Keep it fixed to reuse windows.")
            self._check(same)
            saved = [window for run in same for window in self._saved(run)]
        except _Unknown as doubt:
            return Forecast([(window.frames, "unknown") for window in planned], str(doubt))
        assert latest.outline
        signatures, moved = {each.signature for each in saved}, {each.moved_signature for each in saved}

        def state(window: Planned) -> State:
            return (
                "reused" if window.signature in signatures else "unknown" if window.moved_signature in moved else "new"
            )

        grid = latest.outline.family.grid
        slack = grid.video_frame(grid.period) // 2 + 1
        return Forecast([(window.frames, state(window)) for window in planned], slack=slack)

    def _ran(self, run: Run) -> tuple[Outline, Script]:
        """A script that comes by wire is the one that ran."""
        if run.outline is None:
            raise _Unknown("The sampler did not get this script.")
        inputs = self.graph[self.script_node]["inputs"]
        is_wired = not isinstance(inputs.get("script"), str) or "organized" in inputs
        if is_wired and inputs.get("script") != run.queued.graph[self.script_node]["inputs"].get("script"):
            raise _Unknown("The script has changed, and a language model has yet to split it.")
        return run.outline, self.script if is_wired else self.read(run.outline.script)

    def _planned(self, run: Run) -> list[Planned]:
        """Planning its own script again must give the windows that it had."""
        outline, script = self._ran(run)
        if run.planned is None:
            steps, planned = outline.plan(script, len(outline.timeline))
            if steps != outline.steps or list(script.holds) != outline.holds:
                raise _Unknown("The sampler did not get this script as it stands.")
            run.planned = planned
        return run.planned

    def _plan(self, run: Run) -> list[Planned]:
        (outline, ran), planned = self._ran(run), self._planned(run)
        if ran == self.script:
            return planned
        try:
            return outline.plan(self.script, self._length(run, outline, ran))[1]
        except ValueError as error:  # the run would stop with it
            raise _Unknown(str(error)) from None

    def _length(self, run: Run, outline: Outline, ran: Script) -> int:
        """In latent frames. The script's may reach the sampler through its `length`, or through an empty latent."""
        sampler, grid, kind = run.queued.node, outline.family.grid, self.graph[self.script_node]["class_type"]
        readers = graphs.readers(self.graph, sampler, self.script_node, [graphs.SCRIPT_OUTPUTS[kind][1]])
        if not readers or ran.frames == self.script.frames:
            return len(outline.timeline)
        output, inputs = [self.script_node, graphs.SCRIPT_OUTPUTS[kind][1]], self.graph[sampler]["inputs"]
        source = inputs["latent_image"][0]
        is_direct = readers == {sampler: ["length"]} and inputs["length"] == output
        is_by_latent = (
            readers == {source: ["length"], sampler: ["latent_image"]}
            and re.match("Empty.*Latent", self.graph[source]["class_type"])
            and self.graph[source]["inputs"]["length"] == output
            and not inputs.get("length")
        )
        if not (is_direct or is_by_latent):
            raise _Unknown("The script's length has changed, and other nodes read it.")
        if self.script.frames > MAX_FRAMES:
            raise _Unknown("The film is too long to plan ahead.")
        return grid.clip_latents(graphs.frames_output(kind, self.script, outline.family))

    def _check(self, runs: Sequence[Run]) -> None:
        """Raises if a window that reads the same prompts might yet get another key."""
        sampler = runs[0].queued.node
        if not runs[0].saves:
            raise _Unknown("resume is off, so no window is saved.")
        for key, node in graphs.feeding(self.graph, sampler).items():
            if key.rpartition(":")[2] in self.varying or graphs.changes_unseen(node):
                raise _Unknown(f"{node['class_type']} may give something else in each run.")
            if graphs.is_foreign(node) and not any(run.has_reused for run in runs):
                raise _Unknown(
                    f"{node['class_type']} is from another pack. Once a run has reused a window, this is known."
                )
        if all(map(self._obstacle, runs)):
            raise _Unknown(self._obstacle(runs[0]))

    def _obstacle(self, run: Run) -> str:
        """What may keep an earlier run of this graph from being reused."""
        sampler, ran = run.queued.node, self._ran(run)[1]
        if run.files != graphs.files(run.queued.graph, sampler, run.loras):
            return "A file that the graph reads has changed since the last run."
        slots = graphs.SCRIPT_OUTPUTS[self.graph[self.script_node]["class_type"]][0]
        for key in graphs.readers(self.graph, sampler, self.script_node, slots) if ran != self.script else ():
            node = self.graph[key]
            if key != sampler and graphs.is_sampler(node):
                return "It works on another sampler's result, which the edit changes."
            # Between Story and the sampler, a conditioning is the first scene's, and carries the others.
            is_first_changed = ran.prompts[0] != self.script.prompts[0]
            if is_first_changed and graphs.reads_text(node):
                return f"{node['class_type']} reads the first scene, which has changed."
        return ""

    def _saved(self, run: Run) -> list[Planned]:
        """Its windows that are still on disk, and those that had nothing to make."""
        if self._obstacle(run):
            return []
        folder = place.folder().path
        finished = zip(self._planned(run), run.keys, strict=False)
        return [window for window, key in finished if key is None or (folder / reuse.file_of(key)).is_file()]
