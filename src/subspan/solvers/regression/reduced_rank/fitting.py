"""A whole reduced-rank fit, with or without gaps in the responses.

Gaps filled with estimates would hide noise, and so ask for too little shrinkage. While the settings
are chosen, the gaps therefore hold random draws from the model (stochastic EM). Only the last stage
fills them with their expected values.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.solvers.iteration import Step, Stop
from subspan.solvers.regression.design import compress
from subspan.solvers.regression.reduced_rank.model import Directions, Features
from subspan.solvers.regression.reduced_rank.selection import Request, Setting, select

_MOST_DRAWS = 40


class ReducedRankFit(NamedTuple):
    """The responses are about ``offsets + X @ weights @ loadings``."""

    weights: Array
    loadings: Array
    offsets: Array
    penalties: Array
    directions: Directions
    n_iter: int = 1
    converged: bool = True

    def noise_variances(self, X: Array, Y: Array, intercept: bool) -> Array:
        """Each response's mean squared residual, raised for the degrees of freedom used."""
        residuals = Y - self.offsets - X @ self.weights @ self.loadings
        shares = self.directions.features.fitted_shares(self.penalties)
        rank, q = self.loadings.shape
        used = np.sum(shares * (2 - shares)) + rank * (q - rank) + q * intercept
        cells = np.count_nonzero(~np.isnan(Y))
        return np.asarray(np.nanmean(residuals**2, axis=0) * cells / max(cells - used, 1))


def fit_reduced_rank(
    X: Array, Y: Array, request: Request, stop: Stop, rng: np.random.Generator, threads: Threads
) -> ReducedRankFit:
    """Fit standardised data. ``Y`` may hold NaN."""
    gaps, df = np.isnan(Y), len(X) - request.intercept
    if not gaps.any():
        setting = select(X, Y, ~gaps, request, rng, threads)
        X, Y = compress(X, Y)
        found, penalties = _fit(Features(X, df, setting.relevance, True), Y, request, setting)
        return ReducedRankFit(*found.factors(penalties), np.zeros(Y.shape[1]), penalties, found)

    # The start fades by the share of the missing values at each draw.
    n_draws = min(int(-4 / np.log(gaps.mean(axis=0).max())) + 2, _MOST_DRAWS)
    Y = np.where(gaps, rng.standard_normal(Y.shape), Y)
    rank = min(Y.shape) if request.rank is None else request.rank
    setting = Setting(rank, request.noises[-1], np.ones(X.shape[1]))
    for stage in range(3):
        if stage:
            setting = select(X, Y, ~gaps, request, rng, threads)
        features = Features(X, df, setting.relevance, True)
        for _ in range(n_draws):
            found, penalties = _fit(features, _centre(Y, request), request, setting)
            _fill(Y, gaps, found, penalties, request, rng)

    result = stop.run(_expectations(Y, gaps, found, penalties, request))
    found, penalties = result.solution, penalties[: result.solution.own.size]
    offsets = Y.mean(axis=0) * request.intercept
    return ReducedRankFit(
        *found.factors(penalties), offsets, penalties, found, result.n_iter, result.converged
    )


def _centre(rows: Array, request: Request) -> Array:
    return rows - rows.mean(axis=0) if request.intercept else rows


def _fit(
    features: Features, Y: Array, request: Request, setting: Setting
) -> tuple[Directions, Array]:
    found = Directions.find(features, Y, setting.noise, request.alpha).first(setting.rank)
    return found, found.penalties(*setting.shrinkage)


def _expectations(
    Y: Array, gaps: Array, found: Directions, penalties: Array, request: Request
) -> Iterator[Step[Directions]]:
    """Alternate between the gaps and the directions, with the noise and the penalties fixed."""
    features, noise, before = found.features, found.noise, np.zeros(1)
    while True:
        _fill(Y, gaps, found, penalties, request)
        rank = found.own.size
        found = Directions.find(features, _centre(Y, request), noise, found.common).first(rank)
        found = found._replace(noise=noise, inside=features.left.T @ noise.whiten(Y) @ found.axes)
        penalties = penalties[: found.own.size]
        fitted = noise.colour(features.fitted_shares(penalties) * found.inside @ found.axes.T)
        change = float(np.linalg.norm(fitted - before)) / np.sqrt(Y.size)
        yield Step(found, np.nan, change)
        before = fitted


def _fill(
    Y: Array,
    gaps: Array,
    found: Directions,
    penalties: Array,
    request: Request,
    rng: np.random.Generator | None = None,
) -> None:
    """Set the gaps to their mean given the other cells or, with ``rng``, to a random draw.

    With the coefficients integrated out, the whitened responses are Gaussian, and their precision
    is the map to the fit's residuals. A draw perturbs the right-hand side by that map's root.
    """
    left, axes, noise = found.features.left, found.axes, found.noise
    shares = found.features.fitted_shares(penalties)

    def residuals(white: Array, shares: Array) -> Array:
        white = _centre(white, request)
        rest = white - left @ (shares * (left.T @ (white @ axes))) @ axes.T
        return np.asarray(noise.whiten_adjoint(rest)[gaps] * scales)

    def precision(values: Array) -> Array:
        table = np.zeros(Y.shape)
        table[gaps] = values * scales
        return residuals(noise.whiten(table), shares)

    scales = np.broadcast_to(noise.scales, Y.shape)[gaps]
    pull = -residuals(noise.whiten(Y), shares)
    if rng is not None:
        pull += residuals(rng.standard_normal(Y.shape), 1 - np.sqrt(1 - shares))
    operator = LinearOperator((pull.size, pull.size), precision, dtype=float)
    Y[gaps] += scales * cg(operator, pull, rtol=1e-2, atol=1e-9, maxiter=200)[0]
