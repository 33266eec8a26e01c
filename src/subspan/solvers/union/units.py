"""The map from the user's cells to rows of size 1 in columns of like size."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.blocks import blocks
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.scaling import Summary
from subspan.solvers.limits import LEAST_NOISE
from subspan.solvers.union.rows import CompleteRows, Rows, as_rows

_CELLS = 2**15  # Worked on at once.
_FAR = 100.0  # In standard deviations: a column this far from zero is measured from its mean.
_GROSS = 100.0  # Times a column's geometric mean: larger values count as this for its scale.


class Standardised(NamedTuple):
    """The rows that have a direction, their positions among all rows, and their former sizes."""

    rows: Rows
    positions: Array
    sizes: Array
    is_empty: Array


class Units(NamedTuple):
    """``value = origin + scale * standardised``. Columns of scale 0 are constant, and left out.

    Subspaces pass through the origin, so unlike a mean it stays at zero unless the column is far
    from there. ``means`` fill the rows that have no cells, and are NaN in an empty column.
    """

    origins: Array
    scales: Array
    means: Array

    @classmethod
    def of(cls, cells: Cells) -> Self:
        summary, m = Summary.of(cells), cells.shape[1]
        is_near = np.abs(summary.means) < _FAR * np.sqrt(summary.variances)
        origins = np.where(is_near, 0, summary.means)

        def sums(function: Callable[[Array, Array], Array]) -> Array:
            """By column, of a function of the cells that are off the origin and their columns."""
            total = np.zeros(m)
            for part in blocks(len(cells), max(_CELLS, 4 * m)):
                columns = cells.columns[part].astype(np.intp)
                sizes = np.abs(cells.values[part] - origins[columns])
                if not sizes.all():
                    sizes, columns = sizes[sizes > 0], columns[sizes > 0]
                total += np.bincount(columns, function(sizes, columns), m)
            return total

        counts = np.maximum(sums(lambda sizes, _: np.ones(sizes.size)), 1)
        typical = np.exp(sums(lambda sizes, _: np.log(sizes)) / counts)
        squares = sums(lambda sizes, columns: np.minimum(sizes / typical[columns], _GROSS) ** 2)
        return cls(origins, typical * np.sqrt(squares / counts), summary.means)

    @property
    def used(self) -> Array:
        return np.flatnonzero(self.scales)

    def rescaled(self, factors: Array) -> Self:
        """With the scales of the columns in use multiplied by these factors."""
        scales = self.scales.copy()
        scales[self.used] *= factors
        return self._replace(scales=scales)

    def standardise(self, cells: Cells) -> Standardised:
        rows, positions = self._rows(cells)
        sizes = np.sqrt(rows.squares / rows.counts)
        is_empty = count_cells(cells.rows, cells.shape[0]) == 0
        return Standardised(
            rows.scaled(1 / sizes, np.ones(rows.shape[1])), positions, sizes, is_empty
        )

    def _rows(self, cells: Cells) -> tuple[Rows, Array]:
        """The rows that have a direction, in the new units, and their positions."""
        if (used := self.used).size < self.scales.size:
            cells = cells[self.scales[cells.columns] > 0]
            slots = np.cumsum(self.scales > 0, dtype=np.int32) - np.int32(1)
            cells = replace(cells, columns=slots[cells.columns], shape=(cells.shape[0], used.size))
        origins, scales, values = self.origins[used], self.scales[used], np.empty(len(cells))
        has_direction = np.zeros(cells.shape[0], bool)
        for part in blocks(len(cells), _CELLS):
            columns = cells.columns[part].astype(np.intp)
            values[part] = (cells.values[part] - origins[columns]) / scales[columns]
            has_direction[cells.rows[part][values[part] != 0]] = True
        cells, positions = replace(cells, values=values), np.flatnonzero(has_direction)
        if positions.size < cells.shape[0]:
            cells = cells[has_direction[cells.rows]]
            slots = np.cumsum(has_direction, dtype=np.int32) - np.int32(1)
            cells = replace(cells, rows=slots[cells.rows], shape=(positions.size, used.size))
        return as_rows(cells), positions


def least_noise(rows: Rows) -> float:
    """The least noise variance to believe in: rounding error, or more if many cells are zero.

    Counts and dark pixels are zero where they are too small to tell. Taken as exact, the zeros that
    a cluster's rows share would make a subspace of unbounded likelihood.
    """
    sizes = np.abs(rows.table if isinstance(rows, CompleteRows) else rows.cells.values)
    floor = LEAST_NOISE * rows.shape[1]
    if share := np.mean(sizes == 0):
        floor = max(floor, share * np.quantile(sizes[sizes > 0], 0.1) ** 2)
    return float(floor)
