"""RobustPCA against planted truth, a convex solver, and awkward input."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from subspan import EmptyColumnWarning, Observations, RobustPCA
from subspan.datasets import add_outliers, make_low_rank
from subspan.linalg.quantiles import group_quantiles
from subspan.linalg.threads import Threads
from subspan.metrics import rmse, subspace_error
from subspan.solvers.robust import splitting
from subspan.solvers.robust.idle import Idle
from subspan.solvers.robust.rows import Columns, Rows

METHODS = pytest.mark.parametrize("method", ["factor", "pcp"])


def corrupted(n=150, m=60, rank=3, noise=0.0, observed=0.8, share=0.05, size=10.0):
    """A table, its low-rank part and its outliers."""
    table, truth = make_low_rank(n, m, rank=rank, noise=noise, observed=observed, random_state=1)
    table, added = add_outliers(table, share, size, random_state=2)
    return table, truth, added


def fit(X, *arguments, **parameters):
    return RobustPCA(*arguments, random_state=0, **parameters).fit(X)


@METHODS
def test_passes_the_checks_of_scikit_learn(method):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(RobustPCA(method=method, random_state=0), on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@METHODS
@pytest.mark.parametrize(("shape", "size"), [((150, 60), 10), ((60, 150), 1e9)])
def test_recovers_a_noiseless_matrix_and_its_outliers(method, shape, size):
    table, truth, added = corrupted(*shape, size=size)
    model = fit(table, method=method)
    assert model.n_components_ == 3
    assert_allclose(model.low_rank(), truth, atol=1e-5)
    assert_array_equal(model.outliers() != 0, added != 0)
    assert_allclose(model.outliers(), added, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"rank": 5, "noise": 0.001},
        {"rank": 5, "noise": 0.5},
        {"rank": 0, "noise": 1},
        {"rank": 14, "noise": 0.05, "m": 100},
        {"rank": 3, "noise": 0.05, "share": 0.25, "size": 3, "observed": 1},
        {"rank": 2, "noise": 0.05, "n": 600, "m": 12, "share": 0.02},
        {"rank": 2, "noise": 0.05, "n": 200, "m": 200, "observed": 0.15},
    ],
    ids=str,
)
def test_finds_the_rank_and_comes_near_the_error_of_an_oracle(settings):
    table, truth, added = corrupted(**settings)
    model, rank, noise = fit(table), settings["rank"], settings["noise"]
    assert model.n_components_ == rank
    # Least squares on the sound cells has this error, to first order.
    n_sound = np.sum(~np.isnan(table) & (added == 0))
    oracle = noise * np.sqrt((rank * sum(table.shape) + table.shape[1]) / n_sound)
    assert rmse(truth, model.low_rank()) < 1.3 * oracle
    assert_allclose(np.sqrt(model.noise_variance_.mean()), noise, rtol=0.12)
    assert np.sum((model.outliers() != 0) != (added != 0)) <= 3


def test_outliers_of_one_sign_and_wholly_wrong_rows_leave_the_subspace(rng):
    table, truth, added = corrupted(noise=0.05, observed=1, share=0.2, size=3)
    table += np.abs(added) - added
    table[:15] = rng.normal(0, 100, (15, 60))
    model = fit(table)
    assert model.n_components_ == 3
    assert rmse(truth[15:], model.low_rank()[15:]) < 0.025


def test_large_rows_that_follow_the_pattern_are_no_outliers(rng):
    truth = corrupted(300, 20)[1] * rng.lognormal(0, 1.2, (300, 1))
    model = fit(truth + rng.normal(0, 0.05, truth.shape))
    assert model.n_components_ == 3
    assert rmse(truth, model.low_rank()) < 0.03
    assert np.count_nonzero(model.outliers()) <= 2


def test_agrees_with_pca_on_clean_data():
    table = make_low_rank(300, 20, rank=3, noise=0.05, random_state=0)[0] + 7
    model, plain = fit(table, 3), PCA(3).fit(table)
    assert subspace_error(plain.components_, model.components_) < 0.005
    assert_allclose(model.components_, plain.components_, atol=0.02)
    assert_allclose(model.explained_variance_, plain.explained_variance_, rtol=0.02)
    assert_allclose(model.transform(table), plain.transform(table), atol=0.15)


def test_learns_the_noise_of_each_column():
    levels = np.geomspace(0.02, 0.6, 30)
    table, _, added = corrupted(400, 30, noise=levels)
    model = fit(table)
    assert_allclose(np.sqrt(model.noise_variance_[1:]), levels[1:], rtol=0.25)
    assert np.sum((model.outliers() != 0) != (added != 0)) <= 3


@METHODS
def test_new_rows_are_split_without_a_refit(method):
    table, truth, added = corrupted(200)
    model, new = fit(table[:150], method=method), table[150:]
    assert_allclose(model.low_rank(new), truth[150:], atol=1e-3)
    assert_allclose(model.outliers(new), added[150:], atol=1e-3)
    assert_allclose(model.inverse_transform(model.transform(new)), model.low_rank(new), atol=1e-9)
    assert_allclose(model.low_rank(np.full((1, 60), np.nan))[0], model.mean_)
    lone = np.append(-9999, np.full(59, np.nan))[None]
    assert model.outliers(lone)[0, 0] == pytest.approx(-9999, rel=0.01)


def test_a_residual_is_the_error_of_a_fit_without_that_cell(rng):
    loadings, noise, values = rng.normal(size=(9, 3)), rng.uniform(0.1, 1, 9), rng.normal(size=9)
    columns = Columns(loadings, np.zeros(9), noise)
    rows = Rows(Observations(values[None], np.ones(9)).cells.by_row(), *np.ones((2, 1)))
    # The conditional distribution of one Gaussian variable given the others.
    precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
    found = rows.judge(columns, Threads())
    assert_allclose(found.residuals, precision @ values / np.sqrt(np.diag(precision)))
    assert_allclose(found.shares, noise * np.diag(precision))


@pytest.mark.parametrize(("tol", "alpha"), [(1e-2, None), (1e-7, 0.4)])
def test_the_duality_gap_brackets_the_optimum_of_another_solver(tol, alpha):
    table = corrupted(14, 9, 2, noise=0.1, share=0.1)[0]
    model, seen = fit(table, method="pcp", tol=tol, alpha=alpha), ~np.isnan(table)
    assert model.alpha_ == pytest.approx(alpha or (seen.mean() * 14) ** -0.5)
    low_rank = cp.Variable(table.shape)
    misfit = cp.sum(cp.abs(cp.multiply(seen, np.nan_to_num(table) - low_rank)))
    problem = cp.Problem(cp.Minimize(cp.normNuc(low_rank) + model.alpha_ * misfit))
    best = problem.solve(cp.CLARABEL)
    assert model.objective_ - model.duality_gap_ - 1e-6 <= best <= model.objective_ + 1e-6
    assert model.duality_gap_ <= tol * model.objective_
    low_rank.value = model.low_rank()
    assert problem.objective.value == pytest.approx(model.objective_)


@pytest.mark.parametrize(("shape", "offset"), [((270, 260), 0), ((100, 60), 1e6)])
def test_the_pursuit_is_exact_when_large_or_far_from_zero(shape, offset):
    table, truth, _ = corrupted(*shape, rank=2)
    assert_allclose(fit(table + offset, method="pcp").low_rank() - offset, truth, atol=0.01)


@pytest.mark.parametrize(("noise", "offset"), [(0, 0), (0.1, 100)])
def test_a_start_in_single_precision_does_no_harm(monkeypatch, noise, offset):
    table = corrupted(300, 40, rank=2, noise=noise)[0] + offset
    double = fit(table, method="pcp")
    monkeypatch.setattr(splitting, "_LARGE", 0)
    single = fit(table, method="pcp")
    assert_allclose(single.low_rank(), double.low_rank(), atol=noise + 1e-7)
    assert single.objective_ - single.duality_gap_ <= double.objective_ * (1 + 1e-12)
    low_rank = single.low_rank()
    misfit = single.alpha_ * np.nansum(np.abs(table - low_rank))
    assert single.objective_ == pytest.approx(np.linalg.svdvals(low_rank).sum() + misfit, 1e-5)
    assert_allclose(single.components_ @ single.components_.T, np.eye(single.rank_), atol=1e-9)


@METHODS
def test_the_answer_does_not_depend_on_threads_or_units(method):
    table = corrupted(5000 if method == "factor" else 8000, 30, noise=0.1)[0]
    units = np.geomspace(1e-6, 1e6, 30) if method == "factor" else 1e-6
    settings = {"method": method, "tol": 0.1}
    one, two = fit(table, n_jobs=1, **settings), fit(table * units, n_jobs=2, **settings)
    assert_allclose(two.low_rank() / units, one.low_rank(), atol=1e-4)


@METHODS
def test_containers_come_back_as_they_came(method):
    table, names = corrupted(40, 12, 1)[0], list("abcdefghijkl")
    before, plain = table.copy(), fit(table, method=method)
    assert_array_equal(table, before)
    frame = pd.DataFrame(table, np.arange(40) + 5, names)
    model = pickle.loads(pickle.dumps(fit(frame, method=method)))
    expected = pd.DataFrame(plain.outliers(), frame.index, names)
    pd.testing.assert_frame_equal(model.outliers(), expected)
    assert model.low_rank(pl.DataFrame(table, names)).columns == names
    with pytest.raises(ValueError, match="another order"):
        model.transform(frame[names[::-1]])

    rows, columns, values = Observations(table).to_triplets()
    stored = fit(sparse.coo_array((values, (rows, columns))), method=method)
    assert_allclose(stored.outliers().toarray(), plain.outliers())
    listed = Observations.from_triplets(rows, np.array(names)[columns], values)[columns > 0]
    assert_allclose(model.low_rank(listed), model.low_rank(frame.assign(a=np.nan)))


def test_sparse_input_stays_sparse(rng):
    rows, columns = rng.integers(300, size=(2, 8000)) * 100
    huge = sparse.coo_array((rng.normal(size=8000), (rows, columns)), (30_000, 30_000))
    with pytest.warns(EmptyColumnWarning):
        model = fit(huge)
    assert model.outliers().shape == huge.shape
    with pytest.raises(ValueError, match=r"7\.2 GB"):
        model.low_rank()
    with pytest.raises(ValueError, match="The default method works on the observed cells"):
        fit(huge, method="pcp")


def test_constant_and_empty_columns():
    table, truth, _ = corrupted(100, 20, noise=0.01)
    table[:, :2], table[:, 2], table[9, 1] = 7, np.nan, 8
    with pytest.warns(EmptyColumnWarning, match=r"\[2\]"):
        model = fit(table)
    assert_allclose(model.low_rank()[:, :2], 7, rtol=1e-6)
    assert_allclose(model.outliers()[:, :3], np.outer(np.arange(100) == 9, [0, 1, 0]), atol=1e-6)
    assert np.isnan(model.low_rank(truth)[:, 2]).all()
    assert rmse(truth[:, 3:], model.low_rank()[:, 3:]) < 0.02


def test_a_table_that_is_zero_most_of_the_time_is_no_list_of_outliers(rng):
    sun = np.maximum(np.sin(np.arange(400) / 4) - 0.3, 0)[:, None]
    table = sun * rng.uniform(1, 2, 12) + (sun > 0) * rng.normal(0, 0.02, (400, 12))
    model = fit(table)
    assert model.n_components_ == 1
    assert np.count_nonzero(model.outliers()) <= 2


@METHODS
@pytest.mark.parametrize("table", [[[3.0]], [[1.0, 2, 5]], [[1.0], [2], [5]], np.zeros((4, 3))])
def test_the_least_tables_give_finite_answers(method, table):
    low_rank = fit(table, method=method).low_rank()
    assert (np.abs(low_rank) <= np.max(table) + 1e-3).all()


@METHODS
def test_warns_when_steps_run_out(method):
    with pytest.warns(ConvergenceWarning):
        model = fit(corrupted(noise=0.1)[0], method=method, max_iter=2, tol=1e-9)
    assert not model.converged_


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        ([[1, np.inf]], {}, "row 0, column 1 is infinite"),
        ([[1, 1e200]], {}, "row 0, column 1 is beyond"),
        ([[np.nan]], {}, "no observed cells"),
        (Observations([[1.0]], [2]), {}, "no cell weights"),
        (np.eye(3), {"n_components": 4}, "is above 3"),
        (np.eye(3), {"method": "svd"}, "method must be one of"),
        (np.eye(3), {"alpha": 0.1}, "method='pcp'"),
        (np.eye(3), {"tol": 0}, "tol must be"),
    ],
)
def test_refuses_bad_input(table, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **parameters)


def test_quantiles_of_groups_match_numpy(rng):
    indptr = np.append(0, np.cumsum(rng.integers(1, 40, 50)))
    values, levels = rng.normal(size=indptr[-1]), [0, 0.3, 1]
    expected = [np.quantile(group, levels) for group in np.split(values, indptr[1:-1])]
    assert_allclose(group_quantiles(indptr, values, levels).T, expected)


def solar(day):
    """Readings that follow the sun for a share of each day, and a mask of the nights."""
    X, _ = make_low_rank(480, 14, rank=2, noise=0.05, observed=1, random_state=0)
    sun = np.maximum(np.sin(np.arange(480) * np.pi / 12) - np.cos(day * np.pi), 0)[:, None]
    return np.sqrt(sun) * (5 + X), sun == 0


@pytest.mark.parametrize(("day", "night", "level"), [(0.56, 0, 0), (0.4, 1e-4, 0), (0.3, 1e-2, 7)])
def test_quiet_nights_do_not_make_outliers_of_the_days(rng, day, night, level):
    X, is_night = solar(day)
    X += level + night * is_night * rng.standard_normal(X.shape)
    truth, spikes = X.copy(), rng.random(X.shape) < 0.01
    model = RobustPCA(random_state=0).fit(X + 3 * spikes)
    assert model.n_components_ == 3
    assert rmse(truth, model.low_rank()) < 0.05
    assert ((model.outliers() != 0) != spikes).sum() <= 3


def test_sensors_may_rest_while_others_do_not(rng):
    X, is_night = solar(0.4)
    X[:, 7:] = make_low_rank(480, 7, rank=1, noise=0.1, observed=1, random_state=1)[0]
    X += 1e-3 * is_night * rng.standard_normal(X.shape)
    assert np.mean(RobustPCA(random_state=0).fit(X).outliers() != 0) < 0.002


@pytest.mark.parametrize("fault", ["cells", "junk", "code", "units", "one unit"])
def test_huge_faults_do_not_make_the_rest_seem_at_rest(rng, fault):
    X = 8 + make_low_rank(400, 8, rank=2, noise=0.05, observed=1, random_state=0)[0]
    rows = rng.random((400, 1)) < 0.25
    faulty = {
        "cells": X * (1 + 999 * (rng.random(X.shape) < 0.2)),
        "junk": X + 1000 * rows * rng.standard_normal(X.shape),
        "code": np.where(rows, -9999, X),
        "units": X * (1 + 999 * rows),
        "one unit": X * (1 + 999 * rows * (np.arange(8) == 0)),
    }[fault]
    assert not Idle.of(Observations(faulty).cells, Threads()).rows.any()
