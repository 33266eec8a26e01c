"""Recognising the rows that a model was trained on."""

import numpy as np

from subspan._kernels.cells import hash_rows
from subspan._typing import Array
from subspan.linalg.cells import Cells


def fingerprints(cells: Cells) -> Array:
    """A 64-bit hash of each row's cells, whatever their order."""
    hashes = np.zeros(cells.shape[0], np.uint64)
    hash_rows(cells.rows, cells.columns, cells.values.view(np.uint64), hashes)
    return hashes


def find_twins(known: Array, order: Array, hashes: Array) -> tuple[Array, Array]:
    """Where each hash is among the ``known`` ones, which ``order`` sorts; and which are absent."""
    twins = order.take(np.searchsorted(known, hashes, sorter=order), mode="clip")
    return twins, np.flatnonzero(known[twins] != hashes)
