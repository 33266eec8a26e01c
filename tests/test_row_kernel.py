"""The row kernel against a plain transcription of its equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from subspan._kernels.select import largest_per_row
from subspan.linalg.cells import Cells
from subspan.linalg.ridge import solve_rows
from subspan.linalg.threads import threads


def problem(rng, counts, d, dtype, m=37):
    n, rows = len(counts), np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    columns = rng.integers(0, m, rows.size, np.int32)
    cells = Cells(rows, columns, rng.standard_normal(rows.size), (n, m), rng.random(rows.size))
    root = rng.standard_normal((d, d))
    options = {
        "design": rng.standard_normal((m, d)) / np.sqrt(d),
        "precision": root @ root.T / d + np.eye(d),
        "shifts": rng.standard_normal(m),
        "row_weights": rng.uniform(0.5, 2, n),
        "column_weights": rng.uniform(0.5, 2, m),
        "strengths": rng.uniform(0.5, 2, n),
        "pulls": rng.standard_normal((n, d)),
        "normals": rng.standard_normal((n, d)),
    }
    return cells.by_row(dtype), options


def check_against_numpy(cells, o, tolerance):
    found = solve_rows(cells, **o, covariance=True)
    for i in range(cells.n_rows):
        own = slice(*cells.indptr[i : i + 2])
        j = cells.indices[own]
        w = o["row_weights"][i] * o["column_weights"][j] * cells.roots[own] ** 2
        A, y = o["design"][j], cells.values[own] - o["shifts"][j]
        covariance = np.linalg.inv(A.T * w @ A + o["strengths"][i] * o["precision"])
        mean, root = covariance @ (A.T @ (w * y) + o["pulls"][i]), found.covariance_roots[i]
        assert_allclose(found.means[i], mean, atol=tolerance)
        assert_allclose(root.T @ root, covariance, atol=tolerance)
        assert_allclose(found.draws[i], mean + o["normals"][i] @ root, atol=tolerance)
        misfit = w @ (y - A @ found.draws[i]) ** 2
        assert_allclose(found.misfits[i], misfit, atol=tolerance * (10 + len(w) + len(mean)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize("d", [1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 64, 129])
def test_matches_numpy_on_empty_short_and_long_rows(rng, d, dtype, tolerance):
    counts = [0, 1, 2, 1500, *rng.integers(0, 80, 15)]
    check_against_numpy(*problem(rng, counts, d, dtype), tolerance)


@given(st.lists(st.integers(0, 300), min_size=1, max_size=35), st.integers(1, 40))
def test_matches_numpy_on_any_shape(counts, d):
    check_against_numpy(*problem(np.random.default_rng(0), counts, d, np.float64), 1e-12)


def test_threads_give_the_same_bits(rng):
    cells, options = problem(rng, rng.integers(0, 200, 3001), 31, np.float32)
    serial = solve_rows(cells, **options)
    with threads(3) as pool:
        for a, b in zip(serial, solve_rows(cells, **options, threads=pool), strict=True):
            assert_array_equal(a, b)


def test_over_relaxed_draws_keep_the_distribution(rng):
    n, precision = 40_000, np.array([[2.0, 1], [1, 3]])
    nothing = np.empty(0, np.int32)
    cells = Cells(nothing, nothing, np.empty(0), (n, 1)).by_row()
    mean, covariance = np.array([1.0, -2]), np.linalg.inv(precision)
    before = rng.multivariate_normal(mean, covariance, n)
    after = solve_rows(
        cells, np.zeros((1, 2)), precision, pulls=np.tile(precision @ mean, (n, 1)),
        normals=rng.standard_normal((n, 2)), previous=before, reflection=0.8,
    ).draws  # fmt: skip
    assert_allclose(after.mean(axis=0), mean, atol=0.02)
    expected = np.kron([[1, -0.8], [-0.8, 1]], covariance)
    assert_allclose(np.cov(before.T, after.T), expected, atol=0.02)


def test_refuses_arrays_of_the_wrong_shape(rng):
    cells, options = problem(rng, [3, 4], 5, np.float32)
    with pytest.raises(ValueError, match="shape"):
        solve_rows(cells, **options | {"pulls": np.zeros((1, 5))})


@given(st.integers(1, 150), st.integers(1, 12))
def test_selection_matches_a_sort(width, k):
    rng = np.random.default_rng(width)
    scores = rng.standard_normal((4, width), np.float32)
    scores[rng.random(scores.shape) < 0.3] = -np.inf
    found = np.empty((4, k), np.int32)
    largest_per_row(scores, np.empty(k, np.float32), found)
    for row, positions in zip(scores, found, strict=True):
        best = np.argsort(-row)[: min(k, np.isfinite(row).sum())]
        assert positions.tolist() == [*best, *[-1] * (k - best.size)]
