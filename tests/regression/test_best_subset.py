from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from subspan import BestSubset
from subspan.solvers.regression import subsets


def correlated(rng, n, p, rho=0.8):
    X = (
        rng.standard_normal((n, p))
        @ np.linalg.cholesky(rho ** np.abs(np.subtract.outer(*[range(p)] * 2))).T
    )
    return X, X @ (rng.standard_normal(p) * (rng.random(p) < 0.4)) / 2 + rng.standard_normal(n)


def every_rss(X, y, most):
    """The least residual sum of squares of each size, with an intercept, by enumeration."""
    X, y = X - X.mean(axis=0), y - y.mean()
    gram, overlaps, least = X.T @ X + 1e-10 * np.eye(X.shape[1]), y @ X, [y @ y]
    for size in range(1, most + 1):
        sets = np.array(list(combinations(range(X.shape[1]), size)))
        coef = np.linalg.solve(gram[sets[:, :, None], sets[:, None]], overlaps[sets][..., None])
        least.append(y @ y - np.max(np.sum(coef[..., 0] * overlaps[sets], axis=1)))
    return np.array(least)


def assert_is_best(X, y, most=None):
    n, rss = len(X), every_rss(X, y, most or X.shape[1])
    for name, price in ("aic", 2), ("bic", np.log(n)):
        for variance in None, 0.7:

            def value(rss, size, price=price, variance=variance):
                if variance:
                    return rss + price * variance * (size + 1)
                return n * np.log(rss / n) + price * (size + 1)

            model = BestSubset(name, noise_variance=variance, n_nonzero=most).fit(X, y)
            reached = value(np.sum((y - model.predict(X)) ** 2), model.support_.sum())
            assert model.proven_
            best = value(rss, np.arange(rss.size)).min()
            assert_allclose([reached, model.criterion_, model.lower_bound_], best, atol=1e-5)


@pytest.fixture(params=["after the local search", "unaided"])
def start(request, monkeypatch):
    """The local search is often right already, which would hide a fault in the bounds."""
    if request.param == "unaided":
        monkeypatch.setattr(
            subsets, "_descend", lambda _, __, c: (np.empty(0, int), float(c(1, 0)))
        )


@pytest.mark.usefixtures("start")
@pytest.mark.parametrize("p", range(1, 16))
def test_equals_enumeration(p):
    assert_is_best(*correlated(np.random.default_rng(p), 40, p, (0.9, -0.5, 0)[p % 3]))


@pytest.mark.usefixtures("start")
def test_a_sum_of_two_columns_can_replace_them(rng):
    X, y = correlated(rng, 40, 8)
    X = np.c_[X, X[:, 0] + X[:, 5], X[:, 2]]
    assert_is_best(X, y)
    assert np.flatnonzero(BestSubset().fit(X, X[:, 8]).support_).tolist() == [8]


@pytest.mark.usefixtures("start")
def test_a_size_limit_allows_more_features_than_samples(rng):
    assert_is_best(*correlated(rng, 12, 18), most=3)


def test_orthonormal_columns_are_thresholded(rng):
    X, y = np.linalg.qr(rng.standard_normal((150, 100)))[0], rng.standard_normal(150)
    model = BestSubset(noise_variance=1, fit_intercept=False).fit(X, y)
    assert (model.support_ == (np.abs(y @ X) > 2**0.5)).all()


def test_proves_forty_correlated_columns_and_bounds_what_it_cannot_prove(rng):
    X, y = correlated(rng, 500, 40)
    exact = BestSubset().fit(X, y)
    assert exact.proven_
    with pytest.warns(ConvergenceWarning, match="unproven.*max_nodes"):
        hasty = BestSubset(max_nodes=20).fit(X, y)
    assert not hasty.proven_
    assert hasty.lower_bound_ < exact.criterion_ <= hasty.criterion_ + 1e-9


def test_very_many_features_get_the_local_search(rng):
    X = rng.standard_normal((60, 300))
    with pytest.warns(ConvergenceWarning, match="at most 250 features"):
        model = BestSubset(n_nonzero=2).fit(X, X[:, 7] - X[:, 200] + rng.normal(0, 0.1, 60))
    assert np.flatnonzero(model.support_).tolist() == [7, 200]
    assert model.lower_bound_ < model.criterion_
