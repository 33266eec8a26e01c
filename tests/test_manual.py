"""The manual agrees with the product. Its Python runs apart from this, as doctests."""

import re
import shlex
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest
from matplotlib.image import imread
from typer.main import get_command
from typer.testing import CliRunner

import subspan
from benchmarks.__main__ import SUITES
from examples import outage
from subspan.cli import app
from subspan.datasets import make_low_rank, make_ratings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = get_command(app).commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def shown(page):
    """The arguments of each call of subspan that has a line of its own, up to a pipe or comment."""
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    blocks = re.findall(r"^```(?:sh|bash|console)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    lines = "\n".join([*blocks, *re.findall(r"^ {4}(.*)", text, re.MULTILINE)])
    calls = re.findall(r"(?:^|^\$ |\| |&& |uv run )subspan ([^|<>&\n]*)", lines, re.MULTILINE)
    return [shlex.split(call, comments=True) for call in calls]


def quoted(page):
    """The words of each piece of code, in a block or within a sentence."""
    pieces = re.split(r"```\w*\n", page.read_text(encoding="utf-8"))
    inline = re.findall(r"`([^`]+)`", "".join(pieces[::2]))
    return [" ".join(code.split()) for code in (*inline, *"".join(pieces[1::2]).splitlines())]


def flags(command):
    return {"--help"}.union(*(each.opts + each.secondary_opts for each in command.params))


@each_page
def test_commands_that_are_shown_parse(page):
    for name, *arguments in shown(page):
        COMMANDS[name].make_context(name, arguments)


@each_page
def test_commands_suites_and_scripts_that_are_named_exist(page):
    for code in quoted(page):
        if call := re.match(r"subspan ([a-z]+)([^#|]*)", code):
            assert set(re.findall(r"(?<= )--?[a-z][\w-]*", call[2])) <= flags(COMMANDS[call[1]])
        if call := re.search(r"python -m benchmarks((?: [a-z]\w*)+)", code):
            assert set(call[1].split()) <= set(SUITES)
        if call := re.search(r"python (\S+\.py)", code):
            assert (ROOT / call[1]).is_file()


@pytest.mark.parametrize("name", ["README.md", "docs/command-line.md"])
def test_the_first_commands_that_a_user_meets_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(make_low_rank(40, 5, rank=1, noise=0.1, observed=0.9, random_state=0)[0])
    for file in "readings.csv", "air.csv", "today.csv":
        table.add_prefix("sensor_").to_csv(file, index=False)
    users, items, stars = make_ratings(20, 15, 200, rank=1, random_state=0).to_triplets()
    ratings = pd.DataFrame({"user": [f"user {i}" if i else "ann" for i in users], "item": items})
    for file in "ratings.csv", "train.csv", "test.csv", "pairs.csv", "newcomers.csv":
        ratings.assign(rating=stars).to_csv(file, index=False)

    calls = shown(ROOT / name)
    assert len(calls) > 5
    for arguments in calls:
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output


def test_every_command_is_on_the_command_line_page():
    text = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| \[?`subspan (\w+)", text, re.MULTILINE)) == set(COMMANDS)


def test_every_public_name_is_in_the_reference():
    """A module's entry shows the names in its ``__all__``."""
    text = "".join(page.read_text() for page in (ROOT / "docs/api").glob("*.md"))
    assert set(subspan.__all__) <= set(re.findall(r"^::: subspan\.(\S+)$", text, re.MULTILINE))
    for name in subspan.__all__:
        found = getattr(subspan, name)
        names = found.__all__ if isinstance(found, ModuleType) else []
        members = [getattr(found, each) for each in names]
        assert all(each.__doc__ for each in (found, *members)), f"{name} lacks a docstring"


def test_the_readme_leads_to_every_page():
    targets = set(re.findall(r"\]\((?!http)([^)#]+)", PAGES[0].read_text(encoding="utf-8")))
    assert all((ROOT / target).is_file() for target in targets)
    assert {f"docs/{page.name}" for page in PAGES[2:]} - targets == {"docs/index.md"}


def test_the_readmes_picture_shows_what_it_says(tmp_path):
    outage.draw(series := outage.fill()).savefig(tmp_path / "outage.png")
    assert imread(tmp_path / "outage.png").std() > 0
    hidden = series.dropna(subset="hidden")
    assert hidden["hidden"].between(hidden["low"], hidden["high"]).mean() > 0.75
    assert (hidden["estimate"] - hidden["hidden"]).std() < hidden["hidden"].std() / 3
