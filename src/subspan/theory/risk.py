"""The errors of the linear estimators, in closed form.

The model is ``y = X b + noise``, with a fixed ``n x p`` design and independent noise of the given
variance. Of an estimate ``e``, the *risk* is ``E |X (e - b)|^2 / n`` and the *MSE* is
``E |e - b|^2``. For a model with an intercept, include a column of ones.
"""

from typing import Any

import numpy as np
from scipy import special

from subspan._parameters import check_count, check_positive
from subspan._typing import Array


def cramer_rao_bound(X: Any, noise_variance: float = 1.0) -> Array:
    """``s^2 (X'X)^-1``: the covariance of least squares.

    Under Gaussian noise no unbiased estimator has less; under any other, no linear one.
    """
    X = _design(X)
    lengths = np.linalg.norm(X, axis=0)
    values, axes = _spectrum(X / np.where(lengths > 0, lengths, 1))
    if values.size < X.shape[1]:
        raise ValueError("The columns of X are collinear, so no estimator is unbiased.")
    root = axes / values / lengths[:, None]
    return np.asarray(_variance(noise_variance) * root @ root.T)


def least_squares_mse(X: Any, noise_variance: float = 1.0) -> float:
    """``s^2 trace (X'X)^-1``."""
    return float(cramer_rao_bound(X, noise_variance).trace())


def least_squares_risk(n_samples: int, n_features: int, noise_variance: float = 1.0) -> float:
    """``s^2 p / n``, for any design of full rank.

    >>> least_squares_risk(100, 5, noise_variance=4)
    0.2
    """
    if check_count("n_features", n_features, 0) > check_count("n_samples", n_samples, 1):
        raise ValueError(f"{n_samples} samples cannot determine {n_features} coefficients.")
    return _variance(noise_variance) * n_features / n_samples


def ridge_degrees_of_freedom(X: Any, alpha: float) -> float:
    """``sum d^2 / (d^2 + alpha)`` over the singular values ``d`` of ``X``."""
    squares = _spectrum(_design(X))[0] ** 2
    return float(np.sum(squares / (squares + check_positive("alpha", alpha, or_zero=True))))


def ridge_mse(X: Any, coef: Any, alpha: float, noise_variance: float = 1.0) -> float:
    """The MSE of ``(X'X + alpha I)^-1 X'y``, given the true ``coef``.

    >>> ridge_mse(np.eye(2), [1, 1], alpha=1)
    1.0
    """
    errors, _, unseen = _ridge_errors(X, coef, alpha, noise_variance)
    return float(errors.sum() + unseen @ unseen)


def ridge_risk(X: Any, coef: Any, alpha: float, noise_variance: float = 1.0) -> float:
    """The risk of the same estimate."""
    errors, squares, _ = _ridge_errors(X, coef, alpha, noise_variance)
    return float(errors @ squares / len(X))


def james_stein_risk(
    n_samples: int,
    n_features: int,
    signal: float,
    noise_variance: float = 1.0,
    *,
    positive_part: bool = True,
) -> float:
    """The exact risk of Stein's estimator, for Gaussian noise of known variance.

    ``signal`` is ``|X b|^2 / n``. ``JamesStein`` takes the ``positive_part`` of the shrinkage
    factor. The result averages Stein's unbiased estimate of the risk over a noncentral chi-squared.

    >>> [round(james_stein_risk(10, 6, 0, positive_part=part), 3) for part in (False, True)]
    [0.2, 0.135]
    """
    plain = least_squares_risk(n_samples, n_features, noise_variance)
    signal = check_positive("signal", signal, or_zero=True)
    if (c := n_features - 2) < 1 or not plain:
        return plain
    # The chi-squared has p + 2k degrees of freedom, where k is Poisson with this mean.
    mean = n_samples * signal / noise_variance / 2
    reach = 10 * np.sqrt(mean) + 20
    k = np.arange(max(np.floor(mean - reach), 0), mean + reach, 1 + reach // 1000)
    weights = special.softmax(special.xlogy(k, mean) - special.gammaln(k + 1))
    df, cut = n_features + 2 * k, c * positive_part
    shrunk = c**2 * special.chdtrc(df - 2, cut) / (df - 2)
    zeroed = 2 * n_features * special.chdtr(df, cut) - df * special.chdtr(df + 2, cut)
    return float(noise_variance * (n_features - weights @ (shrunk + zeroed)) / n_samples)


def subset_risk(X: Any, coef: Any, subset: Any, noise_variance: float = 1.0) -> float:
    """The risk of least squares on a fixed ``subset`` of the columns: squared bias plus variance.

    It equals ``E (RSS + 2 s^2 |J|) / n - s^2``, which is why AIC is unbiased for it. That fails for
    a subset that was chosen with the same data.
    """
    X = _design(X)
    means, chosen = X @ _coefficients(coef, X), X[:, np.arange(X.shape[1])[list(subset)]]
    lengths = np.linalg.norm(chosen, axis=0)
    basis = _spectrum((chosen / np.where(lengths > 0, lengths, 1)).T)[1]
    bias = means - basis @ (means @ basis)
    return float(bias @ bias / len(X)) + least_squares_risk(len(X), basis.shape[1], noise_variance)


def low_rank_risk(
    n_samples: int, shape: tuple[int, int], rank: int, noise_variance: float = 1.0
) -> float:
    """``s^2 r (M + N - r) / n``: the risk of trace regression at the true rank, as noise vanishes.

    >>> low_rank_risk(1000, (30, 30), rank=2)
    0.116
    """
    height, width = (check_count("shape", side, 1) for side in shape)
    if check_count("rank", rank, 0) > min(shape):
        raise ValueError(f"A matrix of shape {shape} cannot have rank {rank}.")
    return least_squares_risk(n_samples, rank * (height + width - rank), noise_variance)


def _ridge_errors(X: Any, coef: Any, alpha: float, variance: float) -> tuple[Array, Array, Array]:
    """Along each principal axis, the MSE and the squared singular value; and ``coef`` off them."""
    X, alpha = _design(X), check_positive("alpha", alpha, or_zero=True)
    (values, axes), coef = _spectrum(X), _coefficients(coef, X)
    squares, along = values**2, coef @ axes
    errors = (_variance(variance) * squares + (alpha * along) ** 2) / (squares + alpha) ** 2
    return errors, squares, coef - axes @ along


def _spectrum(X: Array) -> tuple[Array, Array]:
    """The singular values that are not zero, and their right vectors in columns."""
    _, values, axes = np.linalg.svd(X, full_matrices=False)
    kept = values > max(X.shape) * np.finfo(float).eps * values.max(initial=0)
    return values[kept], axes[kept].T


def _design(X: Any) -> Array:
    design = np.asarray(X, float)
    if design.ndim != 2 or not design.size or not np.isfinite(design).all():
        raise ValueError("X must be a matrix of finite numbers, with a row for each sample.")
    return design


def _coefficients(coef: Any, X: Array) -> Array:
    if np.shape(coef) != X.shape[1:]:
        raise ValueError(f"coef must have a value for each of the {X.shape[1]} columns of X.")
    return np.asarray(coef, float)


def _variance(value: float) -> float:
    return check_positive("noise_variance", value, or_zero=True)
