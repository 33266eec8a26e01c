"""Where the data lies among a file's titles, names, totals and notes."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.footers import count_footers
from subspan.io.grid import Grid
from subspan.io.numbers import read_numbers
from subspan.io.options import Options
from subspan.io.roles import BEYOND_A_LIMIT, TIME, ZERO_PADDED, is_whole, names_an_id

_SAMPLE_LINES = 100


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
        above = lines[: np.searchsorted(lines, start)]
        header = int(above[_fullness(grid, above).argmax()]) if above.size else None
    lines = lines[np.searchsorted(lines, start) :]
    if header is not None and lines.size and _is_rule(grid.texts(int(lines[0]))):
        lines, start = lines[1:], int(lines[0]) + 1
    lines = lines[: lines.size - count_footers(grid, lines, options)]
    if not lines.size:
        raise ValueError("The file has no data below its header.")
    for line, count in grid.ragged.items():
        if lines[0] <= line <= lines[-1] and lines[np.searchsorted(lines, line)] == line:
            way = f" If it holds names, pass --header-rows {line + 1}." * int(line == lines[0])
            raise ValueError(
                f"Line {line + 1} has {count} field{'s' * (count > 1)} where the others have "
                f"{grid.cells.width}, so its values cannot be placed. Mend or remove it.{way}"
            )
    return Structure(lines, start, unnamed if header is None else grid.texts(header))


def _fullness(grid: Grid, lines: Array) -> Array:
    """How many cells of each line are filled. A ragged line counts as empty."""
    texts = pl.concat(grid.take(lines).get_columns())
    filled = texts.str.contains(r"\S").fill_null(False).to_numpy().reshape(-1, lines.size)
    return np.where([line in grid.ragged for line in lines.tolist()], 0, filled.sum(axis=0))


def _find_header(
    grid: Grid, lines: Array, options: Options, known: Collection[str]
) -> tuple[int | None, int]:
    """The line of names, if there is one, and the line from which data may follow.

    Names are words above numbers. Titles and export details stand higher up and fill fewer cells.
    """
    read = read_numbers(grid, lines, range(grid.cells.width), options)
    is_number, later = ~np.isnan(read.values), slice(lines.size // 2, None)
    numeric = is_number[later].sum(axis=0) >= np.maximum(read.is_text[later].sum(axis=0), 1)
    fullness = _fullness(grid, lines)
    numbers, words = is_number[:, numeric].sum(axis=1), read.is_text[:, numeric].sum(axis=1)
    is_detail = read.is_text.any(axis=1) & (fullness < min(3, fullness.max()))
    is_data = (numbers > words) & (fullness >= min(2, fullness.max())) & ~is_detail
    first = int(is_data.argmax()) if is_data.any() else lines.size

    wordy = (words >= np.maximum(numbers, 1)) if numeric.any() else read.is_text.sum(axis=1) > 0
    best = int(np.argmax(np.where(wordy, fullness, 0)[: max(first, 1)]))
    texts = grid.texts(int(lines[best]))
    if wordy[best] and best < first and 2 * fullness[best] > fullness.max():
        # With no numbers to go by, a table's first line is its header, but a list's need not be.
        last = grid.texts(int(lines[-1]))
        names_ids = sum(map(names_an_id, texts)) > sum(map(names_an_id, last))
        is_header = numeric.any() or not options.long or names_ids
        if is_header and not _is_record(grid, lines[best:], texts, numeric):
            return int(lines[best]), int(lines[best]) + 1
    elif not options.long and first < lines.size - 1:
        texts, below = grid.texts(int(lines[first])), grid.texts(int(lines[first + 1]))
        values = read.values[first:, is_number[first]]
        values[np.isinf(values)] = np.nan
        is_expected = bool(known) and set(known) <= set(texts)
        is_full = "" not in texts[1:-1]
        is_unlike = is_full and _stands_apart(values[0], values[1:])
        if is_expected or is_unlike or _reads_as_names(texts, below):
            return int(lines[first]), int(lines[first]) + 1
        has_word = bool(read.is_text[first, 0]) and not re.search(r"\d", texts[0])
        if is_full and _may_be_levels(values[0], values[1:], has_word):
            raise ValueError(
                f"Line {lines[first] + 1} ({', '.join(texts[:6])}) could be names, such as years "
                f"or doses, or data. If it holds names, pass --header-rows {lines[first] + 1}; "
                f"if it is data, pass --header-rows {lines[first]}."
            )

    is_title = (fullness < min(2, fullness.max())) & (read.is_text.sum(1) > is_number.sum(1))
    start = int(lines[is_title.argmin()])
    # Words in all fields but one are more likely names than a title, so they are not passed over.
    return None, start - (grid.ragged.get(start - 1) == grid.cells.width - 1 > 1)


def _is_rule(texts: list[str]) -> bool:
    """Whether a line has only dashes, as a rule or a line of no units has."""
    return not "".join(texts).strip("-")


def _is_record(grid: Grid, lines: Array, texts: list[str], numeric: Array) -> bool:
    """Whether a line with words in place of numbers is data all the same, as ``<LOD`` would be."""
    labels = {j: text for j, text in enumerate(texts) if text and not numeric[j]}
    if not labels:
        return bool(re.match(BEYOND_A_LIMIT, texts[0]))
    below = [grid.texts(int(line)) for line in lines[1:]]
    recur = all(any(row[j] == text for row in below) for j, text in labels.items())
    return recur or _is_time(next(iter(labels.values())))


def _is_time(text: str) -> bool:
    return bool(re.match(TIME, text))


def _reads_as_names(texts: list[str], below: list[str]) -> bool:
    """Whether a line that is mostly numbers is written as a header is, unlike the next line."""
    pairs = list(zip(texts, below, strict=True))
    padded = [sum(bool(re.match(ZERO_PADDED, text)) for text in line) for line in (texts, below)]
    positions = [str(j) for j in range(len(texts) - 1)]
    return (
        any(text and not _is_time(text) and _is_time(under) for text, under in pairs)
        or (names_an_id(texts[0]) and not names_an_id(below[0]))
        or (padded[0] > 1 and not padded[1])
        or (len(texts) > 2 and texts == ["", *positions] and bool(below[0]))
    )


def _stands_apart(head: Array, body: Array) -> bool:
    """Whether numbers are unlike those under them, as years, wavelengths and positions are."""
    seen, steps = body[~np.isnan(body)], np.diff(head)
    if head.size < 2 or np.unique(head).size < head.size or seen.size < 6:
        return False
    reach = 5 * np.ptp(seen)
    is_far = (head < np.fmin.reduce(body) - reach) | (head > np.fmax.reduce(body) + reach)
    counts = head.size >= 3 and (steps == 1).all() and is_whole(head)
    in_order = (steps > 0).all() or (steps < 0).all()
    whole_lines = (body == np.round(body)).all(axis=1)
    alone_whole = is_whole(head) and (seen % 1 > 0).mean() > 0.75 and not whole_lines.any()
    full = body[np.isnan(body).mean(axis=1) < 0.2]
    others_rise = (np.diff(full) <= 0).sum(axis=1) == 0
    return bool(
        is_far.mean() > 0.5
        or (in_order and _is_year(head).all() and _is_year(seen).mean() < 0.25)
        or (in_order and head.size >= 4 and alone_whole)
        or (counts and (seen % 1 > 0).mean() > 0.5)
        or (counts and head.size >= 5 and head[0] == 0 and 4 * others_rise.sum() < len(full))
        or (head.size >= 8 and (steps > 0).all() and not others_rise.any())
    )


def _may_be_levels(head: Array, body: Array, has_word: bool) -> bool:
    """Whether numbers rise as doses or times do, in a way that few of the lines below share."""
    steps, below = np.diff(head), np.diff(body)
    if head.size < 3 or len(body) < 5 or not (steps > 0).all():
        return False
    is_even, from_zero = np.allclose(steps, steps[0]), head[0] == 0
    signs = sum([is_even, from_zero, has_word, head.size >= 4, _is_year(head).all()])
    alike = ~(below <= 0).any(axis=1) & (below > 0).any(axis=1)
    if is_even:
        alike &= np.isclose(below, below[:, :1]).all(axis=1)
    if from_zero:
        alike &= body[:, 0] == 0
    return bool(signs >= 2 and alike.mean() < 0.25)


def _is_year(numbers: Array) -> Array:
    return np.asarray((numbers >= 1800) & (numbers <= 2100) & (numbers == np.round(numbers)))
