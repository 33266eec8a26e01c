import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subspan.datasets import make_low_rank


@pytest.fixture
def true(run):
    """Right readings. In all.csv, and alone in later.csv, s4 drifts from row 100 on."""
    X, signal = make_low_rank(200, 10, rank=2, noise=0.01, observed=0.9, random_state=0)
    true = pd.DataFrame(X.round(3)).add_prefix("s").rename_axis("id")
    drifted = true.copy()
    drifted.loc[100:, "s4"] = ((true["s4"] - 3) / 2).round(3)
    for name, frame in {"all": drifted, "early": true[:100], "later": drifted[100:]}.items():
        frame.to_csv(f"{name}.csv")
    pd.DataFrame(signal[:2], columns=true.columns).to_csv("basis.csv", index=False)
    return true


@pytest.mark.parametrize(
    "flags",
    [
        "all.csv --trusted-rows 100 --most-unchanged",
        "later.csv --trusted early.csv --reference s0 --reference s1 --reference 4",
        "later.csv --subspace basis.csv --most-unchanged",
    ],
)
def test_finds_the_drift_and_corrects_it(results, true, flags):
    found = results(f"calibrate {flags} --corrected out.csv", index_col="sensor")
    drifted = found.index == "s4"
    assert_allclose(found["gain"], 1 + drifted, atol=0.03)
    assert_allclose(found["offset"], 3 * drifted, atol=0.05)
    corrected = pd.read_csv("out.csv", index_col="id")
    assert_allclose(corrected, true.loc[corrected.index], atol=0.05)
    assert corrected.loc[:99].equals(true.loc[corrected.index].loc[:99])


def test_leaves_open_offsets_empty_and_says_how_to_fix_them(run, true):
    result = run("calibrate later.csv --trusted early.csv --json")
    assert {(each["offset"], each["status"]) for each in json.loads(result.stdout)} == {
        (None, "no offset")
    }
    assert "--reference" in result.stderr
    assert "median gain" in result.stderr


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("later.csv", "Give one of"),
        ("later.csv --subspace basis.csv --n-components 2", "--n-components is for"),
        ("later.csv --trusted early.csv --corrected out.csv", "offsets are open"),
        ("noise.csv --trusted early.csv -o out.csv", "No sensor could be calibrated"),
        ("later.csv --trusted early.csv --reference id", "no sensor 'id'"),
        ("later.csv --trusted early.csv -o early.csv", "in use"),
    ],
)
def test_refuses_and_writes_nothing(run, true, flags, fault):
    (0 * true + np.random.default_rng(0).random(true.shape)).to_csv("noise.csv")
    assert fault in run(f"calibrate {flags}", 2).stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("source", ["--trusted early.csv", "--subspace basis.csv"])
def test_the_options_that_it_advises_can_be_added(run, true, source):
    command = f"calibrate later.csv {source}"
    advised = set(re.findall(r"--[a-z-]+", run(command).stderr)) - {"--max-error"}
    assert {"--reference", "--most-unchanged"} <= advised
    for flag in advised:
        run(f"{command} {flag}" + " s0" * (flag == "--reference"))


def test_unnamed_sensors_have_the_same_numbers_in_warnings_as_in_the_results(run, true):
    true.assign(s0=7).to_csv("bare.csv", header=False, index=False)
    result = run("calibrate bare.csv --trusted-rows 100 --most-unchanged")
    assert result.stdout.splitlines()[1] == "1,,,,,unrelated"
    assert "For '1', the readings" in result.stderr
