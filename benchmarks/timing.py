"""Times alternatives side by side, and prints tables."""

import time
from collections.abc import Callable, Sequence

import torch


def best_of(rounds: int, runs: Sequence[Callable[[], object]]) -> list[float]:
    """The shortest time of each, with the runs taking turns so that they meet the same conditions."""
    wait = torch.accelerator.synchronize if torch.accelerator.is_available() else lambda: None
    best = [float("inf")] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            wait()
            began = time.perf_counter()
            run()
            wait()
            best[index] = min(best[index], time.perf_counter() - began)
    return best


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def mean_and_error(values: torch.Tensor) -> tuple[float, float]:
    """The standard error. NaN stands for a video that the measure does not apply to."""
    values = values[~values.isnan()].double()
    return float(values.mean()), float(values.std() / len(values) ** 0.5) if len(values) > 1 else float("nan")
