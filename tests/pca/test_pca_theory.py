import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from examples import heteroscedastic_pca
from subspan.datasets import make_sources
from subspan.theory import (
    advise_sources,
    debiased_amplitude,
    noise_edge,
    optimal_weights,
    pca_recovery,
    recovery_threshold,
    simulate_pca,
)
from subspan.theory.pca import _Noise, _secular_root, score_variances

TWO = 0.1, 3.25
# c, amplitude, proportions, variances; alpha, beta; eigenvalue, subspace, scores.
PLAIN = [
    (10, 1, 1, 0.1, (0.416228, 10.100000), (1.111000, 0.989109, 0.908182)),
    (10, 1, (0.9, 0.1), TWO, (6.503572, 10.532541), (1.614155, 0.747992, 0.514065)),
    (10, 1, (0.75, 0.25), TWO, (8.391506, 11.102824), (2.334728, 0.501930, 0.265017)),
    (10, 1, (0.5, 0.5), TWO, (10.518895, 11.917197), (3.476481, 0.243137, 0.099325)),
    (10, 1, (0.25, 0.75), TWO, (12.151258, 12.621060), (4.570161, 0.076417, 0.026635)),
    (10, 1, 1, 3.25, (13.527402, 13.250000), (5.630480, 0, 0)),
    (10, 0.8, 1, 0.1, (0.416228, 6.500000), (0.751563, 0.982212, 0.862753)),
    (10, 0.8, (0.9, 0.1), TWO, (6.503572, 7.032921), (1.398806, 0.224683, 0.124138)),
    (10, 0.8, (0.75, 0.25), TWO, (8.391506, 7.646394), (2.241145, 0, 0)),
    (10, 0.8, (0.5, 0.5), TWO, (10.518895, 8.441599), (3.453924, 0, 0)),
    (10, 1, (0.99, 0.01), (0.01, 99.01), (130.319712, 99.121097), (17.162943, 0, 0)),
    (10, 1, (0.99, 0.01), (1.01, 0.01), (4.187892, 11.000902), (2.201172, 0.816980, 0.449174)),
    (10, 1, 1, 1, (4.162278, 11.000000), (2.200000, 0.818182, 0.450000)),
    (10, 1, (0.5, 0.5), (0.1, 1.9), (6.151433, 11.080354), (2.305106, 0.703230, 0.374554)),
    (10, 1, 1, 1.74, (7.242363, 11.740000), (3.216760, 0.593901, 0.254467)),
    (10, 1, (0.7, 0.3), (1, 52 / 15), (9.764903, 11.879598), (3.420847, 0.357747, 0.147586)),
    (2, 1.5, 1, 1, (2.414214, 5.500000), (3.972222, 0.737374, 0.623932)),
    (2, 1.5, (0.8, 0.2), (0.8, 1.8), (3.071561, 5.540603), (4.051539, 0.692812, 0.583267)),
    (0.5, 1.5, 1, 1, (1.707107, 2.125000), (6.138889, 0.320261, 0.418803)),
    (0.5, 1.5, (0.8, 0.2), (0.8, 1.8), (2.400000, 2.340941), (7.200000, 0, 0)),
    (10, 1, 1, 0, (0, 10.000000), (1.000000, 1.000000, 1.000000)),
    (10, 0.8, 1, 0, (0, 6.400000), (0.640000, 1.000000, 1.000000)),
]
# Proportions, variances; plain PCA, inverse variances, the first source alone, optimal weights.
WEIGHTED = [
    ((0.5, 0.5), TWO, (0.243137, 0.977273, 0.978431, 0.978596)),
    ((0.1, 0.9), TWO, (0.000883, 0.870499, 0.900000, 0.905743)),
    ((0.5, 0.5), (1, 1.5), (0.740704, 0.764286, 0.666667, 0.767395)),
    ((0.1, 0.9), (1, 3.25), (0.004597, 0.234036, 0, 0.340811)),
]


@st.composite
def settings(draw):
    count = draw(st.integers(1, 4))
    v, p, w = (np.array(draw(st.tuples(*[st.floats(0.01, 10)] * count))) for _ in range(3))
    return draw(st.floats(0.05, 50)), draw(st.floats(0.1, 5)), v, p / p.sum(), w


def fields(recovery):
    return np.array([recovery.amplitude_squared, recovery.subspace, recovery.scores])


@pytest.mark.parametrize(("c", "theta", "p", "v", "roots", "limits"), PLAIN)
def test_exact_values_of_plain_pca(c, theta, p, v, roots, limits):
    assert_allclose(fields(pca_recovery(c, theta, v, p)), limits, rtol=0, atol=6e-7)
    noise = _Noise.of(c, v, p, None)
    found = noise.alpha(), _secular_root(c * theta**2 * noise.p, noise.gaps, 1)
    assert_allclose(np.ravel(found) + noise.top, roots, rtol=0, atol=6e-7)


@pytest.mark.parametrize(("p", "v", "limits"), WEIGHTED)
def test_exact_values_under_weights(p, v, limits):
    ways = None, "inverse_variance", [1, 0], "optimal"
    assert_allclose([pca_recovery(10, 1, v, p, w).subspace for w in ways], limits, atol=6e-7)
    advice = advise_sources(np.rint(np.multiply(p, 5000)), 500, 1, v, n_draws=0)
    assert_allclose(advice.recovery["limit"], limits, atol=6e-7)
    assert_allclose(
        advice.sources.iloc[1][["plain_without", "optimal_without"]], limits[2], 0, 6e-7
    )


@pytest.mark.parametrize(("theta", "share"), [(1, 0.901927), (0.8, 0.152371)])
def test_the_share_of_noisy_samples_that_ends_recovery(theta, share):
    found = brentq(lambda p: recovery_threshold(10, TWO, [1 - p, p]) - theta, 0, 1)
    assert found == pytest.approx(share, abs=6e-7)


@pytest.mark.parametrize(("clean", "noisy"), [(0.1, 0.258758), (1, 1.865544)])
def test_the_variance_at_which_dropping_a_half_pays(clean, noisy):
    def gain(v):
        return np.diff(pca_recovery(10, 1, [clean, v], None, [[1, 1], [1, 0]]).subspace)[0]

    assert brentq(gain, clean, 5) == pytest.approx(noisy, abs=6e-7)


@given(settings())
def test_equal_variances_are_best_at_a_given_mean(setting):
    c, theta, v, p, _ = setting
    gain = fields(pca_recovery(c, theta, v @ p)) - fields(pca_recovery(c, theta, v, p))
    assert (gain * [-1, 1, 1] >= -1e-9).all()


@given(settings())
def test_optimal_weights_beat_others_and_solve_their_own_equation(setting):
    c, theta, v, p, w = setting
    best = pca_recovery(c, theta, v, p, optimal_weights(theta, v, p)).subspace
    assert best >= pca_recovery(c, theta, v, p, w).subspace - 1e-9

    def equation(x):
        return 1 - c * p @ (theta**2 / v * (1 - x) / (v / theta**2 + x))

    assert best == pytest.approx(brentq(equation, 0, 1) if equation(0) < 0 else 0, abs=1e-8)
    assert recovery_threshold(c, v, p, "optimal") == pytest.approx((c * p @ v**-2) ** -0.25)


@given(settings())
def test_the_threshold_the_edge_and_debiasing_agree_with_the_limits(setting):
    c, _, *sources = setting
    thetas = recovery_threshold(c, *sources) * np.array([0.999, 1.01, 30])
    limits = pca_recovery(c, thetas, *sources)
    assert (limits.subspace > 0).tolist() == [False, True, True]
    assert limits.amplitude_squared[0] == pytest.approx(noise_edge(c, *sources))
    found = debiased_amplitude(limits.amplitude_squared * [0.999, 1, 1], c, *sources)
    assert_allclose(found, thetas * [0, 1, 1], rtol=1e-6)
    _, p, w = sources
    pooled = score_variances(c, thetas, *sources) @ (p * w) / (p @ w)
    assert_allclose(pooled, limits.amplitude_squared, rtol=1e-6)


def test_settings_broadcast_and_match_the_closed_form_for_one_variance():
    c, theta, v = np.array([5, 9])[:, None, None], np.array([1, 2, 3])[:, None], np.array([0.5, 2])
    t = v / theta**2
    expected = theta**2 * (1 + t / c) * (1 + t), (c - t**2) / (c + t), (c - t**2) / (c * (1 + t))
    assert_allclose(fields(pca_recovery(c, theta, v[:, None])), expected)


def test_sources_with_no_noise_or_no_samples():
    assert pca_recovery(10, 1, [0, 3], None, "optimal").subspace == pytest.approx(1)
    assert recovery_threshold(10, [0, 3], None, "optimal") == 0
    assert not fields(pca_recovery(10, 0, 0)).any()
    for weights in None, "inverse_variance", "optimal":
        found = pca_recovery(10, 1, [0, 1, 1e6], [0, 1, 0], weights)
        assert_allclose(fields(found), [2.2, 9 / 11, 0.45])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pca_recovery(0, 1, 1), "c must be finite and positive"),
        (lambda: pca_recovery(1, 1, [1, np.nan]), "variances must be finite"),
        (lambda: pca_recovery(1, 1, [1, 2], [3, 4]), "add up to 1"),
        (lambda: pca_recovery(1, 1, [1, 2], [1]), "2 entries and proportions has 1"),
        (lambda: pca_recovery(1, 1, [1, 2], None, [0, 0]), "positive for at least one"),
        (lambda: pca_recovery(1, 1, 1, None, "best"), "weights must be one of"),
        (lambda: simulate_pca(1.5, 10, 1, 1), "whole number"),
        (lambda: simulate_pca(10**6, 10**5, 1, 1), "above the limit"),
        (lambda: advise_sources([5, 5], 3, 1, [1, 2], names=["a"]), "one name"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("weights", [None, "optimal", [3, 1]])
def test_simulation_meets_the_limits(dtype, weights):
    draws = simulate_pca(
        [800, 200], 100, [1.2, 2], [0.3, 2], weights, n_draws=12, dtype=dtype, random_state=0
    )
    limits = fields(pca_recovery(10, [1.2, 2], [0.3, 2], [0.8, 0.2], weights))
    assert_allclose(fields(draws).mean(axis=1), limits, rtol=0.04)


@pytest.mark.parametrize(("counts", "d"), [([30, 10], 6), ([4, 4], 30)])
def test_drawing_gram_matrices_is_like_drawing_data(counts, d):
    found = []
    for seed in range(400):
        X, _, truth = make_sources(counts, d, 2, [1, 3], random_state=seed)
        _, values, axes = np.linalg.svd(X, full_matrices=False)
        found.append([values[0] ** 2 / len(X), (axes[0] @ truth[0]) ** 2])
    draws = fields(simulate_pca(counts, d, 2, [1, 3], n_draws=400, random_state=0))[:2].T
    assert (np.abs(draws.mean(0) - np.mean(found, 0)) < 4 * draws.std(0) / np.sqrt(200)).all()


def test_a_small_sample_does_better_than_a_limit_of_zero():
    recovery = advise_sources([20, 180], 20, 1, [1, 3.25]).recovery.loc["drop"]
    assert recovery["limit"] == 0
    assert 0.1 < recovery["simulated"] < recovery["high"]


@pytest.mark.parametrize(
    ("amplitude", "variances", "words"),
    [
        (1, TWO, "drop 'field', which gives 0.98"),
        (1, (1, 1.5), "still keep them all"),
        (3, (1, 1.1), "Keep all the data"),
        (0.5, (1, 1), "over 1.6 times as many"),
    ],
)
def test_the_recommendation(amplitude, variances, words):
    advice = advise_sources(
        [500, 500], 100, amplitude, variances, names=["lab", "field"], n_draws=0
    )
    assert words in repr(advice)


def test_the_example_draws_the_figures(tmp_path):
    arguments = ["--sizes", "10", "20", "--draws", "2", "-o", str(tmp_path / "plot.png")]
    sweep, _, bars, *_ = heteroscedastic_pca.main(arguments).axes
    assert (tmp_path / "plot.png").stat().st_size
    assert sweep.lines[0].get_ydata()[100] == pytest.approx(0.243137, abs=1e-6)
    assert_allclose([bar.get_height() for bar in bars.patches[:3]], [0.818182, 0.81698, 0], 1e-6)
