"""Judging a part of the model on held-out cells, and calibrating intervals on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from subspan._typing import Array

_MOST_QUANTILES = 1000
_PRIOR_CELLS = 10  # Student's t with a few degrees of freedom counts for this many held-out cells.
_PRIOR_FREEDOM = 4


def advantage(residuals: Array, rival: Array) -> float:
    """By how many standard errors the squared ``residuals`` are smaller than the rival's."""
    gains = np.square(rival) - np.square(residuals)
    error = np.sqrt(np.square(gains - gains.mean()).sum())
    return float(gains.sum() / error) if error else 0.0


class HeldOut(NamedTuple):
    """For each column, how many cells were held out and the sum of their squared errors."""

    counts: Array
    squares: Array


@dataclass(frozen=True)
class Calibration:
    """How held-out errors compare with the model's standard deviations.

    ``ratios`` are quantiles of the absolute standardised error over those of a Gaussian, at
    ``levels``. Beyond the levels that the cells can resolve, the last ratio holds.
    """

    levels: Array
    ratios: Array
    spread: float

    @classmethod
    def fit(cls, scores: Array) -> "Calibration":
        """From held-out errors, each divided by its predicted standard deviation."""
        n = scores.size
        ranks = np.unique(np.linspace(0, (n or 99) - 1, _MOST_QUANTILES).astype(int))
        levels, trust = (ranks + 1) / (ranks[-1] + 2), n / (n + _PRIOR_CELLS)
        widths = (1 - trust) * stdtrit(_PRIOR_FREEDOM, (1 + levels) / 2)
        if n:
            widths += trust * np.sort(np.abs(scores))[ranks]
        spread = np.sqrt((np.square(scores).sum() + _PRIOR_CELLS) / (n + _PRIOR_CELLS))
        return cls(levels, widths / ndtri((1 + levels) / 2), float(spread))

    def multiple(self, level: float) -> float:
        """The half-width, in standard deviations, that covers ``level`` of new observations."""
        if self.levels[0] < level < self.levels[-1]:
            widths = self.ratios * ndtri((1 + self.levels) / 2)
            return float(np.interp(level, self.levels, widths))
        return float(np.interp(level, self.levels, self.ratios) * ndtri((1 + level) / 2))
