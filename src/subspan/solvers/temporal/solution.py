"""The fitted time model, and its answers for the gaps of some rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.fingerprints import fingerprints
from subspan.linalg.threads import Threads
from subspan.observations.times import Times
from subspan.solvers.bayes.trials import Calibration
from subspan.solvers.temporal.blend import Blend
from subspan.solvers.temporal.evidence import NEARNESS, Evidence, Habits
from subspan.solvers.temporal.grid import Grid
from subspan.solvers.temporal.power import Power
from subspan.solvers.temporal.process import Process
from subspan.solvers.temporal.rows import Series, Static

_FEWEST_DRAWS = 16


class Estimates(NamedTuple):
    """The Gaussian model's estimates of ``z`` in some gaps, with their evidence."""

    series: Array
    places: Array
    centres: Array
    evidence: Evidence


def estimate(
    z: Array, wanted: Array, times: Times, power: Power, process: Process, habits: Habits,
    threads: Threads, start: Array | None = None,
) -> Iterator[Estimates]:  # fmt: skip
    """The ``wanted`` gaps of the linked series ``z`` in reading order, a few series at a time."""
    grid = Grid.of(times.elapsed, process.spacing)
    smoothed = process.smooth(z, grid, times.clock, threads, start)
    surroundings = habits.survey(smoothed)
    for block in np.array_split(np.arange(len(z)), min(len(z), 1 + wanted.sum() // 2**14)):
        series, places = np.nonzero(wanted[block])
        series, nodes = block[series], grid.nodes[places]
        centres = smoothed.series[series, nodes] * process.scales[series]
        centres = centres + smoothed.usual[series, places]
        evidence = surroundings.at(series, nodes, power.slope(centres, series))
        yield Estimates(series, places, centres, evidence)


def pulls(estimates: Estimates, static: Array, power: Power) -> Array:
    """The way to the ``static`` estimates, in two parts: near other readings, and far from them."""
    near = estimates.evidence.signs[NEARNESS]
    way = np.nan_to_num(power.inverse(static, estimates.series) - estimates.centres)
    return np.array([way * near, way * (1 - near)])


@dataclass(frozen=True)
class TimeModel:
    """All that is learnt. ``shares`` weigh the ``pulls`` toward the model that ignores time."""

    power: Power
    process: Process
    habits: Habits
    blend: Blend
    shares: Array
    calibration: Calibration


class Gaps(NamedTuple):
    """Gaps by increasing ``row * n_columns + column``, with their centres and deviations in z."""

    keys: Array
    centres: Array
    deviations: Array


@dataclass(frozen=True)
class Timeline:
    """The model's answers for the gaps of the rows that have a time.

    Rows go by the user's positions, for an empty one has its place in time too. Columns are the
    solver's.
    """

    model: TimeModel
    times: Times
    fingerprints: Array
    gaps: Gaps

    def check(self) -> None:
        if len({part.shape for part in self.gaps}) > 1:
            raise ValueError("the estimates in time do not match their gaps.")

    @classmethod
    def of(
        cls, model: TimeModel, cells: Cells, times: Times, series: Series, static: Static,
        threads: Threads, start: Array | None = None,
    ) -> Self:  # fmt: skip
        power, process, m = model.power, model.process, len(series.values)
        z, parts = power.inverse(series.values, np.arange(m)[:, None]), []
        wanted = np.isnan(z)
        # The dynamics were not calibrated on rows that stand alone, and the factor model was.
        wanted[:, process.spacing.isolated(series.times.elapsed) & ~wanted.all(axis=0)] = False
        for found in estimate(
            z, wanted, series.times, power, process, model.habits, threads, start
        ):
            rows, scales = series.rows[found.places], process.scales[found.series]
            corrections, sizes = model.blend(found.evidence)
            sizes = np.minimum(sizes, model.habits.reach[found.series])
            found = found._replace(centres=found.centres + scales * corrections)
            centres = found.centres
            if model.shares.any():
                centres = centres + model.shares @ pulls(found, static(rows, found.series), power)
            parts.append((rows * m + found.series, centres, scales * sizes))
        keys, centres, deviations = (np.concatenate(part) for part in zip(*parts, strict=True))
        order = np.argsort(keys, kind="stable")
        gaps = Gaps(keys[order], centres[order], deviations[order].astype(np.float32))
        return cls(model, times, fingerprints(cells), gaps)

    def fold_in(self, cells: Cells, times: Times, static: Static, threads: Threads) -> Self:
        """The same model on other rows. It answers for none of them if they have no times."""
        hashes = fingerprints(cells)
        if np.array_equal(hashes, self.fingerprints) and np.array_equal(times, self.times, True):
            return self
        if (series := Series.of(cells, times)) is None:
            nothing = Gaps(*(part[:0] for part in self.gaps))
            return type(self)(self.model, times, hashes, nothing)
        return self.of(self.model, cells, times, series, static, threads)

    @property
    def _n_columns(self) -> int:
        return len(self.model.process.scales)

    def cells(self, which: Array | slice = slice(None)) -> tuple[Array, Array]:
        """The rows and columns of the gaps."""
        return np.divmod(self.gaps.keys[which], self._n_columns)

    def find(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Which of these cells are among the gaps, and where."""
        keys = np.where(columns < self._n_columns, rows * np.int64(self._n_columns) + columns, -1)
        at = np.searchsorted(self.gaps.keys, keys)
        found = np.flatnonzero(at < self.gaps.keys.size)
        found = found[self.gaps.keys[at[found]] == keys[found]]
        return found, at[found]

    def means(self, which: Array | slice = slice(None)) -> Array:
        deviations = self.model.calibration.spread * self.gaps.deviations[which]
        return self.model.power.mean(self.gaps.centres[which], deviations, self.cells(which)[1])

    def bounds(self, multiples: Array | float, which: Array | slice = slice(None)) -> Array:
        """The values so many of their deviations above the centres."""
        z = self.gaps.centres[which] + multiples * self.gaps.deviations[which]
        return self.model.power(z, self.cells(which)[1])

    def error_variances(self) -> Array:
        """The mean squared error to expect in each column's gaps; NaN if it has none."""
        columns, spread = self.cells()[1], self.model.calibration.spread
        squares = np.square((self.bounds(spread) - self.bounds(-spread)) / 2)
        counts = np.bincount(columns, minlength=self._n_columns)
        return np.bincount(columns, squares, self._n_columns) / np.where(counts, counts, np.nan)

    def draws(self, n_draws: int, rng: np.random.Generator, threads: Threads) -> Array:
        """Values for all the gaps. They wander as the dynamics say, as far as held-out gaps did."""
        if not self.gaps.keys.size:
            return np.empty((n_draws, 0))
        order, (rows, columns) = self.times.in_order(), self.cells()
        grid = Grid.of(self.times.elapsed[order], self.model.process.spacing)
        nodes = np.zeros(self.times.elapsed.size, np.intp)
        nodes[order] = grid.nodes
        gaps = grid.spread(np.zeros((self._n_columns, order.size), bool), True)
        gaps[columns, nodes[rows]] = True
        wanderings = self.model.process.deviations(gaps, grid, rng, threads)
        draws = np.array(
            [next(wanderings)[columns, nodes[rows]] for _ in range(max(n_draws, _FEWEST_DRAWS))]
        )
        sizes = np.sqrt(np.square(draws).mean(axis=0)) + 1e-20
        return self.bounds(draws[:n_draws] * self.model.calibration.spread / sizes)
