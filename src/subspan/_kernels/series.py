"""A causal filter over many series at once."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array

LAGS = 3  # A filter reads the values at t, t - 1 and t - 2, and two running means of older ones.
RATES = 0.5, 0.08
TAPS = LAGS + len(RATES)

_BLOCK = 1024


@kernel
def filter_reversed(
    start: int, stop: int, indptr: Array, sources: Array, taps: Array, x: Array, out: Array
) -> None:
    """For outputs ``start`` to ``stop``, sum filtered rows of ``x``, and write them back to front.

    Output ``j`` reads the ``sources`` from ``indptr[j]`` to ``indptr[j + 1]``, each with its row of
    ``taps``. The first ``LAGS`` entries of a row of ``x`` are zeros that stand before the series,
    and ``out`` is laid out likewise. Reversal lets the same kernel apply the transpose.
    """
    n = x.shape[1] - LAGS
    sums = np.empty((3, _BLOCK), np.float32)
    fast_rate, slow_rate = np.float32(RATES[0]), np.float32(RATES[1])
    fast_keep, slow_keep = np.float32(1 - RATES[0]), np.float32(1 - RATES[1])
    tiny = np.float32(1e-20)  # Keeps the means from decaying into slow subnormal numbers.
    for j in range(start, stop):
        fast = slow = np.float32(0)
        for first in range(0, n, _BLOCK):
            size = min(_BLOCK, n - first)
            direct, into_fast, into_slow = sums[0], sums[1], sums[2]
            for t in range(size):
                direct[t], into_fast[t], into_slow[t] = 0, tiny, tiny
            for e in range(indptr[j], indptr[j + 1]):
                series = x[sources[e], first:]
                a, b, c = taps[e, 0], taps[e, 1], taps[e, 2]
                f, s = taps[e, 3] * fast_rate, taps[e, 4] * slow_rate
                for t in range(size):
                    direct[t] += a * series[t + 3] + b * series[t + 2] + c * series[t + 1]
                    into_fast[t] += f * series[t]
                    into_slow[t] += s * series[t]
            target = out[j, LAGS + n - first - size :]
            for t in range(size):
                fast = fast_keep * fast + into_fast[t]
                slow = slow_keep * slow + into_slow[t]
                target[size - 1 - t] = direct[t] + fast + slow
