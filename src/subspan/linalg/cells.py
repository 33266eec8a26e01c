"""Observed cells as solvers see them: by position, with no labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows, count_cells
from subspan.linalg.threads import Threads

LARGEST_VALUE = 1e150  # Squares of larger values overflow.
MOST_DENSE_CELLS = 250_000_000

Result = TypeVar("Result")


@dataclass(frozen=True)
class Cells:
    """``int32`` positions within ``shape``, ``float64`` values, and optional root weights."""

    rows: Array
    columns: Array
    values: Array
    shape: tuple[int, int]
    roots: Array | None = None

    def __len__(self) -> int:
        return self.values.size

    def __getitem__(self, which: Array | slice) -> Self:
        rows, columns, values = (
            np.ascontiguousarray(array[which]) for array in (self.rows, self.columns, self.values)
        )
        roots = None if self.roots is None else self.roots[which]
        return type(self)(rows, columns, values, self.shape, roots)

    def split(self, which: Array) -> tuple[Self, Self]:
        """All cells but those at the listed indices, and those."""
        if not which.size:
            return self, self[which]
        keep = np.ones(len(self), bool)
        keep[which] = False
        return self[keep], self[which]

    def where(self, test: Callable[["Cells"], Array]) -> Array:
        """The indices of the cells that pass a test."""
        return np.flatnonzero(test(self))

    def mapped(self, step: Callable[["Cells"], "Cells"]) -> "Cells":
        """The cells after a step that gives each, on its own, a new value or weight."""
        return step(self)

    def for_rows(self, function: Callable[..., Result], *per_row: Array, **common: Any) -> Result:
        """The result, row by row, of a function that would work on any run of the rows."""
        return function(self, *per_row, **common)

    def consult(
        self, function: Callable[["Cells", Threads], Result], sample: Callable[["Cells"], "Cells"],
        threads: Threads,
    ) -> Result:  # fmt: skip
        """What a function says of a sample, which takes or leaves each cell on its own."""
        return function(sample(self), threads)

    def counts(self) -> list[Array]:
        """The number of cells in each row, and in each column."""
        return list(map(count_cells, (self.rows, self.columns), self.shape))

    def renumbered(self, rows: Array, columns: Array) -> Self:
        """The matrix of just these rows and columns, which are in order and hold every cell."""
        sides = [self.rows, self.columns]
        for axis, kept in enumerate((rows, columns)):
            if kept.size < self.shape[axis]:
                places = np.zeros(self.shape[axis], np.int32)
                places[kept] = np.arange(kept.size)
                sides[axis] = places[sides[axis]]
        return replace(self, rows=sides[0], columns=sides[1], shape=(rows.size, columns.size))

    @classmethod
    def none(cls, shape: tuple[int, int]) -> Self:
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0), shape)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The cells of several lists over one matrix, without their weights."""
        fields = zip(*((part.rows, part.columns, part.values) for part in parts), strict=True)
        rows, columns, values = (np.concatenate(field) for field in fields)
        return cls(rows, columns, values, parts[0].shape)

    @classmethod
    def from_rows(cls, cells: CompressedRows) -> Self:
        shape = cells.n_rows, cells.n_columns
        return cls(cells.row_of_cells(), cells.indices, cells.values, shape, cells.roots)

    def transposed(self) -> Self:
        return type(self)(self.columns, self.rows, self.values, self.shape[::-1], self.roots)

    def by_row(self, dtype: type[np.floating] = np.float64) -> CompressedRows:
        return CompressedRows.from_cells(
            self.rows, self.columns, self.values, self.shape, self.roots, dtype
        )

    def both_ways(self, dtype: type[np.floating], threads: Threads) -> list[CompressedRows]:
        """The cells grouped by row, and grouped by column."""
        return threads.run([partial(cells.by_row, dtype) for cells in (self, self.transposed())])

    def sorted_by_row(self) -> CompressedRows:
        """Grouped by row, and in order of column within each."""
        return self.from_rows(self.transposed().by_row()).transposed().by_row()

    def in_reading_order(self) -> Self:
        """Sorted by row and then by column."""
        return self.from_rows(self.sorted_by_row())

    def check_table_fits(self, copies: int = 1) -> None:
        """Refuse to make dense a matrix that is both large and mostly gaps."""
        size = copies * self.shape[0] * self.shape[1]
        if size > max(MOST_DENSE_CELLS, 4 * len(self)):
            raise ValueError(
                f"A dense {self.shape[0]:,} x {self.shape[1]:,} result would take "
                f"{8 * size / 1e9:,.1f} GB for {len(self):,} observed cells. Ask for the cells you "
                "need with predict_entries or recommend, or take fewer rows at a time."
            )

    def write_into(self, table: Array) -> None:
        """Put the values in a table: exactly, or their mean where repeats of a cell differ."""
        where = self.rows, self.columns
        table[where] = self.values
        excess = self.values - table[where]
        if excess.any():
            keys = self.rows.astype(np.int64) * self.shape[1] + self.columns
            _, cell, repeats = np.unique(keys, return_inverse=True, return_counts=True)
            table[where] += (np.bincount(cell, excess) / repeats)[cell]
