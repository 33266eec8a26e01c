"""How far a matrix is from having low rank."""

from typing import Any

import numpy as np
from scipy import sparse

from subspan._parameters import check_positive
from subspan._typing import Array


def effective_rank(X: Any, eps: float) -> int:
    """The least rank that approximates ``X`` to a relative Frobenius error of ``eps``.

    With singular values ``s``, it is the least ``k`` with ``|s[k:]| <= eps |s|`` (Ganti, Balzano
    and Willett, 2015). It costs a full SVD, and needs a dense matrix with no gaps.

    >>> [effective_rank(np.diag([4, 2, 1, 0.1]), eps) for eps in (0.25, 0.1, 0.01)]
    [2, 3, 4]
    """
    eps = check_positive("eps", eps)
    if sparse.issparse(X):
        raise ValueError("X must be dense; if its unstored cells are zeros, pass X.toarray().")
    matrix: Array = np.ma.filled(np.ma.asarray(X, float), np.nan)
    if matrix.ndim != 2:
        raise ValueError(f"X must be a matrix; it has shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"X is missing or infinite at row {row}, column {column}; fill it first.")
    if not matrix.any():
        return 0
    values = np.linalg.svd(matrix, compute_uv=False)
    tails = np.sqrt(np.cumsum(np.square(values[::-1] / values[0])))
    return int(np.count_nonzero(tails > eps * tails[-1]))
