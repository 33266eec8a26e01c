import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subspan import HeteroscedasticPCA
from subspan.datasets import make_sources


@pytest.fixture
def samples(tmp_path):
    """Rows from two sources, saved as samples.csv."""
    X, groups, _ = make_sources([80, 120], 10, [3, 1], [0.1, 3], observed=0.9, random_state=0)
    frame = pd.DataFrame(X.round(3)).add_prefix("x")
    frame.insert(0, "lab", np.array(["007", "7"])[groups])
    frame.insert(0, "id", [f"s{i:03}" for i in range(200)])
    frame.to_csv(tmp_path / "samples.csv", index=False)
    return frame


def test_scores_and_loadings_are_those_of_the_estimator(samples, results):
    scores = results("pca samples.csv --groups lab --loadings axes.csv -q", dtype={"lab": str})
    model, X = HeteroscedasticPCA(), samples.iloc[:, 2:]
    assert_allclose(scores[["PC1", "PC2"]], model.fit_transform(X, groups=samples["lab"]))
    assert scores[["id", "lab"]].equals(samples[["id", "lab"]])
    assert_allclose(scores["noise_variance"], np.where(samples["lab"] == "7", 3, 0.1), rtol=0.15)
    loadings = pd.read_csv("axes.csv", index_col="column")
    assert_allclose(loadings.loc[X.columns, ["PC1", "PC2"]].T, model.components_)


def test_advice_is_given_in_words_and_as_json(samples, run):
    words = run("pca samples.csv --groups 2 -o scores.npy").stderr
    assert "If you cannot, drop '7'" in words
    assert np.load("scores.npy").shape == (200, 3)
    summary = json.loads(run("pca samples.csv --groups lab --draws 0 --json").stdout)
    assert [source["n_samples"] for source in summary["sources"]] == [80, 120]
    recovery = summary["advice"]["recovery"]
    assert recovery["optimal"]["limit"] > recovery["plain"]["limit"] + 0.1


def test_a_list_gives_the_answer_of_its_table(samples, results):
    cells = samples.melt(["id", "lab"]).dropna()[["id", "variable", "value", "lab"]]
    cells.sample(frac=1, random_state=0).to_csv("list.csv", index=False)
    found = results("pca list.csv --long --columns id,variable,value --groups lab -q")
    pd.testing.assert_frame_equal(found, results("pca samples.csv --groups lab -q"))


def test_columns_in_unlike_units_are_standardized(samples, results, run):
    samples.assign(x3=samples["x3"] * 1000).to_csv("units.csv", index=False)
    expected = results("pca samples.csv --standardize")
    pd.testing.assert_frame_equal(results("pca units.csv"), expected, atol=1e-6)
    words = run("pca units.csv --no-standardize --noise feature --n-components 1").stderr
    assert "highest in x3" in words
    assert "divided" not in words


@pytest.mark.parametrize("options", ["", "--groups lab --draws 0", "--long --keep lab"])
def test_a_gross_outlier_is_named_and_taken_as_a_gap(samples, run, options):
    is_long = "--long" in options
    frame = samples.melt(["id", "lab"])[["id", "variable", "value", "lab"]] if is_long else samples
    column = "value" if is_long else "x3"
    for name, value in ("gap", np.nan), ("wild", -9999):
        frame.loc[150, column] = value
        frame.to_csv(f"{name}.csv", index=False)
    found = run(f"pca wild.csv {options}")
    assert found.stdout == run(f"pca gap.csv {options}").stdout
    assert f"-9999 at line 152 of column {column}" in found.stderr


def test_a_lone_source_is_not_offered_for_dropping(samples, run):
    samples.assign(lab="a").to_csv("one.csv", index=False)
    assert "\nplain PCA without" not in run("pca one.csv --groups lab --draws 0").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--groups site", "no column 'site'"),
        ("--groups x0", "names no source"),
        ("--noise loud", "noise must be one of"),
        ("--n-components 11", "above 10"),
        ("--draws 5", "needs --groups"),
        ("-o samples.csv", "in use"),
        ("--loadings -", "Standard output is taken"),
    ],
)
def test_bad_arguments_are_named(samples, run, arguments, message):
    assert message in run(f"pca samples.csv {arguments}", status=2).stderr
