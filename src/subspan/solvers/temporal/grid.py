"""Rows placed on an even grid of times, whose other nodes are gaps."""

from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array

LEAD = 32  # Nodes before the first row, in which the dynamics reach their usual spread.
_LONGEST_BREAK = 8  # In nodes. In a longer break, each node stands for several steps.
_MOST_NODES_PER_ROW = 3.0


def choose_step(elapsed: Array) -> float:
    """The usual spacing of sorted times, or a finer one if many are closer than that."""
    spacings = np.diff(elapsed)
    spacings = spacings[spacings > 0]
    for step in np.quantile(spacings, [0.1, 0.25], method="lower"):
        finer = step < 0.7 * np.median(spacings)
        if finer and _spans(spacings, step)[1].mean() <= _MOST_NODES_PER_ROW:
            return float(step)
    return float(np.median(spacings))


def _spans(spacings: Array, step: float) -> tuple[Array, Array]:
    """Each spacing in steps, and in nodes. Rows at one time are half a step apart."""
    steps = np.maximum(spacings / step, 0.5)
    return steps, np.clip(np.round(steps), 1, _LONGEST_BREAK).astype(np.intp)


class Grid(NamedTuple):
    """The node of each row, and for each node one over the number of steps that it stands for."""

    nodes: Array
    weights: Array

    @classmethod
    def of(cls, elapsed: Array, step: float) -> Self:
        steps, counts = _spans(np.diff(elapsed), step)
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
    return np.asarray((1 - share) * series[:, below] + share * series[:, above])


def bridge(series: Array, times: Array | None = None, blank: float = 0) -> Array:
    """Series with their NaN filled by straight lines, or by ``blank`` if there is nothing else."""
    filled = np.full_like(series, blank)
    times = np.arange(series.shape[1]) if times is None else times
    for line, values, known in zip(filled, series, ~np.isnan(series), strict=True):
        if known.any():
            line[:] = np.interp(times, times[known], values[known])
    return filled
