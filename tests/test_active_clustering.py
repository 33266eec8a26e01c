"""Clustering that asks: it obeys every answer, and asks well."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from subspan import ActiveSubspaceClustering
from subspan.datasets import make_union
from subspan.metrics import mislabelled
from subspan.solvers.union import solution
from subspan.solvers.union.answers import Answers

X, _, TRUTH = make_union([60] * 3, 10, dimension=3, noise=0.35, random_state=0)


def oracle(first, second):
    return TRUTH[first] == TRUTH[second]


def start(n_clusters, data=X):
    return ActiveSubspaceClustering(
        n_clusters, method="self-expression", random_state=0, n_jobs=1
    ).fit(data)


def assert_obeys(model):
    labels = model.labels_
    for first, second, same in model.answers_.dropna().itertuples(index=False):
        assert (labels[first] == labels[second]) == same


@pytest.fixture(scope="module")
def fitted():
    return start(3)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def test_chosen_questions_beat_twice_as_many_random_ones(model, fitted, rng):
    before, at_random = mislabelled(TRUTH, model.labels_), copy.deepcopy(fitted)
    for _ in range(120):
        pair = rng.choice(180, 2, replace=False)
        at_random.tell(*pair, oracle(*pair))
    after = mislabelled(TRUTH, model.query(oracle, 60).labels_)
    assert after < min(before / 2, mislabelled(TRUTH, at_random.labels_))
    assert len(model.answers_) == 60
    assert model.answers_["first"].value_counts().max() <= 3
    assert_obeys(model)
    assert_obeys(at_random)
    assert_array_equal(model.predict(X), model.labels_)


def test_obeys_answers_that_the_data_do_not_support(model, rng):
    opinion = rng.integers(5, size=180)
    model.query(lambda i, j: opinion[i] == opinion[j], 40)
    for i, j in rng.integers(180, size=(100, 2)):
        model.tell(i, j, opinion[i] == opinion[j])
    assert_obeys(model)
    assert model.n_clusters_ >= 5


def test_a_ring_of_noes_needs_a_third_cluster_only_if_it_is_odd(rng):
    for size in 8, 9:
        answers = Answers()
        for row in rng.permutation(size).tolist():
            answers.add(row, (row + 1) % size, False)
        labels = answers.imposed(rng.permutation(size) % 2)
        assert (labels != np.roll(labels, 1)).all()
        assert labels.max() == 1 + size % 2


def test_runs_out_of_questions_with_every_row_right():
    model = start(3, X[:30]).query(oracle, 1000)
    assert model.ask() is None
    assert mislabelled(TRUTH[:30], model.labels_) == 0
    assert len(model.answers_) < 60


def test_does_not_repeat_what_is_not_known():
    model = start(2, X[:20])
    before = model.labels_
    pairs = model.query(lambda i, j: None, 1000).answers_
    assert model.ask() is None
    assert len(
        {frozenset(pair) for pair in zip(pairs["first"], pairs["second"], strict=True)}
    ) == len(pairs)
    assert_array_equal(model.labels_, before)


def test_answers_can_come_later_or_be_told_again(model, fitted):
    pair = model.query(oracle, 25).ask()
    later = pickle.loads(pickle.dumps(model))
    assert later.ask() == model.ask() == pair
    again = copy.deepcopy(fitted)
    for answer in model.answers_.itertuples(index=False):
        again.tell(*answer)
    assert_array_equal(again.labels_, later.labels_)


def test_answers_correct_an_estimated_number_of_clusters():
    data, _, truth = make_union([30] * 4, 12, dimension=2, noise=0.01, random_state=0)
    model = start(None, data)
    assert model.n_clusters_ == 4
    model.query(lambda i, j: truth[i] // 2 == truth[j] // 2, 12)
    assert mislabelled(truth // 2, model.labels_) == 0


def test_asks_about_rows_outside_the_graph(monkeypatch):
    monkeypatch.setattr(solution, "SEARCHED_ROWS", 90)
    monkeypatch.setattr(solution, "_SEARCHED_PER_CLUSTER", 1)
    model = start(3)
    before = mislabelled(TRUTH, model.labels_)
    assert mislabelled(TRUTH, model.query(oracle, 60).labels_) < before
    assert_obeys(model)


def test_refuses_a_contradiction_and_keeps_the_rest():
    frame = pd.DataFrame(X[:40]).rename(index="r{}".format)
    frame.loc["r9"] = np.nan
    model = start(3, frame).tell("r0", "r1", True).tell("r1", "r2", False)
    assert set(model.ask()) <= set(frame.index)
    for *answer, message in [
        ("r0", "r2", True, "earlier answers"),
        ("r3", "r3", False, "one row"),
        ("r0", "r3", "no", "True, False"),
        ("r0", "x", True, "no row 'x'"),
        ("r0", "r9", True, "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.tell(*answer)
    assert len(model.answers_) == 2


def test_the_lines_of_its_answers_can_be_told_again(fitted):
    model = copy.deepcopy(fitted).query(oracle, 5).query(lambda *_: None, 1)
    again = copy.deepcopy(fitted)
    for line in model.answers_.itertuples(index=False):
        again.tell(*line)
    assert again.answers_.equals(model.answers_)
    assert_array_equal(again.labels_, model.labels_)
