"""What a model keeps of a published method's answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import Pattern
from subspan.linalg.factored import Factored
from subspan.linalg.factors import Factors, with_average
from subspan.linalg.fingerprints import find_twins, fingerprints
from subspan.linalg.threads import Threads
from subspan.solvers.alternating import Penalty, RidgeSolution
from subspan.solvers.iteration import Result, Step, Stop
from subspan.solvers.limits import LEAST_NOISE
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.published.preparation import Prepared
from subspan.solvers.published.task import Task

_PRIOR_CELLS = 5  # The common noise level counts for this many cells in each column.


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


def conclude(problem: Problem, prepared: Prepared, fit: Fit) -> Outcome:
    """The solution, its noise, and the number of its components that stand out from that."""
    task, offsets, levels = prepared
    left, values, right = fit.result.solution.svd()
    kept = values > 1e-12 * values.max(initial=0)
    matrix = Factored((left * values**0.5)[:, kept], (right * values**0.5)[:, kept])
    factors, values = task.factors(matrix), values[kept]
    if offsets is not None:
        factors.left[:, -1:], factors.right[:, -1:] = offsets.left, offsets.right
    noise, column_noise = _noise(task, matrix, values, fit)

    strengths = factors.strengths(task.counts[0] * 1.0, task.counts[1] * 1.0, len(task.cells))
    stands_out = strengths > noise
    if fit.shrunk:  # Before it was shrunk, a component must have been beyond the noise's reach.
        reach = noise**0.5 * sum(counts.max() ** 0.5 for counts in task.counts)
        stands_out = fit.alpha + strengths * np.sqrt(task.shape[0] * task.shape[1]) / values > reach
    else:  # New rows are drawn toward the average one.
        average = factors.left.mean(axis=0)
        factors.left[:] -= average
        factors.right[:, -1] += factors.right[:, :-1] @ average[:-1] + average[-1]

    penalty = _row_penalty(task, factors.left, noise, fit)
    factors = Factors(
        with_average(factors.left), with_average(factors.right / levels[:, None] ** 0.5)
    )
    rows = RidgeSolution(factors, task.grouped(0).pattern(), penalty, noise, levels, 1.0)
    hashes = fingerprints(problem.cells)
    solution = PublishedSolution(rows, column_noise / levels, hashes, fit.alpha, fit.gap)
    return Outcome(solution, int(stands_out.sum()), fit.result.n_iter, fit.result.converged)


def _noise(task: Task, matrix: Factored, values: Array, fit: Fit) -> tuple[float, Array]:
    """The misfit per degree of freedom, in all and by column. A shrunken component counts less."""
    n_cells, squares = max(len(task.cells), 1), np.square(task.loss.residuals(matrix))
    used = np.sum(values / (values + fit.alpha / task.density)) if fit.shrunk else values.size
    spare = max(n_cells - task.freedom(float(used)), n_cells / 20, 1)
    noise = max(float(squares.sum()) / spare, LEAST_NOISE * (task.size**2 / n_cells or 1))
    shares = np.bincount(task.grouped(0).indices, squares, task.shape[1]) / (squares.sum() or 1)
    return noise, noise * (n_cells * shares + _PRIOR_CELLS) / (task.counts[1] + _PRIOR_CELLS)


def _row_penalty(task: Task, left: Array, noise: float, fit: Fit) -> Penalty:
    """For a new row: the nuclear norm's own, or else a prior with the training rows' spread."""
    floors = 1e-30 * np.append([noise**0.5] * (left.shape[1] - 1), noise)
    ridge = noise / np.maximum(np.square(left).mean(axis=0), floors)
    if fit.shrunk:
        ridge[:-1] = fit.alpha
    if fit.shrunk and task.weighted:
        return Penalty(ridge, 0.5, 0.5 * task.shape[0] / len(task.cells))
    return Penalty(ridge, 1, 0)
