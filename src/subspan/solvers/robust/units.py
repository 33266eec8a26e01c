"""Centres and spreads of columns that half their values cannot move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows, count_cells
from subspan.linalg.quantiles import group_medians, group_steps

MAD_TO_SD = 1.4826
_FURTHEST = 1e15  # In spreads. Nothing changes beyond this, and fourth powers stay finite.
_RARE = 0.1
_MOST_IDLE = 1 / 3  # Rows of zeros for each other row: enough for them to remain a pattern.


def few_idle_rows(cells: Cells) -> Array:
    """A mask of the cells that thins rows of zeros, such as a solar farm's nights, to a quarter.

    Such rows fit exactly, so many of them would make the other rows pass for outliers.
    Where the other rows are mostly zeros too, as with rare events, all are kept.
    """
    (n, m), is_zero = cells.shape, cells.values == 0
    if not is_zero.any():
        return np.ones(len(cells), bool)
    counts = count_cells(cells.rows, n)
    is_idle = (count_cells(cells.rows[is_zero], n) == counts) & (counts > max(m / 2, 1))
    n_busy = np.count_nonzero(counts) - is_idle.sum()
    if not n_busy or is_zero[~is_idle[cells.rows]].mean() > 0.5:
        return np.ones(len(cells), bool)
    share = min(_MOST_IDLE * n_busy / max(is_idle.sum(), 1), 1)
    is_spared = np.diff(np.ceil(share * np.cumsum(is_idle)), prepend=0) > 0
    kept = (~is_idle | is_spared)[cells.rows]
    return np.asarray(kept | (count_cells(cells.columns[kept], m) == 0)[cells.columns])


@dataclass(frozen=True)
class Units:
    """Each column's median and spread; NaN and 1 for an empty one.

    Values equal to the median are left out of the spread, and the column is ``tied``, unless
    nearly all are: then it is constant, and the few others are outliers. ``steps`` holds what a
    column's values were rounded to, in spreads, or 0.
    """

    centres: Array
    spreads: Array
    tied: Array
    steps: Array

    @classmethod
    def of(cls, cells: Cells) -> Self:
        by_column = cells.transposed().by_row()
        centres = group_medians(by_column.indptr, by_column.values)
        distances = np.abs(by_column.values - np.repeat(centres, by_column.counts))
        tied = by_column.matrix(np.sign(distances)).sum(axis=1) > _RARE * by_column.counts
        distances[distances == 0] = np.nan
        spreads = MAD_TO_SD * group_medians(by_column.indptr, distances)
        sizes = np.where(np.abs(centres) > 0, np.abs(centres), 1)
        spreads = np.where(np.isnan(spreads), sizes, spreads)
        steps = tied * group_steps(by_column.indptr, by_column.values) / spreads
        return cls(centres, spreads, tied, steps)

    def standardise(self, cells: CompressedRows) -> CompressedRows:
        """Cells of a column that was empty become zero."""
        values = cells.values - self.centres[cells.indices]
        values /= self.spreads[cells.indices]
        np.clip(values, -_FURTHEST, _FURTHEST, out=values)
        return cells.with_values(np.nan_to_num(values, copy=False))
