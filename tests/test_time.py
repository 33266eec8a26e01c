"""The default model on rows that are times."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import subspan
from subspan import LowRankImputer, Observations
from subspan.metrics import coverage, rmse
from subspan.model_selection import evaluate, split_gaps
from subspan.solvers.temporal.rivals import _typical_ratio

N, M, OUTAGE = 500, 5, slice(200, 248)


def markov(rng, *shape):
    return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.standard_normal(shape), axis=0)


@pytest.fixture(scope="module")
def truth():
    """A common and an own autoregression in each column, so the best filling has a closed form."""
    rng = np.random.default_rng(0)
    values = markov(rng, N, 1) + 0.6 * markov(rng, N, M)
    return pd.DataFrame(values, pd.date_range("2024-03-01", periods=N, freq="h"), list("abcde"))


@pytest.fixture(scope="module")
def frame(truth):
    gaps = np.random.default_rng(1).random(truth.shape) < 0.2
    gaps[OUTAGE, 0] = gaps[300:304] = True
    return truth.mask(gaps)


@pytest.fixture(scope="module")
def model(frame):
    return LowRankImputer(random_state=0).fit(frame)


def error(filled, frame, truth):
    gaps = frame.isna().to_numpy()
    return rmse(truth.to_numpy()[gaps], np.asarray(filled)[gaps])


def test_comes_near_the_best_possible_filling(model, frame, truth):
    kernel = np.kron(0.9 ** np.abs(np.subtract(*np.indices((N, N)))), 1 + 0.36 * np.eye(M))
    values = frame.to_numpy().ravel()
    seen = ~np.isnan(values)
    best = kernel[:, seen] @ np.linalg.solve(kernel[seen][:, seen], values[seen])
    ours = error(model.transform(frame), frame, truth)
    assert model.has_time_
    assert ours < 1.1 * error(best.reshape(N, M), frame, truth)
    assert ours < 0.7 * error(frame.interpolate(limit_direction="both"), frame, truth)


def test_intervals_cover_and_widen_inside_an_outage(model, frame, truth):
    rows, columns = np.nonzero(frame.isna())
    bounds = model.predict_interval(frame.index[rows], frame.columns[columns])
    # The errors in an outage move together, so one small table can be six points off.
    assert 0.83 < coverage(truth.to_numpy()[rows, columns], *bounds) < 0.96
    low, high = model.predict_interval(frame.index[OUTAGE], "a")
    assert np.median(high - low) > 1.3 * (high - low)[[0, -1]].mean()
    assert model.expected_error_[0] > 1.3 * model.expected_error_[1:].mean()


def test_every_call_gives_the_same_estimates(model, frame):
    filled, (rows, columns) = model.transform(frame), np.nonzero(frame.isna())
    entries = model.predict_entries(frame.index[rows], frame.columns[columns])
    assert_allclose(entries, filled[rows, columns])
    assert model.recommend(frame.index[301]).tolist() == [*frame.columns[np.argsort(-filled[301])]]


def test_draws_persist_and_vary_as_the_errors_do(model, frame, truth):
    draws, filled = model.sample(frame, 20), model.transform(frame)
    assert (draws[:, frame.notna()] == frame.to_numpy()[frame.notna()]).all()
    spread = np.sqrt(np.square(draws - filled)[:, frame.isna()].mean())
    assert spread == pytest.approx(error(filled, frame, truth), rel=0.25)
    wander = (draws - filled)[:, OUTAGE, 0]
    assert np.corrcoef(wander[:, 1:].ravel(), wander[:, :-1].ravel())[0, 1] > 0.6


def test_new_rows_use_their_times_if_they_have_any(frame, truth):
    model, new = LowRankImputer(random_state=0).fit(frame[:280]), frame[280:]
    timed, untimed = (
        error(model.transform(rows), new, truth[280:]) for rows in (new, new.to_numpy())
    )
    assert timed < 0.7 * untimed
    apart = new[::30].dropna(how="all")
    assert_array_equal(model.transform(apart), model.transform(apart.to_numpy()))
    for few in new[:1], new[:2], new[20:24], new.dropna():
        assert np.abs(model.transform(few)).max() < 5


def test_order_units_and_threads_do_not_matter(model, frame, truth):
    filled = model.transform(frame)
    other = LowRankImputer(random_state=0, n_jobs=1).fit_transform(1e4 * frame + 5)
    assert_allclose((other - 5) / 1e4, filled, atol=1e-3)
    shuffled = subspan.complete(frame.sample(frac=1, random_state=0))
    assert not shuffled.index.is_monotonic_increasing
    assert rmse(shuffled.sort_index(), filled) < 0.05


def test_times_may_be_a_column_an_argument_or_the_ids_of_a_list(model, frame):
    filled = model.transform(frame)
    assert_array_equal(subspan.complete(frame.reset_index()).iloc[:, 1:], filled)
    polars = pl.DataFrame(
        {"when": frame.index.to_numpy(), **{c: frame[c].to_numpy() for c in frame}}
    )
    for data in polars, Observations(frame.to_numpy(), times=frame.index), frame.to_period():
        assert_allclose(model.transform(data), filled)
    long = frame.stack()
    ids = (long.index.get_level_values(k) for k in (0, 1))
    assert_allclose(model.transform(Observations.from_triplets(*ids, long)), filled)
    with pytest.raises(ValueError, match="each of 500 rows"):
        Observations(frame, times=range(N))


def test_uneven_repeated_and_unknown_times(frame, truth, rng):
    rows = np.sort(np.append(rng.choice(N, 300, replace=False), [7, 7]))
    some, index = frame.iloc[rows], frame.index[rows].where(np.arange(302) % 50 > 0)
    spaced, even = (
        error(subspan.complete(some.set_axis(times)), some, truth.iloc[rows])
        for times in (index, frame.index[:302])
    )
    assert spaced < 1.02 * even
    assert spaced < 0.85 * error(subspan.complete(some.to_numpy()), some, truth.iloc[rows])


def test_a_break_in_time_is_not_bridged(rng):
    """Each day starts afresh, so the last reading of the day before says nothing."""
    truth = markov(rng, 12, 40).T.reshape(-1, 1) + np.repeat(rng.normal(0, 3, 40), 12)[:, None]
    hours = (24 * np.arange(40)[:, None] + np.arange(12)).ravel()
    frame = pd.DataFrame(truth, pd.to_timedelta(hours, "h"))
    frame.iloc[::36] = np.nan
    assert rmse(truth[::36], subspan.complete(frame).iloc[::36]) < 0.8


def test_a_daily_cycle_carries_through_a_blackout(rng):
    index = pd.date_range("2024", periods=24 * 20, freq="h")
    truth = rng.standard_normal((24, 3)).cumsum(axis=0)[index.hour]
    frame = pd.DataFrame(truth + 0.2 * markov(rng, *truth.shape), index)
    frame.iloc[240:288] = np.nan
    assert rmse(truth[240:288], subspan.complete(frame)[240:288]) < 0.2


def test_many_noisy_series_share_persistent_factors(rng):
    signal = markov(rng, 150, 2) @ rng.standard_normal((2, 70))
    frame = pd.DataFrame(signal + 2 * rng.standard_normal(signal.shape))
    frame = frame.mask(rng.random(signal.shape) < 0.1).set_axis(pd.date_range("2024", periods=150))
    frame.iloc[::4] = np.nan
    assert rmse(signal[::4], subspan.complete(frame)[::4]) < 0.6 * signal.std()


def test_a_dozen_rows_are_filled_about_as_well_as_by_interpolation(rng):
    errors = np.zeros(2)
    for _ in range(6):
        truth = pd.DataFrame(rng.standard_normal((11, 3)).cumsum(axis=0).cumsum(axis=0))
        frame = truth.mask(rng.random(truth.shape) < 0.2).set_axis(
            pd.date_range("2024", periods=11)
        )
        fills = subspan.complete(frame), frame.interpolate(limit_direction="both")
        errors += [error(filled, frame, truth) for filled in fills]
    assert errors[0] < 1.05 * errors[1]


def test_rows_that_do_not_remember_stay_exchangeable(table, frame):
    dated = pd.DataFrame(table, pd.date_range("2024", periods=len(table)))
    assert_array_equal(subspan.complete(dated), subspan.complete(table))
    ignored = subspan.complete(frame, LowRankImputer(time="ignore"))
    assert_array_equal(ignored, subspan.complete(frame.to_numpy()))


def test_a_saved_model_keeps_its_time(model, frame, tmp_path):
    model.save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    for rows in frame, frame[100:260]:
        assert_array_equal(loaded.transform(rows), model.transform(rows))
        assert_array_equal(loaded.sample(rows, 1), model.sample(rows, 1))


def test_evaluation_hides_outages_and_adds_interpolation(frame):
    scores, (train, test) = evaluate(frame), split_gaps(frame)
    twice = frame[:60].set_axis(frame.index[:30].repeat(2))
    assert evaluate(twice, {})["cells"].min() == twice.count().sum() // 5
    lines = pd.DataFrame(train.to_dense()).interpolate(limit_direction="both").to_numpy()
    expected = rmse(test.values, lines[test.rows, test.columns])
    assert scores.loc["interpolation", "rmse"] == pytest.approx(expected)
    assert scores["rmse"].idxmin() == "default"


def test_one_wild_series_does_not_speak_for_the_others():
    series = np.repeat([0, 1, 2, 3], 5)
    ours, theirs = np.array([[200, 0.01, 0.01, 0.01], [100, 1, 1, 1]])[:, series]
    assert _typical_ratio(ours, -theirs, series) == pytest.approx((2 * 0.01**3) ** 0.25)
