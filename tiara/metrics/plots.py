"""Pictures of measures and of attention. Figures are made without pyplot, which other packs share."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import Tensor

from .measure import Report
from .spectrum import WINDOW

COLOURS = ("#0072b2", "#d55e00")  # told apart with any colour vision
DECIBELS = (-80, -20)


def _image(figure: Figure) -> Tensor:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return torch.from_numpy(np.array(canvas.buffer_rgba())[None, ..., :3]) / 255


def over_time(clips: Sequence[tuple[str, Report]]) -> Tensor:
    """A column for each clip. A row shares its scale."""
    names = list(dict.fromkeys(name for _, report in clips for name in report.means))
    figure = Figure((max(8, 5.5 * len(clips)), 1.25 * len(names) + 2.6), 100, layout="constrained")
    rows = figure.subplots(
        len(names) + 1, len(clips), sharex="col", sharey="row", squeeze=False, height_ratios=[1] * len(names) + [2]
    )
    for column, colour, (title, report) in zip(rows.T, COLOURS, clips, strict=False):
        column[0].set_title(title, loc="right", color=colour, weight="bold", parse_math=False)
        for axes, name in zip(column, names, strict=False):
            if values := report.series.get(name):
                axes.plot(np.linspace(1, report.frames - 1, len(values)), values, color=colour, linewidth=1)
                label = name.replace("_", " ") + " (stand-in)" * (name in report.stand_ins)
                axes.set_title(f"{label}: {report.means[name]:.4g}", loc="left", size=9)
                axes.ticklabel_format(useOffset=False)
        margin = WINDOW / 2 if report.frames > WINDOW else 0
        span = (margin, report.frames - margin, 0, 0.5)
        shown = column[-1].imshow(report.spectrum, "magma", origin="lower", aspect="auto", extent=span, clim=DECIBELS)
        column[-1].set_title("time-frequency map: upright streaks are sudden changes", loc="left", size=9)
        column[-1].set(xlabel="frame", xlim=(0, report.frames))
    rows[-1, 0].set_ylabel("cycles per frame")
    figure.colorbar(shown, ax=rows[-1], label="dB")
    return _image(figure)


def attention(title: str, maps: Sequence[Tensor], intensities: Sequence[Tensor]) -> Tensor:
    """Each pair is without TiARA and with it."""
    figure = Figure((9, 7.6), 100, layout="constrained")
    figure.suptitle(title)
    rows, top = figure.subplots(2, 2), float(max(each.max() for each in maps))
    for column, name, weights, intensity in zip(rows.T, ("without", "with"), maps, intensities, strict=True):
        shown = column[0].imshow(weights.numpy(), vmin=0, vmax=top)
        column[0].set_title(f"Attention {name} TiARA: {weights.diagonal().mean():.0%} on the diagonal", size=10)
        column[0].set(xlabel="latent frame attended to", ylabel="latent frame")
        moving = column[1].imshow(intensity.numpy(), "magma", vmin=0, vmax=float(max(x.max() for x in intensities)))
        column[1].set_title(f"Motion intensity {name} TiARA: mean {intensity.mean():.2f}", size=10)
        column[1].set(xticks=[], yticks=[])
    figure.colorbar(shown, ax=rows[0])
    figure.colorbar(moving, ax=rows[1])
    return _image(figure)
