"""The true signal's level at each sensor, which the subspace fixes only in part.

A drift of the offsets that lies in the subspace looks just like signal. So the levels are
``base + free @ z`` for any ``z``, until something outside the readings settles it.
"""

import numpy as np
from scipy.optimize import linprog

from subspan._typing import Array
from subspan.solvers.calibration.gains import Gains, extend

_CLOSE = 1e-3  # Levels this many standard deviations apart agree, however small the noise.


def from_known(fit: Gains, gains: Array, base: Array, known: Array) -> tuple[Array, Array]:
    """The levels that agree with the ``known`` ones, and their errors: infinite where open."""
    problem, anchor = fit.problem, np.isfinite(known)
    if not anchor.any():
        return base, np.full(base.size, np.inf)
    spread, is_fixed = extend(fit.spectrum.free, anchor, np.ones(anchor.sum()))
    spread = spread * problem.units[:, None] / problem.units[anchor]
    variances = _noise(fit, gains) ** 2 / (~np.isnan(problem.rows)).sum(axis=0)
    errors = np.sqrt(variances + np.square(spread) @ variances[anchor])
    return base + spread @ (known - base)[anchor], np.where(is_fixed, errors, np.inf)


def from_mean(fit: Gains, gains: Array, base: Array) -> tuple[Array, Array]:
    """The levels under which the signal's coordinates have mean zero, and their errors."""
    problem, axes = fit.problem, fit.problem.axes
    fits = problem.fits(gains / problem.to_gains, fit.spectrum)
    w = np.vstack([w[ranks == axes.shape[1]] for w, _, ranks in fits])
    if not len(w):
        return base, np.full(base.size, np.inf)
    errors = _noise(fit, gains) / np.sqrt((~np.isnan(problem.rows)).sum(axis=0))
    return base - problem.units * (axes @ w.mean(axis=0)), errors


def find_unchanged(fit: Gains, gains: Array, base: Array, readings: Array) -> Array:
    """The sensors whose mean ``readings`` are their levels, if enough agree on that; else none.

    Least absolute deviations proposes them. If over ``(m + r) / 2`` sensors agree to within their
    noise, no other levels can have as many, for any two such sets share more than ``r``.
    """
    free, units = fit.spectrum.free, fit.problem.units
    change = (readings - base) / units
    change -= free @ (free.T @ change)
    size = np.abs(change).max() or 1.0
    dual = linprog(-change / size, A_eq=free.T, b_eq=np.zeros(free.shape[1]), bounds=(-1, 1))
    if not dual.success:
        return np.zeros(base.size, bool)
    residuals = (change + size * free @ dual.eqlin.marginals) * units
    agree = np.abs(residuals) <= np.maximum(_noise(fit, gains), _CLOSE * np.abs(gains))
    return np.asarray(agree & (2 * agree.sum() > sum(free.shape)))


def _noise(fit: Gains, gains: Array) -> Array:
    return np.asarray(np.abs(gains) * np.sqrt(fit.problem.noise))
