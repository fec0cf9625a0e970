"""Finds, for each scene of a script as it is now, a frame of an earlier run."""

from difflib import SequenceMatcher
from typing import Any

from ...prompts.script import Script
from .forecast import NextRun
from .pictures import saved_video
from .runs import Run


def of_scenes(run: Run, next_run: NextRun) -> list[dict[str, Any] | None]:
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
