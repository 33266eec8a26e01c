"""The benchmark of everything forgets nothing, and flags what it should."""

import pytest

import subspan
from benchmarks.survey.plan import Entry, entries
from benchmarks.survey.problems import Planter
from benchmarks.survey.running import Timed
from benchmarks.survey.tables import flags
from benchmarks.survey.worker import Clock, run_case, save_problem
from subspan.cli import app

ONE_OF_EACH_KIND = {entry.contestant: entry for entry in reversed(entries())}


def test_every_estimator_and_command_has_an_entry():
    timed = {entry.settings["name"] for entry in entries()}
    estimators = {name for name in subspan.__all__ if hasattr(getattr(subspan, name), "get_params")}
    assert estimators - timed == {"CompletionEstimator"}
    assert sum(entry.contestant == "command" for entry in entries()) == len(app.registered_commands)


def test_an_estimator_of_a_new_kind_is_not_passed_over(monkeypatch):
    monkeypatch.setattr(subspan, "__all__", ["Novel"])
    monkeypatch.setitem(vars(subspan), "Novel", type("Novel", (subspan.WeightedPCA,), {}))
    with pytest.raises(LookupError, match="Novel is not timed"):
        entries()


@pytest.mark.parametrize("kind", sorted(ONE_OF_EACH_KIND.keys() - {"command"}))
def test_each_kind_of_estimator_is_called_and_scored(kind, tmp_path):
    entry = ONE_OF_EACH_KIND[kind]
    save_problem(getattr(Planter("tiny"), entry.job)(), tmp_path / "problem")
    case = {"contestant": f"ours.{kind}", "settings": entry.settings}
    assert 0 <= run_case(case, Clock(1, None, tmp_path))["error"] < 0.8


def result(seconds, error=1.0, megabytes=1.0):
    return {"status": "ok", "seconds": {"fit": seconds}, "error": error, "megabytes": megabytes}


@pytest.mark.parametrize(
    ("large", "peer", "expected"),
    [
        (result(1), result(2), []),
        (result(1), result(0.5), ["**slower** than Peer on tall x10 (1.0 s against 0.50)"]),
        (
            result(1),
            result(0.5, 2),
            ["slower but more accurate than Peer on tall x10 (1.0 s against 0.50)"],
        ),
        (result(5), {"status": "capped"}, ["fit **grows** 50x on tall"]),
        ({"status": "capped"}, {"status": "missing"}, ["fit **grows** over 60x on tall"]),
        (result(1, megabytes=900), result(2), ["memory **grows** from 1 to 900 MB on tall"]),
    ],
)
def test_flags(large, peer, expected):
    ours = {"tall": result(0.1), "tall x10": large}
    assert flags(Timed(Entry("", "", "", {}), ours, ours, {"Peer": {"tall x10": peer}})) == expected
