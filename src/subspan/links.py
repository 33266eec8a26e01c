"""Monotone links: the maps from a linear index to the values that are seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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
            return np.asarray(np.interp(z, self.knots, self.values))
        below, share = self.locate(z)
        return np.asarray(
            (1 - share) * self.values[columns, below] + share * self.values[columns, below + 1]
        )

    def locate(self, z: Any) -> tuple[Array, Array]:
        """The knot below each point, and the share of the way to the next."""
        place = np.interp(z, self.knots, np.arange(self.knots.size))
        below = np.minimum(place.astype(np.intp), self.knots.size - 2)
        return below, place - below
