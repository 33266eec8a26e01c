import datetime
import json
import os
import stat
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subspan
from subspan import ALS, Observations
from subspan.datasets import make_ratings, make_sensor_table
from subspan.storage.archive import VERSION

STORED = Path(__file__).parent / "models"


def answers(model, rows, columns, new):
    found = [model.predict_entries(rows, columns), model.transform(new), model.components_]
    found += [model.recommend_many(k=3), model.noise_variance_, model.outliers_, model.rank_]
    if hasattr(model, "sample"):
        found += [*model.predict_interval(rows, columns), model.sample(new, 2)]
    return found


@pytest.fixture
def saved(tmp_path, table):
    ALS(random_state=0).fit(table).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, header=(), **members):
    with np.load(path) as archive:
        members = dict(archive) | members
    text = json.dumps(json.loads(members["header"].tobytes()) | dict(header))
    with path.open("wb") as file:
        np.savez(file, **members | {"header": np.frombuffer(text.encode(), np.uint8)})


@pytest.mark.parametrize("kind", ["table", "ratings"])
def test_a_loaded_model_answers_exactly_as_the_saved_one(estimator, tmp_path, kind):
    if kind == "table":
        whole = make_sensor_table(200, 9, random_state=0).assign(constant=7.0)
        whole.iloc[3, 3] = -1e9
        data, new = whole[:150], whole[140:]
    else:
        data, new = (make_ratings(n, 80, 20 * n, random_state=0) for n in (200, 10))
    question = *Observations(data).to_triplets()[:2], new
    estimator.fit(data).save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    assert (type(loaded), loaded.get_params()) == (type(estimator), estimator.get_params())
    for ours, theirs in zip(answers(loaded, *question), answers(estimator, *question), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7", "naïve\0"],
        [2**64 - 1, 2**64 - 2, 0],
        pd.Index([2**70, 7.5, "7"], object),
        pd.Index([3, 1, 2], "Int64"),
        pd.CategoricalIndex(["b", "a", "c"]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz="Europe/Berlin"),
        pd.date_range("2024-10-27", periods=3, freq="h", tz="+05:30"),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], "h"),
        [datetime.date(2024, 1, 1), uuid.UUID(int=5), Decimal("1.10")],
    ],
    ids=range(11),
)
def test_labels_survive(tmp_path, table, labels):
    frame = pd.DataFrame(np.nan_to_num(table[:3, :3]), labels)
    model = ALS(random_state=0).fit(frame)
    model.save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    assert loaded.row_labels_.tolist() == model.row_labels_.tolist()
    assert loaded.is_known(frame.index, 0).all()


def test_a_failed_save_keeps_the_old_file(saved, table, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    with pytest.raises(ValueError, match="cannot hold the label"):
        ALS().fit(pd.DataFrame(table, [object() for _ in table])).save(saved)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        ALS().fit(table[:50]).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_again_keeps_permissions_and_links(saved, table):
    saved.chmod(0o600)
    (link := saved.with_name("link")).symlink_to(saved)
    ALS().fit(table[:50]).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert len(subspan.load(saved).row_labels_) == 50


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_cut_off_file_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(ValueError, match="not a subspan model file, or it was cut off"):
        subspan.load(saved)


def test_a_flipped_bit_is_noticed(saved):
    with np.load(saved) as archive:
        factors = archive["solution.factors.left"].tobytes()
    contents = bytearray(saved.read_bytes())
    contents[contents.index(factors) + 100] ^= 1
    saved.write_bytes(contents)
    with pytest.raises(ValueError, match="cannot be read"):
        subspan.load(saved)


def test_a_foreign_file_is_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    pd.to_pickle({"x": 1}, tmp_path / "pickle")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a subspan model file"):
            subspan.load(path)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, {"estimator": "Oracle"})
    with pytest.raises(ValueError, match="Oracle, which needs a newer subspan"):
        subspan.load(saved)
    rewrite(saved, {"version": VERSION + 1})
    with pytest.raises(ValueError, match=rf"version {VERSION + 1}.*Upgrade"):
        subspan.load(saved)


def test_a_pickle_inside_is_never_run(saved):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(saved.with_name("sprung")),)

    rewrite(saved, **{"solution.levels": np.array([Trap()])})
    with pytest.raises(ValueError, match="cannot be read"):
        subspan.load(saved)
    assert not saved.with_name("sprung").exists()


@pytest.mark.parametrize("member", ["layout.rows.slots", "solution.pattern.indices"])
def test_positions_out_of_range_are_refused(saved, member):
    with np.load(saved) as archive:
        positions = archive[member].copy()
    positions[0] = 10**6
    rewrite(saved, **{member: positions})
    with pytest.raises(ValueError, match="cannot be read"):
        subspan.load(saved)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_format_version_answer_as_they_did(version):
    """Each folder holds models that its release wrote, and what they answered then."""
    folder = STORED / f"version-{version}"
    for name, case in json.loads((folder / "answers.json").read_text()).items():
        model = subspan.load(folder / name)
        new = model.fold_in(case["new row"])
        assert_allclose(model.predict_entries(case["rows"], case["columns"]), case["values"], 1e-6)
        assert_allclose(new.predict_entries(0, case["columns"]), case["new values"], 1e-4)
        if "bounds" in case:
            bounds = model.predict_interval(case["rows"], case["columns"])
            assert_allclose(bounds, case["bounds"], 1e-4)
