"""What every completion solver gets, and what it returns."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import Pattern
from subspan.linalg.factors import Factors
from subspan.linalg.threads import Threads
from subspan.links import Link


class Problem(NamedTuple):
    """Standardised cells to fit. A ``rank`` of None is the solver's to choose.

    ``units`` holds each column's centre and scale, or is None if they all have the same.
    """

    cells: Cells
    units: Array | None
    rank: int | None
    rng: np.random.Generator
    threads: Threads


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
