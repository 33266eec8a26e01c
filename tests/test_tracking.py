"""GROUSE and PETRELS on streams. The contract tests cover GROUSE as a batch method."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from examples import subspace_jump
from subspan import ALS, GROUSE, PETRELS
from subspan._kernels.grouse import scratch, sweep
from subspan.datasets import make_low_rank, make_stream
from subspan.metrics import rmse, subspace_error
from subspan.observations import Observations
from subspan.streaming import SubspaceTracker

STATES = Path(__file__).parent / "states"


@pytest.fixture(params=[GROUSE, PETRELS], ids=lambda kind: kind.__name__)
def tracker(request):
    return request.param(random_state=0)


@pytest.fixture
def stream():
    return make_low_rank(1200, 27, rank=3, noise=0.05, observed=0.7, random_state=0)


def late_error(filled, X, truth, last=300):
    gaps = np.isnan(X[-last:])
    return rmse(truth[-last:][gaps], filled[-last:][gaps])


def first_basis(kind, X, rank=3, **parameters):
    """A published tracker that has seen an empty row, and the basis that it starts from."""
    model = kind(rank, as_published=True, random_state=0, **parameters).partial_fit(X[0] * np.nan)
    return model, model._stream.memory.basis.T.copy()


def geodesic_step(U, seen, y, share=1.0):
    w = np.linalg.lstsq(U[seen], y[seen])[0]
    p = U @ w
    e = np.where(seen, y - p, 0)
    sizes = np.linalg.norm(p), np.linalg.norm(e)
    angle = np.arctan(share * sizes[1] / sizes[0])
    turn = (np.cos(angle) - 1) * p / sizes[0] + np.sin(angle) * e / sizes[1]
    return U + np.outer(turn, w / np.linalg.norm(w))


def test_grouse_takes_the_published_step(stream):
    X = stream[0][:40]
    model, U = first_basis(GROUSE, X)
    for y in X:
        U = geodesic_step(U, ~np.isnan(y), y)
    assert_allclose(model.partial_fit(X)._stream.memory.basis.T, U, atol=1e-9)


@pytest.mark.parametrize("rank", [3, 11])
def test_petrels_takes_the_published_step(stream, rank):
    X = stream[0][:60]
    model, U = first_basis(PETRELS, X, rank, forgetting=0.95)
    R = np.tile(0.01 * np.eye(rank), (27, 1, 1))
    for y in X:
        seen = ~np.isnan(y)
        w = np.linalg.lstsq(U[seen], y[seen])[0]
        R *= 0.95
        for i in np.flatnonzero(seen):
            R[i] += np.outer(w, w)
            U[i] += (y[i] - U[i] @ w) * np.linalg.solve(R[i], w)
    assert_allclose(model.partial_fit(X)._stream.memory.basis.T, U, atol=1e-8)


def test_the_sparse_sweep_reaches_the_subspace_of_the_published_steps(stream, rng):
    X, U = stream[0][:30], np.linalg.qr(rng.standard_normal((27, 3)))[0]
    rows, right = Observations(X).cells.by_row(), np.column_stack([U, np.zeros(27)])
    # So small an energy makes every step greedy, and so small a rate leaves the offsets at 0.
    cells = np.arange(30), rows.indptr, rows.indices, rows.values
    sweep(*cells, right, np.zeros(3), 1e-14, 1e-30, np.zeros((7, 3)), np.zeros(27), scratch(3, 27))
    for y in X:
        U = geodesic_step(U, ~np.isnan(y), y)
    assert subspace_error(U.T, right[:, :3].T) < 1e-9


def test_the_published_methods_recover_a_noiseless_subspace(tracker):
    X, truth = make_low_rank(60, 50, rank=3, observed=0.5, random_state=0)
    tracker.set_params(n_components=3, as_published=True).partial_fit(np.tile(X, (60, 1)))
    assert_allclose(tracker.transform(X), truth, atol=1e-9)


def test_finds_the_rank_the_subspace_and_the_noise(tracker, stream):
    X, truth = stream
    filled, scores = tracker.track(X + 50)
    assert late_error(filled - 50, X, truth) < 0.04
    assert tracker.rank_ == 3
    assert subspace_error(np.linalg.svd(truth[:9])[2][:3], tracker.components_[:3]) < 0.02
    assert_allclose(tracker.components_ @ tracker.components_.T, np.eye(10), atol=1e-12)
    assert_allclose(np.sqrt(tracker.noise_variance_.mean()), 0.05, rtol=0.3)
    assert_allclose(np.median(scores[-300:]), 1, atol=0.15)
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)] + 50)


def test_units_and_means_do_not_change_the_answer(tracker, stream):
    X, units = stream[0][:300] + 100, np.geomspace(1e-100, 1e100, 27)
    expected, found = clone(tracker).track(X), tracker.track((X + 1e5) * units)
    assert_allclose(found.filled / units - 1e5, expected.filled, atol=1e-4)
    assert_allclose(found.scores, expected.scores, rtol=1e-3)


@pytest.mark.parametrize("robust", [False, True])
def test_batches_and_saving_do_not_change_the_answer(tracker, stream, tmp_path, robust):
    X = stream[0][:600]
    expected, parts = clone(tracker.set_params(robust=robust)).track(X), []
    for part in np.split(X, [1, 9, 16, 100, 513]):
        parts.append(tracker.track(part))
        tracker.save(tmp_path / "state", notes={"at": [1]})
        tracker = pickle.loads(pickle.dumps(SubspaceTracker.load(tmp_path / "state")))
    for found, wanted in zip(zip(*parts, strict=True), expected, strict=True):
        assert_array_equal(np.concatenate(found), wanted)
    assert (tracker.n_samples_seen_, tracker.notes_) == (600, {"at": [1]})


def test_takes_one_row_at_a_time_in_any_container(tracker, stream):
    X = stream[0][:30]
    frame, expected = pd.DataFrame(X).add_prefix("s"), clone(tracker).track(X).filled
    cells = sparse.coo_array((X[~np.isnan(X)], np.nonzero(~np.isnan(X))), X.shape)
    for rows in X, X.tolist(), np.ma.masked_invalid(X), (row for _, row in frame.iterrows()):
        model = clone(tracker)
        assert_array_equal([model.track(row).filled for row in rows], expected)
    for table in frame, pl.DataFrame(X), cells, np.asfortranarray(X):
        assert_array_equal(clone(tracker).track(table).filled, expected)


def test_memory_does_not_grow_with_the_stream(tracker, stream):
    early = len(pickle.dumps(tracker.partial_fit(stream[0][:300])))
    assert len(pickle.dumps(tracker.partial_fit(stream[0]))) == early


def test_the_rank_grows_when_it_must(tracker):
    X, truth = make_low_rank(2000, 90, rank=15, noise=0.05, observed=0.8, random_state=0)
    assert late_error(tracker.track(X).filled, X, truth) < 0.1
    assert tracker.rank_ == 15


def test_recovers_after_a_jump_which_the_score_shows(tracker):
    X, truth = make_stream(2000, 40, rank=4, n_jumps=1, noise=0.05, observed=0.7, random_state=0)
    filled, scores = tracker.track(X)
    assert late_error(filled[:1010], X[:1010], truth[:1010], last=10) > 0.4
    assert late_error(filled[:1400], X[:1400], truth[:1400], last=100) < 0.05
    assert scores[1000] > 5 > 2 > scores[500:1000].max()


def test_the_example_shows_recovery_and_its_failure(tmp_path):
    results = subspace_jump.follow(1800)
    subspace_jump.draw(results).savefig(tmp_path / "plot.png", dpi=30)
    petrels, grouse, stuck = (errors[-4:].mean() for errors, _ in results.values())
    assert max(petrels, grouse) < 0.05 < 0.2 < stuck


def test_uses_what_persists_from_row_to_row(tracker, rng):
    smooth = lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], rng.standard_normal((1500, 14)), axis=0)
    truth = smooth[:, :2] @ rng.standard_normal((2, 12)) + 0.7 * smooth[:, 2:]
    X = np.where(rng.random(truth.shape) < 0.8, truth, np.nan)
    X[::50] = np.nan
    error = late_error(tracker.track(X).filled, X, truth)
    assert error < 0.8 * late_error(pd.DataFrame(X).ffill().to_numpy(), X, truth)
    assert error < 0.5 * late_error(tracker.transform(X), X, truth)


@pytest.mark.parametrize("where", [np.s_[0, 4], np.s_[850, 4], np.s_[700:900, 4], np.s_[850, :]])
def test_a_stray_code_does_no_harm(tracker, stream, where):
    X, truth = stream
    X[where] = -9999
    filled, scores = tracker.track(X)
    assert late_error(filled, X, truth, last=400) < 0.06
    assert (filled[where] == -9999).all()
    assert where[0] == 0 or (scores[where[0]] > 100).all()


def test_a_lasting_shift_and_an_extreme_row_are_believed(tracker, stream):
    X, truth = stream
    tracker.partial_fit(X[:400])
    row = np.where(np.arange(27) % 5, 100 * truth[0], np.nan)
    assert rmse(truth[0], tracker.transform([row])[0] / 100) < 0.05
    X[:, 3] += 100
    assert_allclose(tracker.partial_fit(np.tile(X, (2, 1))).mean_[3], 100, atol=1)
    assert tracker.n_strays_ == 1


def test_robust_resists_frequent_outliers(tracker, stream, rng):
    X, truth = stream
    X += np.where(rng.random(X.shape) < 0.08, rng.uniform(-6, 6, X.shape), 0)
    plain = late_error(clone(tracker).track(X).filled, X, truth)
    robust = late_error(tracker.set_params(robust=True).track(X).filled, X, truth)
    assert robust < 0.1 < 0.25 < plain


def test_constant_silent_and_late_sensors(tracker, stream):
    X, truth = stream
    X[:, 0], X[:, 1], X[:500, 2] = np.where(np.isnan(X[:, 0]), np.nan, 7), np.nan, np.nan
    filled = tracker.track(X).filled
    assert_array_equal(filled[5:, 0], 7)
    assert np.isnan(filled[:, 1]).all()
    assert np.isnan(filled[:500, 2]).all()
    assert late_error(filled[:, 2], X[:, 2], truth[:, 2]) < 0.06


def test_a_sensor_is_filled_well_through_a_long_outage(tracker):
    X, truth = make_low_rank(15_000, 12, rank=2, noise=0.05, observed=0.8, random_state=0)
    X[1000:, 0] = np.nan
    assert (
        late_error(tracker.track(X).filled[:, 0], X[:, 0], truth[:, 0]) < 0.15 * truth[:, 0].std()
    )


@pytest.mark.parametrize("silent", [np.s_[:], np.s_[:10]], ids=["all", "a group"])
def test_what_silent_sensors_share_is_remembered(tracker, silent, request):
    if isinstance(tracker, PETRELS) and silent.stop:
        reason = "The other sensors take over the idle components, so it keeps only a part."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    parts = [
        make_low_rank(3030, 10, rank=2, noise=0.05, observed=0.8, random_state=s) for s in (0, 1)
    ]
    X, truth = map(np.hstack, zip(*parts, strict=True))
    X[1000:3000, silent] = np.nan
    assert late_error(tracker.track(X).filled, X, truth, last=30) < 0.1


def test_concentrations_stay_non_negative(tracker, stream):
    assert np.nanmin(tracker.track(np.exp(stream[0])).filled) >= 0


@pytest.mark.parametrize("seed", range(12))
def test_degenerate_streams_stay_in_range(tracker, seed):
    """Stretches of no noise or no signal are where recursive least squares winds up."""
    rng = np.random.default_rng(seed)
    m, forgetting = rng.choice([1, 2, 6, 20]), [None, 0.5, 1][seed % 3]
    ranks, noises = rng.integers(0, 3, 3), rng.choice([0, 1e-6, 0.1], 3)
    parts = zip(ranks, noises, strict=True)
    X = np.vstack([make_low_rank(900, m, rank=k, noise=noise, observed=0.8, random_state=rng)[0]
                   for k, noise in parts])  # fmt: skip
    filled = tracker.set_params(forgetting=forgetting).track(X).filled[20:]
    assert np.abs(filled).max() <= 5 * np.nanmax(np.abs(X))


def test_a_bad_batch_is_named_and_leaves_no_trace(tracker, stream):
    frame = pd.DataFrame(stream[0][:50]).add_prefix("s")
    before = pickle.dumps(tracker.partial_fit(frame))
    with pytest.raises(ValueError, match="another order"):
        tracker.partial_fit(frame.iloc[:, ::-1])
    for value, fault in (np.inf, "is infinite"), (-1e200, "is beyond"):
        frame.loc[40, "s2"] = value
        with pytest.raises(ValueError, match=f"row 40, column 's2' {fault}"):
            tracker.partial_fit(frame)
    assert pickle.dumps(tracker) == before
    with pytest.raises(ValueError, match="cannot change within a stream"):
        tracker.set_params(n_components=2).partial_fit(frame[:5])


@pytest.mark.parametrize("bad", [{"forgetting": 1.5}, {"n_components": 0}, {"n_components": 28}])
def test_names_a_bad_parameter(tracker, stream, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        tracker.set_params(**bad).partial_fit(stream[0])


def test_a_state_from_an_earlier_version_goes_on(tracker, stream):
    """The files hold the first 300 rows of the stream's first 9 columns, at rank 4."""
    X, truth = (part[300:330, :9] for part in stream)
    loaded = SubspaceTracker.load(STATES / f"{type(tracker).__name__.lower()}-0.2.npz")
    assert (type(loaded), loaded.n_samples_seen_) == (type(tracker), 300)
    assert late_error(loaded.track(X).filled, X, truth) < 0.2 * truth.std()


def test_a_foreign_or_damaged_state_is_refused(stream, tmp_path):
    path = tmp_path / "state.npz"
    for model in ALS(2).fit(stream[0][:50]), GROUSE().partial_fit(stream[0][:50]):
        model.save(path)
        with pytest.raises(ValueError, match="not the state of a PETRELS"):
            PETRELS.load(path)
    with np.load(path) as archive:
        members = dict(archive) | {"stream.memory.carry": np.zeros(3)}
    np.savez(path, **members)
    with pytest.raises(ValueError, match="do not match"):
        GROUSE.load(path)


def test_a_stream_goes_on_from_a_batch_fit(stream):
    units = np.geomspace(1e-3, 1e3, 27)
    X, truth = ((part + 20) * units for part in stream)
    X[:, 0] = truth[:, 0] = 7 * units[0]
    X[::3, 0] = np.nan
    model = GROUSE(random_state=0).fit(X[:400])
    assert_allclose(np.median(model.residual_scores(X[400:500])), 1, atol=0.25)
    assert model.predict_entries(0, 0).shape == (1,)
    filled = model.track(X[400:430]).filled
    assert late_error(filled / units, X[400:430], truth[400:430] / units) < 0.04
    assert model.n_samples_seen_ == 430
    with pytest.raises(NotFittedError, match="keeps no rows"):
        model.predict_entries(0, 0)


def test_petrels_passes_the_checks_of_scikit_learn():
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(PETRELS(random_state=0), on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_column_of_dates_is_left_out(tracker, stream):
    frame = pd.DataFrame(stream[0][:60]).add_prefix("s")
    dated = frame.assign(at=pd.date_range("2024", periods=60))
    expected = clone(tracker).track(frame).filled
    assert_array_equal(tracker.track(dated[:59]).filled, expected[:59])
    assert_array_equal(tracker.track(dated.iloc[59]).filled, expected[59])
