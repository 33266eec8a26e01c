"""What the model found: the spectrum and the link."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.plot import canvas
from subspan.plot.study import Study, TooLittleData
from subspan.plot.text import shortened

_LEAST_STRENGTH = 0.01
_MOST_DOTS = 300
_MOST_COMPARED = 200
_SAMPLE = 200_000


def spectrum(data: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the leading eigenvalues as multiples of the largest that noise alone would give.

    Those above 1 make up the effective rank. Each column is measured in units of its own noise,
    and through the link if there is one.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    ax : matplotlib.axes.Axes, optional
    """
    study = Study.of(data)
    values, rank = np.maximum(study.strengths, _LEAST_STRENGTH), study.effective_rank
    ax, places = canvas.prepare(ax), np.arange(values.size) + 1
    low, high = min(values.min() / 1.5, 0.4), max(values.max(), 2) ** 1.08 * 1.3
    ax.axhspan(low, 1, color=canvas.PALE, linewidth=0)
    ax.axhline(1, color=canvas.GREY, linewidth=1)
    size = 5.5 if values.size <= 30 else 3
    ax.plot(places[:rank], values[:rank], "o", color=canvas.BLUE, ms=size, label="stands out")
    ax.plot(places[rank:], values[rank:], "o", color=canvas.GREY, ms=size, label="may be noise")
    ax.set(yscale="log", ylim=(low, high), xlim=(0.3, values.size + 0.7))
    ax.set(xlabel="Component", ylabel="Strength over noise")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 200 else (1,), numticks=8))
    ax.yaxis.set_major_formatter(lambda y, _: f"{y:,g}" if y < 1e6 else f"1e{np.log10(y):.0f}")
    ax.yaxis.set_minor_locator(NullLocator())
    canvas.count_along(ax.xaxis, 7)
    canvas.legend(ax)
    return ax


class Curve(NamedTuple):
    """The link of a column, or of them all, over the range that holds 99% of its cells."""

    column: int | None
    indices: Array
    values: Array

    @classmethod
    def of(cls, study: Study, column: int | None) -> "Curve":
        cells = study.split.shown.cells
        own = cells if column is None else cells[cells.columns == column]
        return cls._over(study, _sample(own, _SAMPLE), column)

    @classmethod
    def _over(cls, study: Study, cells: Cells, column: int | None) -> "Curve":
        low, high = np.quantile(study.index(cells.rows, cells.columns), [0.005, 0.995])
        index = np.linspace(low, high, 101)
        return cls(column, index, study.model.link_(index, cells.columns[:1]))

    @classmethod
    def most_bent(cls, study: Study) -> "Curve":
        """The one link that the columns share, or else the least straight of a full column."""
        if study.has_one_link:
            return cls.of(study, None)
        cells = study.split.shown.cells
        counts = count_cells(cells.columns, cells.shape[1]) * (study.model.noise_variance_ > 0)
        fullest = np.argsort(-counts, kind="stable")[:_MOST_COMPARED]
        fullest = fullest[counts[fullest] >= counts.max() / 2]  # A rare column's curve is unsure.
        cells = _sample(cells[np.isin(cells.columns, fullest)], _SAMPLE)
        curves = (cls._over(study, cells[cells.columns == j], int(j)) for j in fullest)
        return cls.of(study, max(curves, key=lambda curve: curve.bend).column)

    @property
    def bend(self) -> float:
        """The greatest distance from the chord, as a share of the rise."""
        chord = np.linspace(self.values[0], self.values[-1], self.values.size)
        return float(np.abs(self.values - chord).max() / (np.ptp(self.values) or np.inf))


def _sample(cells: Cells, most: int) -> Cells:
    if len(cells) <= most:
        return cells
    return cells[np.random.default_rng(0).choice(len(cells), most, replace=False)]


def link(data: Any, column: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the learnt link from the low-rank index to values, over cells that the fit did not see.

    With no link, the line is straight and the index is the estimate itself.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    column : label, optional
        By default, all columns if they share a link, and otherwise the one whose link bends most.
    ax : matplotlib.axes.Axes, optional
    """
    study = Study.of(data)
    if column is not None and not study.model.noise_variance_[study.locate(column)] > 0:
        raise TooLittleData(f"Column {column!r} has no values that vary.")
    curve = Curve.most_bent(study) if column is None else Curve.of(study, study.locate(column))
    ax, cells = canvas.prepare(ax), study.split.hidden.cells
    wanted = study.model.is_known(cells.rows, cells.columns)
    cells = cells[wanted if curve.column is None else wanted & (cells.columns == curve.column)]
    cells = _sample(cells, _MOST_DOTS)
    index = study.index(cells.rows, cells.columns)
    ax.plot(index, cells.values, "o", color=canvas.GREY, ms=3, mew=0, label="hidden cells")
    ax.plot(curve.indices, curve.values, color=canvas.BLUE, linewidth=2, label="link")
    name = "Value" if curve.column is None else shortened(study.column_name(curve.column), 24)
    ax.set(xlabel="Low-rank index" if study.model.has_link_ else "Estimate", ylabel=name)
    canvas.legend(ax)
    return ax
