"""The pieces of the time model, against dense algebra and planted truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from subspan._kernels.series import LAGS, RATES
from subspan.linalg.threads import Threads
from subspan.observations.times import Times
from subspan.outages import like_gaps
from subspan.solvers.temporal.cycles import Calendar
from subspan.solvers.temporal.dynamics import Dynamics, Smoother
from subspan.solvers.temporal.learning import Regressions
from subspan.solvers.temporal.network import connect
from subspan.solvers.temporal.power import Power


def as_matrix(dynamics, n):
    """The filter, written out from its definition."""
    delay = [np.eye(n, k=-lag) for lag in range(n)]
    means = [sum(r * (1 - r) ** k * delay[LAGS + k] for k in range(n - LAGS)) for r in RATES]
    m = len(dynamics.sources)
    matrix = np.zeros((m, n, m, n))
    for (j, k), source in np.ndenumerate(dynamics.sources):
        matrix[j, :, source] += np.tensordot(dynamics.taps[j, k], delay[:LAGS] + means, 1)
    return matrix.reshape(m * n, -1)


def test_gaps_have_the_conditional_mean_and_covariance(rng):
    m, n = 3, 12
    taps = 0.2 * rng.standard_normal((m, m, 5))
    taps[:, 0, :2] = 1, -0.8
    dynamics = Dynamics((np.arange(m)[:, None] + np.arange(m)) % m, taps, np.full(m, 1e-3))
    weights, gaps = rng.uniform(0.5, 2, n), rng.random((m, n)) < 0.3
    x, at = rng.standard_normal((m, n), np.float32), gaps.ravel()
    root = np.tile(np.sqrt(weights), m)[:, None] * as_matrix(dynamics, n)
    precision = root.T @ root + 1e-3 * np.eye(m * n)
    covariance = np.linalg.inv(precision[at][:, at])

    smoother = Smoother(dynamics, gaps, weights, Threads())
    mean = smoother.solve(x, 100, 1e-6)
    assert_array_equal(mean[~gaps], x[~gaps])
    assert_allclose(mean[gaps], -covariance @ precision[at][:, ~at] @ x[~gaps], atol=1e-4)
    # A draw is linear in the shocks, so unit shocks give a root of its covariance.
    shocks = np.eye(m * n, dtype=np.float32).reshape(-1, m, n)
    draws = np.array([smoother.solve(0 * x, 100, 1e-6, each)[gaps] for each in shocks])
    assert_allclose(draws.T @ draws, covariance, atol=0.02)


def test_the_filter_carries_its_means_along_a_long_series(rng):
    x, rate = rng.standard_normal((1, 3000), np.float32), RATES[1]
    dynamics = Dynamics(np.zeros((1, 1), int), np.array([[[1, 0, 2, 0, 3.0]]]), np.zeros(1))
    expected = lfilter([1, 0, 2], 1, x[0]) + lfilter([0, 0, 0, 3 * rate], [1, rate - 1], x[0])
    assert_allclose(dynamics.innovations(x, Threads())[0], expected, atol=1e-4)


def test_learnt_dynamics_recover_the_planted_shocks(rng):
    shocks = rng.standard_normal((2, 4000))
    leader = lfilter([1], [1, -0.9], shocks[0])
    follower = lfilter([1], [1, -0.5], shocks[1] + 0.7 * np.roll(leader, 1))
    x, counts = np.array([leader, follower], np.float32), np.full(2, 4000.0)
    regressions = Regressions(x.var(axis=1), 0)
    regressions.use(connect(x, counts, 0))
    dynamics = regressions.fit(x, np.ones(4000), counts, 4, Threads())
    assert np.abs(dynamics.innovations(x, Threads()) - shocks).mean() < 0.06


def test_cycles_are_kept_only_where_they_recur(rng):
    index = pd.date_range("2024-01-03", periods=24 * 70, freq="h")
    shape = np.sin(index.hour / 4) * np.where(index.day_of_week < 5, 2, 0.5)
    noise, clock = rng.standard_normal((8, index.size)), Times.of(index).clock
    calendar = Calendar.of(clock, 3600)
    assert np.std(calendar.cycles(np.asarray(shape) + noise).at(clock) - np.asarray(shape)) < 0.15
    assert calendar.cycles(noise).at(clock).std() < 0.06


@pytest.mark.parametrize(("power", "low", "high"), [(1, 0.95, 1), (2, 0.45, 0.65)])
def test_the_link_undoes_a_power(rng, power, low, high):
    z = lfilter([0.3], [1, -0.95], rng.standard_normal((5, 3000)))
    values = (z + 3) ** power
    values = (values - values.mean()) / values.std()
    link, series = Power.fit(values, learn=True), np.arange(5)[:, None]
    assert low <= np.median(link.powers) <= high
    assert_allclose(link(link.inverse(values - 1, series), series), values - 1, atol=1e-9)


def test_held_out_cells_copy_the_outages(rng):
    observed = np.ones((4, 3000), bool)
    observed[:2, 100:130] = observed[:2, 900:930] = False
    hidden = like_gaps(observed, 1000, rng)
    assert hidden.sum() == 1000
    assert not (hidden & ~observed).any()
    assert (hidden[0] & hidden[1]).sum() > 350
    assert (hidden[0, 1:] & hidden[0, :-1]).sum() > 350
    assert (hidden[2, 1:] & hidden[2, :-1]).sum() < 5


@pytest.mark.parametrize("direction", [1, -1])
def test_an_hour_that_the_clock_repeats_is_told_apart(direction):
    zoned = pd.date_range("2024-10-27", periods=30, freq="10min", tz="Europe/Rome")[::direction]
    for index in zoned, zoned.tz_localize(None):
        assert_array_equal(np.diff(Times.of(index).elapsed), 600 * direction)
