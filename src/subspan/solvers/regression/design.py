"""Predictors without their units, and a least-squares problem reduced to a small triangle."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack

from subspan._typing import Array
from subspan.linalg.cells import MOST_DENSE_CELLS
from subspan.linalg.factored import dense

_ROUNDING = 16 * np.finfo(float).eps  # A smaller spread, relative to the mean, is no spread.
_ALIASED = 1e-11  # A column that the earlier ones explain this closely adds nothing.
_SAFE_PIVOT = 1e-4  # Normal equations lose about four digits on such columns, and no more.
_BLOCK_CELLS = 2**17


class Units(NamedTuple):
    """Each column's centre and scale. A constant column has an infinite scale, so it drops out."""

    centres: Array
    scales: Array

    @classmethod
    def of(cls, X: Any, *, centre: bool = True, scale: bool = True) -> Self:
        """Means, and root mean squares about them, of a dense or sparse matrix."""
        n, p = X.shape
        centres = np.asarray(X.mean(axis=0)).ravel() if centre else np.zeros(p)
        if sparse.issparse(X):
            cells = sparse.coo_array(X)
            cells.sum_duplicates()
            rest, unstored = cells.data - centres[cells.col], n - np.bincount(cells.col, None, p)
            errors = np.bincount(cells.col, rest, p) - unstored * centres
            squares = np.bincount(cells.col, rest**2, p) + unstored * centres**2
        else:
            rest = X - centres
            errors, squares = rest.sum(axis=0), np.einsum("ij,ij->j", rest, rest)
        errors *= centre / n  # What rounding left in the means.
        units = cls.checked(centres + errors, np.sqrt(np.maximum(squares / n - errors**2, 0)))
        return units if scale else units._replace(scales=np.where(units.varies, 1, np.inf))

    @classmethod
    def of_observed(cls, Y: Array, *, centre: bool = True) -> Self:
        """The same for the values of a table that are not NaN. Each column must have one."""
        centres = np.nanmean(Y, axis=0) * centre
        centres += np.nanmean(Y - centres, axis=0) * centre
        return cls.checked(centres, np.sqrt(np.nanmean((Y - centres) ** 2, axis=0)))

    @classmethod
    def checked(cls, centres: Array, spreads: Array) -> Self:
        return cls(centres, np.where(spreads > _ROUNDING * np.abs(centres), spreads, np.inf))

    @property
    def varies(self) -> Array:
        return np.asarray(np.isfinite(self.scales))

    def remove(self, X: Any) -> Any:
        """A standardised copy. A sparse matrix is scaled, but not centred."""
        if sparse.issparse(X):
            return X @ sparse.diags_array(1 / self.scales)
        centred = X - self.centres
        centred /= self.scales
        return centred


class Triangle(NamedTuple):
    """All that least squares needs of ``n`` samples: ``|y - X b|^2 = |target - root b|^2``.

    ``X`` and ``y`` are centred if there is an ``intercept``. The columns of ``X`` are divided by
    ``units.scales``, which gives those of ``root`` length 1, or 0 if they are constant.
    """

    root: Array
    target: Array
    units: Units
    mean: float
    n: int
    intercept: bool

    @classmethod
    def of(cls, X: Any, y: Array, intercept: bool) -> Self:
        """One pass of ``n p^2 / 2`` multiply-adds, or fewer for sparse ``X``."""
        n, p = X.shape
        check_fits(min(n, p), p)
        data = _Augmented(X, y[:, None], intercept)
        factor = triangular(dense(next(data.blocks())) if n <= p else _root(data))
        centres = np.concatenate(data.shifts)
        if intercept:
            centres, factor = centres + factor[0, 1:] / factor[0, 0], factor[1:, 1:]
        units = Units.checked(centres, np.linalg.norm(factor, axis=0) / np.sqrt(n))
        scales = units.scales[:p] * np.sqrt(n)
        root, target = factor[:, :p] / scales, factor[:, p] * units.varies[p]
        return cls(root, target, Units(centres[:p], scales), float(centres[p]), n, intercept)

    def independent(self, columns: Array) -> tuple[Array, Array]:
        """The listed columns that earlier ones do not explain, and their triangular factor.

        The factor has one more column, for the target.
        """
        kept = columns[self.units.varies[columns]]
        # A large offset leaves fewer digits in which a relation between columns can hold.
        offsets = np.abs(self.units.centres[kept]) * np.sqrt(self.n) / self.units.scales[kept]
        tolerances = _ALIASED + _ROUNDING * np.maximum.accumulate(offsets)
        factor = triangular(np.column_stack([self.root[:, kept], self.target]))
        pivots = np.abs(factor.diagonal()[: kept.size])
        j = int(np.append(pivots < tolerances[: pivots.size], True).argmax())
        while j < min(kept.size, len(factor)):
            if abs(factor[j, j]) >= tolerances[j]:
                j += 1
                continue
            factor, kept, tolerances = (np.delete(a, j, -1) for a in (factor, kept, tolerances))
            rest = triangular(factor[j:, j:])
            factor[j:, j:] = 0
            factor[j : j + len(rest), j:] = rest
        return kept[:j], factor if j == kept.size else factor[:, [*range(j), -1]]


def compress(X: Any, Y: Array) -> tuple[Array, Array]:
    """Rows with the same Gram matrix as ``[X, Y]``, and far fewer of them where that can be."""
    p, q = X.shape[1], Y.shape[1]
    if len(Y) < 2 * (p + q):
        return X, Y
    root = _root(_Augmented(X, Y, False))
    return root[:, :p], root[:, p:]


def check_fits(height: int, width: int) -> None:
    """Refuse a dense factor that memory may not hold."""
    if height * width > MOST_DENSE_CELLS:
        raise ValueError(
            f"This fit needs a dense {height:,} x {width:,} matrix, of {8e-9 * height * width:,.1f}"
            " GB. Use fewer features, or Lasso, which needs none."
        )


class _Augmented:
    """The matrix ``[1, X, Y]``, near centred, a few rows at a time; or ``[X, Y]`` as it is."""

    def __init__(self, X: Any, Y: Array, intercept: bool) -> None:
        self.X, self.Y, self.intercept = X, Y, intercept
        self.shifts = [np.zeros(X.shape[1]), Y.mean(axis=0) * intercept]
        if intercept and not sparse.issparse(X):
            self.shifts[0] = X[:: max(len(X) // 1000, 1)].mean(axis=0)

    def blocks(self) -> Iterator[Any]:
        n, p = self.X.shape
        height = max(_BLOCK_CELLS // (p + 1), 4 * p, 1000)
        for start in range(0, n, height):
            X, Y = self.X[start : start + height], self.Y[start : start + height] - self.shifts[1]
            ones = np.ones((len(Y), int(self.intercept)))
            if sparse.issparse(X):
                yield sparse.hstack([sparse.csr_array(part) for part in (ones, X, Y)], "csr")
            else:
                yield np.hstack([ones, X - self.shifts[0], Y])


def _root(data: _Augmented) -> Array:
    """A matrix with the same Gram matrix as the data, as accurate as its QR factor.

    Columns that are far from collinear come from the Gram matrix. The others are regressed on those
    twice, as in Gram-Schmidt with reorthogonalisation, and what is left of them is factored by QR.
    """
    gram = dense(sum(block.T @ block for block in data.blocks()))
    lengths = np.sqrt(gram.diagonal())
    scales = np.where(lengths > 0, lengths, 1)
    factor, order, rank, _ = lapack.dpstrf(gram / np.outer(scales, scales), _SAFE_PIVOT)
    order = order - 1
    root = np.zeros_like(gram)
    root[:rank, order] = np.triu(factor[:rank]) * scales[order]
    safe, rest = order[:rank], order[rank:][lengths[order[rank:]] > 0]
    if rest.size:
        cholesky = root[:rank, safe], False
        relations = np.zeros((len(gram), rest.size))
        relations[rest], relations[safe] = (
            np.eye(rest.size),
            -cho_solve(cholesky, gram[safe][:, rest]),
        )
        overlaps = sum(block.T @ (block @ relations) for block in data.blocks())
        relations[safe] -= cho_solve(cholesky, np.asarray(overlaps)[safe])
        left = np.zeros((rest.size, rest.size))
        for block in data.blocks():
            left = triangular(np.vstack([left, block @ relations]))
        root[:, rest] = -root[:, safe] @ relations[safe]
        root[rank : rank + rest.size, rest] = left
    return root


def triangular(matrix: Array) -> Array:
    """The triangular factor of a QR decomposition."""
    if not matrix.size:
        return matrix[: matrix.shape[1]].copy()
    factor = lapack.dgeqrf(matrix, 32 * matrix.shape[1])[0][: matrix.shape[1]]
    factor[np.arange(len(factor))[:, None] > np.arange(matrix.shape[1])] = 0
    return np.array(factor, order="C")


def inverse(triangle: Array) -> Array:
    """Of an upper triangle. SciPy's checks would take longer than LAPACK on a small one."""
    return np.asarray(lapack.dtrtri(triangle)[0]) if triangle.size else triangle
