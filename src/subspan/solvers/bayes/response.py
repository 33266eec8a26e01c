"""A link inside the default model: how values become the targets of a linear fit, and back.

A value is ``g(x + e) + f``, where ``x`` is the low-rank entry, ``e`` is noise before the link and
``f`` is noise after it. With noise before the link alone, the target is simply ``g^-1(y)``.
Otherwise the link is linearised about the present ``x``, as in a Gauss-Newton step: the target is
``x + (y - g(x)) / g'``, and its weight ``g'^2 / (after + before g'^2)``.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy.special import ndtri

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.factors import Factors
from subspan.links import Link

# For an index of variance 1: close together where most cells are, and out to 10 on either side.
KNOTS = np.sinh(np.linspace(-3, 3, 65))

_FAR = 1e4
_NORMALS = ndtri((np.arange(21) + 0.5) / 21)
_LONGEST_STEP = 2.0  # In the index, for a cell of full weight.
_BISECTIONS = 14

Values = TypeVar("Values", Cells, CompressedRows)


def extended(values: Array) -> Link:
    """The link with these values at ``KNOTS``, which goes on straight beyond them."""
    steps = _FAR / (KNOTS[1] - KNOTS[0])
    first, last = values[..., :1], values[..., -1:]
    below, above = (
        first - steps * (values[..., 1:2] - first),
        last + steps * (last - values[..., -2:-1]),
    )
    knots = np.concatenate([[KNOTS[0] - _FAR], KNOTS, [KNOTS[-1] + _FAR]])
    return Link(knots, np.concatenate([below, values, above], axis=-1))


def blurred(link: Link, deviation: Array | float) -> tuple[Link, Array]:
    """The link's mean and slope under Gaussian noise in the index, of one size or one each."""
    spread = np.reshape(deviation, (-1, 1, 1))
    columns = np.arange(len(np.atleast_2d(link.values)))[:, None, None]
    values = link(link.knots[:, None] + spread * _NORMALS, columns)
    slopes = values @ _NORMALS / (_NORMALS @ _NORMALS * spread[..., 0])
    shape = link.values.shape
    return Link(link.knots, values.mean(axis=-1).reshape(shape)), slopes.reshape(shape)


@dataclass(frozen=True)
class Response:
    """The link, and the noise on either side of it as multiples of the model's noise variance.

    Tables by column end with the average column. ``slopes`` is None unless the link is linearised.
    """

    link: Link
    slopes: Array | None
    before: float
    after: Array

    @property
    def is_linearised(self) -> bool:
        return self.slopes is not None

    def targets(self, cells: Values, index: Array | None = None) -> Values:
        """The cells as the linear model sees them, linearised at ``index`` or at a first guess."""
        columns = cells.columns if isinstance(cells, Cells) else cells.indices
        if self.slopes is None:
            exact = self.link.inverse(cells.values, columns)
            return replace(cells, values=np.clip(exact, KNOTS[0], _FAR))
        if index is None:
            index = np.clip(self.link.inverse(cells.values, columns), -2, 2)
        place = self.link.locate(index)
        fitted, slopes = (
            self.link.read(t, place, columns) for t in (self.link.values, self.slopes)
        )
        roots = slopes / np.sqrt(self.after[columns] + self.before * slopes**2)
        longest = _LONGEST_STEP / np.minimum(roots, 1)
        steps = np.clip((cells.values - fitted) / slopes, -longest, longest)
        return replace(cells, values=index + steps, roots=roots)

    def stretch(self) -> Array:
        """For each column, the typical variance that a unit of noise gives its values."""
        slopes = blurred(self.link, 0.1)[1]
        columns = np.arange(self.after.size)[:, None]
        typical = self.link.read(slopes, self.link.locate(_NORMALS), columns)
        return np.asarray(self.after + self.before * np.square(typical).mean(axis=-1))


def linearised(response: Response, factors: Factors, units: Array | None, cells: Cells) -> Cells:
    """The targets about the entries of ``factors``, in each column's ``units`` if there are any."""
    index = factors.at(cells.rows, cells.columns)
    if units is not None:
        index = (index - units[0][cells.columns]) / units[1][cells.columns]
    return response.targets(cells, index)


@dataclass(frozen=True)
class Uncertain:
    """Cells with their low-rank index, its variance, and the model's noise variance."""

    columns: Array
    index: Array
    doubt: Array
    noise: Array
    response: Response | None

    def bound(self, multiple: Array | float) -> Array:
        """The value so many standard deviations above each centre, or below if negative."""
        if (response := self.response) is None:
            return np.asarray(self.index + multiple * np.sqrt(self.doubt + self.noise))
        centre = response.link(self.index, self.columns)
        spread = np.sqrt(self.doubt + response.before * self.noise)
        through = response.link(self.index + multiple * spread, self.columns) - centre
        beyond = multiple * np.sqrt(response.after[self.columns] * self.noise)
        return np.asarray(centre + np.sign(multiple) * np.hypot(through, beyond))

    def mean_link(self, noise: Array) -> Link | None:
        """The mean value at each index, for cells like these in columns with this noise."""
        if self.response is None:
            return None
        if self.response.after.any():  # Such a link is learnt as a mean.
            return self.response.link
        variances = np.append(noise, noise.mean())
        variances *= np.median((self.doubt + self.noise) / noise[self.columns])
        link = self.response.link
        return blurred(link, np.sqrt(np.median(variances) if link.is_shared else variances))[0]

    def scores(self, values: Array) -> Array:
        """The multiple at which each cell's bound reaches its value."""
        if self.response is None:
            return np.asarray((values - self.index) / np.sqrt(self.doubt + self.noise))
        low, high = np.full((2, values.size), [[-6.0], [6.0]])  # On the scale of arcsinh.
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            short = self.bound(np.sinh(middle)) < values
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.asarray(np.sinh(middle))
