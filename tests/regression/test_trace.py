import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.exceptions import ConvergenceWarning

from subspan import TraceRegression
from subspan.datasets import make_trace_regression
from subspan.metrics import coverage

METHODS = "nuclear", "schatten", "rank", "bayes"


@pytest.fixture
def data():
    X, y, truth = make_trace_regression(200, (10, 8), rank=2, noise=0.2, random_state=0)
    return X + 1, y + 5, truth


def gradient(model, X, y):
    return np.tensordot(model.predict(X) - y, X, 1) / len(y)


def test_the_nuclear_norm_agrees_with_cvxpy_within_its_gap(data):
    X, y, _ = data
    A, c = cp.Variable((10, 8)), cp.Variable()
    loss = cp.sum_squares(X.reshape(200, -1) @ cp.vec(A, order="C") + c - y) / 400
    least = cp.Problem(cp.Minimize(loss + 0.1 * cp.normNuc(A))).solve(cp.CLARABEL)
    model = TraceRegression(alpha=0.1).fit(X, y)
    assert_allclose(model.coef_, A.value, atol=1e-4)
    assert_allclose(model.objective_, least, rtol=1e-6)
    assert model.duality_gap_ <= 1e-6 * least
    with pytest.warns(ConvergenceWarning):
        early = TraceRegression(alpha=0.1, max_iter=3).fit(X, y)
    assert early.objective_ - early.duality_gap_ <= least < early.objective_


def test_the_answer_is_zero_from_the_stated_penalty(data):
    X, y, _ = data
    edge = np.linalg.norm(np.tensordot(y - y.mean(), X, 1), 2) / 200
    assert [TraceRegression(alpha=edge * k).fit(X, y).rank_ for k in (0.999, 1.001)] == [1, 0]


@pytest.mark.parametrize("settings", [{"method": "schatten", "alpha": 0.02}, {"method": "rank"}])
def test_the_other_fits_are_stationary(data, settings):
    model = TraceRegression(**settings, tol=1e-10, random_state=0).fit(*data[:2])
    assert model.rank_ == 2
    left, values, right = np.linalg.svd(model.coef_)
    slopes = left.T @ gradient(model, *data[:2]) @ right.T
    slopes[:2, :2] += np.diag(settings.get("alpha", 0) * 0.5 * values[:2] ** -0.5)
    slopes[2:, 2:] = 0
    assert_allclose(slopes, 0, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_recovers_a_matrix_from_fewer_samples_than_entries(method, noise):
    X, y, truth = make_trace_regression(130, (14, 12), rank=1, noise=noise, random_state=1)
    model = TraceRegression(method, random_state=0, n_jobs=1, n_draws=100).fit(X, y)
    assert np.linalg.norm(model.coef_ - truth) < noise + 1e-4
    assert model.rank_ == 1 or (method == "nuclear" and noise)


@pytest.mark.parametrize("settings", [{"alpha": 0.1}, {"method": "bayes", "n_components": 2}])
def test_arrays_sparse_arrays_and_operators_agree(data, settings):
    X, y, _ = data
    model = TraceRegression(**settings, coef_shape=(10, 8), n_draws=10, random_state=0, tol=1e-10)
    expected, flat = model.fit(X, y).predict(X), X.reshape(200, -1)
    for form in flat, sparse.csr_array(flat), aslinearoperator(flat):
        assert_allclose(model.fit(form, y).predict(form), expected, atol=1e-4)


def test_the_intervals_cover():
    X, y, truth = make_trace_regression(2300, (16, 14), rank=2, noise=0.3, random_state=0)
    model = TraceRegression("bayes", random_state=0).fit(X[:300] + 2, y[:300])
    assert_allclose(model.noise_variance_, 0.09, rtol=0.2)
    assert 0.84 < coverage(truth, *model.coef_interval()) < 0.97
    assert 0.86 < coverage(y[300:], *model.predict_interval(X[300:] + 2)) < 0.94
    means = np.tensordot(X[300:], truth)
    assert 0.82 < coverage(means, *model.predict_interval(X[300:] + 2, noise=False)) < 0.97
    assert not hasattr(TraceRegression(), "predict_interval")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "rank", "n_components": 9}, "above 8"),
        ({"method": "nuclear", "n_components": 2}, "is for method='rank'"),
        ({"method": "schatten", "p": 1}, "between 0 and 1"),
        ({"coef_shape": (8, 10)}, r"shape \(8, 10\), got \(10, 8\)"),
        ({"coef_shape": (7, 7)}, "not a matrix of 80"),
    ],
)
def test_bad_settings(data, settings, message):
    with pytest.raises(ValueError, match=message):
        TraceRegression(**settings).fit(*data[:2])


def test_bad_matrices(data):
    X, y, _ = data
    with pytest.raises(ValueError, match="give coef_shape"):
        TraceRegression().fit(X.reshape(200, -1), y)
    with pytest.raises(ValueError, match="Expected matrices"):
        TraceRegression(alpha=1).fit(X, y).predict(X.transpose(0, 2, 1))
    X[4, 2, 3] = np.nan
    with pytest.raises(ValueError, match=r"row 4, entry \(2, 3\)"):
        TraceRegression().fit(X, y)


@pytest.mark.parametrize(
    ("method", "shape", "message"),
    [("nuclear", (20_000, 20_000), "3.2 GB"), ("bayes", (5000, 2), "limit is 4,000")],
)
def test_refuses_what_is_too_large(method, shape, message):
    X = sparse.csr_array((3, shape[0] * shape[1]))
    with pytest.raises(ValueError, match=message):
        TraceRegression(method, coef_shape=shape).fit(X, [1, 2, 3])


@pytest.mark.parametrize("X", [np.zeros((30, 12)), sparse.csr_array(np.full((30, 12), 0.1))])
def test_sampling_learns_nothing_from_equal_matrices(X, rng):
    y = 5 + rng.standard_normal(30)
    model = TraceRegression("bayes", coef_shape=(3, 4), random_state=0).fit(X, y)
    assert not model.coef_.any()
    assert np.isinf(model.coef_interval()).all()
    assert_allclose([model.intercept_, model.noise_variance_], [y.mean(), y.var(ddof=1)])
