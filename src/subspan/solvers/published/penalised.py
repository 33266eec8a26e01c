"""The penalised nuclear norm: continuation, and its solution by proximal steps or on factors."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice, repeat
from typing import Any, Literal

import numpy as np

from subspan._typing import Array
from subspan.linalg.factored import Factored
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import solve_rows
from subspan.linalg.thresholding import FRSVT, Thresholder, WarmSVD
from subspan.penalties import L1, Spectral
from subspan.solvers.iteration import Result, Step
from subspan.solvers.limits import SINGLE_PRECISION_NOISE, next_rank
from subspan.solvers.proximal import Certificate, lower_bound, proximal_steps
from subspan.solvers.published.task import MOSTLY, Steps, Task

Thresholding = Literal["warm", "frsvt"]

_SWEEPS = 3  # Between proximal steps, which alone can change the rank.
_WINDOW = 3
_HANDOVER = 2e-3  # The relative fall of the objective that counts as slow.


def thresholder(
    task: Task, kind: Thresholding, rank: int | None, start: Factored, n_iter: int = 1
) -> Thresholder:
    """The partial SVD, for iterates of at most this rank that begin at ``start``."""
    rank = rank or task.rank_limit
    if kind == "frsvt":
        svd: WarmSVD = FRSVT(task.rng, max_rank=rank)
    else:
        svd = WarmSVD(task.rng, n_iter=n_iter, max_rank=rank)
    if start.rank:
        svd.start_from(start.left, start.right)
    return svd


def nuclear_norm(matrix: Factored) -> float:
    """Of an iterate in the form ``Factored(U * s, V)``, which every solver here keeps."""
    return float(np.sqrt(np.einsum("ij,ij->j", matrix.left, matrix.left)).sum())


@dataclass
class Continuation:
    """Multiples of the penalty that fall to 1, so that the rank stays low on the way.

    The multiple falls by ``ratio`` when a step moves its objective by less than ``settle`` times
    the loss. Any sooner, and spurious components appear that a small penalty takes ages to remove.
    """

    alpha: float
    multiple: float
    ratio: float
    settle: float
    _last: float = field(default=np.inf, init=False)

    def __iter__(self) -> Iterator[float]:
        self.multiple *= self.ratio
        while self.multiple > 1:
            yield self.multiple

    def follow(self, steps: Steps) -> Steps:
        """Pass on the steps of a solver that draws its multiples from this."""
        for step in steps:
            if self.multiple > 1:
                cost = self.alpha * nuclear_norm(step.solution)
                fall = self._last - step.objective - (self.multiple - 1) * cost
                if abs(fall) <= self.settle * (step.objective - cost) + 1e-13 * step.objective:
                    self.multiple *= self.ratio
                self._last = step.objective + (self.multiple - 1) * cost
            yield step


@dataclass(frozen=True)
class Penalised:
    """Minimise ``task.loss + alpha |X|_*``, at a rank of at most ``rank`` if that is given.

    ``start`` solves the problem at the penalty ``above``. Residuals are relative duality gaps,
    sought down to ``tol``. At the bound on the rank the gap need not close, so the objective's fall
    over three steps, as a share of the loss, serves too. With no ``tol``, that alone does.
    """

    task: Task
    alpha: float
    rank: int | None
    start: Factored
    above: float
    tol: float | None
    double: bool = False  # Whether to forgo single precision where it would do.

    def _continuation(self, ratio: float, settle: float) -> Continuation:
        return Continuation(self.alpha, self.above / self.alpha, ratio, settle)

    def proximal(self, svd: Thresholding, ratio: float, settle: float, **options: Any) -> Steps:
        """By ``proximal_steps`` with these options, and continuation at this pace."""
        penalty = Spectral(L1(self.alpha), thresholder(self.task, svd, self.rank, self.start))
        if self.task.density > MOSTLY:  # The penalty can fall as fast as the error.
            ratio, settle = min(ratio, 0.5), max(settle, 0.05)
        path = self._continuation(ratio, settle)
        steps = proximal_steps(
            self.task.loss, penalty, self.start, continuation=path, gap=self.tol or 0, **options
        )
        return self._or_settled(path.follow(steps))

    def fastest(self) -> Steps:
        """Accelerated proximal steps, after alternating ridge regressions if cells are sparse.

        The regressions are blind to uneven sampling, and settle strong components in a few sweeps.
        But they are slow on components near the threshold, which proximal steps handle well.
        """
        task, rest = self.task, self
        if not task.sampling.is_dense:
            path, before = self._continuation(0.3, 0.05), np.inf
            for step in self._or_settled(path.follow(self._on_factors(chain(path, repeat(1.0))))):
                yield step
                matrix, slow = step.solution, step.objective > (1 - _HANDOVER) * before
                weakest = np.linalg.norm(matrix.left, axis=0).min(initial=np.inf)
                faint = task.density * weakest < 0.1 * self.alpha and matrix.rank != self.rank
                if slow and faint:
                    break
                before = step.objective if step.residual < np.inf else np.inf
            rest = replace(self, start=matrix, above=self.alpha)
        first = task.stepping(None)["step"]
        yield from rest.proximal("warm", 0.3, 0.05, step=first, growth=1.1)

    def rescued(self, steps: Steps, patience: int) -> Steps:
        """So many of the steps, and then the fastest from where they ended."""
        for step in islice(steps, patience):
            yield step
        yield from replace(self, start=step.solution, above=self.alpha).fastest()

    def _or_settled(self, steps: Steps) -> Steps:
        recent = deque([np.inf] * (_WINDOW + 1), _WINDOW + 1)
        for step in steps:
            recent.append(step.objective if step.residual < np.inf else np.inf)
            rank = step.solution.rank
            loss = step.objective * (1 + 1e-10) - self.alpha * nuclear_norm(step.solution)
            spread = np.ptp(recent) / loss if max(recent) < np.inf else np.inf
            if self.tol is None or rank == self.rank:
                step = step._replace(residual=min(step.residual, spread))
            elif self.rank is None and spread < 1e-3:
                self.task.check_rank(rank, f"alpha={self.alpha:g}")
            yield step

    def _on_factors(self, multiples: Iterator[float]) -> Steps:
        """``|X|_*`` is the least ``(|A|^2 + |B|^2) / 2`` with ``X = AB'``, so solve for A and B in
        turn, with momentum. A proximal step now and then adds and removes components."""
        task, loss, matrix = self.task, self.task.loss, self.start
        certificate = Certificate(loss, Spectral(L1(self.alpha)), self.tol or 0)
        svd = thresholder(task, "warm", self.rank, matrix, n_iter=2)
        assert isinstance(svd, WarmSVD)
        most, residuals = svd.max_rank or task.most_rank, loss.residuals(matrix)
        previous, run, objective, gap = matrix.left[:, :0], 0, np.inf, np.inf

        for done, multiple in zip(count(), multiples, strict=False):
            alpha = self.alpha * multiple
            if pruned := done % _SWEEPS == 0 or not matrix.rank:
                svd.max_rank = min(most, max(next_rank(matrix.rank, most), matrix.rank * 5 // 4))
                matrix = _change_rank(task, matrix, residuals, Spectral(L1(alpha), svd))
            if matrix.rank:
                left = matrix.left / np.sqrt(np.linalg.norm(matrix.left, axis=0))
                ahead = left + run / (run + 3) * (left - _aligned(previous, left))
                previous, matrix = left, _sweep(task, ahead, alpha, self._precision(residuals))
            residuals = loss.residuals(matrix)
            before, objective = objective, loss.value(residuals) + self.alpha * nuclear_norm(matrix)
            run = run + 1 if objective < before and multiple == 1 else 0
            if multiple == 1 and (pruned or gap == np.inf):
                gap = certificate.gap(objective, residuals)
            yield Step(matrix, objective, gap)

    def _precision(self, residuals: Array) -> type[np.floating]:
        values = self.task.sampling.cells.values
        size = float(values @ values)
        rough = float(residuals @ residuals) > 10 * SINGLE_PRECISION_NOISE * size
        in_range = 1e-12 < size / values.size < 1e12
        loose = not self.double and (self.tol or 1) >= 1e-5
        return np.float32 if rough and in_range and loose else np.float64

    def gap(self, result: Result[Factored]) -> float:
        """The relative duality gap at the end of a run."""
        if result.converged and result.solution.rank != self.rank:
            return result.residual
        loss = self.task.loss
        bound = lower_bound(loss, Spectral(L1(self.alpha)), loss.residuals(result.solution))
        return max(1 - bound / result.objective, 0.0)


def _change_rank(task: Task, matrix: Factored, residuals: Array, penalty: Spectral) -> Factored:
    """A proximal step of half the length that the curvature along the iterate would allow."""
    seen = task.loss.targets - residuals
    curvature = seen @ seen / np.vdot(matrix.left, matrix.left) if matrix.rank else task.density
    step = 0.5 / max(curvature, task.density)
    return penalty.prox(task.loss.descended(matrix, residuals, step), step)[0]


def _aligned(previous: Array, left: Array) -> Array:
    """Factors are known only up to a rotation, so turn ``previous`` to face ``left``."""
    if not previous.size:
        return left
    first, _, second = np.linalg.svd(previous.T @ left, full_matrices=False)
    turned = previous @ (first @ second)
    return np.asarray(turned + left @ (np.eye(left.shape[1]) - second.T @ second))


def _sweep(task: Task, left: Array, alpha: float, dtype: type[np.floating]) -> Factored:
    """The best right factor for ``left``, with the centres, and then the best left one."""
    rank, (rows, columns) = left.shape[1], (roots[:, None] for roots in task.roots)

    def solve(axis: int, design: Array, ridge: Array, shifts: Array | None = None) -> Array:
        return solve_rows(
            task.grouped(axis, dtype), design, np.diag(ridge), shifts=shifts,
            strengths=task.roots[axis] ** 2, threads=task.threads,
        ).means  # fmt: skip

    ridge = np.full(rank, alpha)
    if task.centred:
        both = solve(1, np.column_stack([left / rows, rows**0]), np.append(ridge, 1e-9))
        right, centres = both[:, :-1], both[:, -1]
    else:
        right, centres = solve(1, left / rows, ridge), None
    left = solve(0, right, ridge, centres) * rows
    if task.centred:  # The centres take the part that all rows share, and at no cost.
        left -= rows * (rows.T @ left / np.vdot(rows, rows))
    return _principal(left, right * columns)


def _principal(left: Array, right: Array) -> Factored:
    """``Factored(U * s, V)`` through Gram matrices, without components that have died out."""
    size = float(np.abs(left).max()) or 1.0
    padded = (np.pad(side / size, ((0, 0), (0, 1))) for side in (left, right))
    turns = Factors(*padded).balancing_turns()[:, :-1, :-1]
    left, right = left @ turns[0], right @ turns[1]
    lengths = np.linalg.norm(right, axis=0)
    values = lengths * np.linalg.norm(left, axis=0)
    alive = values > 1e-10 * values.max()
    return Factored(left[:, alive] * lengths[alive], right[:, alive] / lengths[alive])
