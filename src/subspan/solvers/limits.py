"""Limits that the factor solvers share: of rank and of arithmetic."""

import numpy as np

from subspan.linalg.ridge import roomiest_rank
from subspan.linalg.shards import AnyCells

FIRST_RANK = 14
LARGEST_RANK = 126
_FEW_UNKNOWNS, _CELLS_PER_UNKNOWN = 2**24, 3

# Noise variances, for values of variance 1. Misfits come from Gram matrices, so single precision
# resolves noise down to the first, and double precision down to the second.
SINGLE_PRECISION_NOISE = 1e-3
LEAST_NOISE = 1e-12


def next_rank(rank: int, limit: int) -> int:
    """About twice the rank, filling the kernel's vectors, and at most ``limit``."""
    return min(roomiest_rank(2 * rank), limit, LARGEST_RANK)


def largest_rank(cells: AnyCells) -> int:
    """The most that a rank grows to on a large matrix, so that memory follows the cells."""
    rank = max(_FEW_UNKNOWNS, len(cells) // _CELLS_PER_UNKNOWN) // sum(cells.shape)
    return max(roomiest_rank(rank - 15), FIRST_RANK)


def needs_double(dtype: np.dtype[np.floating], noise_variance: float) -> bool:
    """Whether a fit in ``dtype`` has become too accurate for it."""
    return dtype == np.float32 and noise_variance < SINGLE_PRECISION_NOISE
