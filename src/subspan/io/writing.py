"""Results as text, workbooks, Parquet or ``.npy``, written whole or not at all."""

import errno
import gzip
import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from subspan._files import replacing
from subspan._typing import Array
from subspan.io.formats import Source
from subspan.io.grid import as_integers, as_text
from subspan.io.numbers import format_number, round_like
from subspan.io.roles import Role
from subspan.io.table import Column, Table
from subspan.io.text import TextGrid
from subspan.io.workbooks import SheetGrid, check_size, workbook_bytes

_FRAME_FORMATS = {".json", ".npy", ".parquet", ".pq"}
_UNWRITTEN = {".bz2", ".mtx", ".npz", ".ods", ".xls", ".xlsb", ".xlsm", ".xz", ".zip", ".zst"}


def check_target(target: Source | None, table: Table | None = None) -> None:
    """Raise now, ahead of a long fit, the errors that writing to ``target`` would raise later."""
    if target is None or os.fspath(target) == "-":
        return
    path, suffix = Path(target), _suffix(target)
    if suffix in _UNWRITTEN:
        raise ValueError(
            f"{path}: {suffix} files cannot be written. Choose .csv, .xlsx, .parquet or .npy."
        )
    check_folder(path)
    if suffix == ".xlsx" and table is not None:
        check_size(table.grid.cells.height + table.grid.typed, table.grid.cells.width)


def check_folder(path: Path) -> None:
    """Raise an error unless a file of this name has a place to go."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))


def write_table(table: Table, estimates: Array, target: Source | None = None) -> None:
    """Write a table or list with its gaps filled, in the format that the name ends in.

    Text written as text changes in its gaps and nowhere else. Parquet holds the lines of data,
    and ``.npy`` only their measurements.

    Parameters
    ----------
    table : Table
    estimates : array
        A value for each of ``table.gaps``. NaN leaves the gap.
    target : path, optional
        By default, text goes to standard output.

    Examples
    --------
    >>> from subspan.io import read_table
    >>> path = Path("air.csv")
    >>> _ = path.write_text("site;ozone\\nroof;31,50\\nyard;n/a\\n")
    >>> write_table(read_table(path), np.array([28.5]), path)
    >>> print(path.read_text(), end="")
    site;ozone
    roof;31,50
    yard;28,5
    """
    check_target(target, table)
    values = table.values.copy()
    values[table.gaps] = estimates
    if (suffix := _suffix(target)) == ".npy" and not table.is_long:
        data = _npy_bytes(values)
    elif suffix in _FRAME_FORMATS:
        data = _frame_bytes(_filled_frame(table, values), suffix)
    elif suffix == ".xlsx":
        data = _filled_workbook(table, values)
    else:
        data = _filled_text(table, values, suffix)
    _deliver(data, target)


def write_frame(
    frame: pd.DataFrame,
    target: Source | None = None,
    *,
    json: bool = False,
    like: Table | None = None,
) -> None:
    """Write a frame of results, in the format that the name ends in.

    Parameters
    ----------
    frame : DataFrame
        Its index is not written.
    target : path, optional
        By default, CSV goes to standard output.
    json : bool
        Write a list of records, whatever the name.
    like : Table, optional
        The file that the results are about. If it has semicolons between its fields, so has the
        text, with the same decimal mark, so that the same spreadsheet program opens it.
    """
    check_target(target)
    columns = [_as_series(str(name), column) for name, column in frame.items()]
    suffix = ".json" if json else _suffix(target)
    _deliver(_frame_bytes(pl.DataFrame(columns), suffix, like), target)


def _suffix(target: Source | None) -> str:
    return Path(Path(target or "").name.lower().removesuffix(".gz")).suffix


def _separator(suffix: str, usual: str = ",") -> str:
    return "\t" if suffix == ".tsv" else usual


def _deliver(data: bytes, target: Source | None) -> None:
    if target is None or os.fspath(target) == "-":
        sys.stdout.flush()
        rest = memoryview(data)
        while rest:  # An unbuffered stream may take only a part.
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
        return
    if os.fspath(target).lower().endswith(".gz"):
        data = gzip.compress(data, compresslevel=6, mtime=0)
    with replacing(target) as temporary:
        temporary.write_bytes(data)


def _as_series(name: str, column: "pd.Series[Any]") -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    return pl.Series(name, column.astype(str).tolist(), pl.String)


def _frame_bytes(frame: pl.DataFrame, suffix: str, like: Table | None = None) -> bytes:
    if suffix == ".xlsx":
        return workbook_bytes([frame.columns, *frame.rows()])
    if suffix == ".npy":
        if texts := [column.name for column in frame if column.dtype == pl.String]:
            raise ValueError(f"An .npy file holds only numbers, and {texts[0]!r} is text.")
        return _npy_bytes(frame.cast(pl.Float64).to_numpy())
    if suffix == ".json":
        return f"{frame.write_json()}\n".encode()
    file = io.BytesIO()
    if suffix in _FRAME_FORMATS:
        frame.write_parquet(file)
    elif like is not None and like.grid.favours_comma:
        commas = any(column.decimal_comma for column in like.measured)
        frame.write_csv(file, separator=_separator(suffix, ";"), decimal_comma=commas)
    else:
        frame.write_csv(file, separator=_separator(suffix))
    return file.getvalue()


def _npy_bytes(values: Array) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def _data_columns(table: Table) -> list[pl.Series]:
    """The lines of data. Whole numbers from a text file become integers."""
    cells = table.grid.take(table.structure.lines)
    return cells.get_columns() if table.grid.typed else [as_integers(column) for column in cells]


def _filled_frame(table: Table, values: Array) -> pl.DataFrame:
    """The lines of data, with measurements as numbers, of their stored type if it holds them."""
    columns = _data_columns(table)
    for k, column in enumerate(table.measured):
        dtype = columns[column.position].dtype
        if not dtype.is_numeric() or np.isnan(table.values[:, k]).any():
            numbers = pl.Series(values[:, k], nan_to_null=True)
            columns[column.position] = numbers.cast(dtype) if dtype.is_float() else numbers
    used = [column for column in table.columns if column.role != Role.BLANK]
    return pl.DataFrame({column.name: columns[column.position] for column in used})


def _fills(table: Table, values: Array) -> Iterator[tuple[Column, list[int], list[float]]]:
    """For each measured column, the lines that were filled and their values, fit to be read."""
    for column, before, after in zip(table.measured, table.values.T, values.T, strict=True):
        filled = np.flatnonzero(np.isnan(before) & ~np.isnan(after))
        if filled.size:
            rounded = round_like(after[filled], before)
            yield column, table.structure.lines[filled].tolist(), rounded.tolist()


def _filled_text(table: Table, values: Array, suffix: str) -> bytes:
    grid, separator = table.grid, _separator(suffix)
    fills = [
        (column.position, lines, [format_number(x, column.decimal_comma) for x in numbers])
        for column, lines, numbers in _fills(table, values)
    ]
    if isinstance(grid, TextGrid) and (suffix != ".tsv" or grid.dialect.separator == "\t"):
        counts = [len(texts) for *_, texts in fills]
        return grid.edited(
            np.array([line for _, lines, _ in fills for line in lines], np.intp),
            np.repeat([position for position, *_ in fills], counts).astype(np.intp),
            [text for *_, texts in fills for text in texts],
        )
    columns = [as_text(column).clone() for column in grid.cells]
    for position, lines, texts in fills:
        columns[position].scatter(lines, texts)
    has_names = grid.names is not None
    return pl.DataFrame(columns).write_csv(include_header=has_names, separator=separator).encode()


def _filled_workbook(table: Table, values: Array) -> bytes:
    grid = table.grid
    sheet = grid if isinstance(grid, SheetGrid) else None
    rows = [list(row) for row in (sheet.originals if sheet else grid.cells.rows())]

    def put(position: int, lines: Iterable[int], cells: Iterable[Any]) -> None:
        for line, cell in zip(lines, cells, strict=True):
            rows[line][position] = cell

    for position, cells in enumerate(_data_columns(table) if sheet is None else []):
        put(position, table.structure.lines, cells)
    for column, observed in zip(table.measured, table.values.T, strict=True):
        seen = ~np.isnan(observed)
        put(column.position, table.structure.lines[seen], observed[seen].tolist())
    for column, lines, numbers in _fills(table, values):
        put(column.position, lines, numbers)
    head = [] if grid.names is None else [list(grid.names)]
    return workbook_bytes(head + rows, sheet.sheet if sheet else None)
