"""Matrix covariates as a loss, on all the samples or on a fold of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from subspan._typing import Array
from subspan.linalg.factored import Point
from subspan.losses import Design, SquaredLoss
from subspan.solvers.regression.paths import Fold


@dataclass(frozen=True)
class Covariates:
    """Flattened matrices in the rows of an array, a sparse array or an operator, and responses.

    The intercept is never an unknown: with one, every vector of samples is centred instead.
    """

    matrix: Any
    shape: tuple[int, int]
    y: Array
    intercept: bool

    @classmethod
    def of(cls, matrix: Any, shape: tuple[int, int], y: Array, intercept: bool) -> Self:
        """An array is centred once and for all, so that a large offset costs no digits."""
        if intercept and isinstance(matrix, np.ndarray):
            matrix = matrix - matrix[0]
            matrix -= matrix.mean(axis=0)
        return cls(matrix, shape, y, intercept)

    @cached_property
    def design(self) -> Design:
        return Design(self.matrix, self.shape)

    @cached_property
    def squared_norm(self) -> float:
        """The line search needs only a bound, and the sum of squares is the cheapest."""
        entries = self.matrix.data if sparse.issparse(self.matrix) else self.matrix
        if isinstance(entries, np.ndarray):
            return float(np.vdot(entries, entries))
        return 1.01 * self.design.squared_norm

    @property
    def varies(self) -> bool:
        """Whether the matrices differ from one another or, with no intercept, from zero."""
        probes = self.design(np.random.default_rng(0).standard_normal(self.shape))
        return bool(np.abs(self.centre(probes)).max() > 1e-13 * np.abs(probes).max())

    def loss(self, rows: Array | slice = slice(None)) -> SquaredLoss:
        """Half the mean squared error on some rows."""
        targets = self.centre(self.y[rows] - self.y[0] * self.intercept)
        return SquaredLoss(_Rows(self, rows), targets, 1 / targets.size)

    def fold(self, train: Array, test: Array) -> Fold:
        def error(coef: Array) -> float:
            residuals = self.y - self.design(coef)
            return float(np.sum((residuals[test] - self.intercept * residuals[train].mean()) ** 2))

        return Fold(self.loss(train), error, error(np.zeros(self.shape)))

    def centre(self, values: Array) -> Array:
        return values - values.mean() if self.intercept else values


@dataclass(frozen=True)
class _Rows:
    """The map to some of the samples. It shares the matrix, so that folds take no memory."""

    data: Covariates
    rows: Array | slice

    def __call__(self, point: Point) -> Array:
        return self.data.centre(self.data.design(point)[self.rows])

    def adjoint(self, residuals: Array) -> Array:
        padded = np.zeros(self.data.y.size)
        padded[self.rows] = self.data.centre(residuals)
        return self.data.design.adjoint(padded)

    @property
    def squared_norm(self) -> float:
        return self.data.squared_norm
