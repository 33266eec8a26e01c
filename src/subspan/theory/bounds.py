"""Tail bounds for sums of random matrices (Tropp, 2012), and the penalties that follow from them.

``shape`` is that of the matrices, ``(M, N)``, and ``delta`` is the chance that a bound fails.
Where matrices are given, they are an array of shape ``(n, M, N)`` or, with a ``shape``, the
flattened rows of an array or a sparse array.
"""

from typing import Any

import numpy as np
from scipy import sparse

from subspan._parameters import check_count, check_positive, check_share, make_rng
from subspan.linalg.thresholding import spectral_norm


def matrix_variance(matrices: Any, shape: tuple[int, int] | None = None) -> float:
    """``max(|sum B B'|, |sum B'B|)`` in the spectral norm: the variance of ``sum g_i B_i``.

    >>> round(matrix_variance([np.eye(2), 2 * np.eye(2)]), 6)
    5.0
    """
    rows, (height, width) = _flattened(matrices, shape)
    if sparse.issparse(rows):
        cells = rows.tocoo()
        sample, (j, k) = cells.row.astype(np.int64), np.divmod(cells.col, width)
        stacks = []
        for across, along, size in (j, k, height), (k, j, width):
            lines = np.unique(sample * max(height, width) + along, return_inverse=True)[1]
            stacks.append(sparse.csr_array((cells.data, (lines, across)), (cells.nnz + 1, size)))
    else:
        cube = rows.reshape(-1, height, width)
        stacks = [cube.reshape(-1, width), cube.transpose(0, 2, 1).reshape(-1, height)]
    return max(map(spectral_norm, stacks)) ** 2


def gaussian_series_tail(t: float, variance: float, shape: tuple[int, int]) -> float:
    """A bound on ``P(|sum g_i B_i| >= t)``: ``(M + N) exp(-t^2 / 2v)``.

    The ``g_i`` are independent, and standard Gaussian or random signs.
    """
    return bernstein_tail(t, variance, 0, shape)


def gaussian_series_bound(variance: float, shape: tuple[int, int], delta: float = 0.05) -> float:
    """The ``t`` at which that tail is ``delta``: ``sqrt(2 v log((M + N) / delta))``."""
    return bernstein_bound(variance, 0, shape, delta)


def bernstein_tail(t: float, variance: float, largest: float, shape: tuple[int, int]) -> float:
    """A bound on ``P(|sum Z_i| >= t)``: ``(M + N) exp(-t^2 / (2v + 2Rt/3))``.

    The ``Z_i`` are independent, have mean 0, and have a spectral norm of at most ``R = largest``.
    The ``variance`` is ``max(|sum E Z Z'|, |sum E Z'Z|)``.
    """
    t, largest = check_positive("t", t, or_zero=True), _size("largest", largest)
    exponent = t**2 / (2 * check_positive("variance", variance) + 2 * largest * t / 3)
    return min(float(_dimension(shape) * np.exp(-exponent)), 1.0)


def bernstein_bound(
    variance: float, largest: float, shape: tuple[int, int], delta: float = 0.05
) -> float:
    """The ``t`` at which that tail is ``delta``.

    >>> t = bernstein_bound(100, 1, (20, 30))
    >>> round(t, 2), round(bernstein_tail(t, 100, 1, (20, 30)), 6)
    (39.54, 0.05)
    """
    level = np.log(_dimension(shape) / check_share("delta", delta))
    drift = _size("largest", largest) * level / 3
    return float(drift + np.sqrt(drift**2 + 2 * _size("variance", variance) * level))


def theoretical_penalty(
    X: Any, noise_variance: float, shape: tuple[int, int] | None = None, delta: float = 0.05
) -> float:
    """The ``alpha`` of ``TraceRegression`` that the theory of the nuclear norm asks for.

    It is twice the Gaussian-series bound on ``|sum noise_i X_i| / n``, so that with probability
    ``1 - delta`` the fit's mean squared error at ``X`` is at most ``4 alpha |A|_*``. That is safe
    but large: ``simulated_penalty`` predicts better.
    """
    rows, shape = _flattened(X, shape)
    variance = _size("noise_variance", noise_variance) * matrix_variance(rows, shape)
    return float(2 * gaussian_series_bound(variance, shape, delta) / rows.shape[0])


def simulated_penalty(
    X: Any,
    noise_variance: float,
    shape: tuple[int, int] | None = None,
    delta: float = 0.05,
    *,
    n_draws: int = 200,
    random_state: Any = None,
) -> float:
    """The ``1 - delta`` quantile of ``|sum noise_i X_i| / n``, over draws of Gaussian noise.

    With this ``alpha``, pure noise is fitted by zero with probability ``1 - delta``.
    """
    (rows, shape), rng = _flattened(X, shape), make_rng(random_state)
    n, sizes = rows.shape[0], []
    for _ in range(check_count("n_draws", n_draws, 1)):
        noise = rng.standard_normal((1, n))
        total = sparse.csr_array(noise) @ rows if sparse.issparse(rows) else noise @ rows
        sizes.append(spectral_norm(total.reshape(shape), 1e-4))
    quantile = np.quantile(sizes, 1 - check_share("delta", delta))
    return float(_size("noise_variance", noise_variance) ** 0.5 * quantile / n)


def _flattened(matrices: Any, shape: tuple[int, int] | None) -> tuple[Any, tuple[int, int]]:
    rows = matrices.tocsr() if sparse.issparse(matrices) else np.asarray(matrices, float)
    if rows.ndim == 3:
        height, width = np.shape(matrices)[1:]
        rows, shape = rows.reshape(len(rows), -1), (height, width)
    if shape is None or rows.ndim != 2 or rows.shape[1] != np.prod(shape):
        raise ValueError("Give an array of shape (n, M, N), or one of (n, M * N) with its shape.")
    if not np.isfinite(rows.data if sparse.issparse(rows) else rows).all():
        raise ValueError("The matrices must hold only finite numbers.")
    return rows, shape


def _dimension(shape: tuple[int, int]) -> int:
    height, width = (check_count("shape", side, 1) for side in shape)
    return height + width


def _size(name: str, value: float) -> float:
    return check_positive(name, value, or_zero=True)
