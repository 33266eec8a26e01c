"""Arrays and frames as tables of floats."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils import check_array

from subspan._typing import Array
from subspan.observations.labels import Axis, Labels, as_labels
from subspan.observations.times import Times

_NUMBER_KINDS = {"empty", "integer", "floating", "mixed-integer-float", "decimal"}


def is_frame(data: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(data))


def as_frame(data: Any) -> "nw.DataFrame[Any]":
    """Any library's frame. Columns of pandas are renamed by position, as it allows repeats."""
    if isinstance(data, pd.DataFrame):
        data = data.set_axis(range(data.shape[1]), axis=1)
    frame: nw.DataFrame[Any] = nw.from_native(data, eager_only=True)
    return frame


def holds_numbers(column: "nw.Series[Any]") -> bool:
    """Whether a column is numeric, whatever type its library gave it. An empty one counts."""
    if column.dtype.is_numeric():
        return True
    if column.dtype in (nw.Object, nw.Unknown):
        present = column.drop_nulls().to_list()
        return pd.api.types.infer_dtype(present) in _NUMBER_KINDS
    return False


def as_floats(column: "nw.Series[Any]") -> Array:
    """A numeric column with NaN for every kind of null."""
    native = column.to_native()
    if isinstance(native, pd.Series):
        return native.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.asarray(column.to_numpy(), np.float64)


def time_column(data: Any) -> int | None:
    """The position of a frame's one column of dates or times, unless its index has the times."""
    if not is_frame(data) or (isinstance(data, pd.DataFrame) and Times.of(data.index)):
        return None
    if isinstance(data, pd.DataFrame):
        candidates = [j for j, dtype in enumerate(data.dtypes) if not _is_plain(dtype)]
        found = [
            j for j in candidates if data.dtypes.iloc[j].kind != "m" and Times.of(data.iloc[:, j])
        ]
    else:
        found = [
            j
            for j, kind in enumerate(as_frame(data).schema.dtypes())
            if kind in (nw.Date, nw.Datetime)
        ]
    return found[0] if len(found) == 1 else None


def without_times(data: Any) -> tuple[Any, Any]:
    """A frame less its ``time_column``, and that column. Anything else is returned with None."""
    if (j := time_column(data)) is None:
        return data, None
    others = [k for k in range(data.shape[1]) if k != j]
    if isinstance(data, pd.DataFrame):
        return data.iloc[:, others], data.iloc[:, j]
    frame = as_frame(data)
    column, zone = frame[:, j], getattr(frame[:, j].dtype, "time_zone", None)
    stamps = pd.DatetimeIndex(column.to_numpy())
    if zone:
        stamps = stamps.tz_localize("UTC").tz_convert(zone)
    return frame[:, others].to_native(), stamps


def as_table(data: Any) -> tuple[Array, Axis, Axis]:
    """A ``float64`` array with NaN in the gaps, and its axes. It may share the data's memory."""
    if is_frame(data):
        return _frame_as_table(data)
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    table = check_array(data, dtype=np.float64, ensure_all_finite=False, input_name="X")
    return table, Axis("row", table.shape[0]), Axis("column", table.shape[1])


def _frame_as_table(data: Any) -> tuple[Array, Axis, Axis]:
    frame = as_frame(data)
    n, m = frame.shape
    if not n or not m:
        raise ValueError(f"The frame has {n} rows and {m} columns; it needs at least one of each.")
    if isinstance(data, pd.DataFrame) and all(_is_plain(dtype) for dtype in data.dtypes):
        table = data.to_numpy(np.float64)
    else:
        table = np.empty((n, m), order="F")
        for j, column in enumerate(frame.iter_columns()):
            if column.dtype != nw.Boolean and not holds_numbers(column):
                name = data.columns[j] if isinstance(data, pd.DataFrame) else column.name
                raise ValueError(
                    f"Column {name!r} holds {column.dtype}, not numbers. Leave it out or "
                    "make it the index, or call subspan.complete, which carries it through."
                )
            table[:, j] = as_floats(column)
    if isinstance(data, pd.DataFrame):
        return table, _axis("row", data.index), _axis("column", data.columns)
    return table, Axis("row", n), Axis("column", m, as_labels(frame.columns))


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _axis(name: str, index: Labels) -> Axis:
    """The index that pandas supplies when there is none counts as no labels."""
    by_position = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
    return Axis(name, len(index), None if by_position else index)
