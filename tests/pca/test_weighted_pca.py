import numpy as np
import pytest
from numpy.testing import assert_allclose

from subspan import WeightedPCA
from subspan.datasets import make_sources
from subspan.metrics import subspace_error
from subspan.theory import pca_recovery


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("d", [6, 90])
@pytest.mark.parametrize("n_levels", [3, 1000])
def test_given_weights_give_the_weighted_covariance(dtype, d, n_levels, rng):
    X = make_sources(80, d, [5, 3], 1, dtype=dtype, random_state=0)[0] + 1e3
    weights = rng.integers(n_levels, size=80)
    model = WeightedPCA(2).fit(X, sample_weight=weights)
    values, vectors = np.linalg.eigh(np.cov(X.T, aweights=weights, ddof=0))
    assert_allclose(model.explained_variance_, values[:-3:-1])
    assert_allclose(np.abs(model.components_.conj() @ vectors[:, :-3:-1]), np.eye(2), atol=1e-9)
    assert_allclose(model.mean_, np.average(X, 0, weights))
    inside = model.mean_ + rng.standard_normal((3, 2)) @ model.components_
    assert_allclose(model.inverse_transform(model.transform(inside)), inside)


def test_inverse_variances_are_sample_weights(rng):
    X, variances = make_sources(80, 6, [5, 3], 1, random_state=0)[0], rng.uniform(0.5, 2, 80)
    model = WeightedPCA(2, weighting="inverse_variance").fit(X, noise_variance=variances)
    assert_allclose(
        model.components_, WeightedPCA(2).fit(X, sample_weight=1 / variances).components_
    )


@pytest.mark.parametrize("source", ["noise_variance", "groups", None])
@pytest.mark.parametrize("dtype", [float, complex])
def test_optimal_weights_reach_their_limit(source, dtype):
    X, groups, truth = make_sources(
        [200, 1800], 100, [3, 1], [0.1, 3.25], dtype=dtype, random_state=0
    )
    given = {"noise_variance": np.where(groups, 3.25, 0.1), "groups": groups}
    model = WeightedPCA().fit(X, **({source: given[source]} if source else {}))
    limit = pca_recovery(20, [3, 1], [0.1, 3.25], [0.1, 0.9], "optimal").subspace
    assert_allclose(np.abs(np.vecdot(truth, model.components_)) ** 2, limit, atol=0.025)
    assert_allclose(model.components_ @ model.components_.conj().T, np.eye(2), atol=1e-9)
    assert_allclose(model.amplitudes_, [3, 1], rtol=0.12)
    ratios = model.weights_[groups == 0].mean(axis=0) / model.weights_[groups == 1].mean(axis=0)
    assert_allclose(ratios, [32.5 * 12.25 / 9.1, 32.5 * 4.25 / 1.1], rtol=0.15)


def test_components_of_one_amplitude_stay_apart():
    X, groups, truth = make_sources([300, 300], 20, [2] * 4, [0.1, 2], random_state=0)
    model = WeightedPCA().fit(X, groups=groups)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-9)
    assert subspace_error(truth, model.components_) < 0.06


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sample_weight": [1, 1, 1], "noise_variance": [1, 1, 1]}, "only one of"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight must be finite and zero or positive"),
        ({"noise_variance": [1, 0, 1]}, "noise_variance must be finite and positive"),
        ({"noise_variance": [1, 1]}, "each of 3 rows"),
        ({"X": [[1, np.nan], [2, 3]]}, "HeteroscedasticPCA does"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        WeightedPCA().fit(**{"X": np.eye(3)} | given)
