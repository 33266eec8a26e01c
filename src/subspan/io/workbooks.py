"""Spreadsheets: read with calamine, written with XlsxWriter."""

import datetime
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from subspan._typing import Array
from subspan.io.grid import Grid, text_frame

_MOST_LINES, _MOST_COLUMNS = 2**20, 2**14
_LONGEST_TEXT = 32_767
_TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


@dataclass(frozen=True, kw_only=True)
class SheetGrid(Grid):
    """The cells of a sheet as text, and as the numbers, dates and texts that they were."""

    sheet: str
    originals: list[list[Any]]

    def stored_numbers(self, lines: Array, columns: Sequence[int]) -> Array:
        rows = (self.originals[line] for line in lines)
        numbers = [[row[j] if _is_number(row[j]) else np.nan for j in columns] for row in rows]
        return np.array(numbers, np.float64).reshape(lines.size, len(columns))


def read_workbook(data: bytes, sheet: str | None) -> SheetGrid:
    """The named sheet, or else the only one that holds numbers."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [name for name in book.sheet_names if sheet in (None, name)]
        opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = {each.name: each.to_python(skip_empty_area=False) for each in opened}
    except CalamineError as error:
        raise ValueError(f"The workbook cannot be opened: {error}.") from None
    filled = [name for name, rows in sheets.items() if rows]
    numeric = [name for name in filled if any(any(map(_is_number, row)) for row in sheets[name])]
    name = choose_part(numeric or filled, book.sheet_names, sheet)
    rows = sheets[name]
    cells = text_frame([[_as_text(cell) for cell in row] for row in rows], len(rows[0]))
    return SheetGrid(cells, sheet=name, originals=rows)


def choose_part(candidates: Sequence[str], names: Sequence[str], wanted: str | None) -> str:
    """The one sheet or array to read, among those that hold data."""
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise ValueError(f"The file holds {_some(candidates)}; choose one with --sheet.")
    if wanted is None:
        raise ValueError("The file is empty.")
    raise ValueError(f"There is no data under the name {wanted!r}; the file holds {_some(names)}.")


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + ", ..." * (len(names) > 12)


def check_size(n_lines: int, n_columns: int) -> None:
    """Refuse what a sheet cannot hold."""
    if n_lines > _MOST_LINES or n_columns > _MOST_COLUMNS:
        raise ValueError(
            f"A sheet holds {_MOST_LINES:,} lines of {_MOST_COLUMNS:,} cells, and this needs "
            f"{n_lines:,} of {n_columns:,}. Write CSV or Parquet instead."
        )


def workbook_bytes(rows: Sequence[Sequence[Any]], sheet: str | None = None) -> bytes:
    """A workbook of one sheet. Text stays text, even if it looks like a formula or a link."""
    import xlsxwriter  # type: ignore[import-untyped]

    check_size(len(rows), len(rows[0]))
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "remove_timezone": True}) as book:
        page = book.add_worksheet(sheet and sheet[:31])
        formats = {kind: book.add_format({"num_format": f}) for kind, f in _TIME_FORMATS.items()}
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if cell is None or cell == "" or cell != cell:
                    continue
                if type(cell) in formats:
                    page.write_datetime(i, j, cell, formats[type(cell)])
                elif isinstance(cell, bool):
                    page.write_boolean(i, j, cell)
                elif _fits_a_cell(cell):
                    page.write_number(i, j, _Exact(cell))
                elif page.write_string(i, j, str(cell)):
                    raise ValueError(f"Line {i + 1} has a text over {_LONGEST_TEXT:,} characters.")
    return file.getvalue()


class _Exact(float):
    """XlsxWriter formats 16 digits, and some doubles need 17."""

    def __format__(self, _: str) -> str:
        return _as_text(float(self))


def _is_number(cell: Any) -> bool:
    return type(cell) in (float, int)


def _fits_a_cell(cell: Any) -> bool:
    """Spreadsheets have no infinity, and would round a long id."""
    return _is_number(cell) and abs(cell) < (np.inf if isinstance(cell, float) else 10**15)


def _as_text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell)
