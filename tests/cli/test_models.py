import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import subspan


@pytest.fixture
def model(run, ratings):
    run("fit ratings.csv --long -o model")
    return subspan.load("model")


def test_predictions_are_the_models_own(run, results, model):
    Path("pairs.csv").write_text("item;user\n503;7\n510;stranger\n503;007\n")
    lines = results("predict model pairs.csv --intervals 0.8", dtype={"row": str})
    cells = [7, -1, -1], [503, 510, 503]
    assert list(lines["row"]) == ["7", "stranger", "007"]
    assert list(lines["known"]) == [True, False, False]
    assert_allclose(lines["value"], model.predict_entries(*cells))
    assert_allclose(lines[["low", "high"]].T, model.predict_interval(*cells, 0.8))
    records = json.loads(run("predict model pairs.csv --json").stdout)
    assert_allclose([record["value"] for record in records], lines["value"])


def test_recommendations_for_one_row_and_for_all(run, results, model):
    assert list(results("recommend model --row 7 -k 3")["column"]) == list(model.recommend(7, 3))
    pd.testing.assert_frame_equal(results("recommend model -k 2"), model.recommend_many(k=2))
    assert "Unknown rows" in run("recommend model --row 7 --row 999").stderr


def test_new_rows_are_folded_in(run, results, model):
    Path("new.csv").write_text("ann,501,5\nann,502,1\nann,999,3\nbo,503,4\n")
    lines = results("recommend model --ratings new.csv --row ann")
    ann = model.fold_in({501: 5, 502: 1})
    assert list(lines["column"]) == list(ann.recommend(0))
    Path("pairs.csv").write_text("ann,510\n")
    predicted = results("predict model pairs.csv --ratings new.csv")["value"]
    assert_allclose(predicted, ann.predict_entries(0, 510), rtol=1e-5)
    assert "999" in run("recommend model --ratings new.csv").stderr


def test_a_model_fitted_in_python_by_position(run, results, table):
    model = subspan.ALS(random_state=0).fit(table)
    model.save("model")
    Path("pairs.txt").write_text("0 3\n119 19\n")
    expected = model.predict_entries([0, 119], [3, 19])
    assert_allclose(results("predict model pairs.txt")["value"], expected)
    pd.DataFrame(table[:5]).add_prefix("s").to_csv("new.csv", index=False)
    assert_allclose(
        results("complete new.csv --model model"), model.transform(table[:5]), atol=1e-4
    )
    assert "out of range" in run("recommend model --row 120", status=2).stderr


def test_the_rows_of_a_table_go_by_their_ids(run, results, air):
    summary = json.loads(run("fit air.csv -o model --method als --json").stdout)
    assert (summary["n_rows"], summary["n_columns"], summary["rank"]) == (120, 20, 3)
    best = results("recommend model --row 105 -k 20")["column"]
    assert set(best) == set(air.columns[air.loc[105].isna()])


def test_inputs_are_not_overwritten_and_a_bad_model_is_refused(run, model):
    assert "in use" in run("fit ratings.csv --long -o ratings.csv", status=2).stderr
    assert "in use" in run("predict model ratings.csv -o model", status=2).stderr
    Path("cut").write_bytes(Path("model").read_bytes()[:200])
    assert "cut" in run("recommend cut", status=2).stderr
