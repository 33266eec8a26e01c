"""What every regression estimator promises."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from subspan import regression


def make(name, **settings):
    model = getattr(regression, name)(**settings)
    common = {"random_state": 0, "coef_shape": (-1, 1), "n_jobs": 1}
    return model.set_params(**{k: v for k, v in common.items() if k in model.get_params()})


@pytest.fixture(params=regression.__all__)
def model(request):
    return make(request.param)


@pytest.fixture
def data(rng):
    X = rng.standard_normal((50, 4))
    return X, X @ [2, -1, 0.5, 0] + 3 + 0.5 * rng.standard_normal(50)


def predictions(model, X, y):
    return clone(model).fit(X, y).predict(X)


def test_passes_the_checks_of_scikit_learn(model):
    # The checks fit some eighty times. The tests below cover the search for a penalty.
    if isinstance(model, regression.Lasso):
        model.set_params(alpha=0.01)
    elif isinstance(model, regression.MultiTaskRegression):
        model.set_params(alpha=0.01, shared_mean=False)
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(model, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_the_answer_is_in_the_users_units(model, data):
    X, y = data
    scales = 1e-6 if isinstance(model, regression.TraceRegression) else [1e-6, 1e6, 1, 30]
    moved = predictions(model, (X + np.array([0, 5, 1e9, 0])) * scales, 1e-6 * (y + 1e6))
    assert_allclose(moved * 1e6 - 1e6, predictions(model, X, y), atol=2e-3)


def test_constant_and_repeated_columns_do_no_harm(model, data):
    X, y = data
    rounded = np.where(np.arange(50) % 2, 0.1 + 0.2, 0.3)
    wider = np.c_[np.full(50, 7.1), X, X[:, 0] - X[:, 1], rounded]
    fitted = model.fit(wider, y)
    assert_allclose(fitted.coef_.ravel()[[0, -1]], 0, atol=1e-12)
    assert np.std(fitted.predict(wider) - X @ [2, -1, 0.5, 0]) < 0.3


def test_nothing_to_learn_gives_the_mean(model, data):
    X, y = data
    assert_allclose(predictions(model, X, np.full(50, 0.1)), 0.1)
    assert_allclose(predictions(model, np.full((50, 2), 0.1), y), y.mean())


@pytest.mark.parametrize("intercept", [True, False])
def test_an_exact_relation_is_found(model, data, intercept):
    X, y = data[0] + 1, data[0] @ [2, -1, 0, 0] + 1 + intercept
    fitted = model.set_params(fit_intercept=intercept).fit(X, y)
    assert_allclose(fitted.coef_.ravel(), [2, -1, 0, 0], atol=1e-3)
    assert_allclose(fitted.intercept_, intercept, atol=1e-3)


def test_containers_agree_and_stay_untouched(model, data):
    X, y = np.round(np.abs(3 * data[0])) * (data[0] > -0.3), data[1]
    expected, before = predictions(model, X, y), (X.copy(), y.copy())
    others = [np.asfortranarray(X, np.uint8), pd.DataFrame(X).astype("Int64")]
    for other in others + [sparse.csc_array(X)] * get_tags(model).input_tags.sparse:
        assert_allclose(predictions(model, other, y), expected, atol=2e-3)
    assert (before[0] == X).all()
    assert (before[1] == y).all()


@pytest.mark.parametrize("name", ["Ridge", "Lasso"])
def test_a_sparse_matrix_may_hold_a_column_far_from_zero(name, data):
    X, y = data[0] + [1e9, 0, 0, 0], data[1]
    found = predictions(make(name), sparse.csr_array(X), y)
    assert_allclose(found, predictions(make(name), X, y), atol=2e-3)


def test_a_bad_cell_is_named(model, data):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame.iloc[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"gap \(NaN\) in row 7, column 'c'"):
        model.fit(frame, y)
    with pytest.raises(ValueError, match="row 7, column 2"):
        model.fit(np.ma.masked_array(X, frame.isna()), y)
    with pytest.raises(ValueError, match="y holds inf in row 3"):
        model.fit(X, np.where(np.arange(50) == 3, np.inf, y))


def test_more_features_than_samples(model, rng):
    X = rng.standard_normal((420, 1)) + 0.3 * rng.standard_normal((420, 30))
    y = X[:, 0] + 0.1 * rng.standard_normal(420)
    if isinstance(model, regression.LeastSquares | regression.JamesStein | regression.BestSubset):
        with pytest.raises(ValueError, match="exactly"):
            model.fit(X[:20], y[:20])
    else:
        assert model.fit(X[:20], y[:20]).score(X[20:], y[20:]) > 0.85
