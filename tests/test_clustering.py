"""Subspace clustering: its parts against their equations, and the whole against planted truth."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from examples import motion_segmentation
from subspan import ActiveSubspaceClustering, Observations, SubspaceClustering
from subspan.datasets import make_union
from subspan.linalg.threads import Threads
from subspan.metrics import mislabelled, subspace_error
from subspan.solvers.union import affinities, solution
from subspan.solvers.union.affinities import SelfExpression
from subspan.solvers.union.graphs import Neighbours
from subspan.solvers.union.laplacian import lowest_eigenpairs
from subspan.solvers.union.mixture import Settings, log_likelihoods, refine
from subspan.solvers.union.repairs import repaired
from subspan.solvers.union.rows import as_rows
from subspan.solvers.union.subspace import Rules, Subspace


def fit(X, n_clusters=None, **parameters):
    return SubspaceClustering(n_clusters, **{"random_state": 0, "n_jobs": 1} | parameters).fit(X)


def rows_of(X):
    return as_rows(Observations(X).cells)


def settings(n_clusters):
    return Settings(n_clusters, Rules(None, 1e-10), 1e-3, 30, np.random.default_rng(0), Threads())


@pytest.fixture(scope="module")
def union():
    return make_union(
        [50, 40, 60], 20, dimension=[2, 3, 4], noise=0.02, observed=0.8, random_state=0
    )


@pytest.fixture(scope="module")
def model(union):
    return fit(union[0])


def test_mislabelled_is_the_best_over_all_matchings(rng):
    truth, estimate = rng.integers(4, size=(2, 30))
    best = min(np.mean(np.take(p, estimate) != truth) for p in itertools.permutations(range(4)))
    assert mislabelled(truth, estimate) == pytest.approx(best)
    assert mislabelled(["x", "x", "y", "z"], [5, 5, 5, 5]) == 0.5
    with pytest.raises(ValueError, match="shapes"):
        mislabelled([1, 2], [1])


@pytest.mark.parametrize("observed", [1, 0.6])
def test_likelihood_matches_its_equation(observed, rng):
    X = make_union([8], 9, dimension=2, noise=0.3, observed=observed, random_state=0)[0]
    subspaces = [
        Subspace(np.linalg.qr(rng.normal(size=(9, d)))[0], 50 * rng.random(d)) for d in (1, 3)
    ]
    rows, sizes = rows_of(X), np.array([1, 3])
    found = log_likelihoods(rows, rows.distances(subspaces, Threads()), sizes)
    for (i, k), value in np.ndenumerate(found):
        seen = ~np.isnan(X[i])
        x, A = X[i, seen], subspaces[k].loadings[seen]
        C = np.eye(x.size) + A @ A.T
        energy = x @ np.linalg.solve(C, x)
        expected = np.log(sizes[k] / 4) - np.linalg.slogdet(C)[1] / 2 - x.size / 2 * np.log(energy)
        assert value == pytest.approx(expected)


def test_self_expression_is_ridge_regression(rng):
    X = rng.normal(size=(12, 5))
    coefficients = np.linalg.solve(X @ X.T + 2 * np.eye(12), X @ X.T)
    cosines = np.abs(coefficients) / np.sqrt(np.outer(*[coefficients.diagonal()] * 2))
    found = SelfExpression.of(rows_of(X), None, rng).neighbours(2)
    assert_array_equal(found.positions, np.argsort(-cosines)[:, 1:])
    assert_allclose(found.similarities, np.sort(cosines)[:, -2::-1], atol=1e-5)


def test_neighbours_in_a_long_list_are_the_nearest(rng):
    points = rng.normal(size=(203, 6))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    cosines = np.abs(points @ points.T)
    assert_array_equal(Neighbours.of(points, 5).positions, np.argsort(-cosines)[:, 1:6])


@pytest.mark.parametrize(("pieces", "count"), [(1, 4), (7, 12), (20, 5)])
def test_eigenpairs_match_a_dense_solver_even_for_a_graph_in_pieces(pieces, count, rng):
    parts = [
        Neighbours.of(rng.normal(size=(240 // pieces, 3)), 6).graph(6, 4) for _ in range(pieces)
    ]
    graph = sparse.csr_array(sparse.block_diag(parts))
    laplacian = sparse.csgraph.laplacian(graph.toarray(), normed=True)
    values, vectors = lowest_eigenpairs(graph, count, rng)
    assert_allclose(values, np.linalg.eigvalsh(laplacian)[:count], rtol=0.01, atol=1e-5)
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-6)
    assert_allclose(laplacian @ vectors, vectors * values, atol=3e-3)


def test_finds_the_clusters_their_dimensions_and_their_bases(model, union):
    _, truth, labels = union
    assert mislabelled(labels, model.labels_) == 0
    assert list(dict.fromkeys(model.labels_)) == [0, 1, 2]
    assert model.margins_.min() > 0.3
    for k, basis in enumerate(model.components_):
        own = truth[model.labels_ == k]
        assert len(basis) == model.dimensions_[k] == np.linalg.matrix_rank(own)
        assert_allclose(basis @ basis.T, np.eye(len(basis)), atol=1e-12)
        assert subspace_error(np.linalg.svd(own)[2][: len(basis)], basis) < 0.02


def test_completes_a_matrix_of_full_rank():
    X, truth, _ = make_union([80] * 6, 18, dimension=3, observed=0.7, random_state=0)
    assert np.linalg.matrix_rank(truth) == 18
    model, gaps = fit(X), np.isnan(X)
    filled = model.transform(X)
    assert_allclose(filled, truth, atol=1e-5)
    assert_array_equal(filled[~gaps], X[~gaps])
    assert_allclose(model.predict_entries(*gaps.nonzero()), filled[gaps])


def test_noise_and_gaps_together_add_no_dimensions():
    X, truth, _ = make_union([150] * 2, 12, dimension=2, noise=0.1, observed=0.8, random_state=0)
    model, told = fit(X, 2), fit(X, 2, n_components=2)
    assert model.dimensions_.tolist() == [2, 2]
    found, best = (np.linalg.norm(each.transform(X) - truth) for each in (model, told))
    assert found < 1.02 * best


def test_fills_keep_to_the_bounds_of_the_data():
    X = make_union([50] * 2, 10, dimension=2, observed=0.8, random_state=0)[0]
    ratings = np.clip(np.round(3 + 2 * X), 1, 5)
    filled = fit(ratings, 2).transform(ratings)
    assert (filled.min(), filled.max()) == (1, 5)
    assert fit(np.abs(X), 2).predict_entries(*np.isnan(X).nonzero()).min() >= 0


def test_places_and_fills_new_rows(union):
    X, truth, labels = union
    model = fit(X[:120], 3)
    assert mislabelled(labels, np.append(model.labels_, model.predict(X[120:]))) == 0
    assert np.abs(model.transform(X[120:]) - truth[120:]).max() < 0.15
    assert_array_equal(model.predict(X[:1] * -1e6), model.labels_[:1])


@pytest.mark.parametrize(("dimension", "noise"), [(1, 0.1), (4, 0), (4, 0.2)])
def test_leaves_one_subspace_whole(dimension, noise):
    X = make_union([120], 12, dimension=dimension, noise=noise, random_state=0)[0]
    assert fit(X).dimensions_.tolist() == [dimension]


def test_the_ensemble_succeeds_where_single_runs_stick():
    X, _, labels = make_union([30] * 6, 20, dimension=3, noise=0.001, random_state=0)
    runs = (fit(X, 6, n_components=3, method="k-subspaces", random_state=seed) for seed in range(3))
    errors = [mislabelled(labels, run.labels_) for run in runs]
    assert min(errors) < 0.02 < 0.1 < max(errors)
    assert mislabelled(labels, fit(X, 6, n_components=3, method="ensemble").labels_) < 0.02


def test_mends_one_subspace_in_two_clusters_and_two_in_one():
    X, _, labels = make_union([60] * 3, 20, dimension=3, noise=0.01, random_state=0)
    rows, wrong = rows_of(X), np.where(labels == 0, np.arange(180) % 2, 2)
    stuck = refine(rows, wrong, settings(3))
    assert mislabelled(labels, stuck.labels) > 0.3
    graph = SelfExpression.of(rows, None, np.random.default_rng(0)).neighbours(1).graph(12, 4)
    mended = repaired(rows, stuck, graph, settings(3))
    assert mislabelled(labels, mended.labels) == 0


def test_a_large_curved_cluster_is_not_halved_at_the_cost_of_small_ones(rng):
    places = rng.uniform(0, 1, (2, 200))
    places[0] += places[0] > 0.5  # Two patches, as a background that an object divides.
    flat = np.column_stack([np.ones(200), *places, 0.1 * places[0] ** 3, 0.1 * places[1] ** 3])
    parts = [flat @ rng.normal(size=(5, 20))]
    for _ in range(2):
        parts.append(parts[0][0] + rng.normal(0, 0.1, (25, 3)) @ rng.normal(size=(3, 20)))
    X = np.vstack(parts) + rng.normal(0, 0.003, (250, 20))
    assert mislabelled(np.repeat([0, 1, 2], [200, 25, 25]), fit(X, 3).labels_) < 0.03


def test_wide_rows_are_searched_on_their_leading_directions(monkeypatch):
    monkeypatch.setattr(affinities, "_MOST_DIRECTIONS", 20)
    X, truth, labels = make_union([40] * 3, 60, dimension=[2, 3, 4], noise=0.1, random_state=0)
    model = fit(X)
    assert mislabelled(labels, model.labels_) == 0
    for k, basis in enumerate(model.components_):
        assert_allclose(
            truth[model.labels_ == k] @ basis.T @ basis, truth[model.labels_ == k], atol=0.3
        )


def test_finds_a_cluster_that_the_sample_missed(monkeypatch):
    monkeypatch.setattr(solution, "SEARCHED_ROWS", 100)
    X, _, labels = make_union([1500, 1500, 30], 20, dimension=2, noise=0.01, random_state=0)
    assert mislabelled(labels, fit(X).labels_) == 0


def test_the_answer_ignores_units_threads_and_container(model, union):
    X, units = union[0], np.geomspace(1e-6, 1e6, 20)
    seen = np.nonzero(~np.isnan(X))
    filled = model.transform(X)
    for other, scale in (
        (X * units, units),
        (sparse.coo_array((X[seen], seen)), 1),
        (pd.DataFrame(X), 1),
    ):
        refit = fit(other, n_jobs=2)
        assert_array_equal(refit.labels_, model.labels_)
        assert_allclose(refit.transform(other) / scale, filled, atol=1e-6)


def test_awkward_rows_and_columns_leave_the_rest_alone(union):
    X, truth, labels = union
    X = np.column_stack([X, np.full(150, 7.0), np.full(150, np.nan)])
    X[0], X[1, :20], X[2, 3], X[3, 20] = np.nan, 0, -9999, np.nan
    model = fit(np.vstack([X, X[10:14].repeat(15, axis=0)]))
    assert model.labels_[:2].tolist() == [-1, -1]
    assert sorted(model.dimensions_) == [2, 3, 4]
    assert mislabelled(labels[3:], model.labels_[3:150]) == 0
    filled = model.transform(X)
    assert_allclose(
        filled[0, :3], np.nanmean(np.vstack([X, X[10:14].repeat(15, axis=0)])[:, :3], 0)
    )
    assert (filled[:, 20] == 7).all()
    assert np.isnan(filled[:, 21]).all()
    assert np.abs(filled[3:, :20] - truth[3:]).max() < 0.2


def test_a_far_origin_is_moved(union):
    X, truth, labels = union
    model = fit(X + 1e9, 3)
    assert mislabelled(labels, model.labels_) == 0
    assert_allclose(model.origin_ - 1e9, np.nanmean(X, axis=0), atol=1e-5)
    assert np.abs(model.transform(X + 1e9) - 1e9 - truth).max() < 0.3


def test_shared_zeros_are_not_taken_for_a_subspace():
    from sklearn.datasets import load_digits

    X, digits = load_digits(n_class=4, return_X_y=True)
    model = fit(X[:300], 4)
    assert model.dimensions_.max() < 20
    assert mislabelled(digits[:300], model.labels_) < 0.1


def test_goes_by_labels(union):
    frame = pd.DataFrame(union[0]).add_prefix("c").rename(index="r{}".format)
    model = fit(frame, 3)
    listed = frame.iloc[:5, ::-1].assign(other=1.0).stack().dropna()
    triplets = Observations.from_triplets(*map(listed.index.get_level_values, (0, 1)), listed)
    assert_array_equal(model.predict(triplets), model.labels_[:5])
    assert model.predict_entries("r4", "c2") == pytest.approx(union[1][4, 2], abs=0.1)
    with pytest.raises(ValueError, match="another order"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="no row 'x'"):
        model.predict_entries("x", "c2")


@pytest.mark.parametrize("shape", [(2, 2), (3, 5), (7, 1), (11, 3)])
@pytest.mark.parametrize("n_clusters", [None, 2])
def test_tiny_tables(shape, n_clusters, rng):
    X = rng.normal(size=shape)
    X[0, 0] = np.nan if X.size > 14 else X[0, 0]
    model = fit(X, n_clusters)
    assert set(model.labels_) == set(range(n_clusters or model.n_clusters_))
    assert np.isfinite(model.transform(X)).all()


@pytest.mark.parametrize(
    ("X", "parameters", "message"),
    [
        (np.eye(4), {"n_clusters": 5}, "above the 4 distinct rows"),
        (np.eye(4), {"n_clusters": 0}, "n_clusters must be"),
        (np.eye(4), {"n_components": 4}, "below the 4 columns"),
        (np.eye(4), {"method": "other"}, "method must be"),
        (np.eye(4), {"method": "k-subspaces"}, "needs both"),
        (np.ones((4, 3)), {}, "nothing to cluster"),
        (np.full((4, 3), np.nan), {}, "nothing to cluster"),
        ([[1, 2], [3, np.inf]], {}, "row 1, column 1"),
        (Observations(np.eye(4), np.ones((4, 4))), {}, "weights"),
        (np.arange(40_000.0).reshape(-1, 2), {"n_clusters": 10_000}, "GB"),
    ],
)
def test_says_what_is_wrong(X, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(X, **parameters)


def test_warns_when_rounds_run_out(union):
    with pytest.warns(ConvergenceWarning):
        assert not fit(union[0], 3, max_iter=1).converged_
    with pytest.raises(NotFittedError):
        SubspaceClustering().predict(union[0])


def test_passes_the_checks_of_scikit_learn():
    """The subclass runs all the code of its parent but for one line of ``fit``."""
    estimator = ActiveSubspaceClustering(2, method="self-expression", random_state=0, n_jobs=1)
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_the_example(tmp_path):
    errors = motion_segmentation.main(["-o", str(tmp_path / "plot.png")])
    k_means, subspaces, noisy, asked = errors.values()
    assert subspaces == 0
    assert k_means > 0.3
    assert asked < noisy / 2


def test_counts_real_clusters_that_no_gap_in_the_eigenvalues_marks():
    X, labels = load_digits(return_X_y=True)
    model = SubspaceClustering(random_state=0).fit(X[:600])
    assert 8 <= model.n_clusters_ <= 20
    assert mislabelled(labels[:600], model.labels_) < 0.4
