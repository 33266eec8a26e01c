"""Standardised cells as a task on which a plain low-rank fit with equal noise does well."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.compressed import count_cells
from subspan.linalg.factors import Factors
from subspan.solvers.alternating import RidgeSolution, alternate
from subspan.solvers.limits import FIRST_RANK
from subspan.solvers.outcome import Problem
from subspan.solvers.published.task import Task

_FEW_CELLS = 50  # With fewer, a pilot fit says nothing.
_NOISY = 0.1  # The share of what offsets leave that must be noise, for them to be taken out first.
_LEAST_LEVEL = 0.05


class Prepared(NamedTuple):
    """The task's values are the problem's, less any ``offsets``, times the roots of ``levels``."""

    task: Task
    offsets: Factors | None
    levels: Array


def prepare(problem: Problem, standardized: bool) -> Prepared:
    """Standardised columns get free centres, with two refinements from a rough pilot fit.

    Scaling a table's columns to equal spread makes their noise unequal, so they are rescaled to
    even it out. And free centres would follow the noise in a list's rare columns, so noisy lists
    such as ratings lose shrunken row and column offsets instead.
    """
    cells, units, _, rng, threads = problem
    task, levels = Task(cells, rng, threads, centred=standardized), np.ones(cells.shape[1])
    if not standardized or len(cells) < _FEW_CELLS:
        return Prepared(task, None, levels)
    rank = min(FIRST_RANK, min(cells.shape) - 1)
    if units is not None:
        levels = np.maximum(_pilot(problem, rank).levels, _LEAST_LEVEL)
        evened = replace(cells, values=cells.values * np.sqrt(levels)[cells.columns])
        return Prepared(replace(task, cells=evened), None, levels)

    base = _pilot(problem, 0)
    has_rare = np.mean(1 / count_cells(cells.columns, cells.shape[1])) > 0.1
    if (has_rare or base.noise_variance < 0.95) and (
        _pilot(problem, rank).noise_variance > _NOISY * base.noise_variance
    ):
        offsets = Factors(base.factors.left[:-1], base.factors.right[:-1])
        rest = replace(cells, values=cells.values - offsets.at(cells.rows, cells.columns))
        return Prepared(Task(rest, rng, threads), offsets, levels)
    return Prepared(task, None, levels)


def _pilot(problem: Problem, rank: int) -> RidgeSolution:
    solution = alternate(problem._replace(rank=rank), alpha=None, tol=0.01, max_iter=12).solution
    assert isinstance(solution, RidgeSolution)
    return solution
