import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from sklearn.exceptions import ConvergenceWarning

from subspan import ReducedRankRegression, Ridge
from subspan.datasets import make_reduced_rank


def fit(X, Y, *arguments, **settings):
    return ReducedRankRegression(*arguments, random_state=0, **settings).fit(X, Y)


def error(coef, truth):
    return np.linalg.norm(coef - truth) / np.linalg.norm(truth)


def ridge_error(X, Y, truth):
    return error(np.array([Ridge().fit(X[y == y], y[y == y]).coef_ for y in Y.T]), truth)


def classical(X, Y, rank):
    coef = np.linalg.lstsq(X, Y)[0]
    axes = np.linalg.svd(X @ coef)[2][:rank]
    return coef @ axes.T @ axes


@pytest.mark.parametrize(("n", "alpha"), [(80, 0), (80, 30), (6, 3)])
def test_equals_the_closed_form(rng, n, alpha):
    X, Y = (
        rng.standard_normal((n, 8)).cumsum(axis=1),
        rng.standard_normal((n, 5)) * [1, 2, 3, 4, 50],
    )
    covariance = np.cov(rng.standard_normal((5, 9)))
    design = np.vstack([(X - X.mean(axis=0)) / X.std(axis=0), alpha**0.5 * np.eye(8)])
    padded = np.vstack([Y - Y.mean(axis=0), np.zeros((8, 5))])
    for noise, root in ("equal", np.eye(5)), (covariance, sqrtm(covariance)):
        model = fit(X, Y, 2, alpha=alpha, noise_covariance=noise)
        expected = classical(design, padded @ np.linalg.inv(root), 2) @ root
        assert_allclose((model.coef_ * X.std(axis=0)).T, expected, atol=1e-9)
        assert_allclose(model.predict(X).mean(axis=0), Y.mean(axis=0))
        assert_allclose((X @ model.x_weights_).std(axis=0), 1)


@pytest.mark.parametrize("shape", [(150, 20, 15), (70, 100, 20), (30, 8, 100)])
def test_finds_the_rank_and_beats_ridge(shape):
    X, Y, truth = make_reduced_rank(*shape, rank=2, random_state=0)
    model = fit(X, Y)
    assert model.rank_ == 2
    assert error(model.coef_, truth) < 0.9 * ridge_error(X, Y, truth)


def test_finds_nothing_in_noise():
    fits = [fit(*make_reduced_rank(100, 20, 10, rank=0, random_state=k)[:2]) for k in range(7)]
    assert np.median([model.rank_ for model in fits]) == 0
    assert max(np.sum(model.coef_**2) / 10 for model in fits) < 0.03  # Least squares has 0.25.


def test_learns_which_features_matter(rng):
    X, Y, truth = make_reduced_rank(60, 5, 10, rank=2, noise=0.5, random_state=0)
    X, truth = np.c_[X, rng.standard_normal((60, 95))], np.pad(truth, ((0, 0), (0, 95)))
    model = fit(X, Y)
    assert model.relevance_[:5].mean() > 20 * model.relevance_[5:].mean()
    assert error(model.coef_, truth) < ridge_error(X, Y, truth) / 2


def test_sees_past_correlated_noise(rng):
    X, Y, truth = make_reduced_rank(200, 20, 12, rank=1, noise=0.5, random_state=0)
    Y += 2 * rng.standard_normal((200, 1))
    model = fit(X, Y)
    plain = fit(X, Y, noise_covariance="diagonal")
    assert error(model.coef_, truth) < 0.7 * error(plain.coef_, truth)
    assert_allclose(model.noise_variance_, 4.25, rtol=0.2)


def test_the_units_of_the_responses_and_the_threads_do_not_matter():
    X, Y, _ = make_reduced_rank(60, 8, 4, rank=2, random_state=0)
    Y[::7, 1] = np.nan
    scales, model = np.array([1e-6, 1, 1e6, 3]), fit(X, Y, n_jobs=1)
    assert_array_equal(fit(X, Y, n_jobs=2).coef_, model.coef_)
    other = fit(X, np.c_[(Y + 100) * scales, np.full(60, 7)]).predict(X)
    assert_allclose(other[:, :4] / scales - 100, model.predict(X), atol=1e-3)
    assert_allclose(other[:, 4], 7)


def test_with_gaps_the_classical_fit_is_stationary_on_the_observed_cells(rng):
    X, Y, _ = make_reduced_rank(80, 6, 7, rank=2, random_state=0)
    Y[rng.random(Y.shape) < 0.3] = Y[0] = np.nan
    model = fit(X, Y, 2, alpha=0, noise_covariance="equal", tol=1e-9)
    residuals = np.nan_to_num(Y - model.predict(X))
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-5)
    assert_allclose(X.T @ residuals @ model.components_.T, 0, atol=1e-5)
    assert_allclose(model.x_weights_.T @ X.T @ residuals, 0, atol=1e-5)
    with pytest.warns(ConvergenceWarning):
        assert not fit(X, Y, max_iter=1).converged_


def test_gaps_hide_neither_the_noise_nor_the_rank(rng):
    X, Y, truth = make_reduced_rank(120, 40, 20, rank=2, random_state=0)
    Y[rng.random(Y.shape) < 0.5] = np.nan
    model = fit(X, Y)
    assert model.rank_ == 2
    assert_allclose(model.noise_variance_.mean(), 1, rtol=0.2)
    assert error(model.coef_, truth) < 0.8 * ridge_error(X, Y, truth)
    assert 0.3 < model.score(X, Y) < 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 3}, "above 2"),
        ({"noise_covariance": np.ones((2, 2))}, "positive definite 2 x 2"),
        ({"noise_covariance": "some"}, "must be one of"),
    ],
)
def test_bad_settings(rng, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(rng.random((9, 4)), rng.random((9, 2)), **settings)


def test_an_empty_response_is_named(rng):
    with pytest.raises(ValueError, match="'b' has no values"):
        fit(rng.random((9, 4)), pd.DataFrame({"a": rng.random(9), "b": np.nan}))
