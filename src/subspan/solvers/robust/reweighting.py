"""Factor analysis of a given rank by reweighted least squares.

A step solves the rows, judges each cell by the rest of its row and column, and renews the weights,
the columns' noise and their loadings.
"""

from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subspan._kernels.robust import ABOVE, BELOW, LENIENT, MASS, OWN_SHARE, STRICT
from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.ridge import solve_rows
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.limits import LEAST_NOISE
from subspan.solvers.robust.rows import Columns, Judgement, Rows
from subspan.solvers.robust.units import MAD_TO_SD

_LEAST_SHARE = 0.05  # Of a column's error of prediction, at least this much is its own noise.
_KEPT, _KEPT_VARIANCE = 3.0, 0.9733  # The variance of a standard normal within that distance.
_TRIAL_TOL, _TRIAL_STEPS = 0.1, 25
_SWING = 12
_LOSS_CELLS = 200_000


@dataclass(frozen=True)
class State:
    """``columns`` were fitted to the rows as ``last`` left them. See ``Rows.judge``."""

    columns: Columns
    rows: Rows
    last: Judgement
    influence: tuple[Array, Array]


class Trial(NamedTuple):
    """A rough fit, and how badly it predicts each cell from the others."""

    state: State
    loss: float


class Reweighting:
    """Steps on standardised cells whose columns were rounded to ``steps``.

    Only the cells with ``voices`` say anything of the noise.
    """

    def __init__(
        self, cells: CompressedRows, steps: Array, voices: Array, threads: Threads
    ) -> None:
        self.cells, self.threads, self.n_iter = cells, threads, 0
        self._rounding, self._voices = steps**2 / 12, voices
        places = cells.with_values(np.arange(cells.values.size, dtype=np.float64))
        by_column = Cells.from_rows(places).transposed().by_row()
        self._order = by_column.values.astype(np.intp)
        self.by_column = by_column.with_values(cells.values[self._order])

    def trial(self, columns: Columns, rows: Rows, most: int = _TRIAL_STEPS) -> Trial:
        """Step from these columns and a copy of these weights, until that no longer helps."""
        state = self._step(columns, rows.copy(), STRICT, None)
        for _ in range(most - 1):
            old, new = state.last.columns, state.columns
            fall = np.average(np.log(old.noise / new.noise), weights=self.by_column.counts)
            change = self._move(old, new)
            if change < _TRIAL_TOL or (abs(fall) < 0.02 and change < 3 * _TRIAL_TOL):
                break
            state = self._step(state.columns, state.rows, STRICT, state.influence)
        return Trial(state, self.loss(state))

    def finish(self, state: State, tol: float, max_iter: int) -> tuple[State, bool]:
        """Step with lenient weights, and say whether the columns' moves fell below ``tol``."""
        path = deque([state.columns], maxlen=_SWING + 1)
        for _ in range(max_iter):
            state = self._step(state.columns, state.rows, LENIENT, state.influence)
            path.append(state.columns)
            # A few columns may swing to and fro for ever, so the net move counts too.
            last, net = self._move(path[-2], path[-1]), self._move(path[0], path[-1], len(path) - 1)
            if last < tol or (len(path) > _SWING and net < tol):
                return state, True
        return state, False

    def _move(self, old: Columns, new: Columns, n_steps: int = 1) -> float:
        """How far the columns moved in a step, relative to their noise."""
        left, _, right = np.linalg.svd((new.loadings.T / new.noise) @ old.loadings)
        turned = new.loadings @ left @ right  # A turn of the axes changes nothing.
        moves = np.square(turned - old.loadings).sum(axis=1) + (new.means - old.means) ** 2
        moves = moves / np.maximum(new.noise, old.noise) + np.log(old.noise / new.noise) ** 2 / 4
        moves = np.minimum(moves / n_steps**2, 1)
        return float(np.sqrt(np.average(moves, weights=self.by_column.counts)))

    def loss(self, state: State) -> float:
        """Minus the mean log density of the errors, under a t with 2 degrees and the best scale."""
        found = state.last
        step = 1 + found.residuals.size // _LOSS_CELLS
        while np.gcd(step, self.cells.n_columns) > 1:  # Or a full table would skip columns.
            step += 1
        variances = found.columns.noise[self.cells.indices[::step]] / found.shares[::step]
        squares, scale = np.square(found.residuals[::step]) / 2, 1.0
        for _ in range(3):
            scale = max(scale * 3 * np.mean(squares / (scale + squares)), 0.1)
        return float(np.mean(np.log(scale * variances) + 3 * np.log1p(squares / scale)) / 2)

    def _step(
        self, old: Columns, rows: Rows, cut: float, influence: tuple[Array, Array] | None
    ) -> State:
        self.n_iter += 1
        report(f"rank {old.rank}", self.n_iter)
        found, k = rows.judge(old, self.threads, cut, influence, self._voices), old.rank
        # Toward each column's M-scale, which half its cells may exceed without harm.
        odds = (found.totals[:, ABOVE] + 1e-6) / (found.totals[:, BELOW] + 1e-6)
        noise = self._steadied(found, np.clip(odds, 1e-6, 100) ** 1.3)

        # Loadings are drawn toward zero by the sizes of all, so that weak components stay weak.
        prior, total, masses = np.eye(k + 1), found.masses.sum(), found.totals[:, MASS]
        least = max(float(np.median(noise / (masses + 1))), 1e-8) * np.eye(k)
        prior[:k, :k] = np.linalg.inv(2 * old.loadings.T @ old.loadings / noise.size + least)
        scores = found.scores - found.masses @ found.scores / total
        cells = replace(self.by_column, roots=rows.roots[self._order])
        design = np.column_stack([scores, np.ones(len(scores))])
        lines = solve_rows(cells, design, prior, row_weights=1 / noise, threads=self.threads).means

        # Allow for the errors of the scores as EM would, and make them standard normal again.
        moments = (scores.T * found.masses) @ scores / total
        variances, axes = np.linalg.eigh(moments + found.covariance / total)
        whiten = (axes / np.sqrt(np.maximum(variances, 1e-12))) @ axes.T
        new = Columns(lines[:, :k] @ moments @ whiten, lines[:, k], noise)
        leverages = 1 + np.square(scores @ whiten).sum(axis=1)
        return State(new, rows, found, (leverages, 1 / (masses + noise)))

    def refined(self, state: State) -> Columns:
        """With the noise of the cells that fit, more exact than the M-scale that outliers raise."""
        cells, factors = self.by_column, np.ones(self.by_column.n_rows)
        squares = np.square(state.last.residuals[self._order])
        counts = self._voices[self._order]
        for _ in range(3):
            fits = counts & (squares < np.repeat(_KEPT**2 * factors, cells.counts))
            total, number = (cells.matrix(fits * x).sum(axis=1) for x in (squares, 1.0))
            factors = (total + factors) / (_KEPT_VARIANCE * number + 1)
        return replace(state.columns, noise=self._steadied(state.last, factors))

    def _steadied(self, found: Judgement, factors: Array) -> Array:
        """The noise that the cells were judged by, times ``factors`` and kept from collapsing."""
        counts, totals = self.by_column.counts, found.totals
        own = np.maximum(found.columns.noise * factors, LEAST_NOISE)
        errors = own * np.maximum(counts, 1) / np.maximum(totals[:, OWN_SHARE], 1e-3)
        # Columns with few cells borrow from the rest, as far as those agree.
        spare = totals[:, ABOVE] + totals[:, BELOW] - found.columns.rank
        logs, doubts = np.log(own), 5 / np.maximum(spare, 0.1)
        apart = logs - np.median(logs[counts > 0])
        spread = max(MAD_TO_SD * np.median(np.abs(apart[counts > 0])), 0.5) ** 2
        logs -= doubts / (doubts + spread) * np.clip(apart, -1, 1)
        # No column is far more exact than the rest, nor than its rounding unless all of them are.
        high = np.quantile(own[counts > 0], 0.9)
        least = np.clip(self._rounding, max(1e-6 * high, LEAST_NOISE), 100 * high)
        return np.asarray(np.max([np.exp(logs), _LEAST_SHARE * errors, least], axis=0))
