"""Errors of estimates, intervals, subspaces and clusters.

An estimate that is NaN, as in a column that had no values, leaves its cell out of the average.
"""

from typing import Any

import numpy as np
import pandas as pd

from subspan._typing import Array

__all__ = ["coverage", "mae", "mislabelled", "rank_correlation", "rmse", "subspace_error"]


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


def rank_correlation(truth: Any, estimate: Any) -> float:
    """How well the estimate orders the cells: Spearman's correlation, from -1 to 1.

    No increasing function of either side changes it, so it suits an unknown link. Ties share their
    mean rank, and a constant side scores 0.

    >>> rank_correlation([1, 2, 3, 4], [0.1, 5, 700, np.nan])
    1.0
    """
    if not (present := ~np.isnan(_difference(truth, estimate))).any():
        return np.nan
    a, b = (_centred_ranks(np.asarray(side, float)[present]) for side in (truth, estimate))
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1))


def subspace_error(truth: Any, estimate: Any) -> float:
    """The share of the true subspace that the estimate misses, from 0 to 1.

    Both hold a basis in their rows, as ``components_`` does. The result is the root mean squared
    sine of the principal angles, where a true direction with no partner counts as a right angle.

    >>> round(subspace_error([[1, 0, 0]], [[1, 1, 0]]), 4)
    0.7071
    """
    true, found = (np.linalg.qr(np.atleast_2d(basis).T)[0] for basis in (truth, estimate))
    missed = true - found @ (found.conj().T @ true)
    return float(np.linalg.norm(missed) / np.sqrt(true.shape[1]))


def mislabelled(truth: Any, estimate: Any) -> float:
    """The share of rows in the wrong cluster, under the best one-to-one matching of the names.

    Labels may be of any type. If one side has more clusters, the rows of those left over are wrong.

    >>> mislabelled(["a", "a", "b", "b"], [1, 1, 0, 2])
    0.25
    """
    from scipy.optimize import linear_sum_assignment

    sides = [np.asarray(side) for side in (truth, estimate)]
    if sides[0].ndim != 1 or sides[0].shape != sides[1].shape:
        raise ValueError(f"Cannot compare labels of shapes {sides[0].shape} and {sides[1].shape}.")
    if not sides[0].size:
        return np.nan
    a, b = (pd.factorize(side, use_na_sentinel=False)[0] for side in sides)
    together = np.zeros((a.max() + 1, b.max() + 1), np.int64)
    np.add.at(together, (a, b), 1)
    return float((a.size - together[linear_sum_assignment(together, maximize=True)].sum()) / a.size)


def _centred_ranks(values: Array) -> Array:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts + values.size) / 2)[which]


def _difference(first: Any, second: Any) -> Array:
    a, b = np.asarray(first, float), np.asarray(second, float)
    if a.shape != b.shape:
        raise ValueError(f"Cannot compare arrays of shapes {a.shape} and {b.shape}.")
    return np.asarray(a - b)


def _mean(values: Array) -> float:
    present = values[~np.isnan(values)]
    return float(present.mean()) if present.size else np.nan
