import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

from subspan.links import Link
from subspan.solvers.isotonic import isotonic_link, lipschitz_isotonic


def by_quadratic_programming(z, y, lipschitz, weights):
    """Bounded least squares on the first value and the increments."""
    knots = np.unique(z)
    design = (z[:, None] >= knots).astype(float)
    bounds = np.append(-np.inf, 0 * knots[1:]), np.append(np.inf, lipschitz * np.diff(knots))
    roots = np.sqrt(weights)
    return design @ lsq_linear(design * roots[:, None], y * roots, bounds, "bvls", tol=1e-14).x


def assert_optimal(z, y, fitted, lipschitz):
    """The conditions of Karush, Kuhn and Tucker, for sorted and distinct ``z``."""
    rises, bounds, slack = np.diff(fitted), lipschitz * np.diff(z), 1e-11 * np.abs(y).max()
    sums, margin = np.cumsum(y - fitted), slack * y.size
    assert rises.min() >= 0
    assert (rises <= bounds + slack).all()
    assert abs(sums[-1]) <= margin
    assert (rises[sums[:-1] > margin] <= slack).all()
    assert ((bounds - rises)[sums[:-1] < -margin] <= slack).all()


@pytest.mark.parametrize(
    ("z", "y", "lipschitz", "expected"),
    [
        ([0, 1], [0, 3], 1, [1, 2]),
        ([0, 1, 1, 2, 4], [1, 0, 2, 5, 4], 1, [1, 2, 2, 3, 4]),
        (range(6), [1, 3, 2, 4, 8, 7], 1.5, [5 / 4, 11 / 4, 19 / 6, 14 / 3, 37 / 6, 7]),
        (range(6), [1, 3, 2, 4, 8, 7], np.inf, [1, 2.5, 2.5, 4, 7.5, 7.5]),
        (range(3), [1, 2, 6], 0, [3, 3, 3]),
        ([5, 5], [1, 2], 1, [1.5, 1.5]),
        ([1, 0], [4, 4], 1, [4, 4]),
        ([], [], 1, []),
    ],
)
def test_exact_examples(z, y, lipschitz, expected):
    assert_allclose(lipschitz_isotonic(z, y, lipschitz), expected, atol=1e-14)


@pytest.mark.parametrize("seed", range(60))
def test_matches_a_quadratic_programme(seed):
    rng = np.random.default_rng(seed)
    n, lipschitz = rng.integers(2, 60), rng.choice([0.05, 0.5, 3, 100, np.inf])
    z = rng.standard_normal(n).round(rng.choice([1, 8]))
    y = np.tanh(2 * z) + rng.choice([0.01, 0.3, 3]) * rng.standard_normal(n)
    weights = rng.lognormal(0, rng.choice([0, 2]), n)
    expected = by_quadratic_programming(z, y, lipschitz, weights)
    assert_allclose(lipschitz_isotonic(z, y, lipschitz, weights), expected, atol=1e-9)


@pytest.mark.parametrize("lipschitz", [1e-3, 1, 1e4])
@pytest.mark.parametrize("shape", ["noisy", "widening", "narrowing", "falling"])
def test_long_inputs_meet_the_certificate(rng, shape, lipschitz):
    i = np.arange(200_000.0)
    z, y = {
        "noisy": (np.sort(rng.random(i.size)), i / i.size + rng.standard_normal(i.size)),
        "widening": (i, (-1) ** i * i),
        "narrowing": (i, (-1) ** i * i[::-1]),
        "falling": (i, -i),
    }[shape]
    assert_optimal(z, y, lipschitz_isotonic(z, y, lipschitz), lipschitz)


@given(
    st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 2, st.floats(1e-30, 1e30)), min_size=1),
    st.floats(0, 1e300),
)
def test_any_fit_is_feasible(points, lipschitz):
    z, y, weights = np.array(sorted(points)).T
    rises = np.diff(lipschitz_isotonic(z, y, lipschitz, weights))
    assert ((rises >= 0) & (rises <= lipschitz * np.diff(z) + 1e-8)).all()


def test_units_do_not_change_the_answer(rng):
    z, y = rng.standard_normal((2, 500))
    scaled = lipschitz_isotonic(1e-100 * z, 1e100 * (y + z), 0.7e200, np.full(500, 1e300))
    assert_allclose(scaled / 1e100, lipschitz_isotonic(z, y + z, 0.7), atol=1e-12)


def test_a_point_of_no_weight_is_interpolated():
    fitted = lipschitz_isotonic([0, 1, 4, 9], [0, 50, 2, -7], 1, [1, 0, 1, 0])
    assert_array_equal(fitted, [0, 0.5, 2, 2])


@pytest.mark.parametrize("lipschitz", [0, 1.5, np.inf])
def test_the_link_keeps_the_fit_with_few_knots(rng, lipschitz):
    z = rng.standard_normal(20_000)
    y = np.tanh(2 * z) + 0.3 * rng.standard_normal(z.size)
    link = isotonic_link(z, y, lipschitz)
    assert_allclose(link(z), lipschitz_isotonic(z, y, lipschitz), atol=1e-11)
    assert link.knots.size < 1000


@pytest.mark.parametrize("n_knots", [1, 2, 7, 5000])
def test_a_link_interpolates_as_numpy_does(rng, n_knots):
    knots, values = np.sort(rng.standard_cauchy((2, n_knots)))
    z = np.r_[rng.standard_cauchy(6000), knots, np.nan, np.inf, -np.inf].repeat(2).reshape(-1, 2).T
    assert_allclose(Link(knots, values)(z), np.interp(z, knots, values), atol=1e-12)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"z": [0, np.nan]}, r"z\[1\] is nan"),
        ({"y": [np.inf, 0]}, r"y\[0\] is inf"),
        ({"y": [1, 2, 3]}, "y must be a vector of 2"),
        ({"z": [[0], [1]]}, r"z must be a vector.*\(2, 1\)"),
        ({"weights": [1, -1]}, "weights must not be negative"),
        ({"weights": [0, 0]}, "at least one must be positive"),
        ({"lipschitz": -1}, "lipschitz must be"),
        ({"lipschitz": np.nan}, "lipschitz must be"),
    ],
)
def test_bad_input_is_named(bad, message):
    with pytest.raises(ValueError, match=message):
        lipschitz_isotonic(**{"z": [0, 1], "y": [0, 1], "lipschitz": 1} | bad)
