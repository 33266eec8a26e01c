import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from subspan import ALS, Observations
from subspan.model_selection import CellKFold, evaluate, split_cells


def test_the_test_cells_lead_the_seeded_permutation():
    train, test = split_cells(np.arange(63.0).reshape(9, 7))
    order = np.random.default_rng(0).permutation(63)
    assert_array_equal(test.values, np.sort(order[:12]))
    assert_array_equal(train.values, np.sort(order[12:]))


def test_folds_test_each_cell_once(table):
    folds = list(CellKFold(4).split(Observations(table)))
    assert (sum(test.astype(int) for _, test in folds) == 1).all()
    assert all((train != test).all() for train, test in folds)


@pytest.mark.parametrize("over", ["cells", "rows"])
def test_a_search_rejects_too_low_a_rank(estimator, table, over):
    X, cv = (Observations(table), CellKFold(3)) if over == "cells" else (table, KFold(3))
    search = GridSearchCV(estimator, {"n_components": [0, 1, 3]}, cv=cv).fit(X)
    assert search.best_params_ == {"n_components": 3}
    assert 0.1 < -search.best_score_ < 0.3


def test_a_splitter_of_rows_cannot_be_used_on_cells(table):
    with pytest.raises(TypeError, match="CellKFold"):
        cross_val_score(ALS(), Observations(table), cv=KFold(3), error_score="raise")


def test_evaluate_scores_the_baselines_beside_the_method(table):
    table += np.arange(20)
    scores = evaluate(table)
    train, test = split_cells(table)
    errors = np.nanmean(train.to_dense(), axis=0)[test.columns] - test.values
    assert scores.index.tolist() == ["mean", "offsets", "default"]
    assert_allclose(scores.loc["mean", ["rmse", "mae"]], [np.std(errors), abs(errors).mean()], 0.01)
    assert scores.loc["default", "rmse"] < 0.2
    assert 0.83 < scores.loc["default", "coverage"] < 0.97
    assert (scores["cells"] == len(test)).all()


def test_evaluate_scores_unseen_ids_in_given_test_cells(table):
    train = Observations.from_triplets(*Observations(table).to_triplets())
    test = Observations.from_triplets([999, 998], [777, 776], [10, 10])
    scores = evaluate(train, {"als": ALS()}, test=test)
    assert (scores["cells"] == 2).all()
    assert_allclose(scores["rmse"], 10, atol=0.2)
