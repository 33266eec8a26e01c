"""Learning links: smooth monotone curves through pairs of index and value, and shifted logs."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.optimize import isotonic_regression

from subspan._typing import Array
from subspan.links import Link
from subspan.solvers.bayes.response import KNOTS, extended

_PENALTIES = np.geomspace(1e-3, 1e6, 10)
_BENDS = np.diff(np.diff(np.eye(KNOTS.size), axis=0) / np.diff(KNOTS)[:, None], axis=0)
_ROUGHNESS = np.array([np.append(np.diag(_BENDS.T @ _BENDS, k), np.zeros(k)) for k in range(3)])
_SHIFTS = 0.05 * 2.0 ** np.array(
    [-16, -13, -10, -8, -6, -4, -2, *range(9)]
)  # In standard deviations below the least value.
_MOST_STEPS = 20
_TAIL = 3.0  # How far along the index a tail goes on steepening.
_AGREEMENT = 0.85
_SKEWED = 0.75


class Curves(NamedTuple):
    """A curve's values at ``KNOTS`` for each group, and the share of error that bending saves."""

    values: Array
    gain: float


def fit_curves(index: Array, values: Array, weights: Array, groups: Array, n_groups: int) -> Curves:
    """Penalised splines, with the penalty from two-fold cross-validation, then made monotone.

    All groups are solved as one banded system. Each picks its own penalty, swayed by the others.
    """
    below, share = Link(KNOTS, KNOTS).locate(index)
    folds = np.random.default_rng(0).integers(2, size=index.size)
    keys, shape = (folds * n_groups + groups) * KNOTS.size + below, (2, n_groups, KNOTS.size)

    def total(terms: Array, step: int = 0) -> Array:
        return np.bincount(keys + step, weights * terms, int(np.prod(shape))).reshape(shape)

    diagonal, beside = total((1 - share) ** 2) + total(share**2, 1), total(share * (1 - share))
    pulls = total(values * (1 - share)) + total(values * share, 1)
    squares = total(values**2).sum(axis=(0, 2))
    counts = np.bincount(groups, minlength=n_groups)
    unit = ((np.bincount(groups, weights, n_groups) + weights.mean()) / (counts + 1))[:, None]

    def solve(diagonal: Array, beside: Array, pulls: Array, penalty: Array) -> Array:
        bands = [penalty * unit * band for band in _ROUGHNESS]
        bands = [bands[0] + diagonal + 1e-5 * unit, bands[1] + beside, bands[2] + 0 * beside]
        solved = solveh_banded(np.reshape(bands, (3, -1)), pulls.ravel(), lower=True)
        return np.asarray(solved.reshape(pulls.shape))

    errors = np.empty((_PENALTIES.size, n_groups))
    for error, penalty in zip(errors, _PENALTIES, strict=True):
        v = solve(diagonal, beside, pulls, penalty)[::-1]
        terms = v * (diagonal * v + 2 * beside * np.roll(v, -1, axis=2) - 2 * pulls)
        error[:] = np.maximum(squares + terms.sum(axis=(0, 2)), 1e-12 * (squares + 1))
    logs = np.log(errors)
    chosen = _PENALTIES[(logs + logs.mean(axis=1, keepdims=True)).argmin(axis=0), None]
    fitted = solve(diagonal.sum(axis=0), beside.sum(axis=0), pulls.sum(axis=0), chosen)
    masses = diagonal.sum(axis=0) + 1e-6 * unit
    monotone = [isotonic_regression(f, weights=w).x for f, w in zip(fitted, masses, strict=True)]
    pooled = logs @ counts / counts.sum()
    return Curves(np.array(monotone), float(1 - np.exp(pooled.min() - pooled[-1])))


def with_tails(curves: Array, index: Array, values: Array, groups: Array) -> Array:
    """Curves that steepen toward an end go on steepening there, if the last few cells agree.

    On so few cells a spline runs straight or flat, and badly misses the extremes of skewed values.
    """
    link, n = Link(KNOTS, curves), len(curves)
    place = link.locate(index)
    counts = np.bincount(groups * KNOTS.size + place[0], minlength=curves.size)
    below = np.cumsum(counts.reshape(curves.shape), axis=1)
    few = np.clip(below[:, -1:] / 200, 3, 30)
    for sign, reached in (-1, below >= few), (1, below > below[:, -1:] - few):
        ends = KNOTS[reached.argmax(axis=1), None]
        last, before, earlier = link(ends - sign * np.arange(3), np.arange(n)[:, None]).T[..., None]
        rise, previous = sign * (last - before), sign * (before - earlier)
        growth = np.clip(rise / np.maximum(previous, 1e-12), 1.001, np.e)
        past = np.maximum(sign * (KNOTS - ends), 0)
        held = np.minimum(past, _TAIL)
        ahead = (growth**held - 1) * growth / (growth - 1) + growth ** (held + 0.5) * (past - held)
        foreseen = link.read(rise * ahead, place, groups)
        seen = np.where(foreseen > 0, sign * (values - last[groups, 0]), 0)
        agree = np.bincount(groups, seen - _AGREEMENT * foreseen, n)[:, None] > 0
        steepens = agree & (previous > 0.1) & (growth > 1.2)
        curves = np.where(steepens & (past > 0), last + sign * rise * ahead, curves)
    return curves


def find_levels(values: Array) -> Array | None:
    """The levels of values that come in a few steps, exactly or nearly; None for other values."""
    values = np.sort(values[:: 1 + values.size // 20_000])
    steps = np.cumsum(np.diff(values, prepend=values[0]) > np.ptp(values) / _MOST_STEPS)
    levels = np.asarray(np.bincount(steps, values) / np.bincount(steps))
    tight = np.var(values - levels[steps]) < 0.01 * values.var()
    # Under a few huge values, all the others would pass for one level.
    return levels if tight and np.bincount(steps).max() < 0.9 * values.size else None


def symmetrising_shifts(values: Array, groups: Array, n_groups: int) -> Array:
    """For each group, how far below its least value to put the zero of a log that removes its skew.

    The shift is infinite for a group that is not clearly skewed to the right.
    """
    counts = np.maximum(np.bincount(groups, minlength=n_groups), 1)
    above = values - _extremes(values, groups, n_groups)[0][groups]

    def skew(x: Array) -> Array:
        centred = standardised(x, groups, n_groups)[0]
        return np.asarray(np.bincount(groups, centred * centred * centred, n_groups) / counts)

    skewed = skew(values) > np.maximum(_SKEWED, 3 * np.sqrt(6 / counts))
    if not skewed.any():
        return np.full(n_groups, np.inf)
    skews = np.array([np.abs(skew(np.log(above + shift))) for shift in _SHIFTS])
    # A tiny shift would throw a pile of zeros far below all the other values.
    piled = np.bincount(groups, above == 0, n_groups) > 1 + counts / 100
    best = np.where(piled & (_SHIFTS[:, None] < 0.05), np.inf, skews).argmin(axis=0)
    return np.where(skewed, _SHIFTS[best], np.inf)


def exponentials(values: Array, groups: Array, shifts: Array) -> Array:
    """The values at ``KNOTS`` of the inverse of each shifted log, straight outside the data."""
    shifts = np.minimum(shifts, 1e6)
    low, high = _extremes(values, groups, shifts.size)
    logs = np.log1p((values - low[groups]) / shifts[groups])
    _, centres, scales = standardised(logs, groups, shifts.size)
    wanted = centres[:, None] + scales[:, None] * KNOTS
    held = np.clip(wanted, 0, np.log1p((high - low) / shifts)[:, None])
    return np.asarray(low[:, None] + shifts[:, None] * (np.exp(held) * (1 + wanted - held) - 1))


def as_link(tables: Array, shared: bool) -> Link:
    """One link, or one for each column and the average of those for an unknown column."""
    return extended(tables[0] if shared else np.vstack([tables, tables.mean(axis=0)]))


def _extremes(values: Array, groups: Array, n_groups: int) -> Array:
    low, high = extremes = np.zeros((2, n_groups))  # Standardised values straddle zero.
    np.minimum.at(low, groups, values)
    np.maximum.at(high, groups, values)
    return extremes


def standardised(values: Array, groups: Array, n_groups: int) -> tuple[Array, Array, Array]:
    """The values in standard units of their group, and each group's mean and deviation."""
    counts = np.maximum(np.bincount(groups, minlength=n_groups), 1)
    means = np.bincount(groups, values, n_groups) / counts
    centred = values - means[groups]
    scales = np.sqrt(np.bincount(groups, centred**2, n_groups) / counts) + 1e-12
    return centred / scales[groups], means, scales
