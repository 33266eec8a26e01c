"""Which of many statistics are too large for chance, judged by the tail that the others have."""

import numpy as np
from scipy.special import stdtr

from subspan._typing import Array
from subspan.solvers.robust.units import MAD_TO_SD

_FREEDOMS = np.array([8, 9, 10, 12, 16, 24, 40, 100, 1000.0])
_SCALES = np.geomspace(0.85, 1.3, 29)
_EDGES = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5])


def standard_size(deviations: Array) -> float:
    """The standard deviation that the median size implies."""
    return MAD_TO_SD * float(np.median(np.abs(deviations))) if deviations.size else 0.0


def tail_chances(scores: Array, least_freedom: float = 8) -> Array:
    """The chance of a size beyond each of scores whose standard size is about 1.

    It comes from the Student's t that best fits the sizes below 4.5, so that faults do not thicken
    the tail they are judged by. Readings have heavy tails, but under a t with fewer than
    ``least_freedom`` degrees of freedom nothing would ever stand out.
    """
    sizes = np.abs(scores)
    counts = np.histogram(sizes, _EDGES)[0]
    freedoms = _FREEDOMS[least_freedom <= _FREEDOMS, None, None]
    shares = np.diff(stdtr(freedoms, _EDGES / _SCALES[:, None]))
    fits = np.log(shares / shares.sum(axis=2, keepdims=True)) @ counts
    # Few scores fit many tails, and then the heavier ones decide the chance of a large score.
    beliefs = np.exp(fits - fits.max())
    grid = np.geomspace(1, 1e6, 120)
    tails = stdtr(freedoms, -grid / _SCALES[:, None])
    curve = 2 * np.tensordot(beliefs / beliefs.sum(), tails)
    chances, large = np.ones(sizes.shape), sizes > 2
    logs = np.interp(np.log(sizes[large]), np.log(grid), np.log(np.maximum(curve, 1e-300)))
    chances[large] = np.exp(logs)
    return chances


def discoveries(chances: Array, rate: float) -> Array:
    """The indices that Benjamini and Hochberg's rule (1995) picks at this false discovery rate."""
    small = np.flatnonzero(chances <= rate)
    small = small[np.argsort(chances[small], kind="stable")]
    passed = chances[small] <= rate * np.arange(1, small.size + 1) / max(chances.size, 1)
    return small[: np.flatnonzero(passed).max(initial=-1) + 1]
