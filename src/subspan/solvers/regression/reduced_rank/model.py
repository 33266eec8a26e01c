"""Reduced-rank ridge regression of complete, centred responses.

The responses are whitened and turned onto the directions that ridge regression explains best. Each
direction is then one ridge regression, and all of them share one decomposition of the features.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array

_PENALTIES = np.logspace(3, -12, 76)  # Relative to the features' total sum of squares.
_LEAST_NOISE = 1e-6  # A standard deviation, for responses of variance 1.
_LEAST_SHRINKAGE = 0.01
_DOUBT = 0.05  # Degrees of freedom that speak for leaving a feature's relevance as it is.


def decompose(matrix: Array, exact: bool = False) -> tuple[Array, Array, Array]:
    """``U, s, V`` without the null space; unless ``exact``, from the shorter side's Gram matrix."""
    if matrix.shape[0] < matrix.shape[1]:
        return decompose(matrix.T, exact)[::-1]
    if exact:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        kept = values > 1e-11 * values.max(initial=0)
        return left[:, kept], values[kept], right[kept].T
    squares, right = np.linalg.eigh(matrix.T @ matrix)
    kept = np.flatnonzero(squares > 1e-13 * squares.max(initial=0))[::-1]
    values, right = np.sqrt(squares[kept]), right[:, kept]
    return matrix @ (right / values), values, right


@dataclass(frozen=True)
class Noise:
    """The covariance ``D C D``, where ``D = diag(scales)``.

    ``C`` has the eigenvalues ``values`` along the columns of ``axes``, and ``rest`` elsewhere.
    """

    scales: Array
    axes: Array
    values: Array
    rest: float = 1.0

    @classmethod
    def independent(cls, scales: Array) -> Self:
        return cls(scales, np.empty((scales.size, 0)), np.empty(0))

    @classmethod
    def correlated(cls, residuals: Array, scales: Array, df: float, share: float) -> Self:
        """A ``share`` of the residuals' correlations, less the part that chance would give."""
        lengths = np.linalg.norm(residuals, axis=0)
        _, values, axes = decompose(residuals / np.where(lengths > 0, lengths, 1))
        chance, found = scales.size * (scales.size - 1) / df, np.sum(values**4) - scales.size
        rest = max(chance / found, _LEAST_SHRINKAGE) if found > chance else 1.0
        rest = 1 - share * (1 - rest)
        return cls(scales, axes, (1 - rest) * values**2 + rest, rest)

    def whiten(self, rows: Array) -> Array:
        return self._power(rows / self.scales, -0.5)

    def whiten_adjoint(self, rows: Array) -> Array:
        return np.asarray(self._power(rows, -0.5) / self.scales)

    def colour(self, rows: Array) -> Array:
        """The inverse of ``whiten``."""
        return np.asarray(self._power(rows, 0.5) * self.scales)

    def _power(self, rows: Array, power: float) -> Array:
        if not self.values.size:
            return rows
        rest = self.rest**power
        return np.asarray(
            rest * rows + rows @ self.axes * (self.values**power - rest) @ self.axes.T
        )


# The share of the residuals' correlations to believe, or a covariance that is known up to a factor.
NoiseModel = float | Noise


class Features:
    """The decomposition of centred features, each times the root of its ``relevance``.

    ``df`` counts the samples, less one for an intercept. There may be fewer rows than that, if
    they have the samples' Gram matrix.
    """

    def __init__(self, X: Array, df: int, relevance: Array, exact: bool = False) -> None:
        self.df, self.relevance = df, relevance
        left, values, right = decompose(X * np.sqrt(relevance), exact)
        self.left, self.values, self.right = left[:, :df], values[:df], right[:, :df]

    def fitted_shares(self, penalties: Array | float) -> Array:
        """The share of each principal component that each ridge penalty keeps."""
        squares = self.values[:, None] ** 2
        return np.asarray(squares / (squares + penalties))

    def split(self, Y: Array) -> tuple[Array, Array]:
        """The coordinates of responses in the features' span, and what lies outside it."""
        inside = self.left.T @ Y
        return inside, Y - self.left @ inside if self.values.size < self.df else Y[:0]

    def likeliest(self, inside: Array, outside: Array) -> tuple[float, Array]:
        """The penalty of greatest marginal likelihood for all the responses, and for each."""
        grid, left_over, complexity = self._grid
        misfits = left_over @ inside**2 + np.einsum("ij,ij->j", outside, outside)
        costs = self.df * np.log(misfits + np.finfo(float).tiny) + complexity
        return float(grid[costs.sum(axis=1).argmin()]), grid[costs.argmin(axis=0)]

    @cached_property
    def _grid(self) -> tuple[Array, Array, Array]:
        grid = _PENALTIES * (self.values @ self.values or 1)
        left_over = grid[:, None] / (grid[:, None] + self.values**2)
        return grid, left_over, -np.log(left_over).sum(axis=1, keepdims=True)

    def noise(self, inside: Array, outside: Array, model: NoiseModel) -> Noise:
        """The noise that the residuals of the likeliest ridge regression show."""
        penalty = self.likeliest(inside, outside)[0]
        left_over = penalty / (penalty + self.values**2)
        residuals = np.vstack([left_over[:, None] * inside, outside])
        df = self.df - left_over.size + left_over @ left_over
        if isinstance(model, Noise):
            size = np.linalg.norm(model.whiten(residuals)) / np.sqrt(df * model.scales.size)
            least = _LEAST_NOISE / model.scales.max()
            return replace(model, scales=model.scales * max(float(size), least))
        scales = np.maximum(np.linalg.norm(residuals, axis=0) / np.sqrt(df), _LEAST_NOISE)
        if not model:
            return Noise.independent(scales)
        effective = df**2 / (self.df - left_over.size + np.sum(left_over**4))
        return Noise.correlated(residuals, scales, effective, model)


class Directions(NamedTuple):
    """Orthonormal ``axes`` of the whitened responses, the best explained first.

    ``inside`` holds their coordinates in the features' span. ``common`` is the ridge penalty that
    ordered them, and ``own`` is the likeliest for each.
    """

    features: Features
    noise: Noise
    axes: Array
    inside: Array
    common: float
    own: Array

    @classmethod
    def find(cls, features: Features, Y: Array, model: NoiseModel, alpha: float | None) -> Self:
        inside, outside = features.split(Y)
        noise = features.noise(inside, outside, model)
        inside, outside = noise.whiten(inside), noise.whiten(outside)
        common = features.likeliest(inside, outside)[0] if alpha is None else alpha
        axes = decompose(np.sqrt(features.fitted_shares(common)) * inside, alpha is not None)[2]
        inside = inside @ axes
        return cls(
            features, noise, axes, inside, common, features.likeliest(inside, outside @ axes)[1]
        )

    def first(self, rank: int) -> Self:
        return self._replace(
            axes=self.axes[:, :rank], inside=self.inside[:, :rank], own=self.own[:rank]
        )

    def penalties(self, individuality: float, log_multiple: float) -> Array:
        """From the common penalty at ``individuality = 0`` to each direction's own at 1."""
        return np.asarray(
            np.exp(log_multiple) * self.common ** (1 - individuality) * self.own**individuality
        )

    def coordinates(self, penalties: Array) -> Array:
        """Each direction's coefficients on the features' principal axes."""
        values = self.features.values[:, None]
        return np.asarray(values / (values**2 + penalties) * self.inside)

    def factors(self, penalties: Array) -> tuple[Array, Array]:
        """The coefficients are the product of these."""
        weights = self.features.right @ self.coordinates(penalties)
        return np.sqrt(self.features.relevance)[:, None] * weights, self.noise.colour(self.axes.T)

    def next_relevance(self) -> Array:
        """Half a step, in logarithms, of MacKay's (1992) update of the features' prior variances.

        Only the first direction, and those that chance would not give, have a say.
        """
        features = self.features
        if not self.own.size:
            return features.relevance
        shares = features.fitted_shares(self.common)[:, 0]
        edge = shares.sum() ** 0.5 + (len(self.axes) * (shares @ shares) / shares.sum()) ** 0.5
        strong = self.first(max(int(np.sum(shares @ self.inside**2 > edge**2)), 1))
        used = (features.right @ strong.coordinates(strong.own)) ** 2 @ strong.own
        expected = features.right**2 @ features.fitted_shares(strong.own).sum(axis=1)
        used *= expected.sum() / (used.sum() or 1)
        relevance = features.relevance * np.sqrt((used + _DOUBT) / (expected + _DOUBT))
        return np.asarray(relevance / relevance.mean())
