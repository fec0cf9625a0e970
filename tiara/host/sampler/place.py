"""Where a sampler's work is saved, and what its graph adds to the names."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import folder_paths
from comfy_execution.graph import DynamicPrompt

from ...sampling.store import Folder, Take
from ..report import notify
from . import identity, upstream
from .inputs import Job

FOLDER = "tiara_resume"
BUDGET_GB = 10.0


def folder() -> Folder:
    budget = float(os.environ.get("TIARA_SAVE_GB") or BUDGET_GB)
    return Folder(Path(folder_paths.get_output_directory(), FOLDER), round(budget * 1e9), notify)


@dataclass(frozen=True)
class Place:
    """A sampler node in its graph."""

    graph: DynamicPrompt
    node: str

    @classmethod
    def of(cls, hidden: Any) -> "Place | None":
        """None if a script calls the node."""
        return cls(hidden.dynprompt, hidden.unique_id) if hidden and hidden.dynprompt else None

    def has(self, kind: str) -> bool:
        return any(node["class_type"] == kind for node in self.graph.get_original_prompt().values())

    def model_files(self) -> list[Any]:
        """The size and date of each that a node upstream names, such as a VAE or a ControlNet."""
        folders = [each for paths, _ in folder_paths.folder_names_and_paths.values() for each in paths]
        values = (value for _, node in upstream.nodes(self.graph, self.node) for value in node["inputs"].values())
        names = {value for value in values if isinstance(value, str) and len(value) < 250 and "\0" not in value}
        return sorted(
            {(name, found) for name in names for each in folders if (found := identity.stamp(Path(each, name)))}
        )

    def take(self, job: Job, seed: int) -> Take:
        script = job.blend.prompts.script if job.blend else ""
        first = job.blend.prompts.holds[0].line.text if script and job.blend else ""
        words = " ".join(re.findall(r"[^\W\d_]{2,}|\ba\b", first, re.I))[:40].strip()
        label = f"{time.strftime('%Y-%m-%d %H.%M.%S')} {job.timeline.frames / job.fps:.0f}s seed {seed} {words}".strip()
        kinds = sorted((key, node["class_type"]) for key, node in self.graph.get_original_prompt().items())
        notes = {"graph": identity.digest(kinds), "node": str(self.node), "seed": str(seed), "script": script}
        return Take(folder(), label, notes | {"latents": type(job.latent_format).__name__})
