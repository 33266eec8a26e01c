"""Times at which sensors are at rest, such as a solar farm's nights.

Readings at rest hardly vary, so many of them would make all the others pass for outliers.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows, count_cells
from subspan.linalg.quantiles import group_quantiles, group_steps
from subspan.linalg.threads import Threads
from subspan.solvers.robust.factors import fit_factors
from subspan.solvers.robust.units import Units

_SHARE = 0.25  # Of the rows. So many idle ones do no harm, and are enough to remain a pattern.
_LEVELS = np.linspace(0, 1, 41)
_AT_REST = 0.05  # Of the distance from its resting level that a column exceeds a tenth of the time.
_LEAST_CELLS = 30
_LEAST_BUSY = 0.15  # Of a column. Fewer values far from its level may just be its outliers.
_JUMP = 5.0  # In reaches. Columns jump from their levels if few values lie nearer than this.
_SAMPLE_CELLS, _SAMPLE_ROWS = 50_000, 200


class Idle(NamedTuple):
    """Masks of the ``columns`` that rest together, and of the ``rows`` in which they do.

    Those rows are ``stirred`` in which a few of the columns do not.
    """

    rows: Array
    columns: Array
    stirred: Array

    @classmethod
    def of(cls, cells: Cells, threads: Threads) -> Self:
        """Columns that often rest, if their busy rows look like signal. Else any rows of zeros."""
        sample = _some_rows(cells)
        levels = _RestingLevels.of(sample)
        if levels.columns.any() and _is_signal(sample, levels, threads):
            rows, moving = levels.idle_rows(cells)
            return cls(rows, levels.columns, rows & (moving > 0))
        n, m = cells.shape
        return cls(_rows_of_zeros(cells), np.ones(m, bool), np.zeros(n, bool))

    def among(self, cells: CompressedRows) -> Array:
        """Which of the cells are idle."""
        return np.asarray(np.repeat(self.rows, cells.counts) & self.columns[cells.indices])

    def thinned(self, cells: Cells) -> Array:
        """A mask of the cells that leaves a quarter of the rows idle, and loses no column."""
        if not (n_idle := self.rows.sum()):
            return np.ones(len(cells), bool)
        n, m = cells.shape
        n_busy = np.count_nonzero(count_cells(cells.rows, n)) - n_idle
        share = min(_SHARE / (1 - _SHARE) * n_busy / n_idle, 1)
        is_spared = np.diff(np.ceil(share * np.cumsum(self.rows)), prepend=0) > 0
        kept = (~self.rows | is_spared)[cells.rows] | ~self.columns[cells.columns]
        return np.asarray(kept | (count_cells(cells.columns[kept], m) == 0)[cells.columns])


class _RestingLevels(NamedTuple):
    """``columns`` marks those with over a third of their values within ``reaches`` of a level."""

    levels: Array
    reaches: Array
    columns: Array

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """A level is the middle of the densest quarter. A coarse scale has no rest, only a mode."""
        lines, span = cells.transposed().by_row(), round(_SHARE * (_LEVELS.size - 1))
        quantiles = group_quantiles(lines.indptr, lines.values, _LEVELS.tolist())
        densest = (quantiles[span:] - quantiles[:-span]).argmin(axis=0)
        levels = quantiles[densest + span // 2, np.arange(densest.size)]
        distances = np.abs(quantiles - levels)
        reaches = _AT_REST * np.quantile(distances, 0.9, axis=0)
        often = (3 * (distances <= reaches).mean(axis=0) > 1) & (lines.counts >= _LEAST_CELLS)
        often &= (distances > _JUMP * reaches).mean(axis=0) > _LEAST_BUSY
        if often.any():
            often &= reaches > group_steps(lines.indptr, lines.values)
        return cls(levels, reaches, often)

    def distances(self, cells: Cells) -> Cells:
        """The cells of the columns that rest, in reaches from their levels."""
        own = cells[self.columns[cells.columns]]
        sizes = np.abs(own.values - self.levels[own.columns]) / self.reaches[own.columns]
        return replace(own, values=sizes)

    def idle_rows(self, cells: Cells) -> tuple[Array, Array]:
        """The rows in which over two in three of the columns rest, and how many do not in each."""
        own, n = self.distances(cells), cells.shape[0]
        moving = count_cells(own.rows[own.values > 1], n)
        return 3 * moving < count_cells(own.rows, n), moving


def _is_signal(cells: Cells, levels: _RestingLevels, threads: Threads) -> bool:
    """Whether the values that are not at rest are unlike outliers.

    They must fill the same rows, vary widely, and follow factors. If they jump from the levels,
    they may only be in other units. Then several columns must do so, and rest without a pattern.
    """
    (idle, moving), own = levels.idle_rows(cells), levels.distances(cells)
    if idle.mean() <= _SHARE or 2 * moving[idle].sum() >= moving[~idle].sum():
        return False
    busy, chosen = cells[~idle[cells.rows]], levels.columns
    if np.median(Units.of(busy).spreads[chosen] / levels.reaches[chosen]) < 1:
        return False
    jumps = np.quantile(own.values[own.values > 1], 0.1) > _JUMP
    if jumps and (chosen.sum() < 3 or _has_pattern(cells[idle[cells.rows]], chosen, threads)):
        return False
    return _has_pattern(busy, chosen, threads)


def _has_pattern(cells: Cells, columns: Array, threads: Threads) -> bool:
    """Whether factors explain most of the typical one of some columns."""
    units, rng = Units.of(cells), np.random.default_rng(0)
    fit = fit_factors(units.standardise(cells.by_row()), units, None, 0.1, 1, rng, threads).columns
    return bool(np.median((fit.noise / fit.marginal().noise)[columns]) < 0.5)


def _rows_of_zeros(cells: Cells) -> Array:
    """None, if the other rows are mostly zeros too, as with rare events."""
    (n, m), is_zero = cells.shape, cells.values == 0
    if not is_zero.any():
        return np.zeros(n, bool)
    counts = count_cells(cells.rows, n)
    found = (count_cells(cells.rows[is_zero], n) == counts) & (counts > max(m / 2, 1))
    others = is_zero[~found[cells.rows]]
    return np.asarray(found & (2 * others.sum() <= others.size > 0))


def _some_rows(cells: Cells) -> Cells:
    """At random, as a stride could keep step with the days."""
    n, m = cells.shape
    chosen = np.random.default_rng(0).random(n) < max(_SAMPLE_CELLS / len(cells), _SAMPLE_ROWS / n)
    chosen[cells.rows[0]] = True
    kept = cells[chosen[cells.rows]]
    rows = np.cumsum(count_cells(kept.rows, n) > 0, dtype=np.int32) - 1
    return replace(kept, rows=rows[kept.rows], shape=(int(rows[-1]) + 1, m))
