"""Variational Bayes with automatic relevance determination, on the row kernel."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.factored import Factored
from subspan.linalg.ridge import solve_rows
from subspan.linalg.svd import partial_svd
from subspan.solvers.iteration import Step
from subspan.solvers.limits import FIRST_RANK, LEAST_NOISE, next_rank
from subspan.solvers.published.task import Steps, Task

_VAGUE = 1e-6  # The shape and the rate of each precision's gamma prior.
_SETTLED = 0.01  # Components come and go only while the noise changes by less than this share.
_CLEAN = 0.2  # The share of the values that noise must be below, for a component to come back.
_MARGIN = 1.2  # How far beyond the largest singular value of noise it must then be.
_DEAD = 1e-3  # The share of a component's second moment that its mean must keep.


@dataclass(frozen=True)
class _Posterior:
    """Of one factor. Row ``i`` has about ``shares[i]`` times the covariance ``blur``."""

    means: Array
    covariance: Array  # Summed over the rows.
    blur: Array  # Averaged over the cells.
    shares: Array

    @property
    def moment(self) -> Array:
        return np.asarray(self.means.T @ self.means + self.covariance)

    def turned(self, turn: Array) -> "_Posterior":
        covariance, blur = (turn.T @ matrix @ turn for matrix in (self.covariance, self.blur))
        return _Posterior(self.means @ turn, covariance, blur, self.shares)


def variational_steps(task: Task, rank: int | None) -> Steps:
    """Sweeps from at most ``rank`` components; or from 14, doubled while all of them live.

    The objective is half the expected squared error over the cells. The residual is the relative
    change in its root, or that root as a share of the values, whichever is less.
    """
    (n, m), n_cells = task.shape, len(task.cells)
    unit = task.size / np.sqrt(n_cells)
    task = replace(task, cells=replace(task.cells, values=task.cells.values / unit))
    most = task.rank_with_covariances(rank)
    regressions = _Regressions(task)
    first = rank or min(FIRST_RANK, most)
    rows = _fresh(task, task.loss.targets, first)
    noise, errors, pruned = 1.0, [np.inf] * 3, False
    precisions, revived_at = np.ones(rows.means.shape[1]), 0
    edge = _MARGIN * sum(counts.max() ** 0.5 for counts in task.counts)
    while True:
        columns, centres = regressions.solve(1, rows, precisions, noise, None)
        rows, _ = regressions.solve(0, columns, precisions, noise, centres)
        residuals = task.loss.residuals(Factored(rows.means, columns.means))
        # The posteriors' spread adds to the misfit, and each centre takes one noise variance.
        blurs = regressions.reach(0, columns) @ np.vecdot(rows.means @ columns.blur, rows.means)
        spread = noise * (
            rows.means.size - precisions @ np.diag(rows.covariance) + task.centred * m
        )
        error = float(residuals @ residuals + blurs + spread)
        noise, errors = max(error / n_cells, LEAST_NOISE), [*errors[1:], error**0.5]
        change = max(errors) / min(errors) - 1
        rows, columns = _rotated(rows, columns, task.centred)

        k, alive = precisions.size, np.ones(precisions.size, bool)
        if change < _SETTLED or noise < 1e-6:
            alive = np.sum(rows.means**2, axis=0) > _DEAD * np.diag(rows.moment)
            pruned = pruned or not alive.all()
        rows, columns = (side.turned(np.eye(k)[:, alive]) for side in (rows, columns))
        precisions = (n + m + 2 * _VAGUE) / (np.diag(rows.moment + columns.moment) + 2 * _VAGUE)
        # The first sweeps take weak components for noise. One that stands out now comes back.
        if change < _SETTLED and noise < _CLEAN and revived_at < precisions.size < first:
            revived_at, missed = precisions.size, _fresh(task, residuals, 1).means
            if (size := np.vdot(missed, missed)) * task.density > edge * noise**0.5:
                rows = rows.turned(np.eye(revived_at, revived_at + 1))
                rows.means[:, -1:] = missed
                precisions, errors = np.append(precisions, (n + m) / (2 * size)), [np.inf] * 3
                continue
        crowded = rank is None and not pruned and next_rank(k, most) > k
        left_to_do = min(errors[-1] / task.size, np.inf if crowded else change) * alive.any()
        yield Step(Factored(unit * rows.means, columns.means), unit**2 * error / 2, left_to_do)

        if crowded and change < _SETTLED / 10:
            extra = next_rank(k, most) - k
            rows = rows.turned(np.eye(k, k + extra))
            rows.means[:, k:] = _fresh(task, residuals, extra).means
            precisions, errors = np.append(precisions, [precisions.max()] * extra), [np.inf] * 3


def _fresh(task: Task, residuals: Array, rank: int) -> _Posterior:
    """``U sqrt(s)`` of the residuals over the density, held with certainty."""
    left, values, _ = partial_svd(task.loss.descent(residuals, 1 / task.density), rank, task.rng, 2)
    certain = np.zeros((rank, rank))
    return _Posterior(left * np.sqrt(values), certain, certain, np.ones(task.shape[0]))


def _rotated(rows: _Posterior, columns: _Posterior, centred: bool) -> tuple[_Posterior, _Posterior]:
    """The best of the factorisations with the same product (Luttinen and Ilin, 2010).

    Both second moments are then diagonal, and equal per row. Sweeps alone creep toward that.
    """
    if centred:
        rows = replace(rows, means=rows.means - rows.means.mean(axis=0))
    first, second = (np.linalg.cholesky(side.moment / len(side.means)) for side in (rows, columns))
    left, values, right = np.linalg.svd(first.T @ second)
    return rows.turned(second @ right.T / values**0.5), columns.turned(first @ left / values**0.5)


class _Regressions:
    """The update of one factor's posterior, given the other's."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._with_prior = lru_cache(2)(self._add_prior_cells)
        self._patterns = [task.grouped(k).matrix(np.ones(len(task.cells))) for k in (0, 1)]

    def reach(self, axis: int, other: _Posterior) -> Array:
        """How many times ``other.blur`` each row's cells add up to."""
        return np.asarray(self._patterns[axis] @ other.shares)

    def _add_prior_cells(self, axis: int, count: int) -> CompressedRows:
        """The kernel takes one precision, which the blur needs. The prior goes in as cells of 0."""
        cells = self._task.cells.transposed() if axis else self._task.cells
        n, m = cells.shape
        rows, columns = np.indices((n, count), np.int32).reshape(2, -1)
        prior = Cells(rows, m + columns, np.zeros(rows.size), (n, m + count))
        return Cells.join([prior, cells]).by_row()

    def solve(
        self, axis: int, other: _Posterior, precisions: Array, noise: float, shifts: Array | None
    ) -> tuple[_Posterior, Array | None]:
        """The posterior, and for the columns of a centred task their centres too."""
        task, k = self._task, precisions.size
        design, blur = np.vstack([other.means, np.diag(np.sqrt(noise * precisions))]), other.blur
        if intercept := task.centred and axis == 1:
            design = np.column_stack([design, np.arange(len(design)) < len(other.means)])
            blur = np.pad(blur, (0, 1))
        solved = solve_rows(
            self._with_prior(axis, k), design, blur, covariance=True, threads=task.threads,
            shifts=None if shifts is None else np.pad(shifts, (0, k)),
            strengths=self.reach(axis, other),
        )  # fmt: skip
        roots, counts = solved.covariance_roots[:, :, :k], task.counts[axis]
        flat, weights = roots.reshape(-1, k), (counts / counts.sum()).repeat(roots.shape[1])
        covariance, blur = noise * flat.T @ flat, noise * (flat.T * weights) @ flat
        shares = np.einsum("ijk,ijk->ik", roots, roots) @ (noise / k / np.diag(blur))
        centres = solved.means[:, k] if intercept else None
        return _Posterior(solved.means[:, :k], covariance, blur, shares), centres
