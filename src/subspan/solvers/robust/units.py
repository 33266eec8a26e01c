"""Centres and spreads of columns that half their values cannot move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.quantiles import group_medians, group_steps

MAD_TO_SD = 1.4826
_FURTHEST = 1e15  # In spreads. Nothing changes beyond this, and fourth powers stay finite.
_RARE = 0.1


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
