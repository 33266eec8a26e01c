import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from subspan import ALS, complete


@pytest.fixture
def frame(table):
    frame = pd.DataFrame(table, np.arange(120)[::-1]).add_prefix("x")
    frame.insert(2, "site", ["roof", None, "yard"] * 40)
    frame["big"] = 2**60 + np.arange(120)
    frame["small"] = frame["x0"].astype("float32")
    return frame


def test_a_pandas_frame_keeps_its_labels_order_types_and_text(frame):
    before, filled = frame.copy(), complete(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.where(frame.notna(), frame), frame)
    assert filled.columns[filled.isna().any()].tolist() == ["site"]


def test_a_polars_frame_gives_the_same_values(frame):
    given = pl.DataFrame({name: frame[name].tolist() for name in frame.columns.drop("site")})
    filled = complete(given.fill_nan(None).with_columns(site=pl.lit("roof")))
    assert filled.columns == [*given.columns, "site"]
    assert filled["big"].equals(given["big"])
    assert_allclose(filled["x5"], complete(frame)["x5"])


def test_a_64_bit_id_with_a_gap_is_not_rounded(frame):
    frame["big"] = frame["big"].astype("Int64").mask(frame.index == 5)
    assert complete(frame)["big"].equals(frame["big"])


def test_repeated_column_names_are_kept(table):
    frame = pd.DataFrame(table, columns=["a", "b"] * 10)
    filled = complete(frame)
    assert filled.columns.equals(frame.columns)
    assert_array_equal(filled, complete(table))


def test_arrays_keep_their_kind(table):
    assert complete(table.astype(np.float32)).dtype == np.float32
    masked = complete(np.ma.masked_invalid(table))
    assert isinstance(masked, np.ma.MaskedArray)
    assert not masked.mask.any()


def test_the_answer_repeats_and_the_estimator_stays_unfitted(table):
    estimator = ALS()
    assert_array_equal(complete(table, estimator), complete(table, estimator))
    assert not hasattr(estimator, "n_iter_")
