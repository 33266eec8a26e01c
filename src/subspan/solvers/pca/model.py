"""The parameters of the model, and what one pass over the samples finds."""

from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.axes import adjoint, power


class Model(NamedTuple):
    """``factors`` is ``(k, d)``. A column that takes no part has infinite ``column_noise``."""

    factors: Array
    mean: Array
    column_noise: Array

    @property
    def coefficients(self) -> Array:
        """The factors, with the mean as one more row."""
        return np.vstack([self.factors, self.mean])

    @property
    def whitened(self) -> Array:
        return np.asarray(self.factors / np.sqrt(self.column_noise))

    def turn(self) -> Array:
        """The unitary matrix that makes the whitened factors orthogonal, strongest first."""
        return np.asarray(adjoint(np.linalg.svd(self.whitened, full_matrices=False)[0]))

    def turned(self, turn: Array | None = None) -> "Model":
        """The same distribution under other factors: by default, the orthogonal ones."""
        return self._replace(factors=(self.turn() if turn is None else turn) @ self.factors)

    def with_coefficients(self, coefficients: Array) -> "Model":
        return self._replace(factors=coefficients[:-1], mean=coefficients[-1])


class Posterior(NamedTuple):
    """What each row says about its scores.

    Attributes
    ----------
    scores, spreads : (n, k)
        Their means and variances.
    misfits : (n,)
        The squared residuals at those means, each over its column's noise, added up.
    log_determinants : (n,)
        Those of the scores' precision matrices.
    """

    scores: Array
    spreads: Array
    misfits: Array
    log_determinants: Array

    def energies(self, row_noise: Array) -> Array:
        """The squared Mahalanobis distance of each row from the mean."""
        return np.asarray(self.misfits / row_noise + power(self.scores).sum(axis=1))


class Sums(NamedTuple):
    """Expected sums over rows, of ``x = (z, 1)`` and ``y = row - mean``, that update the model.

    Attributes
    ----------
    grams : (d, k + 1, k + 1)
        ``x^H x / row_noise`` over the rows that have each column; only one if there are no gaps.
    targets : (k + 1, d)
        ``x^H y / row_noise``.
    squares : (d,)
        ``|y|^2``, if asked for.
    moments : (k + 1, k + 1)
        ``x^H x``.
    """

    grams: Array
    targets: Array
    squares: Array
    moments: Array

    def gradient(self, model: Model) -> Array:
        """``x^H (y - z @ factors) / row_noise``, which is zero at the best coefficients."""
        return np.asarray(self.targets - times(self.grams[..., :-1], model.factors))


def times(matrices: Array, columns: Array) -> Array:
    """Each column times its own matrix, or all times the only one."""
    if len(matrices) == 1:
        return np.asarray(matrices[0] @ columns)
    return np.asarray(np.einsum("jab,bj->aj", matrices, columns))


def expansion(moments: Array, center: bool) -> Array:
    """The map of the coefficients after which the scores have mean 0 and covariance ``I``.

    This is parameter expansion (Liu, Rubin and Wu, 1998). Without it, EM needs about as many steps
    to settle an amplitude as the component's ratio of signal to noise.
    """
    moments = moments / (moments[-1, -1].real or 1)
    mean = moments[-1, :-1] * center
    values, vectors = np.linalg.eigh(moments[:-1, :-1] - np.outer(mean.conj(), mean))
    change = np.eye(len(moments), dtype=moments.dtype)
    change[:-1, :-1] = (vectors * np.sqrt(np.maximum(values, 1e-12))) @ adjoint(vectors)
    change[-1, :-1] = mean
    return change
