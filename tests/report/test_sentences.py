"""What the report says is what was planted."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from subspan import Observations
from subspan.datasets import make_low_rank, make_ratings
from subspan.model_selection import evaluate
from subspan.plot import Study
from subspan.plot.filling import Stretch
from subspan.plot.sources import Ranking
from subspan.plot.structure import Curve
from subspan.report import wording


def numbers(sentence):
    return [float(each.replace(",", "")) for each in re.findall(r"(?<![\w])\d[\d,.]*\b", sentence)]


def test_gaps_of_a_table_are_counted_and_placed(sensors):
    study, table, _ = sensors
    empty = table.isna()
    assert wording.gaps(study) == (
        f"{empty.to_numpy().mean():.1%} of the cells are empty, most of all in “sensor_5” "
        f"({empty['sensor_5'].mean():.0%})."
    )
    outage = (
        "The longest outage is 50 rows of “sensor_5”, from 2024-01-05 04:00 to 2024-01-07 05:00."
    )
    assert wording.gap_details(study) == [outage]
    assert wording.gap_details(Study(table.sample(frac=1, random_state=0))) == [outage]


def test_times_with_no_row_are_a_gap(sensors):
    truth = sensors[2]
    assert wording.gaps(Study(truth)) == "No cell is empty."
    assert wording.gaps(Study(truth.drop(truth.index[24:72]))) == (
        "No cell is empty, but there are no rows between 2024-01-01 23:00 and 2024-01-04 00:00."
    )


def test_a_repeated_pair_fills_one_cell():
    study = Study(Observations.from_triplets([*"aaabc"], [*"xxyxz"], [1, 2, 3, 4, 5]))
    assert wording.gaps(study).startswith("44% of the cells have a value")
    assert wording.gap_details(study) == ["1 value repeats a cell that already has one."]


@pytest.mark.parametrize(
    ("shape", "rank", "noise", "observed"),
    [
        ((150, 20), 0, 1, 0.8),
        ((150, 20), 3, 0, 0.8),
        ((600, 8), 2, 0.3, 1),
        ((25, 200), 4, 0.3, 0.8),
    ],
)
def test_the_effective_rank_is_the_planted_one(shape, rank, noise, observed, rng):
    table = make_low_rank(*shape, rank=rank, noise=noise, observed=observed, random_state=0)[0]
    study = Study(table * 10 ** rng.uniform(-6, 6, shape[1]))
    assert wording.spectrum(study).startswith(f"The effective rank is {rank}: ")


def test_a_strong_pattern_hides_no_weak_one(rng):
    table = rng.normal(size=(300, 3)) * [100, 5, 0.5] @ rng.normal(size=(3, 20))
    table += rng.normal(0, 0.3, table.shape)
    assert Study(np.where(rng.random(table.shape) < 0.8, table, np.nan)).effective_rank == 3


def test_ratings_are_described_as_evaluate_scores_them():
    ratings = make_ratings(150, 60, 6000, rank=2, random_state=0)
    study, scores = Study(ratings), evaluate(ratings)
    assert wording.spectrum(study).startswith("The effective rank is 2: that many patterns beyond")
    saved = 100 * (1 - scores["rmse"]["default"] / scores["rmse"]["offsets"])
    assert numbers(wording.errors(study)) == pytest.approx([1200, saved], abs=0.5)
    assert wording.errors(study).endswith(
        "less error than the best simple method, row and column means."
    )
    assert f"hold {scores['coverage']['default']:.1%} of" in wording.coverage(study)


@pytest.mark.parametrize(
    ("link", "words"),
    [
        (lambda z: expit(2.5 * z), "level off at both ends"),
        (np.exp, "climb ever faster"),
        (lambda z: -np.exp(-z), "level off toward the top"),
    ],
)
def test_the_shape_of_a_link_is_named(link, words):
    study = Study(link(make_low_rank(150, 20, rank=2, noise=0.05, random_state=0)[0]))
    assert study.model.has_link_
    assert words in wording.link(study, Curve.most_bent(study))


def test_the_noisiest_column_and_row_are_named_with_their_size(rng):
    noise = np.full((200, 30), 0.2)
    noise[:, 7], noise[42] = 0.6, 1.0
    signal = make_low_rank(200, 30, rank=2, random_state=0)[1]
    table = signal / signal.std(axis=0) + noise * rng.normal(size=noise.shape)
    study = Study(pd.DataFrame(table * 10 ** rng.uniform(-3, 3, 30)).add_prefix("s"))
    sentence = wording.column_noise(study, Ranking.of(study, "columns"))
    assert "“s7” is the noisiest for its spread" in sentence
    assert numbers(sentence) == pytest.approx([60 / np.hypot(1, 0.6), 20], rel=0.2)
    sentence = wording.row_noise(study, Ranking.of(study, "rows"))
    assert sentence.startswith("Of the rows, row 42 is the noisiest")
    assert 2 < numbers(sentence)[1] < 6


def test_pure_noise_earns_no_claims(rng):
    study = Study(rng.normal(size=(300, 12)))
    assert "no pattern" in wording.spectrum(study)
    assert wording.column_noise(study, Ranking.of(study, "columns")).startswith("No column is")
    assert wording.anomalies(study).startswith("No value looks wrong")
    assert "about the same error" in wording.errors(study)


def test_a_model_that_loses_to_the_means_is_not_described(table):
    study = Study(table)
    study.scores = pd.DataFrame({"scaled_rmse": {"mean": 1.0, "subspan": 1.5}})
    with pytest.raises(ValueError, match="worse than means"):
        wording.spectrum(study)


def test_faults_are_named(sensors):
    assert wording.anomalies(sensors[0]) == (
        "“sensor_3” seems to be stuck; 1 cell does not fit the rest."
    )


def test_a_filled_series_holds_the_truth_within_the_stated_width(sensors):
    study, table, truth = sensors
    stretch = Stretch.of(study, 4)
    gaps, true = stretch.is_gap, truth["sensor_5"].to_numpy()[stretch.rows]
    assert set(range(100, 150)) <= set(stretch.rows[gaps])
    assert (gaps == table["sensor_5"].isna().to_numpy()[stretch.rows]).all()
    assert (stretch.values == true)[~gaps].all()
    count, _, width = numbers(wording.series(study, stretch))
    assert count == gaps.sum()
    assert width == pytest.approx(np.nanmedian(stretch.high - stretch.low) / 2, rel=0.05)
    held = []
    for j in 0, 1, 3, 4, 5, 6, 8, 9, 10, 11:  # The sound sensors.
        each = Stretch.of(study, j, length=400)
        true = truth.iloc[:, j].to_numpy()
        held.append(np.mean(((each.low <= true) & (true <= each.high))[each.is_gap]))
    assert 0.8 < np.mean(held) < 0.97


def test_a_sample_of_a_long_list_is_called_one_and_keeps_the_gross_outliers(monkeypatch):
    rows, columns, values = make_ratings(100, 20, 2000, random_state=0).to_triplets()
    monkeypatch.setattr("subspan.plot.study._MOST_CHECKED", 500)
    values = np.where(np.arange(2000) == 77, 55, values)
    study = Study(Observations.from_triplets(rows, columns, values))
    assert (
        wording.anomalies(study) == "1 cell does not fit the rest in a sample of 25% of the rows."
    )
    assert study.findings["seen"].tolist() == [55]


def test_a_gross_outlier_is_listed_and_spoils_no_score(table):
    wild = table.copy()
    row, column = np.argwhere(~np.isnan(table))[5]
    wild[row, column] = -9999
    study = Study(wild)
    assert study.findings[["row", "column", "seen"]].to_numpy().tolist() == [[row, column, -9999]]
    assert study.scores["rmse"]["subspan"] < 0.2


@pytest.mark.parametrize(
    ("error", "held", "cells", "words"),
    [
        (1.3, 0.7, 1000, ["30% more error", "they are too narrow"]),
        (2.5, 0.93, 1000, ["at least twice the error", "a little too wide"]),
        (0.5, 0.85, 40, ["50% less error", "within chance"]),
        (1.01, 0.91, 9000, ["about the same error", "as many as they promise"]),
    ],
)
def test_a_poor_result_is_called_poor(table, error, held, cells, words):
    study = Study(table)
    errors = {"mean": 2.0, "offsets": 1.0, "subspan": error}
    study.scores = pd.DataFrame({"scaled_rmse": errors, "cells": cells})
    study.coverage = pd.Series({0.9: held})
    assert words[0] in wording.errors(study)
    assert words[1] in wording.coverage(study)
