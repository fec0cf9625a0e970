"""The plots of the ground-truth benchmark."""

from pathlib import Path

from matplotlib.figure import Figure

from ..tiara.metrics.plots import COLOURS
from .contest import ABLATIONS, ALPHAS, CANDIDATES, TARGETS
from .timing import mean_and_error
from .trials import Results, Trial


def contest(results: Results, tables: list[dict[str, Trial]], path: Path) -> None:
    names = [*CANDIDATES, "Queue + both"]
    figure = Figure((11, 4.6), 90, layout="constrained")
    for table, line in zip(tables, figure.subplots(len(tables), len(TARGETS), sharey=True, sharex="col"), strict=True):
        for measure, axes in zip(TARGETS, line, strict=True):
            found = [mean_and_error(results[table[name]][measure]) if name in table else (0, 0) for name in names]
            means, errors = zip(*found, strict=True)
            for place in (place for place, name in enumerate(names) if name not in table):
                axes.text(0, place, " not run", va="center", size=9)
            axes.barh([*CANDIDATES, "our default graph"], means, xerr=errors, color=["0.7"] * 4 + [COLOURS[0]])
            axes.axvline(results[table["ground truth"]][measure].nanmean(), color=COLOURS[1], linestyle="--")
            axes.set_title(f"{measure}, {table['ground truth'].frames} frames", size=10)
    axes.invert_yaxis()
    figure.supxlabel("Lower is better. Whiskers are standard errors; the dashed line is ground truth.", size=10)
    figure.savefig(path)


def alpha(results: Results, path: Path) -> None:
    trials = [ABLATIONS.get(f"+ TiARA, alpha {value}", ABLATIONS["+ TiARA"]) for value in ALPHAS]
    figure = Figure((11, 2.5), 90, layout="constrained")
    for measure, axes in zip(("smoothness", "jerk", "lost subject", "motion"), figure.subplots(1, 4), strict=True):
        axes.errorbar(ALPHAS, *zip(*(mean_and_error(results[trial][measure]) for trial in trials), strict=True))
        axes.axhline(results[ABLATIONS["PromptBlend"]][measure].mean(), color="0.5", linestyle="--")
        axes.set(title=measure, xlabel="alpha (dashed: no TiARA)")
    figure.savefig(path)
