"""Planted faults are named, and sound tables raise few alarms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from subspan import find_anomalies
from subspan.datasets import add_faults, make_low_rank, make_sensor_table
from subspan.robust.anomalies.significance import discoveries, tail_chances


def low_rank(seed=0, n=400, m=16, noise=0.1):
    return make_low_rank(n, m, rank=2, noise=noise, observed=0.9, random_state=seed)


def sound_table(kind, rng):
    table, truth = low_rank(rng)
    rows, columns = rng.lognormal(0, 0.6, (400, 1)), rng.lognormal(0, 0.6, 16)
    return {
        "Gaussian": table,
        "skewed": np.exp(table),
        "unequal noise": truth + (table - truth) * rows * columns,
        "counts": rng.poisson(np.exp(truth + 1)),
        "ratings": np.clip(np.round(3 + truth + rng.normal(0, 0.7, truth.shape)), 1, 5),
        "unrelated": rng.exponential(size=truth.shape),
        "single precision": truth.astype(np.float32),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    ["Gaussian", "skewed", "unequal noise", "counts", "ratings", "unrelated", "single precision"],
)
def test_sound_tables_raise_few_alarms(kind, rng):
    assert sum(len(find_anomalies(sound_table(kind, rng))) for _ in range(3)) <= 2


def test_names_each_planted_fault_and_nothing_else():
    clean = make_sensor_table(600, 20, random_state=0).to_numpy()
    table, planted = add_faults(clean, n_spikes=10, random_state=0)
    found = find_anomalies(table)
    assert found["kind"].tolist() == ["sensor"] * 3 + ["row"] * 3 + ["cell"] * 10
    assert_allclose(found["seen"], table[found["row"], found["column"]])
    for fault, column, start, stop in planted.itertuples(index=False):
        alike = found[(found["fault"] == fault) & found["row"].between(start, stop - 1)]
        assert column == -1 or column in alike["column"].tolist()
        assert abs(alike["last_row"].iloc[0] - (stop - 1)) <= 8
        assert abs(alike["first_row"].iloc[0] - start) <= (30 if fault == "drifting" else 8)
    cells = found[found["kind"] == "cell"]
    assert cells["score"].is_monotonic_decreasing
    errors = (cells["expected"] - clean[cells["row"], cells["column"]]) / np.nanstd(clean, 0)[
        cells["column"]
    ]
    assert np.median(np.abs(errors)) < 0.2


def test_a_value_that_is_usual_for_its_column_can_be_wrong_for_its_row():
    table, truth = low_rank()
    table, row = np.exp(table), truth[:, 0].argmin()
    table[row, 0] = np.nanmedian(table[:, 0])
    found = find_anomalies(table)
    assert found[["row", "column"]].iloc[0].tolist() == [row, 0]
    assert found["expected"][0] == pytest.approx(np.exp(truth[row, 0]), rel=0.5)


def test_a_huge_value_is_found_in_a_skewed_column_that_nothing_predicts(rng):
    table = rng.lognormal(0, 1, (400, 3))
    table[7, 1] = 2000
    assert find_anomalies(table)[["row", "column"]].to_numpy().tolist() == [[7, 1]]


def test_sensors_that_are_dead_or_pure_noise_throughout(rng):
    table = make_sensor_table(400, 20, random_state=0)
    table["sensor_1"], table["sensor_2"] = 5.0, rng.normal(size=400)
    table.iloc[9, 1] = -9999
    table["rain"], table["lost"] = 1.0 * (rng.random(400) < 0.04), np.nan
    found = find_anomalies(table)
    assert set(zip(found["fault"], found["column"], found["n_cells"], strict=True)) == {
        ("stuck", "sensor_1", 400),
        ("noisy", "sensor_2", 400),
        ("spike", "sensor_2", 1),
    }
    assert found.attrs == {"rank": 4, "unchecked_columns": ["rain", "lost"]}


def test_a_far_row_is_extreme_if_it_follows_the_pattern_and_else_a_misfit():
    table, truth = low_rank(n=2000, noise=0.5)
    table[5], table[6] = 20 * truth[5] / truth[5].std(), 30 * table[6]
    found = find_anomalies(table)
    assert set(zip(found["fault"], found["row"], strict=True)) == {("extreme", 5), ("misfit", 6)}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_shift_over_half_the_rows_hides_no_gross_value(seed):
    table = low_rank(seed)[0]
    table[200:, 4] += 1
    table[300, 4] = 500
    found = find_anomalies(table)
    assert found[["fault", "column"]].to_numpy().tolist() == [["drifting", 4], ["spike", 4]]
    assert min(abs(found[["first_row", "last_row"]].iloc[0] - 200)) <= 5


def test_bad_rows_do_not_excuse_each_other(rng):
    table = low_rank()[0]
    table[100:130] = rng.normal(size=(30, 16))
    found = find_anomalies(table)
    assert sorted(found["row"][found["kind"] == "row"]) == list(range(100, 130))


def test_zeros_at_night_are_not_stuck(rng):
    sun = np.maximum(np.sin(np.arange(600) * np.pi / 24), 0)[:, None].round(9)
    table = sun * rng.uniform(1, 2, 10) * rng.lognormal(0, 0.05, (600, 10))
    assert find_anomalies(table).empty


def test_the_answer_does_not_depend_on_units_threads_or_the_order_of_times(rng):
    frame = make_sensor_table(300, 12, random_state=0)
    frame[:] = add_faults(frame, n_spikes=5, random_state=1)[0]
    other = (frame * np.geomspace(1e-6, 1e6, 12) + 0.1).iloc[rng.permutation(300)]
    same = ["kind", "fault", "score", "row", "column", "first_row", "last_row"]
    found = find_anomalies(frame, n_jobs=1)[same]
    assert len(found) > 8
    pd.testing.assert_frame_equal(find_anomalies(other, n_jobs=2)[same], found, rtol=1e-3)


def test_a_higher_rate_lists_more():
    table, truth = low_rank(n=2000)
    table[:20, 0] = truth[:20, 0] + np.linspace(0.4, 0.7, 20) * (-1) ** np.arange(20)
    table = table[np.random.default_rng(0).permutation(2000)]
    assert len(find_anomalies(table, false_alarms=0.5)) > len(find_anomalies(table)) > 0


@pytest.mark.parametrize("shape", [(8, 1), (12, 2), (9, 40), (60, 3)])
def test_small_tables_give_an_empty_list_with_all_its_columns(shape, rng):
    found = find_anomalies(rng.normal(size=shape))
    assert found.empty
    assert list(found)[:7] == ["kind", "fault", "score", "row", "column", "seen", "expected"]


def test_refuses_what_it_cannot_check():
    with pytest.raises(ValueError, match="Nothing can be checked"):
        find_anomalies(np.eye(5))
    with pytest.raises(ValueError, match="false_alarms must lie"):
        find_anomalies(np.eye(5), false_alarms=2)


@pytest.mark.parametrize("freedom", [10, 1000])
def test_chances_follow_the_true_tail_despite_gross_values(freedom, rng):
    scores = np.append(np.full(5000, 50), rng.standard_t(freedom, 200_000))
    scores[-1] = 4
    assert tail_chances(scores)[-1] == pytest.approx(2 * stats.t.sf(4, freedom), rel=0.4)


def test_discoveries_match_scipy(rng):
    chances = rng.random(200) ** 3
    expected = np.flatnonzero(stats.false_discovery_control(chances) <= 0.1)
    assert sorted(discoveries(chances, 0.1)) == expected.tolist()


@pytest.mark.parametrize("night", [0, 1e-3])
def test_quiet_nights_hide_no_spike(rng, night):
    X, _ = make_low_rank(800, 14, rank=3, noise=0.05, observed=1, random_state=0)
    X = np.maximum(np.sin(np.arange(800) * np.pi / 12) + 0.2, 0)[:, None] * (5 + X)
    X += night * rng.standard_normal(X.shape)
    X[414, 3] /= 2
    assert find_anomalies(X)[["row", "column"]].to_numpy().tolist() == [[414, 3]]
