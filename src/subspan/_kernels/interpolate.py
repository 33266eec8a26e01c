"""Linear interpolation at many points in no order, where a binary search would mispredict."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array


@kernel
def interpolate(z: Array, knots: Array, values: Array, out: Array) -> None:
    """``np.interp`` on two or more increasing knots.

    An even grid lists the knots before each of its cells, so most points need no search.
    """
    first, last, size = knots[0], knots[-1], min(z.size // 16, 2**16) + 1
    scale = size / (last - first)
    before = np.zeros(size + 2, np.uintp)
    for k in range(1, knots.size - 1):
        before[min(int((knots[k] - first) * scale), size) + 1] += 1
    for cell in range(size + 1):
        before[cell + 1] += before[cell]
    one = np.uintp(1)
    for t in range(z.size):
        x = z[t]
        if not first < x < last:
            out[t] = values[0] if x <= first else values[-1] if x >= last else np.nan
            continue
        at = min(np.uintp((x - first) * scale), np.uintp(size))
        low, high = before[at], before[at + one]
        while low < high:
            middle = (low + high + one) >> one
            low, high = (middle, high) if knots[middle] <= x else (low, middle - one)
        share = (x - knots[low]) / (knots[low + one] - knots[low])
        out[t] = values[low] + share * (values[low + one] - values[low])
