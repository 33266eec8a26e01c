"""Where the gaps are."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.dates import date2num
from matplotlib.patches import Patch

from subspan._typing import Array
from subspan.plot import canvas
from subspan.plot.study import Study
from subspan.plot.text import dates, percent

MOST_NAMED = 40
_MOST_BINS = 200
_SORTED_BINS = 100
_NO_ROWS = "#9aa5b1"


class Bins(NamedTuple):
    """The bin of each row or column, or -1 if it is left out, and the span that the bins cover."""

    of: Array
    n: int
    span: tuple[float, float]

    @classmethod
    def even(cls, steps: Array, most: int, start: float = 1, step: float = 1) -> "Bins":
        """Each bin has the same number of whole steps, so that regular rows make no stripes."""
        size = -(-(int(steps.max()) + 1) // most)
        count = int(steps.max()) // size + 1
        return cls(steps // size, count, (start - step / 2, start + step * (count * size - 0.5)))

    @classmethod
    def busiest_first(cls, counts: Array) -> "Bins":
        return cls.even(np.argsort(np.argsort(-counts, kind="stable")), _SORTED_BINS)

    @classmethod
    def in_time(cls, clock: Array, most: int) -> "Bins":
        start, step = np.nanmin(clock), usual_step(clock)
        steps = np.nan_to_num(np.round((clock - start) / step), nan=-1).astype(np.int64)
        return cls.even(steps, most, start, step)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.of[self.of >= 0], minlength=self.n)


def usual_step(clock: Array) -> float:
    """The median interval between distinct times."""
    return float(np.median(np.diff(np.unique(clock[~np.isnan(clock)]))))


def n_lines(study: Study) -> int:
    """How many lines of text high the figure should be."""
    return study.columns.size if _is_named(study) else 14


def _is_named(study: Study) -> bool:
    return study.columns.size <= MOST_NAMED and not study.is_unordered


def gaps(data: Any, *, ax: Axes | None = None) -> Axes:
    """Map the gaps, with a line for each column and the rows from left to right.

    Rows are in the order of their times, if they have any. A list with no times is sorted with
    its busiest rows and columns first. Nothing is fitted, and no dense matrix is formed.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    ax : matplotlib.axes.Axes, optional
    """
    study = Study.of(data)
    clock = study.clock
    ax, (n, m), (rows, columns) = canvas.prepare(ax, n_lines(study)), study.data.shape, study.seen
    if study.is_unordered:
        across, down = (Bins.busiest_first(x) for x in (study.row_counts, study.column_counts))
    else:
        most = 3 * canvas.letters(ax, 1)  # Each is then wider than a pixel.
        across = Bins.even(np.arange(n), most) if clock is None else Bins.in_time(clock, most)
        down = Bins.even(np.arange(m), _MOST_BINS, start=int(not _is_named(study)))
    keys = down.of[columns] * (across.n + 1) + across.of[rows] + 1
    counts = np.bincount(keys, minlength=down.n * (across.n + 1)).reshape(down.n, -1)
    cells = np.outer(down.sizes, across.sizes)
    present = counts[:, 1:] / np.where(cells, cells, np.nan)

    span = across.span if clock is None else date2num(dates(np.array(across.span)))  # type: ignore[no-untyped-call]
    extent = span[0], span[1], down.span[1], down.span[0]
    if study.is_unordered:
        _shade(ax, present, extent, canvas.BLUE, float(present.max()), "present")
        ax.set(xlim=(0.5, n + 0.5), ylim=(m + 0.5, 0.5))
    else:
        _shade(ax, 1 - present, extent, canvas.ORANGE, 1, "missing")
        ax.set_ylim(down.span[0] + m, down.span[0])
    canvas.rows_along(ax, study)
    if _is_named(study):
        _name_columns(ax, study)
    else:
        canvas.count_along(ax.yaxis, 5)
        ax.set_ylabel("Column")
    if study.is_unordered:
        ax.set(xlabel="Rows, busiest first", ylabel="Columns, busiest first")
    return ax


def _shade(ax: Axes, shares: Array, extent: Any, colour: str, top: float, what: str) -> None:
    """The square root keeps a few cells among many visible."""
    shades = LinearSegmentedColormap.from_list(what, ["#f2f5f8", colour]).with_extremes(
        bad=_NO_ROWS
    )
    norm = PowerNorm(0.5, 0, top)
    ax.imshow(shares, shades, norm, aspect="auto", interpolation="none", extent=extent,
              origin="upper")  # fmt: skip
    is_mixed = ((shares > 0) & (shares < 1)).any()
    levels = (0, top / 10, top) if is_mixed else (0, 1)
    labels = [*map(percent, levels[:-1]), f"{percent(levels[-1])} {what}"]
    if not is_mixed:
        labels = ["value", "gap"][:: 1 if what == "missing" else -1]
    keys = [
        Patch(facecolor=shades(norm(level)), edgecolor=canvas.GREY, linewidth=0.5, label=label)
        for level, label in zip(levels, labels, strict=True)
    ]
    canvas.legend(ax, keys + [Patch(color=_NO_ROWS, label="no rows")] * int(np.isnan(shares).any()))


def _name_columns(ax: Axes, study: Study) -> None:
    """Names on the left, and the share that is missing on the right."""
    m = study.columns.size
    canvas.name_lines(ax, [study.column_name(j) for j in range(m)])
    ax.hlines(np.arange(m - 1) + 0.5, 0, 1, "white", transform=ax.get_yaxis_transform(), lw=1.5)
    for j, share in enumerate(study.missing):
        ax.annotate(percent(share), (1, j), (4, 0), xycoords=ax.get_yaxis_transform(),
                    textcoords="offset points", va="center", color=canvas.INK)  # fmt: skip
