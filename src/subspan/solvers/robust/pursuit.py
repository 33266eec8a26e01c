"""Principal component pursuit with gaps: minimise ``|L|_* + alpha |P(Y - L)|_1``.

The method is over-relaxed ADMM with threshold ``tau = 1 / mu``. Three things make it quick. A tall
matrix is thresholded through the Gram matrix of its short side, in one pass over blocks that stay
in cache. A large one gets a warm partial SVD. And ``tau`` follows the ratio of the distances that
the primal and the dual travel, so it needs no schedule.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from subspan._kernels.robust import pursuit_step
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.factored import Factored
from subspan.linalg.ridge import solve_rows
from subspan.linalg.threads import Threads
from subspan.linalg.thresholding import WarmSVD, full_svd, spectral_norm
from subspan.losses import EntrySampling
from subspan.penalties import L1
from subspan.solvers.iteration import Step, Stop

_RELAXATION = 1.6
_BLOCK_CELLS = 50_000
_SAMPLE_CELLS = 200_000
_NARROW = 250  # Up to this short side, the whole Gram matrix is quicker than a partial SVD.
_GRAM_RESOLVES = 1e-6  # Of the largest singular value.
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
    solver = _Solver(np.divide(table, unit, order="C"), alpha, rng, threads)
    result = Stop(tol or _USUAL_GAP, max_iter).run(solver.steps(tol, max_iter))
    gap = max(result.objective - solver.bound, 0.0)
    left, right = result.solution.left, result.solution.right
    lengths = np.linalg.norm(left, axis=0)
    balanced = Factored(left * np.sqrt(unit / lengths), right * np.sqrt(unit * lengths))
    return Pursuit(balanced, result.objective * unit, gap * unit, result.n_iter, result.converged)


class _Solver:
    def __init__(
        self, data: Array, alpha: float, rng: np.random.Generator, threads: Threads
    ) -> None:
        self.data, self.alpha, self.threads, self.svd = data, alpha, threads, WarmSVD(rng)
        (n, m), self.tau, self.bound = data.shape, 1 / alpha, 0.0
        height = max(_BLOCK_CELLS // m, 2 * m if m <= _NARROW else 64)
        self.blocks = [slice(start, start + height) for start in range(0, n, height)]
        self.is_narrow = m <= _NARROW
        self.dual, self.target = np.empty((2, n, m))
        self.gram = self._sweep(self._start)[0]

    def _sweep(self, task: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        """The sums of a task's results over all blocks, in an order that threads do not change."""

        def run(blocks: list[slice]) -> list[Any]:
            return _add_up(map(task, blocks))

        shares = (self.blocks[start : start + 4] for start in range(0, len(self.blocks), 4))
        return _add_up(iter(self.threads.run([partial(run, share) for share in shares])))

    def _gram(self, block: Array) -> Array | float:
        return block.T @ block if self.is_narrow else 0.0

    def _start(self, rows: slice) -> tuple[Any, ...]:
        clipped = np.nan_to_num(np.clip(self.data[rows], -1, 1))
        self.dual[rows], self.target[rows] = self.alpha * clipped, 2 * clipped
        return (self._gram(self.target[rows]),)

    def _advance(
        self, left: Array, into: Array, right: Array, tau: float, rows: slice
    ) -> tuple[Any, ...]:
        target = self.target[rows]
        low_rank = np.matmul(target, into, out=left[rows]) @ right.T
        data, low_rank, flat, dual = (
            x.ravel() for x in (self.data[rows], low_rank, target, self.dual[rows])
        )
        sums = pursuit_step(data, low_rank, flat, dual, self.tau, tau, self.alpha, _RELAXATION)
        return self._gram(target), *sums

    def _thresholded(self) -> tuple[Array, Array]:
        """The target's singular values less ``tau``, where positive, and their right vectors."""
        shrink = partial(L1(1).shrink, step=self.tau)
        values, right = (
            _above(self.gram, self.tau) if self.is_narrow else self.svd(self.target, shrink)[1:]
        )
        if self.tau < _GRAM_RESOLVES * values.max(initial=0):
            return full_svd(self.target, shrink)[1:]
        return values, right

    def steps(self, tol: float | None, max_iter: int) -> Iterator[Step[Factored]]:
        """The iterates, each valid until the next.

        Their residual is the relative gap where they may stop, and elsewhere 1.
        """
        some = slice(None, None, 1 + self.data.size // _SAMPLE_CELLS)
        marks = self.target[some] - self.tau * self.dual[some], self.dual[some].copy()
        goal, tau, tune_at, check_at, last_gap = tol or _USUAL_GAP, self.tau, 2, 1, np.inf
        room = np.empty(self.data.size)
        for done in count(1):
            values, right = self._thresholded()
            left = room[: len(self.data) * values.size].reshape(len(self.data), values.size)
            step = partial(self._advance, left, right * (values / (values + self.tau)), right, tau)
            self.gram, misfit, distance, product = self._sweep(step)
            objective, self.tau, gap = values.sum() + self.alpha * misfit, tau, 1.0
            # Neither a large mean nor gross outliers may hide that the rest is still far off.
            size = np.clip(10 * (objective - values.max(initial=0)), 1e-5 * objective, objective)
            settled = np.sqrt(distance) <= goal * min(max(float(np.linalg.norm(values)), 1), size)
            near = abs(objective - product) <= goal * size
            if (settled and near and done >= check_at) or done == max_iter:
                gap = self._gap(objective, goal * size) / size
                is_cheap = 3 * values.size <= right.shape[0] or self.data.size <= _BLOCK_CELLS
                is_quick = _EXACT_GAP < gap < last_gap / 3
                check_at, last_gap = done + 8 + done // 4, gap
                if tol is None and is_cheap and is_quick and done < max_iter:
                    gap = 1.0
            yield Step(Factored(left, right), objective, gap)

            if done >= tune_at:
                now = self.target[some] - tau * self.dual[some], self.dual[some].copy()
                primal, dual = (np.linalg.norm(a - b) for a, b in zip(now, marks, strict=True))
                if dual:
                    tau = float(np.clip(0.7 * primal / dual, tau / 5, tau * 5))
                marks, tune_at = now, done + 2 + done // 3

    def _gap(self, objective: float, goal: float) -> float:
        """Any ``G`` on the cells with ``|G|_2 <= 1`` and ``|G|_max <= alpha`` gives a bound.

        The iterate meets the second condition. Scaling it down meets the first, but loses far less
        after it has been projected on each set in turn.
        """
        dual = self.dual.copy() if self.is_narrow else self.dual
        into = right = np.empty((dual.shape[1], 0))

        def project(rows: slice) -> tuple[Any, ...]:
            block, gaps = dual[rows], np.isnan(self.data[rows])
            if right.size:
                np.clip(block - block @ into @ right.T, -self.alpha, self.alpha, out=block)
                block[gaps] = 0
            return self._gram(block), np.vdot(block, np.where(gaps, 0, self.data[rows]))

        for _ in range(3 if self.is_narrow else 1):
            gram, product = self._sweep(project)
            excess, right = _above(gram, 1) if self.is_narrow else (spectral_norm(dual) - 1, right)
            self.bound = max(self.bound, product / (1 + np.max(excess, initial=0)))
            if not goal < (gap := objective - self.bound) < 20 * goal:
                break
            into = right * (excess / (excess + 1))
        return float(gap)


def _above(gram: Array, threshold: float) -> tuple[Array, Array]:
    """By how much singular values exceed a threshold, and their vectors, from a Gram matrix."""
    squares, axes = np.linalg.eigh(gram)
    kept = squares > threshold**2
    return np.sqrt(squares[kept]) - threshold, np.ascontiguousarray(axes[:, kept])


def _add_up(parts: Iterator[Any]) -> list[Any]:
    totals = list(next(parts))
    for part in parts:
        totals = [total + each for total, each in zip(totals, part, strict=True)]
    return totals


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
