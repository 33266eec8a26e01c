import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from subspan import Observations


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok"])
def test_every_sparse_layout_gives_its_stored_cells(layout):
    matrix = sparse.coo_array(([1.5, 2.5, np.nan], ([0, 2, 1], [1, 0, 1])), (3, 2))
    dense = Observations(matrix.asformat(layout)).to_dense()
    assert_array_equal(dense, [[np.nan, 1.5], [np.nan, np.nan], [2.5, np.nan]])


def test_a_repeated_cell_is_neither_summed_nor_dropped():
    for data in (
        Observations(sparse.coo_array(([1.0, 4], ([0, 0], [0, 0])))),
        Observations.from_triplets(["a", "a"], [7, 7], [1, 4]),
    ):
        assert data.values.tolist() == [1, 4]
        assert data.to_dense().tolist() == [[2.5]]


def test_a_nan_value_is_missing_but_its_ids_are_kept():
    data = Observations.from_triplets(["a", "b"], ["x", "y"], [1, None])
    assert (len(data), data.shape) == (1, (2, 2))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_id_is_named(missing):
    with pytest.raises(ValueError, match=r"Entry 1 lacks an id: row .*, column 'y'"):
        Observations.from_triplets(["a", missing], ["x", "y"], [1, 2])


def test_an_infinite_value_is_named():
    with pytest.raises(ValueError, match="row 'b', column 7 is infinite"):
        Observations.from_triplets(["a", "b"], [5, 7], [1, np.inf])


def test_lists_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="2 row ids, 2 column ids and 1 values"):
        Observations.from_triplets([0, 1], [0, 1], [1])


@pytest.mark.parametrize(
    "series", [list, np.array, pd.Series, pd.Categorical, pl.Series, pd.array, iter]
)
def test_triplets_come_back_as_given(series):
    rows, columns, values = ["b", "007", "7", "b"], [2**62, -3, 2**62 + 1, -3], [1.0, 0, 3, 4]
    data = Observations.from_triplets(series(rows), series(columns), series(values))
    assert data.shape == (3, 3)
    assert [part.tolist() for part in data.to_triplets()] == [rows, columns, values]


def test_positions_must_fit_the_shape():
    with pytest.raises(IndexError, match="5 is out of range for 5 columns"):
        Observations.from_triplets([0], [5], [1], shape=(2, 5))


def test_a_text_column_is_named():
    with pytest.raises(ValueError, match="Column 'site' holds"):
        Observations(pd.DataFrame({"site": ["a", "b"], "x": [1, 2]}))


def test_ids_of_the_wrong_kind_are_refused():
    data = Observations.from_triplets([1, 2], [1, 2], [1, 2])
    with pytest.raises(ValueError, match="labels are numbers, such as row 1, but text"):
        data.row_axis.locate(["1"])
