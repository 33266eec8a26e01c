"""Observed cells as solvers see them: by position, with no labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.threads import Threads

LARGEST_VALUE = 1e150  # Squares of larger values overflow.
MOST_DENSE_CELLS = 250_000_000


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

    def in_reading_order(self) -> Self:
        """Sorted by row and then by column."""
        by_column = self.from_rows(self.transposed().by_row()).transposed()
        return self.from_rows(by_column.by_row())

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
