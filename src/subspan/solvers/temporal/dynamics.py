"""A sparse vector autoregression, and the distribution that it gives the gaps."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from subspan._kernels.jit import plain
from subspan._kernels.series import LAGS, RATES, TAPS, filter_reversed
from subspan._typing import Array
from subspan.linalg.compressed import check_positions
from subspan.linalg.threads import Threads

_SMALLEST_TASK = 1_000_000  # Products of a source and a time; fewer are not worth a thread.
_MATCHED_FREQUENCIES = np.array([0.1, np.pi / 2])


@dataclass(frozen=True)
class Dynamics:
    """Series ``j`` has the standard normal innovations ``sum_k taps[j, k] * x[sources[j, k]]``.

    The taps of a source apply to its values at ``t``, ``t - 1`` and ``t - 2``, and to a fast and a
    slow running mean of those before. The first source of a series is itself. Values at ``t`` come
    only from series that are earlier in a fixed order, so the density is a product of regressions.
    A gap also has the small precision ``tethers[j]`` about zero, so that it stays finite even if
    the regressions would let a series grow without end.
    """

    sources: Array
    taps: Array
    tethers: Array

    def check(self) -> None:
        check_positions(self.sources.ravel(), len(self.sources))
        if self.taps.shape != (*self.sources.shape, TAPS):
            raise ValueError("the filters do not match their sources.")

    @cached_property
    def _directions(self) -> list[tuple[Array, Array, Array]]:
        """The filter and its transpose, as compressed rows."""
        m, width = self.sources.shape
        sources, taps = plain(self.sources, np.intp).ravel(), plain(self.taps, "f4")
        taps, order = taps.reshape(-1, TAPS), np.argsort(sources, kind="stable")
        return [
            (np.arange(m + 1) * width, sources, taps),
            (np.searchsorted(sources[order], np.arange(m + 1)), order // width, taps[order]),
        ]

    def apply(self, x: Array, out: Array, threads: Threads, *, transpose: bool = False) -> None:
        """Filter padded series into ``out``, which runs backward in time."""
        indptr, sources, taps = self._directions[transpose]
        count = min(threads.count, 1 + sources.size * x.shape[1] // _SMALLEST_TASK)
        edges = np.searchsorted(indptr, np.linspace(0, sources.size, count + 1)).tolist()
        arguments = indptr, sources, taps, x, out
        threads.run([partial(filter_reversed, *span, *arguments) for span in pairwise(edges)])

    @cached_property
    def stiffness(self) -> Array:
        """For each series, ``a`` and ``b`` such that ``a x_t^2 + b (x_t - x_t-1)^2`` is about its
        energy when all the others are held still."""
        delay = np.exp(-1j * _MATCHED_FREQUENCIES)
        means = [rate * delay**LAGS / (1 - (1 - rate) * delay) for rate in RATES]
        gains = np.abs(self.taps @ np.array([*(delay**lag for lag in range(LAGS)), *means])) ** 2
        low, high = (np.bincount(self.sources.ravel(), gains[..., k].ravel()) for k in (0, 1))
        curvature = 2 - 2 * np.cos(_MATCHED_FREQUENCIES)
        slope = np.maximum(high - low, 0) / (curvature[1] - curvature[0])
        return np.array(
            [np.maximum(np.minimum(low, high) - slope * curvature[0], 1e-3 * high), slope]
        )


class Smoother:
    """The Gaussian distribution of the gaps, given every other cell, by conjugate gradients.

    ``weights`` are the precisions of the innovations at each time. A step costs ten multiply-adds
    for each cell and source.
    """

    def __init__(self, dynamics: Dynamics, gaps: Array, weights: Array, threads: Threads) -> None:
        m, n = gaps.shape
        self._apply = partial(dynamics.apply, threads=threads)
        self._gaps, self._roots = np.flatnonzero(gaps), np.sqrt(weights).astype(np.float32)
        series, times = np.divmod(self._gaps, n)
        self._padded_gaps = self._gaps + LAGS * (series + 1)
        self._weights = np.append(np.zeros(LAGS), weights[::-1]).astype(np.float32)
        self._x, self._innovations, self._pulls = np.zeros((3, m, LAGS + n), np.float32)

        # Each series on its own, as a first-order autoregression, is the preconditioner.
        level, slope = dynamics.stiffness[:, series]
        before, after = weights[times], np.append(weights, 0)[times + 1]
        self._tethers = dynamics.tethers[series]
        diagonal = level * before + slope * (before + after) + self._tethers
        coupling = -(slope * after)[:-1] * (np.diff(self._padded_gaps) == 1)
        self._factors = lapack.dpttrf(diagonal, coupling)[:2] if diagonal.size > 1 else None

    def solve(self, x: Array, steps: int, tol: float, shocks: Array | None = None) -> Array:
        """``x`` with its gaps moved to their mean, or to a draw for standard normal ``shocks``."""
        self._x[:, LAGS:] = x
        residual = -self._gradient(x.take(self._gaps), shocks)
        self._x[:] = 0
        shape = (residual.size,) * 2
        precision = LinearOperator(shape, self._times_precision, dtype=float)
        inverse = LinearOperator(shape, self._precondition, dtype=float)
        least = tol * np.sqrt(residual.size)
        moved = x.copy()
        moved.ravel()[self._gaps] += cg(
            precision, residual, rtol=0, atol=least, maxiter=steps, M=inverse
        )[0]
        return moved

    def _gradient(self, at_gaps: Array, shocks: Array | None = None) -> Array:
        self._apply(self._x, self._innovations)
        self._innovations *= self._weights
        if shocks is not None:
            self._innovations[:, LAGS:] -= shocks * self._roots[::-1]
        self._apply(self._innovations, self._pulls, transpose=True)
        return np.asarray(self._pulls.take(self._padded_gaps) + self._tethers * at_gaps)

    def _times_precision(self, direction: Array) -> Array:
        self._x.ravel()[self._padded_gaps] = direction
        return self._gradient(direction)

    def _precondition(self, residual: Array) -> Array:
        if self._factors is None:
            return residual
        return np.asarray(lapack.dpttrs(*self._factors, residual)[0])
