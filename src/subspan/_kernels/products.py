"""Products of factors at the observed cells. Callers guarantee that the shapes match."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array


@kernel
def sample_product(indptr: Array, indices: Array, left: Array, right: Array, out: Array) -> None:
    """The entries of ``left @ right.T`` at cells grouped by row."""
    for i in range(indptr.size - 1):
        for t in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            j, total = np.uintp(indices[t]), 0.0
            for c in range(left.shape[1]):
                total += left[i, c] * right[j, c]
            out[t] = total


@kernel
def tangent_product(
    indptr: Array, indices: Array, left: Array, right: Array,
    left_move: Array, right_move: Array, left_out: Array, right_out: Array,
) -> None:  # fmt: skip
    """With ``E`` the observed part of ``left_move @ right.T + left @ right_move.T``, add
    ``E @ right`` to ``left_out`` and ``E.T @ left`` to ``right_out``, in one pass."""
    for i in range(indptr.size - 1):
        for t in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            j, entry = np.uintp(indices[t]), 0.0
            for c in range(left.shape[1]):
                entry += left_move[i, c] * right[j, c] + left[i, c] * right_move[j, c]
            for c in range(left.shape[1]):
                left_out[i, c] += entry * right[j, c]
            for c in range(left.shape[1]):
                right_out[j, c] += entry * left[i, c]
