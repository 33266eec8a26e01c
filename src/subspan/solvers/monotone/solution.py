"""A low-rank matrix under a monotone link, and the rows that it has not seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows, Pattern
from subspan.linalg.factors import Factors, with_average
from subspan.linalg.fingerprints import find_twins, fingerprints
from subspan.linalg.ridge import solve_rows
from subspan.linalg.threads import Threads
from subspan.links import Link
from subspan.solvers.isotonic import extended
from subspan.solvers.limits import LEAST_NOISE
from subspan.solvers.monotone.iteration import Iterate, Objective, factored

_PRIOR_CELLS = 30  # The common noise level counts for this many cells in each column.
_TIE_BREAK = 1e-9  # A slope that keeps the order of the entries where the link is flat.
_ROW_STEPS = 60  # The same for every new row, so that none depends on the others.


@dataclass(frozen=True)
class MonotoneSolution:
    """``link(factors)``. A new row pays ``ridge`` for its squared distance from the average one."""

    factors: Factors
    link: Link
    pattern: Pattern
    column_noise: Array
    lipschitz: float
    ridge: Array
    fingerprints: Array

    @classmethod
    def of(cls, objective: Objective, last: Iterate, most_noise: float) -> Self:
        """The noise is the residual per degree of freedom, but no more than ``most_noise``."""
        cells, link, rank = objective.cells, extended(last.link), last.rank
        link = Link(link.knots, link.values + _TIE_BREAK * link.knots)
        squares = np.square(last.residuals)
        spare = max(squares.size - rank * (cells.n_rows + cells.n_columns - rank), 1)
        noise = max(min(squares.sum() / spare, most_noise), LEAST_NOISE)
        shares = np.bincount(cells.indices, squares, cells.n_columns) / (last.error**2 or 1)
        counts = np.bincount(cells.indices, minlength=cells.n_columns)
        levels = (shares + _PRIOR_CELLS) / (counts + _PRIOR_CELLS)

        # Near a fit, the calibrated loss is the squared error over twice the link's slope.
        slope = link(last.index).std() / (last.index.std() or 1) if rank else 0
        ridge = noise / (slope * objective.lipschitz * last.left.var(axis=0) + LEAST_NOISE)
        factors = factored(with_average(last.left), with_average(last.right))
        hashes = fingerprints(Cells.from_rows(cells))
        return cls(
            factors, link, cells.pattern(), noise * levels, objective.lipschitz, ridge, hashes
        )

    @cached_property
    def _by_fingerprint(self) -> Array:
        return np.argsort(self.fingerprints, kind="stable")

    def fold_in(self, cells: Cells, threads: Threads) -> Self:
        """Solve new rows. A row that was in the training data keeps the answer it had there."""
        hashes, by_row = fingerprints(cells), cells.by_row()
        twins, fresh = find_twins(self.fingerprints, self._by_fingerprint, hashes)
        left = self.factors.left[np.append(twins, -1)]
        if fresh.size and self.factors.rank:
            left[fresh, :-1] = self._solve(by_row.take(fresh), threads)
        factors = Factors(left, self.factors.right)
        return replace(self, factors=factors, pattern=by_row.pattern(), fingerprints=hashes)

    def _solve(self, cells: CompressedRows, threads: Threads) -> Array:
        """Minimise each row's calibrated loss, which is convex, plus the ridge.

        The link's largest slope bounds the curvature, so each step minimises a least-squares
        bound on the loss. Nesterov's momentum makes up for the stretches where the link is flat.
        """
        average, right = self.factors.left[-1, :-1], self.factors.right[:-1, :-1]
        rows, shifts, precision = cells.row_of_cells(), right @ average, np.diag(self.ridge)
        index = ahead = shifts[cells.indices]
        for t in range(_ROW_STEPS):
            targets = cells.with_values(ahead - (self.link(ahead) - cells.values) / self.lipschitz)
            solved = solve_rows(targets, right, precision, shifts=shifts, threads=threads)
            left = average + solved.means
            new = Factors(np.pad(left, ((0, 0), (0, 1))), self.factors.right).at(
                rows, cells.indices
            )
            index, ahead = new, new + t / (t + 3) * (new - index)
        return np.asarray(left)
