"""What the default model adds to the common contract, against planted truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from subspan import ALS, LowRankImputer, Observations
from subspan.datasets import make_low_rank, make_ratings
from subspan.metrics import coverage, rmse
from subspan.model_selection import split_cells


def fit(data):
    return LowRankImputer(random_state=0).fit(data)


def hide(table, share, seed=1):
    gaps = np.random.default_rng(seed).random(table.shape) < share
    return np.where(gaps, np.nan, table), gaps


def test_comes_close_to_the_best_possible_estimate(rng):
    loadings = rng.standard_normal((4, 12))
    covariance = loadings.T @ loadings + np.diag(rng.uniform(0.1, 2, 12))
    full = rng.multivariate_normal(np.zeros(12), covariance, 2000)
    table, gaps = hide(full, 0.3)
    oracle = full.copy()
    for row, gap in zip(oracle, gaps, strict=True):
        weights = np.linalg.solve(covariance[~gap][:, ~gap], row[~gap])
        row[gap] = covariance[gap][:, ~gap] @ weights
    assert rmse(full, fit(table).transform(table)) < 1.015 * rmse(full, oracle)


def test_finds_that_one_column_is_the_total_of_the_others(rng):
    parts = rng.standard_normal((1500, 8)) + rng.standard_normal((1500, 1))
    full = np.column_stack([parts, parts.sum(axis=1)])
    table, gaps = hide(full, 0.1)
    errors = fit(table[:1000]).transform(table) - full
    determined = gaps & (gaps.sum(axis=1, keepdims=True) == 1)
    for rows in np.s_[:1000], np.s_[1000:]:
        assert np.sqrt(np.mean(errors[rows][determined[rows]] ** 2)) < 0.25


@pytest.mark.filterwarnings("ignore:.*Early stopping criterion")
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
def test_is_no_worse_than_scikit_learn_on_real_tables(load):
    full = load().data[:600]
    full = full[:, (full != 0).mean(axis=0) > 0.1]
    full = (full - full.mean(axis=0)) / full.std(axis=0)
    table, _ = hide(full, 0.2)
    peers = IterativeImputer(max_iter=5), KNNImputer(weights="distance")
    best = min(rmse(full, peer.fit_transform(table)) for peer in peers)
    assert rmse(full, fit(table).transform(table)) < 1.02 * best


def test_learns_the_noise_of_rows_and_columns(rng):
    rows, columns = rng.lognormal(0, 0.6, 400), rng.lognormal(-1.5, 0.5, 60)
    table, truth = make_low_rank(
        400, 60, rank=3, noise=np.outer(rows, columns), observed=0.7, random_state=0
    )
    model, gaps = fit(table), np.isnan(table)
    assert np.corrcoef(np.log(model.row_noise_), np.log(rows))[0, 1] > 0.95
    assert np.corrcoef(np.log(model.noise_variance_), np.log(columns))[0, 1] > 0.95
    equal = ALS(3, alpha=1, random_state=0).fit_transform(table)
    assert rmse(truth[gaps], model.transform(table)[gaps]) < 0.8 * rmse(truth[gaps], equal[gaps])


def test_reads_taste_from_which_cells_are_observed(rng):
    """Each person mostly rates one genre and likes it; few noisy ratings hardly show which."""
    fan, genre = rng.choice([-1, 1], 3000), rng.choice([-1, 1], 100)
    liking = np.outer(fan, genre)
    seen = rng.random(liking.shape) < np.where(liking > 0, 0.2, 0.02)
    ratings = liking + 2.5 * rng.standard_normal(liking.shape)
    data = Observations.from_triplets(*np.nonzero(seen), ratings[seen], shape=seen.shape)
    ours, blind = (
        rmse(liking[~seen], model.predict_entries(*np.nonzero(~seen)))
        for model in (fit(data), ALS(random_state=0).fit(data))
    )
    assert ours < 0.6 * blind


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("design", ["skipped section", "five forms"])
def test_blocks_of_columns_that_some_rows_lack(design, seed):
    rng, m = np.random.default_rng(seed), 10 if design == "skipped section" else 30
    full = make_low_rank(900, m, rank=2, noise=0.5, random_state=seed + 10)[0]
    if design == "skipped section":
        gaps = np.outer(rng.random(900) < 0.3, np.arange(m) >= 3)
    else:
        gaps = (np.arange(m) // 6 - rng.integers(5, size=(900, 1))) % 5 >= 2
    table = np.where(gaps, np.nan, full)
    model, told = fit(table), ALS(2, random_state=0).fit_transform(table)
    assert rmse(full[gaps], model.transform(table)[gaps]) < 1.08 * rmse(full[gaps], told[gaps])
    assert 0.85 < coverage(full[gaps], *model.predict_interval(*np.nonzero(gaps))) < 0.95


def test_long_outages_are_filled_as_well_as_the_true_model_would(rng):
    truth = make_low_rank(3000, 24, rank=3, random_state=0)[1]
    full = truth + 0.3 * rng.standard_normal(truth.shape)
    gaps = np.repeat(rng.random((30, 24)) < rng.uniform(0, 0.7, (30, 1)), 100, axis=0)
    table = np.where(gaps, np.nan, full)
    model, told = fit(table), ALS(3, random_state=0).fit_transform(table)
    assert rmse(full[gaps], model.transform(table)[gaps]) < 1.01 * rmse(full[gaps], told[gaps])
    assert 0.88 < coverage(full[gaps], *model.predict_interval(*np.nonzero(gaps))) < 0.92


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("freedom", [3, 1000])
def test_intervals_cover_light_and_heavy_tails(rng, level, freedom):
    truth = make_low_rank(800, 40, rank=3, random_state=0)[1]
    full = truth + 0.3 * rng.standard_t(freedom, truth.shape)
    table, gaps = hide(full, 0.4)
    covered = coverage(full[gaps], *fit(table).predict_interval(*np.nonzero(gaps), level))
    assert abs(covered - level) < 0.06 * np.sqrt(level * (1 - level))


def test_intervals_cover_light_and_busy_raters_alike():
    train, test = split_cells(make_ratings(2000, 300, 80_000, random_state=0))
    rows, columns, values = test.to_triplets()
    low, high = fit(train).predict_interval(rows, columns)
    counts = np.bincount(train.rows, minlength=2000)[rows]
    for third in np.array_split(np.argsort(counts), 3):
        assert 0.87 < coverage(values[third], low[third], high[third]) < 0.93
    assert low.min() >= 1
    assert high.max() <= 5


def test_intervals_cover_new_and_empty_rows():
    full = make_low_rank(1200, 20, rank=3, noise=0.2, random_state=0)[0]
    table, gaps = hide(full, 0.4)
    model = fit(table[:600])
    bounds = model.fold_in(table[600:]).predict_interval(*np.nonzero(gaps[600:]))
    assert 0.87 < coverage(full[600:][gaps[600:]], *bounds) < 0.93
    low, high = model.fold_in(np.full((1, 20), np.nan)).predict_interval(0, range(20))
    assert 0.85 < coverage(full, *np.broadcast_arrays(low, high, full)[:2]) < 0.95
    assert (high - low).mean() > 3 * np.mean(bounds[1] - bounds[0])


def test_unseen_ids_get_wider_intervals(table):
    model = fit(Observations.from_triplets(*Observations(table).to_triplets()))
    low, high = model.predict_interval([0, 999, 0, 999], [0, 0, 999, 999])
    assert ((high - low)[1:] > 2 * (high - low)[0]).all()


def test_the_expected_error_is_the_error_in_the_gaps():
    units = np.geomspace(0.01, 100, 12)
    full = make_low_rank(2000, 12, rank=2, noise=np.linspace(0.3, 0.8, 12), random_state=0)[0]
    table, gaps = hide(full * units, 0.2)
    model = fit(table)
    errors = np.sqrt(np.square(model.transform(table) - full * units).sum(0) / gaps.sum(0))
    assert_allclose(model.expected_error_, errors, rtol=0.25)


def test_draws_differ_only_in_the_gaps_and_centre_on_the_estimate(table):
    model, gaps = fit(table), np.isnan(table)
    draws = model.sample(table, 200)
    assert (draws[:, ~gaps] == table[~gaps]).all()
    assert rmse(draws.mean(axis=0)[gaps], model.transform(table)[gaps]) < 0.02
    low, high = model.predict_interval(*np.nonzero(gaps))
    assert_allclose(np.mean((low <= draws[:, gaps]) & (draws[:, gaps] <= high)), 0.9, atol=0.04)
    assert_array_equal(model.sample(table, 2), draws[:2])


def test_rubins_rules_give_honest_errors_for_a_slope():
    covariance, scores = 0.5 + 0.5 * np.eye(5), []
    for seed in range(60):
        full = np.random.default_rng(seed).multivariate_normal(np.zeros(5), covariance, 200)
        table, _ = hide(full, 0.35, seed + 100)
        draws = LowRankImputer(tol=1e-3, random_state=0).fit(table).sample(table, 10)
        fits = [np.polyfit(draw[:, 0], draw[:, 1], 1, cov=True) for draw in draws]
        slopes, within = np.array([(line[0], errors[0, 0]) for line, errors in fits]).T
        scores.append((slopes.mean() - 0.5) / np.sqrt(within.mean() + 1.1 * slopes.var(ddof=1)))
    assert abs(np.mean(scores)) < 0.5
    assert 0.75 < np.std(scores) < 1.3


@pytest.mark.parametrize("level", [0, 1, 90])
def test_a_level_outside_0_to_1_is_refused(table, level):
    with pytest.raises(ValueError, match=r"such as 0\.9 for 90%"):
        fit(table).predict_interval([0], [0], level)
