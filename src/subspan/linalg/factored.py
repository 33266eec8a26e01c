"""A product of two thin matrices that can stand in for an array in an iteration."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from subspan._kernels.jit import plain
from subspan._kernels.products import sample_product
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.svd import LowRankPlusSparse


@dataclass(frozen=True)
class Factored:
    """The matrix ``left @ right.T``.

    Adding another one joins the factors, adding a SciPy sparse array gives a
    ``LowRankPlusSparse``, and adding an array gives an array.
    """

    left: Array
    right: Array

    __array_ufunc__ = None  # NumPy's scalars then leave products to ``__rmul__``.

    @classmethod
    def zeros(cls, shape: tuple[int, int]) -> Self:
        return cls(np.zeros((shape[0], 0)), np.zeros((shape[1], 0)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @property
    def rank(self) -> int:
        """The number of columns in each factor."""
        return int(self.left.shape[1])

    @property
    def T(self) -> Self:
        return type(self)(self.right, self.left)

    def toarray(self) -> Array:
        return np.asarray(self.left @ self.right.T)

    def at(self, cells: CompressedRows) -> Array:
        """The entries at some cells, in their order."""
        left, right = plain(self.left, float), plain(self.right, float)
        if self.shape != (cells.n_rows, cells.n_columns) or left.shape[1] != right.shape[1]:
            raise ValueError("The factors do not match each other or the cells.")
        entries = np.empty(cells.indices.size)
        sample_product(plain(cells.indptr), plain(cells.indices), left, right, entries)
        return entries

    def __mul__(self, factor: float) -> Self:
        return type(self)(self.left * factor, self.right)

    __rmul__ = __mul__

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Factored):
            return Factored(
                np.hstack([self.left, other.left]), np.hstack([self.right, other.right])
            )
        if isinstance(other, np.ndarray):
            return self.toarray() + other
        return LowRankPlusSparse(self.left, self.right, other)

    def __sub__(self, other: Any) -> Any:
        return self + other * -1.0

    def norm(self) -> float:
        """The Frobenius norm, accurate even for the difference of two close matrices."""
        terms = (self.left.T @ self.left) * (self.right.T @ self.right)
        if (square := terms.sum()) > 1e-10 * np.abs(terms).sum():
            return float(np.sqrt(square))
        short, long = sorted((self.left, self.right), key=len)
        return float(np.linalg.norm(long @ np.transpose(np.linalg.qr(short, mode="r"))))

    def svd(self) -> tuple[Array, Array, Array]:
        """``U, s, V`` with ``U * s @ V.T`` equal to the matrix."""
        (left, first), (right, second) = np.linalg.qr(self.left), np.linalg.qr(self.right)
        turn, values, other = np.linalg.svd(first @ second.T, full_matrices=False)
        return left @ turn, values, right @ other.T


Point = Array | Factored


def dense(point: Any) -> Array:
    """An array as it is, or every entry of a factored or sparse matrix."""
    return point if isinstance(point, np.ndarray) else np.asarray(point.toarray())


def norm(point: Point) -> float:
    """The Euclidean or Frobenius norm."""
    return point.norm() if isinstance(point, Factored) else float(np.sqrt(np.vdot(point, point)))
