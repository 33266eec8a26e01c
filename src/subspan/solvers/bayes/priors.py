"""The priors on one side's factors and noise levels, and their Gibbs updates."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln, ndtri

from subspan._typing import Array

_FIRST_RELEVANCE = 1000.0  # Features start nearly switched off and have to earn their place.
_SHAPES = np.geomspace(1, 300, 20)
_ROWS_FOR_SHAPE = 2048


@cache
def _normal_quantiles() -> Array:
    quantiles = ndtri((np.arange(2**16) + 0.5) / 2**16)
    return np.asarray(quantiles / quantiles.std(), np.float32)


def quick_normals(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Standard normal draws at 16-bit resolution, several times faster than exact ones."""
    size = shape[0] * shape[1]
    bits = rng.bit_generator.random_raw(-(-size // 4)).view(np.uint16)[:size]
    return _normal_quantiles().take(bits, mode="wrap").reshape(shape)


def _cholesky_and_inverse(matrix: Array) -> tuple[Array, Array]:
    lower = np.linalg.cholesky(matrix)
    return lower, lapack.dtrtri(lower, lower=True)[0]


class Wishart(NamedTuple):
    """A prior on a precision matrix, as if ``rows`` more rows had this ``scatter`` matrix."""

    rows: float
    scatter: Array


@dataclass(frozen=True)
class FactorPrior:
    """``x_i ~ N(f_i B, P^-1)`` for a row with features ``f_i``.

    ``P`` is Wishart, and row ``c`` of ``B`` is ``N(0, P^-1 / relevance_c)``. The
    relevances are exponential around a learnt level, so each feature is kept only as far as it
    helps. The first feature is the constant.
    """

    coefficients: Array
    precision: Array
    covariance_root: Array  # Its Gram matrix is the inverse of the precision.
    relevances: Array

    @classmethod
    def flat(cls, n_features: int, size: int) -> "FactorPrior":
        relevances = np.append(1, np.full(n_features - 1, _FIRST_RELEVANCE))
        return cls(np.zeros((n_features, size)), np.eye(size), np.eye(size), relevances)

    def turned(self, turn: Array) -> "FactorPrior":
        """A start for the factors ``x @ turn``, with the same prior means."""
        unit = np.eye(turn.shape[1])
        return FactorPrior(self.coefficients @ turn, unit, unit, self.relevances)

    def widened(self, extra: int) -> "FactorPrior":
        return self.turned(np.insert(np.eye(len(self.precision)), [-1] * extra, 0, axis=1))

    def draw(
        self, features: Array, gram: Array, factors: Array, wishart: Wishart, reflection: float,
        rng: np.random.Generator,
    ) -> "FactorPrior":  # fmt: skip
        """Draw ``P``, then ``B`` with over-relaxation, then the relevances."""
        old, (n, d) = self.coefficients, factors.shape
        residuals = factors - features @ old.astype(factors.dtype)
        shrunk = self.relevances[:, None] * old
        scatter = residuals.T @ residuals + old.T @ shrunk + wishart.scatter
        # The relative part outweighs rounding, so the matrix stays positive definite.
        scatter.flat[:: d + 1] += d * np.finfo(factors.dtype).eps * scatter.diagonal()
        bartlett = np.tril(rng.standard_normal((d, d)))
        freedom = n + len(old) + d + wishart.rows
        bartlett.flat[:: d + 1] = np.sqrt(rng.chisquare(freedom - np.arange(d)))
        lower, inverse = _cholesky_and_inverse(scatter)
        root = inverse.T @ bartlett
        inverse_root = lapack.dtrtri(bartlett, lower=True)[0] @ lower.T

        whiten = _cholesky_and_inverse(gram + np.diag(self.relevances))[1]
        to_mean = whiten @ (features.T @ residuals - shrunk)
        noise = np.sqrt(1 - reflection**2) * rng.standard_normal(old.shape) @ inverse_root
        coefficients = old + whiten.T @ ((1 + reflection) * to_mean + noise)

        energies = np.square(coefficients[1:] @ root).sum(axis=1)
        rate = np.mean(1 / self.relevances[1:])
        relevances = rng.standard_gamma(1 + d / 2, energies.size) / (rate + energies / 2)
        return FactorPrior(coefficients, root @ root.T, inverse_root, np.append(1, relevances))


class LevelPrior:
    """Relative noise precisions ``p_i ~ Gamma(shape, shape)``, with the shape learnt.

    A large shape says that the rows are alike, and shrinks every level toward 1.
    """

    def __init__(self, counts: Array) -> None:
        self._sample = slice(None, None, 1 + counts.size // _ROWS_FOR_SHAPE)
        self._totals = _SHAPES[:, None] + counts[self._sample] / 2
        distinct, repeats = np.unique(counts[self._sample], return_counts=True)
        own = _SHAPES * np.log(_SHAPES) - gammaln(_SHAPES)
        self._constants = (own[:, None] + gammaln(_SHAPES[:, None] + distinct / 2)) @ repeats

    def shape(self, energies: Array, rng: np.random.Generator | None = None) -> float:
        """Draw the shape, or find the likeliest, with the levels integrated out.

        At level ``p``, ``p * energies`` is chi-squared with the row's count as its freedom.
        """
        logs = np.log(_SHAPES[:, None] + energies[self._sample] / 2)
        likelihoods = self._constants - np.einsum("ij,ij->i", self._totals, logs)
        if rng is not None:
            likelihoods += rng.gumbel(size=_SHAPES.size)
        return float(_SHAPES[likelihoods.argmax()])
