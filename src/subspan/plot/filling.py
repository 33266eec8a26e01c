"""A column with its gaps filled."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from subspan._parameters import check_count, check_share
from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.plot import canvas
from subspan.plot.study import Study, TooLittleData
from subspan.plot.text import shortened

LENGTH = 168
_GAPPY = 0.3  # The share of gaps at which a stretch shows both the readings and the filling.


class Stretch(NamedTuple):
    """Consecutive rows of a column. ``low`` and ``high`` are NaN where it has a reading."""

    column: int
    rows: Array
    values: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, study: Study, column: int, level: float = 0.9, length: int = LENGTH) -> "Stretch":
        """The stretch whose share of gaps is nearest 30%, with those toward its middle."""
        if study.clock is not None and not study.is_series:
            raise TooLittleData("Many rows share a time, so a column is not one series.")
        cells, table = study.data.cells, np.full((study.rows.size, 1), np.nan)
        own = cells[cells.columns == column]
        Cells(own.rows, 0 * own.columns, own.values, (len(table), 1)).write_into(table)
        values = table[study.order, 0]
        length = min(length, values.size)
        before = np.append(0, np.cumsum(np.isnan(values)))
        starts = np.arange(values.size - length + 1)
        inside, middle = (
            before[starts + length - cut] - before[starts + cut] for cut in (0, length // 4)
        )
        misses = np.abs(inside - _GAPPY * length) + (inside - middle) / 2 + length * (inside == 0)
        # A gross outlier would flatten the rest of the figure.
        gross = cells[study.outliers]
        wild = np.append(0, np.cumsum(np.isin(study.order, gross.rows[gross.columns == column])))
        misses += length * (wild[starts + length] > wild[starts])
        window = slice(start := int(misses.argmin()), start + length)

        rows, values, bounds = study.order[window], values[window], np.full((2, length), np.nan)
        is_gap = np.isnan(values)
        bounds[:, is_gap] = study.filler.predict_interval(rows[is_gap], [column], level)
        values[is_gap] = study.filler.predict_entries(rows[is_gap], [column])
        return cls(column, rows, values, *bounds)

    @property
    def is_gap(self) -> Array:
        return np.asarray(~np.isnan(self.low))


def gappy_columns(study: Study) -> Array:
    """The columns that can be filled and have gaps, most first. Those that are mostly gaps last."""
    missing = np.where(study.model.noise_variance_ > 0, study.missing, 0)
    order = np.argsort(np.where(missing > 0.5, missing, -missing), kind="stable")
    return order[missing[order] > 0]


def series(
    data: Any,
    column: Any = None,
    *,
    level: float = 0.9,
    length: int = LENGTH,
    ax: Axes | None = None,
) -> Axes:
    """Plot a stretch of one column, with its gaps filled and an interval around each.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    column : label, optional
        By default, the one with the most gaps among those that are at least half there.
    level : float
        The share of the missing values that the intervals should hold.
    length : int
        How many rows to show. They are chosen to hold both readings and gaps.
    ax : matplotlib.axes.Axes, optional
    """
    study, level = Study.of(data), check_share("level", level)
    position = np.append(gappy_columns(study), 0)[0] if column is None else study.locate(column)
    if not study.column_counts[position]:
        raise TooLittleData(f"Column {study.column_name(position)!r} has no values.")
    stretch = Stretch.of(study, int(position), level, check_count("length", length, 2))
    return draw_stretch(study, stretch, level, ax=ax)


def draw_stretch(
    study: Study, stretch: Stretch, level: float = 0.9, *, ax: Axes | None = None
) -> Axes:
    ax, places, is_gap = canvas.prepare(ax), study.places(stretch.rows), stretch.is_gap
    readings = np.where(is_gap, np.nan, stretch.values)
    ax.plot(places, readings, ".-", color=canvas.BLUE, linewidth=1.2, ms=2.5, label="read")
    if is_gap.any():
        # The filling and its band reach to the readings on either side of a gap.
        joined = np.convolve(is_gap, np.ones(3))[1:-1] > 0
        line = np.where(joined, stretch.values, np.nan)
        ax.plot(places, line, ".-", color=canvas.ORANGE, linewidth=1.2, ms=2.5, zorder=1.5,
                markevery=is_gap, label="filled")  # fmt: skip
        low, high = (np.where(is_gap, bound, line) for bound in (stretch.low, stretch.high))
        ax.fill_between(places, low, high, color=canvas.ORANGE, alpha=0.27, linewidth=0,
                        label=f"{100 * level:g}% interval")  # fmt: skip
    ax.margins(x=0.01)
    ax.set_ylabel(shortened(study.column_name(stretch.column), 20))
    canvas.rows_along(ax, study)
    canvas.legend(ax)
    return ax
