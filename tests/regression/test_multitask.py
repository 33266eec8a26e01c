import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power

from subspan import MultiTaskRegression, Ridge
from subspan.metrics import subspace_error


def planted(rng, n_tasks, size, p):
    """Tasks that depart from a mean along one direction. The features are standardised."""
    tasks = rng.permutation(np.repeat(range(n_tasks), size))
    X, (mean, direction) = rng.standard_normal((tasks.size, p)), rng.standard_normal((2, p))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    coef = mean + np.outer(rng.standard_normal(n_tasks), direction)
    return X, np.sum(X * coef[tasks], axis=1) + rng.normal(2, 0.5, tasks.size), tasks, coef


def test_agrees_with_cvxpy(rng):
    X, y, tasks, _ = planted(rng, 5, 9, 4)
    model = MultiTaskRegression(0.2, tol=1e-10, random_state=0).fit(X, y, tasks)
    w, V, design = cp.Variable(5), cp.Variable((5, 5)), np.c_[X, np.ones(45)]
    fitted = design @ w + cp.sum(cp.multiply(design, V[tasks]), axis=1)
    loss = (cp.sum_squares(y - fitted) + model.mean_alpha_ * cp.sum_squares(w[:4])) / 90
    cp.Problem(cp.Minimize(loss + 0.2 * cp.normNuc(V))).solve(cp.CLARABEL)
    assert_allclose(model.predict(X, tasks), fitted.value, atol=1e-3)
    assert_allclose([*model.shared_coef_, model.shared_intercept_], w.value, atol=1e-3)


@pytest.mark.parametrize("p", [1.3, 2])
def test_is_a_fixed_point_of_the_published_alternation(rng, p):
    X, y, tasks, _ = planted(rng, 6, 8, 3)
    model = MultiTaskRegression(0.05, p=p, shared_mean=False, fit_intercept=False, tol=1e-10)
    W = model.fit(X, y, tasks).coef_.T
    ridge = 48 * 0.05 * p * fractional_matrix_power(W @ W.T, p / 2 - 1)
    for t in range(6):
        own = X[tasks == t]
        assert_allclose(W[:, t], np.linalg.solve(own.T @ own + ridge, y[tasks == t] @ own), 1e-5)


@pytest.mark.parametrize("p", [0.5, 1])
def test_small_tasks_share_their_features(rng, p):
    X, y, tasks, truth = planted(rng, 40, 9, 12)
    model = MultiTaskRegression(p=p, random_state=0, n_jobs=1).fit(X, y, tasks)
    alone = np.array([Ridge().fit(X[tasks == t], y[tasks == t]).coef_ for t in range(40)])
    assert np.linalg.norm(model.coef_ - truth) < np.linalg.norm(alone - truth) / 3
    assert subspace_error(truth[0] - truth[1], model.components_[0, :-1]) < 0.1
    assert_allclose(model.shared_coef_, truth.mean(axis=0), atol=0.25)
    assert model.score(X, y, tasks) > 0.95


def test_new_tasks_get_the_mean_until_they_are_folded_in(rng):
    X, y, tasks, truth = planted(rng, 21, 20, 6)
    names, old = np.array([f"site {t:02}" for t in tasks]), tasks < 20
    model = MultiTaskRegression(random_state=0, n_jobs=1).fit(X[old], y[old], names[old])
    assert_allclose(model.predict(X, "site 20"), X @ model.shared_coef_ + model.shared_intercept_)
    assert_allclose(model.fold_in(X[old], y[old], names[old]).coef_, model.coef_, atol=1e-3)
    new = model.fold_in(X[~old][:4], y[~old][:4], "site 20")
    errors = [np.linalg.norm(coef - truth[20]) for coef in (new.coef_[0], model.shared_coef_)]
    assert errors[0] < errors[1] / 2
    assert (new.tasks_.tolist(), len(model.tasks_)) == (["site 20"], 20)


def test_tasks_of_one_sample_and_any_number_of_threads(rng):
    X, y, tasks, _ = planted(rng, 4, 10, 3)
    tasks[:3] = 7, 8, 9
    fits = [MultiTaskRegression(random_state=0, n_jobs=k).fit(X, y, tasks) for k in (1, 2)]
    assert fits[0].tasks_.tolist() == [0, 1, 2, 3, 7, 8, 9]
    assert_array_equal(fits[0].coef_, fits[1].coef_)
    assert np.isfinite(fits[0].coef_).all()


def test_bad_tasks(rng):
    X, y, tasks, _ = planted(rng, 2, 3, 2)
    with pytest.raises(ValueError, match="5 task labels for 6"):
        MultiTaskRegression().fit(X, y, tasks[1:])
    with pytest.raises(ValueError, match="row 5 is missing"):
        MultiTaskRegression().fit(X, y, [*"aabba", None])
    with pytest.raises(ValueError, match="Give each row's task"):
        MultiTaskRegression(1).fit(X, y, tasks).predict(X)


def test_more_features_than_samples_are_solved_in_their_span(rng, monkeypatch):
    X, y, tasks = rng.standard_normal((18, 30)), rng.standard_normal(18), np.arange(18) % 3
    model = MultiTaskRegression(0.05, tol=1e-10, random_state=0)
    short = model.fit(X, y + 3 * X[:, 0] * tasks, tasks).coef_
    assert model.rank_
    monkeypatch.setattr("subspan.regression.multitask.in_row_space", lambda r, _: (r, lambda c: c))
    assert_allclose(short, model.fit(X, y + 3 * X[:, 0] * tasks, tasks).coef_, atol=1e-4)
