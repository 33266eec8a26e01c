"""A table that arrives line by line, and leaves the same way with its gaps filled."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.footers import NOTE, SUMMARY_LABEL
from subspan.io.grid import Grid
from subspan.io.lines import arrivals, as_utf8
from subspan.io.numbers import format_number, read_numbers
from subspan.io.opening import Habits, Opening
from subspan.io.options import Options
from subspan.io.text import TextGrid, is_number, split_lines
from subspan.linalg.cells import LARGEST_VALUE

MOST_DECIMALS = 12
_HISTORY, _LEAST_HISTORY = 1000, 50  # Rows among which a value may stand out as a code.
_MARK = r"\d[.,]|[.,]\d"


@dataclass(frozen=True)
class Block:
    """Some lines of a stream.

    Attributes
    ----------
    values : (n_rows, n_measured) array
        The measurements, with NaN in the gaps. Lines that hold no data have no row.
    habits : Habits
        Those of the stream, up to the end of this block.
    """

    grid: TextGrid
    lines: list[int]
    values: Array
    places: Array
    habits: Habits
    headers: list[int]

    def text(self, filled: Array, extra: tuple[str, Array] | None = None) -> bytes:
        """The lines with their gaps filled, and with a named ``extra`` column if one is given.

        A filled value has one decimal more than the readings of its column have had.
        """
        rows, columns = np.nonzero(np.isnan(self.values) & ~np.isnan(filled))
        measured, commas = self.habits.measured, self.habits.commas
        commas = commas or [self.grid.favours_comma] * len(measured)
        cells, new = (columns, filled[rows, columns], self.places[rows, columns]), []
        for k, value, places in zip(*(part.tolist() for part in cells), strict=True):
            value = round(value, places + 1) + 0.0 if places < MOST_DECIMALS else value
            new.append(format_number(value, commas[k]))
        edits = np.array(self.lines, np.intp)[rows], np.take(measured, columns), new
        if extra is None:
            return self.grid.edited(*edits)
        texts = [
            "NA" if np.isnan(x) else format_number(float(f"{x:.3g}"), any(commas)) for x in extra[1]
        ]
        ends = dict.fromkeys(self.headers, extra[0]) | dict(zip(self.lines, texts, strict=True))
        return self._extended(replace(self.grid, encoding="utf_8").edited(*edits), ends)

    def _extended(self, source: bytes, ends: dict[int, str]) -> bytes:
        dialect, out = self.grid.dialect, list(split_lines(source))
        for line, text in ends.items():
            body = out[line].rstrip("\r\n")
            lacking = len(self.habits.names) - len(next(dialect.records([body]))[0])
            text = f'"{text}"' if dialect.separator in text else text
            out[line] = (
                body + dialect.separator * (1 + max(lacking, 0)) + text + out[line][len(body) :]
            )
        return "".join(out).encode(self.grid.encoding)


class RowStream:
    """The rows of a binary file or pipe, in blocks, each as soon as it has arrived.

    The separator, the header and the columns' roles are taken from the lines that are there at the
    start, by the rules of ``read_table``, or from the ``habits`` of an earlier part of the stream.
    Empty lines, notes, totals and a repeated header are passed through. At a bad line, the blocks
    before it come first, and then a ``ValueError``.

    Examples
    --------
    >>> import io
    >>> stream = RowStream(io.BytesIO(b"day;ozone;NO2\\n2024-05-01;31,5;n/a\\n"))
    >>> for block in stream:
    ...     print(block.text(np.nan_to_num(block.values, nan=12.34)).decode(), end="")
    day;ozone;NO2
    2024-05-01;31,5;12,3
    """

    def __init__(self, file: Any, habits: Habits | None = None, **options: Any) -> None:
        self._arrivals, text, given = arrivals(file), b"", Options(**options)
        opening = None
        while opening is None and (more := next(self._arrivals, None)):
            opening = Opening.attempt(text := text + more, given, habits)
        self._opening = opening or Opening(text, given, habits)
        self.habits, self._first = self._opening.habits, text
        self._n_lines = self._n_rows = 0
        self._history = np.full((_HISTORY, len(self.habits.measured)), np.nan)
        self._low, self._high = np.outer([np.inf, -np.inf], np.ones(len(self.habits.measured)))
        if given.decimal:
            commas = [given.decimal == ","] * len(self.habits.measured)
            self.habits = replace(self.habits, commas=commas)

    @property
    def n_header_lines(self) -> int:
        """How many lines of titles and names stand above the data."""
        return self._opening.structure.start

    @property
    def labels(self) -> list[str] | None:
        """The names of the measurements, if there is a header."""
        names = [self._opening.names[j] for j in self.habits.measured]
        return names if self._opening.structure.has_header else None

    def __iter__(self) -> Iterator[Block]:
        text: bytes | None = self._first
        while text:
            source, encoding = as_utf8(text)
            yield from self._blocks(list(split_lines(source)), encoding)
            text = next(self._arrivals, None)

    def _blocks(self, lines: list[str], encoding: str) -> Iterator[Block]:
        """The lines as one block, or else halved until the first bad one stands alone."""
        try:
            block = self._block(lines, encoding)
        except ValueError:
            if len(lines) == 1:
                raise
            yield from self._blocks(lines[: len(lines) // 2], encoding)
            yield from self._blocks(lines[len(lines) // 2 :], encoding.removesuffix("_sig"))
            return
        self._check_codes(block.values)
        self.habits, self._n_lines = block.habits, self._n_lines + len(lines)
        yield block

    def _block(self, lines: list[str], encoding: str) -> Block:
        opening, measured = self._opening, self.habits.measured
        try:
            records = [fields for fields, _ in opening.grid.dialect.records(lines)]
        except ValueError:
            records = []
        if len(records) != len(lines):
            raise ValueError(f"The quotes in line {self._n_lines + 1} do not pair up on that line.")
        headers = [i for i, fields in enumerate(records) if self._is_header(fields)]
        data = [
            i
            for i in range(max(self.n_header_lines - self._n_lines, 0), len(records))
            if i not in headers and self._is_data(records[i])
        ]
        for j in opening.doubtful_columns() if self._n_rows < _LEAST_HISTORY else ():
            if any(is_number(records[i][j]) for i in data):
                raise ValueError(
                    f"Column {self.habits.names[j]!r} began with text, so it is not tracked, but "
                    f"line {self._n_lines + 1} has a number there. If that text stands for a gap, "
                    "start again with --missing; if the column is no sensor, pass --keep."
                )
        cells = [records[i][j] for i in data for j in measured]
        values, commas = self._numbers(pl.Series(cells, dtype=pl.String), len(data))
        places = np.maximum.accumulate(np.vstack([self.habits.places, count_decimals(values)]))
        habits = replace(self.habits, commas=commas, places=places[-1].tolist())
        grid = replace(opening.grid, source="".join(lines).encode(), encoding=encoding)
        return Block(grid, data, values, places[1:], habits, headers)

    def _is_header(self, fields: list[str]) -> bool:
        structure = self._opening.structure
        names = structure.names if structure.has_header else self.habits.names
        at = self.habits.measured[0]
        if at >= len(fields) or fields[at].strip() != names[at]:
            return False
        is_named = structure.has_header or not names[at].isdecimal()
        return is_named and list(filter(None, map(str.strip, fields))) == list(filter(None, names))

    def _is_data(self, fields: list[str]) -> bool:
        first = next(filter(None, map(str.strip, fields)), None)
        if first is None or SUMMARY_LABEL.fullmatch(first):
            return False
        width, needed = len(self.habits.names), self.habits.n_used
        if len(fields) == 1 < width and not re.match(r"[-+.]?\d", first) and NOTE.search(first):
            return False
        if len(fields) != width and (len(fields) < needed or "".join(fields[width:]).strip()):
            raise ValueError(
                f"Line {self._n_lines + 1} has {len(fields)} field{'s' * (len(fields) > 1)} where "
                f"the others have {width}, so its values cannot be placed."
            )
        return True

    def _numbers(self, cells: pl.Series, n_rows: int) -> tuple[Array, list[bool] | None]:
        """The values, and the columns' decimal marks once a number has shown one."""
        m, commas, options = len(self.habits.measured), self.habits.commas, self._opening.options
        if commas is None and cells.str.contains(_MARK).any():
            if not cells.head(m).str.contains(_MARK).any():
                raise ValueError("The rows before the first mark make a block of their own.")
            commas = self._find_marks(cells, n_rows)
        values, faulty = np.empty((n_rows, m)), np.zeros((n_rows, m), bool)
        for comma in set(commas or [False]) if n_rows else ():
            columns = np.flatnonzero(np.array(commas or [False] * m) == comma)
            chosen = cells[np.add.outer(m * np.arange(n_rows), columns).ravel()]
            grid, mark = Grid(chosen.replace("", None).to_frame()), "," if comma else "."
            read = read_numbers(grid, np.arange(len(chosen)), [0], replace(options, decimal=mark))
            values[:, columns] = read.values.reshape(n_rows, -1)
            faulty[:, columns] = read.is_text.reshape(n_rows, -1)
        if (faulty := faulty | (np.abs(values) > LARGEST_VALUE)).any():
            text, name = cells[int(faulty.argmax())].strip(), self._name(int(faulty.argmax()))
            raise ValueError(
                f"Line {self._n_lines + 1}, column {name!r} holds {text!r}, which is no finite "
                f"number. If it stands for a gap, pass --missing {shlex.quote(text)}. If the line "
                "holds names or units, see --header-rows, and if the column is no sensor, --keep."
            )
        return values, commas

    def _find_marks(self, cells: pl.Series, n_rows: int) -> list[bool]:
        """The opening's lines have the say, if they reach this far, and else these cells."""
        opening, m = self._opening, len(self.habits.measured)
        grid, lines, columns = opening.grid, opening.lines, self.habits.measured
        if self._n_lines > lines[-1]:
            frame = pl.DataFrame({str(k): cells.gather_every(m, k) for k in range(m)})
            grid, lines, columns = replace(grid, cells=frame), np.arange(n_rows), list(range(m))
        read = read_numbers(grid, lines, columns, opening.options)
        if read.in_doubt.any():
            raise ValueError(
                f"Column {self._name(int(read.in_doubt.argmax()))!r} has a number such as 1,234, "
                "and nothing so far shows whether that mark is for decimals or thousands. Give the "
                "decimal mark: --decimal , or --decimal ."
            )
        return list(read.decimal_comma.tolist())

    def _name(self, cell: int) -> str:
        measured = self.habits.measured
        return self.habits.names[measured[cell % len(measured)]]

    def _check_codes(self, values: Array) -> None:
        """Look for codes among the recent rows of each column that is at an end of its range."""
        is_extreme = ((values <= self._low) | (values >= self._high)) & (values != 0)
        columns = np.flatnonzero(is_extreme.any(axis=0))
        if columns.size and (not self._n_rows or self._n_rows + len(values) >= _LEAST_HISTORY):
            recent = np.vstack([self._history[:, columns], values[:, columns]])
            self._opening.check_codes(recent, np.take(self.habits.measured, columns).tolist())
        self._low = np.fmin(self._low, np.fmin.reduce(values, initial=np.inf))
        self._high = np.fmax(self._high, np.fmax.reduce(values, initial=-np.inf))
        kept = values[-_HISTORY:]
        self._n_rows += len(values)
        self._history[np.arange(self._n_rows - len(kept), self._n_rows) % _HISTORY] = kept


def count_decimals(values: Array) -> Array:
    """How many decimals each value has. A gap has none."""
    places, rest = np.zeros(values.size, np.int64), np.flatnonzero(~np.isnan(values))
    for count in range(MOST_DECIMALS):
        rest = rest[values.flat[rest].round(count) != values.flat[rest]]
        places[rest] += 1
    return places.reshape(values.shape)
