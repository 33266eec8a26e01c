"""Monotone matrix completion: plan on validation cells, then follow the plan on all cells."""

from subspan.solvers.monotone.iteration import Loss
from subspan.solvers.monotone.schedule import complete_monotone
from subspan.solvers.monotone.solution import MonotoneSolution

__all__ = ["Loss", "MonotoneSolution", "complete_monotone"]
