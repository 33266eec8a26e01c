import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from subspan import SingleIndexRegressor
from subspan.metrics import rmse
from subspan.solvers.isotron import Isotron


def planted(rng, n, weights, *, correlation=0.0, link=expit, noise=0.05):
    """Features that are correlated with their neighbours, responses, and their means."""
    X = rng.standard_normal((n, weights.size))
    for j in range(1, weights.size):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    means = link(2 * (index := X @ weights) / index.std())
    return X, means + noise * rng.standard_normal(n), means


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def fit(X, y, **parameters):
    return SingleIndexRegressor(random_state=0, **parameters).fit(X, y)


def test_passes_the_checks_of_scikit_learn():
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(SingleIndexRegressor(), on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_finds_the_direction_and_the_link(rng):
    X, y, means = planted(rng, 1000, weights := rng.standard_normal(10))
    model = fit(X[:500], y[:500])
    assert cosine(model.coef_, weights) > 0.9995
    assert rmse(means[500:], model.predict(X[500:])) < 0.015
    index = X[:500] @ model.coef_ + model.intercept_
    assert_allclose([index.mean(), index.std()], [0, 1], atol=1e-12)
    grid = np.linspace(-2, 2)
    assert_allclose(model.link_(grid), expit(2 * grid), atol=0.05)


def test_strongly_correlated_features_cost_no_accuracy(rng):
    X, y, means = planted(rng, 1000, np.tile([1.0, -1], 5), correlation=0.999)
    model = fit(X[:500], y[:500])
    assert rmse(means[500:], model.predict(X[500:])) < 0.015
    assert model.n_iter_ < 20


def test_a_steeper_link_gets_a_larger_constant(rng):
    weights, slopes = rng.standard_normal(5), []
    for gain in 0.5, 8:
        X, y, means = planted(rng, 1000, weights, link=lambda z, gain=gain: expit(gain * z))
        model = fit(X, y)
        assert rmse(means, model.predict(X)) < 0.015
        slopes.append(model.lipschitz_)
    assert slopes[1] > 5 * slopes[0]
    link = fit(X, y, lipschitz=0.3).link_
    assert_allclose(np.max(np.diff(link.values) / np.diff(link.knots)), 0.3)


@pytest.mark.parametrize("parameters", [{}, {"n_nonzero": 3}])
def test_units_do_not_change_the_answer(rng, parameters):
    X, y, _ = planted(rng, 200, np.array([1, -2, 0, 0, 1.0, 0]))
    other = np.column_stack([X * np.logspace(-8, 8, 6) + [0, 0, 1e3, 0, 0, 0], np.full(200, 0.1)])
    expected = fit(X, y, **parameters).predict(X)
    assert_allclose(fit(other, 1e6 * y + 5, **parameters).predict(other), 1e6 * expected + 5, 1e-6)


@pytest.mark.parametrize("correlation", [0, 0.8])
@pytest.mark.parametrize("size", [1, 5])
def test_finds_few_entries_or_groups_among_more_features_than_samples(rng, size, correlation):
    groups, count = np.arange(400) // size, 5 if size == 1 else 2
    support = np.isin(groups, rng.choice(400 // size, count, replace=False))
    weights = support * rng.uniform(0.5, 1.5, 400) * rng.choice([-1, 1], 400)
    X, y, _ = planted(rng, 200, weights, correlation=correlation)
    model = fit(X, y, n_nonzero=count, groups=None if size == 1 else groups.astype(str))
    assert ((model.coef_ != 0) == support).all()
    assert cosine(model.coef_, weights) > 0.99


@pytest.mark.parametrize(("shape", "rank"), [((20, 20), 1), ((6, 11), 2)])
def test_finds_weights_of_low_rank(rng, shape, rank):
    weights = np.ravel(
        rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    )
    model = fit(*planted(rng, 200, weights)[:2], coef_rank=rank, coef_shape=shape)
    assert np.linalg.matrix_rank(model.coef_.reshape(shape), 1e-10) == rank
    assert cosine(model.coef_, weights) > 0.99


def test_a_known_logistic_link_leads_to_logistic_regression(rng):
    X, _, means = planted(rng, 400, rng.standard_normal(4), correlation=0.7)
    X, y = X + 3, (rng.random(400) < means).astype(float)
    *_, last = Isotron(X, y, None, tol=1e-14).run(expit)
    expected = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(X, y)
    assert_allclose(
        [*last.weights, last.intercept], [*expected.coef_[0], *expected.intercept_], 1e-4
    )


def test_a_known_link_gives_weights_in_their_own_units(rng):
    X = rng.standard_normal((500, 3)) * [1, 10, 100] + 7
    model = fit(X, rng.poisson(np.exp(X @ [0.5, -0.03, 0.002] + 4)), link=np.exp)
    assert_allclose([*model.coef_, model.intercept_], [0.5, -0.03, 0.002, 4], rtol=0.02)


def test_linear_data_and_pure_noise_lose_little_to_least_squares(rng):
    for link in (lambda z: z), (lambda z: 0 * z):
        X, y, means = planted(rng, 2000, rng.standard_normal(8), link=link, noise=1)
        ours, theirs = fit(X[:300], y[:300]), LinearRegression().fit(X[:300], y[:300])
        assert rmse(means, ours.predict(X)) < 1.3 * rmse(means, theirs.predict(X))


def test_constant_input_gives_the_mean(rng):
    X, y = rng.standard_normal((20, 3)), rng.standard_normal(20)
    assert_allclose(fit(X, np.full(20, 0.1)).predict(X), 0.1)
    assert_allclose(fit(np.full((20, 3), 0.1), y).predict(X), y.mean())


def test_says_when_iterations_run_out(rng):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = fit(*planted(rng, 200, rng.standard_normal(5))[:2], max_iter=1)
    assert (model.converged_, model.n_iter_) == (False, 1)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"link": "logit"}, "link must be a function"),
        ({"link": np.negative}, "link must increase"),
        ({"link": expit, "lipschitz": 1}, "leave it out"),
        ({"lipschitz": 0}, "lipschitz must be"),
        ({"n_nonzero": 0}, "n_nonzero must be"),
        ({"groups": [0, 0, 1, 1]}, "groups needs n_nonzero"),
        ({"groups": [0, 1], "n_nonzero": 1}, "each of the 4 features"),
        ({"coef_rank": 1}, "both coef_rank and coef_shape"),
        ({"coef_rank": 1, "coef_shape": (3, 2)}, "not a matrix of 4 features"),
        ({"coef_rank": 1, "coef_shape": (2, 2), "n_nonzero": 1}, "not both"),
    ],
)
def test_names_a_bad_parameter(rng, bad, message):
    with pytest.raises(ValueError, match=message):
        fit(rng.random((10, 4)), rng.random(10), **bad)
