"""The link of the time model: a power that makes changes as large at low levels as at high ones."""

from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array

_LEAST_POWER = 0.4
_MOST_LIFT = 0.2  # Of the mean over the median, which rests on a tail that is only assumed.
_MARGIN = 0.02  # Between the floor and the least value, in standard deviations.


class Power(NamedTuple):
    """``z = (value - floor) ** power`` in each series, reflected below the floor."""

    floors: Array
    powers: Array

    @classmethod
    def fit(cls, values: Array, learn: bool) -> Self:
        """From the slope of log change on log level (Tukey's plot), with NaN in the gaps.

        Each series goes halfway to the median one, since like powers keep relations linear.
        """
        known = ~np.isnan(values)
        floors = values.min(axis=1, where=known, initial=0) - _MARGIN
        slopes = np.zeros(len(values))
        for j, series in enumerate(values - floors[:, None]):
            series = series[known[j]]
            if learn and (changes := np.abs(np.diff(series))).any():
                levels = np.log(series[1:] + series[:-1])
                levels -= levels.mean()
                slopes[j] = levels @ np.log(changes + changes.mean() / 5) / (levels @ levels + 1)
        return cls(floors, np.clip(1 - (slopes + np.median(slopes)) / 2, _LEAST_POWER, 1))

    def inverse(self, values: Array, series: Array) -> Array:
        return _signed_power(values - self.floors[series], self.powers[series])

    def __call__(self, z: Array, series: Array) -> Array:
        return np.asarray(_signed_power(z, 1 / self.powers[series]) + self.floors[series])

    def slope(self, z: Array, series: Array) -> Array:
        exponents = 1 / self.powers[series]
        return np.asarray(exponents * (np.abs(z) + 0.1) ** (exponents - 1))

    def mean(self, z: Array, deviations: Array, series: Array) -> Array:
        """The mean value under Gaussian noise in ``z``, by three-point quadrature."""
        low, middle, high = (self(z + k * np.sqrt(3) * deviations, series) for k in (-1, 0, 1))
        return np.asarray(middle + np.minimum((low - 2 * middle + high) / 6, _MOST_LIFT))


def _signed_power(base: Array, exponents: Array) -> Array:
    return np.asarray(np.copysign(np.abs(base) ** exponents, base))
