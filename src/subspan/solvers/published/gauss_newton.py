"""Gauss-Newton on the factors, with a growing rank and a prior that fades with the misfit."""

from collections.abc import Callable

import numpy as np

from subspan._kernels.jit import plain
from subspan._kernels.products import tangent_product
from subspan._typing import Array
from subspan.linalg.factored import Factored
from subspan.linalg.ridge import solve_rows
from subspan.solvers.published.fixed_rank import spectral_start
from subspan.solvers.published.task import MOSTLY, Steps, Task

_STALLED = 0.97  # The rank grows when a step leaves this share of the misfit.
_FLAT = 0.7  # It grows faster when all the steps at the last rank left this share.
_AT_ONCE = 10  # The most components that join for being plain to see.
_INNER_TOL = 0.03
_MOST_INNER_STEPS = 60


def gauss_newton_steps(task: Task, rank: int, start: Factored) -> Steps:
    """Fit the cells within the tangent space at ``U S V'``, and truncate to the rank.

    A weak component fitted before the strong ones have settled fastens on a few cells and never
    lets go. So components join only when progress stalls. Where most cells are observed, those
    of like strength join together.
    """
    matrix, residuals = start, task.loss.residuals(start)
    misfit = before = float(np.linalg.norm(residuals))
    at_growth, at_once = np.inf, _AT_ONCE if task.density > MOSTLY else 0
    left, values, right = start.svd()
    while True:
        if grown := values.size < rank and misfit >= _STALLED * before:
            extra = 1 + (values.size // 3 if misfit > _FLAT * at_growth else 0)
            least, most = (min(values.size + more, rank) for more in (extra, at_once))
            left, core, right = spectral_start(task, least, matrix, most)
            turn, values, other = np.linalg.svd(core)
            left, right, at_growth = left @ turn, right @ other.T, misfit
        moves = _tangent_step(task, left, values, right, residuals)
        before = misfit
        for length in 0.5 ** np.arange(10):
            moved = Factored(left * values + length * moves[0], right)
            new = [
                part[..., : values.size]
                for part in (moved + Factored(left, length * moves[1])).svd()
            ]
            matrix = Factored(new[0] * new[1], new[2])
            residuals = task.loss.residuals(matrix)
            if (misfit := float(np.linalg.norm(residuals))) < 1.05 * before:
                break
        left, values, right = new
        yield task.step(matrix, misfit, np.inf if grown or values.size < rank else before)


def _tangent_step(
    task: Task, left: Array, values: Array, right: Array, residuals: Array
) -> tuple[Array, Array]:
    """The ``A`` and ``B`` for which ``A V' + U B'`` best fits the residuals, under the prior.

    The mean squared misfit stands for the noise, and each component's size for its prior spread,
    though for no less than half of what noise alone would give.
    """
    (n, m), cells, rank = task.shape, task.grouped(0), values.size
    noise = max(float(residuals @ residuals), (1e-15 * task.size) ** 2) / residuals.size
    edge = np.sqrt(noise / task.density) * (np.sqrt(n) + np.sqrt(m))
    ridge = noise / np.maximum(values, edge / 2) ** 2
    if task.centred:  # One more component, whose left vector is constant, moves the centres.
        left = np.column_stack([left, np.full(n, n**-0.5)])
        right = np.column_stack([right, np.zeros(m)])
        values, ridge = np.append(values, 0), np.append(ridge, 1e-9 / (n * m))
    left, right, descent = plain(left), plain(right), task.loss.descent(residuals)
    ridges = np.repeat([n * ridge, m * ridge], [n, m], axis=0)
    pull = np.vstack([descent @ right, descent.T @ left])
    pull -= ridges * values * np.vstack([left, right])

    def normal(move: Array) -> Array:
        out: Array = ridges * move
        sides = move[:n], move[n:], out[:n], out[n:]
        tangent_product(cells.indptr, cells.indices, left, right, *sides)
        return out

    # Each row's and each column's own regression makes the preconditioner.
    roots = np.concatenate([
        solve_rows(task.grouped(axis), design, np.diag(size * ridge), covariance=True,
                   threads=task.threads).covariance_roots
        for axis, design, size in ((0, right, n), (1, left, m))
    ])  # fmt: skip

    def across(move: Array) -> Array:
        """Only ``B`` moves within the span of ``U``. Letting ``A`` too would stall the solve."""
        return np.vstack([move[:n] - left @ (left.T @ move[:n]), move[n:]])

    def precondition(pull: Array) -> Array:
        return across(np.vecmat(np.matvec(roots, across(pull)), roots))

    enough = 1e-6 * noise * residuals.size
    move = _conjugate_gradients(normal, precondition, pull, enough)
    return move[:n, :rank], move[n:, :rank]


def _conjugate_gradients(
    normal: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    pull: Array,
    enough: float,
) -> Array:
    """Solve roughly: to a share of the first error, or until less than ``enough`` is to gain."""
    move, direction = np.zeros_like(pull), precondition(pull)
    first = square = float(np.vdot(pull, direction))
    for _ in range(_MOST_INNER_STEPS):
        if square <= max(_INNER_TOL**2 * first, enough):
            break
        image = normal(direction)
        length = square / float(np.vdot(direction, image))
        move += length * direction
        pull = pull - length * image
        scaled = precondition(pull)
        last, square = square, float(np.vdot(pull, scaled))
        direction = scaled + square / last * direction
    return move
