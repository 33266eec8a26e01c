import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subspan.cli import interview
from subspan.datasets import make_union
from subspan.io.answers import AnswerFile
from subspan.metrics import mislabelled

X, TRUTH, LABELS = make_union([25, 25], 12, dimension=2, observed=0.9, random_state=0)
CLUSTER = "cluster data.csv --n-clusters 2 --threads 1"
ASK = f"{CLUSTER} --answers a.csv -o out.csv --ask"


@pytest.fixture(autouse=True)
def data(tmp_path):
    frame = pd.DataFrame(X).add_prefix("s").rename(index="{:03}".format).rename_axis("id")
    frame.to_csv(tmp_path / "data.csv")
    return frame


def read(name):
    return pd.read_csv(name, dtype={"row": str, "first": str, "second": str})


def test_writes_clusters_and_the_filled_table(run, data):
    summary = json.loads(run("cluster data.csv -o out.csv --completed full.csv --json").stdout)
    assert [(each["rows"], each["dimension"]) for each in summary["clusters"]] == [(25, 2)] * 2
    out = read("out.csv")
    assert out["row"].tolist() == data.index.tolist()
    assert mislabelled(LABELS, out["cluster"]) == 0
    assert np.allclose(read("full.csv").iloc[:, 1:], TRUTH, atol=1e-4)


def test_json_alone_prints_only_the_summary(run):
    assert json.loads(run("cluster data.csv --json").stdout)["n_clusters"] == 2


def test_clusters_the_rows_of_a_list(run, data):
    data.stack().dropna().sample(frac=1, random_state=0).to_csv("data.csv")
    shown = run(f"{ASK} 1 --long", stdin="?\n").stderr
    out = read("out.csv")
    assert mislabelled(LABELS[out["row"].astype(int)], out["cluster"]) == 0
    assert read("a.csv")["first"][0] in shown
    assert "left out" not in shown


def test_keeps_answers_and_goes_on_from_them(run):
    run(f"{ASK} 9", stdin="what\nn\n?\nq\nn\n")
    assert read("a.csv")["answer"].tolist() == ["no", "unsure"]
    Path("a.csv").write_text(Path("a.csv").read_text() + "007,0")  # As if the power had failed.
    run(f"{ASK} 9", stdin="NO\nyes\n")
    answers = read("a.csv").dropna(subset="answer")
    assert answers["answer"].tolist() == ["no", "unsure", "no", "yes"]
    assert not answers.duplicated(["first", "second"]).any()
    clusters = read("out.csv").set_index("row")["cluster"]
    for first, second, answer, _ in answers.query("answer != 'unsure'").itertuples(index=False):
        assert (clusters[first] == clusters[second]) == (answer == "yes")


def test_an_interruption_loses_no_answer(run, monkeypatch):
    words = iter(["n"])

    def prompt():
        for word in words:
            return word
        raise KeyboardInterrupt

    monkeypatch.setattr(interview, "_prompt", prompt)
    run(f"{ASK} 9", status=130)
    assert read("a.csv")["answer"].tolist() == ["no"]


def test_adds_to_a_file_as_a_spreadsheet_saved_it(run):
    before = "\ufeffnote;Answer;first;second\r\nsure, é;Yes;001;002\r\n".encode()
    Path("a.csv").write_bytes(before)
    run(f"{ASK} 1", stdin="?\n")
    assert Path("a.csv").read_bytes().startswith(before + b";unsure;")
    assert read("out.csv")["cluster"][1:3].nunique() == 1


@pytest.mark.parametrize(
    ("spelling", "saved"),
    [
        ("{:03}".format, lambda name: str(int(name))),
        ("={}+900".format, lambda name: str(int(name[1:-4]) + 900)),
        ("20{:02}-03-05".format, lambda name: f"3/5/{name[:4]}"),
    ],
)
def test_knows_ids_that_a_spreadsheet_has_rewritten(run, data, spelling, saved):
    data.set_axis(map(spelling, range(1, 51))).rename_axis("id").to_csv("data.csv")
    run(f"{ASK} 2", stdin="y\nn\n")
    answers, before = read("a.csv"), read("out.csv")
    answers[["first", "second"]] = answers[["first", "second"]].map(saved)
    answers.to_csv("a.csv", sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    run(f"{CLUSTER} --answers a.csv -o out.csv")
    assert read("out.csv").equals(before)


def test_an_id_that_has_become_another_rows_is_refused(run):
    run(f"{ASK} 1", stdin="n\n")
    asked = read("a.csv")["first"][0]
    read("a.csv").assign(first=f"{(int(asked) + 1) % 50:03}").to_csv("a.csv", index=False)
    assert f"was about '{asked}'" in run(f"{CLUSTER} --answers a.csv", status=2).stderr


def test_the_header_decides_the_fields_of_the_answers(run):
    Path("a.csv").write_text("first,second,answer,check\na|1|2,b|3|4,no,c1,note\nc|5|6,d|7|8,y")
    found = [answer[1:] for answer in AnswerFile(Path("a.csv")).answers]
    assert found == [("a|1|2", "b|3|4", False, "c1"), ("c|5|6", "d|7|8", True, "")]


def test_names_a_column_that_it_cannot_fill(run, data):
    data.assign(dead=np.nan).to_csv("data.csv")
    assert "had no values: dead" in run(f"{CLUSTER} -o out.csv --completed full.csv").stderr


def test_notices_that_rows_without_ids_have_moved(run, data):
    data.to_csv("data.csv", index=False)
    run(f"{ASK} 1", stdin="n\n")
    assert "1 answer" in run(f"{CLUSTER} --answers a.csv").stderr
    data[::-1].to_csv("data.csv", index=False)
    assert "not those that were asked about" in run(f"{CLUSTER} --answers a.csv", status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("first,second,answer\n001,002,yes\n002,001,no\n", "Line 3: Rows '002' and '001' cannot"),
        ("first,second,answer\n001,777,yes\n", "Line 2: The data has no row '777'"),
        ("first,second,answer\n001,002,perhaps\n", "Line 2 answers 'perhaps'"),
        ("a,b\n1,2\n", "no file of answers"),
    ],
)
def test_a_faulty_file_of_answers_is_named_and_left_alone(run, text, message):
    Path("a.csv").write_text(text)
    assert message in run(f"{ASK} 1", status=2).stderr
    assert Path("a.csv").read_text() == text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ask 3", "--answers FILE"),
        ("--answers none.csv", "No such file"),
        ("--ask 3 --answers a.csv -o a.csv", "in use"),
        ("--ask 3 --answers a.xlsx", "plain CSV"),
        ("-o data.csv", "in use"),
        ("--completed -", "Standard output"),
        ("--method other", "method must be"),
    ],
)
def test_refuses_bad_flags(run, flags, message):
    assert message in run(f"{CLUSTER} {flags}", status=2).stderr
