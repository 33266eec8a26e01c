import io

import pandas as pd
import pytest
from typer.testing import CliRunner

from subspan.cli import app
from subspan.datasets import make_ratings


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0, stdin=None):
        result = CliRunner().invoke(app, command, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def results(run):
    """The CSV that a command prints."""
    return lambda command, **settings: pd.read_csv(io.StringIO(run(command).stdout), **settings)


@pytest.fixture
def air(table, tmp_path):
    """The planted table with an id column, saved as air.csv."""
    frame = pd.DataFrame(table.round(3)).add_prefix("s").rename(index=lambda i: i + 100)
    frame.rename_axis("id").to_csv(tmp_path / "air.csv")
    return frame


@pytest.fixture
def ratings(tmp_path):
    """Stars under integer ids, saved as ratings.csv."""
    rows, columns, values = make_ratings(80, 40, 2000, rank=2, random_state=0).to_triplets()
    frame = pd.DataFrame({"user": rows + 1, "item": columns + 500, "rating": values})
    frame.drop_duplicates(["user", "item"]).to_csv(tmp_path / "ratings.csv", index=False)
    return pd.read_csv(tmp_path / "ratings.csv")
