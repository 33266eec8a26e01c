"""Polynomials in the matrix of a graph. Callers guarantee that the shapes match."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._kernels.simd import lanes, load, splat, store
from subspan._typing import Array

PANEL = 16  # Single-precision columns: a whole number of vectors on any processor.


@kernel
def chebyshev(
    indptr: Array, indices: Array, weights: Array, centre: float, radius: float, degree: int,
    newer: Array, older: Array,
) -> Array:  # fmt: skip
    """``T_degree((A - centre) / radius) @ newer``, for ``PANEL`` columns.

    ``older`` starts at zero. The recurrence overwrites both arrays, and returns one of them.
    """
    zero, shift = splat(newer, np.float32(0)), splat(newer, np.float32(centre))
    for step in range(degree):
        gain = splat(newer, np.float32((2 if step else 1) / radius))
        for i in range(indptr.size - 1):
            start, stop = np.uintp(indptr[i]), np.uintp(indptr[i + 1])
            for c in range(0, PANEL, lanes(newer)):
                total = other = zero  # Two sums, so that neither waits for the last addition.
                for t in range(start, stop):
                    term = splat(newer, weights[t]) * load(newer, indices[t] * PANEL + c)
                    total, other = other, total + term
                at = i * PANEL + c
                moved = total + other - shift * load(newer, at)
                store(older, at, gain * moved - load(older, at))
        newer, older = older, newer
    return newer
