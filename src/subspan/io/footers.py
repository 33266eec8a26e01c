"""Totals, other summaries and notes below the data."""

import re
from collections.abc import Callable
from typing import SupportsFloat

import numpy as np

from subspan._typing import Array
from subspan.io.grid import Grid
from subspan.io.numbers import read_numbers
from subspan.io.options import Options

_Statistic = Callable[[Array], SupportsFloat]

_MOST_FOOTERS = 20
NOTE = re.compile(r"^\W|: |( [^ ]+){4}")
_SUM = r"(grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale|somme|合计|合計|итого"
SUMMARY_LABEL = re.compile(rf"({_SUM}|average|mean):?", re.I)
_STATISTICS: dict[str, _Statistic] = {
    rf"{_SUM}|all|overall": np.sum,
    r"average|avg|mean|all|overall": np.mean,
    r"median|50%": np.median,
    r"25%": lambda x: np.quantile(x, 0.25),
    r"75%": lambda x: np.quantile(x, 0.75),
    r"s\.?d|std|std?\.? ?dev|standard deviation": lambda x: np.std(x, ddof=1),
    r"sem?|std\.? ?err|standard error": lambda x: np.std(x, ddof=1) / np.sqrt(x.size),
    r"var|variance": lambda x: np.var(x, ddof=1),
    r"min|minimum": np.min,
    r"max|maximum": np.max,
    r"count|n": len,
}


def count_footers(grid: Grid, lines: Array, options: Options) -> int:
    """How many of the last lines are summaries or notes.

    A label such as ``Max``, ``SD`` or ``Total nitrogen`` may be that of data. Its line is a summary
    only below another one, or if it holds that statistic of the lines above.
    """
    count, doubtful = 0, []
    for k in range(1, min(lines.size, _MOST_FOOTERS + 1)):
        line = int(lines[-k])
        texts = [text for text in grid.texts(line) if text] or [""]
        is_lone_text = len(texts) == 1 and not texts[0][:1].isdigit() and grid.cells.width > 1
        is_apart = lines[-k - 1] < line - 1
        if SUMMARY_LABEL.fullmatch(texts[0]):
            count = k
        elif is_lone_text:
            if is_apart or grid.ragged.get(line) == 1 or NOTE.search(texts[0]):
                count = k
        elif statistics := _named_statistics(texts[0]):
            doubtful.append((k, statistics))
        else:
            break
    doubtful = [(k, statistics) for k, statistics in doubtful if k > count]
    if doubtful and not options.long:
        values = read_numbers(grid, lines, range(grid.cells.width), options).values
        for k, statistics in reversed(doubtful):
            if any(_sums_up(values[-k], values[:-k], each) for each in statistics):
                return k
    return count


def _named_statistics(label: str) -> list[_Statistic]:
    """The statistics that a label's first word may stand for."""
    return [f for words, f in _STATISTICS.items() if re.match(rf"({words})(?!\w)", label, re.I)]


def _sums_up(line: Array, above: Array, statistic: _Statistic) -> bool:
    """Whether most numbers of a line are a statistic of their columns, but for rounding."""
    # A sum is far from any one value, so it may be rough, as a sum of rounded values is.
    tolerance, agree = 0.05 if statistic is np.sum else 1e-4, []
    for number, column in zip(line, above.T, strict=True):
        seen = column[np.isfinite(column)]
        if np.isfinite(number) and seen.size > 1:
            exact = float(statistic(seen))
            rounded = [round(exact, digits) for digits in range(7)]
            agree.append(bool(np.isclose(number, rounded, rtol=tolerance).any()))
    return 2 * sum(agree) > len(agree)
