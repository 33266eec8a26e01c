"""Numbers such as -9999 that a file uses for a gap without saying so."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import polars as pl

from subspan._typing import Array

_CUSTOMARY = re.compile(r"-?(9+|9+[78]|88+|77+|9+\.9+|999\.25)|-3276[78]|32767|65535")
_LEAST_OTHERS = 5  # Fewer values say too little about a column's range.
_SAMPLE, _FEW_LEVELS = 5000, 20
# How many of the lowest and of the highest values may be codes, from the most to none.
_CUTS = sorted(product(range(4), repeat=2), key=sum, reverse=True)


@dataclass
class Code:
    """A suspect value: how often it stands apart, and in which columns."""

    count: int = 0
    columns: list[int] = field(default_factory=list)


def find_codes(
    values: Array, allowed: Collection[float], repeats: Array | None = None
) -> dict[float, Code]:
    """The values that recur far from all the others of their columns, commonest first.

    A lone far value is left to the model, which ignores it as an outlier. Zero is always a value.
    ``repeats`` says how often each line occurs, if not once.

    >>> ratings = np.array([[1, 2, 3, 4, 5, 4, 2, 99, 99, 0, 0]]).T
    >>> find_codes(ratings, allowed=[])
    {99.0: Code(count=2, columns=[0])}
    """
    found: dict[float, Code] = defaultdict(Code)
    for j, column in enumerate(values.T):
        for value, count in _far_values(column, repeats):
            found[value].count += count
            found[value].columns.append(j)
    return {
        value: code
        for value, code in sorted(found.items(), key=lambda item: -item[1].count)
        if value not in allowed and code.count >= (2 if _is_customary(value) else 3)
    }


def _far_values(column: Array, repeats: Array | None) -> Iterator[tuple[float, int]]:
    """Each value at the ends of a column's range that stands apart, with its count.

    Several are set aside at once, since one left among the others would hide the rest.
    """
    column = column[~np.isnan(column)]
    sample = np.unique(column[:: 1 + column.size // _SAMPLE])
    if repeats is not None:
        distinct, kinds = np.unique(column, return_inverse=True)
        counts = np.bincount(kinds, repeats)
    elif sample.size < _FEW_LEVELS and column.size > _SAMPLE:  # Counting is quicker than sorting.
        levels = pl.Series("value", column).value_counts().sort("value")
        distinct, counts = (each.to_numpy() for each in levels)
    elif sample.size >= _FEW_LEVELS and _is_compact(column, sample):
        return
    else:
        distinct, counts = np.unique(column, return_counts=True)
    ends = {*range(distinct.size)[:3], *range(distinct.size)[-3:]}
    customary = [k for k in ends if _is_customary(distinct[k])]
    suspects = [(float(distinct[k]), int(counts[k])) for k in customary]
    values, counts = np.delete(distinct, customary), np.delete(counts, customary)
    total = int(counts.sum())
    for below, above in _CUTS:
        others = values[below : max(values.size - above, 0)]
        if others.size <= below + above:
            continue
        cut = [(float(values[k]), int(counts[k])) for k in (*range(below), *range(-above, 0))]
        n_others = total - sum(count for _, count in cut)
        if all(_is_far(*each, others, n_others) for each in cut):
            yield from cut
            yield from (each for each in suspects if _is_far(*each, others, n_others, True))
            return


def _is_compact(column: Array, sample: Array) -> bool:
    """Whether a sample's sorted, distinct values show that nothing can be far.

    At most six values are set aside at each end, so the others span the sample's seventh ones.
    """
    least, low, high, most = column.min(), sample[6], sample[-7], column.max()
    return bool(max(low - least, most - high) < high - low and not least < 0 <= low)


def _is_far(value: float, count: int, others: Array, n_others: int, usual: bool = False) -> bool:
    """Whether a value stands apart from sorted, distinct others. A usual code does so sooner."""
    if not value or others.size < 2 or n_others < _LEAST_OTHERS:
        return False
    low, high = float(others[0]), float(others[-1])
    distance, span = max(low - value, value - high), high - low
    if usual:
        # Nine is also the top of a scale, so it takes more values to show that it is not.
        is_far = distance >= span and (abs(value) > 9 or n_others >= 30)
    else:
        is_far = distance > 4 * span and others.size > 2
    if not is_far and value < 0 <= low and value.is_integer() and n_others >= 30:
        return bool(count > 1 and distance > 1.5 * np.median(np.diff(others)))
    return is_far


def _is_customary(value: float) -> bool:
    return bool(_CUSTOMARY.fullmatch(f"{value:.7g}"))
