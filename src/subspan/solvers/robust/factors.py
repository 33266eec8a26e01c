"""Robust factor analysis, with the rank found by predicting each cell from the others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subspan._kernels.robust import LENIENT
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.svd import partial_svd
from subspan.linalg.threads import Threads
from subspan.solvers.limits import LARGEST_RANK
from subspan.solvers.robust.reweighting import Reweighting, State, Trial
from subspan.solvers.robust.rows import Columns, Rows
from subspan.solvers.robust.units import Units

USUAL_TOL = 0.03
_FIRST_RANK = 6
_ABOVE_CHANCE = 1.03
_LEAST_GAIN, _LARGE_GAIN = 0.003, 0.3  # In the log of the error of prediction.


class Fit(NamedTuple):
    """``loss`` is minus the mean log density of a cell, given the others."""

    columns: Columns
    loss: float
    n_iter: int
    converged: bool


def fit_factors(
    cells: CompressedRows,
    units: Units,
    rank: int | None,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    threads: Threads,
    idle: Array | None = None,
) -> Fit:
    """Fit cells that ``units`` has standardised. A ``rank`` of None is to be found.

    Cells that are marked as ``idle`` say nothing of the noise, nor do a tied column's ties.
    """
    silent = units.tied[cells.indices] & (cells.values == 0)
    voices = ~silent if idle is None else ~(silent | idle)
    steps, m = Reweighting(cells, units.steps, voices, threads), cells.n_columns
    start = Columns(np.empty((m, 0)), np.zeros(m), np.ones(m))
    first = steps.trial(start, Rows.first_look(cells, start, threads), most=2)
    ranks = _Ranks(steps, rng)
    best = ranks.search(first) if rank is None else ranks.reach(first, rank)
    state, converged = steps.finish(best.state, tol, max_iter)
    return Fit(steps.refined(state), steps.loss(state), steps.n_iter, converged)


class _Ranks:
    """The rank grows from 0, so that outliers are known before there are components to fit them."""

    def __init__(self, steps: Reweighting, rng: np.random.Generator) -> None:
        self.steps, self.cells, self.rng = steps, steps.cells, rng
        # How many cells the row or the column of a typical cell has, whichever is fewer.
        self.typical = min(
            np.average(x, weights=x) for x in (self.cells.counts, steps.by_column.counts)
        )

    def reach(self, best: Trial, rank: int) -> Trial:
        while (k := best.state.columns.rank) < rank:
            more, clear = self._candidates(best.state, min(max(_FIRST_RANK, k), rank - k))
            best = self._grown(best.state, more[:, : clear or None])
        return best

    def search(self, best: Trial) -> Trial:
        """Add components while that predicts cells better, then drop those that are not missed."""
        limit, last_gain = self._most(), 0.0
        while (k := best.state.columns.rank) < limit:
            more, clear = self._candidates(best.state, min(max(_FIRST_RANK, k), limit - k))
            if not clear:
                break
            trial = self._grown(best.state, more[:, :clear])
            if (gain := best.loss - trial.loss) < self._margin(k) * (1 + clear) / 2:
                break
            best = trial
            # Real spectra often fade with no end. Stop once doubling the rank pays less and less.
            is_fading = clear == k and gain < min(0.7 * last_gain, _LARGE_GAIN)
            if is_fading and self._candidates(best.state, 2 * k)[1] == 2 * k:
                return best
            last_gain = gain
        while k := best.state.columns.rank:
            if (trial := self._pruned(best.state)).loss > best.loss + self._margin(k - 1):
                break
            best = trial
        return best

    def _most(self) -> int:
        """Ledermann's bound: above it, factors cannot be told from the columns' own noise."""
        bound = self.typical + 0.501 - np.sqrt(2 * self.typical + 0.25)
        return int(min(max(bound, self.typical > 1.5), LARGEST_RANK))

    def _margin(self, rank: int) -> float:
        """What a component must gain: more than chance, and more as the rank crowds the cells."""
        chance = 0.3 / np.sqrt(self.cells.values.size)
        return float(_LEAST_GAIN + chance + 0.05 * rank / self.typical)

    def _candidates(self, state: State, count: int) -> tuple[Array, int]:
        """Loadings for the leading patterns left in the residuals, and how many exceed chance.

        Chance is the largest singular value once the residuals' signs are drawn at random, which
        keeps the gaps and the unequal noise.
        """
        cells = self.cells
        tamed = state.last.residuals / np.repeat(state.rows.scales, cells.counts)
        tamed = (tamed / np.sqrt(1 + np.square(np.square(tamed / LENIENT)))).astype(np.float32)
        flipped = np.where(self.rng.integers(2, size=tamed.size, dtype=bool), tamed, -tamed)
        chance = partial_svd(cells.matrix(flipped), 1, self.rng, 4)[1][0]
        tamed *= np.sqrt(state.last.shares)  # Or the fit's own imprint would pass for a pattern.
        _, values, axes = partial_svd(cells.matrix(tamed), count, self.rng, 2)
        sizes = values * np.sqrt(cells.n_rows) * cells.n_columns / tamed.size
        errors = np.sqrt(state.columns.noise)
        return errors[:, None] * axes * sizes, int((values > _ABOVE_CHANCE * chance).sum())

    def _grown(self, state: State, more: Array) -> Trial:
        loadings = np.hstack([state.columns.loadings, more])
        return self.steps.trial(replace(state.columns, loadings=loadings), state.rows)

    def _pruned(self, state: State) -> Trial:
        """The fit with its weakest component counted as noise."""
        columns = state.columns
        white = columns.loadings / np.sqrt(columns.noise[:, None])
        turned = columns.loadings @ np.linalg.eigh(white.T @ white)[1]
        noise = columns.noise + turned[:, 0] ** 2
        return self.steps.trial(replace(columns, loadings=turned[:, 1:], noise=noise), state.rows)
