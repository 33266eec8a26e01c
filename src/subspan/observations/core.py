"""The ``Observations`` type."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from subspan._kernels.jit import frozen, plain
from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.observations.labels import Axis, Labels, as_labels
from subspan.observations.tables import as_table, without_times
from subspan.observations.times import Times


class Observations:
    """The observed cells of a matrix, with the labels of its rows and columns.

    Every estimator converts its input to this type, so it needs naming only for triplets, for
    weights, and for holding out cells.

    Parameters
    ----------
    X : array, masked array, DataFrame, SciPy sparse array or Observations
        NaN, null and masked cells are missing. In a sparse array an unstored cell is missing, a
        stored zero is an observation, and a cell stored twice is two observations.
    weights : array, optional
        A non-negative weight for each cell: shaped like a dense ``X``, or one number per
        observation in the order of ``values``. Only ``ALS`` takes weights.
    times : sequence of dates, times, periods or durations, optional
        When each row was observed, or NaT. By default these are the row labels or a frame's one
        date-time column, if either holds times. Only ``LowRankImputer`` uses them.

    Attributes
    ----------
    rows, columns : (n_cells,) int32 arrays
        The position of each observation. Tables are read row by row.
    values : (n_cells,) float64 array
    weights : (n_cells,) float64 array or None
    row_labels, column_labels : pandas.Index or None
    shape : (int, int)
        The size of the matrix. ``len()`` gives the number of observations.
    is_table : bool
        True for arrays and frames, whose columns may have unrelated units.

    Examples
    --------
    >>> ratings = Observations.from_triplets(["ann", "bob", "ann"], [7, 7, 12], [4, 5, 2])
    >>> ratings
    <Observations: 3 cells of a 2 x 2 matrix>
    >>> ratings.to_dense()
    array([[ 4.,  2.],
           [ 5., nan]])
    """

    cells: Cells
    row_axis: Axis
    column_axis: Axis
    is_table: bool
    _given_times: Times | None = None

    def __init__(self, X: Any, weights: Any = None, *, times: Any = None) -> None:
        if isinstance(X, Observations):
            self._given_times = X._given_times
            self._assign(X.cells, X.row_axis, X.column_axis, X.is_table)
        elif sparse.issparse(X):
            if X.ndim != 2:
                raise ValueError(f"Expected a 2-D sparse array, got shape {X.shape}.")
            axes = Axis("row", X.shape[0]), Axis("column", X.shape[1])
            X = X.tocoo()
            rows, columns = (plain(ids, np.int32) for ids in (X.row, X.col))
            self._assign(Cells(rows, columns, _as_values(X.data), X.shape), *axes, is_table=False)
            self._drop_missing()
        else:
            X, stamps = without_times(X)
            times = stamps if times is None else times
            table, row_axis, column_axis = as_table(X)
            seen = ~np.isnan(table)
            grid: tuple[Array, ...] = np.indices(table.shape, np.int32, sparse=True)
            rows, columns = (np.broadcast_to(positions, table.shape)[seen] for positions in grid)
            self._assign(
                Cells(rows, columns, table[seen], table.shape), row_axis, column_axis, True
            )
            self._drop_missing()
            if weights is not None and np.shape(weights) == table.shape:
                weights = np.asarray(weights)[seen]
        if weights is not None:
            self._weigh(weights)
        if times is not None:
            self._given_times = Times.of(times)
            if self._given_times is None or self._given_times.clock.size != self.shape[0]:
                raise ValueError(f"times needs a date or time for each of {self.shape[0]} rows.")

    @classmethod
    def from_triplets(
        cls,
        rows: Any,
        cols: Any,
        values: Any,
        *,
        weights: Any = None,
        shape: tuple[int, int] | None = None,
    ) -> Self:
        """Observations from a list of row ids, column ids and values.

        Ids are labels of any hashable type, kept exactly and sorted. If ``shape`` is given, they
        are positions instead. A NaN value is a missing observation, and a repeated pair is two
        observations of one cell. Like ``numpy.asarray``, this does not copy ``float64`` values.
        """
        ids, numbers = (as_labels(rows), as_labels(cols)), _as_values(values)
        if not len(ids[0]) == len(ids[1]) == len(numbers):
            raise ValueError(
                f"Got {len(ids[0])} row ids, {len(ids[1])} column ids and {len(numbers)} values; "
                "each observation needs one of each."
            )
        for index in ids:
            if not isinstance(index, pd.MultiIndex) and index.hasnans:
                at = np.flatnonzero(index.isna())[:1]
                row, column = (side[at].tolist()[0] for side in ids)
                raise ValueError(f"Entry {at[0]} lacks an id: row {row!r}, column {column!r}.")
        if shape is None:
            row_axis, row_positions = Axis.factorise("row", ids[0])
            column_axis, column_positions = Axis.factorise("column", ids[1])
        else:
            row_axis, column_axis = Axis("row", shape[0]), Axis("column", shape[1])
            row_positions, column_positions = row_axis.locate(ids[0]), column_axis.locate(ids[1])
        self = cls.__new__(cls)
        cells = Cells(row_positions, column_positions, numbers, (row_axis.size, column_axis.size))
        self._assign(cells, row_axis, column_axis, is_table=False)
        if weights is not None:
            self._weigh(weights)
        self._drop_missing()
        return self

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        """One row, at position 0, from a mapping of column labels to values."""
        self, m = cls.__new__(cls), len(row)
        positions = np.zeros(m, np.int32), np.arange(m, dtype=np.int32)
        cells = Cells(*positions, _as_values(np.array(list(row.values()), np.float64)), (1, m))
        self._assign(cells, Axis("row", 1), Axis("column", m, as_labels(row)), is_table=False)
        self._drop_missing()
        return self

    def _assign(self, cells: Cells, row_axis: Axis, column_axis: Axis, is_table: bool) -> None:
        self.cells, self.row_axis, self.column_axis = cells, row_axis, column_axis
        self.is_table = is_table

    def _drop_missing(self) -> None:
        if np.isfinite(self.values).all():
            return
        self._refuse(np.isinf(self.values), "is infinite (inf). Use NaN for a missing value")
        self.cells = self.cells[~np.isnan(self.values)]

    def _weigh(self, weights: Any) -> None:
        weights = np.asarray(weights, np.float64)
        if weights.shape != self.values.shape:
            raise ValueError(
                f"Expected one weight for each of {len(self)} observations, "
                f"got an array of shape {weights.shape}."
            )
        weights = np.where(np.isnan(self.values), 0, weights)
        self._refuse(~np.isfinite(weights) | (weights < 0), "needs a finite weight of 0 or more")
        self.cells = replace(self.cells, roots=np.sqrt(weights))

    def _refuse(self, faulty: Array, fault: str) -> None:
        if faulty.any():
            raise ValueError(f"The value at {self.describe(int(faulty.argmax()))} {fault}.")

    @property
    def rows(self) -> Array:
        return frozen(self.cells.rows)

    @property
    def columns(self) -> Array:
        return frozen(self.cells.columns)

    @property
    def values(self) -> Array:
        return frozen(self.cells.values)

    @property
    def weights(self) -> Array | None:
        return None if self.cells.roots is None else np.square(self.cells.roots)

    @property
    def row_labels(self) -> Labels | None:
        return self.row_axis.labels

    @cached_property
    def times(self) -> Times | None:
        labels = self.row_labels
        return self._given_times or (None if labels is None else Times.of(labels))

    @property
    def column_labels(self) -> Labels | None:
        return self.column_axis.labels

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        return (
            f"<Observations: {len(self):,} cells of a {self.shape[0]:,} x {self.shape[1]:,} matrix>"
        )

    def __getitem__(self, keep: Any) -> Self:
        """The observations where a boolean mask is true, in a matrix of the same shape."""
        if isinstance(keep, tuple) and len(keep) == 2 and keep[1] is Ellipsis:
            keep = keep[0]  # How scikit-learn spells it.
        keep = np.asarray(keep)
        # Integers are refused because a splitter of rows would pass them, meaning something else.
        if keep.dtype != bool or keep.shape != (len(self),):
            raise TypeError(
                f"Select observations with a boolean mask of length {len(self)}. "
                "In a scikit-learn search, pass cv=subspan.model_selection.CellKFold()."
            )
        subset = type(self)(self)
        subset.cells = self.cells[keep]
        return subset

    def on_columns(self, own: Axis, *, of_table: bool) -> Cells:
        """These cells as new rows on the training columns, which may be those ``of_table``.

        A table must have the training table's columns. A list is matched by label, and its cells
        in unknown columns, which say nothing about the known ones, are dropped.
        """
        given = self.column_axis
        if given.labels is None or (self.is_table and (of_table or own.labels is None)):
            own.require_same(given)
            return self.cells
        columns = own.locate(given.labels)[self.cells.columns]
        cells = replace(self.cells, columns=columns, shape=(self.shape[0], own.size))
        return cells.split(np.flatnonzero(columns == own.size))[0]

    def by_position(self) -> Self:
        """The same cells and times, without the row labels, which may repeat."""
        other = type(self)(self, times=self.times)
        other.row_axis = Axis("row", self.shape[0])
        return other

    def describe(self, cell: int) -> str:
        """Where an observation is, such as ``row 3, column 'ozone'``."""
        row, column = self.rows[cell], self.columns[cell]
        return f"{self.row_axis.describe(row)}, {self.column_axis.describe(column)}"

    def to_triplets(self) -> tuple[Array, Array, Array]:
        """Row ids, column ids and values. Ids are labels if there are any, else positions."""
        return self.row_axis.ids(self.rows), self.column_axis.ids(self.columns), self.values

    def to_dense(self) -> Array:
        """An array with NaN in the gaps, and the mean where a cell was observed more than once."""
        self.cells.check_table_fits()
        table = np.full(self.shape, np.nan)
        self.cells.write_into(table)
        return table


def _as_values(values: Any) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    numbers = as_labels(values)
    if numbers.dtype.kind in "cmM":
        raise ValueError(f"Values must be real numbers, not {numbers.dtype}.")
    if numbers.dtype == np.float64:
        return np.ascontiguousarray(numbers)
    return np.ascontiguousarray(numbers.to_numpy(dtype=np.float64, na_value=np.nan))
