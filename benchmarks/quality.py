"""Long videos from the demo model against ground truth: runs everyone, and prints the tables."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from . import charts, contest
from .contest import TARGETS, TEN
from .stories import MEASURES
from .timing import heading, mean_and_error, row
from .trials import PAPERS, Results, Trial

PARTS = ("picture", "headline", "forty", "history", "blends", "ideas", "ablations")


def show(results: Results, title: str, trials: dict[str, Trial], columns: Sequence[str] = MEASURES) -> None:
    heading(title, *columns, "evaluations", "s")
    for name, trial in trials.items():
        found = results[trial]
        digits = {column: 4 if column == "warping error" else 3 for column in columns}
        cells = ["{:.{n}f} ± {:.{n}f}".format(*mean_and_error(found[each]), n=digits[each]) for each in columns]
        row(
            name,
            *("no subject" if "nan" in cell else cell for cell in cells),
            f"{found['evaluations'].mean():.0f}",
            f"{found['s'].mean():.1f}",
        )


def excess(results: Results, trial: Trial) -> Tensor:
    """Over ground truth, in each of TARGETS. It is infinite if under half of the videos that should have a value do."""
    found, truth = results[trial], results[replace(trial, method=contest.TRUTH)]
    means = torch.stack([(found[name] - truth[name]).nanmean() for name in TARGETS])
    enough = [2 * found[name].isfinite().sum() >= truth[name].isfinite().sum() for name in TARGETS]
    return means.where(torch.stack(enough), torch.inf)


def tune(results: Results, workers: int) -> None:
    """Prints the settings with the lowest geometric mean of the four excesses, on stories that are not reported."""
    candidates = {peer: contest.tuning(peer) for peer in contest.CANDIDATES}
    truth = Trial(contest.TRUTH, "shared", TEN, contest.TUNING, seeds=4)
    results.complete([truth, *(trial for trials in candidates.values() for trial in trials)], workers)
    heading("Peer", "best settings")
    for peer, trials in candidates.items():
        best = min(trials, key=lambda trial: float(excess(results, trial).clamp(1e-3, 10).log().sum()))
        row(peer, ", ".join(f"{key} {value}" for key, value in best.method.settings.items()))


def against_peers(results: Results, title: str, table: dict[str, Trial]) -> None:
    heading(title, "default graph", "best peer", "", "ratio", "its evaluations")
    peers = {peer: excess(results, table[peer]) for peer in contest.CANDIDATES if peer in table}
    for index, (name, own) in enumerate(zip(TARGETS, excess(results, table["Queue + both"]).tolist(), strict=True)):
        best = min(peers, key=lambda peer: float(peers[peer][index]))
        theirs = float(peers[best][index])
        row(name, own, theirs, best, f"{own / theirs:.2f}", f"{results[table[best]]['evaluations'].mean():.0f}")


def difference(results: Results, first: Trial, second: Trial, name: str) -> tuple[float, float]:
    return mean_and_error(results[first][name] - results[second][name])


def verdicts(results: Results) -> None:
    """A claim holds, or is reversed, if the paired difference is beyond two standard errors."""
    better = {"smoothness": 1, "warping error": -1, "jerk": -1, "lost subject": -1}
    heading("The paper's", "claim", *better)
    for where, claim, first, second in contest.CLAIMS:
        cells = []
        for name, sign in better.items():
            mean, error = difference(results, contest.ABLATIONS[first], contest.ABLATIONS[second], name)
            unclear = abs(mean) <= max(2 * error, 1e-6)
            cells.append("no clear effect" if unclear else "**holds**" if sign * mean > 0 else "**reversed**")
        row(where, claim, *cells)


def main() -> None:
    parser = argparse.ArgumentParser("bench quality", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}, all by default; or tune")
    parser.add_argument("--folder", type=Path, default=Path("data/quality"), help="for the results and the plots")
    parser.add_argument("--workers", type=int, default=min(4, os.cpu_count() or 1))
    parser.add_argument("--resume", action="store_true", help="keep the results that the folder has")
    chosen = parser.parse_args()
    if set(parts := chosen.parts or PARTS) - {*PARTS, "tune"}:
        parser.error(f"the parts are {', '.join(PARTS)} and tune")
    chosen.folder.mkdir(parents=True, exist_ok=True)
    if not chosen.resume:
        (chosen.folder / "results.jsonl").unlink(missing_ok=True)
    results = Results(chosen.folder / "results.jsonl")

    if "tune" in parts:
        tune(results, chosen.workers)
    tables = {
        "picture": {f"From a picture, 4 steps at cfg 1, {TEN} frames": contest.PICTURE},
        "headline": {f"shared weights, {TEN} frames": contest.HEADLINE},
        "forty": {f"shared weights, {contest.FORTY} frames": contest.AT_FORTY},
        "history": {f"per_frame weights, {TEN} frames": contest.PER_FRAME, "History Guidance": contest.GUIDANCE},
        "blends": contest.BLENDS,
        "ideas": {"Changed from the default graph": contest.IDEAS},
    }
    for part in filter(parts.__contains__, tables):
        for title, table in tables[part].items():
            results.complete(table.values(), chosen.workers)
            show(results, title, table)
            if part in ("headline", "forty"):
                against_peers(results, "Excess over ground truth", table)
    if {"headline", "forty"} <= set(parts):
        heading("Default graph, the same stories", "40× less 10×")
        long = contest.AT_FORTY["Queue + both"]
        for name in MEASURES:
            row(name, "{:+.3f} ± {:.3f}".format(*difference(results, long, replace(long, frames=TEN), name)))
        charts.contest(results, [contest.HEADLINE, contest.AT_FORTY], chosen.folder / "contest.png")
    if "ablations" in parts:
        results.complete(contest.ABLATIONS.values(), chosen.workers)
        show(results, "Ablation", contest.ABLATIONS, [*PAPERS.values(), "jerk", "lost subject", "motion"])
        verdicts(results)
        charts.alpha(results, chosen.folder / "alpha.png")


if __name__ == "__main__":
    main()
