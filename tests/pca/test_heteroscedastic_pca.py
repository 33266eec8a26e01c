"""Whether the answers are right: against scikit-learn, dense formulas and planted truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import invgamma
from sklearn.decomposition import PCA, FactorAnalysis

from subspan import HeteroscedasticPCA
from subspan.datasets import make_sources
from subspan.metrics import subspace_error
from subspan.theory import pca_recovery


def planted(observed=1.0, dtype=float, n=(100, 200), d=12, variances=(0.1, 2), seed=0):
    X, groups, truth = make_sources(
        n, d, [3, 2], variances, observed=observed, dtype=dtype, random_state=seed
    )
    return X + np.arange(d), groups, truth


def dense_density(row, mean, factors, noise):
    """The Gaussian log density of the observed cells, and the expected signal and whole row."""
    seen, parts = ~np.isnan(row), 1 + np.iscomplexobj(row)
    signal = factors.conj().T @ factors
    covariance = (signal + noise * np.eye(row.size))[np.ix_(seen, seen)]
    solved = (row - mean)[seen] @ np.linalg.inv(covariance)
    volume = np.linalg.slogdet(2 * np.pi / parts * covariance)[1]
    expected = mean + solved @ signal[seen]
    density = -parts / 2 * (volume + np.vdot((row - mean)[seen], solved).real)
    return density, expected, np.where(seen, row, expected)


@pytest.mark.parametrize("noise", ["auto", "equal", "group"])
@pytest.mark.parametrize("rank", [2, 12])
def test_equal_noise_gives_scikit_learns_pca(noise, rank):
    X, groups, _ = planted(variances=(1, 1))
    model = HeteroscedasticPCA(rank, noise=noise).fit(
        X, groups=groups if noise == "group" else None
    )
    peer = PCA(rank).fit(X)
    for name in "components_", "mean_", "explained_variance_", "explained_variance_ratio_":
        assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-9)
    assert_allclose(model.noise_variance_, peer.noise_variance_, atol=1e-6)
    assert_allclose(scores := model.transform(X), peer.transform(X), atol=1e-8)
    assert_allclose(model.inverse_transform(scores), peer.inverse_transform(scores), atol=1e-8)
    assert_allclose(model.score_samples(X), peer.score_samples(X), atol=1e-7)


@pytest.mark.parametrize("shape", [(30, 200), (1501, 1502)])
def test_wide_tables_give_the_leading_singular_vector(shape):
    X = make_sources(shape[0], shape[1], 9, 1, random_state=0)[0]
    model = HeteroscedasticPCA(1, noise="equal", center=False).fit(X)
    [axis], [variance] = model.components_, model.explained_variance_
    assert_allclose(X.T @ (X @ axis) / len(X), variance * axis, atol=1e-9)
    assert variance > 60


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("observed", [1, 0.7, 0.2])
def test_new_rows_follow_the_dense_gaussian_formulas(dtype, observed):
    X, groups, _ = planted(observed, dtype, d=24)
    model = HeteroscedasticPCA(2).fit(X, groups=groups)
    X, groups, factors = X[:20], groups[:20], model._state.model.factors
    pairs = zip(X, model.noise_variance_[groups], strict=True)
    found = [dense_density(row, model.mean_, factors, noise) for row, noise in pairs]
    densities, signals, wholes = map(np.array, zip(*found, strict=True))
    assert_allclose(model.score_samples(X, groups), densities, atol=1e-8)
    assert_allclose(model.denoise(X, groups), signals, atol=1e-8)
    scores = (wholes - model.mean_) @ model.components_.conj().T
    assert_allclose(model.transform(X, groups), scores, atol=1e-8)


def test_an_unknown_noise_level_is_integrated_out():
    X, _, _ = planted(0.8)
    model = HeteroscedasticPCA(2).fit(X)
    (scale, strength), factors = model._state.prior, model._state.model.factors
    levels, step = np.geomspace(1e-3, 1e3, 61), np.log(10) / 10
    weights = invgamma.logpdf(levels, strength / 2, scale=strength * scale / 2) + np.log(
        levels * step
    )
    exact = [
        logsumexp([dense_density(row, model.mean_, factors, v)[0] for v in levels] + weights)
        for row in X[:8]
    ]
    assert_allclose(model.score_samples(X[:8]), exact, atol=0.2)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("observed", [1, 0.9])
def test_the_factors_maximise_the_likelihood(dtype, observed, rng):
    X, groups, _ = planted(observed, dtype, n=(60, 60), d=6)
    model = HeteroscedasticPCA(2, tol=1e-5).fit(X, groups=groups)

    def likelihood(change):
        mean, factors = model.mean_ + change[0], model._state.model.factors + change[1:]
        pairs = zip(X, model.noise_variance_[groups], strict=True)
        return sum(dense_density(row, mean, factors, noise)[0] for row, noise in pairs)

    size = 1e-3 if observed == 1 else 1e-2
    change = size * rng.standard_normal((3, 6)) * (1 + 1j if dtype is complex else 1)
    low, best, high = (likelihood(sign * change) for sign in (-1, 0, 1))
    # Newton's step along this line. With gaps, the faint ridge on the loadings leaves a little.
    assert abs(high - low) / (2 * best - high - low) < (1e-3 if observed == 1 else 0.1)
    assert best > max(low, high)


@pytest.mark.parametrize(
    ("p", "v"), [((0.5, 0.5), (0.1, 3.25)), ((0.1, 0.9), (0.1, 3.25)), ((0.5, 0.5), (1, 1.5))]
)
def test_recovery_reaches_the_limit_of_optimal_weights(p, v):
    found = np.zeros(2)
    for seed in range(3):
        X, groups, truth = make_sources(
            np.multiply(p, 5000).astype(int), 500, 1, v, random_state=seed
        )
        fits = (HeteroscedasticPCA(1).fit(X, groups=given) for given in (groups, None))
        found += [(fit.components_[0] @ truth[0]) ** 2 / 3 for fit in fits]
    assert (found > pca_recovery(10, 1, v, p, "optimal").subspace - np.array([0.02, 0.03])).all()


@pytest.mark.parametrize("dtype", [float, complex])
def test_variances_and_components_are_found_through_gaps(dtype):
    X, groups, truth = make_sources(
        [200, 800], 30, [2, 1.4], [0.1, 3], observed=0.6, dtype=dtype, random_state=0
    )
    model = HeteroscedasticPCA().fit(X, groups=groups)
    assert_allclose(model.noise_variance_, [0.1, 3], rtol=0.06)
    assert subspace_error(truth, model.components_) ** 2 < 0.02
    alone = HeteroscedasticPCA().fit(X)
    assert subspace_error(truth, alone.components_) ** 2 < 0.025
    assert np.mean((alone.noise_variance_ > 0.55) == groups) > 0.99


@pytest.mark.parametrize("noise", ["group", "sample"])
@pytest.mark.parametrize(
    ("n", "d", "amplitudes", "observed"),
    [
        (400, 50, [], 1),
        (400, 50, [], 0.4),
        (50, 1000, [20, 15, 10], 1),
        (1000, 5, [3, 2], 1),
        (600, 30, np.geomspace(100, 1.5, 7), 0.7),
        (600, 40, [3] * 12, 1),
        (1000, 210, [20, 15], 0.05),
    ],
)
def test_the_rank_is_found(noise, n, d, amplitudes, observed):
    X, groups, _ = make_sources(
        [n // 2] * 2, d, amplitudes, [0.2, 2], observed=observed, random_state=1
    )
    model = HeteroscedasticPCA().fit(X, groups=groups if noise == "group" else None)
    assert (model.rank_, model.n_components_) == (len(amplitudes), max(len(amplitudes), 1))


@pytest.mark.parametrize("observed", [1, 0.6])
def test_amplitudes_lose_their_upward_bias(observed):
    found = np.zeros((2, 3))
    for seed in range(12):
        X, groups, _ = make_sources(
            [150, 150], 200, 2, [1, 2], observed=observed, random_state=seed
        )
        model = HeteroscedasticPCA(3).fit(X, groups=groups)
        found += model.amplitudes_ / 12, np.sqrt(model.explained_variance_ - 1.5) / 12
    assert found[1, 0] > 2.2
    assert found[0, 0] == pytest.approx(2, rel=0.05 if observed == 1 else 0.08)
    assert found[0, 2] < 0.2 < 1.5 < found[1, 2]


def test_amplitudes_count_every_sample_where_noise_grows_with_the_signal(rng):
    X = make_sources(1000, 20, 10, 0.1, random_state=0)[0] * rng.lognormal(0, 0.7, (1000, 1))
    expected = np.sqrt(PCA(1).fit(X).explained_variance_)
    assert_allclose(HeteroscedasticPCA(1).fit(X).amplitudes_, expected, rtol=0.02)


@pytest.mark.parametrize("observed", [1, 0.8])
def test_noise_by_feature_is_factor_analysis(observed, rng):
    X, _, _ = planted(n=(2000,), variances=(0,))
    X += rng.standard_normal(X.shape) * np.geomspace(0.3, 3, 12)
    peer = FactorAnalysis(2, svd_method="lapack", tol=1e-4).fit(X)
    X[rng.random(X.shape) >= observed] = np.nan
    model = HeteroscedasticPCA(noise="feature").fit(X)
    tolerance = 0.02 if observed == 1 else 0.15
    assert model.rank_ == 2
    assert_allclose(model.noise_variance_, peer.noise_variance_, rtol=tolerance)
    assert subspace_error(peer.components_, model.components_) < tolerance / 4
    units = np.geomspace(1e-6, 1e6, 12)
    other = HeteroscedasticPCA(noise="feature").fit(X * units)
    assert_allclose(other.denoise(X * units) / units, model.denoise(X), atol=1e-6)


def test_scores_discount_a_noisy_feature(rng):
    X, _, _ = planted(variances=(0.01, 0.01))
    broken = X + np.outer(30 * rng.standard_normal(len(X)), np.arange(12) == 0)
    model = HeteroscedasticPCA(2, noise="feature").fit(broken)
    assert np.abs(model.inverse_transform(model.transform(broken)) - X)[:, 1:].std() < 0.1


def test_no_samples_noise_collapses():
    X, _, _ = make_sources([20, 20], 500, [20, 15], [1, 4], random_state=0)
    assert HeteroscedasticPCA(6).fit(X).noise_variance_.min() > 0.5
    assert HeteroscedasticPCA(6).fit(X, groups=np.arange(40) // 39).noise_variance_.min() > 0.5
    X, _, _ = planted(variances=(1, 1))
    X[:40] = X[0]
    assert HeteroscedasticPCA(2).fit(X).noise_variance_[0] > 0.1


@pytest.mark.parametrize("observed", [1, 0.8])
def test_a_gross_outlier_is_one_noisy_sample(observed):
    X, _, truth = planted(observed)
    X[3, 4] = -1e9
    model = HeteroscedasticPCA().fit(X)
    assert (model.rank_, model.noise_variance_.argmax()) == (2, 3)
    assert subspace_error(truth, model.components_) < 0.1
    assert_allclose(model.mean_, np.arange(12), atol=0.5)


@pytest.mark.parametrize(("observed", "rank"), [(1, None), (1, 2), (0.8, None), (0.8, 2)])
def test_a_value_that_swamps_the_others_is_named(observed, rank):
    X = planted(observed)[0]
    X[3, 4] = 9.97e36
    with pytest.raises(ValueError, match=r"row 3, column 4 is 9\.97e\+36"):
        HeteroscedasticPCA(rank).fit(X)


def test_noiseless_data_are_completed_exactly():
    X, whole = (planted(observed, variances=(0, 0), d=20)[0] for observed in (0.7, 1))
    assert_allclose(HeteroscedasticPCA().fit(X).denoise(X), whole, atol=1e-5)


def test_advice_from_data_matches_that_from_the_truth():
    X, groups, _ = make_sources([1000, 1000], 200, 1, [0.1, 3.25], random_state=0)
    names = np.array(["lab", "field"])[groups]
    advice = HeteroscedasticPCA().fit(X, groups=names).advise(n_draws=0)
    assert_allclose(advice.recovery["limit"], [0.243, 0.977, 0.978, 0.979], atol=0.1)
    assert advice.dropped == ["field"]
    X[groups == 0, ::2] = np.nan
    sources = HeteroscedasticPCA(1).fit(X, groups=names).advise(n_draws=0).sources
    assert_allclose(sources["noise_variance"], [3.25, 0.2], rtol=0.03)


@pytest.mark.parametrize("variances", [[0.25, 0.25], [0.1, 1.5]])
def test_gaps_in_a_wide_table_are_not_taken_for_components(variances):
    X = make_sources([15, 35], 3000, [30, 20], variances, observed=0.6, random_state=0)[0]
    assert HeteroscedasticPCA().fit(X).rank_ == 2


def test_standardizes_by_itself_only_if_units_differ():
    X = make_sources([200], 8, [2], [0.1], observed=0.9, random_state=0)[0]
    for units, expected in (1, False), (np.geomspace(1, 1000, 8), True):
        found = HeteroscedasticPCA(1, standardize="auto").fit(X * units)
        told = HeteroscedasticPCA(1, standardize=expected).fit(X * units)
        assert found.standardized_ == expected
        np.testing.assert_array_equal(found.components_, told.components_)
    with pytest.raises(ValueError, match="True, False or 'auto'"):
        HeteroscedasticPCA(standardize="no").fit(X)
