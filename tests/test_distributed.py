"""Fits on a real cluster of two worker processes, against fits in this process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import subspan
from subspan import ALS, LowRankImputer, Observations, distributed, progress
from subspan.cli import app
from subspan.datasets import write_ratings
from subspan.distributed.site import DaskSite
from subspan.linalg.cells import Cells

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    folder = str(tmp_path_factory.mktemp("workers"))
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=folder, **settings
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    path = tmp_path_factory.mktemp("ratings") / "ratings.parquet"
    write_ratings(path, 900, 300, 30_000, rank=2, random_state=0)
    return pd.read_parquet(path)


def local(model, frame):
    return model.fit(Observations.from_triplets(*(frame[name] for name in frame)))


def estimates(model, frame):
    return model.predict_entries(frame.iloc[:, 0], frame.iloc[::-1, 1])


def assert_same(model, other, frame, atol=1e-4):
    np.testing.assert_array_equal(model.row_labels_, other.row_labels_)
    np.testing.assert_allclose(estimates(model, frame), estimates(other, frame), atol=atol)


def test_als_matches_the_local_fit_with_any_ids(client, ratings, tmp_path):
    frame = ratings.assign(
        user=ratings.user.map("u{:04}".format), item=ratings.item.astype(int) + 2**60
    )
    frame.loc[frame.user == "u0007", "rating"] = np.nan
    parts = dd.from_pandas(
        frame.assign(note="x", user=frame.user.astype("category")), npartitions=20
    )
    parts = parts.map_partitions(
        lambda part: part[part.index >= 1500]
    )  # The first partition is empty.
    model = distributed.fit(ALS(random_state=0), parts, columns=list(frame))
    model.save(tmp_path / "model")
    loaded, expected = subspan.load(tmp_path / "model"), local(ALS(random_state=0), frame[1500:])
    assert_same(loaded, expected, frame)
    assert loaded.recommend("u0003").tolist() == expected.recommend("u0003").tolist()


def test_the_default_model_matches_and_the_ratings_stay_on_the_workers(
    client, ratings, monkeypatch
):
    fetched, fetch = [], DaskSite.fetch

    def spy(*arguments, **common):
        results = fetch(*arguments, **common)
        fetched.extend(
            x for r in results for x in (r if isinstance(r, tuple) else [r]) if isinstance(x, Cells)
        )
        return results

    monkeypatch.setattr(DaskSite, "fetch", spy)
    settings = {"random_state": 0, "tol": 0.01}
    model = distributed.fit(LowRankImputer(**settings), dd.from_pandas(ratings, npartitions=3))
    expected = local(LowRankImputer(**settings), ratings)
    assert_same(model, expected, ratings, atol=1e-6)
    assert 4000 <= sum(map(len, fetched)) <= 6000  # The held-out cells, and a glance at the scale.

    pairs = pd.DataFrame({"who": [3, 4, -1], "what": [5, 6, 7]}, index=[10, 20, 30])
    scored = distributed.predict(model, dd.from_pandas(pairs, npartitions=2), level=0.9).compute()
    assert scored.index.equals(pairs.index)
    assert scored.known.tolist() == [True, True, False]
    np.testing.assert_allclose(scored.value, expected.predict_entries(pairs.who, pairs.what))
    np.testing.assert_allclose(
        scored[["low", "high"]].T, expected.predict_interval(pairs.who, pairs.what), 1e-6
    )


def test_the_commands_take_a_scheduler(client, ratings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ratings.assign(shop=ratings.user % 3).to_parquet("parts", partition_cols="shop")
    for command in "fit parts --long --method als -o model", "predict model parts -o scores":
        result = CliRunner().invoke(app, f"{command} --scheduler {client.scheduler.address}")
        assert result.exit_code == 0, result.output
    model, scores = subspan.load("model"), pd.read_parquet("scores")
    assert_same(model, local(ALS(random_state=0), ratings), ratings)
    assert len(scores) == len(ratings)
    np.testing.assert_allclose(scores.value, model.predict_entries(scores.row, scores.column))


def test_the_manuals_example_runs(client, ratings, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/scale.md").read_text()
    code = page.split("```python\n")[-1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    ratings.to_parquet(path := tmp_path / "ratings.parquet")
    code = code.replace("tcp://scheduler:8786", client.scheduler.address)
    exec(code.replace("s3://bucket/ratings", path.as_posix()), names := {})
    with names["client"]:
        errors = names["estimates"].value.compute() - ratings.rating
    assert errors.std() < 0.8 * ratings.rating.std()


def test_shards_that_do_not_fit_in_memory_go_to_disk(client, ratings):
    def allow(size, dask_worker):
        dask_worker.data.fast.n = size

    def spilled(dask_worker):
        return dask_worker.data.spilled_total.memory

    def listener(stage, done, total):
        if stage == "fitting":
            on_disk.append(sum(client.run(spilled).values()))

    on_disk = []
    client.run(allow, 50_000)
    try:
        with progress.listen(listener):
            model = distributed.fit(ALS(random_state=0), dd.from_pandas(ratings, npartitions=3))
    finally:
        client.run(allow, 10**9)
    assert max(on_disk) > 16 * len(ratings)
    assert_same(model, local(ALS(random_state=0), ratings), ratings)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda f: f.assign(more=1), ValueError, "3 different names"),
        (lambda f: f.assign(user=f.user.where(f.index != 9)), ValueError, "lacks an id"),
        (lambda f: f.assign(rating=np.nan), ValueError, "no observed cells"),
        (lambda f: f.assign(user=pd.to_datetime(f.user, unit="D")), ValueError, 'time="ignore"'),
    ],
)
def test_bad_frames_are_refused(client, ratings, change, error, message):
    with pytest.raises(error, match=message):
        distributed.fit(LowRankImputer(), dd.from_pandas(change(ratings), npartitions=2))


def test_a_killed_worker_changes_nothing(client, ratings, tmp_path):
    def listener(stage, done, total):
        if (stage, done) == ("fitting", 2):
            holders = {worker: len(keys) for worker, keys in client.has_what().items()}
            victim = max(holders, key=holders.get)
            killed.append(holders[victim])
            os.kill(client.run(os.getpid)[victim], signal.SIGKILL)

    killed, path = [], tmp_path / "ratings.parquet"
    ratings.to_parquet(path)
    unbroken = distributed.fit(ALS(random_state=0), path)
    with progress.listen(listener):
        model = distributed.fit(ALS(random_state=0), path)
    assert killed[0] >= 2
    assert_same(model, unbroken, ratings, atol=0)


def test_without_dask_the_error_says_how_to_install_it():
    code = (
        "import sys; sys.modules.update(dask=None, distributed=None); from subspan import *; "
        "distributed.fit(ALS(), 'ratings.parquet')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'subspan[dask]'" in result.stderr
