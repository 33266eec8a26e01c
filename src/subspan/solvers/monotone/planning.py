"""Choosing the rank, the step and the number of iterations on validation cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.progress import report
from subspan.solvers.monotone.iteration import Iterate, Objective

_WINDOW = 8  # Iterations over which progress is judged.
_PATIENCE = 30  # Iterations past the least validation error, or more while it is falling again.
_RANK_PATIENCE = 3  # Ranks in a row that may bring no gain.
_HASTE = 10  # The rank grows at this multiple of the tolerance, as in LMaFit-A.
_EVIDENCE = 1.5  # Standard errors by which a higher rank must lower the validation error.
_NEGLIGIBLE = 1e-5  # A gain in the mean squared error, for values of variance 1.
_SMALL_ERROR = 0.1  # Progress is slow near an exact fit, so it is measured against at least this.


@dataclass(frozen=True)
class Plan:
    """A first iteration at ``rank``, then ``stages`` of a rank and a number of iterations.

    It led to the iterate ``last``, which has these ``squares`` of errors on the validation cells.
    """

    rank: int
    step: float
    stages: tuple[tuple[int, int], ...]
    last: Iterate
    squares: Array
    converged: bool

    @property
    def length(self) -> int:
        return 1 + sum(count for _, count in self.stages)

    @property
    def error(self) -> float:
        return float(np.sqrt(self.squares.mean()))

    def clearly_beats(self, other: "Plan") -> bool:
        gains = other.squares - self.squares
        return bool(gains.mean() > _EVIDENCE * gains.std() / np.sqrt(gains.size) + _NEGLIGIBLE)


def choose(plans: Iterable[Plan]) -> Plan:
    """The best of some plans of rising rank. It stops asking for more once they bring no gain."""
    plans, misses = iter(plans), 0
    best = next(plans)
    for plan in plans:
        best, misses = (plan, 0) if plan.clearly_beats(best) else (best, misses + 1)
        if misses == _RANK_PATIENCE:
            break
    return best


@dataclass(frozen=True)
class Planner:
    """Tries plans on ``objective`` and scores them on the ``held`` cells."""

    objective: Objective
    held: Cells
    tol: float
    max_iter: int

    def plan(self, ranks: range, step: float, rng: np.random.Generator) -> Plan:
        """The best plan with this step that ends at one of these ranks."""
        if self.max_iter == 1:
            return choose(self._starts(ranks, step, rng))
        best = choose(self._growing(ranks, step, rng))
        return self._extend(best, best.last.rank, self.tol, rng) if best.last.rank else best

    def _starts(self, ranks: range, step: float, rng: np.random.Generator) -> Iterator[Plan]:
        """The first iteration at each rank."""
        width = -1
        for rank in ranks:
            if rank > width:
                width = min(2 * rank, ranks[-1])
                left, right = self.objective.spectrum(width, rng)
            first = self.objective.with_link(left[:, :rank], right[:, :rank])
            yield Plan(rank, step, (), first, first.squared_errors(self.held), converged=not rank)

    def _growing(self, ranks: range, step: float, rng: np.random.Generator) -> Iterator[Plan]:
        """A plan for each rank, which goes on from the one before if that has a rank above 0."""
        plan = None
        for rank in ranks:
            if plan is None or not plan.last.rank:
                (plan,) = self._starts(range(rank, rank + 1), step, rng)
            if rank:
                plan = self._extend(plan, rank, _HASTE * self.tol, rng)
            yield plan
            if not plan.converged:
                return

    def _extend(self, plan: Plan, rank: int, tol: float, rng: np.random.Generator) -> Plan:
        """Add a stage: iterate until progress stalls, and go back to where it was best."""
        best, history, since = plan, [(np.inf, np.inf)] * _WINDOW, 0
        steps = self.objective.descend(plan.last, plan.step, rank, rng)
        for count, new in enumerate(islice(steps, self.max_iter - plan.length), 1):
            stages = (*plan.stages, (rank, count))
            tried = replace(plan, stages=stages, last=new, squares=new.squared_errors(self.held))
            report("fitting", tried.length)
            better = tried.error < best.error or best.last.rank < rank
            best, since = (tried, 0) if better else (best, since + 1)
            training, validation = history[-_WINDOW]
            stalled = training - new.error < _WINDOW * max(tol * new.error, self.tol * _SMALL_ERROR)
            if stalled or (since >= _PATIENCE and tried.error >= validation):
                return replace(best, converged=True)
            history.append((new.error, tried.error))
        return replace(best, converged=False)
