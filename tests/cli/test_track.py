import gzip
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subspan import PETRELS
from subspan.cli import following
from subspan.io.stream import RowStream


@pytest.fixture
def lines(run, air):
    """The lines of air.csv."""
    return Path("air.csv").read_text().splitlines(keepends=True)


class Pipe:
    """Gives its pieces one at a time, and counts them."""

    def __init__(self, pieces):
        self.pieces, self.n_read = iter(pieces), 0

    def read1(self, _):
        self.n_read += 1
        return next(self.pieces, "").encode()


def test_fills_and_scores_as_python_does_and_changes_nothing_else(run, air, lines):
    result = run("track --scores", stdin="".join(lines))
    written = pd.read_csv(io.StringIO(result.stdout), index_col="id")
    expected = PETRELS(random_state=0).track(air)
    assert_allclose(written.iloc[9:, :-1], expected.filled[9:], atol=1e-3)
    assert_allclose(written["residual_score"], expected.scores, rtol=0.01)
    for before, after in zip(lines, result.stdout.splitlines(), strict=True):
        pairs = zip(before.strip().split(","), after.split(",")[:-1], strict=True)
        assert all(old in ("", new) for old, new in pairs)
    assert "carrying through id (id)" in result.stderr


@pytest.mark.parametrize(
    ("form", "back", "flags"),
    [
        (lambda t: t.replace(",", ";").replace(".", ","), {"sep": ";", "decimal": ","}, ""),
        (lambda t: "Roof sensors\r\n\r\n" + t.replace("\n", "\r\n"), {"skiprows": 2}, ""),
        (lambda t: t.replace(",,", ",n/a,").replace(",", "\t"), {"sep": "\t"}, ""),
        (lambda t: t.replace(",,", ",-200,"), {}, "--missing -200"),
        (lambda t: gzip.compress(t.encode("utf_16")), {}, ""),
        (lambda t: t.replace("s0", "°C").encode("latin_1"), {"encoding": "latin_1"}, ""),
        (lambda t: t.replace("\n150,", "\n# restarted\n\n150,").rstrip(), {"comment": "#"}, ""),
    ],
    ids=["semicolons", "title", "tabs", "code", "gzip", "latin-1", "note"],
)
def test_reads_text_as_people_save_it(run, results, lines, form, back, flags):
    written = run(f"track {flags}", stdin=form("".join(lines))).stdout_bytes
    found = pd.read_csv(io.BytesIO(written), na_values=[-200], **back)
    assert_allclose(found, results("track air.csv"))


@pytest.mark.parametrize(
    "head", [["time,a,b\n"], ["Site 12\n", "time,001001,001002\n"], []], ids=str
)
def test_never_waits_for_the_next_row(head):
    rows = ["2024-05-01 10:00,3,\n", "2024-05-01 11:00,4,5", ".5\n", "2024-05-01 12:00,,6\n"]
    pipe = Pipe(head + rows)
    found = [(pipe.n_read - len(head), block.values.tolist()) for block in RowStream(pipe)]
    assert str(found) == "[(1, [[3.0, nan]]), (3, [[4.0, 5.5]]), (4, [[nan, 6.0]])]"


def test_a_sensor_that_begins_with_a_fault_is_not_dropped_in_silence():
    pieces = ["a,b\n1,ERR\n", "2,\N{MINUS SIGN}3\n", "3,4\n"]
    with pytest.raises(ValueError, match=r"'b' began with text.* line 4 has a number"):
        list(RowStream(Pipe(pieces)))
    assert [block.values[0, 1] for block in RowStream(Pipe(pieces), missing="ERR")][1:] == [-3, 4]


def test_a_decimal_comma_may_first_show_late():
    pipe = Pipe(["a;b\n1;2\n", "3;4\n5;6,5\n", "7,25;8\n"])
    assert np.vstack([block.values for block in RowStream(pipe)]).sum() == 36.75


@pytest.mark.parametrize("method", ["petrels", "grouse"])
def test_resumes_to_the_same_result_with_or_without_a_header(run, lines, method):
    lines = [line.replace(",,", ",-200,") for line in lines]
    flags = f"--method {method} --missing -200 --robust"
    expected = run(f"track --scores {flags}", stdin="".join(lines)).stdout
    run(f"track --scores --state s -o out.csv {flags}", stdin="".join(lines[:30]))
    for part in lines[30:31], lines[:1] + lines[31:70], lines[70:]:
        run("track --scores --state s -o out.csv", stdin="".join(part))
    assert Path("out.csv").read_text() == expected


def test_appends_whole_lines_with_the_columns_that_the_file_has(run, lines):
    first, rest, out = "".join(lines[:30]), "".join(lines[30:]), Path("out.csv")
    run("track --scores --state s -o out.csv", stdin=first)
    out.write_text(out.read_text().rstrip())
    run("track --state s -o out.csv", stdin=rest)
    assert out.read_text() == run("track --scores air.csv").stdout
    run("track --state t -o out.csv", stdin=first)
    assert "without --scores" in run("track --scores --state t -o out.csv", 2, rest).stderr


def test_goes_on_from_a_tracker_saved_in_python_if_the_columns_agree(run, air, lines):
    PETRELS().partial_fit(air.iloc[:, ::-1]).save("s")
    assert "another order" in run("track air.csv --state s", 2).stderr
    PETRELS().partial_fit(air).save("s")
    assert "240 rows in all" in run("track air.csv --state s").stderr


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ("159" + ",<LOD" * 20, "Line 61, column 's0' holds '<LOD'"),
        ("159" + ",inf" * 20, "Line 61, column 's0' holds 'inf'"),
        ("159,1,2", "Line 61 has 3 fields where the others have 21"),
        ('159,"1' + ",2" * 19, "quotes in line 61"),
    ],
)
def test_a_bad_row_ends_the_run_with_the_earlier_ones_written_and_saved(run, lines, bad, fault):
    first = run("track --state s", 2, stdin="".join([*lines[:60], bad + "\n", *lines[60:]]))
    assert fault in first.stderr
    rest = run("track --state s", stdin="".join(lines[60:]))
    assert first.stdout + rest.stdout == run("track air.csv").stdout


def test_an_undeclared_code_is_named_early_or_late(run, lines):
    coded = [line.replace(",,", ",-9999,") for line in lines]
    assert "pass --missing -9999" in run("track", 2, stdin="".join(coded)).stderr
    with pytest.raises(ValueError, match="pass --missing -9999"):
        list(RowStream(Pipe(["".join(lines[:80]), *coded[80:]])))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_lets_the_write_finish_and_saves(run, lines, monkeypatch, number, status):
    write = following._write
    monkeypatch.setattr(following, "_write", lambda *a: (signal.raise_signal(number), write(*a)))
    before = signal.signal(number, signal.default_int_handler)  # A background job ignores SIGINT.
    try:
        assert run("track air.csv --state s", status).stdout.count("\n") == 121
    finally:
        signal.signal(number, before)
    assert PETRELS.load("s").n_samples_seen_ == 120


def test_a_live_pipe_gets_each_row_at_once_and_its_closing_saves_the_state(lines):
    command = [sys.executable, "-m", "subspan", "track", "--quiet", "--state", "s"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command, **pipes, text=True, bufsize=1, env=environment) as process:
        process.stdin.write("".join(lines[:2]))
        assert [process.stdout.readline() for _ in range(2)] == lines[:2]
        for line in lines[2:5]:
            process.stdin.write(line)
            assert process.stdout.readline()[:4] == line[:4]
        process.stdout.close()
        process.stdin.write(lines[5])
        assert (process.wait(), process.stderr.read()) == (1, "")
    assert PETRELS.load("s").n_samples_seen_ == 4


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("air.csv -o air.csv", "in use"),
        ("air.csv --state air.csv", "not a subspan model file"),
        ("air.csv -o out.xlsx", "plain text"),
        ("air.csv --state nowhere/s", "No such folder"),
        ("air.csv --method svd", "choose from petrels, grouse"),
        ("air.csv --forgetting 2", "forgetting must lie"),
        ("air.csv --long", "A stream is a table"),
        ("air.csv --state s --method grouse", "another --method"),
        ("air.csv --state s --keep s3", "another role"),
        ("other.csv --state s", "'x' stands where the saved state has 's3'"),
        ("- -o other.csv", "empty"),
    ],
)
def test_refuses_and_changes_no_file(run, lines, flags, fault):
    Path("other.csv").write_text("".join(lines).replace("s3", "x"))
    run("track --state s", stdin="".join(lines[:4]))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert fault in run(f"track {flags}", 2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_advice_on_roles_says_that_a_saved_state_fixes_them(run, lines):
    first = lines[1].split(",")
    text = "".join([*lines[:20], ",".join([first[0], "off", *first[2:]])])
    Path("first.csv").write_text("".join(lines[:20]))
    run("track first.csv --state old")
    assert "new --state" in run("track --state old", 2, stdin=text).stderr
    run("track --state new --keep s0", stdin=text)
