"""A chain that learns its link as it goes, and linearises the cells afresh before each sweep."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.threads import Threads
from subspan.links import Link
from subspan.solvers.bayes.chain import Chain
from subspan.solvers.bayes.curves import as_link, fit_curves, standardised
from subspan.solvers.bayes.response import Response, blurred

_WARM_UP = 4  # Sweeps on normal scores, before there is an index to learn a link from.
_BLUR = 4.0  # Times the median stray of a draw. A sharper link would chase the draw's own errors.
_LEAST_SLOPE = 0.03  # So that a cell on a plateau can still be pulled off it.
_SHARES_BEFORE = np.array([0.001, 0.01, 0.1, 0.3, 0.6, 0.9, 0.99])
_MOST_PAIRS = 200_000


class Sharing(NamedTuple):
    """Whether the columns share a link, and the ``units`` that put them on its scale, if any."""

    shared: bool
    units: Array | None = None

    def groups(self, cells: Cells) -> tuple[Array, int]:
        return (0 * cells.columns, 1) if self.shared else (cells.columns, cells.shape[1])

    def values(self, cells: Cells) -> Array:
        if self.units is None:
            return cells.values
        centres, scales = self.units
        return np.asarray(centres[cells.columns] + scales[cells.columns] * cells.values)

    def response(self, link: Link, slopes: Array, before: float, after: Array) -> Response:
        """From the link's scale to that of the standardised values."""
        if self.units is None:
            return Response(link, slopes, before, after)
        centres, scales = np.column_stack([self.units, [0, 1]])[:, :, None]
        own = Link(link.knots, (link.values - centres) / scales)
        return Response(own, slopes / scales, before, after / scales[:, 0] ** 2)


class LinkedChain(Chain):
    """``readings`` are the cells as observed, and ``cells`` their targets under the response."""

    def __init__(
        self, readings: Cells, sharing: Sharing, rng: np.random.Generator, threads: Threads
    ) -> None:
        self.readings, self.sharing = readings, sharing
        self._learning, self._sweeps, self._stray = True, 0, 1.0
        scores = _normal_scores(sharing.values(readings), *sharing.groups(readings))
        super().__init__(replace(readings, values=scores), rng, threads)

    def take_in(self, cells: Cells) -> None:
        self.readings = cells
        super().take_in(cells)

    def fix_link(self) -> None:
        self._learning = False

    def sweep(self) -> None:
        self._sweeps += 1
        if self._sweeps > _WARM_UP:
            due = self._learning and (self._sweeps < 3 * _WARM_UP or self._sweeps % 2)
            self.cells = self._relearn() if due else self.targets(self.readings)
            dtype = self.rows.factors.dtype.type
            # The linearisation is a little biased, which would grow one side at the other's cost.
            turns = self.state().balancing_turns()
            for side, turn in zip((self.rows, self.columns), turns, strict=True):
                side.factors, side.prior = (
                    side.factors @ turn.astype(dtype),
                    side.prior.turned(turn),
                )
            self.rows.cells, self.columns.cells = self.cells.both_ways(dtype, self.threads)
        super().sweep()
        if self._learning:
            some = self.readings[:: 1 + len(self.readings) // 2000]
            drawn, mean = (f.at(some.rows, some.columns) for f in (self.state(), self.estimate()))
            self._stray = float(np.median(np.abs(drawn - mean))) + 1e-4

    def _relearn(self) -> Cells:
        """The link could trade scale with the index without end, so the index is standardised."""
        index = self.state().at(self.readings.rows, self.readings.columns)
        index, _, scales = standardised(index, *self.sharing.groups(self.readings))
        self.response = self._learn(index, float(np.median(scales)))
        return self.response.targets(self.readings, index)

    def _learn(self, index: Array, scale: float) -> Response:
        """The curve through the pairs, and the split of the noise that best explains the rest."""
        some = slice(None, None, 1 + index.size // max(_MOST_PAIRS, 500 * self.cells.shape[1]))
        cells, index, m = self.readings[some], index[some], self.cells.shape[1]
        values, (groups, n_groups) = self.sharing.values(cells), self.sharing.groups(cells)
        weights = self.rows.levels[cells.rows] * self.columns.levels[cells.columns]
        if (old := self.response) is not None and old.slopes is not None:
            slopes = old.link.read(old.slopes, old.link.locate(index), cells.columns)
            weights /= old.after[cells.columns] + old.before * slopes**2
            if self.sharing.units is not None:
                weights /= self.sharing.units[1][cells.columns] ** 2
        curves = fit_curves(index, values, weights, groups, n_groups).values
        link, slopes = blurred(as_link(curves, self.sharing.shared), _BLUR * self._stray / scale)
        slopes, place = np.maximum(slopes, _LEAST_SLOPE), link.locate(index)

        squares = np.square(values - link.read(link.values, place, cells.columns)) + 1e-12
        steepness = np.square(link.read(slopes, place, cells.columns))
        shapes = 1 - _SHARES_BEFORE[:, None] + _SHARES_BEFORE[:, None] * steepness
        counts = np.bincount(groups, minlength=n_groups)
        deviances = [
            np.log(shape).sum()
            + counts @ np.log(np.bincount(groups, squares / shape, n_groups) + 1e-300)
            for shape in shapes
        ]
        best = np.argmin(deviances)
        share, mean_weight = _SHARES_BEFORE[best], np.mean(steepness / shapes[best])
        after = np.full(m + 1, (1 - share) * mean_weight)
        return self.sharing.response(link, slopes, float(share * mean_weight), after)


def _normal_scores(values: Array, groups: Array, n_groups: int) -> Array:
    """The Gaussian quantile of each value's rank in its group, standardised. Ties share a rank."""
    order = np.lexsort((values, groups))
    counts = np.bincount(groups, minlength=n_groups)
    starts = np.cumsum(counts) - counts
    shares = (np.arange(values.size) - starts[groups[order]] + 0.5) / counts[groups[order]]
    tie = np.cumsum(np.append(0, (np.diff(values[order]) != 0) | (np.diff(groups[order]) != 0)))
    scores = np.empty(values.size)
    scores[order] = (np.bincount(tie, ndtri(shares)) / np.bincount(tie))[tie]
    return standardised(scores, groups, n_groups)[0]
