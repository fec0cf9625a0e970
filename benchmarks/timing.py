"""Times alternatives side by side, and prints tables."""

import time
from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def best_of(rounds: int, runs: Sequence[Callable[[], object]]) -> list[float]:
    """The shortest time of each, with the runs taking turns so that they meet the same conditions."""
    wait = torch.accelerator.synchronize if torch.accelerator.is_available() else lambda: None
    # One CPU thread's own time is not disturbed by other programs.
    clock = time.process_time if DEVICE.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter
    best = [float("inf")] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            wait()
            began = clock()
            run()
            wait()
            best[index] = min(best[index], clock() - began)
    return best


def peak(run: Callable[[], object], tensors: list[Tensor]) -> int:
    """Bytes held at the worst moment, with q, k and v."""
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        added = torch.cuda.max_memory_allocated() - before
    else:
        with torch.profiler.profile(profile_memory=True) as profile:
            run()
        events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        added = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
    return added + sum(x.nbytes for x in tensors)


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
