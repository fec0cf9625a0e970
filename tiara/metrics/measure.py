"""Measures a video as it streams by, holding a few frames at a time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import cv2
import numpy as np
import torch

from .flow import Picture, Tracker
from .networks import Clip, PromptAt, Subject
from .spectrum import Spectrum

BATCH = 8
# In the order of the paper's Table 1, with what each needs
MEASURES = {
    "subject_consistency": "subject_model",
    "background_consistency": "clip_model",
    "temporal_flickering": "",
    "motion_smoothness": "three frames",
    "clip_temp": "clip_model",
    "warping_error": "",
    "imaging_quality": "clip_model",
    "clip_score": "clip_model and script",
    "motion": "",
}
# Higher is better for the rest
READINGS = {"warping_error": "lower is better", "motion": "pixels a frame; 0 is frozen"}
STAND_INS = {
    "motion_smoothness": "interpolation by DIS optical flow in place of AMT",
    "warping_error": "DIS optical flow in place of RAFT",
    "motion": "DIS optical flow in place of RAFT",
}


@dataclass(frozen=True)
class Report:
    frames: int
    size: tuple[int, int]  # width and height
    series: dict[str, list[float]]  # each measure's values, evenly spaced in time
    spectrum: np.ndarray
    stand_ins: dict[str, str]

    @property
    def means(self) -> dict[str, float]:
        return {name: fmean(self.series[name]) for name in MEASURES if name in self.series}

    def summary(self) -> dict[str, Any]:
        return {name: round(value, 6) for name, value in self.means.items()} | {
            "frames": self.frames,
            "width": self.size[0],
            "height": self.size[1],
            "stand_ins": {name: what for name, what in self.stand_ins.items() if name in self.series},
            "not_measured": {name: f"needs {needs}" for name, needs in MEASURES.items() if name not in self.series},
        }


def _likeness(a: Picture, b: Picture) -> float:
    return 100 * (1 - cv2.norm(a, b, cv2.NORM_L1) / (255 * a.size))


def measure(
    pictures: Iterable[Picture], networks: Sequence[Subject | Clip] = (), prompt_at: PromptAt | None = None
) -> Report:
    series: dict[str, list[float]] = defaultdict(list)
    spectrum, scorers = Spectrum(), [network.scorer(prompt_at) for network in networks]
    recent: list[Picture] = []
    waiting: list[Picture] = []
    count = 0

    def run_networks() -> None:
        for score in scorers if waiting else ():
            images = torch.from_numpy(np.stack(waiting)).permute(0, 3, 1, 2) / 255
            for name, values in score(images, count - len(waiting)).items():
                series[name] += values
        waiting.clear()

    for count, picture in enumerate(pictures, 1):
        if count == 1:
            tracker = Tracker(*picture.shape[:2])
        else:
            motion, warping = tracker.step(recent[-1], picture)
            series["motion"].append(motion)
            series["warping_error"].append(warping)
            series["temporal_flickering"].append(_likeness(recent[-1], picture))
            if count % 2:
                series["motion_smoothness"].append(_likeness(tracker.between(recent[0], picture), recent[1]))
        recent = [*recent[-1:], picture]
        spectrum.add(picture)
        waiting.append(picture)
        if len(waiting) == BATCH:
            run_networks()
    if count < 2:
        raise ValueError("Measure compares frames, and this clip has fewer than two. Connect all frames of a video.")
    run_networks()
    stand_ins = STAND_INS | {name: what for network in networks for name, what in network.stand_ins.items()}
    return Report(count, recent[-1].shape[1::-1], dict(series), spectrum.decibels(), stand_ins)
