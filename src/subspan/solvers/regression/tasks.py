"""Many small regressions as one loss over the matrix of their departures from a shared mean."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from subspan._typing import Array
from subspan.linalg.factored import Factored, Point
from subspan.linalg.threads import Threads
from subspan.losses import SquaredLoss, TaskDesigns
from subspan.solvers.iteration import Result, Stop
from subspan.solvers.regression.design import triangular
from subspan.solvers.regression.folds import make_folds
from subspan.solvers.regression.paths import Fold, Scale, Schatten, cross_validate, fit_at
from subspan.solvers.regression.reduced_rank.model import Features


def by_task(rows: Array, tasks: Array, n_tasks: int) -> list[Array]:
    """Each task's rows, or fewer with the same Gram matrix."""
    order = np.argsort(tasks, kind="stable")
    blocks = np.split(rows[order], np.bincount(tasks, minlength=n_tasks).cumsum()[:-1])
    return [triangular(b) if len(b) > b.shape[1] else b for b in blocks]


def in_row_space(rows: Array, width: int) -> tuple[Array, Callable[[Array], Array]]:
    """Rows with no more features than samples, and the map from their coefficients back.

    The penalties ignore rotations, so no coefficient leaves the span of the ``width`` features.
    """
    if width <= len(rows):
        return rows, lambda coef: coef
    basis, triangle = np.linalg.qr(rows[:, :width].T)

    def lift(coef: Array) -> Array:
        return np.concatenate([basis @ coef[: len(rows)], coef[len(rows) :]])

    return np.hstack([triangle.T, rows[:, width:]]), lift


class Tasks:
    """The linear map from the departures, one column a task, to the samples.

    ``rows`` holds the features, then ones if there is an ``intercept``, and then the response. The
    shared mean is a ridge regression of what the departures leave over, so it is no unknown: the
    map ends with the root of the matrix that takes those leftovers to their residuals.

    Its penalty is the likeliest for the pooled samples, times ``noise_share``: the part of their
    error that is noise, and not the tasks' differences. With None, only the intercept is shared.
    """

    def __init__(
        self, rows: Array, tasks: Array, n_tasks: int, intercept: bool, noise_share: float | None
    ) -> None:
        blocks = by_task(rows, tasks, n_tasks)
        self._designs, pooled = TaskDesigns([b[:, :-1] for b in blocks]), np.vstack(blocks)
        self._n, self._y, width = len(rows), pooled[:, -1], rows.shape[1] - 1 - intercept
        self.squared_norm = max(float(np.sum(block[:, :-1] ** 2)) for block in blocks)

        X, ones = (
            pooled[:, :width] * (noise_share is not None),
            pooled[:, width:-1] / np.sqrt(self._n),
        )
        X_means = ones.T @ X
        features = Features(X - ones @ X_means, max(self._n - intercept, 1), np.ones(width))
        centred = self._y - ones @ (self._y @ ones)
        likeliest = features.likeliest(*features.split(centred[:, None]))[0]
        self.mean_penalty = likeliest * (noise_share or 1)
        shares = features.fitted_shares(self.mean_penalty)[:, 0]
        self._basis = np.hstack([features.left, ones])
        self._cuts = np.append(1 - np.sqrt(1 - shares), np.ones(int(intercept)))
        # From coordinates in that basis to the shared mean.
        slopes = np.pad(features.right * (shares / features.values), ((0, 0), (0, int(intercept))))
        offset = (np.eye(self._cuts.size)[shares.size :] - X_means @ slopes) / np.sqrt(self._n)
        self._to_mean = np.vstack([slopes, offset])

    def __call__(self, point: Point) -> Array:
        return self._discount(self._designs(point))

    def adjoint(self, residuals: Array) -> Array:
        return self._designs.adjoint(self._discount(residuals))

    @cached_property
    def loss(self) -> SquaredLoss:
        return SquaredLoss(self, self._discount(self._y), 1 / self._n)

    def mean(self, departures: Array) -> Array:
        """The shared coefficients that go with these departures."""
        return np.asarray(self._to_mean @ ((self._y - self._designs(departures)) @ self._basis))

    def fold(self, rows: Array, tasks: Array) -> Fold:
        """These samples for training, and the given ones for testing."""

        def error(departures: Array) -> float:
            coef = self.mean(departures) + departures.T[tasks]
            return float(np.sum((rows[:, -1] - np.einsum("ij,ij->i", rows[:, :-1], coef)) ** 2))

        return Fold(self.loss, error, float(rows[:, -1] @ rows[:, -1]))

    def _discount(self, values: Array) -> Array:
        return np.asarray(values - self._basis @ (self._cuts * (values @ self._basis)))


def fit_tasks(
    rows: Array,
    tasks: Array,
    *,
    intercept: bool,
    shared_mean: bool,
    p: float,
    alpha: float | None,
    stop: Stop,
    rng: np.random.Generator,
    threads: Threads,
) -> tuple[Tasks, float, Result[Factored]]:
    """The problem that was solved, its ``alpha``, and the departures."""
    splits, n_tasks = make_folds(len(rows), rng, tasks), int(tasks.max()) + 1
    share, chosen = 1.0 if shared_mean else None, alpha
    for attempt in range(2):
        whole = Tasks(rows, tasks, n_tasks, intercept, share)
        family = Schatten(Scale.of(whole.loss), p)
        if alpha is not None and (attempt or not shared_mean):
            break
        folds = [
            Tasks(rows[train], tasks[train], n_tasks, intercept, share).fold(
                rows[test], tasks[test]
            )
            for train, test in splits
        ]
        chosen, error = cross_validate(family, folds, threads, alpha)
        # A mean that is shrunk for noise that is not there would be passed to the departures.
        pooled = sum(fold.error(np.zeros(family.scale.shape)) for fold in folds)
        if not shared_mean or error >= pooled / 2:
            break
        share = max(error / pooled, 1e-12)
    assert chosen is not None
    return whole, chosen, fit_at(family, whole.loss, chosen, stop)
