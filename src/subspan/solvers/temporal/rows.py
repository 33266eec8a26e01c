"""The solver's cells among the user's rows and times, where an empty row has its place too."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.observations.times import Times
from subspan.solvers.outcome import Solution
from subspan.solvers.temporal.grid import bridge

_FEWEST_TIMES = 5
_FEWEST_IF_THIN, _THIN = 12, 4  # Times, if some series has fewer readings than the second.
_FEW_CELLS = 200
_LIKELY = 1.0  # Standard errors. One table in six with no memory gets so far.
_MOST_GAPS_PER_CELL = 20
_MOST_CELLS = 60_000_000
_MOST_SERIES = 10_000

# The estimates at some rows and columns of the model that ignores time; NaN in an empty row.
Static = Callable[[Array, Array], Array]


class Timing(NamedTuple):
    """The times of all the user's rows, and which of those rows the solver has."""

    times: Times
    rows: Array

    def spread(self, cells: Cells) -> Cells:
        """The solver's cells on the user's rows."""
        rows = self.rows.astype(np.int32)[cells.rows]
        return replace(cells, rows=rows, shape=(self.times.elapsed.size, cells.shape[1]))

    def static(self, solution: Solution) -> Static:
        slots = np.full(self.times.elapsed.size, len(solution.factors.left) - 1, np.int32)
        slots[self.rows] = np.arange(self.rows.size)
        is_empty = np.append(np.diff(solution.pattern.indptr) == 0, True)

        def values(rows: Array, columns: Array) -> Array:
            index = solution.factors.at(slots[rows], columns.astype(np.int32))
            index = index if solution.link is None else solution.link(index, columns)
            return np.where(is_empty[slots[rows]], np.nan, index)

        return values


class Series(NamedTuple):
    """The rows that have a time, earliest first, as a series for each column with NaN gaps."""

    values: Array
    rows: Array
    times: Times

    @staticmethod
    def can_hold(cells: Cells, times: Times) -> bool:
        """Whether two rows have a time, and the table is not too large or too empty to lay out."""
        n, m = cells.shape
        most = min(_MOST_CELLS, max(_MOST_GAPS_PER_CELL * len(cells), _MOST_CELLS // 60))
        return bool(np.isfinite(times.elapsed).sum() >= 2) and n * m <= most and m <= _MOST_SERIES

    @classmethod
    def of(cls, cells: Cells, times: Times) -> Self | None:
        if not cls.can_hold(cells, times):
            return None
        rows = times.in_order()
        table = np.full(cells.shape[::-1], np.nan)
        cells.transposed().write_into(table)
        return cls(table.take(rows, axis=1), rows, times.take(rows))

    def remembers(self) -> bool:
        """Whether there is enough to learn from, and successive readings are correlated.

        That must be clear, unless there are too few cells for anything to be. Readings in time
        usually persist, so it is then enough that they seem to.
        """
        is_thin = (~np.isnan(self.values)).sum(axis=1).min() < _THIN
        fewest = _FEWEST_IF_THIN if is_thin else _FEWEST_TIMES
        if min(np.unique(self.times.elapsed).size, self.n_cells - 1) < fewest:
            return False
        counts, correlations = self._correlations()
        scores, m = np.sqrt(counts) * correlations, counts.size
        is_likely = self.n_cells < _FEW_CELLS and scores.sum() + (
            counts**-0.5
        ).sum() > _LIKELY * np.sqrt(m)
        return bool(is_likely or scores @ scores > m + 3 * np.sqrt(2 * m))

    @property
    def n_cells(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))

    def _correlations(self) -> Array:
        """Of each series that varies: its count of readings, and that of one with the next."""
        found = []
        for values in self.values:
            readings = values[~np.isnan(values)]
            if readings.size > 2 and (readings := readings - readings.mean()).any():
                found.append((readings.size, readings[1:] @ readings[:-1] / (readings @ readings)))
        return np.reshape(found, (-1, 2)).T

    def interpolated(self, n_rows: int) -> Array:
        """The table by straight lines in time; NaN in a row with no time, or an empty column."""
        table = np.full((n_rows, len(self.values)), np.nan)
        table[self.rows] = bridge(self.values, self.times.elapsed, np.nan).T
        return table


def has_memory(cells: Cells, times: Times) -> bool:
    """Whether a fit would try these times."""
    series = Series.of(cells, times)
    return series is not None and series.remembers()
