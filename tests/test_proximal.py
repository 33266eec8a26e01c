"""The parts that the proximal solvers share, against closed forms and CVXPY."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from subspan.linalg.cells import Cells
from subspan.linalg.factored import Factored, dense
from subspan.linalg.thresholding import FRSVT, WarmSVD, full_svd, spectral_norm
from subspan.losses import Design, EntrySampling, SquaredLoss, TaskDesigns
from subspan.penalties import L1, AtMost, Lp, Spectral
from subspan.solvers.proximal import Stop, duality_gap, proximal_gradient


def sampling(rng, shape, count, scales=None):
    rows, columns = (rng.integers(size, size=count, dtype=np.int32) for size in shape)
    return EntrySampling(Cells(rows, columns, np.zeros(count), shape).by_row(), scales)


def low_rank(rng, shape, rank):
    return Factored(*(rng.standard_normal((size, rank)) for size in shape))


MAPS = {
    "entries": lambda rng: sampling(rng, (6, 5), 40, rng.random(40)),
    "trace": lambda rng: Design(rng.standard_normal((50, 30)), (6, 5)),
    "operator": lambda rng: Design(aslinearoperator(rng.standard_normal((25, 30))), (6, 5)),
    "sparse": lambda rng: Design(sparse.csr_array(rng.poisson(0.3, (50, 30)) * 1.0), (6, 5)),
    "responses": lambda rng: Design(rng.standard_normal((9, 6))),
    "tasks": lambda rng: TaskDesigns([rng.standard_normal((3 + t, 6)) for t in range(5)]),
}


@pytest.mark.parametrize("name", MAPS)
def test_a_nuclear_norm_fit_through_any_map_agrees_with_cvxpy(name):
    import cvxpy

    rng = np.random.default_rng(0)
    linear = MAPS[name](rng)
    matrix = np.array([linear(unit.reshape(6, 5)).ravel() for unit in np.eye(30)]).T
    targets = linear(low_rank(rng, (6, 5), 2))
    targets += 0.1 * rng.standard_normal(targets.shape)
    assert_allclose(linear.adjoint(targets).ravel(), matrix.T @ targets.ravel())
    assert_allclose(linear.squared_norm, np.linalg.norm(matrix, 2) ** 2)

    loss, penalty = SquaredLoss(linear, targets, 0.5), Spectral(L1(0.3))
    result = proximal_gradient(loss, penalty, np.zeros((6, 5)), Stop(1e-8, 5000))
    x = cvxpy.Variable((6, 5))
    misfit = cvxpy.sum_squares(matrix @ cvxpy.vec(x, "C") - targets.ravel()) / 4
    least = cvxpy.Problem(cvxpy.Minimize(misfit + 0.3 * cvxpy.normNuc(x))).solve("CLARABEL")
    assert result.converged
    assert_allclose(result.objective, least, rtol=1e-6)
    early = proximal_gradient(loss, penalty, np.zeros((6, 5)), Stop(1e-8, 3))
    assert not early.converged
    assert duality_gap(loss, penalty, early.solution) >= early.objective - least > 0


@pytest.mark.parametrize("svd", [WarmSVD, FRSVT])
def test_factored_iterates_reach_the_optimum(svd):
    rng = np.random.default_rng(0)
    linear = sampling(rng, (110, 130), 2800)
    assert not linear.is_dense
    loss = SquaredLoss(linear, linear(low_rank(rng, (110, 130), 2)) + rng.normal(0, 0.1, 2800))
    penalty, start = Spectral(L1(3), svd(rng)), Factored.zeros(linear.shape)
    result = proximal_gradient(loss, penalty, start, Stop(1e-7, 500), growth=1.25)
    assert result.converged
    left, _, right = result.solution.svd()
    residual = loss.descent(loss.residuals(result.solution)).toarray()
    assert_allclose(residual @ right, 3 * left, atol=1e-4)
    assert np.linalg.norm(residual, 2) < 3 + 1e-5


def test_a_rank_constraint_recovers_a_matrix_and_never_raises_the_loss():
    rng = np.random.default_rng(0)
    truth, design = low_rank(rng, (10, 8), 2), Design(rng.standard_normal((200, 80)), (10, 8))
    loss, penalty = SquaredLoss(design, design(truth), 1 / 200), Spectral(AtMost(2))
    result = proximal_gradient(loss, penalty, np.zeros((10, 8)), Stop(1e-12, 900), accelerate=False)
    assert_allclose(result.solution, truth.toarray(), atol=1e-9)
    assert (np.diff(result.objectives) < 0).all()


@pytest.mark.parametrize("penalty", [L1(0.7), Lp(0.7, 0.1), Lp(0.7, 0.5), Lp(0.7, 0.99)], ids=str)
def test_a_proximal_map_beats_every_point_of_a_grid(penalty):
    points, grid = np.linspace(-4, 4, 81), np.linspace(-4, 4, 4001)[:, None]
    found, value = penalty.prox(points, 1.3)

    def cost(x):
        return (x - points) ** 2 / 2 + 1.3 * 0.7 * np.abs(x) ** getattr(penalty, "p", 1)

    assert (cost(found) <= cost(grid).min(axis=0) + 1e-12).all()
    assert_allclose(value, penalty.value(found))


@pytest.mark.parametrize("svd", [WarmSVD, FRSVT])
@pytest.mark.parametrize("shape", [(20, 300), (260, 240)])
def test_a_partial_svd_settles_on_the_exact_threshold(svd, shape):
    rng = np.random.default_rng(0)
    operator = low_rank(rng, shape, 15) + sparse.csr_array(rng.poisson(0.01, shape) * 1.0)
    table = operator @ np.eye(shape[1])
    exact = dense(Spectral(L1(10), full_svd).prox(table, 1)[0])
    for matrix in operator, table:
        penalty = Spectral(L1(10), svd(rng))
        for _ in range(5):
            found, _ = penalty.prox(matrix, 1)
        assert_allclose(dense(found), exact, atol=1e-8)


def test_norms_match_numpy():
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(rng.poisson(0.05, (150, 200)) * rng.standard_normal((150, 200)))
    assert_allclose(spectral_norm(matrix), np.linalg.norm(matrix.toarray(), 2))
    first, nudge = low_rank(rng, (30, 20), 3), low_rank(rng, (30, 20), 1) * 1e-10
    assert_allclose((first + nudge - first).norm(), np.linalg.norm(nudge.toarray()), rtol=1e-4)


@pytest.mark.parametrize("shape", [(20, 15), (400, 300)], ids=["array", "sparse"])
def test_centred_sampling_and_its_step_match_their_definitions(shape):
    rng = np.random.default_rng(0)
    cells = sampling(rng, shape, 500).cells
    rows, columns = cells.row_of_cells(), cells.indices
    point = Factored(*(rng.standard_normal((side, 2)) for side in shape))
    entries = dense(point)[rows, columns]
    means = np.array([entries[columns == column].mean() for column in columns])
    loss = SquaredLoss(EntrySampling(cells, centred=True), np.zeros(500), 0.5)
    assert_allclose(residuals := loss.residuals(point), means - entries, atol=1e-12)
    np.add.at(expected := dense(point), (rows, columns), 1.5 * residuals)
    assert_allclose(loss.descended(point, residuals, 3) @ np.eye(shape[1]), expected, atol=1e-12)
