"""Loops that summarise and rescale values column by column."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array

COUNT, ANCHOR, SUM, SQUARES, LOW, HIGH, AT_LOW, AT_HIGH = range(8)


@kernel
def summarise(columns: Array, values: Array, windows: Array, out: Array) -> None:
    """Fill a row of ``out`` per column, from the values within its ``(low, high)`` window.

    Sums are taken about the column's first value, so a large offset costs no digits.
    ``out`` starts as zeros.
    """
    for t in range(values.size):
        j, y = np.uintp(columns[t]), values[t]
        if y < windows[j, 0] or y > windows[j, 1]:
            continue
        if out[j, COUNT] == 0:
            out[j, ANCHOR] = out[j, LOW] = out[j, HIGH] = y
        if y < out[j, LOW]:
            out[j, LOW], out[j, AT_LOW] = y, 0
        if y > out[j, HIGH]:
            out[j, HIGH], out[j, AT_HIGH] = y, 0
        distance = y - out[j, ANCHOR]
        out[j, COUNT] += 1
        out[j, SUM] += distance
        out[j, SQUARES] += distance * distance
        out[j, AT_LOW] += y == out[j, LOW]
        out[j, AT_HIGH] += y == out[j, HIGH]


@kernel
def standardise(columns: Array, values: Array, centres: Array, factors: Array, out: Array) -> None:
    """``out = (values - centres[columns]) * factors[columns]``, with no temporary arrays."""
    for t in range(values.size):
        j = np.uintp(columns[t])
        out[t] = (values[t] - centres[j]) * factors[j]
