"""Gibbs sampling of a low-rank matrix of coefficients, under the prior of Babacan et al. (2012).

The matrix is ``A B'``. Column ``k`` of both factors is Gaussian with precision ``gamma_k``, and
that and the noise precision have vague gamma priors. Given ``B``, a sample's response is linear in
``A``, with the covariate ``X_i B``, and the other way round.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from subspan import progress
from subspan._typing import Array
from subspan.linalg.factored import Factored, dense
from subspan.solvers.regression.design import check_fits
from subspan.solvers.regression.trace import Covariates

_MOST_UNKNOWNS = 4000  # In one factor. A sweep takes seconds at this size.
_KEPT_DRAWS = 200
_VAGUE, _NOISE_RATE = 1e-3, 1e-8  # For entries and responses of mean square 1.


class Posterior(NamedTuple):
    """Each entry's mean and standard deviation, and the factors of a few draws."""

    mean: Array
    deviations: Array
    noise_variance: float
    draws: list[Factored]

    def rank(self) -> int:
        """The singular values of the mean that stand four deviations above zero."""
        left, values, right = np.linalg.svd(self.mean, full_matrices=False)
        along = [np.sum(left.T @ d.left * (right @ d.right), axis=1) for d in self.draws]
        return int(np.count_nonzero(values > 4 * np.std(along, axis=0) + 1e-6 * values[0]))


def check_size(data: Covariates, rank: int) -> None:
    """Refuse a problem whose sweeps would be too slow or too large."""
    if (unknowns := max(data.shape) * rank) > _MOST_UNKNOWNS:
        raise ValueError(
            f"Sampling at rank {rank} has {unknowns:,} unknowns in one factor, and the limit is "
            f"{_MOST_UNKNOWNS:,}. Use another method or, to complete a matrix, LowRankImputer."
        )
    if not sparse.issparse(data.matrix):
        check_fits(data.y.size, unknowns)


def sample(
    data: Covariates,
    start: Factored,
    entry_size: float,
    rank: int,
    n_draws: int,
    rng: np.random.Generator,
) -> Posterior:
    """Average ``n_draws`` sweeps, after half as many more. Entries are of about ``entry_size``."""
    check_size(data, rank)
    targets = data.loss().targets
    y_size = float(np.sqrt(np.mean(targets**2)))
    zero, df = Factored.zeros(data.shape), targets.size - data.intercept
    if not data.varies:  # The draws would come from the prior, which is vague and has mean zero.
        unbounded = np.full(data.shape, np.inf)
        return Posterior(zero.toarray(), unbounded, float(targets @ targets) / df, [zero])
    if not y_size:
        return Posterior(zero.toarray(), zero.toarray(), 0.0, [zero])
    y, gain = targets / y_size, entry_size / y_size

    left, values, right = start.svd() if start.rank else (start.left, np.empty(0), start.right)
    factors = [0.1 * rng.standard_normal((size, rank)) for size in data.shape]
    for factor, axes in zip(factors, (left, right), strict=True):
        factor[:, : values.size] = axes * np.sqrt(values / entry_size)
    residuals = y - data.centre(data.design(start)) / y_size

    mean, squares, noise, draws = np.zeros(data.shape), np.zeros(data.shape), 0.0, []
    for sweep in range(-(n_draws // 2), n_draws):
        progress.report("sampling", sweep + n_draws // 2, n_draws + n_draws // 2)
        lengths = sum(np.einsum("ik,ik->k", factor, factor) for factor in factors)
        gammas = rng.gamma(_VAGUE + sum(data.shape) / 2, 1 / (_VAGUE + lengths / 2))
        beta = rng.gamma(_VAGUE + df / 2) / (_NOISE_RATE + float(residuals @ residuals) / 2)
        for side in 0, 1:
            design = _given(data, gain * factors[1 - side], side)
            prior = np.tile(gammas, data.shape[side])
            drawn = _draw(design, y, beta, prior, data.intercept, rng)
            factors[side] = drawn.reshape(-1, rank)
        residuals = y - data.centre(design @ drawn)
        if sweep >= 0:
            draw = Factored(entry_size * factors[0], factors[1])
            change = draw.toarray() - mean
            mean += change / (sweep + 1)
            squares += change**2 * sweep / (sweep + 1)
            noise += y_size**2 / beta / n_draws
            if sweep % -(-n_draws // _KEPT_DRAWS) == 0:
                draws.append(draw)
    return Posterior(mean, np.sqrt(squares / (n_draws - 1)), noise, draws)


def _given(data: Covariates, other: Array, side: int) -> Any:
    """The design for one flattened factor: row ``i`` is ``X_i B`` or ``X_i' A``, flattened."""
    matrix, n = data.matrix, data.y.size
    if isinstance(matrix, np.ndarray):
        if side == 0:
            return (matrix.reshape(-1, data.shape[1]) @ other).reshape(n, -1)
        return (matrix.reshape(n, *data.shape).transpose(0, 2, 1) @ other).reshape(n, -1)
    lift = sparse.kron(sparse.eye_array(data.shape[side]), other, "csr")
    if side == 1:
        lift = lift[np.arange(lift.shape[0]).reshape(data.shape[::-1]).T.ravel()]
    if sparse.issparse(matrix):
        return matrix @ lift
    width = other.shape[1]
    return np.hstack(
        [matrix @ lift[:, j : j + width].toarray() for j in range(0, lift.shape[1], width)]
    )


def _draw(
    design: Any, y: Array, beta: float, prior: Array, centre: bool, rng: np.random.Generator
) -> Array:
    """The coefficients of a Bayesian ridge regression on centred responses."""
    precision = dense(design.T @ design)
    rounding = 1e-12 * precision.diagonal().max()
    if centre:
        sums = np.ones(y.size) @ design
        precision -= np.outer(sums, sums / y.size)
    precision.flat[:: prior.size + 1] += prior / beta + rounding
    root = cholesky(precision.T, overwrite_a=True, check_finite=False)
    half = solve_triangular(root, y @ design, trans="T", check_finite=False)
    half += rng.standard_normal(prior.size) / np.sqrt(beta)
    return np.asarray(solve_triangular(root, half, check_finite=False))
