"""A table as the checks see it, and what they report."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.linalg.quantiles import group_quantiles


@dataclass(frozen=True)
class Readings:
    """Cells sorted by column and then by row, with the rows in the order of time."""

    cells: Cells

    @cached_property
    def counts(self) -> Array:
        return count_cells(self.cells.columns, self.cells.shape[1])

    @cached_property
    def indptr(self) -> Array:
        return np.append(0, np.cumsum(self.counts))

    def quantiles(self, values: Array, *levels: float) -> Array:
        """A line for each level, with each column's quantile of one value per cell."""
        return group_quantiles(self.indptr, values, levels)

    def spread_out(self, by_column: Array) -> Array:
        """A value per cell, from one per column."""
        return np.repeat(by_column, self.counts)

    def span(self, column: int) -> slice:
        return slice(int(self.indptr[column]), int(self.indptr[column + 1]))

    def shifted(self, values: Array, lag: int) -> Array:
        """Each cell's neighbour in its column, this many cells on; 0 beyond the column's end."""
        same = np.roll(self.cells.columns, -lag) == self.cells.columns
        same[slice(-lag, None) if lag > 0 else slice(-lag)] = False
        return np.where(same, np.roll(values, -lag), 0)


class Stretch(NamedTuple):
    """Consecutive readings of one sensor, given as a span of the cells."""

    fault: str
    score: float
    span: slice


class Findings(NamedTuple):
    """Findings of one kind and fault, and the indices of the cells that they point to."""

    kind: str
    fault: str
    scores: Array
    telling: Array
    first: Array
    last: Array
    sizes: Array
