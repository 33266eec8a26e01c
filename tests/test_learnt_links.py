"""The default model's own link, against planted truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_digits

import subspan
from subspan import ALS, LowRankImputer, Observations
from subspan.datasets import make_low_rank, make_ratings
from subspan.metrics import coverage, rmse

LINKS = {
    "logistic": lambda z: expit(4 * z),
    "tanh": lambda z: np.tanh(2 * z) + 0.1 * z,
    "exponential": lambda z: np.exp(0.7 * z),
    "five levels": lambda z: np.clip(np.round(1.2 * z), -2, 2),
}


def plant(link, shape=(400, 300), observed=0.25, after=0.02, before=0.0):
    """The table, its gaps, a new observation of every cell, and the noiseless values."""
    rng = np.random.default_rng(1)
    noisy, index = make_low_rank(*shape, rank=4, noise=before, random_state=0)
    truth = link(index)
    full = link(noisy) + after * truth.std(axis=0) * rng.standard_normal(shape)
    gaps = rng.random(shape) > observed
    return np.where(gaps, np.nan, full), gaps, full, truth


def fit(data, **parameters):
    return LowRankImputer(random_state=0, **parameters).fit(data)


def instruments(index):
    kinds = *list(LINKS.values())[:3], lambda z: z, lambda z: np.minimum(z, 0.5)
    return np.column_stack([kinds[j % 5](z) * 10.0 ** (j % 4) for j, z in enumerate(index.T)])


@pytest.mark.parametrize("name", ["logistic", "tanh"])
@pytest.mark.parametrize("form", ["table", "list"])
def test_undoes_saturation(name, form):
    table, gaps, _, truth = plant(LINKS[name])
    cells = Observations(table)
    model = fit(table if form == "table" else Observations.from_triplets(*cells.to_triplets()))
    assert rmse(truth[gaps], model.transform(table)[gaps]) < 0.02 * truth.std()
    assert (model.rank_, model.has_link_) == (4, True)
    assert_allclose(np.sqrt(np.median(model.noise_variance_)), 0.02 * truth.std(), rtol=0.35)
    assert (np.diff(model.link_(np.linspace(-3, 3, 50))) >= -1e-12).all()


@pytest.mark.parametrize(("name", "share"), [("exponential", 0.5), ("five levels", 0.8)])
def test_clearly_beats_the_best_linear_fit(name, share):
    table, gaps, _, truth = plant(LINKS[name])
    rivals = (ALS(rank, random_state=0) for rank in (4, 8, 14, 30))
    linear = min(rmse(truth[gaps], rival.fit_transform(table)[gaps]) for rival in rivals)
    assert rmse(truth[gaps], fit(table).transform(table)[gaps]) < share * linear


def test_each_instrument_gets_its_own_link():
    table, gaps, _, truth = plant(instruments, (1500, 25), observed=0.6)
    model = fit(table[:1200])
    errors = (model.transform(table) - truth) / truth.std(axis=0)
    for rows in np.s_[:1200], np.s_[1200:]:
        assert np.sqrt(np.mean(errors[rows][gaps[rows]] ** 2)) < 0.07
    index = model.row_offsets_[:, None] + model.row_factors_ @ model.components_
    index += model.mean_ + model.column_offsets_
    assert_allclose(model.link_(index[:, 3], 3), model.predict_entries(range(1200), 3))
    with pytest.raises(ValueError, match="Each column has its own link"):
        model.link_([0.0, 1.0])
    for row in range(5):
        unseen = np.flatnonzero(gaps[row])
        assert_array_equal(
            model.recommend(row, 30), unseen[np.argsort(-model.predict_entries(row, unseen))]
        )


def test_skewed_readings_get_skewed_intervals_and_draws():
    table, gaps, full, _ = plant(LINKS["exponential"], (800, 30), 0.6, after=0, before=0.4)
    model, cells = fit(table), np.nonzero(gaps)
    estimate, (low, high) = model.predict_entries(*cells), model.predict_interval(*cells)
    assert abs(estimate.mean() / full[gaps].mean() - 1) < 0.02
    assert np.median(high - estimate) > 1.15 * np.median(estimate - low)
    for third in np.array_split(np.argsort(estimate), 3):
        assert 0.86 < coverage(full[gaps][third], low[third], high[third]) < 0.94
    draws = model.sample(table, 5)[:, gaps]
    assert draws.min() >= 0
    assert_allclose(np.quantile(draws, [0.05, 0.95]), np.quantile(full[gaps], [0.05, 0.95]), 0.06)


def test_intervals_narrow_on_a_plateau():
    table, gaps, full, truth = plant(LINKS["logistic"], (400, 60), 0.6, before=0.2)
    low, high = fit(table).predict_interval(*np.nonzero(gaps))
    assert 0.87 < coverage(full[gaps], low, high) < 0.93
    middle, plateau = np.abs(truth[gaps] - 0.5) < 0.2, np.abs(truth[gaps] - 0.5) > 0.499
    assert np.median((high - low)[middle]) > 3 * np.median((high - low)[plateau])


@pytest.mark.parametrize("kind", ["table", "ratings"])
def test_linear_data_gets_exactly_the_linear_answer(table, kind):
    data = table if kind == "table" else make_ratings(500, 100, 15_000, random_state=0)
    model = fit(data)
    assert not model.has_link_
    assert_array_equal(model.row_factors_, fit(data, link="identity").row_factors_)


@pytest.mark.parametrize("seed", range(4))
def test_values_over_many_decades_are_no_staircase(seed):
    rng = np.random.default_rng(seed)
    full = rng.lognormal(9, 2, (200, 1)) * np.cumprod(rng.normal(1.03, 0.03, (200, 10)), axis=1)
    gaps = rng.random(full.shape) < 0.1
    filled = subspan.complete(np.where(gaps, np.nan, full))
    assert np.quantile(np.abs(filled / full - 1)[gaps], 0.9) < 0.15


@pytest.mark.parametrize("seed", range(4))
def test_a_link_does_not_displace_an_exact_total(seed):
    rng = np.random.default_rng(seed)
    parts = np.exp(0.4 * (rng.standard_normal((1000, 5)) + rng.standard_normal((1000, 1))))
    full = np.column_stack([parts, parts.sum(axis=1)])
    gaps = rng.integers(12, size=(1000, 1)) == np.arange(6)
    errors = (subspan.complete(np.where(gaps, np.nan, full)) - full) / full.std(axis=0)
    assert np.sqrt(np.mean(errors[gaps] ** 2)) < 0.06


def test_a_curve_does_not_displace_a_better_linear_model_of_high_rank():
    full = load_digits().data
    table = np.where(np.random.default_rng(2).random(full.shape) < 0.2, np.nan, full)
    ours, linear = (rmse(full, fit(table, link=k).transform(table)) for k in ("auto", "identity"))
    assert ours < 1.02 * linear


def test_units_and_threads_do_not_change_a_linked_answer():
    table = plant(LINKS["logistic"], (200, 40), 0.6)[0]
    model = fit(table, n_jobs=1)
    assert model.has_link_
    assert_array_equal(fit(table, n_jobs=2).transform(table), model.transform(table))
    assert_allclose(1e6 * subspan.complete(table * 1e-6), model.transform(table), atol=0.01)


@pytest.mark.parametrize("name", LINKS)
def test_a_linked_model_survives_its_file(tmp_path, name):
    table = plant(LINKS[name], (300, 60), 0.6)[0]
    model = fit(table[:280])
    model.save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    assert loaded.has_link_
    assert_array_equal(loaded.sample(table, 1), model.sample(table, 1))
    assert_array_equal(loaded.predict_interval(0, range(60)), model.predict_interval(0, range(60)))


def test_an_empty_row_of_skewed_readings_gets_the_means_not_the_medians():
    table, _, full, _ = plant(np.exp, (800, 30), 0.6, after=0, before=0.2)
    table[0] = np.nan
    model = fit(table)
    assert_allclose(model.transform(table)[0], full.mean(axis=0), rtol=0.25)
    assert_allclose(model.predict_entries(0, range(30)), model.transform(table)[0])


def test_empty_rows_and_unseen_ids_get_finite_answers_through_a_link():
    table = plant(LINKS["logistic"], (300, 60), 0.4)[0]
    model = fit(Observations.from_triplets(*Observations(table).to_triplets()), scale="shared")
    cells = [999, 0, 999], [0, 999, 999]
    low, high = model.predict_interval(*cells)
    assert model.has_link_
    assert (high - low > 0.7).all()
    assert_allclose(model.predict_entries(*cells), 0.5, atol=0.3)
