"""What a user can say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Options:
    """Settings for a file that does not explain itself. Each is also a command-line flag.

    A column is given by its name or by its number, counted from 1.

    Parameters
    ----------
    long : bool, optional
        True for a list with one observation a line, False for a table. By default the file is read
        as a table, and refused if it looks like a list.
    columns : sequence of columns
        The columns of a list that hold the row id, the column id and the value. Giving them
        says that the file is a list.
    missing : sequence of str or float
        More texts or numbers that stand for a gap.
    not_missing : sequence of float
        Numbers that look like codes for a gap but are real values.
    keep : sequence of columns
        Columns of a table to carry through without modelling them.
    measure : sequence of columns
        Columns of a table to model, although they look like ids or times.
    header_rows : int, optional
        How many lines of titles, names and units stand above the data.
    separator : str, optional
        What separates the fields of a text file.
    decimal : {".", ","}, optional
        The decimal mark.
    sheet : str, optional
        The sheet of a workbook, or the array of an ``.npz`` file.
    dates : {"dmy", "mdy"}, optional
        Whether a date such as 01/02/2024 has the day or the month first.
    ignore_time : bool
        Give the rows no times, so that their order says nothing.
    """

    long: bool | None = None
    columns: Sequence[str | int] = ()
    missing: Sequence[str | float] = ()
    not_missing: Sequence[float] = ()
    keep: Sequence[str | int] = ()
    measure: Sequence[str | int] = ()
    header_rows: int | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    dates: str | None = None
    ignore_time: bool = False

    def __post_init__(self) -> None:
        for name in "columns", "missing", "not_missing", "keep", "measure":
            if isinstance(value := getattr(self, name), str | int | float):
                object.__setattr__(self, name, [value])
        if self.columns and self.long is None:
            object.__setattr__(self, "long", True)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy"):
            raise ValueError(f"The order of dates is 'dmy' or 'mdy', not {self.dates!r}.")
        if self.header_rows is not None and self.header_rows < 0:
            raise ValueError(f"The number of header rows cannot be {self.header_rows}.")
