import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from subspan import HeteroscedasticPCA
from subspan.datasets import make_sources
from subspan.metrics import subspace_error


def feed(model, X, size, groups=None):
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], groups=None if groups is None else groups[rows])
    return model


@pytest.mark.parametrize(
    ("noise", "observed", "dtype"),
    [
        ("group", 1, float),
        ("group", 0.6, complex),
        ("sample", 0.6, float),
        ("equal", 1, complex),
        ("feature", 0.6, float),
    ],
)
def test_one_pass_comes_close_to_the_whole_fit(noise, observed, dtype):
    variances = [0.2, 2] if noise in ("group", "sample") else [1, 1]
    X, groups, truth = make_sources(
        [4000, 4000], 20, [3, 2], variances, observed=observed, dtype=dtype, random_state=0
    )
    X, groups = X + 100, groups if noise == "group" else None
    stream = feed(HeteroscedasticPCA(2, noise=noise), X, 500, groups)
    whole = HeteroscedasticPCA(2, noise=noise).fit(X, groups=groups)
    errors = [subspace_error(truth, model.components_) for model in (stream, whole)]
    assert errors[0] < 1.5 * errors[1]
    assert_allclose(stream.amplitudes_, [3, 2], rtol=0.05)
    assert_allclose(stream.mean_, whole.mean_, atol=0.05)
    levels = whole.noise_variance_[-500:] if noise == "sample" else whole.noise_variance_
    assert np.median(np.abs(stream.noise_variance_ / levels - 1)) < 0.05
    assert stream.n_samples_seen_ == 8000
    assert len(pickle.dumps(stream)) < 50_000


def test_one_row_at_a_time_from_a_buffer_that_is_reused():
    X, _, truth = make_sources([30, 30], 10, [5, 4], [0.01, 0.1], observed=0.9, random_state=0)
    model, buffer = HeteroscedasticPCA(2), np.empty((1, 10))
    for row in X:
        buffer[0] = row
        assert np.isfinite(model.partial_fit(buffer).transform(buffer)).all()
    assert subspace_error(truth, model.components_) < 0.1


def test_a_noisy_source_that_comes_late_does_no_harm():
    X, groups, truth = make_sources([500, 1500], 20, 1, [0.1, 100], random_state=0)
    for labels in groups, None:
        clean, noisy = (None if labels is None else labels[groups == g] for g in (0, 1))
        model = HeteroscedasticPCA(1).fit(X[groups == 0], groups=clean)
        feed(model, X[groups == 1], 500, noisy)
        assert subspace_error(truth, model.components_) < 0.1
        assert np.median(np.atleast_1d(model.noise_variance_)[1:]) == pytest.approx(100, rel=0.1)


def test_memory_lets_it_track_a_change():
    (before, _, _), (after, _, truth) = (
        make_sources(n, 10, 3, 0.1, random_state=n) for n in (4000, 999)
    )
    errors = [
        subspace_error(
            truth, HeteroscedasticPCA(1, memory=m).fit(before).partial_fit(after).components_
        )
        for m in (100, None)
    ]
    assert errors[0] < 0.05 < 0.3 < errors[1]


@pytest.mark.parametrize("noise", ["sample", "feature"])
def test_a_column_may_start_late(noise):
    X, _, truth = make_sources(4000, 10, 3, 0.1, random_state=0)
    X[:, 0] = np.where(np.arange(4000) < 1000, np.nan, X[:, 0] + 1e6)
    model = feed(HeteroscedasticPCA(1, noise=noise), X, 1000)
    assert model.mean_[0] == pytest.approx(1e6, abs=0.1)
    assert subspace_error(truth, model.components_) < 0.05
