"""Start-up, progress, and the ways in which a run ends early."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from subspan import ALS, progress
from subspan.cli import running
from subspan.cli.completing import complete
from subspan.cli.help import Command
from subspan.cli.progress import showing_progress


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "subspan", "complete", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--missing" in result.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "pandas", "polars", "rich"}


@pytest.mark.parametrize("quiet", [False, True])
def test_compiling_is_announced_without_a_terminal(capsys, quiet):
    with showing_progress(quiet):
        progress.report(progress.COMPILING, 0)
        progress.report("sampling", 1, 2)
    assert [line[:9] for line in capsys.readouterr().err.splitlines()] == ["Compiling"] * (
        not quiet
    )


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with showing_progress(quiet=False):
        progress.report("sampling", 1, 2)
    output = capsys.readouterr()
    assert "sampling" in output.err
    assert "50%" in output.err
    assert not output.out


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_while_writing_leaves_nothing(run, air, monkeypatch, number, status):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    assert not run("complete air.csv -o out.csv -q --method als", status=status).output.strip()
    assert [path.name for path in Path().iterdir()] == ["air.csv"]


def test_a_full_disk_is_reported(run, air, monkeypatch):
    def refuse(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    for command in "complete", "fit":
        result = run(f"{command} air.csv -o out -q --method als", status=1)
        assert result.stderr.endswith("No space left on device.\n")
    assert [path.name for path in Path().iterdir()] == ["air.csv"]


def test_a_closed_pipe_ends_the_run_in_silence(table, tmp_path):
    ALS(random_state=0).fit(table).save(tmp_path / "model")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "subspan", "recommend", tmp_path / "model", "--quiet"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_help_sets_a_commands_own_options_apart():
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(cls=Command)(running.command(complete))
    text = CliRunner().invoke(app, "--help").stdout
    marks = ["Options:", "--filled", "Reading the file:", "--missing", "Running:", "--seed"]
    assert sorted(marks, key=text.index) == marks
    assert "x>=" not in text
