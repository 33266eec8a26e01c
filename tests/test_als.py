import numpy as np
import pytest
from numpy.testing import assert_allclose

from subspan import ALS, LowRankImputer, Observations
from subspan.datasets import make_low_rank
from subspan.metrics import rmse

EXACT = {"scale": "shared", "tol": 1e-13, "max_iter": 5000, "random_state": 0}


def entries(model, shape):
    return model.predict_entries(*np.indices(shape).reshape(2, -1)).reshape(shape)


def test_offsets_alone_are_a_weighted_ridge_regression(table, rng):
    data = Observations(table)
    weights, (n, m) = rng.uniform(0.1, 3, len(data)), table.shape
    design = np.hstack([np.eye(n)[data.rows], np.eye(m)[data.columns]])
    mean, gram = data.values.mean(), design.T * weights @ design + 2 * np.eye(n + m)
    offsets = np.linalg.solve(gram, design.T @ (weights * (data.values - mean)))
    model = ALS(0, alpha=2, **EXACT).fit(table, weights=weights)
    assert_allclose(entries(model, (n, m)), mean + offsets[:n, None] + offsets[n:], atol=1e-5)


def test_a_full_centred_table_gives_the_soft_thresholded_svd():
    table = make_low_rank(40, 15, rank=4, noise=0.3, random_state=0)[0]
    table -= table.mean(axis=0)
    table -= table.mean(axis=1, keepdims=True)
    left, values, right = np.linalg.svd(table, full_matrices=False)
    expected = left * np.maximum(values - 5 * table.std(), 0) @ right
    assert_allclose(entries(ALS(8, alpha=5, **EXACT).fit(table), table.shape), expected, atol=1e-4)


def test_with_gaps_it_meets_the_certificate_of_the_convex_problem(table):
    """At the global optimum the residuals have spectral norm alpha, in standard deviations."""
    fitted = entries(ALS(10, alpha=3, **EXACT).fit(table), table.shape)
    residuals = np.nan_to_num(table - fitted) / np.nanstd(table)
    values = np.linalg.svd(residuals, compute_uv=False)
    assert_allclose(values[:3], 3, rtol=1e-4)
    assert values[3] < 3


def test_true_weights_beat_equal_weights(rng):
    noise = rng.choice([0.05, 1], (200, 30))
    table, truth = make_low_rank(200, 30, rank=3, noise=noise, observed=0.8, random_state=0)
    equal, weighed = (
        rmse(truth, entries(ALS(random_state=0).fit(table, weights=w), table.shape))
        for w in (None, noise**-2)
    )
    assert weighed < equal / 5


def test_a_weight_of_zero_is_a_gap(table, rng):
    hidden = rng.random(table.shape) < 0.2
    weighed = ALS(random_state=0).fit(np.where(hidden, 50, table), weights=~hidden)
    plain = ALS(random_state=0).fit(np.where(hidden, np.nan, table))
    assert_allclose(entries(weighed, table.shape), entries(plain, table.shape), atol=1e-4)


def test_the_unit_of_the_weights_does_not_matter(table, rng):
    weights = rng.uniform(0.5, 2, table.shape)
    small, large = (ALS(random_state=0).fit(table, weights=weights * w) for w in (1e-8, 1e8))
    assert_allclose(entries(small, table.shape), entries(large, table.shape), atol=1e-4)


def test_a_negative_weight_is_named(table):
    weights = np.ones(table.shape)
    row, column = np.argwhere(~np.isnan(table))[30]
    weights[row, column] = -1
    with pytest.raises(ValueError, match=f"row {row}, column {column} needs a finite weight"):
        ALS().fit(table, weights=weights)


def test_other_estimators_refuse_weights(table):
    with pytest.raises(ValueError, match="takes no cell weights"):
        LowRankImputer().fit(Observations(table, np.ones(table.shape)))
