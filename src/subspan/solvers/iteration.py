"""The one stopping rule and the one result. A method is a generator of its steps."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from subspan._typing import Array
from subspan.progress import report

State = TypeVar("State")


class Step(NamedTuple, Generic[State]):
    """An iterate. ``residual`` is the method's measure, free of units, of the work left to do."""

    solution: State
    objective: float
    residual: float


@dataclass(frozen=True)
class Result(Generic[State]):
    """The last iterate, and for each step its objective, its residual and the seconds so far."""

    solution: State
    objectives: Array
    residuals: Array
    seconds: Array
    converged: bool

    @property
    def n_iter(self) -> int:
        return self.objectives.size

    @property
    def objective(self) -> float:
        return float(self.objectives[-1])

    @property
    def residual(self) -> float:
        return float(self.residuals[-1])


@dataclass(frozen=True)
class Stop:
    """Stop once a step's residual is at most ``tol``, or after ``max_iter`` steps."""

    tol: float
    max_iter: int

    def run(self, steps: Iterable[Step[State]], stage: str = "fitting") -> Result[State]:
        """Take at least one step, and tell any listener to ``progress`` of each."""
        history, start = [], time.perf_counter()
        for count, step in enumerate(steps, 1):
            history.append((step.objective, step.residual, time.perf_counter() - start))
            report(stage, count)
            if step.residual <= self.tol or count >= self.max_iter:
                break
        objectives, residuals, seconds = np.array(history).T
        return Result(
            step.solution, objectives, residuals, seconds, bool(step.residual <= self.tol)
        )
