"""Principal component pursuit with gaps: minimise ``|L|_* + alpha |P(Y - L)|_1``.

The method is over-relaxed ADMM with threshold ``tau = 1 / mu``. Three things make it quick. A tall
matrix is thresholded through the Gram matrix of its short side, in one pass over blocks that stay
in cache, and in single precision for as long as that will do. A large one gets a warm partial SVD.
And ``tau`` follows the ratio of the distances that the primal and the dual travel, so it needs no
schedule.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.factored import Factored
from subspan.linalg.ridge import solve_rows
from subspan.linalg.threads import Threads
from subspan.losses import EntrySampling
from subspan.solvers.iteration import Step, Stop
from subspan.solvers.robust.splitting import Splitting

_SMALL = 50_000
_SAMPLE_CELLS = 200_000
_USUAL_GAP, _EXACT_GAP = 1e-3, 1e-9
_ROW_STEPS = 100


class Pursuit(NamedTuple):
    """``gap`` bounds how far ``objective`` is above the least possible.

    Each factor of ``low_rank`` holds singular vectors times the roots of their values.
    """

    low_rank: Factored
    objective: float
    gap: float
    n_iter: int
    converged: bool


def pursue(
    table: Array,
    alpha: float,
    tol: float | None,
    max_iter: int,
    rng: np.random.Generator,
    threads: Threads,
) -> Pursuit:
    """Solve for a table with NaN in its gaps, until the gap is at most ``tol`` of the objective.

    With no ``tol``, the gap must reach 1e-3, and is taken on toward 1e-9 while it falls quickly.
    """
    if table.shape[0] < table.shape[1]:
        found = pursue(table.T, alpha, tol, max_iter, rng, threads)
        return found._replace(low_rank=found.low_rank.T)
    sample = table.flat[:: 1 + table.size // _SAMPLE_CELLS]
    if not (sizes := np.abs(sample[np.abs(sample) > 0])).size:
        sizes = np.abs(table[np.abs(table) > 0])
    if not sizes.size:
        return Pursuit(Factored.zeros(table.shape), 0.0, 0.0, 1, True)
    unit = float(np.median(sizes))
    solver = _Solver(Splitting(table, unit, alpha, rng, threads))
    result = Stop(tol or _USUAL_GAP, max_iter).run(solver.steps(tol, max_iter))
    gap = max(result.objective - solver.bound, 0.0)
    left, right = result.solution.left, result.solution.right
    lengths = np.sqrt(np.einsum("ia,ia->a", left, left, dtype=float))
    balanced = Factored(left * np.sqrt(unit / lengths), right * np.sqrt(unit * lengths))
    return Pursuit(balanced, result.objective * unit, gap * unit, result.n_iter, result.converged)


class _Solver:
    """``bound`` is the best lower bound on the objective so far."""

    def __init__(self, split: Splitting) -> None:
        self.split, self.bound = split, 0.0

    def steps(self, tol: float | None, max_iter: int) -> Iterator[Step[Factored]]:
        """The iterates, each valid until the next.

        Their residual is the relative gap where they may stop, and elsewhere 1.
        """
        split, goal, marks = self.split, tol or _USUAL_GAP, self._marks()
        tau, tune_at, check_at, last_gap = split.tau, 2, 1, np.inf
        for done in count(1):
            values, right = split.thresholded()
            left, (misfit, distance, product) = split.advance(values, right, tau)
            objective, gap = values.sum() + split.alpha * misfit, 1.0
            # Neither a large mean nor gross outliers may hide that the rest is still far off.
            size = np.clip(10 * (objective - values.max(initial=0)), 1e-5 * objective, objective)
            settled = np.sqrt(distance) <= goal * min(max(float(np.linalg.norm(values)), 1), size)
            near = abs(objective - product) <= goal * size
            if (settled and near and done >= check_at) or done == max_iter:
                self.bound = max(self.bound, split.bound(objective, goal * size))
                gap = float((objective - self.bound) / size)
                is_cheap = 3 * values.size <= right.shape[0] or split.target.size <= _SMALL
                is_quick = _EXACT_GAP < gap < last_gap / 3
                check_at, last_gap = done + 8 + done // 4, gap
                if tol is None and is_cheap and is_quick and done < max_iter:
                    gap = 1.0
            yield Step(Factored(left, right), objective, gap)

            split.keep_precision(values, distance)
            if done >= tune_at:
                now = self._marks()
                primal, dual = (np.linalg.norm(a - b) for a, b in zip(now, marks, strict=True))
                if dual:
                    tau = float(np.clip(0.7 * primal / dual, tau / 5, tau * 5))
                marks, tune_at = now, done + 2 + done // 3

    def _marks(self) -> tuple[Array, Array]:
        """Where the primal and the dual stand, in a sample of the rows."""
        split = self.split
        some = slice(None, None, 1 + split.target.size // _SAMPLE_CELLS)
        return split.target[some] - split.tau * split.dual[some], split.dual[some].copy()


def pursue_rows(cells: CompressedRows, right: Array, alpha: float, threads: Threads) -> Array:
    """For each row, the ``a`` that minimises ``|a|^2 / 2 + alpha |y - right @ a|_1`` on its cells.

    If ``L = U S V'`` solves the pursuit and ``right = V sqrt(S)``, a training row's ``right @ a``
    is its row of ``L``. Each step is a least-squares fit that majorises a smoothed objective.
    """
    (m, k), sample = right.shape, EntrySampling(cells)
    scores, residuals = np.zeros((cells.n_rows, k)), cells.values
    typical = np.square(right).sum() * alpha / np.sqrt(m)  # About the size of the entries of L.
    for floor in typical * np.geomspace(0.1, 1e-9, _ROW_STEPS if k else 0):
        weighted = replace(cells, roots=np.sqrt(alpha / np.maximum(np.abs(residuals), floor)))
        scores = solve_rows(weighted, right, np.eye(k), threads=threads).means
        residuals = cells.values - sample(Factored(scores, right))
    return scores
