"""A whole calibration for one subspace: gains, levels, and how far each can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.solvers.calibration import levels
from subspan.solvers.calibration.gains import Gains
from subspan.solvers.calibration.moments import span

# The signal's mean and an m x r basis, learnt without one of the blocks if that is given.
Subspace = Callable[[int | None], tuple[Array, Array]]

_N_BLOCKS = 8
_LEAST_ROWS = 4 * _N_BLOCKS


class Calibration(NamedTuple):
    """``true = gains * reading + offsets``. An error is infinite where nothing fixes the value.

    Errors are relative: to the gain, and for the corrected mean, to the signal's deviation.
    """

    gains: Array
    offsets: Array
    gain_errors: Array
    level_errors: Array
    projected_offsets: Array
    is_used: Array
    misfit: float

    @classmethod
    def unknown(cls, n_sensors: int) -> Self:
        values, errors = np.full((3, n_sensors), np.nan), np.full((2, n_sensors), np.inf)
        unused = np.zeros(n_sensors, bool)
        return cls(values[0], values[1], errors[0], errors[1], values[2], unused, np.inf)


def without_block(n_rows: int, block: int | None) -> Array:
    """A mask that leaves out one run of rows, so that dependence in time counts against us."""
    runs = np.arange(n_rows) * _N_BLOCKS // n_rows
    return np.asarray((runs != block) | (n_rows < _LEAST_ROWS))


def _discord(differences: Array, sizes: Array) -> float:
    """The standard error that the relative differences imply, apart from those that are NaN."""
    shares = np.minimum(np.abs(differences), sizes) / sizes
    count = np.isfinite(shares).sum()
    return float(np.sqrt(np.nansum(shares**2) / max(count * (count - 1), 1)))


@dataclass(frozen=True)
class Evidence:
    """Standardised rows, their units, and what is known of the gains and offsets (else NaN)."""

    rows: Array
    centres: Array
    scales: Array
    gains: Array
    offsets: Array
    knows_mean: bool
    most_unchanged: bool

    def calibrate(self, subspace: Subspace) -> Calibration:
        """Errors are the larger of the linearised ones and those of a jackknife over blocks."""
        (mean, basis), m = subspace(None), self.scales.size
        result = Calibration.unknown(m)
        if (fit := Gains.fit(self.rows, basis)) is None:
            return result
        used, scales, centres = fit.sensors, self.scales[fit.sensors], self.centres[fit.sensors]
        result.is_used[used] = True
        known = (self.gains * self.scales)[used]
        if np.isnan(self.gains).all():
            known = fit.largest_group()
            known /= np.nanquantile(known / scales, 0.5, method="lower")
        if np.isnan(known).all() or (np.isnan(self.gains).all() and np.isfinite(known).sum() < 2):
            return result

        gains, shifts, gain_errors = fit.estimate(known)
        best = np.where(np.isnan(self.gains[used]), gains / scales, self.gains[used])
        anchors = best * centres + self.offsets[used]
        anchors[np.isinf(gain_errors)] = np.nan
        if self.most_unchanged:
            unchanged = levels.find_unchanged(fit, gains, mean[used] + shifts, centres)
            anchors = np.where(unchanged & np.isnan(anchors), centres, anchors)
        level, level_errors = self._levels(fit, gains, mean[used] + shifts, anchors)

        misfit = max(fit.misfit(gains), 1)
        gain_errors, level_errors = gain_errors * np.sqrt(misfit), level_errors * np.sqrt(misfit)
        if len(self.rows) >= _LEAST_ROWS:
            trials = [
                self._trial(fit, subspace, block, known, anchors) for block in range(_N_BLOCKS)
            ]
            gain_spread, level_spread = np.sqrt((_N_BLOCKS - 1) * np.var(trials, axis=0))
            gain_errors = np.maximum(gain_errors, gain_spread / (np.abs(gains) + 1e-300))
            level_errors = np.maximum(level_errors, level_spread)

        # References that contradict each other make all that rests on them as doubtful.
        sizes = np.abs(gains) + 1e-300
        gain_errors = np.maximum(gain_errors, _discord(gains - self.gains[used] * scales, sizes))
        if not self.knows_mean:
            apart = np.where(np.isnan(self.offsets[used]), np.nan, level - anchors)
            level_errors = np.maximum(level_errors, sizes * _discord(apart, sizes))

        result.gains[used], result.gain_errors[used] = gains / scales, gain_errors
        result.offsets[used] = level - gains / scales * centres
        result.level_errors[used] = level_errors / sizes
        fixed = used[np.isfinite(gain_errors)]
        offsets, axes = result.offsets[fixed], span(basis[fixed])
        result.projected_offsets[fixed] = offsets - axes @ (axes.T @ offsets)
        return result._replace(misfit=misfit)

    def _levels(self, fit: Gains, gains: Array, base: Array, anchors: Array) -> tuple[Array, Array]:
        if self.knows_mean:
            return levels.from_mean(fit, gains, base)
        return levels.from_known(fit, gains, base, anchors)

    def _trial(
        self, fit: Gains, subspace: Subspace, block: int, known: Array, anchors: Array
    ) -> tuple[Array, Array]:
        """The gains and the levels without one block of the readings and of the trusted rows."""
        mean, basis = subspace(block)
        fit = fit.on(self.rows[without_block(len(self.rows), block)], basis)
        gains, shifts, _ = fit.estimate(known)
        return gains, self._levels(fit, gains, mean[fit.sensors] + shifts, anchors)[0]
