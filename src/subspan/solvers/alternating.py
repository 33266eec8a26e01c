"""Alternating least squares, with a given penalty or one learnt by variational EM."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import Pattern, random_cells
from subspan.linalg.factors import Factors, with_average
from subspan.linalg.ridge import RowSolution, solve_rows, with_intercept
from subspan.linalg.shards import AnyCells, AnyRows
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.limits import FIRST_RANK, LEAST_NOISE, largest_rank, needs_double, next_rank
from subspan.solvers.outcome import AnyProblem, Checkpoints, Outcome, run_to_end

_OVERSHOOT = 0.3  # Stepping this much past each solution saves about a quarter of the sweeps.
_PRIOR_CELLS = 30  # The common noise level counts for this many cells in each column.
_MOST_LEVEL = 2.0  # Trusted more, a column takes a component for itself and predicts nothing.
_WATCHED_CELLS = 2048
_USUAL_SWEEPS = 12
_STRONG = 4.0  # The rank grows while even the weakest component is this easy to detect.


class Penalty(NamedTuple):
    """A row whose cells weigh ``n`` pays ``(fixed + n per_cell) ridge_k`` for ``x_k^2``."""

    ridge: Array
    fixed: float
    per_cell: float

    def solve(
        self, cells: AnyRows, other: Array, threads: Threads, *,
        row_weights: Array | None = None, column_weights: Array | None = None,
    ) -> RowSolution:  # fmt: skip
        """The best factors and offset for each row of ``cells``, given the other side's."""
        masses = cells.masses if row_weights is None else cells.masses * row_weights
        return solve_rows(
            cells,
            with_intercept(other),
            np.diag(self.ridge),
            shifts=other[:, -1],
            row_weights=row_weights,
            column_weights=column_weights,
            strengths=self.fixed + self.per_cell * masses,
            threads=threads,
        )


@dataclass(frozen=True)
class RidgeSolution:
    """Factors whose rows are ridge regressions on the columns. Weights count in ``root_unit^2``."""

    factors: Factors
    pattern: Pattern
    penalty: Penalty
    noise_variance: float
    levels: Array  # Each column's noise precision, relative to the others.
    root_unit: float

    @property
    def link(self) -> None:
        return None

    @property
    def column_noise(self) -> Array:
        return self.noise_variance / self.levels

    def fold_in(self, cells: Cells, threads: Threads) -> Self:
        by_row = _in_units(cells, self.root_unit).by_row()
        left = self.penalty.solve(
            by_row, self.factors.right[:-1], threads, column_weights=self.levels
        ).means
        factors = Factors(np.vstack([left, self.factors.left[-1]]), self.factors.right)
        return replace(self, factors=factors, pattern=by_row.pattern())


def _in_units(cells: Cells, root_unit: float) -> Cells:
    return cells if cells.roots is None else replace(cells, roots=cells.roots / root_unit)


@dataclass
class _Side:
    """Rows or columns. Vectors have an entry per component, and the offset last."""

    cells: AnyRows
    factors: Array
    ridge: Array  # Noise variance over prior variance.
    uncertainty: Array  # Posterior variance, averaged over the cells.
    levels: Array  # Relative noise precisions, with mean 1 over the cells.
    freedom: float = 0.0

    @classmethod
    def of(cls, cells: AnyRows) -> Self:
        """Offsets alone, all zero."""
        n = cells.n_rows
        return cls(cells, np.zeros((n, 1), np.float32), np.full(1, 3.0), np.zeros(1), np.ones(n))

    @property
    def masses(self) -> Array:
        return np.asarray(self.cells.masses * self.levels)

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
        masses, shares = _histogram(self.masses)
        weights = other.masses.astype(other.factors.dtype)
        gram = weights @ np.square(other.factors) / max(weights.sum(), 1)
        gram[-1] = 1
        prior = np.outer(penalty.fixed + penalty.per_cell * masses, penalty.ridge)
        variances = 1 / (np.outer(masses, gram) + prior)
        per_row, per_mass = shares @ variances, (shares * masses) @ variances
        self.freedom = self.cells.n_rows * float(per_mass @ gram)
        return per_row, per_mass / max(shares @ masses, LEAST_NOISE)

    def learn_levels(self, misfits: Array, other: "_Side", noise: float) -> None:
        """An EM step for each line's noise, shrunk toward the common level."""
        blur = np.square(self.factors[:, :-1]) @ other.uncertainty[:-1] + other.uncertainty[-1]
        energies = misfits / self.levels + self.cells.masses * blur
        freedom = np.maximum(self.cells.counts - self.freedom / self.cells.n_rows, 0)
        common = energies.sum() / max(freedom.sum(), 1) + LEAST_NOISE
        levels = (_PRIOR_CELLS + freedom) / (_PRIOR_CELLS + energies / common)
        levels = np.minimum(levels, _MOST_LEVEL)
        self.levels = levels / np.average(levels, weights=self.cells.masses + LEAST_NOISE)


def _histogram(masses: Array) -> tuple[Array, Array]:
    """Typical masses, about a tenth apart, and the share of the rows at each."""
    bins = (10 * np.log1p(masses)).astype(np.intp)
    rows = np.bincount(bins)
    return np.bincount(bins, masses) / np.maximum(rows, 1), rows / masses.size


def _rebalance(rows: _Side, columns: _Side) -> None:
    """Turn to principal axes and give both sides equal norms, which leaves ``UV'`` as it is."""
    turns = Factors(rows.factors, columns.factors).balancing_turns()
    for side, turn in zip((rows, columns), turns, strict=True):
        side.factors = side.factors @ turn.astype(side.factors.dtype)
        side.uncertainty = side.uncertainty @ turn**2
        side.ridge = 1 / ((1 / side.ridge) @ turn**2)


def alternate(
    problem: AnyProblem, *, alpha: float | None, tol: float, max_iter: int,
    checkpoints: Checkpoints | None = None,
) -> Outcome:  # fmt: skip
    """Fit factors and offsets. A rank or penalty of None is chosen from the data.

    Each sweep solves the columns and then the rows, so the rows returned are exactly those that
    the solution's penalty gives. Sweeps stop when the mean squared change of a sample of entries is
    below ``tol`` times the noise variance.
    """
    return run_to_end(partial(_Alternation, problem, alpha, tol, max_iter), checkpoints).outcome()


class _Alternation:
    """A fit under way."""

    def __init__(self, problem: AnyProblem, alpha: float | None, tol: float, max_iter: int) -> None:
        cells, _, rank, self.rng, self.threads = problem
        self.alpha, self.tol, self.max_iter, self.root_unit = alpha, tol, max_iter, 1.0
        if alpha is None and isinstance(cells, Cells) and cells.roots is not None and len(cells):
            self.root_unit = float(np.sqrt(np.mean(np.square(cells.roots))))
            cells = _in_units(cells, self.root_unit)
        self.cells: AnyCells = cells
        self.limit = min(min(cells.shape) - 1, largest_rank(cells)) if rank is None else rank
        self.rows, self.columns = map(_Side.of, cells.both_ways(np.float32, self.threads))
        self._widen(min(FIRST_RANK, self.limit) if rank is None else rank)
        self.watched = random_cells(self.rows.cells, self.columns.cells, _WATCHED_CELLS, self.rng)
        self.entries, self.change, self.noise = np.array(np.inf), np.inf, 0.5
        self.n_iter, self.expected, self.converged = 0, _USUAL_SWEEPS, False

    def _widen(self, rank: int) -> None:
        for side in self.rows, self.columns:
            side.widen(rank, self.rng)

    def step(self) -> bool:
        rows, columns, tol = self.rows, self.columns, self.tol
        report("fitting", self.n_iter, min(self.expected, self.max_iter))
        self.n_iter += 1
        if self.n_iter > 1:
            _rebalance(rows, columns)
        self._solve(columns, rows)
        self.penalty, self.solved_rows = self._solve(rows, columns)

        factors, noise = Factors(rows.factors, columns.factors), self.noise
        before, self.entries = self.entries, factors.at(*self.watched)
        change = float(np.mean(np.square(self.entries - before))) / noise
        self._foresee(change)
        wider = next_rank(factors.rank, self.limit)
        if self.n_iter == self.max_iter:
            self.converged = change < tol
            return True
        if needs_double(rows.factors.dtype, min(noise, 1e6 * tol * noise)):
            rows.cells, columns.cells = self.cells.both_ways(np.float64, self.threads)
        elif (
            change < max(tol, 0.01)
            and wider > factors.rank
            and _strengths(rows, columns)[-1] > _STRONG * noise
        ):
            self._widen(wider)
            self.expected = self.n_iter + _USUAL_SWEEPS // 2
        else:
            self.converged = change < tol
        return self.converged

    def _foresee(self, change: float) -> None:
        """Expect the changes to go on shrinking at their last rate."""
        if self.tol < change < self.change < np.inf:
            left = np.log(change / self.tol) / np.log(self.change / change)
            self.expected = self.n_iter + int(min(np.ceil(left), self.n_iter + _USUAL_SWEEPS))
        self.expected, self.change = max(self.expected, self.n_iter + 1), change

    def _solve(self, side: _Side, other: _Side) -> tuple[Penalty, Array]:
        """Update one side. Gives the penalty, and its exact solution."""
        n_cells, is_first = len(self.cells), self.n_iter == 1
        if self.alpha is None:
            penalty = side.learnt_penalty(other)
        else:
            penalty = Penalty(np.full(side.ridge.size, self.alpha), 1, 0)
        weights = {"row_weights": side.levels, "column_weights": other.levels}
        solution = penalty.solve(side.cells, other.factors, self.threads, **weights)
        overshoot = 0 if is_first else _OVERSHOOT
        side.factors = solution.means + overshoot * (solution.means - side.factors)
        per_row, per_cell = side.posterior_variances(penalty, other)
        if not is_first or side is self.rows:
            spare = max(n_cells - side.freedom - other.freedom, n_cells / 20, 1)
            self.noise = max(float(solution.misfits.sum(dtype=float)) / spare, LEAST_NOISE)
        side.uncertainty = self.noise * per_cell
        if not is_first:
            squares = np.einsum("ij,ij->j", side.factors, side.factors) / len(side.factors)
            side.ridge = self.noise / (squares + self.noise * per_row)
        if side is self.columns and self.alpha is None and self.n_iter > 2:
            side.learn_levels(solution.misfits, other, self.noise)
        return penalty, solution.means

    def outcome(self) -> Outcome:
        rows, columns, noise = self.rows, self.columns, self.noise
        rank = int(np.sum(_strengths(rows, columns) > noise))
        factors = Factors(with_average(self.solved_rows), with_average(columns.factors))
        pattern = rows.cells.pattern()
        fitted = RidgeSolution(
            factors, pattern, self.penalty, noise, columns.levels, self.root_unit
        )
        return Outcome(fitted, rank, self.n_iter, self.converged)


def _strengths(rows: _Side, columns: _Side) -> Array:
    masses = rows.masses, columns.masses
    return Factors(rows.factors, columns.factors).strengths(*masses, masses[0].sum())
