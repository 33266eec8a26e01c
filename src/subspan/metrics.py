"""Errors of estimates and of intervals.

An estimate that is NaN, as in a column that had no values, leaves its cell out of the average.
"""

from typing import Any

import numpy as np

from subspan._typing import Array

__all__ = ["coverage", "mae", "rmse"]


def rmse(truth: Any, estimate: Any) -> float:
    """The root mean squared error.

    >>> rmse([1, 2, 3], [4, 2, np.nan])
    2.1213203435596424
    """
    return float(np.sqrt(_mean(np.square(_difference(truth, estimate)))))


def mae(truth: Any, estimate: Any) -> float:
    """The mean absolute error."""
    return _mean(np.abs(_difference(truth, estimate)))


def coverage(truth: Any, low: Any, high: Any) -> float:
    """The share of values that lie within their bounds, ends included."""
    margin = np.minimum(_difference(truth, low), _difference(high, truth))
    return _mean(np.heaviside(margin, 1))


def _difference(first: Any, second: Any) -> Array:
    a, b = np.asarray(first, float), np.asarray(second, float)
    if a.shape != b.shape:
        raise ValueError(f"Cannot compare arrays of shapes {a.shape} and {b.shape}.")
    return np.asarray(a - b)


def _mean(values: Array) -> float:
    present = values[~np.isnan(values)]
    return float(present.mean()) if present.size else np.nan
