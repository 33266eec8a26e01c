import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

FIT = "regress homes.csv --target price"


@pytest.fixture
def homes(run, rng):
    frame = pd.DataFrame({"id": range(100, 160), "town": rng.choice(["Ayr", "Ely", "Rye"], 60)})
    frame[["area", "age"]] = rng.uniform(20, 200, (60, 2)).round(1)
    slope = frame["town"].map({"Ayr": 2, "Ely": 3, "Rye": 4})
    frame["price"] = (slope * frame["area"] - frame["age"] + rng.normal(0, 10, 60)).round(1)
    frame.to_csv("homes.csv", index=False)
    frame[["age", "town", "area", "id"]].head(5).to_csv("new.csv", index=False)
    return frame


@pytest.fixture
def summary(run):
    return lambda command: json.loads(run(f"{command} --json").stdout)


def test_agrees_with_statsmodels(homes, summary):
    found = summary(f"{FIT} --category town --predict new.csv -o out.csv --intervals 0.9")
    peer = smf.ols("price ~ town + area + age", homes).fit()
    terms = pd.DataFrame(found["coefficients"])[
        ["(intercept)", "town=Ely", "town=Rye", "area", "age"]
    ]
    assert_allclose(terms.loc[["estimate", "std_error"]], [peer.params, peer.bse])
    left_out = np.sqrt(np.mean(peer.get_influence().resid_press ** 2))
    assert_allclose(found["targets"]["price"]["rmse"], left_out, rtol=0.1)
    assert found["unused_columns"] == [{"name": "id", "role": "id"}]
    written, expected = pd.read_csv("out.csv"), peer.get_prediction(homes.head(5))
    assert written["id"].tolist() == [100, 101, 102, 103, 104]
    assert_allclose(written["price"], expected.predicted_mean)
    assert_allclose(written[["price_low", "price_high"]], expected.conf_int(obs=True, alpha=0.1))


@pytest.mark.parametrize("method", ["james-stein", "ridge", "lasso", "aic", "bic", "reduced-rank"])
def test_each_method_fits_and_reports(homes, run, method):
    lines = run(f"{FIT} --method {method}").stdout.splitlines()
    assert lines[0] == f"Fitted {method} to 60 lines, with 2 predictors."
    assert lines[1].startswith("Not used: id (id), town (text).")
    _, error, baseline = lines[-1].split()
    assert float(error) < 0.7 * float(baseline)


def test_tasks_and_a_new_one(homes, run, summary):
    homes.head(2).assign(town=["Ely", "Oban"]).to_csv("new.csv", index=False)
    found = summary(f"{FIT} --task town --alpha 0.1 --threads 1")
    assert_allclose([task["area"] for task in found["tasks"].values()], [2, 3, 4], atol=0.15)
    assert found["targets"]["price"]["rmse"] < 15
    result = run(f"{FIT} --task town --alpha 0.1 --threads 1 --predict new.csv")
    assert result.stdout.startswith("line,id,town,price\n2,100,Ely,")
    assert "new tasks Oban" in result.stderr


def test_several_targets_with_gaps_and_few_lines(homes, summary):
    homes.assign(rent=homes["price"].where(homes.index > 5) / 20).to_csv("two.csv", index=False)
    found = summary("regress two.csv --target price --target rent --n-components 1 --alpha 0")
    assert (found["method"], found["n_samples"], found["rank"]) == ("reduced-rank", 60, 1)
    assert_allclose(
        found["coefficients"]["area"]["rent"] * 20, found["coefficients"]["area"]["price"], 0.05
    )
    homes.head(4).to_csv("homes.csv", index=False)
    assert summary(FIT)["method"] == "ridge"
    assert summary(f"{FIT} --method least-squares")["targets"]["price"]["rmse"] is None


def test_a_nearly_empty_target_hides_no_other_error(homes, run, summary):
    homes.assign(rent=homes["price"].where(homes.index == 5)).to_csv("two.csv", index=False)
    command = "regress two.csv --target price --target rent --feature area"
    errors = summary(command)["targets"]
    assert errors["price"]["rmse"] < errors["price"]["rmse_of_mean"]
    assert errors["rent"]["rmse"] is None
    assert "Too few values to cross-validate: rent." in run(command).stdout


def test_gaps_in_predictors_stop_it_unless_skipped(homes, run, results, summary):
    homes.loc[2, "age"] = homes.loc[4, "price"] = np.nan
    homes.to_csv("homes.csv", index=False)
    assert "Line 4, column 'age' is a gap" in run(FIT, status=2).stderr
    found = summary(f"{FIT} --skip-gaps")
    assert [found[k] for k in ("n_samples", "lines_with_gaps", "lines_without_target")] == [
        58,
        1,
        1,
    ]
    predicted = results(f"{FIT} --skip-gaps --predict homes.csv")
    assert np.flatnonzero(predicted["price"].isna()).tolist() == [2]


def test_files_without_names_are_matched_by_position(homes, results):
    homes[["price", "area", "age"]].to_csv("bare.csv", index=False, header=False)
    homes[["area", "age"]].head(5).to_csv("rest.csv", index=False, header=False)
    expected = results(f"{FIT} --predict new.csv")["price"]
    for name in "bare.csv", "rest.csv":
        assert_allclose(results(f"regress bare.csv --target 1 --predict {name}")["1"][:5], expected)


def test_a_gap_among_numbered_levels_is_no_level(homes, run, summary):
    homes.assign(band=["1", "2", "NA"] * 20, town=["NA", "EU"] * 30).to_csv("homes.csv", index=None)
    assert "Line 4, column 'band' is a gap" in run(f"{FIT} --category band", status=2).stderr
    Path("new.csv").write_text("town,area\nNA,50\n")
    found = summary(f"{FIT} --category town --feature area --predict new.csv -o out.csv")
    assert "town=NA" in found["coefficients"]


def test_predictions_keep_their_ids_when_features_are_named(homes, results):
    assert results(f"{FIT} --feature area --predict new.csv")["id"].tolist() == [*range(100, 105)]


def test_a_category_alone_predicts_its_means(homes, results):
    predicted = results(f"{FIT} --category town --keep area --keep age --predict new.csv")
    assert_allclose(predicted["price"], homes.groupby("town")["price"].transform("mean")[:5])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target cost", "no column 'cost'"),
        ("--target town", "no finite number"),
        ("--feature price", "more than once"),
        ("--keep price", "both modelled and left out"),
        ("--keep area --keep age", "No column is left"),
        ("--method forest", "no method 'forest'"),
        ("--method multi-task", "needs --task"),
        ("--target age --method ridge", "Several targets need"),
        ("--alpha 1", "has no --alpha"),
        ("--category town --missing Ely", "column 'town' is a gap"),
        ("--long", "one sample a line"),
        ("-o out.csv", "--predict"),
        ("--predict new.csv --json", "with -o"),
        ("--predict new.csv -o homes.csv", "in use"),
        ("--predict new.csv --method ridge --intervals 0.9", "no intervals"),
        ("--predict odd.csv", "needs the columns ['age']"),
        ("--predict odd.csv --feature area --category town", "holds 'Oban'"),
    ],
)
def test_bad_input(homes, run, flags, message):
    Path("odd.csv").write_text("town,area\nOban,50\n")
    assert message in run(f"{FIT} {flags}", status=2).stderr
