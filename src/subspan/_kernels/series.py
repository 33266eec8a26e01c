"""A causal filter over many series at once, and conjugate gradients on their gaps.

Series are single-precision rows whose length is a multiple of ``ROUND_LENGTH``.
"""

from typing import NamedTuple

import numpy as np

from subspan._kernels.jit import kernel
from subspan._kernels.lanewise import delayed, fading_sum, flipped
from subspan._kernels.simd import lanes, load, splat, store
from subspan._typing import Array

LAGS = 3  # A filter reads the values at t, t - 1 and t - 2, and two running means of older ones.
RATES = 0.5, 0.08
TAPS = LAGS + len(RATES)
ROUND_LENGTH = 16  # The lanes of the widest vector.

_BLOCK = 2048  # Times that every output passes before any goes on, so the sources stay in cache.
_TINY = 1e-20  # Keeps fading sums from decaying into slow subnormal numbers.


@kernel
def filter_reversed(
    start: int, stop: int, indptr: Array, sources: Array, taps: Array, gains: Array, x: Array,
    out: Array,
) -> None:  # fmt: skip
    """For outputs ``start`` to ``stop``, sum filtered rows of ``x``, and write them back to front.

    Output ``j`` reads the ``sources`` from ``indptr[j]`` to ``indptr[j + 1]``, each with its row of
    ``taps``, and is multiplied by the ``gains`` of the times. Reversal lets the same kernel apply
    the transpose.
    """
    n, width, zero, tiny = x.shape[1], lanes(x), splat(x, 0), splat(x, _TINY)
    states = np.zeros((stop - start, TAPS, width), np.float32)
    fast_rate, fast_keep = splat(x, RATES[0]), splat(x, 1 - RATES[0])
    slow_rate, slow_keep = splat(x, RATES[1]), splat(x, 1 - RATES[1])
    for first in range(0, n, _BLOCK):
        for j in range(start, stop):
            at = (j - start) * TAPS * width
            one, two = load(states, at), load(states, at + width)
            three, fast = load(states, at + 2 * width), load(states, at + 3 * width)
            slow = load(states, at + 4 * width)
            for t in range(first, min(first + _BLOCK, n), width):
                a = b = c = zero
                f = s = tiny
                for e in range(np.uintp(indptr[j]), np.uintp(indptr[j + 1])):
                    values = load(x, sources[e] * n + t)
                    a += splat(x, taps[e, 0]) * values
                    b += splat(x, taps[e, 1]) * values
                    c += splat(x, taps[e, 2]) * values
                    f += splat(x, taps[e, 3]) * values
                    s += splat(x, taps[e, 4]) * values
                fast, slow = fading_sum(fast, f, fast_keep), fading_sum(slow, s, slow_keep)
                means = fast_rate * fast + slow_rate * slow
                c += delayed(three, means)  # Horner's rule in the delay.
                b += delayed(two, c)
                a += delayed(one, b)
                one, two, three = b, c, means
                store(out, (j + 1) * n - t - width, flipped(a * load(gains, t)))
            store(states, at, one)
            store(states, at + width, two)
            store(states, at + 2 * width, three)
            store(states, at + 3 * width, fast)
            store(states, at + 4 * width, slow)


class Search(NamedTuple):
    """Conjugate gradients, with an entry for each gap. The preconditioner is ``L D L'``."""

    places: Array  # In the flattened series.
    tethers: Array
    lower: Array  # What ``L`` has to the left of its diagonal.
    inverses: Array  # Of ``D``.
    moves: Array
    residual: Array
    direction: Array
    spare: Array


@kernel
def factor_chains(
    edges: Array, stiffness: Array, tethers: Array, weights: Array, search: Search
) -> None:
    """Factor the precision that each series' gaps would have under a first-order autoregression.

    The gaps of series ``j`` run from ``edges[j]`` to ``edges[j + 1]``. ``weights`` has the length
    of a series, and ends in a zero.
    """
    for j in range(tethers.size):
        level, slope, inverse, last = stiffness[0, j], stiffness[1, j], 0.0, np.intp(-2)
        for g in range(edges[j], edges[j + 1]):
            t = np.intp(search.places[g]) - j * weights.size
            coupling = -slope * weights[t] * (t == last + 1)
            lower = coupling * inverse
            diagonal = (level + slope) * weights[t] + slope * weights[t + 1] + tethers[j]
            inverse, last = 1 / (diagonal - lower * coupling), t
            search.lower[g], search.inverses[g], search.tethers[g] = lower, inverse, tethers[j]


@kernel
def descend(search: Search, pulls: Array, x: Array, product: float) -> tuple[float, float]:
    """Move along the direction, whose ``pulls`` are given, and write the next one to flat ``x``.

    Returns the residual's products with its preconditioned self and with itself. The first of
    these is the next call's ``product``. With a ``product`` of 0, the search starts from the point
    that is in ``direction``.
    """
    places, tethers, lower, inverses, moves, residual, direction, spare = search
    size, curvature = places.size, 0.0
    for g in range(size):
        spare[g] = pulls[places[g]] + tethers[g] * direction[g]
    for g in range(size):
        curvature += np.float64(spare[g] * direction[g])
    length = np.float32(product / curvature if curvature > 0 else 0)
    fall = length if product else np.float32(1)
    for g in range(size):
        moves[g] += length * direction[g]
        residual[g] -= fall * spare[g]
    carried = np.float32(0)
    for g in range(size):
        spare[g] = carried = residual[g] - lower[g] * carried
    carried = np.float32(0)
    for g in range(size):
        back = np.uintp(size - 1 - g)
        spare[back] = value = spare[back] * inverses[back] - carried
        carried = lower[back] * value
    renewed = square = 0.0
    for g in range(size):
        renewed += np.float64(residual[g] * spare[g])
        square += np.float64(residual[g] * residual[g])
    kept = np.float32(renewed / product if product else 0)
    for g in range(size):
        direction[g] = spare[g] + kept * direction[g]
    for g in range(size):
        x[places[g]] = direction[g]
    return renewed, square
