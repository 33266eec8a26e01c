"""Daily and weekly cycles, kept as far as they recur."""

from typing import NamedTuple, Self

import numpy as np
from scipy.fft import dct
from scipy.ndimage import uniform_filter1d

from subspan._typing import Array
from subspan.observations.times import DAY
from subspan.solvers.temporal.grid import resample

_MOST_SLOTS = 288
_FEWEST_DAYS = 5
_MOST_DAYS = 800
# Day 0 of the clock was a Thursday. The groups are all days, weekends or not, and each day.
_GROUPS = np.array([[0] * 7, [0, 0, 1, 1, 0, 0, 0], range(7)])
_CONTRASTS = 1, 1, 5
_HARMLESS = 0.002
_CLEAR = 2.0  # The F ratio that a harmonic needs in the typical series.


class Cycles(NamedTuple):
    """Each series' usual value at some ``phases``, in seconds since the start of a Thursday."""

    phases: Array
    values: Array

    def at(self, clock: Array) -> Array:
        phases = np.concatenate(
            [self.phases[-1:] - 7 * DAY, self.phases, self.phases[:1] + 7 * DAY]
        )
        values = np.hstack([self.values[:, -1:], self.values, self.values[:, :1]])
        return resample(values, phases, clock % (7 * DAY))


class Calendar(NamedTuple):
    """The days that have rows at most of the usual times of day, and those times."""

    clock: Array
    days: Array
    slots: Array

    @classmethod
    def of(cls, clock: Array, step: float) -> Self:
        clock, count = np.maximum.accumulate(clock), min(round(DAY / step), _MOST_SLOTS)
        if not count:
            return cls(clock, np.empty(0, np.intp), np.zeros(1))
        days, day = np.unique(clock // DAY, return_inverse=True)
        within = clock % DAY
        slot = np.minimum(within * count / DAY + 0.25, count - 1).astype(np.intp)
        present = np.zeros((days.size, count), bool)
        present[day, slot] = True
        usual = present.sum(axis=0) >= 0.3 * present.sum(axis=0).max()
        coverage = present[:, usual].sum(axis=1)
        centres = np.bincount(slot, within, count)[usual] / np.bincount(slot, None, count)[usual]
        days = days[coverage >= 0.8 * np.median(coverage)].astype(np.intp)
        return cls(clock, days[-_MOST_DAYS:], centres)

    def cycles(self, series: Array, *, shrink: bool = True) -> Cycles:
        """The means by time of day, by weekend or not, and by day of the week, in turn.

        Each harmonic of each is shrunk by how much it varies from day to day. NaN are left out,
        but only complete series can be shrunk.
        """
        if self.days.size < _FEWEST_DAYS:
            return Cycles(np.zeros(1), _mean(series, axis=1)[:, None])
        centres = _mean(series, axis=1)[:, None]
        times = (self.days[:, None] * DAY + self.slots).ravel()
        table = resample((series - centres).astype(np.float32), self.clock, times)
        table = table.reshape(len(series), self.days.size, -1)
        # A trend would pass for a cycle that climbs all day and drops at midnight.
        slopes = uniform_filter1d(np.gradient(_mean(table, axis=2), self.days, axis=1), 7)
        table -= slopes.astype(np.float32)[..., None] * np.float32(
            (self.slots - self.slots.mean()) / DAY
        )
        if shrink:
            week = self._shrunk(table)
        else:
            week = np.repeat(_mean(table, axis=1)[:, None], 7, axis=1)
        phases = (np.arange(7)[:, None] * DAY + self.slots).ravel()
        return Cycles(phases, centres + week.reshape(len(series), -1))

    def _shrunk(self, table: Array) -> Array:
        basis = dct(np.eye(self.slots.size, dtype=np.float32), norm="ortho")
        harmonics, weekdays = table @ basis, self.days % 7
        week = np.zeros((len(table), 7, self.slots.size))
        changes = np.diff(table.reshape(len(table), -1))
        for groups, contrasts in zip(_GROUPS, _CONTRASTS, strict=True):
            members = groups[weekdays] == np.arange(groups.max() + 1)[:, None]
            counts = members.sum(axis=1)[:, None]
            if counts.min() < 2:
                break
            means = (members / counts).astype(harmonics.dtype) @ harmonics
            between, freedom = (counts * means**2).sum(axis=1), self.days.size - counts.size
            scatter = harmonics - means.take(groups[weekdays], axis=1)
            within = np.einsum("jds,jds->js", scatter, scatter)
            ratios = between / contrasts / (within / freedom + 1e-20)
            typical = np.exp(np.log(ratios + 0.3).mean(axis=0))
            kept = (np.maximum(1 - _CLEAR / typical, 0) * means)[:, groups].astype(np.float32)
            shape = kept @ basis.T
            # What is only chance in a smooth series would leave a jump at every midnight.
            left = changes - np.diff(shape.take(weekdays, axis=1).reshape(len(table), -1))
            before, after = (np.log(np.vecdot(c, c) + 1e-20).mean() for c in (changes, left))
            if after < before + _HARMLESS:
                harmonics -= kept.take(weekdays, axis=1)
                week, changes = week + shape, left
        return week


def _mean(values: Array, axis: int) -> Array:
    """Of the numbers along an axis, or zero if there are none."""
    if not np.isnan(means := values.mean(axis=axis)).any():
        return np.asarray(means)
    counts = np.maximum((~np.isnan(values)).sum(axis=axis), 1)
    return np.asarray(np.nansum(values, axis=axis) / counts, values.dtype)
