"""Matrices that pass through the cells: the least nuclear norm, and SVT's relaxation of it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.factored import Factored
from subspan.linalg.thresholding import spectral_norm
from subspan.penalties import L1, Spectral
from subspan.solvers.iteration import Step, Stop
from subspan.solvers.published.penalised import (
    Penalised,
    Thresholding,
    nuclear_norm,
    thresholder,
)
from subspan.solvers.published.task import Steps, Task

Rounds = Iterator[tuple[Factored, Array, Array]]  # A matrix, its residuals, and the multipliers.

_INNER_STEPS = 8


def least_norm_steps(task: Task, rank: int | None, tol: float) -> Steps:
    """Minimise ``|X|_*`` among the matrices through the cells, by the method of multipliers.

    The residual is a relative duality gap. Its upper end adds to ``|X|_*`` a bound on the nuclear
    norm of the misfit, so it holds although ``X`` meets the constraints only in the limit.
    """
    loss, scales = task.loss, task.sampling.scales
    lower, due = 0.0, 0
    rounds = _admm if task.sampling.is_dense else _bregman
    for done, (matrix, residuals, multipliers) in enumerate(rounds(task, rank)):
        if rank is None:
            task.check_rank(matrix.rank, "Passing through every cell")
        misfit = float(np.linalg.norm(residuals if scales is None else residuals / scales))
        objective, slack = nuclear_norm(matrix), np.sqrt(min(task.shape)) * misfit
        if done >= due and (slack <= tol * objective or done >= due + 50):
            size = spectral_norm(loss.descent(multipliers))
            lower = max(lower, float(multipliers @ loss.targets) / (size or 1))
            due = done + 1 + done // 8
        upper = objective + slack
        yield Step(matrix, objective, max(upper - lower, slack) / upper)


def _admm(task: Task, rank: int | None) -> Rounds:
    """One threshold to each update of the multipliers (Lin, Chen and Ma's inexact method)."""
    loss, matrix = task.loss, Factored.zeros(task.shape)
    step = 1 / loss.lipschitz  # 1, unless the norm is weighted.
    penalty = Spectral(L1(0.1 * task.largest_alpha), thresholder(task, "warm", rank, matrix, 2))
    residuals, multipliers = loss.targets, np.zeros(loss.targets.size)
    while True:
        matrix = penalty.prox(loss.descended(matrix, residuals + multipliers, step), step)[0]
        residuals = loss.residuals(matrix)
        multipliers = multipliers + residuals
        yield matrix, residuals, multipliers


def _bregman(task: Task, rank: int | None) -> Rounds:
    """Solve a penalised problem roughly, add what it misses to its targets, and repeat."""
    cells, alpha = Cells.from_rows(task.sampling.cells), 0.02 * task.largest_alpha
    first = Penalised(task, alpha, rank, Factored.zeros(task.shape), task.largest_alpha, None)
    matrix = Stop(1e-3, 100).run(first.fastest()).solution
    multipliers = np.zeros(len(cells))
    while True:
        residuals = task.loss.residuals(matrix)
        multipliers = multipliers + residuals
        yield matrix, residuals, multipliers
        shifted = replace(task, cells=replace(cells, values=cells.values + multipliers))
        steps = Penalised(shifted, alpha, rank, matrix, alpha, None, double=True).fastest()
        *_, (matrix, _, _) = islice(steps, _INNER_STEPS)


def without_repeats(cells: Cells) -> Cells:
    """No matrix passes through two values of one cell, so take their mean."""
    sums, counts = (
        csr_array((values, (cells.rows, cells.columns)), cells.shape).tocoo()
        for values in (cells.values, np.ones(len(cells)))
    )
    rows, columns = (positions.astype(np.int32) for positions in sums.coords)
    return Cells(rows, columns, sums.data / counts.data, cells.shape)


def svt_steps(
    task: Task, rank: int | None, tau: float | None, step: float | None, svd: Thresholding
) -> Steps:
    """Ascent on the dual of ``min tau |X|_* + |X|^2 / 2`` through the cells.

    The step halves whenever it would lower the dual. The residual is the relative misfit.
    """
    loss, safe = task.loss, 1 / task.loss.lipschitz
    tau = tau or 5 * task.size / np.sqrt(task.density)
    step = step or 1.2 / task.density
    penalty = Spectral(L1(tau), thresholder(task, svd, rank, Factored.zeros(task.shape), 2))
    # Skip the steps that would leave X at zero.
    kept = np.floor(tau / (step * task.largest_alpha)) * step * loss.targets
    dual, residuals = float(kept @ loss.targets), loss.targets
    while True:
        while True:
            multipliers = kept + step * residuals
            matrix, cost = penalty.prox(loss.descent(multipliers), 1)
            energy = float(np.vdot(matrix.left, matrix.left)) / 2
            reached = float(multipliers @ loss.targets) - energy
            if reached >= dual * (1 - 1e-9) or step <= safe:
                break
            step = max(step / 2, safe)
        if rank is None:
            task.check_rank(matrix.rank, "SVT")
        kept, dual, residuals = multipliers, reached, loss.residuals(matrix)
        yield Step(matrix, cost + energy, float(np.linalg.norm(residuals)) / task.size)
