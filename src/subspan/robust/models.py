"""What ``RobustPCA`` keeps of each method, in the user's units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.blocks import blocks
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows, count_cells
from subspan.linalg.factored import Factored
from subspan.linalg.threads import Threads
from subspan.linalg.thresholding import Triplets
from subspan.losses import EntrySampling
from subspan.solvers.robust.pursuit import pursue_rows
from subspan.solvers.robust.rows import Columns, solve_robustly
from subspan.solvers.robust.units import Units

ROUNDING = 1e-6  # Of a column's spread. A smaller misfit is never an outlier.
_BLOCK_CELLS = 100_000


class Parts(NamedTuple):
    """Rows whose low-rank part is ``mean + scores @ loadings.T``, and their outliers' misfits.

    Those are listed, or fill a table that has 0 in its other cells.
    """

    scores: Array
    outliers: Cells | Array


@dataclass(frozen=True)
class FactorModel:
    """``limits`` holds, for each column, the residual beyond which a cell is an outlier."""

    units: Units
    columns: Columns
    limits: Array

    @classmethod
    def of(cls, units: Units, columns: Columns, cells: Cells, threshold: float) -> Self:
        """The limits allow for the error in loadings that rest on few cells."""
        counts = np.maximum(count_cells(cells.columns, cells.shape[1]), 1)
        return cls(units, columns, threshold * np.sqrt(1 + (columns.rank + 1) / counts))

    @property
    def mean(self) -> Array:
        return np.asarray(self.units.centres + self.units.spreads * self.columns.means)

    @property
    def loadings(self) -> Array:
        return np.asarray(self.units.spreads[:, None] * self.columns.loadings)

    def singular(self) -> Triplets:
        """The SVD of the loadings."""
        axes, sizes, turn = np.linalg.svd(self.loadings, full_matrices=False)
        return axes, sizes, turn.T

    def split(self, cells: CompressedRows, threads: Threads) -> Parts:
        solved = solve_robustly(self.units.standardise(cells), self.columns, threads)
        far = Cells.from_rows(cells)[np.abs(solved.residuals) > self.limits[cells.indices]].by_row()
        fitted = EntrySampling(far)(Factored(solved.scores, self.loadings))
        misfits = far.values - self.mean[far.indices] - fitted
        return Parts(solved.scores, _beyond(far, misfits, self.units.spreads[far.indices]))


@dataclass(frozen=True)
class PursuitModel:
    """``loadings`` are the right singular vectors times the roots of their values.

    ``mean`` is 0, or NaN for an empty column. ``size`` is that of a typical value.
    """

    mean: Array
    loadings: Array
    alpha: float
    size: float

    def singular(self) -> Triplets:
        """The SVD of the loadings. They are nearly orthogonal, so Cholesky's QR will do."""
        gram = self.loadings.T @ self.loadings
        _, sizes, turn = np.linalg.svd(np.linalg.cholesky(gram, upper=True))
        return self.loadings @ (turn.T / sizes), sizes, turn.T

    def split(self, cells: CompressedRows, threads: Threads) -> Parts:
        scores = pursue_rows(cells, self.loadings, self.alpha, threads)
        misfits = cells.values - EntrySampling(cells)(Factored(scores, self.loadings))
        return Parts(scores, _beyond(cells, misfits + self.mean[cells.indices], self.size))

    def parts(self, table: Array, scores: Array, threads: Threads) -> Parts:
        """Of the training table, in which noise makes outliers of most cells."""
        misfits = np.empty(table.shape)

        def fill(rows: slice) -> None:
            block = np.matmul(scores[rows], self.loadings.T, out=misfits[rows])
            np.subtract(table[rows], block, out=block)
            np.copyto(block, 0, where=~(np.abs(block) > ROUNDING * self.size))

        height = max(_BLOCK_CELLS // table.shape[1], 32)
        threads.run([partial(fill, rows) for rows in blocks(len(table), height)])
        return Parts(scores, misfits)


def _beyond(cells: CompressedRows, misfits: Array, spreads: Array | float) -> Cells:
    return replace(Cells.from_rows(cells), values=misfits)[np.abs(misfits) > ROUNDING * spreads]
