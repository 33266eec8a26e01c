"""The Gaussian model of the series, and its fit by stochastic EM."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.svd import partial_svd
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.temporal.cycles import Calendar, Cycles
from subspan.solvers.temporal.dynamics import Dynamics, Smoother
from subspan.solvers.temporal.grid import LEAD, Grid, Spacing, bridge
from subspan.solvers.temporal.learning import Regressions
from subspan.solvers.temporal.network import connect

_DRAW_STEPS = 8
_MEAN_STEPS, _WARM_STEPS = 60, 20  # From straight lines, and from a draw.
_SMALL = 150_000  # Cells. In a smaller table, the cycles are fitted at every iteration.
_TOL = 3e-3
_FREEDOM = 2.0  # Times count as under Student's t, so that a few wild ones do not set the dynamics.


class Smoothed(NamedTuple):
    """Series on the nodes, in the units of the dynamics, with their gaps at their mean."""

    series: Array
    gaps: Array
    grid: Grid
    usual: Array  # The cycles at the rows.


@dataclass(frozen=True)
class Process:
    """``z = cycles + scales * x``, where ``x`` follows the dynamics below some hidden factors."""

    spacing: Spacing
    cycles: Cycles
    scales: Array
    dynamics: Dynamics

    @property
    def n_factors(self) -> int:
        return len(self.dynamics.sources) - len(self.scales)

    @property
    def noise(self) -> Array:
        """The standard deviation of each series' innovations, in its ``scales``."""
        return np.asarray(1 / self.dynamics.taps[self.n_factors :, 0, 0])

    def smooth(
        self, z: Array, grid: Grid, clock: Array, threads: Threads, start: Array | None = None
    ) -> Smoothed:
        """Fill the NaN of series given on the rows."""
        usual = self.cycles.at(clock)
        x = grid.spread(((z - usual) / self.scales[:, None]).astype(np.float32), np.nan)
        x = np.vstack([np.full((self.n_factors, x.shape[1]), np.nan, np.float32), x])
        gaps = np.isnan(x)
        x = bridge(x) if start is None else np.where(gaps, start, x)
        steps = _MEAN_STEPS if start is None else _WARM_STEPS
        x = Smoother(self.dynamics, gaps, grid.weights, threads).solve(x, steps, _TOL)
        return Smoothed(x[self.n_factors :], gaps[self.n_factors :], grid, usual)

    def deviations(
        self, gaps: Array, grid: Grid, rng: np.random.Generator, threads: Threads
    ) -> Iterator[Array]:
        """Endless draws of the series less their mean."""
        gaps = _below_factors(gaps, self.n_factors)
        smoother = Smoother(self.dynamics, gaps, grid.weights, threads)
        zero = np.zeros(gaps.shape, np.float32)
        while True:
            shocks = rng.standard_normal(gaps.shape, np.float32)
            yield smoother.solve(zero, _MEAN_STEPS, _TOL, shocks)[self.n_factors :]


class Learner:
    """Alternately draws the gaps under the dynamics, and fits the dynamics to the draw."""

    def __init__(
        self, z: Array, grid: Grid, calendar: Calendar, spacing: Spacing, n_factors: int,
        rng: np.random.Generator, threads: Threads,
    ) -> None:  # fmt: skip
        self._grid, self._calendar, self._spacing = grid, calendar, spacing
        self._rng, self._threads, self._n_factors = rng, threads, n_factors
        self._usual = calendar.cycles(z, shrink=False).at(calendar.clock)
        for _ in range(3 if z.size < _SMALL else 2):
            rest = bridge(grid.spread(z - self._usual, np.nan))
            self._fit_cycles(self._usual + rest.take(grid.nodes, axis=1))
        x = bridge(grid.spread(z - self._usual, np.nan))
        self._scales = _sizes_of_changes(x, (~np.isnan(z)).sum(axis=1))
        x /= self._scales[:, None]
        self.draw = np.vstack([_first_factors(x, n_factors, rng), x]).astype(np.float32)
        self._regressions = Regressions(self.draw.var(axis=1, dtype=float), n_factors)
        self._recent, self._n_iter = list[Dynamics](), 0
        self._observe(z)

    @property
    def series(self) -> Array:
        """The present draw, without the hidden factors."""
        return self.draw[self._n_factors :]

    def settle(self, n_iter: int) -> None:
        """Learn from the start. The neighbours are chosen anew as the draws improve."""
        for done in range(n_iter):
            report("learning the dynamics", done, n_iter)
            self.iterate(rewire=done in (0, 2, 5))

    def see(self, z: Array) -> None:
        """Go on with other cells observed, and forget those that no longer are."""
        self._observe(z)
        self.iterate()
        del self._recent[:-1]

    def _observe(self, z: Array) -> None:
        known = self._grid.spread(~np.isnan(z), False)
        self._gaps = _below_factors(~known, self._n_factors)
        counts = known.sum(axis=1) + 1.0
        self._counts = np.append(np.full(self._n_factors, counts.max()), counts)
        self._put(np.where(np.isnan(z), self._completed(), z))

    def iterate(self, *, rewire: bool = False) -> None:
        weights, self._n_iter = self._grid.weights.copy(), self._n_iter + 1
        if self._recent:
            self._redraw()
            if self._n_iter % (1 if self.draw.size < _SMALL else 3) == 0:
                self._fit_cycles(completed := self._completed())
                self._put(completed)
            energies = self._energies() * weights
            trust = (_FREEDOM + 1) / (_FREEDOM + energies)
            weights *= trust * energies.sum() / (energies @ trust + 1e-20)
        weights[: LEAD + 1] = 0
        if rewire:
            self._regressions.use(connect(self.draw[:, LEAD:], self._counts, self._n_factors))
        rounds = 1 if self._recent else 3
        dynamics = self._regressions.fit(self.draw, weights, self._counts, rounds, self._threads)
        self._recent = [d for d in self._recent[-2:] if d.sources is dynamics.sources] + [dynamics]

    def process(self) -> Process:
        """The model so far, with the last few dynamics averaged to cut the noise of the draws."""
        taps = np.mean([dynamics.taps for dynamics in self._recent], axis=0)
        dynamics = replace(self._recent[-1], taps=taps)
        return Process(self._spacing, self._cycles, self._scales, dynamics)

    def _fit_cycles(self, completed: Array) -> None:
        self._cycles = self._calendar.cycles(completed)
        self._usual = self._cycles.at(self._calendar.clock)

    def _redraw(self) -> None:
        smoother = Smoother(self._recent[-1], self._gaps, self._grid.weights, self._threads)
        shocks = self._rng.standard_normal(self.draw.shape, np.float32)
        self.draw = smoother.solve(self.draw, _DRAW_STEPS, _TOL, shocks)

    def _energies(self) -> Array:
        """The mean squared innovation at each node."""
        backward = self._recent[-1].innovations(self.draw, self._threads)[:, ::-1]  # As stored.
        return np.asarray(np.einsum("jt,jt->t", backward, backward)[::-1] / len(backward), float)

    def _completed(self) -> Array:
        return np.asarray(
            self._usual + self._scales[:, None] * self.series.take(self._grid.nodes, 1)
        )

    def _put(self, completed: Array) -> None:
        self.series[:, self._grid.nodes] = (completed - self._usual) / self._scales[:, None]


def _below_factors(gaps: Array, n_factors: int) -> Array:
    return np.vstack([np.ones((n_factors, gaps.shape[1]), bool), gaps])


def _first_factors(x: Array, count: int, rng: np.random.Generator) -> Array:
    """Principal components, with noise so that they explain no series exactly."""
    if not count:
        return x[:0]
    factors = partial_svd(x / (x.std(axis=1, keepdims=True) + 1), count, rng, 3)[2].T
    factors /= np.diff(factors).std(axis=1, keepdims=True) + factors.std() / 100
    return np.asarray(factors + 0.3 * rng.standard_normal(factors.shape))


def _sizes_of_changes(x: Array, counts: Array) -> Array:
    """A series with few cells, or one that holds still, borrows from the others."""
    changes, levels = np.diff(x).var(axis=1), x.var(axis=1)
    sizes = changes + 0.01 * np.median(changes / (levels + 1e-12)) * levels
    return np.asarray(np.sqrt(sizes + np.median(sizes) / (counts + 1) + 1 / (counts + 1) ** 3))
