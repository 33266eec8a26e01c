"""The cells of a file, before anything is known about their meaning."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from subspan._typing import Array


@dataclass(frozen=True)
class Grid:
    """Every line of a file, titles and empty ones included.

    Attributes
    ----------
    cells : DataFrame
        Text as it was written, or the columns of a format that has types.
    typed : bool
        Whether the format marks where its data is, so that every line of ``cells`` is data.
    names : sequence of str, optional
        The column names of a typed format that has them.
    is_list : bool
        Whether the format itself says that the lines are row, column and value.
    ragged : mapping
        The number of fields in each line of text that has too few or too many.
    """

    cells: pl.DataFrame
    typed: bool = False
    names: Sequence[str] | None = None
    is_list: bool = False
    ragged: Mapping[int, int] = field(default_factory=dict)

    @property
    def favours_comma(self) -> bool:
        """Whether the format hints that the decimal mark is a comma."""
        return False

    def take(self, lines: Array, columns: Iterable[int] | None = None) -> pl.DataFrame:
        """Some lines, in rising order. A run of them is not copied."""
        cells = self.cells if columns is None else self.cells[:, list(columns)]
        if lines.size and lines[-1] - lines[0] == lines.size - 1:
            return cells.slice(int(lines[0]), lines.size)
        return cells[lines]

    def stored_numbers(self, lines: Array, columns: Sequence[int]) -> Array | None:
        """The cells that the format holds as numbers, and NaN elsewhere."""
        if not self.typed:
            return None
        numbers = np.full((lines.size, len(columns)), np.nan, order="F")
        for k, column in enumerate(self.take(lines, columns)):
            if column.dtype.is_numeric():
                numbers[:, k] = column.cast(pl.Float64).to_numpy()
        return numbers

    def texts(self, line: int) -> list[str]:
        """The cells of one line, without the spaces around them."""
        return ["" if cell is None else str(cell).strip() for cell in self.cells.row(line)]

    def filled_lines(self) -> Array:
        """The lines that are not empty."""
        filled = np.full(self.cells.height, self.typed)
        for column in self.cells:
            if filled.all():
                break
            # Only text that sorts before "!" can be blank, which spares stripping the rest.
            filled |= (column >= "!").fill_null(False).to_numpy()
            rest = np.flatnonzero(~filled)
            filled[rest] = (column[rest].fill_null("").str.strip_chars() != "").to_numpy()
        return np.flatnonzero(filled)


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as text."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        texts = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    return column.cast(pl.String)


def as_integers(texts: pl.Series) -> pl.Series:
    """Text as integers if that loses nothing, so that ``007`` never becomes ``7``."""
    integers = texts.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).eq_missing(texts).all() else texts


def text_frame(rows: Sequence[Sequence[str]], width: int) -> pl.DataFrame:
    """Rows of ``width`` texts as a frame, with null for an empty text."""
    flat = pl.Series([cell or None for row in rows for cell in row], dtype=pl.String)
    return pl.DataFrame({str(j): flat.gather_every(width, j) for j in range(width)})
