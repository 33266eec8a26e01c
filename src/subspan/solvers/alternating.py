"""Alternating least squares, with a given penalty or one learnt by variational EM."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows, random_cells
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import RowSolution, solve_rows, with_intercept
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.limits import FIRST_RANK, LEAST_NOISE, needs_double, next_rank

_WATCHED_CELLS = 2048
_STRONG = 4.0  # The rank grows while even the weakest component is this easy to detect.


class Penalty(NamedTuple):
    """A row with cells of total weight ``n`` pays ``(fixed + n per_cell) ridge_k`` for ``x_k^2``."""

    ridge: Array
    fixed: float
    per_cell: float

    def solve(self, cells: CompressedRows, other: Array, threads: Threads) -> RowSolution:
        """The best factors and offset for each row of ``cells``, given the other side's."""
        return solve_rows(
            cells,
            with_intercept(other),
            np.diag(self.ridge),
            shifts=other[:, -1],
            strengths=self.fixed + self.per_cell * cells.masses,
            threads=threads,
        )


class AlternatingFit(NamedTuple):
    factors: Factors
    row_penalty: Penalty
    noise_variance: float
    by_row: CompressedRows
    n_iter: int
    converged: bool


@dataclass
class _Side:
    """Rows or columns. Vectors have an entry per component, and the offset last."""

    cells: CompressedRows
    factors: Array
    ridge: Array  # Noise variance over prior variance.
    uncertainty: Array  # Posterior variance, averaged over the cells.
    freedom: float = 0.0

    def widen(self, rank: int, rng: np.random.Generator) -> None:
        n, extra = self.cells.n_rows, rank + 1 - self.ridge.size
        fresh = 0.1 * rng.standard_normal((n, extra), np.float32)
        self.factors = np.hstack([self.factors[:, :-1], fresh, self.factors[:, -1:]])
        start = self.ridge[-2] if self.ridge.size > 1 else 0.2 * np.sqrt(self.cells.masses.mean())
        self.ridge = np.insert(self.ridge, -1, np.full(extra, start + LEAST_NOISE))
        self.uncertainty = np.insert(self.uncertainty, -1, np.zeros(extra))

    def learnt_penalty(self, other: "_Side") -> Penalty:
        """The prior's ridge, plus the other side's uncertainty summed over a row's cells."""
        mass = max(float(self.cells.masses.mean()), 1.0)
        blur = np.append(other.uncertainty[:-1], 0) * mass
        ridge = self.ridge + blur
        share = float((blur / ridge)[:-1].mean()) if ridge.size > 1 else 0.0
        return Penalty(ridge, 1 - share, share / mass)

    def posterior_variances(self, penalty: Penalty, other: "_Side") -> tuple[Array, Array]:
        """Means over rows and over cells, in units of the noise. Also updates the freedom.

        Each row's Gram matrix is taken to be its mass times the average diagonal one.
        """
        masses, shares = self.cells.mass_histogram
        weights = other.cells.masses.astype(other.factors.dtype)
        gram = weights @ np.square(other.factors) / max(weights.sum(), 1)
        gram[-1] = 1
        prior = np.outer(penalty.fixed + penalty.per_cell * masses, penalty.ridge)
        variances = 1 / (np.outer(masses, gram) + prior)
        per_row, per_mass = shares @ variances, (shares * masses) @ variances
        self.freedom = self.cells.n_rows * float(per_mass @ gram)
        return per_row, per_mass / max(shares @ masses, LEAST_NOISE)


def _rebalance(rows: _Side, columns: _Side) -> None:
    """Turn to principal axes and give both sides equal norms, which leaves ``UV'`` as it is."""
    k = rows.ridge.size - 1
    roots = []
    for side in rows, columns:
        gram = (side.factors.T @ side.factors)[:k, :k].astype(np.float64)
        values, vectors = np.linalg.eigh(gram)
        floor = np.finfo(side.factors.dtype).eps ** 2 * values.max(initial=0) + 1e-30
        roots.append(vectors * np.sqrt(np.maximum(values, floor)))
    left, values, right = np.linalg.svd(roots[0].T @ roots[1])
    scale = 1 / np.sqrt(np.maximum(values, 1e-30))
    for side, turn in (rows, roots[1] @ right.T * scale), (columns, roots[0] @ left * scale):
        whole = np.eye(k + 1)
        whole[:k, :k] = turn
        side.factors = side.factors @ whole.astype(side.factors.dtype)
        side.uncertainty = side.uncertainty @ whole**2
        side.ridge = 1 / ((1 / side.ridge) @ whole**2)


def alternate(
    cells: Cells,
    *,
    rank: int | None,
    alpha: float | None,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    threads: Threads,
) -> AlternatingFit:
    """Fit factors and offsets. A rank or penalty of None is chosen from the data.

    Each sweep solves the columns and then the rows, so the rows returned are exactly those that
    ``row_penalty`` gives. Sweeps stop when the mean squared change of a sample of entries is
    below ``tol`` times the noise variance.
    """
    limit = min(cells.shape) - 1 if rank is None else rank
    rows, columns = (
        _Side(side, np.zeros((side.n_rows, 1), np.float32), np.full(1, 3.0), np.zeros(1))
        for side in cells.both_ways(np.float32, threads)
    )
    for side in rows, columns:
        side.widen(min(FIRST_RANK, limit) if rank is None else rank, rng)
    watched = random_cells(rows.cells, columns.cells, _WATCHED_CELLS, rng)
    before, noise, converged = np.inf, 0.5, False

    for n_iter in range(1, max_iter + 1):
        report("fitting", n_iter)
        if n_iter > 1:
            _rebalance(rows, columns)
        for side, other in (columns, rows), (rows, columns):
            if alpha is None:
                penalty = side.learnt_penalty(other)
            else:
                penalty = Penalty(np.full(side.ridge.size, alpha), 1, 0)
            solution = penalty.solve(side.cells, other.factors, threads)
            side.factors = solution.means
            per_row, per_cell = side.posterior_variances(penalty, other)
            if n_iter > 1 or side is rows:
                spare = max(len(cells) - side.freedom - other.freedom, len(cells) / 20, 1)
                noise = max(float(solution.misfits.sum(dtype=float)) / spare, LEAST_NOISE)
            side.uncertainty = noise * per_cell
            if n_iter > 1:
                squares = np.einsum("ij,ij->j", side.factors, side.factors) / len(side.factors)
                side.ridge = noise / (squares + noise * per_row)

        factors = Factors(rows.factors, columns.factors)
        entries = factors.at(*watched)
        change, before = float(np.mean(np.square(entries - before))) / noise, entries
        wider = next_rank(factors.rank, limit) if rank is None else rank
        if n_iter == max_iter:
            converged = change < tol
        elif needs_double(rows.factors.dtype, min(noise, 1e6 * tol * noise)):
            rows.cells, columns.cells = cells.both_ways(np.float64, threads)
        elif change < max(tol, 0.01) and wider > factors.rank and _is_full(rows, columns, noise):
            for side in rows, columns:
                side.widen(wider, rng)
        elif change < tol:
            converged = True
            break
    return AlternatingFit(factors, penalty, noise, rows.cells, n_iter, converged)


def _is_full(rows: _Side, columns: _Side, noise: float) -> bool:
    """Whether even the weakest component stands well clear of the noise."""
    masses = rows.cells.masses
    factors = Factors(rows.factors, columns.factors)
    return bool(factors.strengths(masses, columns.cells.masses, masses.sum())[-1] > _STRONG * noise)
