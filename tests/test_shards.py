"""A fit in shards against the same fit in one piece, and checkpoints."""

import io
import os
import pickle
import zipfile

import numpy as np
import pytest

from subspan import ALS, LowRankImputer, Observations, progress
from subspan.completion import scalable
from subspan.datasets import make_low_rank, make_ratings
from subspan.linalg import shuffle
from subspan.linalg.cells import Cells
from subspan.linalg.shards import ShardedCells
from subspan.linalg.sites import Site
from subspan.linalg.threads import Threads
from subspan.observations.sharded import ShardedObservations
from subspan.storage import checkpoints

pytestmark = pytest.mark.filterwarnings("ignore::subspan.EmptyColumnWarning")


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(shuffle, "SHARD_CELLS", 2000)


def sharded(data):
    return ShardedObservations.of(data, Site())


def as_list(table):
    rows, columns = np.nonzero(~np.isnan(table))
    return Observations.from_triplets(rows, columns, table[rows, columns], shape=table.shape)


def everywhere(model, data):
    return model.predict_entries(*np.indices(data.shape).reshape(2, -1))


def triplets(cells):
    return np.array([cells.rows, cells.columns, cells.values])


def stars():
    return make_ratings(300, 80, 6000, rank=2, random_state=0)


def awkward():
    """Empty rows and columns, a constant column, a gross outlier, and units of their own."""
    table = make_low_rank(200, 24, rank=2, noise=0.1, observed=0.8, random_state=0)[0]
    table *= np.geomspace(1, 1e4, 24)
    table[[0, 77, 199]], table[:, 5], table[9, 3] = np.nan, np.nan, 1e9
    table[1:50, 7], table[50:, 7] = 4.0, np.nan
    return as_list(table)


def through(link):
    table = make_low_rank(150, 60, rank=2, noise=0.02, observed=0.6, random_state=0)[0]
    return lambda: as_list(link(table))


CASES = {"stars": stars, "awkward": awkward, "log": through(np.exp), "curve": through(np.tanh)}


@pytest.mark.parametrize("fan", [2, 64])
def test_a_shuffle_sorts_both_ways_and_keeps_repeats_in_order(fan, rng, monkeypatch):
    monkeypatch.setattr(shuffle, "_FAN", fan)
    rows, columns = (rng.integers(0, size, 9000, np.int32) for size in (50, 30))
    cells = Cells(rows, columns, rng.random(9000), (53, 30))
    shards = ShardedCells.of(cells, Site())
    gone = np.sort(rng.choice(9000, 2000, replace=False))
    rest, taken = shards.split(gone)

    ordered = triplets(cells)[:, np.lexsort((columns, rows))]
    kept = np.delete(ordered, gone, axis=1)
    assert len(shards.rows.store.shards) >= 5
    np.testing.assert_array_equal(triplets(taken), ordered[:, gone])
    np.testing.assert_array_equal(triplets(rest[:]), kept)
    by_column = triplets(rest.transposed()[:].transposed())
    np.testing.assert_array_equal(by_column, kept[:, np.lexsort(kept[:2])])
    pattern = rest.both_ways(np.float32, Threads())[0].pattern(np.array([7]))
    np.testing.assert_array_equal(pattern.indices, kept[1, kept[0] == 7])


@pytest.mark.parametrize("value", [3.0, 3.5, 300.0, 1 + 2**-20, 0.1, 1e200])
def test_narrow_storage_loses_nothing(value):
    values = np.append(np.ones(500), value)
    np.testing.assert_array_equal(shuffle.narrowed(values).astype(float), values)


@pytest.mark.parametrize("case", ["stars", "awkward"])
def test_als_in_shards_matches_to_rounding(case):
    data = CASES[case]()
    whole, parts = (ALS(random_state=0).fit(each) for each in (data, sharded(data)))
    scale = np.tile(np.nan_to_num(whole.scale_) + 1e-9, data.shape[0])
    np.testing.assert_allclose(
        everywhere(parts, data) / scale, everywhere(whole, data) / scale, atol=1e-3
    )
    assert parts.outliers_.equals(whole.outliers_)
    assert len(whole.outliers_) == (case == "awkward")
    assert parts.recommend(3).tolist() == whole.recommend(3).tolist()


@pytest.mark.parametrize("case", CASES)
def test_the_default_model_in_shards_matches(case):
    data = CASES[case]()
    whole, parts = (
        LowRankImputer(random_state=0, tol=0.01).fit(each) for each in (data, sharded(data))
    )
    assert parts.has_link_ == whole.has_link_ == (case in ("log", "curve"))
    np.testing.assert_allclose(everywhere(parts, data), everywhere(whole, data), 1e-6, 1e-6)
    cells = np.arange(20), 2
    np.testing.assert_allclose(parts.predict_interval(*cells), whole.predict_interval(*cells), 1e-5)


def test_a_long_list_goes_into_shards_by_itself(monkeypatch):
    data, made, original = stars(), [], ShardedCells.of
    whole = ALS(random_state=0).fit(data)
    monkeypatch.setattr(scalable, "LONG_LIST", 1000)
    monkeypatch.setattr(ShardedCells, "of", lambda *given: made.append(1) or original(*given))
    np.testing.assert_allclose(
        everywhere(ALS(random_state=0).fit(data), data), everywhere(whole, data), atol=1e-3
    )
    assert made


def test_one_star_for_a_favourite_is_no_outlier(rng):
    table = rng.integers(1, 6, (400, 10)).astype(float)
    table[:, 0], table[:30, 0], table[-1, 0] = 5, 4.5, 1
    assert ALS(random_state=0).fit(as_list(table)).outliers_.empty


class Stopped(Exception):
    pass


def fit_until(model, data, path, stop=None):
    """The stages and steps that a fit reports, up to the step at which it is stopped."""
    heard = []

    def listener(stage, done, total):
        if done == stop:
            raise Stopped
        heard.append((stage, done))

    with progress.listen(listener):
        model.fit(data, checkpoint=path)
    return heard


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return tmp_path / "state"


@pytest.mark.parametrize("hold", [Observations, sharded])
@pytest.mark.parametrize(
    ("kind", "case"), [(ALS, "awkward"), (LowRankImputer, "stars"), (LowRankImputer, "curve")]
)
def test_a_stopped_fit_resumes_to_the_same_result(kind, case, hold, path):
    data, settings = CASES[case](), {"random_state": 0, "tol": 1e-3 if kind is ALS else 0.01}
    unbroken, model = kind(**settings).fit(hold(data)), kind(**settings)
    for share in 0.4, 0.6, 0.9:
        with pytest.raises(Stopped):
            fit_until(model, hold(data), path, stop=int(share * unbroken.n_iter_))
    heard = fit_until(model, hold(data), path)
    assert heard[0] == (progress.RESUMING, 0)
    assert heard[1][1] > unbroken.n_iter_ / 2
    np.testing.assert_array_equal(everywhere(model, data), everywhere(unbroken, data))
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("change", ["value", "setting", "generator"])
def test_the_checkpoint_of_another_fit_is_not_used(change, path):
    data = stars()
    with pytest.raises(Stopped):
        fit_until(ALS(random_state=np.random.default_rng(0)), data, path, stop=3)
    rows, columns, values = data.to_triplets()
    if change == "value":
        data = Observations.from_triplets(
            rows, columns, np.append(values[:-1], 2.5), shape=data.shape
        )
    model = ALS(
        tol=1e-4 if change == "setting" else 5e-4,
        random_state=np.random.default_rng(int(change == "generator")),
    )
    assert (progress.RESUMING, 0) not in fit_until(model, data, path)


def test_another_file_is_not_replaced_by_a_checkpoint(path):
    path.write_text("notes")
    with pytest.raises(ValueError, match="in the way"):
        ALS().fit(stars(), checkpoint=path)
    assert path.read_text() == "notes"


def test_a_checkpoint_can_name_no_foreign_function(path):
    with pytest.raises(Stopped):
        fit_until(ALS(random_state=0), stars(), path, stop=3)
    state = io.BytesIO()
    np.save(state, np.frombuffer(pickle.dumps(print), np.uint8))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"state.npy": state.getvalue()}).items():
            archive.writestr(name, content)
    with pytest.raises(ValueError, match=r"damaged \(it names builtins.print"):
        ALS(random_state=0).fit(stars(), checkpoint=path)


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_fit(path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(UserWarning, match="without a new checkpoint"):
        assert ALS(random_state=0).fit(stars(), checkpoint=path).converged_
