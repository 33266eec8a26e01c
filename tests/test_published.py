"""The published completion methods, against CVXPY, closed forms and their papers' equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import subspan
from subspan import (
    APGL,
    FPCA,
    SVT,
    GaussNewtonCompletion,
    IteratedSVD,
    LMaFit,
    NuclearNormCompletion,
    Observations,
    OptSpace,
    SoftImpute,
    VariationalCompletion,
    losses,
)
from subspan.datasets import make_low_rank, make_sampled_matrix
from subspan.metrics import rmse
from subspan.solvers.published import task

PENALISED = NuclearNormCompletion, SoftImpute, APGL, FPCA
FIXED_RANK = IteratedSVD, LMaFit, OptSpace, GaussNewtonCompletion


def matrix(model):
    shape = len(model.row_labels_), model.n_features_in_
    return model.predict_entries(*np.indices(shape).reshape(2, -1)).reshape(shape)


def relative_error(model, left, right):
    return np.linalg.norm(matrix(model) - left @ right.T) / np.linalg.norm(left)


def shrink(table, by):
    left, values, right = np.linalg.svd(table, full_matrices=False)
    return left * np.maximum(values - by, 0) @ right


@pytest.fixture(params=["dense", "sparse"])
def either_form(request, monkeypatch):
    """Small problems take the route of large sparse ones too."""
    if request.param == "sparse":
        monkeypatch.setattr(losses.EntrySampling, "is_dense", False)


@pytest.fixture(scope="module")
def small():
    """Uneven cells with repeats, far from centred, with a constant column and a gross outlier."""
    rng = np.random.default_rng(0)
    truth = 3 + rng.standard_normal((12, 2)) @ rng.standard_normal((2, 9))
    rows, columns = np.nonzero(rng.random((12, 9)) < np.linspace(0.4, 0.95, 9))
    rows, columns = np.append(rows, rows[:5]), np.append(columns, columns[:5])
    values = np.where(columns == 4, 2, truth[rows, columns] + rng.normal(0, 0.2, rows.size))
    values[30] = 90
    return rows, columns, values


def solve_by_cvxpy(cost, cells=None):
    import cvxpy

    x = cvxpy.Variable((12, 9))
    constraints = [] if cells is None else [x[cells[:2]] == cells[2]]
    least = cvxpy.Problem(cvxpy.Minimize(cost(cvxpy, x)), constraints).solve("CLARABEL")
    return least, x.value


@pytest.fixture(scope="module")
def optimum(small):
    rows, columns, values = small
    return solve_by_cvxpy(
        lambda cp, x: cp.sum_squares(x[rows, columns] - values) / 2 + 2 * cp.normNuc(x)
    )


@pytest.mark.parametrize("kind", PENALISED)
@pytest.mark.usefixtures("either_form")
def test_a_given_penalty_solves_the_published_problem(kind, small, optimum):
    model = kind(alpha=2, tol=1e-7, random_state=0).fit(Observations.from_triplets(*small))
    assert_allclose(model.history_["objective"].iloc[-1], optimum[0], rtol=1e-6)
    assert_allclose(matrix(model), optimum[1], atol=0.02)
    assert (model.alpha_, len(model.history_)) == (2, model.n_iter_)


@pytest.mark.parametrize("settings", [{"max_iter": 6}, {"n_components": 1}, {"tol": 0.05}], ids=str)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.usefixtures("either_form")
def test_the_gap_bounds_the_distance_from_the_optimum(settings, small, optimum):
    rows, columns, values = small
    model = NuclearNormCompletion(alpha=2, random_state=0, **settings)
    found = matrix(model.fit(Observations.from_triplets(*small)))
    objective = np.sum((found[rows, columns] - values) ** 2) / 2 + 2 * np.linalg.norm(found, "nuc")
    assert 0 < 1 - optimum[0] / objective <= model.duality_gap_ < 1


@pytest.mark.usefixtures("either_form")
def test_the_weighted_norm_agrees_with_cvxpy(small):
    rows, columns, values = small
    r, c = (0.5 + 0.5 * n / n.mean() for n in (np.bincount(rows), np.bincount(columns)))
    _, expected = solve_by_cvxpy(
        lambda cp, x: (
            cp.sum_squares(x[rows, columns] - values) / 2
            + 2 * cp.normNuc(cp.multiply(np.sqrt(np.outer(r, c)), x))
        )
    )
    model = NuclearNormCompletion(alpha=2, weighted=True, tol=1e-7, random_state=0)
    assert_allclose(matrix(model.fit(Observations.from_triplets(*small))), expected, atol=0.02)


@pytest.mark.usefixtures("either_form")
def test_the_constrained_problem_and_svt_agree_with_cvxpy(small):
    cells = tuple(part[:-5] for part in (*small[:2], small[2].clip(max=8)))
    data = Observations.from_triplets(*cells)
    least, _ = solve_by_cvxpy(lambda cp, x: cp.normNuc(x), cells)
    model = NuclearNormCompletion(alpha=0, tol=1e-4, random_state=0).fit(data)
    assert_allclose(np.linalg.norm(matrix(model), "nuc"), least, rtol=1e-4)
    assert_allclose(model.predict_entries(*cells[:2]), cells[2], atol=2e-3)
    _, expected = solve_by_cvxpy(lambda cp, x: 9 * cp.normNuc(x) + cp.sum_squares(x) / 2, cells)
    assert_allclose(matrix(SVT(tau=9, tol=1e-6, random_state=0).fit(data)), expected, atol=2e-3)


def test_the_least_nuclear_norm_is_not_the_least_rank():
    table = [[1, 2], [2, np.nan]]
    least_norm = NuclearNormCompletion(alpha=0, tol=1e-9).fit_transform(table)
    least_rank = LMaFit(1, standardize=False, tol=1e-9, random_state=0).fit_transform(table)
    assert_allclose([least_norm[1, 1], least_rank[1, 1]], [1, 4], atol=1e-3)


def test_convex_solvers_agree_on_a_large_sparse_problem():
    data = make_sampled_matrix(400, 300, 12_000, rank=3, noise=0.3, random_state=0)[0]
    models = [kind(alpha=4, tol=1e-5, random_state=0) for kind in PENALISED]
    first, *others = (matrix(model.fit(data)) for model in models)
    for other in others:
        assert rmse(first, other) < 1e-3


@pytest.mark.parametrize("svd", ["warm", "frsvt"])
def test_a_full_table_gives_the_closed_forms(svd):
    table = make_low_rank(150, 120, rank=4, noise=0.1, random_state=0)[0]
    soft = SoftImpute(alpha=5, svd=svd, tol=1e-10, random_state=0).fit(table)
    assert_allclose(matrix(soft), shrink(table, 5), atol=1e-6)
    left, values, right = np.linalg.svd(table)
    hard = IteratedSVD(4, svd=svd, standardize=False, random_state=0).fit(table)
    assert_allclose(matrix(hard), left[:, :4] * values[:4] @ right[:4], atol=1e-6)
    assert not matrix(SoftImpute(alpha=1.001 * values[0]).fit(table)).any()


def test_the_iterated_svd_and_svt_take_their_published_steps(table):
    seen, values = ~np.isnan(table), np.nan_to_num(table)
    hard, step = 0 * values, 1.2 / seen.mean()
    dual = np.ceil(200 / (step * np.linalg.norm(values, 2))) * step * values
    for _ in range(4):
        left, spectrum, right = np.linalg.svd(np.where(seen, values, hard))
        hard, soft = left[:, :3] * spectrum[:3] @ right[:3], shrink(dual, 200)
        dual = dual + step * seen * (values - soft)
    for model, expected in (IteratedSVD(3, standardize=False), hard), (SVT(tau=200), soft):
        with pytest.warns(ConvergenceWarning):
            assert_allclose(matrix(model.set_params(max_iter=4).fit(table)), expected, atol=1e-9)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", [*FIXED_RANK, VariationalCompletion])
def test_each_method_recovers_a_sparse_planted_matrix(kind, standardize):
    data, left, right = make_sampled_matrix(200, 180, 6500, rank=2, random_state=0)
    model = kind(2, standardize=standardize, tol=1e-7, random_state=0).fit(data)
    assert relative_error(model, left, right) < 1e-6


def test_the_convex_methods_recover_a_sparse_planted_matrix():
    data, left, right = make_sampled_matrix(200, 180, 6500, rank=2, random_state=0)
    for model in NuclearNormCompletion(alpha=0, tol=1e-6), APGL(alpha=1e-5):
        assert relative_error(model.set_params(random_state=0).fit(data), left, right) < 1e-5
    assert relative_error(SVT(random_state=0).fit(data), left, right) < 2e-3


@pytest.mark.parametrize("kind", FIXED_RANK[:3])
def test_a_fixed_rank_fit_descends_to_a_stationary_point(kind, table):
    model = kind(3, standardize=False, tol=1e-11, random_state=0).fit(table)
    residuals = np.nan_to_num(table - matrix(model))
    left, _, right = np.linalg.svd(matrix(model))
    assert (
        max(np.abs(residuals @ right[:3].T).max(), np.abs(left[:, :3].T @ residuals).max()) < 5e-3
    )
    assert (np.diff(model.history_["objective"]) <= 1e-10).all()


@pytest.mark.parametrize("rank", [5, None])
def test_gauss_newton_recovers_an_ill_conditioned_matrix_from_few_cells(rank):
    data, left, right = make_sampled_matrix(
        1000, 1000, int(2.5 * 5 * 1995), rank=5, condition=1000, random_state=1
    )
    model = GaussNewtonCompletion(rank, tol=1e-8, random_state=0).fit(data)
    assert relative_error(model, left, right) < 1e-6


def test_lmafit_grows_to_the_rank():
    data, left, right = make_sampled_matrix(100, 80, 4000, rank=4, condition=5, random_state=0)
    model = LMaFit(grow=True, standardize=False, random_state=0).fit(data)
    assert model.n_components_ == 4
    assert relative_error(model, left, right) < 1e-3


def test_variational_bayes_matches_a_transcription_of_its_updates():
    table = make_low_rank(60, 50, rank=3, noise=0.3, observed=0.5, random_state=0)[0]
    seen, y = 1.0 * ~np.isnan(table), np.nan_to_num(table)
    left, values, right = np.linalg.svd(y / seen.mean())
    a, b = left[:, :3] * values[:3] ** 0.5, right[:3].T * values[:3] ** 0.5
    bb, gamma, beta = np.einsum("jk,jl->jkl", b, b), np.ones(3), 1.0

    def update(mask, data, other, moments):
        spread = np.linalg.inv(beta * np.tensordot(mask, moments, 1) + np.diag(gamma))
        means = beta * np.matvec(spread, data @ other)
        return means, spread + np.einsum("ik,il->ikl", means, means)

    for _ in range(300):
        a, aa = update(seen, y, b, bb)
        b, bb = update(seen.T, y.T, a, aa)
        gamma = 110 / np.diag(aa.sum(0) + bb.sum(0))
        squares = y**2 - 2 * y * (a @ b.T) + np.einsum("ikl,jkl->ij", aa, bb)
        beta = seen.sum() / np.sum(seen * squares)
    model = VariationalCompletion(10, standardize=False, tol=1e-7, random_state=0).fit(table)
    assert model.n_components_ == 3
    assert rmse(a @ b.T, matrix(model)) < 5e-3
    assert_allclose(2 * model.history_["objective"].iloc[-1] / seen.sum(), 1 / beta, rtol=0.01)


@pytest.mark.parametrize("strength", [10, 30])
def test_variational_bayes_keeps_weak_components_beside_a_strong_one(strength, rng):
    truth = (rng.standard_normal((60, 3)) * [strength, 1, 1]) @ rng.standard_normal((3, 15))
    table = np.where(rng.random((60, 15)) < 0.6, rng.normal(truth, 0.1), np.nan)
    model = VariationalCompletion(random_state=0).fit(table)
    assert model.n_components_ == 3
    assert rmse(truth, matrix(model)) < 0.3


def test_debiasing_removes_most_of_the_error_of_shrinkage(planted):
    table, truth = planted
    shrunk, debiased = (
        rmse(truth, matrix(NuclearNormCompletion(alpha=3, debias=flag).fit(table)))
        for flag in (False, True)
    )
    assert debiased < 0.6 * shrunk


def test_a_path_gives_the_separate_fits_in_fewer_iterations(table):
    model, alphas = SoftImpute(tol=1e-6, random_state=0), [2, 100, 8, 2.2]
    path = model.path(table, alphas)
    separate = [SoftImpute(alpha=alpha, tol=1e-6).fit(table) for alpha in alphas]
    for warm, cold in zip(path, separate, strict=True):
        assert_allclose(matrix(warm), matrix(cold), atol=1e-3)
    assert path[0].n_iter_ < separate[0].n_iter_
    assert model.alpha is None


def test_the_chosen_penalty_repeats_the_default_fit(table):
    chosen = NuclearNormCompletion(tol=1e-6, random_state=0).fit(table)
    again = APGL(alpha=chosen.alpha_, standardize=True, tol=1e-6, random_state=0).fit(table)
    assert_allclose(matrix(again), matrix(chosen), atol=2e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_new_row_is_solved_under_the_same_penalty(weighted, table):
    model = NuclearNormCompletion(alpha=2, weighted=weighted, tol=1e-9).fit(table)
    assert_allclose(model.transform(table + 1e-12), model.transform(table), atol=1e-4)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.usefixtures("either_form")
def test_the_unmodified_problem_follows_the_units(unit, table):
    for kind in NuclearNormCompletion, SVT, VariationalCompletion, *FIXED_RANK:
        fits = []
        for factor in 1, unit:
            given = {"alpha": 2 * factor} if kind is NuclearNormCompletion else {}
            model = kind(3, standardize=False, random_state=0, **given).fit(factor * table[:50])
            fits.append(model.transform(factor * table) / factor)
        assert_allclose(*fits, atol=0.02, err_msg=kind.__name__)


def test_a_model_file_keeps_the_certificate_but_not_the_history(table, tmp_path):
    model = APGL(alpha=2).fit(table)
    model.save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    assert_array_equal([loaded.alpha_, loaded.duality_gap_], [2, model.duality_gap_])
    with pytest.raises(AttributeError, match="does not keep the history"):
        _ = loaded.history_


def test_a_penalty_too_small_for_sparse_factors_is_refused(monkeypatch):
    monkeypatch.setattr(task.Task, "rank_limit", 6)
    data = make_sampled_matrix(200, 180, 6500, rank=2, noise=1, random_state=0)[0]
    with pytest.raises(ValueError, match="alpha=1 needs a rank above 6"):
        NuclearNormCompletion(alpha=1, random_state=0).fit(data)
    assert NuclearNormCompletion(6, alpha=1, random_state=0).fit(data).duality_gap_ > 0.1


@pytest.mark.parametrize("kind", [GaussNewtonCompletion, VariationalCompletion])
def test_covariances_that_cannot_fit_in_memory_are_refused(kind):
    lines = np.arange(20_000)
    data = Observations.from_triplets(lines, lines, np.sin(lines))
    with pytest.raises(ValueError, match=r"n_components=500 this method needs 80\.0 GB"):
        kind(500, standardize=False).fit(data)


@pytest.mark.parametrize(
    ("kind", "bad"),
    [(SoftImpute, {"alpha": 0}), (NuclearNormCompletion, {"alpha": -1}), (APGL, {"svd": "full"}),
     (SVT, {"tau": 0}), (FPCA, {"step": -1}), (LMaFit, {"grow": "no"}),
     (OptSpace, {"standardize": "yes"})],
)  # fmt: skip
def test_names_a_bad_parameter(kind, bad, table):
    with pytest.raises(ValueError, match=next(iter(bad))):
        kind(**bad).fit(table)
