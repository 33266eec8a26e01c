"""GROUSE as a batch method: shuffled passes over the rows, with a rank chosen on held-out cells."""

from dataclasses import dataclass

import numpy as np

from subspan._kernels.grouse import scratch, sweep
from subspan._kernels.jit import plain
from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows, count_cells, random_cells
from subspan.linalg.factors import Factors, with_average
from subspan.linalg.svd import partial_svd
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.alternating import Penalty, RidgeSolution
from subspan.solvers.limits import FIRST_RANK, LEAST_NOISE, next_rank
from subspan.solvers.outcome import Outcome, Problem

_PROGRESS = 0.98  # The step shrinks after a pass that does not cut the misfit to this share.
_HELD_OUT = 0.1
_TRIAL_TOL = 0.01
_WATCHED_CELLS = 2048
_PRIOR_CELLS = 10  # The common noise level counts for this many cells in each column.
_MOST_LEVEL = 2.0  # Trusted more, a column takes a component for itself.
_SMALL_NOISE = 1e-6  # For the stopping rule, less noise counts as this much.
_NO_OFFSET = 1e20  # The penalty that keeps a row's offset at zero.


@dataclass
class _Model:
    """Axes with the columns' offsets appended, and the variance along each axis.

    ``levels`` holds the columns' relative noise precisions. The axes are orthonormal under them.
    """

    right: Array
    variances: Array
    noise: float
    levels: Array

    @property
    def penalty(self) -> Penalty:
        return Penalty(np.append(self.noise / self.variances, _NO_OFFSET), 1.0, 0.0)

    def factors(self, rows: CompressedRows, threads: Threads) -> Factors:
        solution = self.penalty.solve(rows, self.right, threads, column_weights=self.levels)
        return Factors(solution.means, self.right)

    def cut(self, rank: int) -> "_Model":
        """The strongest components. The others count as noise."""
        noise = self.noise + self.variances[rank:].sum() / len(self.right)
        right = np.column_stack([self.right[:, :rank], self.right[:, -1]])
        return _Model(right, self.variances[:rank], noise, self.levels)

    def sweep(
        self, rows: CompressedRows, counts: Array, rate: float, rng: np.random.Generator
    ) -> float:
        """One pass, then an EM step for the variances. Returns the sum of squared residuals."""
        k, n_cells, longest = self.variances.size, rows.values.size, int(rows.counts.max())
        roots, moments, misfits = np.sqrt(self.levels), np.zeros((2 * k + 1, k)), 0.0 * counts
        right = plain(self.right * roots[:, None])
        freedom = sweep(
            rng.permutation(rows.n_rows), rows.indptr, rows.indices,
            rows.values * roots[rows.indices], right, self.noise / self.variances, rate,
            float(self.variances.sum()) + LEAST_NOISE, moments, misfits, scratch(k, longest),
        )  # fmt: skip
        right /= roots[:, None]
        misfits /= self.levels
        moments /= rows.n_rows
        mean = moments[-1]
        covariance = moments[:k] - np.outer(mean, mean) + self.noise * moments[k:-1]

        common = misfits.sum() / max(n_cells, 1) + LEAST_NOISE
        own = (_PRIOR_CELLS + misfits / common) / (_PRIOR_CELLS + counts)
        self.levels = np.minimum(1 / own, _MOST_LEVEL)
        spare = max(n_cells - freedom - right.size + k * k, n_cells / 4, 1)
        self.noise = max(float(misfits @ self.levels) / spare, LEAST_NOISE)

        roots = np.sqrt(self.levels)[:, None]
        basis, triangle = np.linalg.qr(right[:, :-1] * roots)
        variances, axes = np.linalg.eigh(triangle @ covariance @ triangle.T)
        self.right = np.column_stack([basis @ axes[:, ::-1] / roots, right @ np.append(mean, 1)])
        self.variances = np.maximum(variances[::-1], self.noise / 10)
        return float(misfits.sum())


def grouse(problem: Problem, *, tol: float, max_iter: int) -> Outcome:
    """Fit a subspace and the columns' offsets. Each row is then a ridge regression on those."""
    cells, _, rank, rng, threads = problem
    rows = cells.by_row()
    model = _choose(cells, rng, threads, max_iter) if rank is None else _start(rows, rank, rng)
    n_iter, converged = _descend(model, cells, rng, threads, tol, max_iter)
    factors = model.factors(rows, threads)
    solution = RidgeSolution(
        Factors(with_average(factors.left), with_average(factors.right)),
        rows.pattern(), model.penalty, model.noise, model.levels, 1.0,
    )  # fmt: skip
    return Outcome(solution, model.variances.size, n_iter, converged)


def _start(rows: CompressedRows, rank: int, rng: np.random.Generator) -> _Model:
    """The columns' means, and the leading singular vectors of the rest with zeros in its gaps."""
    share, m = max(rows.values.size, 1) / (rows.n_rows * rows.n_columns), rows.n_columns
    offsets = np.bincount(rows.indices, rows.values, m) / (count_cells(rows.indices, m) + 3)
    _, values, axes = partial_svd(rows.matrix(rows.values - offsets[rows.indices]), rank, rng, 3)
    variances = np.maximum(values**2 / (rows.n_rows * min(share, 1)), 0.05)
    return _Model(np.column_stack([axes, offsets]), variances, 0.5, np.ones(m))


def _descend(
    model: _Model, cells: Cells, rng: np.random.Generator, threads: Threads, tol: float,
    max_iter: int,
) -> tuple[int, bool]:  # fmt: skip
    """Pass until the entries change by under ``tol`` noise variances. Returns how that went."""
    rows, columns = cells.both_ways(np.float64, threads)
    which, places = random_cells(rows, columns, _WATCHED_CELLS, rng)
    distinct, back = np.unique(which, return_inverse=True)
    watched, back = rows.take(distinct), back.astype(np.int32)
    rate, best, before = 1 / (2 * model.variances.size + 8), np.inf, np.array(np.inf)
    for n_iter in range(1, max_iter + 1):
        report("fitting", n_iter)
        misfit = model.sweep(rows, columns.counts, rate, rng)
        rate, best = rate if misfit < _PROGRESS * best else rate / 1.5, min(best, misfit)
        entries = model.factors(watched, threads).at(back, places)
        if np.mean(np.square(entries - before)) < tol * max(model.noise, _SMALL_NOISE):
            return n_iter, True
        before = entries
    return max_iter, False


def _choose(cells: Cells, rng: np.random.Generator, threads: Threads, max_iter: int) -> _Model:
    """Fit a generous rank to most cells, and keep the components that predict the others."""
    train, held = cells.split(rng.permutation(len(cells))[: int(_HELD_OUT * len(cells))])
    rows, limit = train.by_row(), min(cells.shape) - 1 if len(held) > 1 else 0
    rank = min(FIRST_RANK, limit)
    while True:
        model = _start(rows, rank, rng)
        if not rank:
            return model
        _descend(model, train, rng, threads, _TRIAL_TOL, max_iter)
        ranks = np.unique(np.r_[: min(rank, 30), np.linspace(0, rank, 25).round()].astype(int))
        errors = np.array([_errors(model.cut(each), rows, held, threads) for each in ranks])
        excess = errors - errors[errors.mean(axis=1).argmin()]
        # The lowest rank that is no worse than the best, but for chance.
        chosen = ranks[np.argmax(excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(held)))]
        if chosen < 0.8 * rank or next_rank(rank, limit) == rank:
            return model.cut(chosen)
        rank = next_rank(rank, limit)


def _errors(model: _Model, rows: CompressedRows, held: Cells, threads: Threads) -> Array:
    estimates = model.factors(rows, threads).at(held.rows, held.columns)
    return np.asarray(np.square(estimates - held.values))
