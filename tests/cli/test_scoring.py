import json

import pytest

from subspan import Observations
from subspan.model_selection import evaluate


def scores(result):
    return {line["method"]: line for line in json.loads(result.stdout)}


def test_the_demo_beats_its_baselines(run):
    lines = [line.split() for line in run("demo").stdout.splitlines()[1:]]
    errors = {line[0]: float(line[1]) for line in lines}
    assert errors["default"] < 0.6 * errors["offsets"] < 0.6 * errors["mean"]


def test_evaluate_agrees_with_the_library(run, air, ratings):
    cells = Observations.from_triplets(*(ratings[name] for name in ratings))
    for arguments, data in ("air.csv", air), ("ratings.csv --long", cells):
        found = scores(run(f"evaluate {arguments} --json"))
        assert {name: line["rmse"] for name, line in found.items()} == pytest.approx(
            evaluate(data)["rmse"].to_dict()
        )
        assert found["mean"]["coverage"] is None


def test_methods_stand_below_the_baselines(run, air):
    lines = run("evaluate air.csv --method als --method default").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["method", "mean", "offsets", "als", "default"]


def test_a_test_table_is_scored_only_on_the_gaps(run, air, planted):
    air.fillna(0).where(air.notna(), planted[1]).rename_axis("id")[::-1].to_csv("truth.csv")
    line = scores(run("evaluate air.csv --test truth.csv --json"))["default"]
    assert line["cells"] == air.isna().sum(axis=None).sum()
    assert line["rmse"] < 0.1


def test_a_test_list_may_have_unseen_ids(run, ratings):
    ratings[50:].to_csv("train.csv", index=False)
    ratings[:50].replace({"user": {ratings["user"][0]: "newcomer"}}).to_csv("test.csv", index=False)
    result = run("evaluate train.csv --long --test test.csv")
    assert "Scored 50 held-out cells" in result.stderr
    assert "rows that train.csv does not have" in result.stderr


def test_a_list_with_dates_for_columns_is_told_how_to_use_them(run, tmp_path):
    lines = [
        f"{site},2024-05-{day:02},{day + len(site)}" for site in ("a", "bb") for day in range(1, 21)
    ]
    (tmp_path / "log.csv").write_text("\n".join(["site,date,ozone", *lines]))
    assert "--columns date,site,ozone" in run("evaluate log.csv --long --method als").stderr
    swapped = run("evaluate log.csv --columns date,site,ozone --method als").stderr
    assert "Rows are times" in swapped
    assert "--columns" not in swapped
