"""Completion of a table in the form it came in."""

from typing import Any, TypeVar, cast

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from subspan._base import CompletionEstimator
from subspan._typing import Array
from subspan.completion.imputer import LowRankImputer
from subspan.observations import Observations
from subspan.observations.tables import as_frame, as_table, holds_numbers, is_frame, without_times

Table = TypeVar("Table")


def complete(
    X: Table, estimator: CompletionEstimator | None = None, *, random_state: Any = 0
) -> Table:
    """Return a table with its gaps filled, as the kind of object that it came in.

    Observed cells, labels, order, and columns that hold no numbers or 64-bit ids are kept. An index
    of times, or a single date-time column, says that rows are times. The same input gives the same
    answer.

    Parameters
    ----------
    X : array, masked array, or pandas or Polars DataFrame
        NaN, null and masked cells are gaps. A sparse array or ``Observations`` comes back as a
        dense array.
    estimator : completion estimator, optional
        A copy of it is fitted, in place of ``LowRankImputer()``.
    random_state : int, Generator or RandomState
        The seed, unless the estimator has its own.

    Examples
    --------
    >>> celsius = np.linspace(-5, 30, 50)
    >>> frame = pd.DataFrame({"site": "roof", "C": celsius, "F": 32 + 1.8 * celsius})
    >>> frame.loc[7, "F"] = np.nan
    >>> complete(frame).loc[[7]].round(1)
       site    C     F
    7  roof  0.0  32.0
    """
    model = LowRankImputer() if estimator is None else clone(estimator)
    if model.random_state is None:
        model.set_params(random_state=random_state)
    model.set_output(transform="default")
    if is_frame(X):
        return cast(Table, _complete_frame(X, model))
    data = Observations(X)
    data.cells.check_table_fits()
    filled = model.fit_transform(data)
    if not sparse.issparse(X):
        filled = _as_precise_as(filled, getattr(X, "dtype", None))
    if isinstance(X, np.ma.MaskedArray):
        filled = np.ma.MaskedArray(filled, np.isnan(filled))
    return cast(Table, filled)


def _complete_frame(X: Any, model: CompletionEstimator) -> Any:
    frame, is_pandas = as_frame(X), isinstance(X, pd.DataFrame)
    numeric = [j for j, column in enumerate(frame.iter_columns()) if _is_measurement(column)]
    if not numeric:
        raise ValueError("The frame has no numeric column to fill.")
    numbers = X.iloc[:, numeric] if is_pandas else frame[:, numeric].to_native()
    gaps = np.isnan(as_table(numbers)[0])
    filled = model.fit_transform(Observations(numbers, times=without_times(X)[1]))
    changed = np.flatnonzero((gaps & ~np.isnan(filled)).any(axis=0))
    if is_pandas:
        result = X.copy()
        for k in changed:
            result.isetitem(numeric[k], _like_pandas(filled[:, k], X.dtypes.iloc[numeric[k]]))
        return result
    columns = []
    for k in changed:
        name = frame.columns[numeric[k]]
        dtype = nw.Float32 if frame.schema[name] == nw.Float32 else nw.Float64
        columns.append(nw.new_series(name, filled[:, k], dtype, backend=frame.implementation))
    return frame.with_columns(columns).to_native()


def _is_measurement(column: "nw.Series[Any]") -> bool:
    """Whole numbers too long for a float are ids, and filling the column would round them."""
    if column.dtype.is_integer() and len(present := column.drop_nulls()):
        return max(int(present.max()), -int(present.min())) <= 2**53
    return holds_numbers(column)


def _as_precise_as(values: Array, dtype: Any) -> Array:
    return values.astype(np.float32) if dtype == np.float32 else values


def _like_pandas(values: Array, dtype: Any) -> Any:
    """Floats of the column's own family. Whole numbers turn into floats, as estimates are."""
    if pd.api.types.is_float_dtype(dtype):
        return pd.array(values, dtype) if hasattr(dtype, "na_value") else values.astype(dtype)
    return pd.array(values, "Float64") if hasattr(dtype, "na_value") else values
