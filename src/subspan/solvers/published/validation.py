"""Choosing a rank, a penalty or a number of steps on cells that are held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.factored import Factored
from subspan.progress import report
from subspan.solvers.iteration import Stop
from subspan.solvers.limits import LARGEST_RANK
from subspan.solvers.published.penalised import Penalised
from subspan.solvers.published.task import Steps, Task

_MOST_HELD = 100_000
_TRIAL = Stop(1e-3, 100)  # Trials need only be good enough to compare.
_PATH_TRIAL = Stop(5e-3, 100)
_PATIENCE = 2  # Trials in a row that may bring no gain.
_STEPS_PER_LOOK = 5
_LEAST_GAIN = 1e-3
_EXACT = 2e-4  # A relative error at which a smaller penalty is not worth its cost.


class Trial(NamedTuple):
    """A setting, its fit to the training cells, and its squared errors on the others."""

    setting: float
    matrix: Factored
    squares: Array

    @property
    def error(self) -> float:
        return float(self.squares.mean())

    def clearly_beats(self, other: "Trial") -> bool:
        """By enough to matter, and by more than a standard error.

        A few large errors can hide a gain in the squares, so one in their roots counts too.
        """
        return self.error < (1 - _LEAST_GAIN) * other.error and any(
            gains.mean() > evidence * gains.std() / np.sqrt(gains.size)
            for gains, evidence in (
                (other.squares - self.squares, 1),
                (other.squares**0.25 - self.squares**0.25, 2),
            )
        )


@dataclass(frozen=True)
class Validation:
    """A task without a tenth of its cells, or up to a quarter if they are few."""

    task: Task
    held: Cells

    @classmethod
    def of(cls, whole: Task) -> Self:
        """Cells draw lots by position, so their order and a few more or less change little."""
        cells, n = whole.cells, len(whole.cells)
        count = min(max(n // 10, min(n // 4, 100), 1), _MOST_HELD)
        rows, columns = (whole.rng.integers(2**63, size=k, dtype=np.uint64) for k in cells.shape)
        lots = (rows[cells.rows] | 1) * (columns[cells.columns] | 1)
        kept, held = cells.split(np.flatnonzero(lots <= np.partition(lots, count - 1)[count - 1]))
        return cls(replace(whole, cells=kept), held)

    def trial(self, setting: float, matrix: Factored) -> Trial:
        estimates = self.task.factors(matrix).at(self.held.rows, self.held.columns)
        return Trial(setting, matrix, np.square(estimates - self.held.values))

    def _nothing(self, setting: float) -> Trial:
        return self.trial(setting, Factored.zeros(self.task.shape))

    def rank(
        self, method: Callable[[Task, int, Factored], Steps], most: int, tol: float
    ) -> Factored:
        """The method's best fit as its rank grows, each time by a quarter and from the last fit.

        Ranks that were stepped over are tried by truncation, and so is the best so far, for a
        higher rank must not win merely by having had more steps. A misfit below ``tol`` ends it.
        """
        task, best, misses = self.task, self._nothing(0), 0
        matrix, most = best.matrix, min(most, LARGEST_RANK)
        while task.size and misses < _PATIENCE and matrix.rank < most:
            if task.freedom(matrix.rank + 1) >= len(task.cells):
                break
            rank = min(matrix.rank + 1 + matrix.rank // 4, most)
            steps = self._while_promising(method(task, rank, matrix), best, tol)
            result = _TRIAL.run(steps, "choosing the rank")
            (left, values, right), misses = result.solution.svd(), misses + 1
            matrix = Factored(left * values, right)
            for k in range(max(best.matrix.rank, 1), values.size + 1):
                tried = self.trial(k, Factored(matrix.left[:, :k], right[:, :k]))
                if k == best.matrix.rank:
                    best = min(best, tried, key=lambda trial: trial.error)
                elif tried.clearly_beats(best):
                    best, misses = tried, 0
            if 2 * result.objective <= (tol * task.size) ** 2 or matrix.rank < rank:
                break
        return best.matrix

    def _while_promising(self, steps: Steps, best: Trial, tol: float) -> Steps:
        """Give up on a fit that predicts worse, unless it explains more than noise would let it.

        A trial may stall sooner than a final fit, but it must be as close to count as exact.
        """
        task, before = self.task, np.inf

        def variance(objective: float, rank: int) -> float:
            return objective / max(len(task.cells) - task.freedom(rank), 1)

        noise = variance(task.loss.value(task.loss.residuals(best.matrix)), best.matrix.rank)
        for done, step in enumerate(steps, 1):
            misfit = (2 * step.objective) ** 0.5 / task.size
            if tol < misfit <= _TRIAL.tol:
                stall = abs(1 - misfit / before) if done > _STEPS_PER_LOOK else np.inf
                step = step._replace(residual=stall)
            before = misfit
            yield step
            if (
                done % _STEPS_PER_LOOK == 0
                and variance(step.objective, step.solution.rank) > 0.85 * noise
                and self.trial(0, step.solution).error > best.error
            ):
                return

    def alpha(self, rank: int | None, finish: Callable[[Task, Factored], Factored]) -> Trial:
        """The best point on a warm-started path, each judged by what ``finish`` makes of it.

        The penalty falls fast while the error falls with it, and slowly near the end.
        """
        task, nothing = self.task, self._nothing(np.inf)
        best = last = nothing
        alpha, ratio, misses = task.largest_alpha, 0.5, 0
        while task.size and misses < _PATIENCE and best.error > _EXACT**2 * nothing.error:
            problem = Penalised(task, ratio * alpha, rank, last.matrix, alpha, None)
            matrix = _PATH_TRIAL.run(problem.fastest(), "choosing the penalty").solution
            alpha, before = problem.alpha, last.error
            last = self.trial(alpha, finish(task, matrix))._replace(matrix=matrix)
            gained = last.clearly_beats(best)
            # Once the error has turned, a smaller penalty only costs more.
            misses = 0 if gained else misses + 1 + (best is not nothing and last.error > before)
            best = last if gained or (best is not nothing and last.error < best.error) else best
            ratio = 0.3 if last.error < ratio**1.2 * before else 0.65
            if matrix.rank >= LARGEST_RANK and not task.sampling.is_dense:
                break
        return best

    def n_steps(self, method: Callable[[Task], Steps], stop: Stop) -> int | None:
        """The step with the least error; or None, if that kept falling to the end.

        The error can rest for long before a weak component joins, so only a rise ends the search
        early.
        """
        best = self._nothing(0)
        if not self.task.size:
            return 0
        for done, step in enumerate(islice(method(self.task), stop.max_iter), 1):
            report("choosing when to stop", done)
            if done % max(done // 10, 1) == 0:
                tried = self.trial(done, step.solution)
                if tried.clearly_beats(best) or (best.setting and tried.error < 0.99 * best.error):
                    best = tried
                risen = tried.error > 1.02 * best.error and tried.matrix.rank > best.matrix.rank
                wait = (1.25 if tried.error > 1.1 * best.error else 2) * best.setting + 10
                if (risen and done > wait) or done > 10 * best.setting + 100:
                    break
            if step.residual <= stop.tol:
                return None if best.setting > done / 2 else int(best.setting)
        return int(best.setting)
