"""Observed cells grouped by row, the form that the row kernel reads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy.sparse import csr_array

from subspan._kernels.cells import count_positions, group_by_row
from subspan._typing import Array

if TYPE_CHECKING:
    from subspan.linalg.shards import AnyRows

Result = TypeVar("Result")


def check_positions(positions: Array, size: int) -> None:
    """Kernels do not check their indices, so whatever did not come from them is checked here."""
    if positions.dtype != np.int32 or (positions.size and positions.view(np.uint32).max() >= size):
        raise ValueError(f"Positions must be int32 and below {size}.")


def count_cells(positions: Array, size: int) -> Array:
    """How often each of ``size`` rows or columns occurs among ``int32`` positions."""
    counts = np.zeros(size, np.int64)
    count_positions(positions, counts)
    return counts


def starts_of(counts: Array) -> Array:
    """Where each of some runs of these lengths starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)])


@dataclass(frozen=True)
class CompressedRows:
    """Row ``i`` holds cells ``indptr[i]:indptr[i + 1]``, in the order given.

    Unlike a SciPy matrix, it keeps zeros and repeats of a cell as observations of their own.
    ``roots`` holds the square root of each cell's weight, if cells are weighted.
    """

    indptr: Array
    indices: Array
    values: Array
    n_columns: int
    roots: Array | None = None

    @classmethod
    def from_cells(
        cls,
        rows: Array,
        columns: Array,
        values: Array,
        shape: tuple[int, int],
        roots: Array | None = None,
        dtype: type[np.floating] = np.float64,
    ) -> Self:
        """Group cells whose ``int32`` positions are known to lie within ``shape``."""
        indptr = starts_of(count_cells(rows, shape[0]))
        indices = np.empty(rows.size, np.int32)

        def group(data: Array) -> Array:
            grouped = np.empty(data.size, dtype)
            group_by_row(rows, columns, data, indptr.copy(), indices, grouped)
            return grouped

        return cls(
            indptr, indices, group(values), shape[1], None if roots is None else group(roots)
        )

    @property
    def n_rows(self) -> int:
        return self.indptr.size - 1

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.values.dtype

    @cached_property
    def counts(self) -> Array:
        """The number of cells in each row."""
        return np.diff(self.indptr)

    @cached_property
    def masses(self) -> Array:
        """The total weight of each row's cells."""
        if self.roots is None:
            return self.counts.astype(np.float64)
        running = np.concatenate([[0], np.cumsum(np.square(self.roots), dtype=np.float64)])
        return np.diff(running[self.indptr])

    def with_values(self, values: Array) -> Self:
        """The same cells holding other values."""
        return replace(self, values=values)

    def for_rows(
        self, function: Callable[..., Result], *per_row: Array | None, **common: Any
    ) -> Result:
        """The result, row by row, of a function that would work on any run of the rows."""
        return function(self, *per_row, **common)

    def pattern(self, rows: Array | None = None) -> "Pattern":
        """Where the cells are, without what they hold. The caller may need only some ``rows``."""
        return Pattern(self.indptr, self.indices, self.n_columns)

    def take(self, rows: Array) -> Self:
        """The given rows, in the given order."""
        indptr, cells = _cells_of_rows(self.indptr, rows)
        roots = None if self.roots is None else self.roots[cells]
        return type(self)(indptr, self.indices[cells], self.values[cells], self.n_columns, roots)

    def row_of_cells(self) -> Array:
        """The row of each cell."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), self.counts)

    def matrix(self, data: Array) -> csr_array:
        """A SciPy matrix with ``data`` in these cells, for products. Repeats of a cell add up."""
        small = self.indices.size <= np.iinfo(np.int32).max
        indptr = self.indptr.astype(np.int32) if small else self.indptr
        return csr_array((data, self.indices, indptr), shape=(self.n_rows, self.n_columns))


class Pattern(NamedTuple):
    """The observed columns of each row. A fitted model keeps this, and none of the values."""

    indptr: Array
    indices: Array
    n_columns: int

    def check(self) -> None:
        check_positions(self.indices, self.n_columns)

    def mask(self) -> csr_array:
        """A SciPy matrix that is true in the cells."""
        cells = CompressedRows(self.indptr, self.indices, np.empty(0), self.n_columns)
        return cells.matrix(np.ones(self.indices.size, bool))

    def zeros(self, rows: Array) -> CompressedRows:
        """The given rows with zero in each cell."""
        indptr, cells = _cells_of_rows(self.indptr, rows)
        return CompressedRows(indptr, self.indices[cells], np.zeros(cells.size), self.n_columns)


def _cells_of_rows(indptr: Array, rows: Array) -> tuple[Array, Array]:
    counts = indptr[rows + 1] - indptr[rows]
    new = starts_of(counts)
    return new, np.repeat(indptr[rows] - new[:-1], counts) + np.arange(new[-1])


def random_cells(
    by_row: "AnyRows", by_column: "AnyRows", count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Random positions that fall on each row and each column as often as the observed cells do."""
    rows, columns = (
        np.searchsorted(side.indptr[1:-1], rng.random(count) * side.indptr[-1]).astype(np.int32)
        for side in (by_row, by_column)
    )
    return rows, columns
