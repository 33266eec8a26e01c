"""Where the data lies among a file's titles, names, totals and notes."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from subspan._typing import Array
from subspan.io.grid import Grid
from subspan.io.numbers import read_numbers
from subspan.io.options import Options
from subspan.io.roles import TIME, ZERO_PADDED, names_an_id

_SAMPLE_LINES = 100
_MOST_FOOTERS = 20
_TOTAL = re.compile(
    r"(grand )?totals?|sum|average|mean|summe|gesamt|totaal|totale|somme|合计|合計|итого", re.I
)


@dataclass(frozen=True)
class Structure:
    """The lines of a grid that hold data, and the names of its columns.

    Attributes
    ----------
    lines : array
    start : int
        The first line below the header, which may be empty.
    names : list of str
        An empty text for a column with no name.
    """

    lines: Array
    start: int
    names: list[str]

    @property
    def has_header(self) -> bool:
        return any(self.names)


def find_structure(grid: Grid, options: Options, known: Collection[str] = ()) -> Structure:
    """Locate the data. ``known`` holds column names to expect, if there are any."""
    lines, unnamed = grid.filled_lines(), [""] * grid.cells.width
    if not lines.size or not unnamed:
        raise ValueError("The file is empty.")
    if grid.typed:
        return Structure(lines, 0, list(grid.names or unnamed))

    if (start := options.header_rows) is None:
        header, start = _find_header(grid, lines[:_SAMPLE_LINES], options, known)
    else:
        above = [int(line) for line in lines[: np.searchsorted(lines, start)]]
        header = max(above, key=lambda line: _fullness(grid, line), default=None)
    lines = lines[np.searchsorted(lines, start) :]
    lines = lines[: lines.size - _count_footers(grid, lines)]
    if not lines.size:
        raise ValueError("The file has no data below its header.")
    if (
        faulty := np.intersect1d(list(grid.ragged), lines, True) if grid.ragged else lines[:0]
    ).size:
        raise ValueError(
            f"Line {faulty[0] + 1:.0f} has {grid.ragged[int(faulty[0])]} fields where the others "
            f"have {grid.cells.width}, so its values cannot be placed. Mend or remove it."
        )
    return Structure(lines, start, unnamed if header is None else grid.texts(header))


def _fullness(grid: Grid, line: int) -> int:
    return 0 if line in grid.ragged else sum(map(bool, grid.texts(line)))


def _find_header(
    grid: Grid, lines: Array, options: Options, known: Collection[str]
) -> tuple[int | None, int]:
    """The line of names, if there is one, and the line from which data may follow.

    Names are words above numbers. Titles and export details stand higher up and fill fewer cells.
    """
    read = read_numbers(grid, lines, range(grid.cells.width), options)
    is_number, later = ~np.isnan(read.values), slice(lines.size // 2, None)
    numeric = is_number[later].sum(axis=0) >= np.maximum(read.is_text[later].sum(axis=0), 1)
    fullness = np.array([_fullness(grid, int(line)) for line in lines])
    numbers, words = is_number[:, numeric].sum(axis=1), read.is_text[:, numeric].sum(axis=1)
    is_data = (numbers > words) & (fullness >= min(3, fullness.max()))
    first = int(is_data.argmax()) if is_data.any() else lines.size

    wordy = (words >= np.maximum(numbers, 1)) if numeric.any() else read.is_text.sum(axis=1) > 0
    best = int(np.argmax(np.where(wordy, fullness, 0)[: max(first, 1)]))
    texts = grid.texts(int(lines[best]))
    if wordy[best] and best < first and 2 * fullness[best] > fullness.max():
        # With no numbers to go by, a table's first line is its header, but a list's need not be.
        is_header = numeric.any() or not options.long or any(map(names_an_id, texts))
        if is_header and not _is_record(grid, lines[best:], texts, numeric):
            return int(lines[best]), int(lines[best]) + 1
    elif not options.long and first < lines.size - 1:
        texts, below = grid.texts(int(lines[first])), grid.texts(int(lines[first + 1]))
        values = read.values[first:, is_number[first]]
        if _are_names(texts, below, values, known):
            return int(lines[first]), int(lines[first]) + 1

    is_title = (fullness < min(2, fullness.max())) & (read.is_text.sum(1) > is_number.sum(1))
    return None, int(lines[is_title.argmin()])


def _is_record(grid: Grid, lines: Array, texts: list[str], numeric: Array) -> bool:
    """Whether a line with words in place of numbers is data all the same, as ``<LOD`` would be."""
    labels = [(j, text) for j, text in enumerate(texts) if text and not numeric[j]]
    below = [grid.texts(int(line)) for line in lines[1:]] if labels else []
    recurs = [text for j, text in labels if any(row[j] == text for row in below)]
    return (
        any(text.startswith(("<", ">")) and text[-1] != ">" for text in texts[:1])
        or any(re.match(TIME, text) for _, text in labels[:1])
        or (bool(labels) and len(recurs) == len(labels) and not any(map(names_an_id, recurs)))
    )


def _are_names(texts: list[str], below: list[str], values: Array, known: Collection[str]) -> bool:
    """Whether a line of numbers names the columns, as years, station codes and positions do."""
    head, body = values[0], values[1:]
    if known and set(known) <= set(texts):
        return True
    if any(
        t and not re.match(TIME, t) and re.match(TIME, b) for t, b in zip(texts, below, strict=True)
    ):
        return True
    padded = [sum(bool(re.match(ZERO_PADDED, text)) for text in line) for line in (texts, below)]
    if padded[0] > 1 and not padded[1]:
        return True
    if (
        head.size < 2
        or np.unique(head).size < head.size
        or "" in texts[1:-1]
        or np.isnan(body).all()
    ):
        return False

    def all_rise(rows: Array) -> Array:
        return np.asarray(~(np.diff(rows) <= 0).any(axis=-1))

    seen, steps = body[~np.isnan(body)], np.diff(head)
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    reach = 5 * (seen.max() - seen.min())
    far = seen.size >= 6 and ((head < low - reach) | (head > high + reach)).mean() > 0.5
    counts = (
        head.size >= 3 and (steps == 1).all() and head[0] % 1 == 0 and (seen % 1 > 0).mean() > 0.5
    )
    full = body[(~np.isnan(body)).mean(axis=1) > 0.8]
    rises = head.size >= 8 and all_rise(head) and not all_rise(full).any()
    return bool(far or counts or rises)


def _count_footers(grid: Grid, lines: Array) -> int:
    """How many of the last lines are totals or notes."""
    count = 0
    for k in range(1, min(lines.size, _MOST_FOOTERS + 1)):
        line = int(lines[-k])
        texts = [text for text in grid.texts(line) if text] or [""]
        is_lone_text = len(texts) == 1 and not texts[0][:1].isdigit() and grid.cells.width > 1
        is_apart = lines[-k - 1] < line - 1
        if _TOTAL.fullmatch(texts[0].rstrip(":")):
            count = k
        elif not is_lone_text:
            break
        elif is_apart or grid.ragged.get(line) == 1:
            count = k
    return count
