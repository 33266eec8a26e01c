"""Ids in a file, and the labels that they stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl

from subspan._typing import Array
from subspan.io.grid import as_integers, as_text
from subspan.observations.labels import Axis, Labels, as_labels


@dataclass(frozen=True)
class Ids:
    """The row or the column of each cell: distinct labels, and an array of positions in them."""

    labels: Labels
    codes: Array

    @classmethod
    def of(cls, columns: pl.DataFrame) -> list[Self]:
        """The ids in each column, as a column vector. An empty cell gets the code -1."""
        if all(map(_is_whole, columns)):
            sides = (
                Axis.factorise("", pd.Index(column.to_numpy(), copy=False)) for column in columns
            )
            return [
                cls(pd.Index(axis.ids().astype(np.int64)), codes[:, None]) for axis, codes in sides
            ]
        spelled = pl.DataFrame([_spell(column) for column in columns])
        return [cls._of(column) for column in spelled.cast(pl.Categorical)]

    @classmethod
    def _of(cls, column: pl.Series) -> Self:
        # The work on text is done on one example of each category, and there are few of those.
        keys = (column.to_physical() + 1).fill_null(0).to_numpy()
        lookup = np.full(int(keys.max()) + 1, -1, np.int32)
        lookup[keys] = np.arange(keys.size, dtype=np.int32)
        used = lookup >= 0
        texts = as_integers(
            column[lookup[used]].cast(pl.String).str.strip_chars().replace("", None)
        )
        lookup[used] = texts.rank("dense").fill_null(0).cast(pl.Int32).to_numpy() - 1
        return cls(pd.Index(texts.drop_nulls().unique().sort().to_numpy()), lookup[keys][:, None])

    def at(self, shape: tuple[int, ...], cells: Any = ...) -> Labels:
        """The labels of some cells of an array of this shape, by default of all, row by row."""
        codes = np.broadcast_to(self.codes, shape)[cells].ravel()
        return pd.CategoricalIndex(pd.Categorical.from_codes(codes, self.labels, validate=False))

    def matched(self, known: Iterable[Any]) -> Self:
        """The same ids as the ``known`` labels that are written like them."""
        return type(self)(_match(self.labels, known), self.codes)


def match_ids(ids: Sequence[str], labels: Iterable[Any]) -> Labels:
    """Ids that were typed as text, as the labels of a model, which may be numbers or dates.

    >>> match_ids(["7", "12"], labels=[7, 8]).tolist(), match_ids(["7"], ["007", "7"]).tolist()
    ([7, 12], ['7'])
    """
    texts = pl.Series(ids, dtype=pl.String).str.strip_chars()
    return _match(pd.Index(as_integers(texts).to_numpy()), labels)


def _match(given: Labels, labels: Iterable[Any]) -> Labels:
    known = as_labels(labels)
    if known.dtype.kind == given.dtype.kind == "i":
        return given
    spellings = known.astype(str)
    if known.dtype.kind == "f":
        spellings = spellings.str.removesuffix(".0")
    by_spelling = dict(zip(spellings.tolist(), known.tolist(), strict=True))
    unknown = given if known.dtype.kind in "iuf" else given.astype(str)
    return as_labels([by_spelling.get(str(each), each) for each in unknown.tolist()])


def _is_whole(column: pl.Series) -> bool:
    """Whether every id is stored as an integer that fits in 64 signed bits."""
    fits = column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
    return fits and not column.has_nulls()


def _spell(column: pl.Series) -> pl.Series:
    """A whole number that is stored as a float is the same id as the integer."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return as_text(column)
