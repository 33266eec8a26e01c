"""What every completion estimator promises. The ``estimator`` fixture discovers them."""

import pickle
import re
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info

from subspan import GaussNewtonCompletion, Observations
from subspan.cli.options import METHOD_HELP
from subspan.completion import METHODS
from subspan.completion.published import PenalisedCompletion, PublishedCompletion
from subspan.datasets import make_low_rank, make_ratings
from subspan.metrics import rmse


def every_cell(shape):
    return np.indices(shape).reshape(2, -1)


@pytest.fixture
def slack(estimator):
    """The nuclear norm shrinks strong components as much as noise, at a cost in accuracy."""
    return 1.35 if isinstance(estimator, PenalisedCompletion) else 1


def test_has_a_name_for_the_command_line(estimator):
    (name,) = (name for name, kind in METHODS.items() if kind is type(estimator))
    assert name in re.findall(r"[\w-]+", METHOD_HELP)


def test_passes_the_checks_of_scikit_learn(estimator):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_recovers_a_planted_matrix_and_its_rank(estimator, planted, slack):
    table, truth = planted
    gaps = np.isnan(table)
    filled = estimator.fit_transform(table)
    assert rmse(truth[gaps], filled[gaps]) < 0.08 * slack
    assert estimator.rank_ == 3
    assert estimator.converged_
    assert_allclose(np.sqrt(estimator.noise_variance_.mean()), 0.1, rtol=0.15)


def test_recovers_a_noiseless_matrix_to_many_digits(estimator):
    table, truth = make_low_rank(150, 30, rank=2, observed=0.7, random_state=1)
    assert rmse(truth, estimator.fit_transform(table)) < 1e-3


def test_finds_nothing_in_pure_noise(estimator):
    table, truth = make_low_rank(200, 30, rank=0, noise=1, observed=0.6, random_state=2)
    gaps = np.isnan(table)
    assert rmse(truth[gaps], estimator.fit_transform(table)[gaps]) < 0.25
    assert estimator.rank_ == 0


def test_grows_to_a_high_rank(estimator, slack):
    table, truth = make_low_rank(400, 150, rank=24, noise=0.1, observed=0.7, random_state=3)
    assert rmse(truth, estimator.fit_transform(table)) < 0.1 * slack
    assert estimator.rank_ == 24


def test_leaves_observed_cells_and_the_input_untouched(estimator, table):
    before, seen = table.copy(), ~np.isnan(table)
    filled = estimator.fit_transform(table)
    assert_array_equal(table, before)
    assert_array_equal(filled[seen], table[seen])
    assert np.isfinite(filled).all()


def test_transform_and_predict_entries_agree(estimator, table):
    gaps = np.isnan(table)
    filled = estimator.fit_transform(table)
    assert_allclose(filled[gaps], estimator.predict_entries(*np.nonzero(gaps)), atol=1e-4)


def test_fills_new_rows_as_well_as_old_ones(estimator, slack):
    table, truth = make_low_rank(400, 20, rank=3, noise=0.1, observed=0.7, random_state=4)
    filled, gaps = estimator.fit(table[:200]).transform(table), np.isnan(table)
    old, new = (rmse(truth[p][gaps[p]], filled[p][gaps[p]]) for p in (np.s_[:200], np.s_[200:]))
    assert new < 1.25 * old < 0.1 * slack


def test_a_new_row_does_not_depend_on_its_company(estimator, table):
    estimator.fit(table[:100])
    alone = np.vstack([estimator.transform(row[None]) for row in table[100:]])
    assert_allclose(alone, estimator.transform(table[100:]), atol=1e-5)


def test_attributes_rebuild_the_matrix(estimator, table):
    model = estimator.fit(table * np.arange(1, 21))
    rebuilt = model.row_offsets_[:, None] + model.row_factors_ @ model.components_
    rebuilt = model.link_(model.mean_ + model.column_offsets_ + model.scale_ * rebuilt)
    assert_allclose(rebuilt.ravel(), model.predict_entries(*every_cell(table.shape)), atol=1e-8)
    gram = model.components_ @ model.components_.T
    assert_allclose(gram, np.eye(model.n_components_), atol=1e-10)
    assert (np.diff(np.linalg.norm(model.row_factors_, axis=0)) <= 1e-9).all()


def test_dense_sparse_and_triplet_input_agree(estimator, table):
    rows, columns = np.nonzero(~np.isnan(table))
    forms = (
        table,
        sparse.csr_array((table[rows, columns], (rows, columns)), table.shape),
        Observations.from_triplets(rows, columns, table[rows, columns]),
    )
    first, *others = (clone(estimator).fit_transform(form) for form in forms)
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_threads_do_not_change_the_answer(estimator):
    ratings = make_ratings(1500, 400, 60_000, random_state=0)
    if isinstance(estimator, PublishedCompletion):  # A few iterations reach all that is threaded.
        given = {"alpha": 20, "early_stopping": False, "n_components": 14, "standardize": True}
        given = {name: given[name] for name in given.keys() & estimator.get_params()}
        estimator.set_params(max_iter=5, **given)
    one, two, five = (
        clone(estimator).set_params(n_jobs=n).fit(ratings).row_factors_ for n in (1, 2, 5)
    )
    assert_array_equal(one, two)
    assert_array_equal(one, five)


def test_recommends_the_best_unobserved_columns(estimator, table):
    estimator.fit(table)
    many = estimator.recommend_many(k=3)
    for row in range(0, len(table), 7):
        gaps = np.flatnonzero(np.isnan(table[row]))
        expected = gaps[np.argsort(-estimator.predict_entries(row, gaps))]
        assert_array_equal(estimator.recommend(row, k=100), expected)
        assert_array_equal(many[many["row"] == row]["column"], expected[:3])


def test_a_new_user_gets_predictions_and_recommendations(estimator, planted):
    table, truth = planted
    films = np.array([f"film {j:02}" for j in range(20)])
    rows, columns = np.nonzero(~np.isnan(table[1:]))
    estimator.fit(Observations.from_triplets(rows, films[columns], table[1:][rows, columns]))
    user = estimator.fold_in({"unheard of": 3.0} | dict(zip(films[:12], truth[0], strict=False)))
    assert_allclose(user.predict_entries(0, films[12:]), truth[0, 12:], atol=0.15)
    assert user.recommend(0, k=1) == films[12 + truth[0, 12:].argmax()]
    assert len(estimator.row_labels_) == 119


def test_survives_pickling(estimator, table):
    estimator.fit(table[:100])
    copy = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(copy.transform(table), estimator.transform(table))


def test_works_in_a_pipeline_with_frames(estimator, planted):
    table, truth = planted
    frame = pd.DataFrame(table, range(1000, 1120)).add_prefix("x")
    pipeline = make_pipeline(estimator, LinearRegression()).set_output(transform="pandas")
    target = truth.sum(axis=1)
    assert pipeline.fit(frame[:90], target[:90]).score(frame[90:], target[90:]) > 0.95
    filled = pipeline[0].transform(frame)
    assert filled.columns.equals(frame.columns)
    assert filled.index.equals(frame.index)


def test_refuses_to_answer_before_a_fit(estimator):
    with pytest.raises(NotFittedError):
        estimator.predict_entries([0], [0])


@pytest.mark.parametrize("max_iter", [1, 3])
def test_says_when_iterations_run_out(estimator, planted, max_iter):
    table, truth = planted
    if isinstance(estimator, GaussNewtonCompletion):  # Validation leaves it two steps to take.
        estimator.set_params(n_components=3)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        filled = estimator.set_params(max_iter=max_iter).fit_transform(table)
    assert not estimator.converged_
    assert estimator.n_iter_ <= max_iter
    assert rmse(truth, filled) < rmse(truth, np.nan_to_num(table))


@pytest.mark.parametrize(
    "bad", [{"n_components": -1}, {"n_components": 2.5}, {"tol": 0}, {"max_iter": 0}, {"scale": ""}]
)
def test_names_a_bad_parameter(estimator, table, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        estimator.set_params(**bad).fit(table)


def test_leaves_global_state_alone(estimator, table):
    def state():
        generator = np.random.get_state()[1].tolist()  # noqa: NPY002
        return generator, threadpool_info(), np.geterr(), threading.active_count()

    estimator.set_params(random_state=None).fit(table)
    before = state()
    estimator.fit(table).transform(table)
    assert state() == before


def test_never_makes_sparse_input_dense(estimator):
    ratings = make_ratings(300, 200, 6000, random_state=0)
    rows, columns = ratings.rows * 3000, ratings.columns * 5000
    huge = sparse.coo_array((ratings.values, (rows, columns)), (10**6, 10**6))
    estimator.fit(huge)
    assert rmse(ratings.values, estimator.predict_entries(rows, columns)) < ratings.values.std()
    with pytest.raises(ValueError, match=r"8,000\.0 GB.*predict_entries"):
        estimator.transform(huge)
