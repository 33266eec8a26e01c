"""What each reading should have been, by the other readings of its row."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.factored import Factored
from subspan.linalg.threads import Threads
from subspan.losses import EntrySampling
from subspan.robust.anomalies.readings import Readings
from subspan.robust.models import ROUNDING
from subspan.solvers.robust.factors import Fit, fit_factors
from subspan.solvers.robust.idle import Idle
from subspan.solvers.robust.rows import solve_robustly
from subspan.solvers.robust.units import Units

_TOL, _MAX_ITER = 0.05, 30
_TRIAL_CELLS = 50_000
_LEVELS = 0.01, 0.1, 0.5, 0.9, 0.99
_MOST_LOPSIDED = 50.0
_LEAST_GAIN = 0.02
_LEAST_ERROR = 0.4  # Of the typical one, where each is a share of its column's spread.


@dataclass(frozen=True)
class Unskewing:
    """Maps a column's distance ``d`` from its median to ``log(1 + bend d) / bend``.

    Where that logarithm would fall below ``log(knee)``, it goes on as a straight line.
    """

    medians: Array
    bends: Array
    knees: Array

    @classmethod
    def of(cls, quantiles: Array, strength: float) -> Self:
        """From the quantiles at ``_LEVELS``.

        At strength 1, the inner or the outer pair, whichever is less lopsided, come out equally
        far from the median. The knee is at the outer quantile of the short side.
        """
        quantiles = np.nan_to_num(quantiles)
        medians = quantiles[2]
        sides = np.array([medians - quantiles[:2], quantiles[:2:-1] - medians])
        down, up = np.maximum(sides, sides.max(axis=0) / _MOST_LOPSIDED)
        with np.errstate(divide="ignore", invalid="ignore"):
            outer, inner = np.nan_to_num(1 / down - 1 / up)
        bends = strength * np.median([outer, inner, 0 * inner], axis=0)
        return cls(medians, bends, 1 - np.abs(bends) * np.minimum(down[0], up[0]))

    def from_zero(self, lows: Array, highs: Array) -> Self:
        """The plain logarithm, for positive columns that lean right and that it does not tip."""
        plain = (lows > 0) & (self.bends > 0)
        low, middle, high = np.log([x[plain] for x in (lows, self.medians, highs)])
        plain[plain] = middle - low < 1.6 * (high - middle)
        bends = np.divide(1, self.medians, out=self.bends.copy(), where=plain)
        return replace(self, bends=bends, knees=np.where(plain, lows * bends / 3, self.knees))

    def apply(self, cells: Cells) -> tuple[Cells, float]:
        """The mapped cells, and the mean log of the map's slope."""
        distances = cells.values - self.medians[cells.columns]
        if not self.bends.any():
            return replace(cells, values=distances), 0.0
        bends = self.bends[cells.columns]
        bent = bends * distances
        held = np.maximum(bent, self.knees[cells.columns] - 1)
        logs = np.log1p(held)
        np.divide(logs + (bent - held) / (1 + held), bends, out=distances, where=bends != 0)
        return replace(cells, values=distances), -float(logs.mean())

    def undo(self, values: Array, columns: Array) -> Array:
        bends, knees = self.bends[columns], self.knees[columns]
        bent = np.minimum(bends * values, 300)
        held = np.maximum(bent, np.log(knees))
        raw = np.expm1(held) + (bent - held) * knees
        return np.asarray(
            self.medians[columns] + np.divide(raw, bends, out=values.copy(), where=bends != 0)
        )


class Expectation(NamedTuple):
    """For each cell, on the unskewed scale, the value expected and its standard error.

    ``residuals`` are the misfits in those errors, and 0 where nothing could be expected.
    ``noisiness`` is each column's noise over its signal; ``reach``, each row's mean square score.
    """

    unskewing: Unskewing
    values: Array
    errors: Array
    residuals: Array
    noisiness: Array
    reach: Array
    rank: int


class Modeller:
    """Fits a table's factor model, on the scale that predicts best, without chosen cells."""

    def __init__(
        self, readings: Readings, idle: Idle, rank: int | None, rng: np.random.Generator,
        threads: Threads,
    ) -> None:  # fmt: skip
        self.readings, self.idle, self.rank, self.threads = readings, idle, rank, threads
        self.seed = int(rng.integers(2**63))

    def _fit(self, cells: Cells, rank: int | None) -> tuple[Units, Fit]:
        units, rng = Units.of(cells), np.random.default_rng(self.seed)
        rows = units.standardise(cells.by_row())
        idle = self.idle.among(rows)
        return units, fit_factors(rows, units, rank, _TOL, _MAX_ITER, rng, self.threads, idle)

    def choose_scale(self, trusted: Array) -> Unskewing:
        """Of a few maps, the one under which a sample of the table is likeliest."""
        cells = self.readings.cells
        quantiles = self.readings.quantiles(np.where(trusted, cells.values, np.nan), *_LEVELS)
        options = [Unskewing.of(quantiles, strength) for strength in (0, 0.6, 1)]
        if np.quantile(options[-1].knees, 0.25) > 0.7:
            return options[0]
        if np.mean(quantiles[0] > 0) > 0.5:
            options.append(options[-1].from_zero(quantiles[0], quantiles[-1]))
        lines = cells.rows if cells.shape[0] >= cells.shape[1] else cells.columns
        share = max(_TRIAL_CELLS / trusted.sum(), 200 / max(cells.shape))
        chosen = np.random.default_rng(self.seed).random(max(cells.shape)) < share
        sample, losses, rank = cells[trusted & chosen[lines]], [], self.rank
        for option in options if len(sample) else ():
            mapped, slope = option.apply(sample)
            units, fit = self._fit(mapped, rank)
            rank = fit.columns.rank or self.rank
            losses.append(fit.loss + np.log(units.spreads)[sample.columns].mean() - slope)
        best = int(np.argmin(losses or [0]))
        return options[best if best and losses[best] < losses[0] - _LEAST_GAIN else 0]

    def expect(self, unskewing: Unskewing, trusted: Array) -> Expectation:
        """Trusted cells are predicted from the rest of their row, and others from all of it."""
        cells = unskewing.apply(self.readings.cells)[0]
        units, (columns, *_) = self._fit(cells[trusted], self.rank)
        order = np.flatnonzero(trusted)[np.argsort(cells.rows[trusted], kind="stable")]
        solved = solve_robustly(units.standardise(cells[order].by_row()), columns, self.threads)

        variances = self.readings.spread_out(columns.noise)
        variances[order] /= solved.shares
        spreads = self.readings.spread_out(units.spreads)
        sampling = EntrySampling(cells.transposed().by_row())
        values = sampling(Factored(columns.loadings, solved.scores))
        values = spreads * values + (units.centres + units.spreads * columns.means)[cells.columns]
        # A cell that far out had no weight, and subtracting its misfit would lose digits.
        near = np.abs(solved.residuals) < 1e3
        errors, used = spreads * np.sqrt(variances), order[near]
        values[used] = cells.values[used] - solved.residuals[near] * errors[used]
        # Copied or interpolated readings fit too well, and would make a fault of every trifle.
        least = max(_LEAST_ERROR * float(np.median((errors / spreads)[trusted])), ROUNDING)
        errors = np.maximum(errors, least * spreads)
        seen = self._unsqueezed(cells.values, values, errors, unskewing)
        residuals = np.clip(np.nan_to_num((seen - values) / errors), -1e15, 1e15)

        signals = np.square(columns.loadings).sum(axis=1)
        noisiness = np.sqrt(columns.noise / np.where(signals > 0, signals, np.nan))
        reach = np.square(solved.scores).sum(axis=1) / max(columns.rank, 1)
        return Expectation(unskewing, values, errors, residuals, noisiness, reach, columns.rank)

    def _unsqueezed(
        self, seen: Array, expected: Array, errors: Array, unskewing: Unskewing
    ) -> Array:
        """The logarithm would hide a huge value, so undo it beyond what is usual or expected."""
        if not unskewing.bends.any():
            return seen
        bends = self.readings.spread_out(unskewing.bends)
        usual = self.readings.spread_out(self.readings.quantiles(bends * seen, 0.97)[0])
        excess = bends * seen - np.maximum(usual, bends * expected) - 2 * np.abs(bends) * errors
        far, seen = excess > 0, seen.copy()
        seen[far] += (np.expm1(np.minimum(excess[far], 50)) - excess[far]) / bends[far]
        return seen
