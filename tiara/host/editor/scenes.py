"""What the timeline shows of earlier runs, for each scene of a script as it is now."""

from difflib import SequenceMatcher
from typing import Any

from ...prompts.script import Script
from . import graphs, runs
from .forecast import NextRun
from .pictures import saved_video
from .runs import Run


def of_runs(next_run: NextRun, workflow: str | None) -> dict[str, Any]:
    """A forecast for each sampler that reads the script and has run, and a still for each scene."""
    graph, script = next_run.graph, next_run.script
    history = {key: runs.of_sampler(workflow, key) for key in graphs.samplers_of(graph, next_run.script_node)}
    samplers, stills = [], list[Any]([None] * len(script.holds))
    for key, own in history.items():
        if not own:
            continue
        forecast = next_run.forecast(own)
        windows = [(frames.start, frames.stop, state) for frames, state in forecast.windows if frames]
        samplers.append(
            {"node": key, "windows": windows, "scenes": forecast.of_scenes(script), "doubt": forecast.doubt}
        )
        stills = [new or old for old, new in zip(stills, _stills(own[0], next_run), strict=True)]
    return {"samplers": samplers, "stills": stills}


def _stills(run: Run, next_run: NextRun) -> list[dict[str, Any] | None]:
    """The middle of the hold that each scene had in a run, if the run got that far."""
    found: list[dict[str, Any] | None] = [None] * len(next_run.script.holds)
    if run.outline is None:
        return found
    is_saved, last = saved_video(run) is not None, run.outline.timeline.frames - 1
    for before, now in _matching(next_run.read(run.outline.script), next_run.script, len(run.outline.holds)):
        hold, offset = run.outline.holds[before], run.outline.offset
        frame = (hold.start + offset + min(last, hold.end + offset)) // 2
        is_previewed = any(preview and frame in own for own, preview in zip(run.stretches, run.previews, strict=False))
        if frame <= last and (is_previewed or (is_saved and not run.outline.options.only)):
            found[now] = {"run": run.id, "frame": frame, "saved": is_saved}
    return found


def _matching(before: Script, now: Script, count: int) -> list[tuple[int, int]]:
    """Pairs the scenes that have the same text, and those that were edited in place."""
    old, new = ([prompt.text for prompt in script.prompts] for script in (before, now))
    pairs: list[tuple[int, int]] = []
    for _, start, stop, new_start, new_stop in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if stop - start == new_stop - new_start:
            pairs += zip(range(start, min(stop, count)), range(new_start, new_stop), strict=False)
    return pairs
