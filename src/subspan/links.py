"""Monotone links: the maps from a linear index to the values that are seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subspan._kernels.interpolate import interpolate
from subspan._kernels.jit import plain
from subspan._typing import Array


@dataclass(frozen=True)
class Link:
    """A non-decreasing function, linear between its ``knots`` and constant beyond them.

    ``values`` has an entry per knot, or a row of those for each column of a matrix.

    >>> Link(np.array([0.0, 2.0]), np.array([1.0, 5.0]))([-1, 0.5, 9])
    array([1., 2., 5.])
    """

    knots: Array
    values: Array

    @property
    def is_shared(self) -> bool:
        return self.values.ndim == 1

    def __call__(self, z: Any, columns: Any = None) -> Array:
        """The values at ``z``. Unless the link is shared, ``columns`` broadcasts against ``z``."""
        if self.is_shared:
            return _interpolate(z, self.knots, self.values)
        return self.read(self.values, self.locate(z), columns)

    def locate(self, z: Any) -> tuple[Array, Array]:
        """The knot below each point, and the share of the way to the next."""
        place = np.interp(z, self.knots, np.arange(self.knots.size))
        below = np.clip(np.nan_to_num(place).astype(np.intp), 0, self.knots.size - 2)
        return below, place - below

    def read(self, table: Array, located: tuple[Array, Array], columns: Any) -> Array:
        """Interpolate a table that is shaped like ``values``."""
        below, share = located
        at = self._starts(columns) + below
        return np.asarray((1 - share) * table.take(at) + share * table.take(at + 1))

    def inverse(self, y: Array, columns: Any = None) -> Array:
        """A point at which the link gives ``y``, or comes nearest to it."""
        starts, below = self._starts(columns), np.zeros(y.shape, np.intp)
        for step in 2 ** np.arange(self.knots.size.bit_length())[::-1]:
            ahead = np.minimum(below + step, self.knots.size - 2)
            below = np.where(self.values.take(starts + ahead) <= y, ahead, below)
        low, high = self.values.take(starts + below), self.values.take(starts + below + 1)
        share = np.clip(y - low, 0, high - low) / np.maximum(high - low, np.finfo(float).tiny)
        return np.asarray(self.knots[below] + share * np.diff(self.knots)[below])

    def _starts(self, columns: Any) -> Any:
        return 0 if self.is_shared else np.asarray(columns, np.intp) * self.knots.size


def _interpolate(z: Any, knots: Array, values: Array) -> Array:
    """``np.interp``, but several times faster for many points."""
    sound = knots.shape == values.shape and (np.diff(knots) >= 0).all()
    if np.size(z) < 1000 or not sound or not 1e-290 < knots[-1] - knots[0] < 1e290:
        return np.asarray(np.interp(z, knots, values))
    out = np.empty(np.shape(z))
    interpolate(plain(z, float).ravel(), plain(knots, float), plain(values, float), out.ravel())
    return out
