"""Passes over runs of rows, whose sums no thread count changes."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from subspan.linalg.threads import Threads

_LANES = 4


def blocks(n_rows: int, size: int) -> list[slice]:
    """Runs of ``size`` rows, or of one if that is less. The last may be shorter."""
    size = max(size, 1)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def add_up(
    visit: Callable[[slice], Sequence[Any]], parts: Sequence[slice], threads: Threads
) -> list[Any]:
    """The sums over all parts of the numbers or arrays that ``visit`` gives.

    Arrays are added to in place, so they must be new. There must be a part.
    """
    lanes = [map(visit, parts[lane::_LANES]) for lane in range(min(_LANES, len(parts)))]
    return _total(threads.run([partial(_total, lane) for lane in lanes]))


def _total(results: Iterable[Sequence[Any]]) -> list[Any]:
    remaining = iter(results)
    sums = list(next(remaining))
    for result in remaining:
        for place, part in enumerate(result):
            sums[place] += part
    return sums
