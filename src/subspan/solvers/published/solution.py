"""What the published methods are given, and what a model keeps of their answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import Pattern, count_cells
from subspan.linalg.factored import Factored
from subspan.linalg.factors import Factors, with_average
from subspan.linalg.fingerprints import find_twins, fingerprints
from subspan.linalg.threads import Threads
from subspan.solvers.alternating import Penalty, RidgeSolution, alternate
from subspan.solvers.iteration import Result, Step, Stop
from subspan.solvers.limits import FIRST_RANK, LEAST_NOISE
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.published.task import Task

_PRIOR_CELLS = 5  # The common noise level counts for this many cells in each column.
_NOISY = 0.1  # The share of what offsets leave that must be noise, for them to be taken out first.


class Fit(NamedTuple):
    """A method's run. A convex one adds its penalty and its relative duality gap."""

    result: Result[Factored]
    alpha: float = np.nan
    gap: float = np.nan
    shrunk: bool = False

    @classmethod
    def of_zero(cls, task: Task, alpha: float = np.nan, gap: float = np.nan) -> Self:
        step = Step(Factored.zeros(task.shape), task.size**2 / 2, 0.0)
        return cls(Stop(0, 1).run([step]), alpha, gap)


def prepare(problem: Problem, standardized: bool) -> tuple[Task, Factors | None]:
    """The task, and any offsets that were taken out of its cells.

    Free centres keep exact recovery possible, but follow the noise in a column with few cells. So
    noisy lists such as ratings lose shrunken row and column offsets instead.
    """
    cells, _, _, rng, threads = problem
    if not standardized or problem.units is not None or not len(cells):
        return Task(cells, rng, threads, centred=standardized), None

    def pilot(rank: int) -> RidgeSolution:
        found = alternate(problem._replace(rank=rank), alpha=None, tol=0.01, max_iter=20).solution
        assert isinstance(found, RidgeSolution)
        return found

    offsets = pilot(0)
    has_rare = np.mean(1 / count_cells(cells.columns, cells.shape[1])) > 0.1
    if has_rare or offsets.noise_variance < 0.95:
        rank = min(FIRST_RANK, min(cells.shape) - 1)
        if pilot(rank).noise_variance > _NOISY * offsets.noise_variance:
            factors = Factors(offsets.factors.left[:-1], offsets.factors.right[:-1])
            rest = replace(cells, values=cells.values - factors.at(cells.rows, cells.columns))
            return Task(rest, rng, threads), factors
    return Task(cells, rng, threads, centred=True), None


@dataclass(frozen=True)
class PublishedSolution:
    """A new row is a ridge regression on the columns, and a training row keeps its answer."""

    ridge: RidgeSolution
    column_noise: Array
    fingerprints: Array
    alpha: float
    gap: float

    @property
    def factors(self) -> Factors:
        return self.ridge.factors

    @property
    def pattern(self) -> Pattern:
        return self.ridge.pattern

    @property
    def link(self) -> None:
        return None

    @cached_property
    def _by_fingerprint(self) -> Array:
        return np.argsort(self.fingerprints, kind="stable")

    def fold_in(self, cells: Cells, threads: Threads) -> Self:
        hashes, solved = fingerprints(cells), self.ridge.fold_in(cells, threads)
        twins, fresh = find_twins(self.fingerprints, self._by_fingerprint, hashes)
        known = np.delete(np.arange(hashes.size), fresh)
        solved.factors.left[known] = self.factors.left[twins[known]]
        return replace(self, ridge=solved, fingerprints=hashes)


def conclude(problem: Problem, task: Task, offsets: Factors | None, fit: Fit) -> Outcome:
    """The solution, its noise, and the number of its components that stand out from that."""
    left, values, right = fit.result.solution.svd()
    kept = values > 1e-12 * values.max(initial=0)
    matrix = Factored((left * values**0.5)[:, kept], (right * values**0.5)[:, kept])
    factors, seen = task.factors(matrix), task.density * values[kept]
    if offsets is not None:
        factors.left[:, -1:], factors.right[:, -1:] = offsets.left, offsets.right

    (n, m), n_cells, cells = task.shape, len(task.cells), task.grouped(0)
    squares = np.square(task.loss.residuals(matrix))
    used = float(np.sum(seen / (seen + fit.alpha))) if fit.shrunk else matrix.rank
    spare = max(n_cells - task.freedom(used), n_cells / 20, 1)
    least = LEAST_NOISE * (task.size**2 / max(n_cells, 1) or 1)
    noise = max(float(squares.sum()) / spare, least)
    shares = np.bincount(cells.indices, squares, m) / (squares.sum() or 1) * n_cells
    levels = (shares + _PRIOR_CELLS) / (task.counts[1] + _PRIOR_CELLS)

    # The offset's prior is that of the training rows. So is the factors', unless the penalty is.
    if not fit.shrunk:
        average = factors.left.mean(axis=0)
        factors.left[:] -= average
        factors.right[:, -1] += factors.right[:, :-1] @ average[:-1] + average[-1]
    spreads = np.square(factors.left).mean(axis=0)
    ridge = noise / np.maximum(spreads, 1e-30 * np.append([noise**0.5] * matrix.rank, noise))
    if fit.shrunk:
        ridge[:-1] = fit.alpha
    weighted = fit.shrunk and task.weighted
    penalty = Penalty(ridge, 1 - weighted / 2, weighted / 2 * n / max(n_cells, 1))

    strengths = factors.strengths(task.counts[0] * 1.0, task.counts[1] * 1.0, n_cells)
    rank = int(np.sum(strengths * np.sqrt(n * m) > noise * (np.sqrt(n) + np.sqrt(m)) ** 2))
    factors = Factors(with_average(factors.left), with_average(factors.right))
    rows = RidgeSolution(factors, cells.pattern(), penalty, noise, np.ones(m), 1.0)
    hashes = fingerprints(problem.cells)
    solution = PublishedSolution(rows, noise * levels, hashes, fit.alpha, fit.gap)
    return Outcome(solution, rank, fit.result.n_iter, fit.result.converged)
