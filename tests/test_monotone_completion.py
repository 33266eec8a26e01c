import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import spearmanr

from subspan import ALS, MonotoneCompletion, Observations, effective_rank, lipschitz_isotonic
from subspan.datasets import make_low_rank, make_ratings, make_sensor_table
from subspan.linalg.cells import Cells
from subspan.metrics import rank_correlation, rmse
from subspan.model_selection import evaluate
from subspan.solvers.monotone.iteration import Objective

one_step = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def saturated(n_rows=100, n_columns=80, *, noise=0.0, observed=0.4):
    """A table with gaps, and its truth: the logistic function of a matrix of rank 3."""
    index, truth = make_low_rank(n_rows, n_columns, rank=3, observed=observed, random_state=0)
    errors = noise * np.random.default_rng(1).standard_normal(truth.shape)
    return expit(3 * index) + errors, expit(3 * truth)


def hidden_error(model, table, truth):
    gaps = np.isnan(table)
    return rmse(truth[gaps], model.fit_transform(table)[gaps])


def dense_iterations(table, ranks, loss, step, lipschitz):
    """The paper's equations with full SVDs. It yields each ``Z``, and ``g(Z)`` where observed."""
    seen = ~np.isnan(table)
    y, density = table[seen], seen.mean()
    Z = np.nan_to_num(table) / density
    fitted, slopes = density * Z[seen], density
    for rank in ranks:
        factor = slopes / lipschitz if loss == "squared" else 1
        Z[seen] -= step / (density * lipschitz) * (fitted - y) * factor
        U, s, Vt = np.linalg.svd(Z, full_matrices=False)
        Z = U[:, :rank] * s[:rank] @ Vt[:rank]
        z, fitted = Z[seen], lipschitz_isotonic(Z[seen], y, lipschitz)
        h, link = 0.05 * z.std(), (np.sort(z), np.sort(fitted))
        slopes = (np.interp(z + h, *link) - np.interp(z - h, *link)) / (2 * h)
        yield Z.copy(), fitted


@pytest.mark.parametrize("loss", ["calibrated", "squared"])
@pytest.mark.parametrize(("shape", "tolerance"), [((60, 10), 1e-9), ((80, 100), 0.01)])
def test_iterations_match_the_equations(rng, loss, shape, tolerance):
    """The partial SVD is exact on the narrow table, and one sweep on the wide one."""
    table = saturated(*shape, observed=0.7)[0] - 0.5
    rows, columns = (side.astype(np.int32) for side in np.nonzero(~np.isnan(table)))
    objective = Objective(Cells(rows, columns, table[rows, columns], shape).by_row(), loss, 1.5)
    ranks = [2] * 5 + [3] * 10
    iterate = objective.with_link(*objective.spectrum(ranks[0], rng))
    for rank in ranks[1:]:
        iterate = next(objective.descend(iterate, 0.5, rank, rng))
    *_, (Z, fitted) = dense_iterations(table, ranks, loss, 0.5, 1.5)
    assert rmse(Z, iterate.left @ iterate.right.T) < tolerance * Z.std()
    assert rmse(fitted, iterate.residuals + table[rows, columns]) < tolerance * fitted.std()


@one_step
@pytest.mark.parametrize("step", [0.01, 100])
@pytest.mark.parametrize(("size", "tolerance"), [(80, 1e-6), (250, 1e-3)])
def test_one_iteration_is_an_svd_and_an_isotonic_fit(step, size, tolerance):
    """At the larger size the link is fitted to bins."""
    table = saturated(size, size)[0]
    mean, seen = np.nanmean(table), np.nonzero(~np.isnan(table))
    _, fitted = next(dense_iterations(table - mean, [3], "calibrated", 1, 1))
    model = MonotoneCompletion(3, step=step, max_iter=1, random_state=0).fit(table)
    assert_allclose(model.predict_entries(*seen), np.maximum(mean + fitted, 0), atol=tolerance)


@one_step
def test_one_iteration_chooses_its_rank():
    model = MonotoneCompletion(max_iter=1, random_state=0)
    assert 0.1 < hidden_error(model, *saturated()) < 0.15
    assert (model.rank_, model.n_iter_) == (3, 1)


@pytest.mark.parametrize(
    ("loss", "noise", "most"),
    [("calibrated", 0, 0.005), ("squared", 0, 0.015), ("calibrated", 0.1, 0.075),
     ("squared", 0.1, 0.075)],
)  # fmt: skip
def test_recovers_a_saturated_matrix_that_a_linear_model_cannot(loss, noise, most):
    problem = saturated(noise=noise)
    model = MonotoneCompletion(loss=loss, random_state=0)
    assert hidden_error(model, *problem) < most < hidden_error(ALS(random_state=0), *problem)
    assert model.rank_ == 3


def test_the_link_is_the_true_one_on_another_scale():
    table, truth = saturated(noise=0.01)
    model = MonotoneCompletion(random_state=0).fit(table)
    index = model.row_factors_ @ model.components_ + model.row_offsets_[:, None]
    index += model.mean_ + model.column_offsets_
    line = np.polyfit(index.ravel(), logit(truth).ravel(), 1, w=(truth * (1 - truth)).ravel())
    grid = np.linspace(*np.quantile(index, [0.01, 0.99]))
    assert_allclose(model.link_(grid), expit(np.polyval(line, grid)), atol=0.02)


def test_new_rows_go_through_the_link():
    table, truth = saturated(300, 60, noise=0.02)
    filled = MonotoneCompletion(random_state=0).fit(table[:200]).transform(table)
    errors = np.where(np.isnan(table), filled - truth, np.nan)
    old, new = (np.sqrt(np.nanmean(part**2)) for part in (errors[:200], errors[200:]))
    assert new < 1.25 * old < 0.03


def test_a_gross_outlier_among_ratings_counts_as_a_gap():
    rows, columns, values = make_ratings(100, 80, 3000, random_state=0).to_triplets()
    lists = (rows, columns, np.append(-9999, values[1:])), (rows[1:], columns[1:], values[1:])
    fits = (MonotoneCompletion(random_state=0).fit(Observations.from_triplets(*x)) for x in lists)
    assert_allclose(*(model.predict_entries(rows, columns) for model in fits), atol=1e-6)


def test_a_step_that_is_too_long_is_halved():
    model = MonotoneCompletion(3, step=1000, validation_fraction=0, random_state=0)
    assert hidden_error(model, *saturated(noise=0.1)) < 0.09


def test_mixed_units_are_standardised_by_column():
    table = make_sensor_table(300, 12, random_state=0).to_numpy()
    errors = evaluate(table, {"monotone": MonotoneCompletion(), "als": ALS()})["scaled_rmse"]
    assert errors["monotone"] < 1.3 * errors["als"] < 0.4


def test_a_constant_column_does_not_break_the_shared_link():
    table, truth = (np.column_stack([part, np.full(100, 1e4)]) for part in saturated(noise=0.01))
    assert hidden_error(MonotoneCompletion(random_state=0), table, truth) < 0.015


@pytest.mark.parametrize(
    "bad",
    [{"loss": "huber"}, {"step": 0}, {"lipschitz": np.inf}, {"validation_fraction": 1},
     {"validation_fraction": 0}],
)  # fmt: skip
def test_names_a_bad_parameter(table, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        MonotoneCompletion(**bad).fit(table)


@pytest.mark.parametrize("eps", [0.5, 0.1, 0.01, 1e-6])
def test_the_effective_rank_is_the_least_that_reaches_the_error(eps):
    matrix = saturated()[1]
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    k = effective_rank(1e200 * matrix, eps)
    within, beyond = (np.linalg.norm(matrix - U[:, :r] * s[:r] @ Vt[:r]) for r in (k, k - 1))
    assert within <= eps * np.linalg.norm(matrix) < beyond


def test_the_effective_rank_of_awkward_input():
    assert effective_rank(np.zeros((3, 2)), 0.1) == effective_rank(np.eye(3), 1) == 0
    for gappy in [[1, 2], [np.nan, 3]], np.ma.masked_equal([[1, 2], [0, 3]], 0):
        with pytest.raises(ValueError, match="row 1, column 0"):
            effective_rank(gappy, 0.1)
    with pytest.raises(ValueError, match="must be a matrix"):
        effective_rank([1, 2], 0.1)


def test_rank_correlation_is_that_of_spearman(rng):
    truth = rng.integers(5, size=200)
    estimate = (truth + rng.standard_normal(200)).round(1)
    estimate[:10] = np.nan
    expected = spearmanr(truth[10:], estimate[10:]).statistic
    assert_allclose(rank_correlation(truth, np.exp(estimate)), expected)
    assert rank_correlation(truth, np.ones(200)) == 0
