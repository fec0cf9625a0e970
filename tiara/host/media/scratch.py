"""Decode Long's files in the host's temp folder, which the host itself empties only when it starts.

The host may keep an output for as long as it has memory, and with it a file's name. So old files are deleted together,
before a run starts, and each such sweep changes the node's fingerprint: no output from before it is used again.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import folder_paths
from comfy_execution.utils import get_executing_context

MOST_RUNS = 4  # a sweep costs one decode if the same graph is queued again


def current_run() -> str:
    """The host's id for the queued graph. Empty if a script calls the node."""
    context = get_executing_context()
    return context.prompt_id if context else ""


@dataclass
class Scratch:
    files: dict[str, list[Path]] = field(default_factory=dict)  # by run, oldest first
    sweeps: int = 0
    started: str = ""  # the latest run

    def new_file(self) -> Path:
        path = Path(folder_paths.get_temp_directory(), f"tiara_{uuid4().hex}.mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        self.files.setdefault(current_run(), []).append(path)
        return path

    def fingerprint(self) -> int:
        """The host asks when a run starts, and again for nodes that a loop adds, when every file may be in use."""
        is_start, self.started = current_run() != self.started, current_run()
        if is_start and len(self.files) >= MOST_RUNS:
            self.sweeps += 1
            for run in list(self.files)[:-1]:  # a preview may be showing the last
                for path in self.files.pop(run):
                    with suppress(OSError):  # Windows deletes no file that a player has open
                        path.unlink()
        return self.sweeps


SCRATCH = Scratch()
