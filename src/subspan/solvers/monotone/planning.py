"""Choosing the rank, the step and the number of iterations on validation cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.progress import report
from subspan.solvers.monotone.iteration import Iterate, Objective

_WINDOW = 8  # Iterations over which progress is judged.
_PATIENCE = 30  # Iterations past the least validation error, or more while it is falling again.
_RANK_PATIENCE = 3  # Ranks in a row that may bring no gain.
_EVIDENCE = 1.5  # Standard errors by which a higher rank must lower the validation error.
_NEGLIGIBLE = 1e-5  # A gain in the mean squared error, for values of variance 1.
_SMALL_ERROR = 0.1  # Progress is slow near an exact fit, so it is measured against at least this.


class Plan(NamedTuple):
    """The step, and the rank of each iteration; and the squared errors that they led to."""

    step: float
    ranks: tuple[int, ...]
    squares: Array
    converged: bool = True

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
            return choose(self._single_iterations(ranks, step, rng))
        constant = self._single_iterations(range(1 if 0 in ranks else 0), step, rng)
        return choose(chain(constant, self._growing(range(ranks[0] or 1, ranks.stop), step, rng)))

    def _single_iterations(
        self, ranks: range, step: float, rng: np.random.Generator
    ) -> Iterator[Plan]:
        width = -1
        for rank in ranks:
            if rank > width:
                width = min(2 * rank, ranks[-1])
                left, right = self.objective.spectrum(width, rng)
            first = self.objective.with_link(left[:, :rank], right[:, :rank])
            yield Plan(step, (rank,), first.squared_errors(self.held), converged=not rank)

    def _growing(self, ranks: range, step: float, rng: np.random.Generator) -> Iterator[Plan]:
        """A plan for each rank. Each goes on from the best iterate of the one before."""
        for rank in ranks:
            if rank == ranks[0]:
                iterate = self.objective.with_link(*self.objective.spectrum(rank, rng))
                plan = Plan(step, (rank,), iterate.squared_errors(self.held))
            plan, iterate = self._settle(plan, iterate, rank, rng)
            yield plan
            if not plan.converged:
                return

    def _settle(
        self, plan: Plan, iterate: Iterate, rank: int, rng: np.random.Generator
    ) -> tuple[Plan, Iterate]:
        """Iterate at one rank until progress stalls, and go back to where it was best."""
        ranks, history = plan.ranks, [(np.inf, np.inf)] * _WINDOW
        steps = self.objective.descend(iterate, plan.step, rank, rng)
        for new in islice(steps, self.max_iter - len(ranks)):
            ranks += (rank,)
            report("fitting", len(ranks))
            tried = Plan(plan.step, ranks, new.squared_errors(self.held))
            if tried.error < plan.error or iterate.rank < rank:
                plan, iterate = tried, new
            training, validation = history[-_WINDOW]
            stalled = training - new.error < _WINDOW * self.tol * max(new.error, _SMALL_ERROR)
            overfit = len(ranks) - len(plan.ranks) >= _PATIENCE and tried.error >= validation
            if stalled or overfit:
                return plan, iterate
            history.append((new.error, tried.error))
        return plan._replace(converged=False), iterate
