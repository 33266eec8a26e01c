import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy import sparse

from examples import regression_risk
from subspan import TraceRegression
from subspan.theory import bounds, risk


@pytest.mark.parametrize(("p", "alpha"), [(4, 0), (4, 3), (12, 3)])
def test_ridge_formulas_are_bias_plus_variance(rng, p, alpha):
    X, coef = rng.standard_normal((9, p)), rng.standard_normal(p)
    solve = np.linalg.solve(X.T @ X + alpha * np.eye(p), X.T)
    errors = np.c_[solve @ X @ coef - coef, 2 * solve]
    assert_allclose(risk.ridge_mse(X, coef, alpha, 4), np.sum(errors**2))
    assert_allclose(risk.ridge_risk(X, coef, alpha, 4), np.sum((X @ errors) ** 2) / 9)
    assert_allclose(risk.ridge_degrees_of_freedom(X, alpha), np.trace(X @ solve))
    if not alpha:
        assert_allclose(risk.cramer_rao_bound(X, 4), 4 * solve @ solve.T)
        assert_allclose(risk.least_squares_mse(X, 4), np.sum(errors**2))
        assert_allclose(risk.least_squares_risk(9, p, 4), np.sum((X @ errors) ** 2) / 9)


@pytest.mark.parametrize("length", [0, 3, 3000])
@pytest.mark.parametrize("positive", [False, True])
def test_steins_risk_matches_a_simulation(rng, length, positive):
    mean = length * np.eye(6)[0]
    draws = mean + 2 * rng.standard_normal((100_000, 6))
    factors = np.maximum(1 - 16 / np.sum(draws**2, axis=1), 0 if positive else -np.inf)
    simulated = np.mean(np.sum((factors[:, None] * draws - mean) ** 2, axis=1)) / 10
    exact = risk.james_stein_risk(10, 6, length**2 / 10, 4, positive_part=positive)
    assert_allclose(exact, simulated, rtol=0.03)
    assert exact < risk.least_squares_risk(10, 6, 4)


def test_the_example_confirms_each_formula(tmp_path, capsys):
    panels = regression_risk.main(["--repeats", "20", "-o", str(tmp_path / "plot.png")])
    assert imread(tmp_path / "plot.png").std() > 0
    assert capsys.readouterr().out.count("\n") > 16
    for panel in panels:
        assert (np.abs(panel.simulated - panel.formula) < 4 * panel.errors).all(), panel.title


def test_matrix_variance_is_its_definition(rng):
    X = rng.standard_normal((7, 3, 5)) * (rng.random((7, 3, 5)) < 0.4)
    expected = max(np.linalg.norm(np.einsum(s, X, X), 2) for s in ("nij,nkj->ik", "nij,nik->jk"))
    for cube in X, X.transpose(0, 2, 1):
        flat = sparse.csr_array(cube.reshape(7, -1))
        assert_allclose(bounds.matrix_variance(cube), expected)
        assert_allclose(bounds.matrix_variance(flat, cube.shape[1:]), expected)


def test_the_bounds_hold_and_are_not_far_out(rng):
    X, shape = rng.standard_normal((60, 6, 9)), (6, 9)
    variance, largest = bounds.matrix_variance(X), np.linalg.norm(X, 2, axis=(1, 2)).max()
    gaussian = bounds.gaussian_series_bound(variance, shape)
    bernstein = bounds.bernstein_bound(variance, largest, shape)
    for bound, weights in (
        (gaussian, rng.normal(size=(500, 60))),
        (bernstein, rng.choice([-1, 1], (500, 60))),
    ):
        point = np.quantile(np.linalg.norm(np.tensordot(weights, X, 1), 2, axis=(1, 2)), 0.95)
        assert point < bound < 3 * point
    assert_allclose(bounds.gaussian_series_tail(gaussian, variance, shape), 0.05)
    assert_allclose(bounds.theoretical_penalty(X, 4), 2 * 2 * gaussian / 60)


def test_the_simulated_penalty_just_silences_noise(rng):
    X = rng.standard_normal((80, 6, 5))
    alpha = bounds.simulated_penalty(X, 4, delta=0.3, random_state=0)
    flat = sparse.csr_array(X.reshape(80, -1))
    median = bounds.simulated_penalty(flat, 4, (6, 5), 0.5, n_draws=30, random_state=0)
    assert 0.8 * alpha < median < 1.05 * alpha
    model = TraceRegression(alpha=alpha, fit_intercept=False, tol=0.01, n_jobs=1)
    assert 0.15 < np.mean([model.fit(X, y).rank_ > 0 for y in rng.normal(0, 2, (60, 80))]) < 0.45


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: risk.cramer_rao_bound(np.ones((5, 2))), "collinear"),
        (lambda: risk.least_squares_risk(3, 4), "cannot determine"),
        (lambda: risk.low_rank_risk(100, (3, 4), 4), "cannot have rank"),
        (lambda: risk.ridge_mse(np.eye(2), [1], 1), "each of the 2 columns"),
        (lambda: bounds.matrix_variance(np.ones((5, 6))), "with its shape"),
        (lambda: bounds.gaussian_series_bound(1, (2, 2), 5), "between 0 and 1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
