"""What a subspace tracker remembers, and which of a row's readings it lets in.

Numba's cache does not notice edits to this file: delete ``__pycache__`` after changing it.
"""

from typing import NamedTuple

import numpy as np

from subspan._kernels.basis import small_matrices
from subspan._kernels.jit import step
from subspan._kernels.rows import aligned_zeros
from subspan._kernels.steps import dot
from subspan._typing import Array

OPENING = 8  # A sensor joins the model after this many readings.
BLOCK = 8  # Sensors whose inverse moments lie side by side, to fill the widest vectors.

# Places in ``Memory.totals``. The age counts whole rows' worth of readings since the last jump.
NOISE, AGE, STRAYS, ENERGY, LAG_PRODUCT, LAG_SQUARE, RECENT_MISFIT, USUAL_MISFIT = range(8)
N_TOTALS = 8

_FENCE = 2.0  # A stray reading lies this many times the range of the others beyond them.
_LONE = 25.0  # Stands in for the range of equal readings, as a multiple of their size or of 1.


class Memory(NamedTuple):
    """All that a tracker remembers. Fields from ``readings`` on have an entry per sensor."""

    basis: Array
    covariance: Array  # Of w.
    state: Array  # The w of the last row, given the rows before it too.
    totals: Array
    inverses: Array  # For PETRELS, the lower triangle of each R^-1: blocks x entries x BLOCK.
    earlier: Array  # The basis, the mean and the count of readings at the last upkeep.
    opening: Array  # The first readings of each sensor, sorted.
    readings: Array  # How many were used.
    mean: Array
    variance: Array
    noise: Array  # The mean squared residual.
    low: Array
    high: Array
    stray: Array  # The last reading if it was a stray, else NaN.
    decay: Array  # The forgetting that is owed since the last reading.
    trace: Array  # Of the inverse moments.
    carry: Array  # What ``state`` left of the last row.
    lag_product: Array
    lag_square: Array


class Work(NamedTuple):
    """Scratch space for one row. Fields up to ``spare`` have an entry per sensor."""

    seen: Array  # 1 for a reading that is used, else 0.
    deviation: Array  # From the mean.
    rate: Array  # The reading's share of its sensor's memory.
    metric: Array  # The inverse variance.
    weight: Array  # The inverse noise variance, times the common noise level.
    credit: Array  # How far a robust fit believes the reading, from 0 to 1.
    fitted: Array
    residual: Array
    estimate: Array  # The part of the row that ``state`` explains.
    kept: Array  # What is expected to remain of ``carry``.
    turn: Array
    spare: Array
    prior: Array  # The precision of w, times the common noise level.
    posterior: Array  # Its covariance given the row, over the common noise level.
    others: Array
    moments: Array  # The weighted Gram matrix, and the products with ``deviation`` and ``kept``.
    w: Array
    state: Array
    pull: Array
    gains: Array


def workspace(k: int, m: int) -> Work:
    lines = (line[:m] for line in aligned_zeros((12, -(-m // BLOCK) * BLOCK), float))
    arrays = *lines, *small_matrices(k), *np.zeros((3, k)), aligned_zeros((k, BLOCK), float)
    return Work(*arrays)


@step
def _is_stray(value: float, low: float, high: float, fence: float) -> bool:
    span = high - low if high > low else _LONE * max(abs(high), 1.0)
    return max(value - high, low - value) > fence * span


@step
def _open(memory: Memory, j: int, value: float) -> None:
    """Take one of a sensor's first readings. They are judged together, as any may be a stray."""
    first, n = memory.opening[j], int(memory.readings[j])
    at = n
    while at and first[at - 1] > value:
        first[at] = first[at - 1]
        at -= 1
    first[at], memory.readings[j] = value, n + 1
    low = high = median = (first[n // 2] + first[(n + 1) // 2]) / 2
    square = 0.0
    for at in range(OPENING if n + 1 == OPENING else 0):
        if not _is_stray(first[at], first[2], first[n - 2], 10 * _FENCE):
            low, high = min(low, first[at]), max(high, first[at])
            square += (first[at] - median) ** 2 / OPENING
    memory.mean[j], memory.low[j], memory.high[j] = median, low, high
    memory.variance[j] = memory.noise[j] = square


@step
def admit(memory: Memory, work: Work, row: Array, plain: bool, learn: bool) -> None:
    """Decide which readings to use.

    A stray is believed if it follows another of its sensor, or if its row is full of strays. One
    that repeats exactly is a code or a fault, and bears out nothing.
    """
    low, high, stray, unusual = memory.low, memory.high, memory.stray, 0
    for j in range(row.size):
        value, deviation = row[j], row[j] - memory.mean[j]
        is_young, after_stray = memory.readings[j] < OPENING, stray[j] == stray[j]
        is_outside, is_seen = (value < low[j]) | (value > high[j]), value == value
        is_unusual = is_seen & (is_young | after_stray | is_outside) & (not plain)
        work.seen[j], work.deviation[j] = is_seen, deviation if is_seen else 0.0
        work.spare[j] = is_unusual
        unusual += is_unusual
    n_strays, last = 0, np.nan
    for j in range(row.size if unusual > 2 else 0):
        is_old = work.spare[j] and memory.readings[j] >= OPENING
        if is_old and row[j] != last and _is_stray(row[j], low[j], high[j], _FENCE):
            n_strays, last = n_strays + 1, row[j]
    is_extreme = n_strays > 2 and 3 * n_strays > dot(work.seen, work.seen)
    for j in range(row.size if unusual else 0):
        if work.spare[j] and memory.readings[j] < OPENING:
            work.seen[j] = 0
            if learn:
                _open(memory, j, row[j])
        elif work.spare[j]:
            is_stray = _is_stray(row[j], low[j], high[j], _FENCE)
            work.seen[j] = is_extreme or not is_stray or (learn and abs(row[j] - stray[j]) > 0)
            if learn:
                stray[j] = row[j] if is_stray else np.nan
                memory.totals[STRAYS] += 1 - work.seen[j]
            if learn and work.seen[j]:
                low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])
