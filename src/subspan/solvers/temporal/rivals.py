"""The fit that ignores time, and how the time model fares against it on held-out cells."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.solvers.bayes.trials import Calibration, advantage
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.temporal.blend import Blend
from subspan.solvers.temporal.power import Power
from subspan.solvers.temporal.rows import Static, Timing
from subspan.solvers.temporal.solution import Estimates, pulls

_QUICK, _THOROUGH = (8000, 300), (40_000, 1000)  # The fewest cells and rows of a sample.
_LEAST_OF_A_COLUMN = 50
_LINE_CELLS = 70  # Dynamics that are learnt from so few cells are as good as straight lines.
_FEWEST_TO_BLEND = 10
_WORTH_IT = 0.97  # Time must leave no more than this share of the error, or win beyond doubt.
_TYPICALLY = 0.6  # Or no more than this share in a typical series.
_BY_FAR = 0.8  # A thorough fit has about nine tenths of a quick one's error, so it could not win.
_LITTLE_HELP = 0.95  # A quick fit that leaves this share of the error is not worth bettering.
_MUCH_HELP = 0.9  # Below this share, the errors take their shape from the rival.
_STILL_LEARNING = 0.99


class Rival(NamedTuple):
    """A fit to a sample of the rows, solved for all; and its estimates of the held-out cells."""

    outcome: Outcome
    held_out: Static
    has_every_row: bool


class Rivals:
    """Fits by ``sketch`` without the cells that are ``hidden`` in series on the user's ``rows``."""

    def __init__(
        self, problem: Problem, timing: Timing, rows: Array, hidden: Array,
        sketch: Callable[[Problem], Outcome],
    ) -> None:  # fmt: skip
        cells = timing.spread(problem.cells)
        is_hidden = np.zeros(cells.shape[::-1], bool)
        is_hidden[:, rows] = hidden
        is_shown = ~is_hidden[cells.columns, cells.rows]
        self._shown = problem.cells[is_shown]
        self._judged = problem.cells[is_shown & np.asarray(is_hidden.any(axis=0))[cells.rows]]
        self._problem, self._timing, self._sketch = problem, timing, sketch

    def quick(self) -> Rival:
        return self._fit(*_QUICK)

    def thorough(self) -> Rival:
        return self._fit(*_THOROUGH)

    def _fit(self, n_cells: int, n_rows: int) -> Rival:
        problem, shown = self._problem, self._shown
        share = max(n_cells / len(shown), n_rows / shown.shape[0])
        fit = self._sketch(problem._replace(cells=_some_rows(shown, share, problem.rng)))
        parts = self._judged, problem.cells
        before, after = (fit.solution.fold_in(part, problem.threads) for part in parts)
        return Rival(fit._replace(solution=after), self._timing.static(before), share >= 1)


def _some_rows(cells: Cells, share: float, rng: np.random.Generator) -> Cells:
    """The cells of a share of the rows, and of more where a rarely observed column needs them."""
    n, m = cells.shape
    counts, chosen = count_cells(cells.columns, m), rng.random(n) < share
    is_rare = count_cells(cells.columns[chosen[cells.rows]], m) < _LEAST_OF_A_COLUMN
    chances = _LEAST_OF_A_COLUMN * is_rare / np.maximum(counts, 1)
    chosen[cells.rows[rng.random(len(cells)) < chances[cells.columns]]] = True
    kept = cells[chosen[cells.rows]]
    rows = np.cumsum(count_cells(kept.rows, n) > 0, dtype=np.int32) - 1
    return Cells(rows[kept.rows], kept.columns, kept.values, (int(rows[-1]) + 1, m))


class Verdict(NamedTuple):
    """``shares`` weigh the pulls toward the rival. If time won by far alone, it ``is_decisive``."""

    shares: Array
    calibration: Calibration
    paid: bool
    is_decisive: bool


class Trial(NamedTuple):
    """Held-out ``values``, and their estimates as the blend corrected them out of fold.

    ``scores`` are the errors of those over the ``sizes`` that the blend expected. The dynamics
    learnt more after that, and their noise fell by the factor ``drop``.
    """

    blend: Blend
    held: Estimates
    values: Array
    sizes: Array
    scores: Array
    power: Power
    drop: float

    @classmethod
    def of(
        cls, held: Estimates, values: Array, power: Power, scales: Array, n_cells: int, drop: float
    ) -> Self:
        scales, truth = scales[held.series], power.inverse(values, held.series)
        errors, lean = (truth - held.centres) / scales, 1 / (1 + (n_cells / _LINE_CELLS) ** 2)
        blend, corrections = Blend.fit(held.evidence, errors, held.places, lean)
        held = held._replace(centres=held.centres + scales * corrections)
        sizes = scales * blend.spread(held.evidence.signs)
        return cls(blend, held, values, sizes, (truth - held.centres) / sizes, power, drop)

    def against(self, rival: Array) -> Verdict:
        """Weigh the estimates of the first cells against a ``rival``'s, which ignore time."""
        held, first = self.held, slice(rival.size)
        everywhere = np.append(rival, np.full(self.values.size - rival.size, np.nan))
        ways = (pulls(held, everywhere, self.power) / self.sizes)[:, first]
        alone = self.scores[first]
        shares = np.linalg.solve(ways @ ways.T + np.eye(2), ways @ alone).clip(0, 1)
        blended = alone - shares @ ways
        helps = advantage(blended, alone) > 2 or 2 * blended.std() < alone.std()
        if not helps or rival.size < _FEWEST_TO_BLEND:
            shares, blended = np.zeros(2), alone
        left = np.abs(blended).sum() / (np.abs(alone).sum() + 1e-300)
        # Only the first cells were blended, so they calibrate a blend. But if the dynamics were
        # still raw when those were held out, the others speak too.
        is_raw = self.drop < _STILL_LEARNING and left > _MUCH_HELP
        scores = left * self.scores if is_raw or not shares.any() else blended

        centres = held.centres[first] + self.sizes[first] * (shares @ ways)
        ours = self.values[first] - self.power(centres, held.series[first])
        theirs = self.values[first] - np.nan_to_num(rival)
        paid = any(np.linalg.norm(ours, p) < _WORTH_IT * np.linalg.norm(theirs, p) for p in (1, 2))
        known = ~np.isnan(rival)  # In an empty row, no rival has anything to go on.
        is_decisive = (
            np.abs(ours[known]).sum() < _BY_FAR * np.abs(theirs[known]).sum()
            and left > _LITTLE_HELP
        )
        # A few wild series can make up the sums, though time all but settles the others.
        typical = _typical_ratio(ours, theirs, held.series[first])
        paid = paid or advantage(ours, theirs) > 3 or typical < _TYPICALLY
        return Verdict(shares, Calibration.fit(self.drop * scores), paid, bool(is_decisive))


def _typical_ratio(errors: Array, rival: Array, series: Array) -> float:
    """The geometric mean, over the cells, of their series' absolute error over the rival's."""
    own, other = (np.bincount(series, np.abs(each)) + 1e-12 for each in (errors, rival))
    return float(np.exp(np.log(own / other)[series].mean()))
