"""Conventions, containers and awkward data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from subspan import EmptyColumnWarning, HeteroscedasticPCA, Observations, WeightedPCA
from subspan.datasets import make_sources

EXPECTED_FAILURES = {"check_complex_data": "Complex data are supported."}


@pytest.fixture(params=[1, 0.8], ids=["full", "gaps"])
def X(request):
    table = make_sources([60, 60], 8, [4, 2], [0.1, 1], observed=request.param, random_state=0)[0]
    return np.round(16 * table)


def as_sparse(X):
    seen = ~np.isnan(X)
    return sparse.coo_array((X[seen], np.nonzero(seen)), X.shape)


@parametrize_with_checks(
    [HeteroscedasticPCA(1), WeightedPCA(1)], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.asfortranarray,
        np.ma.masked_invalid,
        np.ndarray.tolist,
        as_sparse,
        Observations,
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pl.DataFrame(X).fill_nan(None),
    ],
)
def test_the_container_does_not_matter(X, convert):
    X.flags.writeable = False
    expected = HeteroscedasticPCA().fit_transform(X)
    assert_allclose(HeteroscedasticPCA().fit_transform(convert(X)), expected, atol=1e-8)


@pytest.mark.parametrize("convert", [as_sparse, pd.DataFrame, np.ma.masked_invalid])
def test_complex_containers(X, convert):
    X = X + 1j * X[::-1]
    expected = HeteroscedasticPCA(2).fit_transform(X)
    assert_allclose(HeteroscedasticPCA(2).fit_transform(convert(X)), expected, atol=1e-8)


@pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_do_not_matter(X, factor, offset):
    found = HeteroscedasticPCA().fit_transform(X * factor + offset)
    assert_allclose(found / factor, HeteroscedasticPCA().fit_transform(X), atol=1e-5)


def test_standardizing_removes_the_columns_units(X):
    units, model = np.geomspace(1e-6, 1e6, 8), HeteroscedasticPCA(2, standardize=True)
    expected = model.inverse_transform(model.fit_transform(X))
    assert_allclose(model.inverse_transform(model.fit_transform(X * units)) / units, expected)
    assert_allclose(model.scale_, np.nanstd(X * units, axis=0))


@pytest.mark.parametrize("observed", [1, 0.9])
def test_threads_do_not_matter(observed):
    X = make_sources([4500, 4500], 120, [4, 2], [0.1, 1], observed=observed, random_state=0)[0]
    assert_array_equal(*(HeteroscedasticPCA(2, n_jobs=n).fit(X).components_ for n in (1, 2)))


@pytest.mark.parametrize("noise", ["sample", "equal", "feature"])
def test_constant_and_empty_columns_and_empty_rows_change_nothing(X, noise):
    expected = HeteroscedasticPCA(noise=noise).fit(X)
    wider = np.column_stack([X, np.full((len(X), 2), [7.1, 1e9])])
    model = HeteroscedasticPCA(noise=noise).fit(wider)
    assert_allclose(model.components_, np.pad(expected.components_, ((0, 0), (0, 2))), atol=1e-3)
    padded = np.pad(wider, (0, 1), constant_values=np.nan)
    with pytest.warns(EmptyColumnWarning, match=r"\[10\]"):
        filled = model.fit(padded).denoise(padded)
    assert_allclose(filled[:-1, :8], expected.denoise(X), atol=0.3)
    assert_allclose(filled[:, 8:], np.tile([7.1, 1e9, np.nan], (len(padded), 1)))
    assert_allclose(filled[-1], model.mean_)


@pytest.mark.parametrize("noise", ["sample", "equal", "feature"])
@pytest.mark.parametrize(
    "table", [[[1, 2, 3]], [[1], [2], [4]], [[5, 5], [5, 5]], [[1, np.nan], [np.nan, 2]], np.eye(2)]
)
def test_tiny_tables_get_a_sensible_answer(table, noise):
    model = HeteroscedasticPCA(noise=noise).fit(table)
    assert model.rank_ == 0
    assert_allclose(model.mean_, np.nanmean(table, axis=0))
    assert np.isfinite([*model.transform(table).ravel(), model.score(table)]).all()


def test_sparse_data_stay_sparse(rng):
    rows, columns = rng.integers(100, size=(2, 3000))
    values = rng.standard_normal(100)[rows] * rng.standard_normal(100)[columns]
    X = sparse.coo_array((values, (rows, columns)), (40_000, 40_000))
    with pytest.warns(EmptyColumnWarning):
        model = HeteroscedasticPCA(1, noise="equal").fit(X)
    fitted = model.transform(X)[rows, 0] * model.components_[0, columns] + model.mean_[columns]
    assert_allclose(fitted, values, atol=1e-4)
    with pytest.raises(ValueError, match=r"would take 12\.8 GB"):
        model.denoise(X)
    with pytest.raises(ValueError, match="Give a smaller n_components"):
        HeteroscedasticPCA(99).fit(X)


def test_groups_are_labels_and_may_be_new(X):
    groups = np.where(np.arange(len(X)) % 2, "007", "7")
    model = HeteroscedasticPCA(2).fit(X * np.where(groups == "7", 3, 1)[:, None], groups=groups)
    assert model.groups_.tolist() == ["007", "7"]
    assert model.noise_variance_[1] > 4 * model.noise_variance_[0]
    assert_allclose(model.denoise(X, ["new"] * len(X)), model.denoise(X))


def test_frames_keep_their_names(X):
    frame = pd.DataFrame(X, columns=list("abcdefgh")).rename(index=str)
    model = HeteroscedasticPCA(2).set_output(transform="pandas")
    assert model.fit_transform(frame).index.equals(frame.index)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame.iloc[:, ::-1])


def test_running_out_of_steps_warns(X):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not HeteroscedasticPCA(2, max_iter=1).fit(X).converged_


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: m.fit(np.where(np.arange(8) == 2, np.inf, X)), "row 0, column 2 is infinite"),
        (lambda m, X: m.fit(X * 1e200), "Change the units"),
        (lambda m, X: m.fit(X * 1e-200), "Change the units"),
        (lambda m, X: m.fit(X * np.nan), "no values"),
        (lambda m, X: m.fit(X, groups=[1, 2]), "2 labels for 120 rows"),
        (lambda m, X: m.fit(X, groups=["a", None] * 60), "group of row 1 is missing"),
        (lambda m, X: m.set_params(n_components=9).fit(X), "above 8"),
        (lambda m, X: m.set_params(noise="group").fit(X), "pass groups"),
        (lambda m, X: m.set_params(noise="equal").fit(X, groups=X[:, 0]), "no use"),
        (lambda m, X: m.fit(X).advise(), "groups="),
        (lambda m, X: m.fit(X).transform(X * 1j), "fitted to real"),
        (lambda m, X: m.fit(X).partial_fit(X, groups=[1] * 120), "every call or in none"),
    ],
)
def test_bad_input_is_named(X, call, message):
    with pytest.raises(ValueError, match=message):
        call(HeteroscedasticPCA(), X)
