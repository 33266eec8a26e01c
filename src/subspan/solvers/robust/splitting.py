"""The pursuit's tables, and its passes over them in blocks that stay in cache."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from subspan._kernels.robust import pursuit_step
from subspan._typing import Array
from subspan.linalg.blocks import add_up, blocks
from subspan.linalg.threads import Threads
from subspan.linalg.thresholding import WarmSVD, full_svd, spectral_norm
from subspan.penalties import L1

_RELAXATION = 1.6
_BLOCK_CELLS = 60_000
_NARROW = 250  # Up to this short side, the whole Gram matrix is quicker than a partial SVD.
_GRAM_RESOLVES = 1e-6  # Of the largest singular value.
_LARGE = 500_000  # Cells. A narrow table with more starts in single precision,
_LARGEST_SINGLE = 1e6  # if no value is above this.
_SINGLE_RESOLVES = 1e-5
_STRONG = 100  # In thresholds. Stronger components would swamp a single-precision Gram matrix.


class Sums(NamedTuple):
    """As ``pursuit_step`` returns them."""

    misfit: float
    distance: float
    product: float


class Splitting:
    """The ``dual`` of a tall table in some ``unit``, and the ``target`` to threshold next."""

    def __init__(
        self, table: Array, unit: float, alpha: float, rng: np.random.Generator, threads: Threads
    ) -> None:
        self._table, self._unit, self._threads, self._svd = table, unit, threads, WarmSVD(rng)
        (n, m), self.alpha, self.tau = table.shape, alpha, 1 / alpha
        self._is_narrow = m <= _NARROW
        self._blocks = blocks(n, max(_BLOCK_CELLS // m, 2 * m if self._is_narrow else 64))
        is_single = self._is_narrow and table.size > _LARGE
        if is_single:
            ends = np.fmax.reduce(table, None), -np.fmin.reduce(table, None)
            is_single = max(ends) < _LARGEST_SINGLE * unit
        self._allocate(np.float32 if is_single else np.float64)
        self._gram = self._sweep(self._start)[0]

    def _allocate(self, dtype: type[np.floating]) -> None:
        self._data, self.dual, self.target = np.empty((3, *self._table.shape), dtype)
        self._room = np.empty(self._table.size, dtype)

    def _sweep(self, visit: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        return add_up(visit, self._blocks, self._threads)

    def _gram_of(self, block: Array) -> Array | float:
        return (block.T @ block).astype(float, copy=False) if self._is_narrow else 0.0

    def _start(self, rows: slice) -> tuple[Any, ...]:
        self._data[rows] = self._table[rows] / self._unit
        clipped = np.clip(self._data[rows], -1, 1)
        clipped[np.isnan(clipped)] = 0
        self.dual[rows], self.target[rows] = self.alpha * clipped, 2 * clipped
        return (self._gram_of(self.target[rows]),)

    def keep_precision(self, values: Array, distance: float) -> None:
        """Go over to double precision once the steps or the threshold are too small for single."""
        least = _SINGLE_RESOLVES * np.linalg.norm(values)
        if self.target.dtype == np.float32 and min(np.sqrt(distance), self.tau) < least:
            dual, target = self.dual, self.target
            self._allocate(np.float64)
            self.dual[:], self.target[:] = dual, target
            np.divide(self._table, self._unit, out=self._data)
            self._gram = self._sweep(lambda rows: (self._gram_of(self.target[rows]),))[0]

    def thresholded(self) -> tuple[Array, Array]:
        """The target's singular values less ``tau``, where positive, and their right vectors."""
        shrink = partial(L1(1).shrink, step=self.tau)
        values, right = (
            _above(self._gram, self.tau) if self._is_narrow else self._svd(self.target, shrink)[1:]
        )
        if self.tau < _GRAM_RESOLVES * values.max(initial=0):
            return full_svd(self.target, shrink)[1:]
        return values, right

    def advance(self, values: Array, right: Array, next_tau: float) -> tuple[Array, Sums]:
        """Take a step to the low-rank part ``left @ right.T``. ``left`` lasts until the next."""
        (n, m), dtype = self.target.shape, self.target.dtype
        left = self._room[: n * values.size].reshape(n, values.size)
        into = (right * (values / (values + self.tau))).astype(dtype)
        back = np.ascontiguousarray(right.T, dtype)
        settings = np.array([self.tau, next_tau, self.alpha, _RELAXATION], dtype)
        strong = np.flatnonzero((values > _STRONG * next_tau) & (dtype == np.float32))

        def visit(rows: slice) -> tuple[Any, ...]:
            target = self.target[rows]
            low_rank = np.matmul(target, into, out=left[rows]) @ back
            data, dual = self._data[rows].ravel(), self.dual[rows].ravel()
            sums = pursuit_step(data, low_rank.ravel(), target.ravel(), dual, settings)
            if not strong.size:
                return self._gram_of(target), np.zeros((0, m)), np.zeros((0, 0)), *sums
            # The target is split into the strong components and the rest, which is far smaller.
            scores = left[rows][:, strong]
            rest = np.subtract(target, np.dot(scores, back[strong], out=low_rank), out=low_rank)
            return (
                self._gram_of(rest),
                (scores.T @ rest).astype(float),
                self._gram_of(scores),
                *sums,
            )

        self._gram, cross, squares, *sums = self._sweep(visit)
        if strong.size:
            axes = back[strong].astype(float)
            half = axes.T @ (cross + squares @ axes / 2)
            self._gram += half + half.T
        self.tau = next_tau
        return left, Sums(*sums)

    def bound(self, objective: float, goal: float) -> float:
        """Any ``G`` on the cells with ``|G|_2 <= 1`` and ``|G|_max <= alpha`` gives a lower bound.

        The dual meets the second condition. Scaling it down meets the first, but loses far less
        after it has been projected on each set in turn. That goes on while it might bring the bound
        within ``goal`` of the ``objective``.
        """
        excesses: list[tuple[Array, Array]] = []

        def project(rows: slice) -> tuple[Any, ...]:
            block, data = self.dual[rows], self._data[rows]
            gaps = np.isnan(data)
            for into, back in excesses:
                block = np.clip(block - block @ into @ back, -self.alpha, self.alpha)
                block[gaps] = 0
            return self._gram_of(block), np.vecdot(block, np.where(gaps, 0, data)).sum(dtype=float)

        best = 0.0
        for _ in range(3):
            gram, product = self._sweep(project)
            if not self._is_narrow:
                return float(product / max(spectral_norm(self.dual), 1))
            excess, right = _above(gram, 1)
            best = max(best, product / (1 + excess.max(initial=0)))
            if not goal < objective - best < 20 * goal:
                break
            into, dtype = right * (excess / (excess + 1)), self.dual.dtype
            excesses.append((into.astype(dtype), right.T.astype(dtype)))
        return float(best)


def _above(gram: Array, threshold: float) -> tuple[Array, Array]:
    """By how much singular values exceed a threshold, and their vectors, from a Gram matrix."""
    squares, axes = np.linalg.eigh(gram)
    kept = squares > threshold**2
    return np.sqrt(squares[kept]) - threshold, np.ascontiguousarray(axes[:, kept])
