"""The squared loss, and the linear maps that make it completion or a kind of regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds

from subspan._kernels.jit import plain
from subspan._kernels.sampling import add_to_cells, centre_columns, read_cells
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows, count_cells
from subspan.linalg.factored import Factored, Point, dense
from subspan.linalg.thresholding import spectral_norm

_FILLED = 0.2  # From this share of cells on, an array takes little more room and is much quicker.
_SMALL = 10_000


class LinearMap(Protocol):
    """Takes the unknown to the predictions."""

    def __call__(self, point: Point) -> Array: ...

    def adjoint(self, residuals: Array) -> Any:
        """An array shaped like the unknown; or a sparse one, which keeps iterates factored."""

    @property
    def squared_norm(self) -> float:
        """The largest ``|map(x)|^2`` with ``|x| = 1``, or a bound on it."""


@dataclass(frozen=True)
class SquaredLoss:
    """``weight * |map(x) - targets|^2 / 2``. A mean over ``n`` samples has ``weight = 1 / n``.

    The methods take the residuals ``targets - map(x)``, so that a solver applies the map once.
    """

    map: LinearMap
    targets: Array
    weight: float = 1.0

    def residuals(self, point: Point) -> Array:
        predictions = self.map(point)
        own = predictions if isinstance(self.map, EntrySampling) else None
        return np.asarray(np.subtract(self.targets, predictions, out=own))

    def value(self, residuals: Array) -> float:
        return self.weight * float(np.vdot(residuals, residuals)) / 2

    def descent(self, residuals: Array, step: float = 1.0) -> Any:
        """``step`` times the negative gradient."""
        factor = step * self.weight
        return self.map.adjoint(residuals if factor == 1 else factor * residuals)

    def descended(self, point: Point, residuals: Array, step: float = 1.0) -> Any:
        """``point + descent(residuals, step)``, in fewer passes where that is a table."""
        if isinstance(self.map, EntrySampling) and self.map.is_dense:
            table = point.toarray() if isinstance(point, Factored) else point.copy()
            return self.map.added(table, residuals, step * self.weight)
        return point + self.descent(residuals, step)

    @property
    def lipschitz(self) -> float:
        """Of the gradient. A step of its inverse is always safe."""
        return self.weight * self.map.squared_norm

    def dual_value(self, residuals: Array, most: float) -> float:
        """The best dual objective among the residuals times a factor of at most ``most``."""
        along, square = float(np.vdot(residuals, self.targets)), np.vdot(residuals, residuals)
        factor = min(max(along, 0) / square, most) if square else 0.0
        return float(self.weight * factor * (along - factor * square / 2))


@dataclass(frozen=True)
class EntrySampling:
    """The entries at the observed cells, in their order, each times its ``scales`` if given.

    If ``centred``, the entries lose their column's mean. Residuals then have no such means either,
    so the adjoint need not remove them. A matrix that is small, or at least a fifth observed, is
    handled as an array.
    """

    cells: CompressedRows
    scales: Array | None = None
    centred: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.n_rows, self.cells.n_columns

    @cached_property
    def is_dense(self) -> bool:
        return self.shape[0] * self.shape[1] <= max(self.cells.indices.size / _FILLED, _SMALL)

    @cached_property
    def _pattern(self) -> tuple[Array, Array]:
        return plain(self.cells.indptr), plain(self.cells.indices)

    @cached_property
    def _shares(self) -> Array:
        return np.asarray(1 / np.maximum(count_cells(self._pattern[1], self.shape[1]), 1))

    def _checked(self, array: Array, shape: tuple[int, ...]) -> Array:
        if array.shape != shape:
            raise ValueError(f"Expected an array of shape {shape}, got {array.shape}.")
        return plain(array, float)

    def __call__(self, point: Point) -> Array:
        if isinstance(point, Factored) and not self.is_dense:
            entries = point.at(self.cells)
        else:
            entries = np.empty(self.cells.indices.size)
            read_cells(*self._pattern, self._checked(dense(point), self.shape), entries)
        if self.scales is not None:
            entries *= self.scales
        return self.centre(entries)[0] if self.centred else entries

    def centre(self, entries: Array) -> tuple[Array, Array]:
        """The entries less their column's mean, and those means. It may overwrite the entries."""
        entries, means = self._checked(entries, self.cells.indices.shape), np.zeros(self.shape[1])
        centre_columns(self._pattern[1], self._shares, entries, means)
        return entries, means

    def adjoint(self, residuals: Array) -> Any:
        if self.is_dense:
            return self.added(np.zeros(self.shape), residuals, 1.0)
        return self.cells.matrix(residuals if self.scales is None else residuals * self.scales)

    def added(self, table: Array, residuals: Array, factor: float) -> Array:
        """``table + factor * adjoint(residuals)``. It may overwrite the table."""
        values = residuals if self.scales is None else residuals * self.scales
        values = self._checked(values, self.cells.indices.shape)
        table = self._checked(table, self.shape)
        add_to_cells(*self._pattern, values, float(factor), table)
        return table

    @cached_property
    def squared_norm(self) -> float:
        squares = np.ones(self.cells.indices.size) if self.scales is None else self.scales**2
        if not (matrix := self.cells.matrix(squares)).has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return float(matrix.data.max(initial=0))


@dataclass(frozen=True)
class Design:
    """``matrix @ x``, for a vector ``x`` or one column of coefficients per response.

    With a ``shape``, it is trace regression: ``x`` has that shape, and row ``i`` of the matrix is
    the covariate ``X_i`` flattened. The matrix is an array, a sparse array or a ``LinearOperator``.
    """

    matrix: Any
    shape: tuple[int, ...] | None = None

    def __call__(self, point: Point) -> Array:
        return np.asarray(self.matrix @ (dense(point).ravel() if self.shape else dense(point)))

    def adjoint(self, residuals: Array) -> Array:
        image = np.asarray(self.matrix.T @ residuals)
        return image.reshape(self.shape) if self.shape else image

    @cached_property
    def squared_norm(self) -> float:
        matrix = self.matrix
        if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
            return spectral_norm(matrix) ** 2
        return _operator_norm(matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T) ** 2


def _operator_norm(tall: LinearOperator) -> float:
    if (m := tall.shape[1]) <= 20:
        return spectral_norm(tall @ np.eye(m))
    start = np.random.default_rng(0).standard_normal(m)
    if not np.any(tall @ start):
        return 0.0
    return float(svds(tall, 1, v0=start, tol=1e-4, return_singular_vectors=False)[0])


@dataclass(frozen=True)
class TaskDesigns:
    """``designs[t] @ x[:, t]`` for each task ``t``, end to end."""

    designs: Sequence[Array]

    @cached_property
    def _blocks(self) -> Any:
        return sparse.block_diag([sparse.csr_array(design) for design in self.designs], "csr")

    def __call__(self, point: Point) -> Array:
        return np.asarray(self._blocks @ dense(point).ravel("F"))

    def adjoint(self, residuals: Array) -> Array:
        return np.asarray(residuals @ self._blocks).reshape(len(self.designs), -1).T

    @cached_property
    def squared_norm(self) -> float:
        return max(spectral_norm(design) for design in self.designs) ** 2
