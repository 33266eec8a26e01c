"""From a file to a ``Table``, or to an error that names the place and the way out."""

import os
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from subspan._typing import Array
from subspan.io import roles
from subspan.io.codes import find_codes
from subspan.io.formats import Source, read_grid
from subspan.io.grid import Grid
from subspan.io.ids import Ids
from subspan.io.numbers import Numbers, format_number, read_numbers
from subspan.io.options import Options
from subspan.io.roles import Role
from subspan.io.structure import Structure, find_structure
from subspan.io.table import Column, Table
from subspan.observations import Observations

_SAMPLE_LINES = 1000


def read_table(source: Source, *, like: Iterable[Any] | None = None, **options: Any) -> Table:
    """Read a wide table or, with ``long=True``, a list of row id, column id and value.

    Parameters
    ----------
    source : path
        Delimited text, a workbook, Parquet, JSON records, ``.npy``, ``.npz`` or Matrix Market,
        perhaps gzipped or zipped. ``-`` is standard input.
    like : labels, optional
        The ``column_labels_`` of a model. The columns of these names are the measurements.
    **options
        See ``Options``.

    Raises
    ------
    ValueError
        If the file is damaged, or could be read in two ways.

    Examples
    --------
    >>> from pathlib import Path
    >>> path = Path("air.csv")
    >>> _ = path.write_text("Roof\\n\\nday;ozone;NO2\\n2024-05-01;31,5;n/a\\n2024-05-02;;12\\n")
    >>> table = read_table(path)
    >>> [str(column.role) for column in table.columns]
    ['time', 'measurement', 'measurement']
    >>> table.to_frame()
                ozone   NO2
    2024-05-01   31.5   NaN
    2024-05-02    NaN  12.0
    """
    with naming(source):
        if like is None:
            return Reader(source, Options(**options)).table()
        labels = list(like)
        names = [] if labels == list(range(len(labels))) else map(str, labels)
        return Reader(source, Options(**options), names).table().with_columns(labels)


def read_observations(source: Source, **options: Any) -> Observations:
    """The observed cells of a file, ready for any estimator. See ``read_table``."""
    return read_table(source, **options).observations()


def read_pairs(
    source: Source, rows: Iterable[Any], columns: Iterable[Any], /, **options: Any
) -> tuple[Array, Array]:
    """Read a list of row id and column id, matched to a model's labels.

    Parameters
    ----------
    source : path
    rows, columns : labels
        The model's ``row_labels_`` and ``column_labels_``.
    **options
        See ``Options``.
    """
    with naming(source):
        return Reader(source, replace(Options(**options), long=True)).pairs(rows, columns)


@contextmanager
def naming(source: Source) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        name = "standard input" if os.fspath(source) == "-" else os.fspath(source)
        raise ValueError(f"{name}: {error}") from None


class Reader:
    """One file on its way to a ``Table``, or a part of one that follows ``skipped`` lines."""

    def __init__(
        self, source: Source | Grid, options: Options, known: Iterable[str] = (), skipped: int = 0
    ) -> None:
        self.grid = source if isinstance(source, Grid) else read_grid(source, options)
        self.skipped = skipped
        self.options = replace(options, long=True) if self.grid.is_list else options
        self.known = set(known)
        self.structure: Structure = find_structure(self.grid, self.options, self.known)
        self.lines = self.structure.lines
        self.names = unique_names(self.structure.names)

    def table(self) -> Table:
        return self._long() if self.options.long else self._wide()

    def _long(self) -> Table:
        positions = self.list_columns(3)
        numbers = read_numbers(self.grid, self.lines, positions[2:], self.options)
        self._check(numbers, positions[2:])
        given = dict(zip(positions, (Role.ROW, Role.COLUMN, Role.VALUE), strict=True))
        columns = [
            Column(j, name, given.get(j, Role.KEPT), bool(numbers.decimal_comma[0]))
            for j, name in enumerate(self.names)
        ]
        row_ids, column_ids = self.ids(positions[:2])
        parts = self.grid, self.structure, columns, numbers.values, row_ids, column_ids
        return Table(*parts, is_long=True, options=self.options)

    def pairs(self, rows: Iterable[Any], columns: Iterable[Any]) -> tuple[Array, Array]:
        row_ids, column_ids = self.ids(self.list_columns(2))
        row_ids, column_ids = row_ids.matched(rows), column_ids.matched(columns)
        shape = row_ids.codes.shape
        return np.asarray(row_ids.at(shape)), np.asarray(column_ids.at(shape))

    def list_columns(self, count: int) -> list[int]:
        """The positions of the row id, the column id and, if ``count`` is 3, the value."""
        parts = ", ".join(("row id", "column id", "value")[:count])
        if len(self.names) < count:
            raise ValueError(
                f"A list needs {count} columns ({parts}), and this has {len(self.names)}. "
                "If the fields were not told apart, give --separator."
            )
        if not self.options.columns:
            return self._find_list_columns(count, parts)
        positions = [self.position(column) for column in self.options.columns]
        if not count <= len(set(positions)) == len(positions) <= 3:
            raise ValueError(f"--columns takes {count} different columns: {parts}.")
        return positions[:count]

    def _find_list_columns(self, count: int, parts: str) -> list[int]:
        names, sample = self.structure.names, self.lines[:_SAMPLE_LINES]
        read = read_numbers(self.grid, sample, range(len(names)), self.options)
        cells = self.grid.take(sample)
        kinds = list(map(roles.find_role, names, cells, read.values.T, read.is_text.T))
        found = roles.find_list_columns(names, kinds, self.grid.take(self.lines), count)
        if found is None:
            raise ValueError(
                f"It is not clear which of the columns {self.names[:20]} to read. "
                f"Give these with --columns, joined by commas: {parts}."
            )
        return found

    def ids(self, positions: Sequence[int]) -> list[Ids]:
        sides = Ids.of(self.grid.take(self.lines, positions))
        for position, ids in zip(positions, sides, strict=True):
            if ids.codes.min() < 0:
                raise ValueError(f"{self._place(int(ids.codes.argmin()), position)} lacks an id.")
        return sides

    def _wide(self) -> Table:
        if self.options.columns:
            raise ValueError("--columns is for a list. For a table, use --keep and --measure.")
        numbers = read_numbers(self.grid, self.lines, range(len(self.names)), self.options)
        columns = [
            Column(j, self.names[j], role, bool(numbers.decimal_comma[j]))
            for j, role in enumerate(self._roles(numbers))
        ]
        measured = [column.position for column in columns if column.role == Role.MEASUREMENT]
        if not measured:
            found = ", ".join(f"{column.name!r} is {column.role}" for column in columns[:5])
            raise ValueError(
                f"No column holds measurements: {found}. If that is wrong, see --measure, "
                "--separator and --header-rows."
            )
        self._check(numbers := numbers.of(measured), measured)
        names = [self.names[j] for j in measured]
        labels = pd.Index(names) if self.structure.has_header else pd.RangeIndex(len(names))
        column_ids = Ids(labels, np.arange(len(names), dtype=np.int32)[None, :])
        key, row_ids = self._row_key(columns)
        parts = self.grid, self.structure, columns, numbers.values, row_ids, column_ids
        return Table(*parts, is_long=False, row_key=key, options=self.options)

    def _roles(self, numbers: Numbers) -> list[Role]:
        cells, names = self.grid.take(self.lines), self.structure.names
        found = list(map(roles.find_role, names, cells, numbers.values.T, numbers.is_text.T))
        options, has_header = self.options, self.structure.has_header
        if not has_header:
            # With no names, only the empty columns at the edges are mere margins.
            used = [j for j, role in enumerate(found) if role != Role.BLANK] or [0]
            for j in range(len(found)) if self.grid.typed else range(used[0], used[-1]):
                found[j] = Role.MEASUREMENT if found[j] == Role.BLANK else found[j]
        elif found[0] == Role.MEASUREMENT:
            n_others = found.count(Role.MEASUREMENT) - 1
            if roles.numbers_the_lines(numbers.values[:, 0], not names[0], n_others):
                found[0] = Role.ID
        is_undeclared = options.long is None and not (options.keep or options.measure)
        if is_undeclared and roles.looks_like_a_list(names, found, cells):
            raise ValueError(
                "This looks like a list with one observation a line: row id, column id, value. "
                "Read it with --long, or with --wide if it is a table."
            )
        for j, name in enumerate(self.names):
            if has_header and name in self.known:
                found[j] = Role.MEASUREMENT
        for chosen, role in (options.measure, Role.MEASUREMENT), (options.keep, Role.KEPT):
            for column in chosen:
                found[self.position(column)] = role
        return found

    def _row_key(self, columns: list[Column]) -> tuple[Column | None, Ids]:
        """The first column of ids, times or texts that tells every row apart."""
        for role in Role.ID, Role.TIME, Role.TEXT:
            for column in (column for column in columns if column.role == role):
                cells = self.grid.take(self.lines, [column.position])
                ids = _rising_ids(cells.to_series()) or Ids.of(cells)[0]
                if len(ids.labels) == self.lines.size:
                    return column, ids
        positions = np.arange(self.lines.size, dtype=np.int32)
        return None, Ids(pd.RangeIndex(positions.size), positions[:, None])

    def position(self, column: str | int) -> int:
        """A column that the user gave by name or by number."""
        if column in self.names:
            return self.names.index(str(column))
        if str(column).isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        alike = get_close_matches(str(column), self.names, 1)
        hint = f" Did you mean {alike[0]!r}?" if alike else ""
        raise ValueError(f"There is no column {column!r}; the file has {self.names[:20]}.{hint}")

    def _place(self, index: int, position: int) -> str:
        return f"Line {self.skipped + self.lines[index] + 1}, column {self._name(position)}"

    def _name(self, position: int) -> str:
        return repr(self.names[position]) if self.structure.names[position] else str(position + 1)

    def _keep(self, position: int) -> str:
        return f"--keep {shlex.quote(self.names[position])}"

    def _check(self, numbers: Numbers, positions: list[int]) -> None:
        """Refuse cells that are no numbers, or may not be the numbers that they seem."""

        def first(faulty: Array) -> tuple[int, int, str] | None:
            if not faulty.any():
                return None
            index, k = map(int, np.unravel_index(faulty.argmax(), faulty.shape))
            return index, positions[k], self.grid.texts(int(self.lines[index]))[positions[k]]

        values = numbers.values
        if cell := first(numbers.is_text | np.isinf(values)):
            index, position, text = cell
            ways = [f"If it stands for a gap, pass --missing {shlex.quote(text)}."]
            if index == 0 and not self.grid.typed:
                ways += [
                    f"If the line holds names or units, pass --header-rows {self.lines[0] + 1}."
                ]
            if not self.options.long:
                ways += [f"To leave the column as it is, pass {self._keep(position)}."]
            place = self._place(index, position)
            raise ValueError(f"{place} holds {text!r}, which is no finite number. {' '.join(ways)}")
        if cell := first(numbers.in_doubt):
            raise ValueError(
                f"{self._place(*cell[:2])} holds {cell[2]!r}, and nothing shows whether that mark "
                "is for decimals or thousands. Give the decimal mark: --decimal , or --decimal ."
            )
        self.check_codes(values, positions)

    def check_codes(
        self, values: Array, positions: list[int], repeats: Array | None = None
    ) -> None:
        codes = find_codes(values, self.options.not_missing, repeats)
        for value, code in codes.items():
            names = ", ".join(self._name(positions[k]) for k in code.columns[:3])
            more = f" and {len(code.columns) - 3} more" if len(code.columns) > 3 else ""
            text = format_number(value, decimal_comma=False)
            message = (
                f"The value {text} appears {code.count:,} times, far from all other values of "
                f"column {names}{more}. If it stands for a gap, pass --missing {text}; "
                f"if it is a real value, pass --not-missing {text}."
            )
            if rest := [format_number(other, decimal_comma=False) for other in codes][1:6]:
                message += f" The same goes for {', '.join(rest)}."
            amid = (values == value).any(0) & (values < value).any(0) & (values > value).any(0)
            for k in np.setdiff1d(np.flatnonzero(amid), code.columns)[:1]:
                message += (
                    f" Column {self._name(positions[k])} has {text} among its ordinary values; "
                    f"{self._keep(positions[k])} leaves that column as it is."
                )
            raise ValueError(message)


def _rising_ids(cells: pl.Series) -> Ids | None:
    """Texts that rise from line to line, as a log's times do, need no sorting to be told apart."""
    if cells.dtype != pl.String or cells.has_nulls():
        return None
    texts = cells.str.strip_chars()
    if not (re.search(roles.TIME, texts[0]) and (texts[1:] > texts[:-1]).all()):
        return None
    return Ids(pd.Index(texts.to_numpy()), np.arange(len(texts), dtype=np.int32)[:, None])


def unique_names(written: Sequence[str]) -> list[str]:
    """Names that tell the columns apart, with accents in one form. Written ones choose first."""
    places, repeats = dict[str, int](), Counter[str]()
    for j in sorted(range(len(written)), key=lambda j: not written[j]):
        name = stem = unicodedata.normalize("NFC", written[j]) or str(j + 1)
        while name in places:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        places[name] = j
    return sorted(places, key=places.__getitem__)
