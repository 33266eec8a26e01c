"""Held-out cells that are shaped like a table's own gaps."""

import numpy as np

from subspan._typing import Array

_SINGLE_CELLS = 0.15  # The least share that is held out one cell at a time.
_LONGEST = 0.1  # Of the table's length. A longer outage is copied in part.
_MOST_COPIES = 30
_MOST_OF_A_SERIES = 0.6


def like_gaps(observed: Array, count: int, rng: np.random.Generator) -> Array:
    """A mask of ``count`` observed cells. ``observed`` has a row per series, in order of time.

    Gaps that begin together are one event, and events are copied to other times in their own
    series. So outages keep their lengths, and those of the whole network stay that.
    """
    m, n = observed.shape
    hidden, totals = np.zeros((m, n), bool), observed.sum(axis=1)
    series, starts, stops = _outages(observed)
    lengths = np.minimum(stops - starts, max(int(_LONGEST * n), 1))
    wanted = int((1 - _SINGLE_CELLS) * count)
    for _ in range(_MOST_COPIES if series.size else 0):
        order = np.argsort(rng.permutation(n)[starts], kind="stable")
        order = order[: np.searchsorted(lengths[order].cumsum(), 3 * wanted) + 1]
        sizes, shifts = lengths[order], rng.permutation(n)[starts[order]]
        offsets = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        cells = np.repeat(series[order] * n, sizes) + (np.repeat(shifts, sizes) + offsets) % n
        cells = cells[np.sort(np.unique(cells, return_index=True)[1])]
        cells = cells[(observed & ~hidden).ravel()[cells]][: wanted - hidden.sum()]
        after = hidden.sum(axis=1) + np.bincount(cells // n, minlength=m)
        hidden.ravel()[cells[(after <= _MOST_OF_A_SERIES * totals)[cells // n]]] = True
        if hidden.sum() == wanted:
            break
    rest = np.flatnonzero(observed & ~hidden)
    hidden.ravel()[rng.choice(rest, count - hidden.sum(), replace=False, shuffle=False)] = True
    return hidden


def _outages(observed: Array) -> Array:
    """The series, start and stop of each. Those in which no series reports are listed apart."""
    live, heard = np.flatnonzero(observed.any(axis=1)), np.asarray(observed.any(axis=0))
    (times,), (_, starts, stops) = np.nonzero(heard), _runs(~heard[None])
    common = np.repeat(live, starts.size), np.tile(starts, live.size), np.tile(stops, live.size)
    series, starts, stops = _runs(~observed[live][:, heard])
    return np.hstack([common, (live[series], times[starts], times[starts] + stops - starts)])


def _runs(mask: Array) -> tuple[Array, Array, Array]:
    lines, places = np.nonzero(np.diff(mask, prepend=False, append=False, axis=1))
    return lines[::2], places[::2], places[1::2]
