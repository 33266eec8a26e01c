import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning

from subspan import JamesStein, Lasso, LeastSquares, Ridge
from subspan.regression import penalised


def assert_agrees(model, peer, rtol):
    table = np.c_[peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)]
    assert_allclose(model.coefficients(0.9), table, rtol=rtol)
    first = int(model.fit_intercept)
    assert_allclose(model.covariance_, np.asarray(peer.cov_params())[first:, first:], rtol=rtol)
    assert_allclose([model.r_squared_, model.noise_variance_], [peer.rsquared, peer.scale], rtol)


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_agrees_with_statsmodels(rng, intercept):
    X = rng.standard_normal((2500, 140)).cumsum(axis=1) + 3
    y = X[:, 2] + rng.standard_normal(2500)
    design = sm.add_constant(X) if intercept else X
    model, peer = LeastSquares(fit_intercept=intercept).fit(X, y), sm.OLS(y, design).fit()
    assert_allclose(model.coef_, peer.params[int(intercept) :], atol=1e-10)
    assert_allclose(model.standard_errors_, peer.bse[int(intercept) :], rtol=1e-9)
    for noise in True, False:
        expected = peer.get_prediction(design[:5]).conf_int(obs=noise, alpha=0.1)
        assert_allclose(np.transpose(model.predict_interval(X[:5], noise=noise)), expected)
    assert_allclose(model.mse_, np.sum(peer.bse[int(intercept) :] ** 2))
    assert_allclose(model.risk_, np.mean(peer.get_prediction().se_mean ** 2))


def test_longley_agrees_with_statsmodels_and_with_nist():
    data = sm.datasets.longley.load()
    model = LeastSquares().fit(data.exog, data.endog)
    assert_agrees(model, sm.OLS(data.endog, sm.add_constant(data.exog)).fit(), 1e-7)
    assert_allclose(
        [model.intercept_, model.coef_[0]], [-3482258.63459582, 15.0618722713733], 1e-11
    )
    assert "YEAR              1829      455.5   4.016  0.003037" in model.summary()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_keeps_the_digits_that_normal_equations_lose(container):
    X = np.vander(np.linspace(1, 2, 3000), 8, increasing=True)[:, 1:]
    assert np.linalg.cond(X) > 1e7
    model = LeastSquares().fit(container(X), 1 + X.sum(axis=1))
    assert_allclose(model.coef_, 1, atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_full_set_of_dummies_loses_its_last(rng, container):
    X = np.c_[np.eye(3)[rng.integers(3, size=40)], rng.standard_normal(40)]
    y = X @ [1, 2, 4, 1] + rng.standard_normal(40)
    model = LeastSquares().fit(container(X), y)
    peer = sm.OLS(y, sm.add_constant(X[:, [0, 1, 3]])).fit()
    assert model.aliased_.tolist() == [False, False, True, False]
    assert_allclose(model.coef_, np.insert(peer.params[1:], 2, 0))
    assert_allclose(model.standard_errors_, np.insert(peer.bse[1:], 2, np.nan))
    assert model.summary().endswith("collinear: x2.")


def test_known_noise_gives_the_inverse_fisher_information_and_normal_intervals(rng):
    X, y = rng.standard_normal((6, 3)), rng.standard_normal(6)
    model = LeastSquares(fit_intercept=False, noise_variance=4).fit(X, y)
    assert_allclose(model.cramer_rao_bound_, np.linalg.inv(X.T @ X / 4))
    table = model.coefficients()
    assert_allclose(table["high"] - table["estimate"], stats.norm.ppf(0.975) * table["std_error"])
    assert_allclose(table["p_value"], 2 * stats.norm.sf(table["t"].abs()))


def test_stein_shrinks_by_the_published_factor(rng):
    X, y = rng.standard_normal((30, 6)), rng.standard_normal(30)
    y += X[:, 0]
    peer = sm.OLS(y, sm.add_constant(X)).fit()
    factor = 1 - 4 * peer.ssr / (peer.df_resid + 2) / peer.ess
    assert 0 < factor < 1
    assert_allclose(JamesStein().fit(X, y).coef_, factor * peer.params[1:])
    assert not JamesStein(noise_variance=100).fit(X, y).coef_.any()
    assert JamesStein().fit(X[:, :2], y).shrinkage_ == 1


def test_ridge_minimises_the_error_of_refitting_without_each_sample(rng):
    X = rng.standard_normal((25, 12)) * 100
    y = X @ rng.standard_normal(12) / 300 + rng.standard_normal(25)

    def solve(X, y, alpha):
        design = np.c_[np.ones(len(X)), X]
        return np.linalg.solve(design.T @ design + alpha * np.diag([0] + [1] * 12), y @ design)

    def error(alpha):
        fits = np.array([solve(np.delete(X, i, 0), np.delete(y, i), alpha) for i in range(25)])
        return np.sum((y - fits[:, 0] - np.sum(X * fits[:, 1:], axis=1)) ** 2)

    model = Ridge(standardize=False).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], solve(X, y, model.alpha_))
    assert error(model.alpha_) < min(
        error(model.alpha_ * k) for k in (0.1, 10**-0.25, 10**0.25, 10)
    )


def test_lasso_meets_its_optimality_conditions(rng):
    X = rng.standard_normal((60, 100)) * rng.uniform(0.1, 10, 100)
    y = (X / X.std(axis=0))[:, :3] @ [30, -20, 20] + 5 * rng.standard_normal(60)
    model = Lasso(random_state=0, tol=1e-10).fit(X, y)
    slopes = (y - model.predict(X)) @ (X / X.std(axis=0)) / 60 / model.alpha_
    support = model.coef_ != 0
    assert support[:3].all()
    assert support.sum() < 30
    assert_allclose(slopes[support], np.sign(model.coef_[support]), atol=1e-5)
    assert np.abs(slopes[~support]).max() <= 1
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not Lasso(0.01, max_iter=1).fit(X, y).converged_


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_many_samples_take_a_short_cut_to_the_same_answer(rng, monkeypatch, container):
    X = rng.uniform(1, 9, (6000, 12)) * (rng.random((6000, 12)) < 0.4)
    y = X[:, :4] @ rng.normal(0, 0.03, 4) + rng.normal(5, 1, 6000)
    for model in Ridge(), Lasso(random_state=0):
        quick = model.fit(container(X), y).predict(X), model.alpha_
        with monkeypatch.context() as patch:
            patch.setattr(penalised, "_MANY_SAMPLES", np.inf)
            assert_allclose(model.fit(X, y).predict(X), quick[0], atol=1e-4)
            assert_allclose(model.alpha_, quick[1])


def test_refuses_a_factor_too_large_for_memory():
    with pytest.raises(ValueError, match=r"7\.2 GB"):
        LeastSquares().fit(sparse.eye_array(30_000), np.arange(30_000.0))
