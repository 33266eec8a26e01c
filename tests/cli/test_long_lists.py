"""Lists in Parquet that are read a part at a time, against the same lists read whole."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import subspan
from subspan import progress
from subspan.cli import progress as display
from subspan.datasets import write_ratings
from subspan.io import lists
from subspan.storage import checkpoints


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "SHARD_CELLS", 2500)
    write_ratings(tmp_path / "whole.parquet", 400, 120, 6000, rank=2, random_state=0)
    return pl.read_parquet(tmp_path / "whole.parquet")


def write_folder(*frames):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for number, frame in enumerate(frames):
        frame.write_parquet(f"parts/part[{number}].parquet")


def test_generated_ratings_are_distinct_unequal_and_learnable(tmp_path):
    paths = tmp_path / "train.parquet", tmp_path / "test.parquet"
    write_ratings(
        paths[0], 2000, 1000, 100_000, rank=2, test=paths[1], test_size=0.05, random_state=0
    )
    train, test = (pl.read_parquet(path).to_numpy().T for path in paths)
    assert (train.shape[1], test.shape[1]) == (100_000, 5000)
    assert np.unique(np.hstack([train, test])[:2], axis=1).shape[1] == 105_000
    assert all(np.bincount(ids).max() > 5 * np.median(np.bincount(ids)) for ids in train[:2])
    model = subspan.ALS(random_state=0).fit(subspan.Observations.from_triplets(*train))
    assert 0.7 < subspan.metrics.rmse(test[2], model.predict_entries(*test[:2])) < 0.85


@pytest.mark.parametrize("source", ["parts", "whole.parquet"])
def test_parts_give_the_model_and_summary_of_the_whole(run, frame, source, monkeypatch):
    # Only the last part shows that the ids are text, and that 99 is in use as a gap.
    odd = pl.DataFrame({"user": ["007", "7"], "item": [1, 2], "rating": [4, 99]})
    frame = pl.concat([frame, odd], how="vertical_relaxed").with_columns(note=pl.lit("x"))
    frame.write_parquet("whole.parquet")
    write_folder(frame[:3000], frame[:0], frame[3000:])
    flags = "--long --method als --missing 99 --json"
    expected = json.loads(run(f"fit whole.parquet {flags} -o whole").stdout)
    monkeypatch.setattr(lists, "LONG_LIST", 1000)
    assert json.loads(run(f"fit {source} {flags} -o model").stdout) == expected
    model, whole = subspan.load("model"), subspan.load("whole")
    assert model.row_labels_.tolist() == whole.row_labels_.tolist()
    cells = frame["user"], frame["item"]
    np.testing.assert_allclose(
        model.predict_entries(*cells), whole.predict_entries(*cells), atol=1e-4
    )


def test_a_folder_of_pairs_gives_a_folder_of_estimates(run, results, frame):
    write_folder(frame[:3000], frame[3000:].with_columns(pl.col("user") + 1))
    run("fit whole.parquet --long --method als -o model")
    pl.read_parquet(sorted(Path("parts").glob("*.parquet")), glob=False).write_csv("pairs.csv")
    assert "6,000 cells" in run("predict model parts -o scores").stderr
    pd.testing.assert_frame_equal(pd.read_parquet("scores"), results("predict model pairs.csv"))
    assert "new folder" in run("predict model parts -o scores", status=2).stderr


def test_folder_names_give_exact_ids_and_links_are_followed(run, frame):
    for name, items in {"007": 1, "7": 2, "a%20b": 3}.items():
        (folder := Path(f"rating=4/parts/user={name}")).mkdir(parents=True)
        frame.filter(pl.col("item") == items).select(item="user", rating="rating").write_parquet(
            folder / "0.parquet"
        )
    folder.rename("elsewhere")
    folder.symlink_to(Path("elsewhere").absolute())
    (folder / "loop").symlink_to(folder.parent.absolute())
    summary = json.loads(run("fit rating=4/parts --long --method als -o model --json").stdout)
    assert summary["observed"] == frame["item"].is_in([1, 2, 3]).sum()
    assert subspan.load("model").row_labels_.tolist() == ["007", "7", "a b"]
    assert subspan.load("model").noise_variance_.min() > 0


def test_a_code_for_gaps_is_judged_on_the_whole_list(run, frame):
    parts = [
        part.with_columns(part["rating"].clone().scatter(0, 99)) for part in frame.iter_slices(2000)
    ]
    write_folder(*parts)
    assert "99 appears 3 times" in run("fit parts --long -o model", status=2).stderr


def test_text_ids_are_written_as_text_in_every_part(run, frame):
    run("fit whole.parquet --long --method als -o model")
    write_folder(
        *(pl.DataFrame({"user": users, "item": 1}) for users in (["1", "2"], ["1", "new"]))
    )
    run("predict model parts -o scores")
    assert pl.read_parquet("scores")["row"].to_list() == ["1", "2", "1", "new"]


def test_the_checkpoint_stays_if_the_model_cannot_be_saved(run, frame, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    monkeypatch.setattr(subspan.ALS, "save", full)
    run("fit whole.parquet --long --method als -o model", status=1)
    assert Path("model.checkpoint").exists()


def test_an_address_of_no_known_kind_is_refused(run, frame):
    command = "fit whole.parquet --long -o model --scheduler nonsense://127.0.0.1"
    assert "unknown address scheme" in run(command, status=2).stderr


def test_faults_name_their_file_and_line(run, frame):
    write_folder(frame, frame.with_columns(frame["user"].clone().scatter(5000, None)))
    message = run("fit parts --long -o model", status=2).stderr
    assert "part[1].parquet: Line 5001, column 'user' lacks an id" in message
    Path("parts/part[1].parquet").write_bytes(Path("whole.parquet").read_bytes()[:-50])
    assert (
        "part[1].parquet: The file is cut off" in run("fit parts --long -o model", status=2).stderr
    )
    assert "add --long" in run("fit parts -o model", status=2).stderr
    assert "Only the default" in run("fit parts --long --method svt -o model", status=2).stderr


def test_the_same_command_resumes_a_stopped_fit(run, frame, monkeypatch):
    def stop_late(checkpoint, state):
        keep(checkpoint, state)
        if state.n_iter == 3:
            raise KeyboardInterrupt

    command, keep = "fit whole.parquet --long --method als -o", checkpoints.CheckpointFile.keep
    run(f"{command} unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "SECONDS", 0)
        patch.setattr(checkpoints.CheckpointFile, "keep", stop_late)
        run(f"{command} model", status=130)
    assert Path("model.checkpoint").exists()
    assert "Going on from the checkpoint" in run(f"{command} model").stderr
    assert not Path("model.checkpoint").exists()
    np.testing.assert_array_equal(
        *(subspan.load(name).row_factors_ for name in ("model", "unbroken"))
    )


def test_a_log_gets_lines_with_the_time_left(capsys, monkeypatch):
    clock = iter([0, 5, 25, 35, 50])
    monkeypatch.setattr(display, "monotonic", lambda: next(clock))
    with display.showing_progress(quiet=False):
        for done in range(4):
            progress.report("fitting", done, 10)
    assert capsys.readouterr().err.splitlines() == [
        "fitting, step 2 of about 10, about 3 min left",
        "fitting, step 4 of about 10, about 105 s left",
    ]
