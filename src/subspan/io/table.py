"""A file that has been understood."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from subspan._typing import Array
from subspan.io.grid import Grid, as_text
from subspan.io.ids import Ids
from subspan.io.options import Options
from subspan.io.roles import Role
from subspan.io.structure import Structure
from subspan.io.times import read_times
from subspan.io.workbooks import SheetGrid
from subspan.observations import Observations
from subspan.observations.labels import Labels, as_labels
from subspan.observations.times import Times
from subspan.solvers.temporal.rows import has_memory


@dataclass(frozen=True)
class Column:
    """A column of a file.

    Attributes
    ----------
    position : int
        Its place in the file, from 0.
    name : str
        Its name, made unique with `` (2)`` and so on, or its number from 1 if it has none.
    role : Role
    decimal_comma : bool
    """

    position: int
    name: str
    role: Role
    decimal_comma: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A wide table or a long list, with all that it takes to write the file back.

    Attributes
    ----------
    columns : list of Column
        Every column of the file.
    values : (n_lines, n_measured) array
        The numbers in the ``measured`` columns, with NaN in the gaps. A list has one such column.
    is_long : bool
    row_key : Column or None
        The column whose ids label the rows of a table. Without one, rows go by position from 0.
    """

    grid: Grid
    structure: Structure
    columns: list[Column]
    values: Array
    row_ids: Ids
    column_ids: Ids
    is_long: bool
    row_key: Column | None = None
    options: Options = field(default_factory=Options)

    @cached_property
    def measured(self) -> list[Column]:
        """The columns that ``values`` holds."""
        return [each for each in self.columns if each.role in (Role.MEASUREMENT, Role.VALUE)]

    @cached_property
    def gaps(self) -> tuple[Array, Array]:
        """The indices of the gaps in ``values``, line by line."""
        lines, columns = np.nonzero(np.isnan(self.values))
        return lines, columns

    @property
    def is_workbook(self) -> bool:
        """Whether it came from a workbook, which may hold more than ``write_table`` writes."""
        return isinstance(self.grid, SheetGrid)

    @property
    def line_numbers(self) -> Array:
        """Where each line of ``values`` stands in the file, counted from 1."""
        return self.structure.lines + 1

    def ids(self, cells: Any = ...) -> tuple[Array, Array]:
        """The row and column ids of some cells, such as ``gaps``, as an estimator takes them."""
        rows, columns = self._labels(cells)
        return np.asarray(rows), np.asarray(columns)

    def _labels(self, cells: Any = ...) -> list[Labels]:
        return [ids.at(self.values.shape, cells) for ids in (self.row_ids, self.column_ids)]

    @cached_property
    def times(self) -> Times | None:
        """When each of the ``row_ids.labels`` was observed, if the file says."""
        columns = [each for each in self.columns if each.role in (Role.TIME, Role.ROW)]
        if self.options.ignore_time or not columns:
            return None
        lines = np.empty(len(self.row_ids.labels), np.intp)
        lines[self.row_ids.codes[:, 0]] = self.structure.lines
        cells = self.grid.cells[:, [each.position for each in columns]][lines]
        texts = {each.name: as_text(part) for each, part in zip(columns, cells, strict=True)}
        readings = read_times(texts, self.options.dates)
        if len(readings) < 2:
            return next(iter(readings), None)
        data = self._triplets()
        if any(has_memory(data.cells, self._on_rows(data, times)) for times in readings):
            raise ValueError(
                f"Nothing shows whether the dates in {', '.join(map(repr, texts))} have the day or "
                "the month first. Pass --dates dmy or --dates mdy, or --ignore-time."
            )
        return None

    def _on_rows(self, data: Observations, times: Times) -> Times:
        return times.take(self.row_ids.labels.get_indexer(pd.Index(data.row_axis.ids())))

    def observations(self, *, as_list: bool = False) -> Observations:
        """The observed cells, in the order of the file, with the ``times`` of their rows.

        With ``as_list``, a table gives them as triplets, which ``fold_in`` takes with the columns
        in any order and with some of them absent.
        """
        if not (self.is_long or as_list):
            times = self.times and self.times.take(self.row_ids.codes[:, 0])
            return Observations(self.to_frame(), times=times)
        data = self._triplets()
        return Observations(data, times=self.times and self._on_rows(data, self.times))

    def _triplets(self) -> Observations:
        rows, columns = self._labels()
        return Observations.from_triplets(rows, columns, self.values.ravel())

    def to_frame(self) -> pd.DataFrame:
        """The measurements of a wide table, under their labels."""
        if self.is_long:
            raise ValueError("A list is not made dense; call observations() instead.")
        rows = self.row_ids.labels
        if not (isinstance(rows, pd.RangeIndex) and len(rows) == len(self.values)):
            rows = rows[self.row_ids.codes[:, 0]]
        return pd.DataFrame(self.values, rows, self.column_ids.labels, copy=False)

    def with_columns(self, labels: Iterable[Any]) -> Self:
        """The same cells on the column labels of a model, or of another file.

        A table's columns are matched by name, or by position if either side has no names.
        """
        known = as_labels(labels)
        ids = self.column_ids.matched(known)
        if self.is_long:
            return replace(self, column_ids=ids)
        is_known = ids.labels.isin(known)
        unnamed = known.equals(pd.RangeIndex(len(known))) and not is_known.any()
        if unnamed or not self.structure.has_header:
            if len(known) != len(self.measured):
                raise ValueError(
                    f"Columns without names are matched by position, but there are "
                    f"{len(self.measured)} measurements here and {len(known)} were fitted."
                )
            return replace(self, column_ids=replace(ids, labels=known))
        if not is_known.all():
            raise ValueError(
                f"The columns {ids.labels[~is_known][:5].tolist()} were not among those fitted. "
                "To carry them through unchanged, name them with --keep."
            )
        return replace(self, column_ids=ids)

    def held_out_from(self, train: "Table") -> Observations:
        """These cells as test cells of another file.

        Two tables are matched by their labels or else line by line, and the cells that ``train``
        has too are left out, since they would be no test.
        """
        own = self.with_columns(train.column_ids.labels)
        labelled = all(each.is_long or each.row_key is not None for each in (self, train))
        if labelled or self.is_long:
            rows = self.row_ids.matched(train.row_ids.labels)
        else:
            rows = Ids(train.row_ids.labels, train.row_ids.codes[self._lines_in(train)])
        own = replace(own, row_ids=rows)
        if not (self.is_long or train.is_long):
            is_new = train.to_frame().reindex_like(own.to_frame()).isna()
            own = replace(own, values=np.where(is_new, self.values, np.nan))
            if np.isnan(own.values).all():
                raise ValueError("The test table has no value where the training table has a gap.")
        return own._triplets()

    def _lines_in(self, train: "Table") -> Array:
        """The line of ``train`` at the same place as each line here. Empty lines count."""
        own, other = (each.structure.lines - each.structure.start for each in (self, train))
        is_shorter = self.grid.cells.height - self.structure.start <= other[-1]
        if train.is_long or is_shorter or not np.isin(own, other).all():
            raise ValueError(
                "The rows have no ids, so the test table is matched line by line, but its lines "
                f"are not those of the training file ({own.size:,} against {other.size:,})."
            )
        return np.searchsorted(other, own)

    def __repr__(self) -> str:
        kind = "list" if self.is_long else "table"
        return f"<Table: a {kind} of {len(self.values):,} lines with {self.gaps[0].size:,} gaps>"
