"""Inputs that break other tools, for every completion estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from subspan import (
    SVT,
    EmptyColumnWarning,
    GaussNewtonCompletion,
    LMaFit,
    MonotoneCompletion,
    Observations,
    complete,
)
from subspan.completion.published import PenalisedCompletion
from subspan.datasets import make_low_rank, make_ratings
from subspan.metrics import rmse


def test_a_stored_zero_is_an_observation(estimator):
    matrix = sparse.coo_array(([0.0, 0, 0, 9, 9, 9], ([0, 1, 2, 0, 1, 3], [0, 0, 0, 1, 1, 1])))
    filled = estimator.fit_transform(matrix.tocsr())
    assert_array_equal(filled[:3, 0], 0)
    assert filled[3, 0] < 2
    assert filled[2, 1] > 7


def test_infinity_is_named(estimator, table):
    table[5, 2] = -np.inf
    with pytest.raises(ValueError, match="row 5, column 'x2' is infinite"):
        estimator.fit(pd.DataFrame(table).add_prefix("x"))


def test_a_repeated_cell_counts_twice(estimator, table):
    rows, columns, values = Observations(table).to_triplets()
    row, column = np.argwhere(np.isnan(table))[0]

    def estimate(*extra):
        n = len(extra)
        data = Observations.from_triplets([*rows, *[row] * n], [*columns, *[column] * n],
                                          [*values, *extra])  # fmt: skip
        return estimator.fit(data).predict_entries(row, column)[0]

    unseen = estimate()
    assert unseen < estimate(unseen + 0.3) < estimate(*[unseen + 0.3] * 6) < unseen + 0.3


def test_an_empty_row_gets_the_column_means(estimator, table, expect_failure):
    expect_failure(MonotoneCompletion, "With no offsets, its estimates miss the columns' means.")
    table += np.arange(20)
    table[4] = np.nan
    filled = estimator.fit_transform(table)
    assert_allclose(filled[4], np.delete(filled, 4, axis=0).mean(axis=0), atol=0.03)
    assert_array_equal(estimator.is_known([3, 4], 0), [True, False])


def test_an_unseen_id_gets_the_offset_that_is_known(estimator, rng):
    rows, columns = rng.integers(0, (200, 60), (3000, 2)).T
    values = 50 + 2 * (rows % 2) - 4 * (columns % 2) + 0.1 * rng.standard_normal(3000)
    estimator.fit(Observations.from_triplets(rows, columns, values))
    cells = [999, 999, 0, 1, 999], [0, 1, 999, 999, 999]
    assert_allclose(estimator.predict_entries(*cells), [51, 47, 48, 50, 49], atol=0.25)
    assert not estimator.is_known(*cells).any()


def test_an_empty_column_of_a_table_stays_missing_and_is_named(estimator, table):
    frame = pd.DataFrame(table).add_prefix("x").assign(x3=np.nan)
    with pytest.warns(EmptyColumnWarning, match="'x3'"):
        filled = estimator.fit_transform(frame)
    assert_array_equal(np.isnan(filled), np.broadcast_to(frame.columns == "x3", table.shape))
    assert list(estimator.empty_columns_) == ["x3"]


def test_an_empty_column_on_a_shared_scale_is_filled(estimator, table):
    table[:, 3] = np.nan
    assert np.isfinite(estimator.set_params(scale="shared").fit_transform(table)).all()


def test_a_constant_column_is_filled_with_its_value(estimator, table):
    table[:, 0] = np.where(np.isnan(table[:, 0]), np.nan, 7)
    assert_array_equal(estimator.fit_transform(table)[:, 0], 7)


@pytest.mark.parametrize(
    ("scale", "offset"), [(np.tile([1e-6, 1e6], 10), 0), (1, 1e9), (1e-6, 0), (1e100, 0)]
)
def test_units_do_not_change_the_answer(estimator, table, scale, offset, expect_failure):
    if np.ndim(scale):
        expect_failure(MonotoneCompletion, "Columns share a link as they are only in like units.")
    expected = clone(estimator).fit_transform(table)
    filled = estimator.fit_transform(table * scale + offset)
    assert_allclose((filled - offset) / scale, expected, atol=2e-3)


def test_ratings_stay_on_their_scale(estimator):
    ratings = make_ratings(300, 100, 12_000, random_state=0)
    filled = estimator.fit_transform(ratings)
    assert filled.min() >= 1
    assert filled.max() == 5


def test_concentrations_stay_non_negative(estimator, table):
    concentrations = np.exp(table)
    assert estimator.fit_transform(concentrations).min() >= 0


def test_a_true_extreme_is_not_clipped(estimator, planted, expect_failure):
    expect_failure((PenalisedCompletion, SVT), "The nuclear norm is least with a smaller value.")
    table, truth = planted
    table[0] = 25 * truth[0] / np.abs(truth[0]).max()
    column = np.abs(table[0]).argmax()
    extreme, table[0, column] = table[0, column], np.nan
    assert_allclose(estimator.fit_transform(table)[0, column], extreme, rtol=0.1)


@pytest.mark.parametrize("outlier", [-9999, 60, 1e30])
def test_one_gross_outlier_does_no_harm(estimator, planted, outlier):
    table, truth = planted
    gaps = np.isnan(table)
    clean = rmse(truth[gaps], clone(estimator).fit_transform(table)[gaps])
    row, column = np.argwhere(~gaps)[50]
    table[row, column] = outlier
    filled = estimator.fit_transform(table)
    assert rmse(truth[gaps], filled[gaps]) < 1.1 * clean
    assert filled[row, column] == outlier
    assert estimator.outliers_.to_numpy().tolist() == [[row, column, outlier]]


@pytest.mark.parametrize("where", [np.s_[[3, 50, 90], 4], np.s_[7, [1, 2]], np.s_[7, :]])
def test_a_code_that_recurs_does_no_harm(estimator, planted, where):
    table, truth = planted
    table[where] = -9999
    gaps = np.isnan(table)
    assert rmse(truth[gaps], estimator.fit_transform(table)[gaps]) < 0.12
    assert len(estimator.outliers_) == table[where].size


def test_yes_or_no_columns_keep_their_bounds_and_their_rare_values(
    estimator, table, expect_failure
):
    expect_failure(MonotoneCompletion, "Columns of like spread share one scale and its bounds.")
    answers = np.clip(np.round(3 + 1.5 * table), 1, 5)
    answers[:, 0], answers[:, 1] = np.heaviside(table[:, 0], 1), np.arange(120) == 9
    filled = estimator.fit_transform(answers)
    assert 0 <= filled[:, 0].min() <= filled[:, 0].max() <= 1
    assert estimator.outliers_.empty


def test_one_gross_outlier_among_ratings_does_no_harm(estimator, expect_failure):
    expect_failure(MonotoneCompletion, "It is left out, but one cell fewer changes the rank.")
    expect_failure(
        (GaussNewtonCompletion, LMaFit, SVT), "It is left out, but validation chooses anew."
    )
    rows, columns, values = make_ratings(300, 400, 12_000, random_state=0).to_triplets()
    clean = clone(estimator).fit(Observations.from_triplets(rows, columns, values))
    estimator.fit(Observations.from_triplets(rows, columns, np.append(-9999, values[1:])))
    assert rmse(*(m.predict_entries(rows, columns) for m in (clean, estimator))) < 0.1
    assert len(estimator.outliers_) == 1


def test_one_gross_outlier_in_a_new_row_does_no_harm(estimator, planted):
    table, truth = planted
    row = np.append(-9999, np.where(np.arange(1, 20) % 4, truth[0, 1:], np.nan))
    assert_allclose(estimator.fit(table[1:]).transform([row])[0, 1:], truth[0, 1:], atol=0.15)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "float32": lambda t: t.astype(np.float32),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "strided": lambda t: np.repeat(t, 2, axis=1)[:, ::2],
    "lists": lambda t: [[None if np.isnan(x) else x for x in row] for row in t],
    "masked": np.ma.masked_invalid,
    "masked uint8": lambda t: np.ma.array(np.nan_to_num(t).astype(np.uint8), mask=np.isnan(t)),
    "pandas Int64": lambda t: pd.DataFrame(t).astype("Int64"),
    "pandas Float32": lambda t: pd.DataFrame(t).astype("Float32"),
    "pandas object": lambda t: pd.DataFrame(t).astype(object).where(~np.isnan(t), None),
    "polars NaN": pl.DataFrame,
    "polars null": lambda t: pl.DataFrame(t).fill_nan(None).cast(pl.UInt8),
}


def test_the_container_does_not_change_the_answer(estimator, table):
    counts = np.round(120 + 20 * table[:40, :8])
    expected = estimator.fit_transform(counts)
    for name, form in FORMS.items():
        assert_array_equal(clone(estimator).fit_transform(form(counts)), expected, name)


@pytest.mark.parametrize(
    "ids", [["007", "7", "7.0"], [2**63 - 1, 2**63 - 2, 0], [-5, 5, 0], [7, "7", 2.5],
            np.array([2**64 - 1, 2**64 - 2, 0], np.uint64), [("a", 1), ("a", 2), ("b", 1)]],
    ids=str,
)  # fmt: skip
def test_ids_are_kept_exactly(estimator, ids):
    rows = [label for label in ids for _ in range(30)]
    values = np.repeat([10.0, 20, 30], 30) + np.sin(np.arange(90))
    estimator.fit(Observations.from_triplets(rows, np.arange(90) % 5, values))
    assert set(estimator.row_labels_.tolist()) == set(rows)
    assert_allclose(estimator.predict_entries(ids, 0), [10, 20, 30], atol=1.5)


def test_a_position_out_of_range_is_an_error(estimator, table):
    estimator.fit(table)
    for row in -1, 120:
        with pytest.raises(IndexError, match=f"{row} is out of range for 120 rows"):
            estimator.predict_entries([row], [0])


def test_different_columns_are_named(estimator, table):
    frame = pd.DataFrame(table).add_prefix("x")
    estimator.fit(frame)
    with pytest.raises(ValueError, match="column 'x19' stands where column 'x0' stood"):
        estimator.transform(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match=r"lacks the columns \['x4'\]"):
        estimator.transform(frame.drop(columns="x4"))
    with pytest.raises(ValueError, match="no column 'y'"):
        estimator.predict_entries([0], ["y"])


def test_one_column_is_filled_with_about_its_mean(estimator):
    assert_allclose(estimator.fit_transform([[1.5], [np.nan], [2.5], [5]])[1], 3, atol=0.5)


def test_one_row_or_one_cell_says_nothing_of_other_columns(estimator):
    with pytest.warns(EmptyColumnWarning):
        assert_array_equal(estimator.fit_transform([[1.5, np.nan, 8]]), [[1.5, np.nan, 8]])
    with pytest.warns(EmptyColumnWarning):
        filled = estimator.fit_transform([[1.5, np.nan], [np.nan, np.nan]])
    assert_array_equal(filled, [[1.5, np.nan], [1.5, np.nan]])


def test_one_rating_stands_for_all(estimator):
    estimator.fit(Observations.from_triplets(["ann"], ["up"], [4]))
    assert_array_equal(estimator.predict_entries(["ann", "bob"], ["jaws", "up"]), 4)


def test_a_table_with_no_gaps_comes_back_as_it_is(estimator, planted):
    assert_array_equal(complete(planted[1], estimator), planted[1])


def test_no_cells_is_an_error(estimator):
    for empty in np.full((3, 2), np.nan), Observations.from_triplets([], [], []):
        with pytest.raises(ValueError, match="no observed cells; at least one is needed"):
            estimator.fit(empty)


def test_a_rank_above_the_limit_names_the_limit(estimator, table):
    with pytest.raises(ValueError, match="n_components=21 is above 20"):
        estimator.set_params(n_components=21).fit(table)


@pytest.mark.filterwarnings("ignore::subspan.EmptyColumnWarning")
@pytest.mark.parametrize("seed", range(40))
def test_any_tiny_table_gets_sensible_values(estimator, seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 12, 2)
    noise, observed = rng.choice([0, 0.3]), rng.uniform(0.3, 1)
    table, truth = make_low_rank(n, m, rank=2, noise=noise, observed=observed, random_state=seed)
    table[0, 0] = truth[0, 0]
    filled = estimator.fit_transform(table)[:, ~np.isnan(table).all(axis=0)]
    assert np.abs(filled).max() <= 3 * np.nanmax(np.abs(table))
