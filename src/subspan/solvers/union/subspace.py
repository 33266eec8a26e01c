"""One subspace: how well it explains a row, and how many dimensions the data support.

A row is modelled as ``t (A z + e)`` with standard normal ``z`` and ``e``, where
``A = basis * sqrt(strengths)``. The size ``t`` is the row's own, so only its direction counts.
"""

from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.solvers.limits import LEAST_NOISE

_LEAST_STRENGTH = 1.0  # A direction weaker than the noise is taken for uneven noise.


class Subspace(NamedTuple):
    """Orthonormal columns, and the variance along each as a multiple of the noise variance."""

    basis: Array
    strengths: Array

    @classmethod
    def of(cls, basis: Array, variances: Array, noise: float) -> Self:
        return cls(basis, np.maximum(variances / noise, LEAST_NOISE))

    @property
    def dimension(self) -> int:
        return self.strengths.size

    @property
    def loadings(self) -> Array:
        return np.asarray(self.basis * np.sqrt(self.strengths))

    def scaled(self, by_column: Array) -> Self:
        basis, values, _ = np.linalg.svd(self.loadings * by_column[:, None], full_matrices=False)
        return self.of(basis, values**2, 1)

    def leading(self, dimension: int) -> Self:
        return type(self)(self.basis[:, :dimension], self.strengths[:dimension])


class Rules(NamedTuple):
    """The dimension, unless it is to be found, and the least noise variance to believe in."""

    dimension: int | None
    least_noise: float


class Fit(NamedTuple):
    """A subspace, and the share of each row's fitted values that is owed to the row itself."""

    subspace: Subspace
    leverages: Array


class Distances(NamedTuple):
    """Of each row from each subspace, on the row's observed cells ``o``.

    With ``z`` the minimiser of their sum, ``outside`` is ``|x - A_o z|^2`` and ``inside`` is
    ``|z|^2``. ``volume`` is ``log det(I + A_o' A_o)``.
    """

    inside: Array
    outside: Array
    volume: Array


def price(dimension: Array | int, n_rows: int, n_columns: int) -> Array:
    """What the Bayesian information criterion charges for a subspace, in log-likelihood."""
    free = n_columns * dimension - dimension * (dimension - 1) / 2 + 1
    return np.asarray(free * np.log(max(n_rows, 3)) / 2)


def noise_variances(squares: Array, total: float, shape: tuple[int, int], least: float) -> Array:
    """The misfit of a complete matrix per degree of freedom, at each dimension from 0.

    ``squares`` are its leading squared singular values, and ``total`` is the sum of all.
    """
    d = np.arange(squares.size + 1)
    freedom = np.maximum((shape[0] - d) * (shape[1] - d), 1)
    return np.asarray(np.maximum((total - np.append(0, squares.cumsum())) / freedom, least))


def best_dimension(squares: Array, noises: Array, shape: tuple[int, int], least: int) -> int:
    """The dimension of probabilistic PCA with the best information criterion."""
    (n, m), d = shape, np.arange(squares.size + 1)
    variances = np.maximum(squares / n, noises[1:])
    fit = -n / 2 * (np.append(0, np.log(variances).cumsum()) + (m - d) * np.log(noises))
    merit = fit - price(d, n, m)
    merit[least + 1 :][(variances < (1 + _LEAST_STRENGTH) * noises[1:])[least:]] = -np.inf
    return least + int(merit[least:].argmax())


def n_worthwhile(strengths: Array, n_rows: int, n_columns: int) -> int:
    """How many directions of these strengths, as rows with gaps see them, are worth their price."""
    gains = n_rows / 2 * (strengths - np.log1p(strengths))
    prices = np.diff(price(np.arange(strengths.size + 1), n_rows, n_columns))
    return int(((gains > prices) & (strengths > _LEAST_STRENGTH)).sum())
