import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from examples import saturating_electrodes
from subspan import BlindCalibration
from subspan.calibration import CalibrationWarning
from subspan.metrics import rmse


class Network:
    """Sensors whose true rows are ``gains * readings + offsets``, and lie in ``basis``."""

    def __init__(self, n_rows=300, m=14, rank=3, noise=0.0, observed=1.0, seed=0, basis=None):
        self.rng, self.noise, self.observed = np.random.default_rng(seed), noise, observed
        self.basis = self.rng.standard_normal((rank, m)) if basis is None else basis
        self.gains, self.offsets = self.rng.uniform(0.5, 2, m), self.rng.normal(0, 3, m)
        self.truth, seen = self.draw(n_rows)
        self.readings = (seen - self.offsets) / self.gains

    def draw(self, n_rows):
        truth = self.rng.normal(2, 1, (n_rows, len(self.basis))) @ self.basis
        seen = truth + self.noise * self.rng.standard_normal(truth.shape)
        return truth, np.where(self.rng.random(truth.shape) < self.observed, seen, np.nan)

    def known(self, *sensors):
        return {j: (self.gains[j], self.offsets[j]) for j in sensors}


def fit_with_warning(model, X, match):
    with pytest.warns(CalibrationWarning, match=match):
        return model.fit(X)


@pytest.mark.parametrize("observed", [1, 0.6])
def test_references_give_everything_exactly(observed):
    net = Network(observed=observed)
    net.readings[:, 7], net.gains[7] = -net.readings[:, 7], -net.gains[7]
    model = BlindCalibration(net.basis, reference=net.known(0, 1, 2)).fit(net.readings)
    assert_allclose(model.gains_, net.gains, rtol=1e-10)
    assert_allclose(model.transform(net.readings), net.truth + 0 * net.readings, atol=1e-8)
    assert model.status_.tolist() == ["reference"] * 3 + ["calibrated"] * 11
    assert not model.gains_are_relative_


def test_the_signals_mean_gives_the_offsets():
    net = Network(observed=0.8)
    settings = {"reference": {4: (net.gains[4], None)}, "signal_mean": net.truth.mean(axis=0)}
    model = BlindCalibration(net.basis, **settings).fit(net.readings)
    assert_allclose(model.offsets_, net.offsets, atol=1e-8)


def test_with_no_anchor_gains_are_relative_and_offsets_are_withheld():
    net = Network()
    model = fit_with_warning(BlindCalibration(net.basis), net.readings, "offsets are open")
    factor = np.sort(net.gains)[6]
    assert_allclose(model.gains_, net.gains / factor)
    assert model.gains_are_relative_
    assert np.isnan(model.offsets_).all()
    projected = net.offsets - np.linalg.pinv(net.basis) @ net.basis @ net.offsets
    assert_allclose(model.projected_offsets_, projected / factor, atol=1e-9)
    with pytest.raises(ValueError, match="No sensor could be calibrated"):
        model.transform(net.readings)


def test_too_few_references_leave_the_offsets_open():
    net = Network(noise=0.01)
    model = BlindCalibration(net.basis, reference=net.known(0, 1))
    fit_with_warning(model, net.readings, "need 3 reference sensors")
    assert model.status_.tolist() == ["reference"] * 2 + ["no offset"] * 12
    assert np.isnan(model.transform(net.readings)[:, 2:]).all()


def test_four_snapshots_suffice_where_three_do_not():
    net = Network(4, m=20, rank=12)
    model = BlindCalibration(net.basis, reference=net.known(0))
    assert_allclose(fit_with_warning(model, net.readings, "offsets").gains_, net.gains, rtol=1e-9)
    assert np.isnan(fit_with_warning(model, net.readings[:3], "too few").gains_[1:]).all()


@pytest.mark.parametrize("noise", [0, 0.05])
def test_separate_groups_each_need_a_reference(rng, noise):
    basis = rng.standard_normal((4, 14))
    basis[:2, 8:] = basis[2:, :8] = 0
    net = Network(basis=basis, noise=noise)
    for known, wanted in ((), range(8)), ((9, 10), range(8, 14)):
        model = BlindCalibration(basis, reference=net.known(*known))
        fit_with_warning(model, net.readings, "do not tie the gains")
        assert np.flatnonzero(~np.isnan(model.gains_)).tolist() == list(wanted)
    model = BlindCalibration(basis, reference=net.known(0, 9))
    assert_allclose(fit_with_warning(model, net.readings, "offsets").gains_, net.gains, rtol=0.03)


def test_broken_sensors_are_left_out_and_outliers_do_no_harm(rng):
    net = Network(m=20, noise=0.02, observed=0.9)
    X = net.readings
    X[:, 5], X[:, 6], X[:, 7], X[40, 8] = rng.standard_normal(300), 7, np.nan, -9999
    model = fit_with_warning(
        BlindCalibration(net.basis, reference=net.known(0, 1, 2, 3)), X, "5, 6, 7"
    )
    assert np.flatnonzero(model.status_ == "unrelated").tolist() == [5, 6, 7]
    assert_allclose(model.gains_[8:], net.gains[8:], rtol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_wrong_subspace_gives_no_numbers(seed):
    model = BlindCalibration(Network(seed=seed + 9).basis)
    assert np.isnan(fit_with_warning(model, Network(seed=seed).readings, "do not tie").gains_).all()


@pytest.mark.filterwarnings("ignore::subspan.calibration.CalibrationWarning")
def test_noise_does_not_bias_the_gains_and_the_errors_are_honest():
    gain_scores, level_scores = [], []
    for seed in range(6):
        net = Network(800, noise=np.geomspace(0.05, 0.6, 14), observed=0.8, seed=seed)
        model = BlindCalibration(net.basis, reference=net.known(0, 1, 2, 3, 4)).fit(net.readings)
        misses = model.gains_ - net.gains
        gain_scores += list(misses[5:] / model.gain_errors_[5:])
        misses = misses * np.nanmean(net.readings, axis=0) + model.offsets_ - net.offsets
        level_scores += list(misses[5:] / model.offset_errors_[5:])
    for scores in gain_scores, level_scores:
        assert np.isfinite(scores).mean() > 0.9
        assert abs(np.nanmean(scores)) < 0.5 < np.nanstd(scores) < 1.3


def test_learns_the_subspace_from_a_trusted_period_in_any_units():
    net, units = Network(noise=0.03, observed=0.85), np.geomspace(1e-6, 1e6, 14)
    (truth, later), trusted = net.draw(300), net.draw(300)[1]
    later[:, :3] = (later[:, :3] - net.offsets[:3]) / net.gains[:3]
    plain = BlindCalibration(trusted=trusted, most_unchanged=True).fit(later)
    assert plain.n_components_ == 3
    assert rmse(truth, plain.transform(later)) < 0.035

    frame = pd.DataFrame((np.vstack([trusted, later]) + 1e4) * units).add_prefix("s")
    for model, X in (
        (BlindCalibration(trusted=300, most_unchanged=True), frame),
        (BlindCalibration(trusted=frame.iloc[:300, ::-1], most_unchanged=True), frame[300:]),
    ):
        corrected = model.fit(X).transform(frame[300:]) / units - 1e4
        assert_allclose(corrected, plain.transform(later), atol=1e-3)


def test_most_unchanged_is_refused_when_the_readings_contradict_it():
    net = Network(noise=0.03)
    model = BlindCalibration(net.basis, most_unchanged=True)
    assert_array_equal(fit_with_warning(model, net.readings, "offsets").status_, "no offset")


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({}, "either the signal's subspace or a trusted period"),
        ({"subspace": np.eye(14)}, "rank 14, and 14 sensors allow 1 to 13"),
        ({"subspace": np.ones((14, 3))}, "needs a column for each sensor"),
        ({"subspace": np.full((1, 14), np.nan)}, "finite"),
        ({"trusted": 300}, "too few are left"),
        ({"trusted": 2}, "at least 3 readings"),
        ({"trusted": 99, "reference": {0: (0, 1)}}, "needs \\(gain, offset\\)"),
        ({"trusted": 99, "max_error": 0}, "max_error"),
    ],
)
def test_names_a_bad_setting(settings, fault):
    with pytest.raises(ValueError, match=fault):
        BlindCalibration(**settings).fit(Network().readings)


def test_passes_the_checks_of_scikit_learn():
    with warnings.catch_warnings(action="ignore"):
        model = BlindCalibration(trusted=6, n_components=1, reference=[0])
        results = check_estimator(model, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_the_link_recovers_what_saturating_electrodes_hide(tmp_path):
    mix, gaps, results = saturating_electrodes.recover(120)
    saturating_electrodes.draw(mix, gaps, results).savefig(tmp_path / "plot.png", dpi=30)
    truth = saturating_electrodes.response(mix)
    linear, linked = ([rmse(truth[gaps], y[gaps]), rmse(mix, z)] for y, z in results.values())
    assert (np.array(linked) < np.array(linear) / 4).all()


def test_a_column_of_dates_is_left_out():
    net = Network(noise=0.01)
    frames = [pd.DataFrame(x).add_prefix("s") for x in (net.draw(300)[1], net.readings)]
    dated = [each.assign(at=pd.date_range("2024", periods=300)) for each in frames]
    expected, found = (
        BlindCalibration(trusted=trusted, signal_mean="trusted").fit_transform(later)
        for trusted, later in (frames, dated)
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize(("factor", "shift", "open_"), [(3, 0, "gains_"), (1, 9, "offsets_")])
def test_references_that_contradict_each_other_give_no_confident_numbers(factor, shift, open_):
    net = Network(noise=0.01)
    model = BlindCalibration(net.basis, reference=net.known(*range(6)))
    assert np.isfinite(model.fit(net.readings).offsets_).all()
    net.readings[:, 0] = factor * net.readings[:, 0] + shift
    assert np.isnan(getattr(fit_with_warning(model, net.readings, "max_error"), open_)[6:]).all()
