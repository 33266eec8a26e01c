"""Loops over lists of cells. Callers guarantee that every position is in range."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array


@kernel
def count_positions(positions: Array, counts: Array) -> None:
    """``np.bincount`` without its 64-bit copy of the positions."""
    for position in positions:
        counts[np.uintp(position)] += 1


@kernel
def group_by_row(
    rows: Array, columns: Array, values: Array, cursors: Array, indices: Array, out: Array
) -> None:
    """Stable counting sort. ``cursors`` starts at each row's first place and is used up."""
    for t in range(rows.size):
        row = np.uintp(rows[t])
        at = np.uintp(cursors[row])
        cursors[row] += 1
        indices[at] = columns[t]
        out[at] = values[t]


@kernel
def deal_cells(
    owners: Array, first: int, rows: Array, columns: Array, values: Array, cursors: Array,
    rows_out: Array, columns_out: Array, values_out: Array,
) -> None:  # fmt: skip
    """As ``group_by_row``, by the owner of each row from ``first`` on, and keeping the rows."""
    for t in range(rows.size):
        owner = np.uintp(owners[np.uintp(rows[t] - first)])
        at = np.uintp(cursors[owner])
        cursors[owner] += 1
        rows_out[at], columns_out[at], values_out[at] = rows[t], columns[t], values[t]


@kernel
def predict_cells(left: Array, right: Array, rows: Array, columns: Array, out: Array) -> None:
    """The dot product of two rows of factors, plus the offsets in their last column."""
    k = left.shape[1] - 1
    for t in range(rows.size):
        i, j = np.uintp(rows[t]), np.uintp(columns[t])
        total = left[i, k] + right[j, k]
        for c in range(k):
            total += left[i, c] * right[j, c]
        out[t] = total


@kernel
def sum_columns(indptr: Array, indices: Array, vectors: Array, out: Array) -> None:
    """Add to each row of ``out`` the ``vectors`` of the columns that it has."""
    for i in range(indptr.size - 1):
        for t in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            j = np.uintp(indices[t])
            for c in range(vectors.shape[1]):
                out[i, c] += vectors[j, c]


@kernel
def leverage_of_cells(roots: Array, design: Array, rows: Array, columns: Array, out: Array) -> None:
    """``out[t] = ||roots[rows[t]] @ design[columns[t]]||^2``."""
    d = design.shape[1]
    for t in range(rows.size):
        i, j = np.uintp(rows[t]), np.uintp(columns[t])
        total = 0.0
        for a in range(d):
            part = 0.0
            for b in range(d):
                part += roots[i, a, b] * design[j, b]
            total += part * part
        out[t] = total


@kernel
def hash_rows(rows: Array, columns: Array, bits: Array, out: Array) -> None:
    """Add a hash of each cell (SplitMix64's mixer) to its row, so that order does not matter."""
    for t in range(rows.size):
        z = bits[t] + np.uint64(columns[t] + 1) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[np.uintp(rows[t])] += z ^ (z >> np.uint64(31))
