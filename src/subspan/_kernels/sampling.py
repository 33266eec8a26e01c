"""Between a table and its observed cells, in one pass. Callers guarantee that the shapes match."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array


@kernel
def read_cells(indptr: Array, indices: Array, table: Array, out: Array) -> None:
    """The entries at cells grouped by row."""
    for i in range(indptr.size - 1):
        for t in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            out[t] = table[i, np.uintp(indices[t])]


@kernel
def add_to_cells(indptr: Array, indices: Array, values: Array, factor: float, table: Array) -> None:
    """Add ``factor * values`` to the entries at cells grouped by row."""
    for i in range(indptr.size - 1):
        for t in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            table[i, np.uintp(indices[t])] += factor * values[t]


@kernel
def centre_columns(indices: Array, shares: Array, values: Array, means: Array) -> None:
    """Subtract each column's sum times its share. ``means`` gets those, and starts at 0."""
    for t in range(values.size):
        means[np.uintp(indices[t])] += values[t]
    for j in range(means.size):
        means[j] *= shares[j]
    for t in range(values.size):
        values[t] -= means[np.uintp(indices[t])]
