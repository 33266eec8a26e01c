"""Which fitted components stand out from the noise, and how far their amplitudes are inflated.

At a fixed point of EM, a component is an eigenvector of the optimally weighted covariance, so the
theory of weighted PCA applies. In units of its fitted amplitude, a row whose score has posterior
variance ``p`` acts as a complete sample with noise variance ``p / (1 - p)``, whatever its gaps. Its
weight is ``(1 - p)^2 / p``, and it adds ``|score|^2 / p`` to the eigenvalue.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subspan._typing import Array
from subspan.linalg.axes import adjoint, power
from subspan.solvers.pca.model import Posterior
from subspan.solvers.pca.samples import Samples
from subspan.theory.pca import debiased_amplitude, noise_edge, score_variances

_MARGIN = 2.0  # In Tracy-Widom units: noise goes further about once in a hundred.
_VERY_WIDE = 40
_BINS_PER_DECADE = 20


class Detection(NamedTuple):
    """How many components stand out, and the true amplitude of each over its fitted one."""

    rank: int
    shrinkage: Array


def detect(samples: Samples, posterior: Posterior, center: bool, is_held: bool) -> Detection:
    """``is_held`` says that the noise levels were not fitted together with these components."""
    k = posterior.scores.shape[1]
    counts = samples.counts * (samples.sizes > 0)
    if not (k and counts.any()):
        return Detection(0, np.zeros(k))
    spreads = np.clip(posterior.spreads, 1e-100, 1 - 1e-12)
    # Each stronger component has used up a direction on both sides.
    n = np.maximum(counts.sum() - center - np.arange(k), 1)
    d = np.maximum(samples.live.sum() - np.arange(k), 1)

    # Rows of like noise are merged, so that the cost of the theory does not grow with them.
    noise = spreads[:, -1] / (1 - spreads[:, -1])
    bins = (_BINS_PER_DECADE * np.log10(noise / noise.min())).astype(np.intp)
    members = csr_array((counts, bins, np.arange(bins.size + 1))).T
    sizes = members.sum(axis=1)
    p, shares = (members @ spreads)[sizes > 0].T / sizes[sizes > 0], sizes[sizes > 0] / counts.sum()
    weights = (1 - p) ** 2 / p
    sources = n / d, p / (1 - p), shares, weights

    eigenvalues = _energies(posterior.scores, spreads, counts * center) / (n * (weights @ shares))
    rows = np.sqrt(n * ((1 - p) @ shares) ** 2 / ((1 - p) ** 2 @ shares))
    spread = np.cbrt(1 / rows + 1 / np.sqrt(d)) / (rows + np.sqrt(d))
    ratios = eigenvalues / noise_edge(*sources)
    # In a very wide table the eigenvalues of noise crowd together, so gaps lift many over the edge
    # at once. Elsewhere they lift a few, and allowing for that would cost real components.
    if d[0] > _VERY_WIDE * n[0] and (observed := counts @ samples.sizes / counts.sum() / d[0]) < 1:
        ratios /= 1 + _gain_from_gaps(posterior.scores, spreads, observed)

    # Were a component and all weaker ones noise, the noise would be higher by these factors.
    inflation = np.ones(k + 1)
    if not is_held:
        excess = ratios * (np.sqrt(n) + np.sqrt(d)) ** 2 - (n + d - 1)
        freedom = counts @ samples.sizes - center * d[0] - np.arange(k) * (n[0] + d)
        inflation[:k] += np.maximum(np.cumsum(excess[::-1])[::-1], 0) / np.maximum(freedom, 1)
    passed = np.flatnonzero(ratios > inflation[:k] * (1 + _MARGIN * spread))
    rank = int(passed.max(initial=-1)) + 1

    # The eigenvalue favours the clean samples, whose signal may be the weaker too. So it only
    # sizes the bias: the amplitude that it implies, over the one that would then be fitted.
    scale, (c, v, *rest) = inflation[rank], sources
    implied = debiased_amplitude(eigenvalues / scale, *sources)
    excess, pulls = scale * score_variances(c, implied, v, *rest) - v, shares * (1 - p) ** 2
    fitted = np.maximum(np.vecdot(pulls, excess) / pulls.sum(axis=1), 1e-300)
    return Detection(rank, implied * np.sqrt(scale / fitted))


def _gain_from_gaps(scores: Array, spreads: Array, observed: float) -> Array:
    """The share by which gaps raise each eigenvalue of noise, to second order.

    The theory lets every column see all rows. With gaps, each is regressed on rows of its own,
    whose scores are not quite orthogonal. For ``k`` components and ``n`` like rows, of which a
    column has the share ``r``, that adds ``(k + 2)(1 - r) / (r n)``.
    """
    energies = power(scores) / spreads
    shares = energies / np.maximum(energies.sum(axis=0), 1e-300)
    return np.asarray((1 - observed) / observed * shares.sum(axis=1) @ shares)


def _energies(scores: Array, spreads: Array, counts: Array) -> Array:
    """Each component's eigenvalue under its own weights, within the span of all, about the mean.

    Among few samples the weights turn the axes, so a plain sum of squares would not do.
    """
    p = np.ascontiguousarray(spreads.T)
    whitened = np.ascontiguousarray(scores.T) / np.sqrt(p * (1 - p))
    energies = np.empty(len(p))
    for j, roots in enumerate(np.sqrt(1 - p)):
        weighted, constant = whitened * roots, np.sqrt(counts / p[j]) * roots**2
        overlaps = weighted @ constant / (np.linalg.norm(constant) or 1)
        gram = weighted @ adjoint(weighted) - np.outer(overlaps, overlaps.conj())
        energies[j] = max(np.linalg.eigvalsh(gram)[-1 - j], 0)
    return energies
