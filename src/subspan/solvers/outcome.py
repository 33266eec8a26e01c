"""What every completion solver gets, and what it returns."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import Pattern
from subspan.linalg.factors import Factors
from subspan.linalg.shards import AnyCells
from subspan.linalg.threads import Threads
from subspan.links import Link

Held_co = TypeVar("Held_co", bound=AnyCells, covariant=True)
State = TypeVar("State")


class ProblemOf(NamedTuple, Generic[Held_co]):
    """Standardised cells to fit. A ``rank`` of None is the solver's to choose.

    ``units`` holds each column's centre and scale, or is None if they all have the same.
    """

    cells: Held_co
    units: Array | None
    rank: int | None
    rng: np.random.Generator
    threads: Threads


Problem: TypeAlias = ProblemOf[Cells]
AnyProblem: TypeAlias = ProblemOf[AnyCells]


class Checkpoints(Protocol):
    """Where a solver keeps its state now and then, so that it can go on after being stopped."""

    def resume(self, start: Callable[[], State]) -> State:
        """The last state that was kept, or else a new one."""

    def keep(self, state: object) -> None:
        """Offer the present state."""


class Stepwise(Protocol):
    """A fit whose whole state is in its attributes."""

    def step(self) -> bool:
        """Do a little more, and say whether that was the last."""


Fit = TypeVar("Fit", bound=Stepwise)


def run_to_end(start: Callable[[], Fit], checkpoints: Checkpoints | None) -> Fit:
    fit = start() if checkpoints is None else checkpoints.resume(start)
    while not fit.step():
        if checkpoints is not None:
            checkpoints.keep(fit)
    return fit


class Solution(Protocol):
    """What a solver leaves behind, in its own positions and units."""

    @property
    def factors(self) -> Factors:
        """The matrix, with the average training row and column appended."""

    @property
    def link(self) -> Link | None:
        """What takes the entries of ``factors`` to the values, if they are not the values."""

    @property
    def pattern(self) -> Pattern:
        """The cells that were observed."""

    @property
    def column_noise(self) -> Array:
        """The noise variance of each column."""

    def fold_in(self, cells: Cells, threads: Threads) -> Self:
        """The same columns under other rows."""


class Outcome(NamedTuple):
    """What a solver reports. ``rank`` counts the components that stand out from the noise."""

    solution: Solution
    rank: int
    n_iter: int
    converged: bool
