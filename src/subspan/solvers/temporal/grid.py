"""Rows placed on an even grid of times, whose other nodes are gaps."""

from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array

LEAD = 32  # Nodes before the first row, in which the dynamics reach their usual spread.
_SHORT_BREAK, _LONG_BREAK = 8, 96  # In nodes. Beyond these, a node stands for several steps.
_RECURRING = 10
_MOST_NODES_PER_ROW = 3.0
_SPARE_NODES = 5000


class Spacing(NamedTuple):
    """The seconds between nodes, and the steps in the longest break that is routine, as nights are.

    The dynamics learn routine breaks along with the rest, so those need few nodes.
    """

    step: float
    routine: float

    @classmethod
    def of(cls, elapsed: Array) -> Self:
        """The usual spacing of sorted times, or a finer one if many are closer than that."""
        spacings = np.diff(elapsed)
        spacings = spacings[spacings > 0]
        step = float(np.median(spacings))
        for finer in np.quantile(spacings, [0.1, 0.25], method="lower"):
            nodes = np.clip(np.round(spacings / finer), 1, _SHORT_BREAK)
            if finer < 0.7 * step and nodes.mean() <= _MOST_NODES_PER_ROW:
                step = float(finer)
                break
        breaks = spacings[spacings > _SHORT_BREAK * step] / step
        return cls(step, float(1.5 * np.median(breaks)) if breaks.size >= _RECURRING else 0.0)

    def isolated(self, elapsed: Array) -> Array:
        """The rows that have a break on both sides."""
        is_break = np.diff(elapsed, prepend=-np.inf, append=np.inf) > 1.5 * _SHORT_BREAK * self.step
        return np.asarray(is_break[:-1] & is_break[1:])


class Grid(NamedTuple):
    """The node of each row, and for each node one over the number of steps that it stands for."""

    nodes: Array
    weights: Array

    @classmethod
    def of(cls, elapsed: Array, spacing: Spacing) -> Self:
        steps = np.maximum(np.diff(elapsed) / spacing.step, 0.5)  # Even between rows at one time.
        is_rare = steps > max(spacing.routine, _SHORT_BREAK)
        most = np.clip(
            (steps.size + _SPARE_NODES) // max(is_rare.sum(), 1), _SHORT_BREAK, _LONG_BREAK
        )
        counts = np.clip(np.round(steps), 1, np.where(is_rare, most, _SHORT_BREAK)).astype(np.intp)
        weights = np.concatenate([[0.05], np.ones(LEAD), np.repeat(counts / steps, counts)])
        return cls(LEAD + np.append(0, counts.cumsum()), np.maximum(weights, 0.01))

    def spread(self, values: Array, blank: float) -> Array:
        """Series on the rows, as series on the nodes."""
        series = np.full((len(values), self.weights.size), blank, values.dtype)
        series[:, self.nodes] = values
        return series


def resample(series: Array, known: Array, wanted: Array) -> Array:
    """Series at increasing times, interpolated at others."""
    place = np.interp(wanted, known, np.arange(known.size))
    below = place.astype(np.intp)
    above, share = np.minimum(below + 1, known.size - 1), (place - below).astype(series.dtype)
    if not share.any():
        return series.take(below, axis=1)
    return np.asarray((1 - share) * series.take(below, axis=1) + share * series.take(above, axis=1))


def bridge(series: Array, times: Array | None = None, blank: float = 0) -> Array:
    """Series with their NaN filled by straight lines, or by ``blank`` if there is nothing else."""
    filled = np.full_like(series, blank)
    times = np.arange(series.shape[1]) if times is None else times
    for line, values, known in zip(filled, series, ~np.isnan(series), strict=True):
        if known.any():
            line[:] = np.interp(times, times[known], values[known])
    return filled
