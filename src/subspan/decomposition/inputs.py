"""From the user's data, real or complex, to samples in units that suit the arithmetic."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from subspan._parameters import refuse_weights
from subspan._typing import Array
from subspan.linalg.axes import power
from subspan.linalg.blocks import add_up, blocks
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.threads import Threads
from subspan.observations import Axis, Observations
from subspan.observations.labels import as_labels
from subspan.observations.tables import as_table
from subspan.solvers.pca.gaps import GappySamples
from subspan.solvers.pca.samples import FullSamples, Samples

_GLANCE = 500  # Rows that show the size of each column well enough.
_FAR = 10.0  # Spreads from zero beyond which a column is shifted before any sum is taken.
_SWAMPS = 1e12  # Times the usual size in its column.
_RANGE = 1e60  # The theory takes fourth powers.


class Data(NamedTuple):
    """A table with no gaps, perhaps the caller's own memory, or else the observed cells."""

    values: Array | CompressedRows
    rows: Axis
    columns: Axis

    @classmethod
    def of(cls, X: Any, threads: Threads) -> Self:
        if sparse.issparse(X) or isinstance(X, Observations):
            return cls._of_cells(X)
        table, rows, columns = _as_table(X)
        if table.flags.f_contiguous and not table.flags.c_contiguous:
            table = np.ascontiguousarray(table)
        parts = blocks(rows.size, 1 + (1 << 18) // columns.size)
        if not add_up(lambda part: [_has_gaps(table[part])], parts, threads)[0]:
            return cls(table, rows, columns)
        if (infinite := np.isinf(table)).any():
            i, j = np.argwhere(infinite)[0]
            raise ValueError(
                f"The value at {rows.describe(i)}, {columns.describe(j)} is infinite (inf). "
                "Use NaN for a missing value."
            )
        seen = ~np.isnan(table)
        indptr = np.append(0, np.cumsum(seen.sum(axis=1)))
        indices = np.broadcast_to(np.arange(columns.size, dtype=np.int32), seen.shape)[seen]
        values = table[seen].astype(np.result_type(table, np.float64), copy=False)
        return cls(CompressedRows(indptr, indices, values, columns.size), rows, columns)

    @classmethod
    def _of_cells(cls, X: Any) -> Self:
        is_complex = sparse.issparse(X) and X.dtype.kind == "c"
        if is_complex:
            X = X.tocoo()
            numbers = X.data[~np.isnan(np.abs(X.data))]
            X = sparse.coo_array((np.abs(X.data), X.coords), X.shape)
        data = Observations(X)
        refuse_weights(data.weights, "PCA")
        if not all(data.shape):
            raise ValueError(f"The data need a row and a column, and have the shape {data.shape}.")
        cells = data.cells.by_row()
        if is_complex:
            cells = cells.with_values(numbers[np.argsort(data.rows, kind="stable")].astype(complex))
        if len(data) == data.shape[0] * data.shape[1]:
            table = np.full(data.shape, np.nan, cells.values.dtype)
            table[cells.row_of_cells(), cells.indices] = cells.values
            if not np.isnan(table).any():
                return cls(table, data.row_axis, data.column_axis)
        return cls(cells, data.row_axis, data.column_axis)

    @property
    def cells(self) -> CompressedRows:
        if isinstance(self.values, CompressedRows):
            return self.values
        n, d = self.values.shape
        values = self.values.astype(np.result_type(self.values, np.float64), "C").ravel()
        return CompressedRows(
            d * np.arange(n + 1), np.tile(np.arange(d, dtype=np.int32), n), values, d
        )

    @property
    def numbers(self) -> Array:
        return self.values.values if isinstance(self.values, CompressedRows) else self.values

    @property
    def is_complex(self) -> bool:
        return self.numbers.dtype.kind == "c"

    def as_complex(self) -> Self:
        if isinstance(self.values, CompressedRows):
            return self._replace(values=self.values.with_values(self.values.values + 0j))
        return self._replace(values=self.values + 0j)

    def then(self, more: Self) -> Self:
        """A copy of these rows, followed by more."""
        rows = Axis("row", self.rows.size + more.rows.size)
        if isinstance(self.values, np.ndarray) and isinstance(more.values, np.ndarray):
            return self._replace(values=np.vstack([self.values, more.values]), rows=rows)
        a, b = self.cells, more.cells
        indptr = np.append(a.indptr, a.indptr[-1] + b.indptr[1:])
        joined = np.append(a.indices, b.indices), np.append(a.values, b.values)
        return self._replace(values=CompressedRows(indptr, *joined, a.n_columns), rows=rows)

    def check_no_cell_swamps(self) -> None:
        """Refuse a value in whose rounding error all the others are lost."""
        cells = self.cells
        if not (sizes := np.abs(cells.values)).any():
            return
        worst = sizes.argmax()
        row, column = cells.row_of_cells()[worst], cells.indices[worst]
        if sizes[worst] > _SWAMPS * np.median(sizes[(cells.indices == column) & (sizes > 0)]):
            raise ValueError(
                f"The value at {self.rows.describe(row)}, {self.columns.describe(column)} is "
                f"{cells.values[worst]:g}, which swamps the others. Use NaN for a missing value."
            )

    def check_table_fits(self) -> None:
        if isinstance(self.values, CompressedRows):
            Cells.from_rows(self.values).check_table_fits()


@dataclass(frozen=True)
class Units:
    """A solver sees ``(value - origin) / scale``.

    Attributes
    ----------
    mean, variances
        Of what the solver sees. Unless they were asked to be exact, those of a long table come
        from some of its rows. Without centring, both are about zero.
    seen, live
        The columns that have values, and those whose values vary.
    """

    origin: Array
    scale: Array
    mean: Array
    variances: Array
    seen: Array
    live: Array

    @classmethod
    def of(cls, data: Data, center: bool, standardize: bool, exact: bool = False) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(data.values, CompressedRows):
                mean, spreads, seen = _cell_moments(data.values, center)
            else:
                mean, spreads = _table_moments(data.values, center, exact or standardize)
                seen = np.ones(mean.size, bool)
        live = spreads != 0
        if live.any() and not 1 / _RANGE < spreads.max() < _RANGE:
            column = data.columns.describe(int(spreads.argmax()))
            raise ValueError(
                f"The spread of {column} is outside {1 / _RANGE:g} to {_RANGE:g}. Change the "
                "units, and use NaN for missing values."
            )
        live &= spreads > 1 / _RANGE**2
        scale = np.where(live & standardize, spreads, 1)
        middle = mean
        if center and isinstance(table := data.values, np.ndarray):  # No outlier moves a median.
            middle = np.median(table[:: 1 + len(table) // 50].astype(mean.dtype), axis=0)
            near = _FAR * np.abs(table[:: 1 + len(table) // 50] - middle).mean(axis=0)
        else:
            near = _FAR * spreads
        is_far = np.abs(middle) > np.where(near > 0, near, np.median(near))
        origin = middle if standardize or is_far.any() else 0 * mean
        return cls(
            origin, scale, (mean - origin) / scale, (live * spreads / scale) ** 2, seen, live
        )

    def widened(self, data: Data, center: bool, standardize: bool) -> Self:
        """With the columns that come to life in more rows. The solver's mean stays right."""
        if self.live.all():
            return self
        new = type(self).of(data, center, standardize=False, exact=True)
        theirs = new.origin + new.mean
        ours = np.where(self.seen | ~new.seen, self.origin + self.mean, theirs)
        variances = new.seen * (new.variances + power(theirs - ours))
        wakes = ~self.live & (variances > 0)
        # Such a column holds the solver's mean at ``self.mean``, whatever its scale.
        scale = np.where(wakes & standardize, np.sqrt(variances), self.scale)
        return type(self)(
            np.where(self.live, self.origin, ours - scale * self.mean), scale, self.mean,
            np.where(wakes, variances / scale**2, self.variances),
            self.seen | new.seen, self.live | wakes,
        )  # fmt: skip

    def samples(self, data: Data) -> Samples:
        values = data.values
        is_same = not self.origin.any() and (self.scale == 1).all()
        if isinstance(values, np.ndarray):
            return FullSamples(
                values if is_same else (values - self.origin) / self.scale, self.live
            )
        if not is_same:
            columns = values.indices
            values = replace(
                values, values=(values.values - self.origin[columns]) / self.scale[columns]
            )
        return GappySamples(values, self.live)


def group_labels(groups: Any, rows: Axis) -> "pd.Index[Any]":
    """A label for each row."""
    labels = as_labels(groups)
    if len(labels) != rows.size:
        raise ValueError(f"groups has {len(labels)} labels for {rows.size} rows.")
    if not isinstance(labels, pd.MultiIndex) and labels.hasnans:
        raise ValueError(f"The group of {rows.describe(int(labels.isna().argmax()))} is missing.")
    return labels


def _as_table(X: Any) -> tuple[Array, Axis, Axis]:
    """As ``as_table``, but complex numbers pass, and single precision is not copied."""
    if isinstance(X, pd.DataFrame) and any(dtype.kind == "c" for dtype in X.dtypes):
        numbers = X.to_numpy(complex)
        return numbers, *as_table(pd.DataFrame(numbers.real, X.index, X.columns))[1:]
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if isinstance(X, np.ndarray) and X.dtype.kind == "c":
        numbers = np.ma.filled(X, np.nan)
        return numbers, *as_table(numbers.real)[1:]
    if type(X) is np.ndarray and X.dtype == np.float32 and X.ndim == 2 and X.size:
        return X, Axis("row", X.shape[0]), Axis("column", X.shape[1])
    return as_table(X)


def _has_gaps(block: Array) -> Array:
    return np.array(not np.isfinite(block).all())


def _table_moments(table: Array, center: bool, exact: bool) -> tuple[Array, Array]:
    """The mean and spread of each column; the spread is 0 only if it is constant."""

    def moments(part: Array) -> tuple[Array, Array]:
        anchor = part[0].astype(np.result_type(part, np.float64)) * center
        shifted = part - anchor
        mean = shifted.mean(axis=0) * center
        shifted -= mean
        return anchor + mean, _spread(np.sqrt(power(shifted).mean(axis=0)), shifted.any(axis=0))

    stride = 1 if exact else 1 + len(table) // _GLANCE
    mean, spreads = moments(table[::stride])
    if stride > 1 and (flat := spreads == 0).any():
        mean[flat], spreads[flat] = moments(table[:, flat])
    return mean, spreads


def _cell_moments(cells: CompressedRows, center: bool) -> tuple[Array, Array, Array]:
    columns, d = cells.indices, cells.n_columns

    def totals(values: Array) -> Array:
        return np.asarray(np.ones(cells.n_rows) @ cells.matrix(values))

    counts, anchor = np.bincount(columns, minlength=d), np.zeros(d, cells.values.dtype)
    if center:
        anchor[columns] = cells.values
    shifted = cells.values - anchor.take(columns)
    mean = center * totals(shifted) / np.maximum(counts, 1)
    squares = totals(power(shifted)) / np.maximum(counts, 1) - power(mean)
    varies = totals(shifted != 0) > 0
    return anchor + mean, _spread(np.sqrt(np.maximum(squares, 0)), varies), counts > 0


def _spread(computed: Array, varies: Array) -> Array:
    """Squares may have underflowed or overflowed."""
    return np.where(varies, np.nan_to_num(np.maximum(computed, 1e-300), nan=np.inf), 0)
