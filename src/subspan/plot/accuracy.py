"""How well hidden cells are predicted."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from subspan.plot import canvas
from subspan.plot.study import Study
from subspan.plot.text import number


def errors_of(study: Study) -> "pd.Series[float]":
    """Each method's error, largest first, under the name that the figure gives it."""
    names = {
        "mean": "overall mean" if study.has_one_scale else "column means",
        "offsets": "row and column means",
    }
    return study.errors.rename(names).sort_values(ascending=False, kind="stable")


def errors(data: Any, *, ax: Axes | None = None) -> Axes:
    """Compare the root mean squared error on hidden cells with that of simple methods.

    It is in the data's units if all columns share one scale, and otherwise in standard deviations
    of each column. The figures are those of ``model_selection.evaluate``.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    ax : matplotlib.axes.Axes, optional
    """
    study = Study.of(data)
    scores = errors_of(study)
    ax = canvas.prepare(ax, scores.size)
    colours = [canvas.BLUE if name == "subspan" else canvas.GREY for name in scores.index]
    canvas.bars(ax, scores.to_numpy(), [number(score) for score in scores], colours)
    canvas.name_lines(ax, scores.index.tolist(), 0.55)
    ax.set_xlabel("RMSE" if study.has_one_scale else "Scaled RMSE", loc="left")
    return ax


def coverage(data: Any, *, ax: Axes | None = None) -> Axes:
    """Show the share of hidden cells that intervals of 50, 80, 90 and 95% hold.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    ax : matplotlib.axes.Axes, optional
    """
    held = Study.of(data).coverage
    ax, lines = canvas.prepare(ax, held.size), np.arange(held.size)
    ax.barh(lines, 1, 0.68, color=canvas.PALE)
    ax.barh(lines, held, 0.68, color=canvas.BLUE, label="held")
    ax.vlines(held.index, lines - 0.46, lines + 0.46, canvas.ORANGE, linewidth=2, label="promised")
    for line, share in enumerate(held):
        ax.text(1.02, line, f"{share:.1%}", va="center", color=canvas.INK)
    canvas.name_lines(ax, [f"{level:.0%} interval" for level in held.index], 0.5)
    ax.set(xlim=(0, 1.02), xticks=[])
    ax.set_xlabel("Share of hidden cells", loc="left")
    ax.spines["bottom"].set_visible(False)
    canvas.legend(ax)
    return ax
