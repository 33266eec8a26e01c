"""Least squares at a fixed rank: the iterated SVD, LMaFit and OptSpace.

Each starts as its paper does, or carries on from a ``start`` of no higher rank.
"""

from itertools import count

import numpy as np

from subspan._typing import Array
from subspan.linalg.factored import Factored
from subspan.linalg.svd import orthonormal, partial_svd
from subspan.penalties import AtMost, Spectral
from subspan.solvers.proximal import proximal_steps
from subspan.solvers.published.penalised import Thresholding, thresholder
from subspan.solvers.published.task import Steps, Task

_QUIET_STEPS = 5  # After a change of rank, slow progress says nothing for this long.
_ALIKE = 3.0  # Components within this factor of one another can be fitted together.
_CLEAR = 1.5  # Times the largest singular value of even noise.


def iterated_svd_steps(
    task: Task, rank: int, start: Factored, step: float | None, svd: Thresholding
) -> Steps:
    """``X <- P_r(X + step P(Y - X))``."""
    penalty = Spectral(AtMost(rank), thresholder(task, svd, rank, start))
    before = np.inf
    for new in proximal_steps(task.loss, penalty, start, accelerate=False, **task.stepping(step)):
        misfit = (2 * new.objective) ** 0.5
        yield task.step(new.solution, misfit, before)
        before = misfit


def lmafit_steps(task: Task, rank: int, start: Factored, grow_below: float | None = None) -> Steps:
    """Successive over-relaxation of ``A = orth(Z B)``, ``B = Z'A``, with ``Z = AB' + omega R``.

    With ``grow_below``, the rank starts one above that of ``start``, and grows toward ``rank``
    whenever the misfit falls by less than that share.
    """
    loss, safe = task.loss, min(1 / task.loss.lipschitz, 1)
    matrix = _widened(task, start, rank if grow_below is None else start.rank + 1)
    residuals = loss.residuals(matrix)
    misfit, omega, delta, age = float(np.linalg.norm(residuals)), 1.0, 1.0, 0
    while True:
        target = loss.descended(matrix, residuals, omega)
        left = orthonormal(target @ matrix.right)
        new = Factored(left, target.T @ left)
        new_residuals = loss.residuals(new)
        before, reached = misfit, float(np.linalg.norm(new_residuals))
        if reached >= before and omega > safe:
            delta = 0.1 * max(omega - 1, delta)
            omega = 1.0 if omega > 1 else max(omega / 2, safe)  # Repeated cells need less than 1.
            continue
        matrix, residuals, misfit, age = new, new_residuals, reached, age + 1
        if misfit > 0.7 * before:
            delta = max(delta, (omega - 1) / 4)
            omega += delta
        final = matrix.rank == rank and age > _QUIET_STEPS
        yield task.step(matrix, misfit, before if final else np.inf)
        if grow_below and matrix.rank < rank and before - misfit < grow_below * before:
            wider = min(matrix.rank + 1 + (matrix.rank >= 50), rank)
            matrix, age = _widened(task, matrix, wider), 0


def _widened(task: Task, matrix: Factored, rank: int) -> Factored:
    """The same matrix, with zero columns on the left and random ones on the right."""
    (n, m), extra = task.shape, rank - matrix.rank
    wider: Factored = matrix + Factored(np.zeros((n, extra)), task.rng.standard_normal((m, extra)))
    return wider


def optspace_steps(task: Task, rank: int, start: Factored) -> Steps:
    """Gradient descent on two Grassmann manifolds, of the misfit under the best core ``S``."""
    loss = task.loss
    left, core, right = spectral_start(task, rank, start)
    core, residuals = best_core(task, left, core, right)
    misfit, step = float(np.linalg.norm(residuals)), np.inf
    for age in count(1):
        descent = loss.descent(residuals)
        moves = descent @ right @ core.T, descent.T @ left @ core
        slope = sum(float(np.vdot(move, move)) for move in moves)
        before = misfit
        step = min(2 * step, 2 / (task.density * np.linalg.norm(core, 2) ** 2)) if slope else 0
        while step * slope > 1e-15 * before**2:
            sides = orthonormal(left + step * moves[0]), orthonormal(right + step * moves[1])
            guess = (sides[0].T @ left) @ core @ (right.T @ sides[1])
            tried = best_core(task, sides[0], guess, sides[1])
            if (reached := float(np.linalg.norm(tried[1]))) ** 2 <= before**2 - step * slope / 2:
                (left, right), (core, residuals), misfit = sides, tried, reached
                break
            step /= 2
        yield task.step(Factored(left @ core, right), misfit, before if age > 1 else np.inf)


def spectral_start(
    task: Task, rank: int, start: Factored, most: int = 0
) -> tuple[Array, Array, Array]:
    """``U, S, V`` for ``start``, with the leading directions of what it misses up to ``rank``.

    Rows and columns with over twice the mean count would dominate those, so they are thinned. The
    rank may rise to ``most``, by directions that are clear of noise and like the first in size.
    """
    known = min(start.rank, rank)
    if (extra := rank - start.rank) > 0:
        cells, residuals = task.sampling.cells, task.loss.residuals(start) / task.size
        rows, columns = (np.minimum(2 * n.mean() / np.maximum(n, 1), 1) for n in task.counts)
        shares = rows.repeat(cells.counts) * columns[cells.indices]
        residuals *= task.rng.random(shares.size) < shares
        count = max(rank, most) - known
        thinned = task.loss.descent(residuals)
        left, values, right = partial_svd(thinned, count, task.rng, 4)
        edge = np.linalg.norm(residuals) * sum(side**-0.5 for side in task.shape)
        extra = max(extra, int(np.sum(values > max(values[0] / _ALIKE, _CLEAR * edge))))
        left, right = (
            left[:, :extra] - task.centred * left[:, :extra].mean(axis=0),
            right[:, :extra],
        )
        start = Factored(np.hstack([start.left, left]), np.hstack([start.right, right]))
    (left, first), (right, second) = np.linalg.qr(start.left), np.linalg.qr(start.right)
    return left, first[:, :known] @ second[:, :known].T, right


def refitted(task: Task, matrix: Factored) -> Factored:
    """The best fit with the same row and column spaces."""
    left, values, right = matrix.svd()
    return Factored(left @ best_core(task, left, np.diag(values), right)[0], right)


def best_core(task: Task, left: Array, core: Array, right: Array) -> tuple[Array, Array]:
    """The ``S`` for which ``U S V'`` fits best, and the residuals, by conjugate gradients.

    They start from ``core``, and end when a step gains less than a millionth of the misfit.
    """
    loss = task.loss
    residuals = loss.residuals(Factored(left @ core, right))
    direction, last = 0 * core, 1.0
    for _ in range(min(core.size + 2, 50)):
        descent = left.T @ (loss.descent(residuals) @ right)
        square = float(np.vdot(descent, descent))
        if square <= 1e-6 * task.density * float(residuals @ residuals):
            break
        direction, last = descent + square / last * direction, square
        image = loss.map(Factored(left @ direction, right))
        length = square / float(image @ image)
        core, residuals = core + length * direction, residuals - length * image
    return core, residuals
