"""Runs methods on stories in worker processes, and keeps each result in a file so that a run can go on."""

import json
import logging
import multiprocessing
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .methods import Method
from .stories import MEASURES, Story


@dataclass(frozen=True)
class Trial:
    method: Method
    weights: str = "shared"
    frames: int = 293
    stories: range = range(12)
    seeds: int = 2  # videos of each story, sampled as one batch

    def jobs(self) -> list[str]:
        shared = asdict(self.method) | {name: getattr(self, name) for name in ("weights", "frames", "seeds")}
        return [json.dumps(shared | {"story": story}, sort_keys=True) for story in self.stories]


@cache
def _demo(weights: str) -> tuple[Any, Any, Any]:
    from ..tiara.host.media import demo

    return demo.load(weights)


@torch.inference_mode()
def run_job(job: str) -> tuple[str, dict[str, list[float]]]:
    asked = json.loads(job)
    weights, frames, seed, seeds = map(asked.pop, ("weights", "frames", "story", "seeds"))
    model, clip, vae = _demo(weights)
    story, evaluated = Story.draw(seed, frames), []

    def count(apply: Any, call: dict[str, Any]) -> Tensor:
        evaluated.append(len(call["input"]) * call["input"].shape[2])
        return apply(call["input"], call["timestep"], **call["c"])

    model.set_model_unet_function_wrapper(count)
    began = time.perf_counter()
    latents = Method(**asked).sample(model, clip, vae, story, seed, seeds)
    cost = {"evaluations": sum(evaluated) / seeds / latents.shape[2], "s": (time.perf_counter() - began) / seeds}
    rows = []
    for video in vae.decode(latents):
        rows.append(dict(zip(MEASURES, story.measure(video.movedim(-1, 0) * 2 - 1).tolist(), strict=True)) | cost)
    return job, {name: [row[name] for row in rows] for name in rows[0]}


def _start_worker() -> None:
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        lines = path.read_text("utf-8").split("\n")[:-1] if path.exists() else []
        self.found: dict[str, dict[str, list[float]]] = dict(map(json.loads, lines))

    def complete(self, trials: Iterable[Trial], workers: int) -> None:
        jobs = [job for job in dict.fromkeys(job for trial in trials for job in trial.jobs()) if job not in self.found]
        if not jobs:
            return
        with multiprocessing.get_context("spawn").Pool(workers, _start_worker) as pool, self.path.open("a") as file:
            for done, (job, values) in enumerate(pool.imap_unordered(run_job, jobs), 1):
                self.found[job] = values
                print(json.dumps([job, values]), file=file, flush=True)
                if done % 100 == 0:
                    logging.warning("%d of %d jobs", done, len(jobs))

    def __getitem__(self, trial: Trial) -> dict[str, Tensor]:
        """Each measure's mean for each story, since its videos are alike. Trials of the same stories are paired."""
        rows = [self.found[job] for job in trial.jobs()]
        return {name: torch.stack([torch.tensor(row[name]).nanmean() for row in rows]) for name in rows[0]}
