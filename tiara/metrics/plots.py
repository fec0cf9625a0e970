"""Pictures of measures and of attention. Figures are made without pyplot, which other packs share."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.text import Text
from torch import Tensor

from .lettering import families_for
from .measure import READINGS, Report
from .spectrum import WINDOW

COLOURS = ("#0072b2", "#d55e00")  # told apart with any colour vision
DECIBELS = (-80, -20)
SHARES = {"1/16": 1 / 16, "1/4": 1 / 4, "1": 1, "4": 4, "16": 16}  # of attention, as multiples of an even share
COLUMN, TITLE_WIDTH = 5.5, 430  # inches; pixels


def _image(figure: Figure) -> Tensor:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return torch.from_numpy(np.array(canvas.buffer_rgba())[None, ..., :3]) / 255


def _wrapped(label: Text, title: str) -> str:
    """At most two lines. They are measured, since letters differ in width."""

    def fits(line: str) -> bool:
        label.set_text(line)
        return label.get_window_extent().width <= TITLE_WIDTH

    def opening(text: str, mark: str = "") -> str:
        """As much as fits a line, in whole words where that wastes little."""
        if fits(text):
            return text
        count = bisect_left(range(1, len(text)), True, key=lambda stop: not fits(text[:stop] + mark))
        space = text.rfind(" ", count // 2, count + 1)
        return text[: space if space > 0 else count] + mark

    title = " ".join(title.split())[:300]
    first = opening(title)
    return f"{first}\n{opening(title[len(first) :].strip(), '…')}".strip()


def _heading(axes: Axes, title: str, report: Report, colour: str) -> None:
    """Above the first score, on lines of its own."""
    place: dict[str, Any] = {
        "xycoords": "axes fraction",
        "textcoords": "offset points",
        "va": "bottom",
        "color": colour,
    }
    axes.annotate(f"{report.size[0]} × {report.size[1]}, {report.frames} frames", (0, 1), (0, 20), size=9, **place)
    label = axes.annotate("", (0, 1), (0, 33), size=12, family=families_for(title), parse_math=False, **place)
    label.set_text(_wrapped(label, title))


def over_time_figure(clips: Sequence[tuple[str, Report]]) -> Figure:
    """A column for each clip. A row shares its scale."""
    names = list(dict.fromkeys(name for _, report in clips for name in report.means))
    figure = Figure((max(8, COLUMN * len(clips)), 1.25 * len(names) + 3.2), 100, layout="constrained")
    rows = figure.subplots(
        len(names) + 1, len(clips), sharex="col", sharey="row", squeeze=False, height_ratios=[1] * len(names) + [2]
    )
    for column, colour, (title, report) in zip(rows.T, COLOURS, clips, strict=False):
        _heading(column[0], title, report, colour)
        for axes, name in zip(column, names, strict=False):
            if values := report.series.get(name):
                axes.plot(np.linspace(1, report.frames - 1, len(values)), values, color=colour, linewidth=1)
                label = name.replace("_", " ") + " (stand-in)" * (name in report.stand_ins)
                axes.set_title(f"{label}: {report.means[name]:.4g}", loc="left", size=9)
                axes.set_title(READINGS.get(name, "higher is better"), loc="right", size=8, color="dimgrey")
                axes.ticklabel_format(useOffset=False)
        margin = WINDOW / 2 if report.frames > WINDOW else 0
        span = (margin, report.frames - margin, 0, 0.5)
        shown = column[-1].imshow(report.spectrum, "magma", origin="lower", aspect="auto", extent=span, clim=DECIBELS)
        column[-1].set_title("time-frequency map: upright streaks are sudden changes", loc="left", size=9)
        column[-1].set(xlabel="frame", xlim=(0, report.frames))
    rows[-1, 0].set_ylabel("cycles per frame")
    figure.colorbar(shown, ax=rows[-1], label="dB")
    return figure


def over_time(clips: Sequence[tuple[str, Report]]) -> Tensor:
    return _image(over_time_figure(clips))


def attention(title: str, maps: Sequence[Tensor], intensities: Sequence[Tensor]) -> Tensor:
    """Each pair is without TiARA and with it. The scales are fixed, so that runs can be compared."""
    figure = Figure((9, 7.6), 100, layout="constrained")
    figure.suptitle(title)
    rows, scale = figure.subplots(2, 2), LogNorm(min(SHARES.values()), max(SHARES.values()), clip=True)
    for column, name, weights, intensity in zip(rows.T, ("without", "with"), maps, intensities, strict=True):
        shown = column[0].imshow(weights.numpy() * len(weights), norm=scale)
        column[0].set_title(f"Attention {name} TiARA: {weights.diagonal().mean():.0%} on the diagonal", size=10)
        column[0].set(xlabel="latent frame attended to", ylabel="latent frame")
        moving = column[1].imshow(intensity.numpy(), "magma", vmin=0, vmax=1)
        column[1].set_title(f"Motion intensity {name} TiARA: mean {intensity.mean():.2f}", size=10)
        column[1].set(xticks=[], yticks=[])
    bar = figure.colorbar(shown, ax=rows[0], label="times an even share")
    bar.set_ticks(list(SHARES.values()), labels=list(SHARES))
    bar.minorticks_off()
    figure.colorbar(moving, ax=rows[1])
    return _image(figure)
