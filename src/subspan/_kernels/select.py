"""Selection of the few best entries in each row of a matrix."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array

_STRIDE = 32


@kernel
def largest_per_row(scores: Array, best: Array, positions: Array) -> None:
    """The positions of each row's largest scores, largest first, and -1 past the last finite one.

    ``best`` is scratch space.
    """
    last = best.size - 1
    for i in range(scores.shape[0]):
        for place in range(best.size):
            best[place] = -np.inf
            positions[i, place] = -1
        for start in range(0, scores.shape[1], _STRIDE):
            stop = min(start + _STRIDE, scores.shape[1])
            bar, better = best[last], 0
            for j in range(start, stop):  # Vectorises, and soon rules out most stretches.
                better += scores[i, np.uintp(j)] > bar
            for j in range(start, stop if better else start):
                score, place = scores[i, j], last
                if score <= best[last]:
                    continue
                while place and best[place - 1] < score:
                    best[place], positions[i, place] = best[place - 1], positions[i, place - 1]
                    place -= 1
                best[place], positions[i, place] = score, j
