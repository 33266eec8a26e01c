"""A chain that learns its link as it goes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy.special import ndtri

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.factors import Factors
from subspan.linalg.shards import AnyCells
from subspan.linalg.threads import Threads
from subspan.links import Link
from subspan.solvers.bayes.chain import Chain, Side
from subspan.solvers.bayes.curves import as_link, find_levels, fit_curves, standardised, with_tails
from subspan.solvers.bayes.response import Response, blurred, linearised

LEARNING_SWEEPS = 22

_WARM_UP = 4  # Sweeps on normal scores, before there is an index to learn a link from.
_BLUR = 4.0  # Times the median stray of a draw. A sharper link would chase the draw's own errors.
_LEAST_SLOPE = 0.03  # So that a cell on a plateau can still be pulled off it.
_SHARES_BEFORE = np.array([0.001, 0.01, 0.1, 0.3, 0.6, 0.9, 0.99])
_MOST_BEFORE_STEPS = 0.3  # The errors at a step look like noise before the link, and are not.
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

    def apply(self, curves: Array, values: Array, columns: Array) -> Array:
        """Standardised values after curves that act on the link's scale."""
        link = as_link(curves, self.shared)
        if self.units is None:
            return link(values, columns)
        centres, scales = np.column_stack([self.units, [0, 1]])[:, columns]
        return np.asarray((link(centres + scales * values) - centres) / scales)

    def response(self, link: Link, slopes: Array, before: float, after: Array) -> Response:
        """From the link's scale to that of the standardised values."""
        if self.units is None:
            return Response(link, slopes, before, after)
        centres, scales = np.column_stack([self.units, [0, 1]])[:, :, None]
        own = Link(link.knots, (link.values - centres) / scales)
        return Response(own, slopes / scales, before, after / scales[:, 0] ** 2)


class LinkedChain(Chain):
    """``readings`` are the cells as observed, and ``cells`` their targets under the response.

    The link is learnt from an even sample of the readings.

    Linearising at a draw is no exact sampler, and a long run of it can drift. So it happens only
    within ``learn``; afterwards this is an ordinary chain on the last targets.
    """

    def __init__(
        self, readings: AnyCells, sharing: Sharing, rng: np.random.Generator, threads: Threads
    ) -> None:
        self.readings, self.sharing = readings, sharing
        self._sweeps, self._stray, self._understatement = 0, 1.0, 1.0
        size = _MOST_PAIRS if sharing.shared else max(_MOST_PAIRS, 500 * readings.shape[1])
        self._sample = readings[:: 1 + len(readings) // size]
        values = sharing.values(self._sample)
        self._stepped = find_levels(values) is not None
        scores = _NormalScores.fit(self._sample, sharing)
        super().__init__(readings.mapped(scores.of), rng, threads)

    def learn(self, sweep: Callable[[], None]) -> None:
        """Sweep with the link moving. A spare component would take over part of its work."""
        self.sharp = True
        for done in range(LEARNING_SWEEPS):
            self.overrelaxed = done > LEARNING_SWEEPS / 2
            if self._sweeps >= _WARM_UP:
                self._linearise(self.state(), learn=done < 3 * _WARM_UP or done % 2 == 1)
            sweep()
            self._sweeps += 1
            some = self._sample[:: 1 + len(self._sample) // 2000]
            drawn, mean = (f.at(some.rows, some.columns) for f in (self.state(), self.estimate()))
            self._stray = float(np.median(np.abs(drawn - mean))) + 1e-4
        self._linearise(self.estimate(), learn=False)

    def _linearise(self, factors: Factors, learn: bool) -> None:
        sample, units = self._sample, None
        index = factors.at(sample.rows, sample.columns)
        if learn or self.response is None:
            # The link could trade scale with the index without end, so that is standardised.
            index, centres, scales = standardised(index, *self.sharing.groups(sample))
            units = np.broadcast_to([centres, scales], (2, sample.shape[1]))
            self.response = self._learn(index, float(np.median(scales)))
        targets = self.cells = self.response.targets(sample, index)
        if len(sample) < len(self.readings) or not isinstance(self.readings, Cells):
            self.cells = self.readings.mapped(partial(linearised, self.response, factors, units))
        weights = np.square(cast(Array, targets.roots))
        squares = weights * np.square(targets.values - index) + 1e-30
        self._understatement = max(np.average(squares, weights=weights) / squares.mean(), 1)
        dtype = self.rows.factors.dtype.type
        self.rows.cells, self.columns.cells = self.cells.both_ways(dtype, self.threads)
        # The linearisation is a little biased, which would grow one side at the other's cost.
        for side, turn in zip(
            (self.rows, self.columns), self.state().balancing_turns(), strict=True
        ):
            side.factors, side.prior = side.factors @ turn.astype(dtype), side.prior.turned(turn)

    def _draw_noise(self, side: Side, other: Side, misfits: Array, settled: bool) -> None:
        """Cells on an exact plateau fit perfectly, so the noise is judged by those that count."""
        super()._draw_noise(side, other, misfits * self._understatement, settled)

    def _learn(self, index: Array, scale: float) -> Response:
        """The curve through the pairs, and the split of the noise that best explains the rest."""
        cells, m = self._sample, self.cells.shape[1]
        values, (groups, n_groups) = self.sharing.values(cells), self.sharing.groups(cells)
        weights = self.rows.levels[cells.rows] * self.columns.levels[cells.columns]
        if (old := self.response) is not None and old.slopes is not None:
            slopes = old.link.read(old.slopes, old.link.locate(index), cells.columns)
            weights /= old.after[cells.columns] + old.before * slopes**2
            if self.sharing.units is not None:
                weights /= self.sharing.units[1][cells.columns] ** 2
        curves = fit_curves(index, values, weights, groups, n_groups).values
        curves = with_tails(curves, index, values, groups)
        link, slopes = blurred(as_link(curves, self.sharing.shared), _BLUR * self._stray / scale)
        slopes, place = np.maximum(slopes, _LEAST_SLOPE), link.locate(index)

        squares = np.square(values - link.read(link.values, place, cells.columns)) + 1e-12
        steepness = np.square(link.read(slopes, place, cells.columns))
        shares = _SHARES_BEFORE[(_MOST_BEFORE_STEPS if self._stepped else 1) >= _SHARES_BEFORE]
        shapes = 1 - shares[:, None] + shares[:, None] * steepness
        counts = np.bincount(groups, minlength=n_groups)
        deviances = [
            np.log(shape).sum()
            + counts @ np.log(np.bincount(groups, squares / shape, n_groups) + 1e-300)
            for shape in shapes
        ]
        best = np.argmin(deviances)
        share, mean_weight = shares[best], np.mean(steepness / shapes[best])
        after = np.full(m + 1, (1 - share) * mean_weight)
        return self.sharing.response(link, slopes, float(share * mean_weight), after)


class _NormalScores(NamedTuple):
    """The Gaussian quantile of each value's rank in its group, standardised. Ties share a rank.

    All groups share one table, whose keys are the values with their groups set far apart.
    """

    sharing: Sharing
    spacing: float
    keys: Array
    scores: Array

    @classmethod
    def fit(cls, cells: Cells, sharing: Sharing) -> "_NormalScores":
        values, (groups, n_groups) = sharing.values(cells), sharing.groups(cells)
        spacing = 100 * float(np.ptp(values)) + 1
        keys, first, ties = np.unique(
            values + spacing * groups, return_index=True, return_counts=True
        )
        counts, owners = np.bincount(groups, minlength=n_groups), np.repeat(groups[first], ties)
        starts = np.cumsum(counts) - counts
        shares = (np.arange(values.size) - starts[owners] + 0.5) / counts[owners]
        places = np.cumsum(ties) - ties
        scores = np.repeat(np.add.reduceat(ndtri(shares), places) / ties, ties)
        return cls(sharing, spacing, keys, standardised(scores, owners, n_groups)[0][places])

    def of(self, cells: Cells) -> Cells:
        keys = self.sharing.values(cells) + self.spacing * self.sharing.groups(cells)[0]
        return replace(cells, values=np.interp(keys, self.keys, self.scores))
