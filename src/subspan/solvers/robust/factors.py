"""Factor analysis by reweighted least squares, with the rank found by prediction."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subspan._kernels.robust import ABOVE, BELOW, LENIENT, MASS, OWN_SHARE, STRICT
from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.ridge import solve_rows
from subspan.linalg.svd import partial_svd
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.limits import LARGEST_RANK
from subspan.solvers.robust.rows import Columns, Judgement, Rows
from subspan.solvers.robust.units import Units

USUAL_TOL = 0.03
LEAST_NOISE = 1e-16  # A variance, for columns of spread 1.
_LEAST_SHARE = 0.05  # Of a column's error of prediction, at least this much is its own noise.
_LARGE_GAIN = 0.3
_LEAST_GAIN = 0.003
_FIRST_RANK = 6
_KEPT, _KEPT_VARIANCE = 3.0, 0.9733  # The variance of a standard normal within that distance.


class Fit(NamedTuple):
    columns: Columns
    loss: float
    n_iter: int
    converged: bool


@dataclass
class _State:
    """``loss`` is the mean log of the columns' errors when each cell is predicted from the rest."""

    columns: Columns
    rows: Rows
    influence: tuple[Array, Array] | None = None
    last: Judgement | None = None
    loss: float = np.inf


class _Fitter:
    def __init__(
        self, cells: CompressedRows, steps: Array, rng: np.random.Generator, threads: Threads
    ) -> None:
        self.rounding = steps**2 / 12
        self.cells, self.rng, self.threads, self.n_iter = cells, rng, threads, 0
        places = cells.with_values(np.arange(cells.values.size, dtype=np.float64))
        by_column = Cells.from_rows(places).transposed().by_row()
        self.order = by_column.values.astype(np.intp)
        self.by_column = by_column.with_values(cells.values[self.order])
        # How many cells the row or the column of a typical cell has, whichever is fewer.
        self.typical = min(np.average(x, weights=x) for x in (cells.counts, by_column.counts))

    def settle(self, state: _State, tol: float = 0.1, most: int = 25, cut: float = STRICT) -> bool:
        """Step until the fitted columns move by less than ``tol`` of their noise."""
        for _ in range(most):
            old, self.n_iter = state.columns, self.n_iter + 1
            report(f"rank {old.rank}", self.n_iter)
            state.last = state.rows.judge(old, self.threads, cut, state.influence)
            noise = self._noise(old, state.last.totals)
            state.columns = new = self._columns(state, state.last, noise)
            moves = (
                np.square(new.loadings - old.loadings).sum(axis=1) + (new.means - old.means) ** 2
            )
            moves = moves / np.maximum(noise, old.noise) + np.log(noise / old.noise) ** 2 / 4
            change = np.sqrt(np.average(np.minimum(moves, 1), weights=self.by_column.counts))
            if change < tol:
                break
        state.loss = self._loss(old, state.last)
        return bool(change < tol)

    def _loss(self, columns: Columns, found: Judgement) -> float:
        """Minus the mean log density of the errors under Student's t, at the best common scale."""
        step = 1 + found.residuals.size // 200_000
        step += np.gcd(step, self.cells.n_columns) > 1
        variances = columns.noise[self.cells.indices[::step]] / found.shares[::step]
        squares, scale = np.square(found.residuals[::step]) / 2, 1.0
        for _ in range(3):
            scale = max(scale * 3 * np.mean(squares / (scale + squares)), 0.1)
        return float(np.mean(np.log(scale * variances) + 3 * np.log1p(squares / scale)) / 2)

    def _noise(self, columns: Columns, totals: Array) -> Array:
        """A step toward each column's M-scale, which half its cells may exceed without harm."""
        odds = (totals[:, ABOVE] + 1e-6) / (totals[:, BELOW] + 1e-6)
        return self._steadied(columns, np.clip(odds, 1e-6, 100) ** 1.3, totals)

    def refined(self, state: _State) -> Columns:
        """The noise from the cells that fit: more exact than the M-scale, which outliers raise."""
        assert state.last is not None
        cells, factors = self.by_column, np.ones(self.by_column.n_rows)
        squares = np.square(state.last.residuals[self.order])
        counts = (cells.values != 0) | np.repeat(~state.columns.tied, cells.counts)
        for _ in range(3):
            fits = counts & (squares < np.repeat(_KEPT**2 * factors, cells.counts))
            total, number = (cells.matrix(fits * x).sum(axis=1) for x in (squares, 1.0))
            factors = (total + factors) / (_KEPT_VARIANCE * number + 1)
        return replace(
            state.columns, noise=self._steadied(state.last.columns, factors, state.last.totals)
        )

    def _steadied(self, columns: Columns, factors: Array, totals: Array) -> Array:
        """The noise times ``factors``, pooled and kept from collapsing."""
        counts, judged = self.by_column.counts, totals[:, ABOVE] + totals[:, BELOW]
        own = np.maximum(columns.noise * factors, LEAST_NOISE)
        errors = own * np.maximum(counts, 1) / np.maximum(totals[:, OWN_SHARE], 1e-3)
        logs, doubts = np.log(own), 5 / np.maximum(judged - columns.rank, 0.1)
        # Columns with few cells borrow from the rest, as far as those agree.
        middle = np.median(logs[counts > 0])
        spread = max(2.2 * np.median((logs[counts > 0] - middle) ** 2), 0.25)
        logs -= doubts / (doubts + spread) * np.clip(logs - middle, -1, 1)
        # No column is far more exact than the rest, nor than its rounding unless all of them are.
        high = np.quantile(own[counts > 0], 0.9)
        least = np.clip(self.rounding, max(1e-6 * high, LEAST_NOISE), 100 * high)
        return np.asarray(np.max([np.exp(logs), _LEAST_SHARE * errors, least], axis=0))

    def _columns(self, state: _State, found: Judgement, noise: Array) -> Columns:
        """Regress each column on the scores, then rescale so that those are standard normal."""
        k, total = state.columns.rank, found.masses.sum()
        scores = found.scores - found.masses @ found.scores / total
        cells = replace(self.by_column, roots=state.rows.roots[self.order])
        design = np.column_stack([scores, np.ones(len(scores))])
        old, prior = state.columns.loadings, np.eye(k + 1)
        least = max(float(np.median(noise / (found.totals[:, MASS] + 1))), 1e-8)
        prior[:k, :k] = np.linalg.inv(2 * old.T @ old / len(old) + least * np.eye(k))
        lines = solve_rows(cells, design, prior, row_weights=1 / noise, threads=self.threads).means
        moments = (scores.T * found.masses) @ scores / total
        variances, axes = np.linalg.eigh(moments + found.covariance / total)
        whiten = (axes / np.sqrt(np.maximum(variances, 1e-12))) @ axes.T
        loadings = lines[:, :k] @ moments @ whiten
        leverages = 1 + np.square(scores @ whiten).sum(axis=1)
        state.influence = leverages, 1 / (found.totals[:, MASS] + noise)
        return replace(state.columns, loadings=loadings, means=lines[:, k], noise=noise)

    def candidates(self, state: _State, count: int) -> tuple[Array, int]:
        """The leading patterns left in the residuals, and how many of them exceed chance.

        Chance is the largest singular value once the residuals' signs are drawn at random, which
        keeps the gaps and the unequal noise (Hong, Sheng and Dobriban 2020).
        """
        assert state.last is not None
        cells, shares = self.cells, state.last.shares
        tamed = state.last.residuals / np.repeat(state.rows.scales, cells.counts)
        tamed /= np.sqrt(1 + (tamed / LENIENT) ** 4)
        tamed = tamed.astype(np.float32)
        flipped = np.where(self.rng.integers(2, size=tamed.size, dtype=bool), tamed, -tamed)
        tamed *= np.sqrt(shares)
        chance = partial_svd(cells.matrix(flipped), 1, self.rng, 4)[1][0]
        _, values, axes = partial_svd(cells.matrix(tamed), count, self.rng, 2)
        values = values.astype(np.float64)
        sizes = values * np.sqrt(cells.n_rows) * cells.n_columns / tamed.size
        errors = np.sqrt(state.columns.noise)
        return errors[:, None] * axes * sizes, int((values > 1.03 * chance).sum())

    def _trial(self, state: _State, loadings: Array, noise: Array) -> _State:
        trial = _State(replace(state.columns, loadings=loadings, noise=noise), state.rows.copy())
        self.settle(trial)
        return trial

    def grown(self, state: _State, more: Array) -> _State:
        columns = state.columns
        return self._trial(state, np.hstack([columns.loadings, more]), columns.noise)

    def pruned(self, state: _State) -> _State:
        """The fit with its weakest component counted as noise."""
        columns = state.columns
        white = columns.loadings / np.sqrt(columns.noise[:, None])
        turned = columns.loadings @ np.linalg.eigh(white.T @ white)[1]
        noise = columns.noise + turned[:, 0] ** 2
        return self._trial(state, turned[:, 1:], noise)

    def margin(self, rank: int) -> float:
        """What a component must gain: more than chance, and more as the rank crowds the cells."""
        return float(
            _LEAST_GAIN + 0.3 / np.sqrt(self.cells.values.size) + 0.05 * rank / self.typical
        )

    def most_rank(self) -> int:
        """Ledermann's bound: above it, factors cannot be told from the columns' own noise."""
        bound = self.typical + 0.501 - np.sqrt(2 * self.typical + 0.25)
        return int(min(max(bound, self.typical > 1.5), LARGEST_RANK))

    def reach(self, state: _State, rank: int) -> _State:
        """Grow to a given rank, clear components first, so that outliers are known early."""
        while (k := state.columns.rank) < rank:
            more, clear = self.candidates(state, min(max(_FIRST_RANK, k), rank - k))
            state = self.grown(state, more[:, : clear or None])
        return state

    def search(self, state: _State) -> _State:
        """Add components while that predicts cells better, then drop those that are not missed."""
        limit, last_gain = self.most_rank(), 0.0
        while (k := state.columns.rank) < limit:
            more, clear = self.candidates(state, min(max(_FIRST_RANK, k), limit - k))
            if not clear:
                break
            trial = self.grown(state, more[:, :clear])
            if (gain := state.loss - trial.loss) < self.margin(k) * (1 + clear) / 2:
                break
            state = trial
            # Real spectra often fade with no end. Stop once doubling the rank pays less and less.
            if clear == k and gain < min(0.7 * last_gain, _LARGE_GAIN):
                if self.candidates(state, 2 * k)[1] == 2 * k:
                    return state
            last_gain = gain
        while k := state.columns.rank:
            if (trial := self.pruned(state)).loss > state.loss + self.margin(k - 1):
                break
            state = trial
        return state


def fit_factors(
    cells: CompressedRows,
    units: Units,
    rank: int | None,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    threads: Threads,
) -> Fit:
    """Fit cells that ``units`` has standardised. A ``rank`` of None is to be found."""
    fitter, m = _Fitter(cells, units.steps, rng, threads), cells.n_columns
    start = Columns(np.empty((m, 0)), np.zeros(m), np.ones(m), units.tied)
    state = _State(start, Rows.first_look(cells, start, threads))
    fitter.settle(state, most=2)
    state = fitter.search(state) if rank is None else fitter.reach(state, rank)
    converged = fitter.settle(state, tol, max_iter, LENIENT)
    return Fit(fitter.refined(state), state.loss, fitter.n_iter, converged)
