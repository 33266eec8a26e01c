import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subspan import find_anomalies


@pytest.fixture
def faulty(air, tmp_path):
    air.loc[110, "s3"], air.loc[150:179, "s5"] = 25.5, 0.25
    air.rename_axis("id").to_csv(tmp_path / "air.csv")
    return air


def test_lists_what_python_lists_with_lines_of_the_file(faulty, results, run):
    found, expected = results("anomalies air.csv"), find_anomalies(faulty)
    assert found["fault"].tolist() == ["stuck", "spike"]
    assert found["line"].tolist() == (found["row"] - 98).tolist()
    same = ["kind", "row", "column", "seen", "first_row", "last_row", "n_cells"]
    assert found[same].to_numpy().tolist() == expected[same].to_numpy().tolist()
    assert_allclose(found["expected"], expected["expected"], rtol=1e-3)
    assert (
        "Found 1 suspicious sensor, 0 rows and 1 cell.\nStuck: s5."
        in run("anomalies air.csv").stderr
    )


def test_reads_a_list_and_a_table_with_no_names(faulty, results, run, tmp_path):
    cells = faulty.stack().dropna()
    cells.to_csv(tmp_path / "list.csv", header=False)
    spike = json.loads(run("anomalies list.csv --long --json").stdout)[1]
    assert (spike["row"], spike["column"], spike["seen"]) == (110, "s3", 25.5)
    assert spike["line"] == cells.index.get_loc((110, "s3")) + 1
    faulty.to_csv(tmp_path / "bare.csv", header=False, index=False)
    assert results("anomalies bare.csv").loc[1, ["line", "column"]].tolist() == [11, 4]


@pytest.mark.parametrize("flag", ["", "--json"])
def test_a_sound_table_gives_an_empty_list(air, run, tmp_path, flag):
    assert "Nothing looks wrong." in run(f"anomalies air.csv -o found.csv {flag}").stderr
    text = (tmp_path / "found.csv").read_text()
    assert text == "[]\n" if flag else pd.read_csv(tmp_path / "found.csv").empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o air.csv", "in use by this command"),
        ("--false-alarms 5", "between 0 and 1"),
        ("--n-components 99", "is above 20"),
    ],
)
def test_refuses_bad_options(air, run, options, message):
    assert message in run(f"anomalies air.csv {options}", status=2).stderr
