"""A sparse vector autoregression, and the distribution that it gives the gaps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from subspan._kernels.jit import plain
from subspan._kernels.rows import aligned_zeros
from subspan._kernels.series import (
    LAGS,
    RATES,
    ROUND_LENGTH,
    TAPS,
    Search,
    descend,
    factor_chains,
    filter_reversed,
)
from subspan._typing import Array
from subspan.linalg.compressed import check_positions
from subspan.linalg.threads import Threads

_SMALLEST_TASK = 4_000_000  # Products of a source and a time; fewer are not worth a thread.
_MATCHED_FREQUENCIES = np.array([0.1, np.pi / 2])


def padded(series: Array) -> Array:
    """A copy as the filter takes it, which ends in at least one zero."""
    n = series.shape[-1]
    copy = aligned_zeros((*series.shape[:-1], (n // ROUND_LENGTH + 1) * ROUND_LENGTH), np.float32)
    copy[..., :n] = series
    return copy


def filtering(
    lines: tuple[Array, Array, Array], gains: Array, x: Array, out: Array, threads: Threads
) -> Callable[[], object]:
    """A call of ``filter_reversed`` on padded series, shared among the threads."""
    indptr, sources, _ = lines
    count = min(threads.count, 1 + sources.size * x.shape[1] // _SMALLEST_TASK)
    edges = np.searchsorted(indptr, np.arange(count + 1) * sources.size / count).tolist()
    tasks = [partial(filter_reversed, *span, *lines, gains, x, out) for span in pairwise(edges)]
    return partial(threads.run, tasks)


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
    def directions(self) -> list[tuple[Array, Array, Array]]:
        """The filter and its transpose, as compressed rows."""
        m, width = self.sources.shape
        sources, taps = plain(self.sources, np.intp).ravel(), plain(self.taps, "f4")
        taps, order = taps.reshape(-1, TAPS), np.argsort(sources, kind="stable")
        return [
            (np.arange(m + 1) * width, sources, taps),
            (np.searchsorted(sources[order], np.arange(m + 1)), order // width, taps[order]),
        ]

    def innovations(self, x: Array, threads: Threads) -> Array:
        series = padded(x)
        out, gains = np.empty_like(series), np.ones_like(series[0])
        filtering(self.directions[0], gains, series, out, threads)()
        return out[:, ::-1][:, : x.shape[1]]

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
        (m, self._n), self._roots = gaps.shape, np.sqrt(weights[::-1], dtype=np.float32)
        gains = padded(weights)
        self._x, self._innovations, self._pulls = aligned_zeros((3, m, gains.size), np.float32)
        forward, backward = dynamics.directions
        self._filter = filtering(forward, gains, self._x, self._innovations, threads)
        self._transpose = filtering(
            backward, np.ones_like(gains), self._innovations, self._pulls, threads
        )
        places = np.flatnonzero(np.pad(gaps, ((0, 0), (0, gains.size - self._n))))
        self._search = Search(places.view(np.uintp), *np.empty((7, places.size), np.float32))
        edges = np.searchsorted(places, np.arange(m + 1) * gains.size)
        # Each series on its own, as a first-order autoregression, is the preconditioner.
        tethers = plain(dynamics.tethers, float)
        factor_chains(edges, dynamics.stiffness, tethers, gains, self._search)

    def solve(self, x: Array, steps: int, tol: float, shocks: Array | None = None) -> Array:
        """``x`` with its gaps moved to their mean, or to a draw for standard normal ``shocks``."""
        search, places = self._search, self._search.places.view(np.intp)
        flat, pulls, start = self._x.ravel(), self._pulls.ravel(), padded(x)
        self._x[:] = start
        search.direction[:], search.moves[:], search.residual[:] = flat[places], 0, 0
        self._filter()
        if shocks is not None:
            self._innovations[:, -self._n :] -= shocks * self._roots
        self._transpose()
        self._x[:] = 0
        product, square = descend(search, pulls, flat, 0.0)
        for _ in range(steps):
            if not (product > 0 and square > tol**2 * places.size):
                break
            self._filter()
            self._transpose()
            product, square = descend(search, pulls, flat, product)
        start.ravel()[places] += search.moves
        return start[:, : self._n].copy()
