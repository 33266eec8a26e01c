"""What can be said of a data set without a model: its names, times, counts and units."""

from functools import cached_property
from typing import Any

import numpy as np

from subspan._typing import Array
from subspan.linalg.compressed import count_cells
from subspan.observations import Axis, Observations
from subspan.observations.times import DAY
from subspan.plot.text import dates, plain, time_type
from subspan.scaling import Scaling
from subspan.solvers.temporal.rows import Series

_SHARED_TIMES = 0.02  # The share of rows in a series that may repeat a time.


class Outline:
    """Labels may repeat, so ``data`` goes by position, and ``rows`` and ``columns`` keep them."""

    def __init__(self, X: Any) -> None:
        given = Observations(X)
        if not len(given):
            raise ValueError("The data has no values, so there is nothing to show.")
        self.rows, self.columns = given.row_axis, given.column_axis
        self.data = given.by_position()
        self.data.column_axis = Axis("column", given.shape[1])

    @cached_property
    def clock(self) -> Array | None:
        """Each row's time in seconds, or NaN, if the rows can be laid out in time."""
        times = self.data.times
        if times is None or not Series.can_hold(self.data.cells, times):
            return None
        return times.clock if np.nanmax(times.clock) > np.nanmin(times.clock) else None

    @property
    def is_unordered(self) -> bool:
        """Whether the order of the rows says nothing, as in a list of ratings."""
        return self.clock is None and not self.data.is_table

    @cached_property
    def order(self) -> Array:
        """The rows that have a time, earliest first, or else all rows as they stand."""
        if self.data.times is None or self.clock is None:
            return np.arange(self.rows.size)
        return self.data.times.in_order()

    def places(self, rows: Array) -> Array:
        """Where rows lie along a figure: their times, or their positions from 1."""
        return rows + 1 if self.clock is None else dates(self.clock[rows])

    def row_name(self, row: int) -> str:
        """A row's time if that tells it apart, or else its label after the word for a row."""
        has_id = self.rows.name not in ("row", "line")
        if self.is_series and not has_id and not np.isnat(self.places(np.array(row))):
            return self.row_time(row)
        return plain(f"{self.rows.name} {self.rows.ids(np.array([row]))[0]}")

    @cached_property
    def is_series(self) -> bool:
        """Whether the rows have times, and hardly any two have the same."""
        if self.clock is None:
            return False
        return bool(np.mean(np.diff(self.clock[self.order]) == 0) < _SHARED_TIMES)

    def row_time(self, row: int) -> str:
        text = str(self.places(np.array(row)).astype(self._time_type)).replace("T", " ")
        return text if self.is_dated else text.partition(" ")[2]

    @cached_property
    def is_dated(self) -> bool:
        """Whether the times have dates. Mere times of day fall on the first day of 1970."""
        return self.clock is not None and bool(np.nanmax(np.abs(self.clock)) >= DAY)

    @cached_property
    def _time_type(self) -> str:
        assert self.clock is not None
        return time_type(self.clock[self.order])

    def column_name(self, column: int) -> str:
        """A column's label, after the word for a column if it is a mere number."""
        label = self.columns.ids(np.array([column]))[0]
        is_number = isinstance(label, int | np.integer)
        return plain(f"{self.columns.name} {label}" if is_number else label)

    def locate(self, column: Any) -> int:
        """The position of a column that is given by its label."""
        if (position := int(self.columns.locate([column])[0])) == self.columns.size:
            raise ValueError(f"There is no column {column!r}.")
        return position

    @cached_property
    def row_counts(self) -> Array:
        return count_cells(self.data.rows, self.rows.size)

    @cached_property
    def column_counts(self) -> Array:
        return count_cells(self.data.columns, self.columns.size)

    @cached_property
    def seen(self) -> tuple[Array, Array]:
        """The rows and columns of the cells that have a value. A repeated cell comes once."""
        rows, columns, m = self.data.rows, self.data.columns, self.columns.size
        if self.data.is_table:
            return rows, columns
        keys = np.sort(rows.astype(np.int64) * m + columns)
        is_new = np.diff(keys, prepend=-1) > 0
        return (rows, columns) if is_new.all() else np.divmod(keys[is_new], m)

    @cached_property
    def missing(self) -> Array:
        """The share of each column that has no value."""
        return 1 - np.bincount(self.seen[1], minlength=self.columns.size) / self.rows.size

    @cached_property
    def _units(self) -> tuple[Scaling, Array]:
        return Scaling.fit(self.data.cells, self.data.is_table, "auto")

    @property
    def scaling(self) -> Scaling:
        return self._units[0]

    @property
    def outliers(self) -> Array:
        """The indices of the gross outliers among the cells."""
        return self._units[1]

    @property
    def spreads(self) -> Array:
        """Each column's standard deviation, or the one that they share. NaN if it has none."""
        scales = self.scaling.scales[:-1]
        return np.where(scales > 0, scales, np.nan)

    @property
    def has_one_scale(self) -> bool:
        """Whether all values are taken to be in the same units, as ratings are."""
        return np.unique(self.scaling.centres[:-1][self.column_counts > 0]).size == 1
