"""Long videos from the demo model against ground truth: runs everyone, and prints the tables."""

import argparse
import os
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from . import contest
from .contest import FORTY, OURS, SETTINGS, TARGETS, TEN, Setting
from .stories import MEASURES
from .timing import heading, mean_and_error, row
from .trials import Results, Trial

PARTS = (*SETTINGS, "ablations")
_SHOWN = (*TARGETS, "shape error", "motion")


def _cell(values: Tensor, sign: str = "") -> str:
    mean, error = mean_and_error(values)
    return f"{mean:{sign}.3f} ± {error:.3f}" if values.isfinite().any() else "no subject"


def show(results: Results, title: str, trials: dict[str, Trial]) -> None:
    heading(title, *MEASURES, "evaluations")
    for name, trial in trials.items():
        found = results[trial]
        row(name, *(_cell(found[measure]) for measure in MEASURES), f"{found['evaluations'].mean():.1f}")


def excess(results: Results, trial: Trial) -> Tensor:
    """Over ground truth, in each of TARGETS. It is infinite if under half of the stories that should have a value do."""
    found, truth = results[trial], results[replace(trial, method=contest.TRUTH)]
    means = torch.stack([(found[name] - truth[name]).nanmean() for name in TARGETS])
    enough = [2 * found[name].isfinite().sum() >= truth[name].isfinite().sum() for name in TARGETS]
    return means.where(torch.stack(enough), torch.inf)


def tune(results: Results, setting: Setting, workers: int) -> None:
    """Prints the settings with the lowest geometric mean of the four excesses, on stories that are not reported."""
    candidates = {peer: list(map(setting.tuning, setting.candidates(peer))) for peer in setting.peers}
    results.complete([setting.tuning(contest.TRUTH), *chain(*candidates.values())], workers)
    heading(setting.title, "best settings")
    for peer, trials in candidates.items():
        best = min(trials, key=lambda trial: float(excess(results, trial).clamp(5e-3, 10).log().sum()))
        row(peer, str(best.method.settings))


def against_peers(results: Results, setting: Setting, table: dict[str, Trial]) -> None:
    heading("Excess over ground truth", OURS, "best peer", "", "ours less that peer")
    peers = {peer: excess(results, table[peer]) for peer in setting.peers if peer in table}
    for index, (name, own) in enumerate(zip(TARGETS, excess(results, table[OURS]).tolist(), strict=True)):
        best = min(peers, key=lambda peer: float(peers[peer][index]))
        row(
            name,
            own,
            float(peers[best][index]),
            best,
            _cell(results[table[OURS]][name] - results[table[best]][name], "+"),
        )


def ablation(results: Results, title: str, trials: dict[str, Trial]) -> None:
    """The first row as it is, and the others as paired differences from it."""
    (name, first), *others = ((name, results[trial]) for name, trial in trials.items())
    heading(title, *_SHOWN, "evaluations")
    row(name, *(_cell(first[measure]) for measure in _SHOWN), f"{first['evaluations'].mean():.1f}")
    for name, found in others:
        row(name, *(_cell(found[each] - first[each], "+") for each in _SHOWN), f"{found['evaluations'].mean():.1f}")


def main() -> None:
    parser = argparse.ArgumentParser("bench quality", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--tune", action="store_true", help="find the peers' settings instead")
    parser.add_argument("--folder", type=Path, default=Path("data/quality"), help="for the results")
    parser.add_argument("--workers", type=int, default=min(4, os.cpu_count() or 1))
    parser.add_argument("--resume", action="store_true", help="keep the results that the folder has")
    chosen = parser.parse_args()
    if set(parts := chosen.parts or PARTS) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    chosen.folder.mkdir(parents=True, exist_ok=True)
    if not chosen.resume:
        (chosen.folder / "results.jsonl").unlink(missing_ok=True)
    results = Results(chosen.folder / "results.jsonl")

    for setting in (SETTINGS[part] for part in parts if part in SETTINGS):
        if chosen.tune:
            tune(results, setting, chosen.workers)
            continue
        for frames in (TEN, FORTY):
            table = setting.table(frames)
            results.complete(table.values(), chosen.workers)
            show(results, f"{setting.title}, {frames} frames", table)
            against_peers(results, setting, table)
    if "ablations" in parts and not chosen.tune:
        results.complete([trial for table in contest.ABLATIONS.values() for trial in table.values()], chosen.workers)
        for title, trials in contest.ABLATIONS.items():
            ablation(results, title, trials)


if __name__ == "__main__":
    main()
