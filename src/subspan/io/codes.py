"""Numbers such as -9999 that a file uses for a gap without saying so."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from subspan._typing import Array

_CUSTOMARY = re.compile(r"-?(9+|9+[78]|88+|77+|9+\.9+|999\.25)|-3276[78]|32767|65535")
_LEAST_OTHERS = 5  # Fewer values say too little about a column's range.


@dataclass
class Code:
    """A suspect value: how often it stands apart, and in which columns."""

    count: int = 0
    columns: list[int] = field(default_factory=list)


def find_codes(values: Array, allowed: Collection[float]) -> dict[float, Code]:
    """The values that recur far from all the others of their columns, commonest first.

    A lone far value is left to the model, which ignores it as an outlier. Zero is always a value.

    >>> ratings = np.array([[1, 2, 3, 4, 5, 4, 2, 99, 99, 0, 0]]).T
    >>> find_codes(ratings, allowed=[])
    {99.0: Code(count=2, columns=[0])}
    """
    found: dict[float, Code] = defaultdict(Code)
    for j, column in enumerate(values.T):
        for value, count in _far_values(column):
            found[value].count += count
            found[value].columns.append(j)
    return {
        value: code
        for value, code in sorted(found.items(), key=lambda item: -item[1].count)
        if value not in allowed and code.count >= (2 if _is_customary(value) else 3)
    }


def _far_values(column: Array) -> Iterator[tuple[float, int]]:
    """Each value at the ends of a column's range that stands apart, with its count."""
    distinct, counts = np.unique(column, return_counts=True)
    distinct = distinct[~np.isnan(distinct)]
    ends = {*range(distinct.size)[:3], *range(distinct.size)[-3:]}
    customary = [k for k in ends if _is_customary(distinct[k])]
    ordinary = np.delete(np.arange(distinct.size), customary)
    for k in {*customary, *ordinary[:1], *ordinary[-1:]}:
        others, value = ordinary[ordinary != k], float(distinct[k])
        if not value or others.size < 2 or counts[others].sum() < _LEAST_OTHERS:
            continue
        low, high = distinct[others[[0, -1]]]
        distance, span = max(low - value, value - high), high - low
        if k in customary:
            # Nine is also the top of a scale, so it takes more values to show that it is not.
            is_far = distance >= span and (abs(value) > 9 or counts[others].sum() >= 30)
        else:
            is_far = distance > 4 * span and others.size > 2
        if not is_far and value < 0 <= low and value.is_integer() and counts[others].sum() >= 30:
            is_far = counts[k] > 1 and distance > 1.5 * np.median(np.diff(distinct[others]))
        if is_far:
            yield value, int(counts[k])


def _is_customary(value: float) -> bool:
    return bool(_CUSTOMARY.fullmatch(f"{value:.7g}"))
