"""Judging a part of the model on held-out cells, and calibrating intervals on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from subspan._typing import Array

_MOST_QUANTILES = 1000
_PRIOR_CELLS = 10  # The model's own Gaussian counts for this many held-out cells.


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
        if not n:
            return cls(np.array([0.5]), np.ones(1), 1.0)
        ranks = np.unique(np.linspace(0, n - 1, _MOST_QUANTILES).astype(int))
        levels = (ranks + 1) / (n + 1)
        ratios = np.sort(np.abs(scores))[ranks] / ndtri((1 + levels) / 2)
        trust = n / (n + _PRIOR_CELLS)
        spread = np.sqrt(trust * np.mean(np.square(scores)) + 1 - trust)
        return cls(levels, trust * ratios + 1 - trust, float(spread))

    def multiple(self, level: float) -> float:
        """The half-width, in standard deviations, that covers ``level`` of new observations."""
        if self.levels[0] < level < self.levels[-1]:
            widths = self.ratios * ndtri((1 + self.levels) / 2)
            return float(np.interp(level, self.levels, widths))
        return float(np.interp(level, self.levels, self.ratios) * ndtri((1 + level) / 2))
