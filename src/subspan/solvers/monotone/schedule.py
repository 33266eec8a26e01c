"""A whole fit: hold cells out, find the best plan, and follow it on all cells."""

from functools import partial
from itertools import islice

import numpy as np

from subspan.linalg.cells import Cells
from subspan.progress import report
from subspan.solvers.limits import LARGEST_RANK
from subspan.solvers.monotone.iteration import Iterate, Loss, Objective
from subspan.solvers.monotone.planning import Plan, Planner
from subspan.solvers.monotone.solution import MonotoneSolution
from subspan.solvers.outcome import Outcome, Problem

_STEPS = 1.0, 4.0  # Smaller ones are reached by halving.


def complete_monotone(
    problem: Problem,
    *,
    loss: Loss,
    step: float | None,
    lipschitz: float,
    validation_fraction: float,
    tol: float,
    max_iter: int,
) -> Outcome:
    """Fit a low-rank matrix and a link. A rank or step of None is chosen on validation cells.

    With no cells held out, the training cells judge the plans.
    """
    cells, rank, rng = problem.cells, problem.rank, problem.rng
    objective = Objective(cells.by_row(), loss, lipschitz)
    if not len(cells):
        nothing = objective.with_link(*objective.spectrum(0, rng))
        return Outcome(MonotoneSolution.of(objective, nothing, 0), 0, 0, True)
    shown, held = _hold_out(cells, validation_fraction, rng)
    trial = Objective(shown.by_row(), loss, lipschitz)
    planner = Planner(trial, held if len(held) else cells, tol, max_iter)
    ranks = range(min(*cells.shape, LARGEST_RANK) + 1) if rank is None else range(rank, rank + 1)
    steps = (_STEPS[:1] if max_iter == 1 else _STEPS) if step is None else (step,)
    seed = rng.integers(2**63)
    tasks = [partial(planner.plan, ranks, each, np.random.default_rng(seed)) for each in steps]
    plan = min(problem.threads.run(tasks), key=lambda plan: plan.error)

    last = _follow(plan, objective, np.random.default_rng(seed))
    solution = MonotoneSolution.of(objective, last, plan.error**2 if len(held) else 1)
    return Outcome(solution, last.rank, plan.length, plan.converged)


def _hold_out(cells: Cells, share: float, rng: np.random.Generator) -> tuple[Cells, Cells]:
    """Split by a hash of position: repeats stay together, and one more cell moves no others."""
    rows, columns = (rng.integers(2**64, size=size, dtype=np.uint64) for size in cells.shape)
    count = int(share * len(cells))
    hashes = rows[cells.rows] * columns[cells.columns]
    return cells.split(np.sort(np.argpartition(hashes, count)[:count]))


def _follow(plan: Plan, objective: Objective, rng: np.random.Generator) -> Iterate:
    iterate, done = objective.with_link(*objective.spectrum(plan.rank, rng)), 1
    for rank, count in plan.stages:
        for new in islice(objective.descend(iterate, plan.step, rank, rng), count):
            iterate, done = new, done + 1
            report("refitting", done, plan.length)
    return iterate
