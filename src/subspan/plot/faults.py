"""Where the suspicious values are."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from subspan.plot import canvas
from subspan.plot.study import Study

MOST_COLUMNS = 15
_MOST_MARKS = 300
_COLOURS = {"stuck": "#7b4fa3", "drifting": canvas.BLUE, "noisy": "#1b8a6b"}


def worst_columns(found: pd.DataFrame) -> list[int]:
    """The columns with the most cells in findings, most first."""
    sizes = found[found["kind"] != "row"].groupby("column", sort=False)["n_cells"].sum()
    return sizes.sort_values(ascending=False, kind="stable").index[:MOST_COLUMNS].tolist()


def n_lines(study: Study) -> int:
    found = study.findings
    return len(worst_columns(found)) + bool((found["kind"] == "row").any())


def anomalies(data: Any, *, ax: Axes | None = None) -> Axes:
    """Mark the findings of ``find_anomalies`` along the rows, in the 15 columns with the most.

    A bar is a stretch in which a column is stuck, drifting or noisy, and a dot is a single cell.
    Rows that are wrong as a whole have a line of their own. Of each kind, the 300 worst are drawn.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    ax : matplotlib.axes.Axes, optional
    """
    study = Study.of(data)
    ax, found = canvas.prepare(ax, n_lines(study)), study.findings
    if found.empty:
        ax.text(
            0.5, 0.5, "Nothing looks wrong", ha="center", color=canvas.INK, transform=ax.transAxes
        )
        ax.set_axis_off()
        return ax
    columns, is_row = worst_columns(found), found["kind"] == "row"
    lines = pd.Index(columns).get_indexer(pd.Index(found["column"]))
    found = found.assign(line=np.where(is_row, len(columns), lines))
    found = found[found["line"] >= 0].groupby("kind").head(_MOST_MARKS)
    names = [*map(study.column_name, columns), *["whole row"] * int(is_row.any())]

    ends = study.places(study.order[[0, -1]])
    ax.hlines(np.arange(len(names)), ends[0], ends[1], canvas.PALE, linewidth=1, zorder=0)
    keys = []
    for fault, colour in _COLOURS.items():
        if len(some := found[found["fault"] == fault]):
            first, last = (study.places(some[end].to_numpy()) for end in ("first_row", "last_row"))
            ax.hlines(some["line"], first, last, colour, linewidth=6, capstyle="projecting")
            keys.append(
                Line2D([], [], color=colour, linewidth=6, solid_capstyle="butt", label=fault)
            )
    for kind, marker, colour in ("cell", "o", canvas.ORANGE), ("row", "|", canvas.INK):
        if len(some := found[found["kind"] == kind]):
            places, size = study.places(some["row"].to_numpy()), 4 if kind == "cell" else 9
            keys += ax.plot(places, some["line"], marker, color=colour, ms=size, label=kind)
    ax.margins(x=0.015)
    canvas.rows_along(ax, study)
    canvas.name_lines(ax, names)
    canvas.legend(ax, keys)
    return ax
