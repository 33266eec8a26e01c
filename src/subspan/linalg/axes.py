"""The leading principal axes of a real or complex matrix, to working precision."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, get_lapack_funcs
from scipy.sparse.linalg import svds

from subspan._typing import Array

# Past this side, Lanczos iteration finds a few axes sooner than a Gram matrix does.
LARGEST_GRAM = 1500


def power(values: Array) -> Array:
    """Squared magnitudes."""
    return np.asarray(values.real**2 + values.imag**2 if values.dtype.kind == "c" else values**2)


def adjoint(matrix: Any) -> Any:
    """The conjugate transpose, with no copy of a real matrix."""
    return matrix.conj().T if matrix.dtype.kind == "c" else matrix.T


def gram_axes(gram: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues of ``X^H X``, and the axes of ``X`` that go with them, in rows."""
    size = len(gram)
    values, vectors = eigh(gram, subset_by_index=(size - count, size - 1), check_finite=False)
    if len(values) < count:  # LAPACK can lose eigenvalues that tie at the end of the subset.
        values, vectors = (part[..., -count:] for part in np.linalg.eigh(gram))
    return np.maximum(values[::-1], 0), adjoint(vectors[:, ::-1])


def leading_axes(matrix: Any, count: int, tol: float = 0) -> tuple[Array, Array]:
    """The largest squared singular values of an array, dense or sparse, and their axes in rows.

    An iterative solver, used on large matrices, stops at the relative error ``tol``.
    """
    side, is_sparse = min(matrix.shape), sparse.issparse(matrix)
    iterate = side > max(5 * count, 200 if is_sparse or tol else LARGEST_GRAM)
    if iterate and (matrix.data if is_sparse else matrix).any():
        start = np.random.default_rng(0).standard_normal(side).astype(matrix.dtype)
        _, values, axes = svds(matrix, count, tol=tol, v0=start, return_singular_vectors="vh")
        order = np.argsort(-values)
        return values[order] ** 2, axes[order]
    if iterate:
        return np.zeros(count), np.eye(count, matrix.shape[1], dtype=matrix.dtype)
    tall = matrix if side == matrix.shape[1] else adjoint(matrix)
    gram = adjoint(tall) @ tall
    values, axes = gram_axes(gram.toarray() if is_sparse else gram, min(count, side))
    if tall is matrix:
        return values, axes
    images = np.zeros((count, matrix.shape[1]), matrix.dtype)
    images[: len(axes)] = axes @ matrix
    return np.pad(values, (0, count - len(values))), np.linalg.qr(images.T)[0].T


def gram_root(gram: Array) -> Array:
    """Rows ``R`` with ``R^H R = gram``, which may be singular: a pivoted Cholesky factor."""
    spreads = np.sqrt(np.maximum(gram.diagonal().real, 0))
    divisors = np.where(spreads > 0, spreads, 1)
    [factorise] = get_lapack_funcs(["pstrf"], [gram])
    triangle, pivots, rank, _ = factorise(gram / np.outer(divisors, divisors))
    return np.asarray(np.triu(triangle)[:rank, np.argsort(pivots)] * spreads)
