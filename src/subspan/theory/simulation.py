"""What weighted PCA recovers at a finite size, by simulation."""

from typing import Any

import numpy as np

from subspan._parameters import check_count, make_rng
from subspan._typing import Array
from subspan.linalg.axes import leading_axes, power
from subspan.linalg.threads import threads
from subspan.progress import report
from subspan.theory.pca import Recovery, checked, sources

MOST_CELLS = 50_000_000


def simulate_pca(
    n_samples: Any,
    n_features: int,
    amplitude: Any,
    variances: Any,
    weights: Any = None,
    *,
    n_draws: int = 20,
    dtype: Any = float,
    random_state: Any = None,
) -> Recovery:
    """Draw Gaussian data, run weighted PCA, and measure what ``pca_recovery`` predicts.

    PCA sees a source only through its Gram matrix, which is drawn directly (Bartlett's
    decomposition). So a billion samples cost no more than ``n_features`` of them, and a billion
    features no more than there are samples.

    Parameters
    ----------
    n_samples : int or (n_sources,) array
        The number of samples from each source.
    n_features : int
    amplitude : float or (n_components,) array
        Several components share one data set, and the ``j``-th strongest is compared with the
        ``j``-th eigenvector. Those of equal amplitude count as one subspace.
    variances : float or (n_sources,) array
    weights : (..., n_sources) array or {"uniform", "inverse_variance", "optimal"}, optional
        Several rows of weights are tried on the same draws.
    n_draws : int
    dtype : {float, complex}

    Returns
    -------
    Recovery
        Its arrays have the shape ``(n_draws, *weights.shape[:-1], *amplitude.shape)``.

    Examples
    --------
    >>> draws = simulate_pca([500, 500], 100, 1, [0.1, 3.25], "optimal", random_state=0)
    >>> print(draws.subspace.shape, draws.subspace.mean().round(2))
    (20,) 0.98
    """
    counts, d = check_sizes(n_samples, n_features)
    amplitudes = checked("amplitude", amplitude, or_zero=True)
    thetas = amplitudes.ravel()
    v, _, w = sources(variances, counts / counts.sum(), weights, thetas)
    if v.ndim > 1 or amplitudes.ndim > 1 or not 0 < thetas.size <= min(d, counts.sum()):
        raise ValueError(
            "Simulate one setting at a time: a list of variances, and at least one amplitude but "
            "no more than there are samples or features."
        )
    if (cells := simulated_cells(counts, d)) > MOST_CELLS:
        raise ValueError(
            f"A draw would take {cells:,} cells, above the limit of {MOST_CELLS:,}. At this size "
            "pca_recovery is accurate."
        )
    one_each = isinstance(weights, str) and weights == "optimal"
    rng, is_complex = make_rng(random_state), np.dtype(dtype).kind == "c"
    results = np.empty((check_count("n_draws", n_draws, 1), w.size // v.size, 3, thetas.size))
    with threads(1):
        for draw, out in enumerate(results):
            report("simulating", draw, n_draws)
            data, scores, source = _draw(counts, d, thetas, v, is_complex, rng)
            for row, weight in enumerate(w.reshape(-1, v.size)):
                roots = np.sqrt(weight / counts.sum())[source, None]
                out[row] = _measure(data * roots, scores * roots, thetas)
    if one_each:
        results = np.einsum("djmj->dmj", results)
    shape = n_draws, *(() if one_each else w.shape[:-1]), *amplitudes.shape
    return Recovery(*(results[..., field, :].reshape(shape) for field in range(3)))


def check_sizes(n_samples: Any, n_features: int) -> tuple[Array, int]:
    counts = np.atleast_1d(checked("n_samples", n_samples, or_zero=True))
    if counts.ndim > 1 or (counts != counts.round()).any() or not counts.any():
        raise ValueError(f"n_samples must be a whole number for each source, got {n_samples!r}.")
    return counts.astype(np.int64), check_count("n_features", n_features, 1)


def simulated_cells(counts: Array, n_features: int) -> int:
    """About the size of the matrix that one draw makes."""
    rows = int(np.minimum(counts, n_features).sum())
    return rows * min(rows, n_features)


def _draw(
    counts: Array, d: int, thetas: Array, v: Array, is_complex: bool, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Data, scores and the source of each row, with the components along the first axes."""
    k, n = thetas.size, int(counts.sum())
    if n < d - k:
        rest = _gaussian_root(d - k, n, is_complex, rng).T
        white, sizes = np.hstack([_gaussian((n, 2 * k), is_complex, rng), rest]), counts
    else:
        parts = [_gaussian_root(count, k + d, is_complex, rng) for count in counts]
        white, sizes = np.vstack(parts), np.minimum(counts, k + d)
    source = np.repeat(np.arange(counts.size), sizes)
    scores, data = white[:, :k], white[:, k:] * np.sqrt(v)[source, None]
    data[:, :k] += scores * thetas
    return data, scores, source


def _gaussian(shape: tuple[int, int], is_complex: bool, rng: np.random.Generator) -> Array:
    if is_complex:
        return rng.normal(0, 0.5**0.5, (*shape, 2)).view(np.complex128)[..., 0]
    return rng.standard_normal(shape)


def _gaussian_root(n: int, size: int, is_complex: bool, rng: np.random.Generator) -> Array:
    """At most ``size`` rows whose Gram matrix is distributed as that of ``n`` Gaussian ones."""
    if n <= size:
        return _gaussian((n, size), is_complex, rng)
    root, parts = np.triu(_gaussian((size, size), is_complex, rng)), 1 + is_complex
    np.fill_diagonal(root, np.sqrt(rng.chisquare(parts * (n - np.arange(size))) / parts))
    return root


def _measure(data: Array, scores: Array, thetas: Array) -> Array:
    k = thetas.size
    places = np.argsort(np.argsort(-thetas, kind="stable"))
    values, axes = (part[places] for part in leading_axes(data, k, 1e-3))
    found, true = (
        side / np.maximum(np.linalg.norm(side, axis=0), np.finfo(float).tiny)
        for side in (data @ axes.conj().T, scores)
    )
    alike = thetas[:, None] == thetas
    overlaps = axes[:, :k], found.conj().T @ true
    return np.array([values, *((power(each) * alike).sum(axis=1) for each in overlaps)])
