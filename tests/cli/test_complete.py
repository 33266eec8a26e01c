import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from subspan.datasets import make_sensor_table
from subspan.metrics import coverage, rmse


def test_gaps_are_filled_well_and_nothing_else_changes(run, air, planted):
    result = run("complete air.csv -o out.csv")
    filled, gaps = pd.read_csv("out.csv", index_col="id"), air.isna().to_numpy()
    assert rmse(planted[1][gaps], filled.to_numpy()[gaps]) < 0.1
    before, after = (pd.read_csv(name, dtype=str) for name in ("air.csv", "out.csv"))
    assert after.where(before.notna()).equals(before)
    assert not result.stdout
    assert f"Filled {gaps.sum()} gaps and left 0" in result.stderr
    assert "The rank is 3" in result.stderr


def test_the_answer_repeats_at_any_thread_count_until_the_seed_changes(run, air):
    first = run("complete air.csv --quiet")
    assert not first.stderr
    assert run("complete - --threads 1", stdin=Path("air.csv").read_text()).stdout == first.stdout
    assert run("complete air.csv --seed 1").stdout != first.stdout


def test_intervals_and_the_list_of_filled_cells(run, air, planted, rng):
    run("complete air.csv -o out.csv --intervals 0.9 --filled cells.csv")
    gaps, cells = air.isna().to_numpy(), pd.read_csv("cells.csv")
    i, j = np.nonzero(gaps)
    assert_array_equal(cells[["line", "row"]].T, [i + 2, air.index[i]])
    assert list(cells["column"]) == list(air.columns[j])
    for name, path in ("low", "out.low.csv"), ("value", "out.csv"), ("high", "out.high.csv"):
        assert_allclose(pd.read_csv(path, index_col=0).to_numpy()[gaps], cells[name], atol=1e-3)
    observations = planted[1][gaps] + rng.normal(0, 0.1, i.size)
    assert 0.83 < coverage(observations, cells["low"], cells["high"]) < 0.97


def test_the_summary_names_empty_columns_and_outliers(run, air):
    air["[red]dead\x1b"], air.loc[105, "s2"] = np.nan, -9999
    air.rename_axis("id").to_csv("air.csv")
    summary = json.loads(run("complete air.csv -o out.csv --json").stdout)
    assert summary["empty_columns"] == ["[red]dead\x1b"]
    assert summary["outliers"] == [{"line": 7, "row": 105, "column": "s2", "value": -9999}]
    assert (summary["left"], summary["columns"][0]) == (120, {"name": "id", "role": "id"})
    assert 0.08 < summary["columns"][1]["expected_error"] < 0.2
    words = run("complete air.csv").stderr
    assert r"no values: [red]dead\x1b" in words
    assert "-9999 at line 7 of column s2" in words


def test_a_code_for_gaps_is_filled_once_declared(run, air):
    air.rename_axis("id").to_csv("coded.csv", na_rep="-200")
    assert "--missing -200" in run("complete coded.csv", status=2).stderr
    assert run("complete coded.csv --missing -200").stdout == run("complete air.csv").stdout


def test_a_saved_model_fills_new_rows_by_column_name(run, results, air, planted):
    air[:100].to_csv("old.csv")
    air[100:].iloc[:, :0:-1].to_csv("new.csv")
    run("fit old.csv -o model")
    filled = results("complete new.csv --model model", index_col=0)
    assert list(filled) == list(air.columns[:0:-1])
    assert rmse(planted[1][100:, :0:-1], filled.fillna(9)) < 0.15
    air.rename(columns={"s3": "other"}).to_csv("new.csv")
    assert "'other'" in run("complete new.csv --model model", status=2).stderr


def test_the_empty_values_of_a_list_are_filled(run, results, ratings):
    assert "subspan predict" in run("complete ratings.csv --long", status=2).stderr
    ratings.loc[::10, "rating"] = np.nan
    ratings.to_csv("ratings.csv", index=False)
    filled = results("complete ratings.csv --long --method als")
    assert filled["rating"].between(1, 5).all()
    assert filled.where(ratings.notna()).equals(ratings)


def test_text_may_be_filled_in_place_but_not_a_workbook(run, air):
    run("complete air.csv -o air.xlsx")
    assert "another name" in run("complete air.xlsx -o air.xlsx", status=2).stderr
    run("complete air.csv -o air.csv")
    assert pd.read_csv("air.csv").notna().all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("air.csv -o absent/out.csv", "No such folder"),
        ("air.csv -o out.xls", "cannot be written"),
        ("air.csv -o out.csv --filled air.csv", "in use"),
        ("air.csv -o out.csv --filled out.csv", "in use"),
        ("air.csv -o out.csv --method magic", "choose from default, als"),
        ("air.csv -o out.csv --intervals 90", "such as 0.9"),
        ("air.csv -o out.csv --intervals 0.9 --method als", "no intervals"),
        ("air.csv -o out.csv --n-components 50", "above 20"),
        ("air.csv -o out.csv --model air.csv", "model"),
        ("air.csv --intervals 0.9", "add -o"),
        ("air.csv --json", "with -o"),
    ],
)
def test_bad_requests_write_nothing(run, air, arguments, message):
    before = Path("air.csv").read_bytes()
    result = run(f"complete {arguments}", status=2)
    assert message in result.stderr
    assert not result.stdout
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_rows_that_are_times_are_filled_in_time(run, tmp_path):
    truth = make_sensor_table(120, 4, observed=1, random_state=0)
    shuffled = truth.mask(truth.index.to_series().dt.hour.eq(5), axis=0).sample(
        frac=1, random_state=0
    )
    shuffled.to_csv(tmp_path / "in.csv", date_format="%d/%m/%Y %H:%M")
    errors = {}
    for flag in "", "--ignore-time":
        summary = json.loads(run(f"complete in.csv -o out.csv --json {flag}").stdout)
        filled = pd.read_csv(tmp_path / "out.csv", index_col=0).to_numpy()
        errors[summary["time"]] = (
            np.abs((filled - truth.loc[shuffled.index]) / truth.std()).sum().sum()
        )
    assert errors[True] < 0.4 * errors[False]
