"""Samples with no gaps, and the passes over blocks of rows that all samples share."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from subspan._typing import Array
from subspan.linalg.axes import LARGEST_GRAM, adjoint, gram_axes, gram_root, leading_axes, power
from subspan.linalg.blocks import add_up, blocks
from subspan.linalg.threads import Threads
from subspan.solvers.pca.model import Model, Posterior, Sums

_SMALL_PRODUCT = 900_000  # BLAS multiplies matrices this small without first copying them.
_BLOCK_CELLS = 1 << 20


class Samples(ABC):
    """Rows of data.

    Attributes
    ----------
    counts : (n,)
        How many samples each row stands for. The mean enters a row times the root of this.
    live : (d,)
        The columns that take part: those that are neither empty nor constant.
    sizes : (n,)
        The cells that a sample has in those columns.
    column_counts : (d,)
    is_dense : bool
        Whether blocks of rows are worked on as arrays.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    counts: Array
    live: Array
    sizes: Array
    column_counts: Array
    is_dense: bool

    @property
    def parts(self) -> int:
        """The real numbers in a cell."""
        return 2 if self.dtype.kind == "c" else 1

    @property
    def n_samples(self) -> float:
        """The number of samples that have any values."""
        return max(float(self.counts[self.sizes > 0].sum()), 1)

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """Some of the rows."""

    @abstractmethod
    def residuals(self, model: Model, scores: Array, rows: slice) -> Any:
        """A new array of what the model leaves, with 0 in the gaps. Sparse unless ``is_dense``."""

    @abstractmethod
    def log_noise(self, model: Model) -> Array:
        """For each row, the log of ``column_noise`` added up over its cells."""

    @abstractmethod
    def expect(
        self, model: Model, row_noise: Array, threads: Threads, *, squares: bool = False
    ) -> tuple[Posterior, Sums]:
        """The E step, for a ``turned`` model."""

    @abstractmethod
    def infer(self, model: Model, row_noise: Array, threads: Threads) -> Posterior:
        """The E step without its sums."""

    def axes(
        self, model: Model, scores: Array, weights: Array, count: int, threads: Threads,
        column_factors: Array | float = 1.0, tol: float = 0,
    ) -> tuple[Array, Array]:  # fmt: skip
        """The leading eigenvalues and axes of the residuals, with weighted rows and columns."""
        (n, d), roots = self.shape, np.sqrt(weights)[:, None]
        factors = np.broadcast_to(column_factors, d)
        if not self.is_dense or d > min(n, LARGEST_GRAM):
            matrix = self.residuals(model, scores, slice(0, n))
            if sparse.issparse(matrix):
                return leading_axes((matrix * roots * factors).tocsr(), count, tol)
            matrix *= roots
            matrix *= factors
            return leading_axes(matrix, count, tol)

        def gram(rows: slice) -> list[Array]:
            block = self.residuals(model, scores, rows)
            block *= roots[rows]
            return [adjoint(block) @ block]

        [total] = add_up(gram, blocks(n, _BLOCK_CELLS // d), threads)
        return gram_axes(total * np.outer(factors, factors), count)


class FullSamples(Samples):
    """A table with no gaps. It is only read, a block at a time."""

    is_dense = True

    def __init__(self, table: Array, live: Array, counts: Array | None = None) -> None:
        self.table, self.live, self.shape = table, live, (table.shape[0], table.shape[1])
        self.dtype = np.result_type(table, np.float64)
        self._is_plain = counts is None
        self._norms: Array | None = (
            None  # The squared length of each row, once a pass has found it.
        )
        self.counts = np.ones(len(table)) if counts is None else counts
        self.sizes = np.full(len(table), live.sum())
        self.column_counts = np.full(live.size, self.counts.sum())

    def take(self, rows: Array) -> Self:
        return type(self)(
            self.table[rows], self.live, None if self._is_plain else self.counts[rows]
        )

    def residuals(self, model: Model, scores: Array, rows: slice) -> Array:
        means = model.mean if self._is_plain else np.sqrt(self.counts[rows, None]) * model.mean
        block: Array = np.subtract(self.table[rows], means, dtype=self.dtype)
        if len(model.factors):
            block -= scores[rows] @ model.factors
        return block

    def log_noise(self, model: Model) -> Array:
        return np.full(self.shape[0], np.log(model.column_noise[self.live]).sum())

    def infer(self, model: Model, row_noise: Array, threads: Threads) -> Posterior:
        return self.expect(model, row_noise, threads)[0]

    def expect(
        self, model: Model, row_noise: Array, threads: Threads, *, squares: bool = False
    ) -> tuple[Posterior, Sums]:
        """Orthogonal factors make every posterior covariance diagonal.

        The mean is taken out of the products instead of the rows, which saves a third of the time.
        That costs digits unless the table lies within some spreads of zero.
        """
        (n, d), k, mean = self.shape, len(model.factors), model.mean
        strengths, precisions = power(model.whitened).sum(axis=1), 1 / model.column_noise
        projector = np.ascontiguousarray(adjoint(model.coefficients * precisions))
        roots, offsets = np.sqrt(self.counts), mean @ projector
        is_white = (precisions == self.live).all()
        norms = self._norms if is_white and self._norms is not None else np.empty(n)
        extended, spreads = np.empty((n, k + 1), self.dtype), np.empty((n, k))
        misfits, log_determinants = np.empty((2, n))
        piece = max(_SMALL_PRODUCT // (d * max(k + 1, 8)), 32)

        def visit(rows: slice) -> list[Array]:
            table, noise = self.table[rows].astype(self.dtype, copy=False), row_noise[rows, None]
            if norms is not self._norms:
                is_plain = is_white and self.live.all()
                norms[rows] = (
                    np.vecdot(table, table).real if is_plain else power(table) @ precisions
                )
            pieces = table.reshape(-1, len(table) if len(table) % piece else piece, d)
            shifts = roots[rows, None] * offsets
            products = (pieces @ projector).reshape(-1, k + 1) - shifts
            totals, x = strengths + noise, extended[rows]
            x[:, :k], x[:, k], spreads[rows] = products[:, :k] / totals, roots[rows], noise / totals
            centred = norms[rows] - roots[rows] * (2 * products[:, k] + shifts[:, k]).real
            misfits[rows] = centred - np.vecdot(power(x[:, :k]), totals + noise)
            log_determinants[rows] = -np.log(spreads[rows]) @ np.ones(k)
            weighted = x.conj() / noise
            targets = (weighted.reshape(len(pieces), -1, k + 1).mT @ pieces).sum(axis=0)
            sums = (
                power(table - np.outer(roots[rows], mean)).sum(axis=0) if squares else np.zeros(0)
            )
            return [weighted.T @ x, targets, sums]

        gram, targets, sums = add_up(visit, blocks(n, 8 * piece), threads)
        self._norms = norms if is_white else None
        targets -= np.outer(gram[:, k], mean)
        moments, diagonal = adjoint(extended) @ extended, np.diag_indices(k)
        gram[diagonal] += self.counts / row_noise @ spreads
        moments[diagonal] += self.counts @ spreads
        posterior = Posterior(extended[:, :k], spreads, np.maximum(misfits, 0), log_determinants)
        return posterior, Sums(gram[None], targets * self.live, sums, moments)

    def compressed(self, units: Array, origin: Array, threads: Threads) -> tuple[Self, Array]:
        """Fewer rows with the same sums in each unit, and the unit of each.

        A large unit becomes one row for its mean, and the Cholesky factor of its scatter about that
        mean. ``origin`` is a point near the data.
        """
        d, sizes = self.shape[1], np.bincount(units)
        is_large = sizes > 2 * d + 2
        if not self._is_plain or d > LARGEST_GRAM or 2 * sizes[is_large].sum() < units.size:
            return self, units
        rest = np.flatnonzero(~is_large[units])
        tables, counts, owners = [self.table[rest]], [np.ones(rest.size)], [units[rest]]
        members = np.split(np.argsort(units, kind="stable"), np.cumsum(sizes))

        def scatter(unit: int, rows: slice) -> list[Array]:
            block = self.table[members[unit][rows]].astype(self.dtype, copy=False)
            block -= origin
            return [adjoint(block) @ block, np.ones(len(block)) @ block]

        for unit in np.flatnonzero(is_large).tolist():
            n = sizes[unit]
            gram, total = add_up(partial(scatter, unit), blocks(n, _BLOCK_CELLS // d), threads)
            root = gram_root(gram - np.outer(total.conj(), total / n))
            tables += [np.sqrt(n) * (origin + total / n)[None], root]
            counts += [np.array([n]), np.zeros(len(root))]
            owners += [np.full(len(root) + 1, unit)]
        fewer = type(self)(np.vstack(tables), self.live, np.concatenate(counts))
        return fewer, np.concatenate(owners)
