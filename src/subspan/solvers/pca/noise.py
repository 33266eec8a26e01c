"""Noise levels that are shrunk toward each other as far as the data ask (empirical Bayes).

A unit is whatever has a level of its own: a group, a sample or a feature.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln, gammaln

from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.solvers.pca.model import Model, Posterior
from subspan.solvers.pca.samples import Samples

_STRENGTHS = 2.0 ** np.r_[0:8:0.5, 8:26:2]
_MARGIN = 4.0  # The log likelihood that unequal levels must gain. Chance does so once in 400.
_ENDS, _MIDDLE = 128, 768
_MOST_STEPS = 30


class Evidence(NamedTuple):
    """For each unit, ``squares`` is its level times a chi-squared variable with ``freedom``."""

    squares: Array
    freedom: Array

    @classmethod
    def of_rows(cls, samples: Samples, posterior: Posterior, units: Array, size: int) -> Self:
        totals = posterior.misfits, samples.counts * row_freedom(samples, posterior)
        return cls(*(samples.parts * np.bincount(units, total, size) for total in totals))

    def plus(self, other: Self, weight: float = 1.0) -> Self:
        return type(self)(*(weight * own + new for own, new in zip(self, other, strict=True)))

    def log_likelihood(self, levels: Array | float) -> Array:
        """Of the residuals, were these the levels, up to a constant."""
        return np.asarray(-(self.freedom * np.log(levels) + self.squares / levels) / 2)


class Prior(NamedTuple):
    """Levels are inverse gamma: as if each unit had ``strength`` more residuals of this ``scale``.

    With infinite strength, all units have the same level.
    """

    scale: float
    strength: float = np.inf

    @property
    def is_equal(self) -> bool:
        return self.strength == np.inf

    def levels(self, evidence: Evidence) -> Array:
        """The inverse of each unit's expected precision."""
        if self.is_equal:
            return np.full(evidence.squares.size, self.scale)
        return np.asarray(
            (self.strength * self.scale + evidence.squares) / (self.strength + evidence.freedom)
        )

    def log_likelihood(self, evidence: Evidence) -> Array:
        """As ``Evidence.log_likelihood``, with the level integrated out."""
        if self.is_equal:
            return evidence.log_likelihood(self.scale)
        return _marginal(evidence, self.scale, self.strength)

    def rescaled(self, evidence: Evidence, floor: float) -> "Prior":
        """With the likeliest scale for this strength."""
        if self.is_equal:
            return Prior(max(evidence.squares.sum() / max(evidence.freedom.sum(), 1e-9), floor))
        start, strength, weights = np.array([self.scale]), self.strength, np.ones_like(evidence[0])
        [scale] = _best_scales(evidence, weights, np.array([strength]), start, floor)
        return Prior(float(scale), strength)

    @classmethod
    def learn(cls, evidence: Evidence, floor: float) -> "Prior":
        """The likeliest prior, or equal levels unless that one is clearly likelier."""
        equal = cls(floor).rescaled(evidence, floor)
        few, weights = _thinned(evidence)
        if weights.size < 2:
            return equal
        pooled = max(weights @ few.squares / (weights @ few.freedom), floor)
        scales = _best_scales(few, weights, _STRENGTHS, np.full(_STRENGTHS.size, pooled), floor)
        fits = _marginal(few, scales[:, None], _STRENGTHS[:, None]) @ weights
        if fits.max() < few.log_likelihood(pooled) @ weights + _MARGIN:
            return equal
        return cls(scales[fits.argmax()], _STRENGTHS[fits.argmax()]).rescaled(evidence, floor)


def row_freedom(samples: Samples, posterior: Posterior) -> Array:
    """A sample's cells, less the share of each score that they had to determine."""
    k = posterior.spreads.shape[1]
    return np.asarray(np.maximum(samples.sizes - k + posterior.spreads @ np.ones(k), 0))


def settle(
    samples: Samples, model: Model, units: Array, prior: Prior, past: Evidence, floor: float,
    threads: Threads,
) -> tuple[Array, Posterior, Evidence]:  # fmt: skip
    """The noise of new rows under a fixed model, their posterior, and their own evidence.

    Each unit stops by itself, so that its answer does not depend on the others.
    """
    levels = np.maximum(prior.levels(past), floor)
    posterior = samples.infer(model, levels[units], threads)
    for step in range(_MOST_STEPS, 0, -1):
        evidence = Evidence.of_rows(samples, posterior, units, levels.size)
        better = np.maximum(prior.levels(past.plus(evidence)), floor)
        moving = np.abs(better - levels) > 0.01 * levels
        if step == 1 or not (rows := np.flatnonzero(moving[units])).size:
            break
        levels = np.where(moving, better, levels)
        if 2 * rows.size > units.size:
            posterior = samples.infer(model, levels[units], threads)
            continue
        again = samples.take(rows).infer(model, levels[units[rows]], threads)
        for whole, part in zip(posterior, again, strict=True):
            whole[rows] = part
    return levels[units], posterior, evidence


def _marginal(evidence: Evidence, scale: Array | float, strength: Array | float) -> Array:
    half, total = np.maximum(evidence.freedom / 2, 1e-12), strength * scale
    volume = gammaln(half) - betaln(half, strength / 2) - half * np.log(total / 2)
    return np.asarray(volume - (half + strength / 2) * np.log1p(evidence.squares / total))


def _best_scales(
    evidence: Evidence, weights: Array, strengths: Array, scales: Array, floor: float
) -> Array:
    """Newton's method on the log of the scale, in which the likelihood is concave."""
    squares, freedom = evidence
    masses, reach = weights * (strengths[:, None] + freedom), np.full(scales.size, 4.0)
    step = np.zeros(scales.size)
    for _ in range(_MOST_STEPS):
        shares = squares / ((strengths * scales)[:, None] + squares)
        slope = np.vecdot(masses, shares) - weights @ freedom
        reach[slope * step < 0] /= 2
        step = slope / np.maximum(np.vecdot(masses, shares * (1 - shares)), 1e-9)
        scales, before = np.maximum(scales * np.exp(np.clip(step, -reach, reach)), floor), scales
        if (np.abs(scales - before) < 1e-4 * before).all():
            break
    return scales


def _thinned(evidence: Evidence) -> tuple[Evidence, Array]:
    """Units that stand for the others, and for how many. The most extreme all stay."""
    chosen = np.flatnonzero(evidence.freedom > 1e-3)
    weights = np.ones(chosen.size)
    if (inner := chosen.size - 2 * _ENDS) > _MIDDLE:
        squares, freedom = (part[chosen] for part in evidence)
        centres = _ENDS + ((np.arange(_MIDDLE) + 0.5) * inner / _MIDDLE).astype(int)
        surprise = np.cbrt(squares / freedom) - np.cbrt(squares.sum() / freedom.sum())
        order = np.argsort(surprise * np.sqrt(freedom))
        chosen = chosen[order[np.r_[:_ENDS, centres, -_ENDS:0]]]
        weights = np.repeat([1, inner / _MIDDLE, 1], [_ENDS, _MIDDLE, _ENDS])
    return Evidence(*(part[chosen] for part in evidence)), weights
