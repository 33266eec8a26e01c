"""Partial singular value decompositions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import qr

from subspan._typing import Array


@dataclass(frozen=True)
class LowRankPlusSparse:
    """``left @ right.T + sparse``, as an operator for ``partial_svd``."""

    left: Array
    right: Array
    sparse: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.left.dtype

    @property
    def T(self) -> Self:
        return type(self)(self.right, self.left, self.sparse.T)

    def __matmul__(self, block: Array) -> Array:
        return np.asarray(self.left @ (self.right.T @ block) + self.sparse @ block)


def orthonormal(matrix: Array) -> Array:
    """An orthonormal basis of the columns, in the matrix's own precision."""
    basis: Array = qr(matrix, mode="economic", check_finite=False)[0]
    return basis


def partial_svd(
    matrix: Any,
    rank: int,
    rng: np.random.Generator,
    n_iter: int,
    near: tuple[Array, Array] | None = None,
) -> tuple[Array, Array, Array]:
    """Approximate leading ``U, s, V`` of anything with ``@`` and ``.T``, by subspace iteration.

    Only the shorter side is orthonormalised, so values below the square root of the
    precision, relative to the largest, are not resolved. Signs follow the random start.
    ``near`` holds left and right factors, of at most this rank, of a nearby matrix to start from.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return partial_svd(matrix.T, rank, rng, n_iter, near and near[::-1])[::-1]
    size = min(rank + 8, matrix.shape[1])
    if near is not None and near[1].shape[1] == rank and size < matrix.shape[1]:
        size = rank  # No direction is missing, so spare ones would add little.
    basis = start = rng.standard_normal((matrix.shape[1], size), matrix.dtype)
    if near is not None:
        start[:, size - near[1].shape[1] :] = near[1]
    if size == matrix.shape[1]:
        basis, n_iter = np.eye(size, dtype=matrix.dtype), 0
    for _ in range(n_iter):
        basis = orthonormal(matrix.T @ (matrix @ basis))
    image = matrix @ basis
    squares, axes = np.linalg.eigh((image.T @ image).astype(np.float64))
    axes = axes[:, ::-1][:, :rank].astype(matrix.dtype)
    axes *= np.copysign(1, start[:, 0] @ basis @ axes)
    values = np.sqrt(np.maximum(squares[::-1][:rank], 0)).astype(matrix.dtype)
    floor = np.finfo(matrix.dtype).eps * values.max(initial=0) + np.finfo(matrix.dtype).tiny
    return image @ axes / np.maximum(values, floor), values, basis @ axes
