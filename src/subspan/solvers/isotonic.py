"""Monotone regression on one variable, with a bound on the slope."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from subspan._kernels.isotonic import add_to_bins, fit_bounded_increments
from subspan._parameters import check_positive
from subspan._typing import Array
from subspan.links import Link

_EPSILON = float(np.finfo(float).eps)


def lipschitz_isotonic(z: Any, y: Any, lipschitz: float = np.inf, weights: Any = None) -> Array:
    """The least-squares fit of ``y`` by a non-decreasing function of ``z`` with a bounded slope.

    Minimises ``sum_i w_i (f_i - y_i)^2`` subject to ``0 <= f_j - f_i <= lipschitz * (z_j - z_i)``
    wherever ``z_i <= z_j``: the problem LPAV of Kakade, Kalai, Kanade and Shamir (2011). The
    solution is exact, and takes ``O(n log n)`` time whatever the values.

    Parameters
    ----------
    z, y : (n,) arrays
        Points in any order. Those with equal ``z`` get the same fitted value.
    lipschitz : float
        The largest slope. Infinity gives plain isotonic regression, by SciPy.
    weights : (n,) array, optional
        A point of weight zero is interpolated from the others. Rounding errors grow with the
        ratio of the total weight to the least positive one.

    Returns
    -------
    (n,) array
        The fitted values, in the order of the input.

    Examples
    --------
    >>> lipschitz_isotonic([0, 1, 1, 2, 4], [1, 0, 2, 5, 4], lipschitz=1)
    array([1., 2., 2., 3., 4.])
    """
    if lipschitz != np.inf:
        lipschitz = check_positive("lipschitz", lipschitz, or_zero=True)
    z = _vector("z", z, np.size(z))
    y = _vector("y", y, z.size)
    if not z.size:
        return np.empty(0)
    if weights is not None:
        weights = _vector("weights", weights, z.size)
        if weights.min() < 0 or not weights.any():
            raise ValueError("weights must not be negative, and at least one must be positive.")
        if not weights.all():
            used = weights > 0
            return isotonic_link(z[used], y[used], lipschitz, weights[used])(z)
    order, counts, _, values = _fit(z, y, lipschitz, weights)
    fitted = np.empty(z.size)
    fitted[order] = values if counts is None else np.repeat(values, counts)
    return fitted


def isotonic_link(z: Array, y: Array, lipschitz: float, weights: Array | None = None) -> Link:
    """``lipschitz_isotonic`` as a function, with knots only where it bends. Nothing is checked.

    >>> isotonic_link(np.arange(6.0), np.array([0, 0, 0, 1, 2, 3.0]), 1).knots
    array([0., 2., 5.])
    """
    _, _, knots, values = _fit(z, y, lipschitz, weights)
    rises, rounding = np.diff(values), 8 * _EPSILON * np.abs(values[[0, -1]]).max()
    flat = rises <= rounding
    steep = ~flat & (rises >= lipschitz * np.diff(knots) - rounding)
    bends = np.ones(knots.size, bool)
    bends[1:-1] = ~((flat[:-1] & flat[1:]) | (steep[:-1] & steep[1:]))
    return Link(knots[bends], values[bends])


def binned_link(z: Array, y: Array, lipschitz: float, n_bins: int) -> Link:
    """``isotonic_link`` on the means of even bins of ``z``, which spares the sort."""
    low, sums = z.min(), np.zeros((n_bins, 3))
    add_to_bins(z, y, low, n_bins / (z.max() - low or 1), sums)
    counts, z_sums, y_sums = sums[sums[:, 0] > 0].T
    return isotonic_link(z_sums / counts, y_sums / counts, lipschitz, counts)


def extended(link: Link) -> Link:
    """The link, carried on for half its span at each end with the slope of its outer quarter."""
    (first, last), quarter = link.knots[[0, -1]], np.ptp(link.knots) / 4
    if not quarter:
        return link
    low, high = 3 * link.values[[0, -1]] - 2 * link([first + quarter, last - quarter])
    knots = np.r_[first - 2 * quarter, link.knots, last + 2 * quarter]
    return Link(knots, np.r_[low, link.values, high])


def slope(link: Callable[[Array], Array], z: Array, window: float) -> Array:
    """A central difference, for a fitted link bends at or near every observed point."""
    return np.asarray((link(z + window) - link(z - window)) / (2 * window or 1))


def _vector(name: str, given: Any, size: int) -> Array:
    vector = np.asarray(given, float)
    if vector.shape != (size,):
        raise ValueError(f"{name} must be a vector of {size} numbers; it has shape {vector.shape}.")
    if not (finite := np.isfinite(vector)).all():
        raise ValueError(f"{name}[{finite.argmin()}] is {vector[finite.argmin()]}, not a number.")
    return vector


def _fit(
    z: Array, y: Array, lipschitz: float, weights: Array | None
) -> tuple[Array, Array | None, Array, Array]:
    """The order of ``z``, the sizes of its ties if it has any, its distinct values, and the fit."""
    order, counts = np.argsort(z), None
    z, y = z[order], y[order]
    weights = np.ones(z.size) if weights is None else weights[order] / weights.max()
    if (tied := z[1:] == z[:-1]).any():
        firsts = np.flatnonzero(np.append(True, ~tied))
        sums, weights = np.add.reduceat(weights * y, firsts), np.add.reduceat(weights, firsts)
        z, y, counts = z[firsts], sums / weights, np.diff(firsts, append=z.size)

    low, span = y.min(), np.ptp(y)
    if lipschitz == np.inf:
        return order, counts, z, isotonic_regression(y, weights=weights).x
    if not span:
        return order, counts, z, y
    # The fit lies within the range of y, so a wider bound on an increment never binds.
    with np.errstate(over="ignore"):
        bounds = np.minimum(lipschitz * np.diff(z) / span, 1)
    weights = np.maximum(weights, 2 * _EPSILON * weights.sum())
    fit_bounded_increments((y - low) / span, weights, bounds, fitted := np.empty(z.size))
    return order, counts, z, low + span * fitted
