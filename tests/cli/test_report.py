from pathlib import Path

import pytest


def test_a_list_is_reported_in_its_own_words(run, ratings):
    result = run("report ratings.csv --long -o page.html")
    assert (result.stdout, result.stderr.splitlines()[-1]) == ("", "Wrote page.html.")
    page = Path("page.html").read_text("utf-8")
    assert f"{len(ratings):,} values in {ratings['user'].nunique()} rows" in page
    assert "Rows are “user”, columns are “item” and values are “rating”." in page
    assert f"<td>item {ratings['item'].value_counts().idxmax()}</td>" in page
    assert run("report ratings.csv --long -o - --threads 1").stdout == page


def test_a_finding_is_placed_by_its_line(run, air):
    air = air.fillna(0.1)
    air.iloc[40, 2] = 5000
    Path("roof.csv").write_text("Roof\n\n" + air.to_csv(index=False))
    assert "<td>s2</td><td>line 44</td>" in run("report roof.csv -o -").stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("report air.csv -o page.pdf", "end its name in .html"),
        ("report air.csv -o nowhere/page.html", "No such folder"),
        ("report ratings.csv -o page.html", "--long"),
        ("report data -o data", "in use"),
    ],
)
def test_refusals_write_nothing(run, air, ratings, command, message):
    Path("data").write_text("a,b\n1,2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
