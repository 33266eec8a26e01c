"""The iterations of monotone matrix completion (Ganti, Balzano and Willett, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.factored import Factored
from subspan.linalg.factors import Factors
from subspan.linalg.svd import partial_svd
from subspan.links import Link
from subspan.solvers.isotonic import binned_link, extended, isotonic_link, slope

Loss = Literal["calibrated", "squared"]

_BINS = 4096  # With many more cells than this, the link is fitted to the means of narrow bins.
_SLOPE_WINDOW = 0.05  # In standard deviations of the index.
_FIRST_SVD_SWEEPS = 12
_TOLERATED_RISE = 1e-3  # The calibrated loss is not the error, so their minima differ a little.
_OVERSHOOT = 0.5  # The uphill slope allowed after a step, as a share of the downhill one before.
_LEAST_STEP = 1e-4


@dataclass(frozen=True)
class Iterate:
    """``Z = left @ right.T`` and the link, with ``Z`` and ``link(Z) - Y`` on the observed cells."""

    left: Array
    right: Array
    link: Link
    index: Array
    residuals: Array

    @property
    def rank(self) -> int:
        return int(self.left.shape[1])

    @cached_property
    def error(self) -> float:
        return float(np.sqrt(self.residuals @ self.residuals / max(self.residuals.size, 1)))

    def squared_errors(self, cells: Cells) -> Array:
        index = factored(self.left, self.right).at(cells.rows, cells.columns)
        return np.asarray(np.square(extended(self.link)(index) - cells.values))


def factored(left: Array, right: Array) -> Factors:
    """``left @ right.T``, with no offsets."""
    return Factors(*(np.column_stack([side, np.zeros(len(side))]) for side in (left, right)))


@dataclass(frozen=True)
class Objective:
    """The observed cells ``Y``, the loss, and the largest slope of the link."""

    cells: CompressedRows
    loss: Loss
    lipschitz: float

    @cached_property
    def density(self) -> float:
        return max(self.cells.values.size, 1) / (self.cells.n_rows * self.cells.n_columns)

    def spectrum(self, rank: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Factors of ``P_r(Y / density)``, where the first iteration goes whatever its step."""
        if not rank:
            return np.empty((self.cells.n_rows, 0)), np.empty((self.cells.n_columns, 0))
        scaled = self.cells.matrix(self.cells.values / self.density)
        left, values, right = partial_svd(scaled, rank, rng, _FIRST_SVD_SWEEPS)
        return left * values, right

    def with_link(self, left: Array, right: Array) -> Iterate:
        """The given ``Z`` under the link that suits it best."""
        index, values = Factored(left, right).at(self.cells), self.cells.values
        if not index.size:
            link = Link(np.zeros(1), np.zeros(1))
        elif index.size > 4 * _BINS:
            link = binned_link(index, values, self.lipschitz, _BINS)
        else:
            link = isotonic_link(index, values, self.lipschitz)
        return Iterate(left, right, link, index, link(index) - values)

    def descend(
        self, old: Iterate, step: float, rank: int, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """Iterates without end: a step of ``step / density``, a projection, and a new link.

        A step that raises the error is halved and taken again. So is one above 1 that goes far past
        the lowest point on its way, or the fit would swing about at the edge of stability.
        """
        while True:
            gain: Array | float = 1 / self.lipschitz
            if self.loss == "squared":
                gain = slope(old.link, old.index, _SLOPE_WINDOW * old.index.std()) * gain**2
            while True:
                change = self.cells.matrix(-step / self.density * gain * old.residuals)
                moved = Factored(old.left, old.right) + change
                left, values, right = partial_svd(moved, rank, rng, 1, near=(old.left, old.right))
                new = self.with_link(left * values, right)
                move = gain * (new.index - old.index)
                steady = step <= 1 or move @ new.residuals <= _OVERSHOOT * abs(move @ old.residuals)
                lower = new.error <= (1 + _TOLERATED_RISE) * old.error
                if (steady and lower) or step < _LEAST_STEP:
                    break
                step /= 2
            yield (old := new)
