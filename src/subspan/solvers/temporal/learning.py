"""The regressions of the dynamics, under priors that the series learn from one another."""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from subspan._kernels.series import TAPS
from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.solvers.temporal.dynamics import Dynamics, filtering, padded
from subspan.solvers.temporal.network import Network

# The regressors of a source, from its taps: its change, its last level, and ever older changes.
_CONTRASTS = np.array(
    [[1, -1, 0, 0, 0], [0, 1, 0, 0, 0], [0, 1, -1, 0, 0], [0, 0, 1, -1, 0], [0, 0, 0, 1, -1.0]]
)
_OWN, _PRESENT, _PAST, _FACTOR = range(4)
_FIRST_VARIANCES = [[1, 0.1, 0.1, 0.1, 0.1], [0.1, 0.001, 0.01, 0.01, 0.01]]
_FREEDOM = 4.0  # Of the Student prior that lets a few sources matter much more than the rest.
_PRIOR_SOURCES = 0.1  # What the first guess of a prior counts for.
_LEAST_NOISE = 1e-6
_TETHER = 2e-3
_BLOCK = 128


class Regressions:
    """Each series' change on its sources, with five coefficients for each source.

    The five have a Gaussian prior for each kind of source, learnt across all the series. It finds
    that a neighbour acts through the gap between the two series, say, so that a short table need
    not learn that for each pair. The series should have changes of about 1.
    """

    def __init__(self, variances: Array, n_factors: int) -> None:
        self._tethers = _TETHER / (variances + 1)
        own, other = (np.diag(each) for each in _FIRST_VARIANCES)
        self._first = np.array([own, other, other, 10 * other])
        self._covariances, self._own_mean = self._first.copy(), np.zeros(TAPS)
        self._n_factors, self._noise = n_factors, np.empty(0)

    def use(self, network: Network) -> None:
        """Start on these sources."""
        self._sources, kinds = network.sources, np.where(network.present, _PRESENT, _PAST)
        kinds[:, 1 : 1 + self._n_factors][network.present[:, 1 : 1 + self._n_factors]] = _FACTOR
        kinds[:, 0] = _OWN
        self._kinds, self._scales = kinds, np.ones(kinds.shape)
        self._free = np.ones((*kinds.shape, TAPS), bool)
        self._free[..., 0] = network.present
        self._free[:, 1:][self._sources[:, 1:] == self._sources[:, :1]] = False
        self._noise = self._noise if self._noise.size else np.full(len(kinds), 0.3)

    def fit(
        self, x: Array, weights: Array, counts: Array, rounds: int, threads: Threads
    ) -> Dynamics:
        """Fit complete series, of which ``counts`` cells each were really observed."""
        moments = _moments(x, weights, self._sources, threads)
        blocks = [slice(j, j + _BLOCK) for j in range(0, len(x), _BLOCK)]
        for _ in range(rounds):
            precisions = self._precisions()
            parts = threads.run(
                [partial(self._posterior, b, moments[b], counts[b], precisions) for b in blocks]
            )
            means, covariances, self._noise = (np.concatenate(p) for p in zip(*parts, strict=True))
            self._learn_priors(means, covariances, precisions)
        means[:, 0, 0] = -1
        taps = -means @ _CONTRASTS / np.sqrt(self._noise)[:, None, None]
        return Dynamics(self._sources, taps, self._tethers)

    def _precisions(self) -> Array:
        covariances = self._covariances.copy()
        covariances[[_OWN, _PAST], 0], covariances[[_OWN, _PAST], :, 0] = np.eye(TAPS)[[0, 0]]
        return np.linalg.inv(covariances)

    def _posterior(
        self, block: slice, moments: Array, counts: Array, precisions: Array
    ) -> tuple[Array, Array, Array]:
        """Each source's mean and covariance, and each series' noise variance."""
        (m, width), noise = self._kinds[block].shape, self._noise[block]
        free, each = self._free[block].reshape(m, -1), np.arange(width)
        gram = moments * (free[:, :, None] & free[:, None, :])
        cross = moments[:, 0] * free
        precision, pull = gram * (counts / noise)[:, None, None], cross * (counts / noise)[:, None]
        priors = precisions[self._kinds[block]] * self._scales[block, :, None, None]
        precision.reshape(m, width, TAPS, width, TAPS)[:, each, :, each] += priors.swapaxes(0, 1)
        pull[:, :TAPS] += priors[:, 0] @ self._own_mean
        covariance = _inverses(precision)
        means = np.matvec(covariance, pull)
        noise = moments[:, 0, 0] + np.vecdot(means, np.matvec(gram, means) - 2 * cross)
        noise += np.einsum("jab,jab->j", covariance, gram)
        diagonal = covariance.reshape(m, width, TAPS, width, TAPS)[:, each, :, each].swapaxes(0, 1)
        return means.reshape(m, width, TAPS), diagonal, np.maximum(noise, 0) + _LEAST_NOISE

    def _learn_priors(self, means: Array, covariances: Array, precisions: Array) -> None:
        sensors = means[self._n_factors :, 0]
        self._own_mean = sensors.sum(axis=0) / (len(sensors) + 1)
        centred = means.copy()
        centred[:, 0] -= self._own_mean
        squares = covariances + centred[..., :, None] * centred[..., None, :]
        squares *= self._free[..., :, None] & self._free[..., None, :]
        energies = np.einsum("jkab,jkab->jk", squares, precisions[self._kinds])
        self._scales = (_FREEDOM + self._free.sum(axis=2)) / (_FREEDOM + energies)
        for kind, first in enumerate(self._first):
            chosen = (self._kinds == kind) & self._free[..., 1]
            total = np.tensordot(self._scales[chosen], squares[chosen], 1) + _PRIOR_SOURCES * first
            self._covariances[kind] = total / (chosen.sum() + _PRIOR_SOURCES)


def _inverses(matrices: Array) -> Array:
    """Of positive definite matrices, by Cholesky's method unless rounding has spoilt one."""
    roots = np.empty_like(matrices)
    for root, matrix in zip(roots, matrices, strict=True):
        lower, fault = lapack.dpotrf(matrix.T, lower=True)
        if fault:
            return np.linalg.inv(matrices)
        root[:] = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
    return np.asarray(roots @ roots.transpose(0, 2, 1))


def _moments(x: Array, weights: Array, sources: Array, threads: Threads) -> Array:
    """For each series, the mean products of the regressors of its sources."""
    (m, width), n = sources.shape, x.shape[1]
    series, taps = padded(x), np.tile(_CONTRASTS.astype(np.float32), (m, 1))
    regressors = np.empty((m * TAPS, series.shape[1]), np.float32)
    lines = np.arange(m * TAPS + 1), np.arange(m).repeat(TAPS), taps
    filtering(lines, padded(np.sqrt(weights / n)), series, regressors, threads)()
    regressors = regressors[:, -n:].reshape(m, TAPS, n)
    moments = np.empty((m, width * TAPS, width * TAPS))

    def multiply(block: slice) -> None:
        used, at = np.unique(sources[block], return_inverse=True)
        at = (at.reshape(-1, width, 1) * TAPS + np.arange(TAPS)).reshape(len(at), -1)
        gram = np.zeros((used.size * TAPS,) * 2)
        for span in (slice(start, start + 2048) for start in range(0, n, 2048)):
            part = regressors[used if used.size < m else slice(None), :, span].astype(float)
            part = part.reshape(len(gram), -1)
            gram += part @ part.T
        moments[block] = gram[at[:, :, None], at[:, None, :]]

    # Few series share most of their sources, so one product serves them all.
    size = m if m < 1.5 * width**2 else 1
    threads.run([partial(multiply, slice(j, j + size)) for j in range(0, m, size)])
    return moments
