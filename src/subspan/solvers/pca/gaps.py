"""Samples with gaps. A pass costs ``k^2`` for each observed cell and ``k^3`` for each row."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.axes import power
from subspan.linalg.blocks import add_up, blocks
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.ridge import solve_rows
from subspan.linalg.threads import Threads
from subspan.solvers.pca.model import Model, Posterior, Sums
from subspan.solvers.pca.samples import Samples

_DENSE = 0.25  # Where more cells than this are observed, BLAS on a block beats sparse products.
_BLOCK_NUMBERS = 1 << 18


class GappySamples(Samples):
    """Observed cells by row. Their values may be complex."""

    def __init__(self, cells: CompressedRows, live: Array) -> None:
        self.cells, self.live = cells, live
        self.shape, self.dtype = (cells.n_rows, cells.n_columns), cells.values.dtype
        self.counts = np.ones(cells.n_rows)
        self.sizes = cells.counts if live.all() else self._row_totals(live)
        self.column_counts = np.bincount(cells.indices, minlength=cells.n_columns)
        self.is_dense = cells.values.size >= _DENSE * cells.n_rows * cells.n_columns

    def take(self, rows: Array) -> Self:
        return type(self)(self.cells.take(rows), self.live)

    def _row_totals(self, per_column: Array) -> Array:
        return np.asarray(self.cells.matrix(np.ones(self.cells.values.size)) @ per_column)

    def _centred(self, mean: Array, rows: slice) -> CompressedRows:
        indptr = self.cells.indptr[rows.start : rows.stop + 1]
        indices, values = (
            part[indptr[0] : indptr[-1]] for part in (self.cells.indices, self.cells.values)
        )
        return CompressedRows(indptr - indptr[0], indices, values - mean.take(indices), mean.size)

    def _matrix(self, cells: CompressedRows, values: Array) -> Any:
        matrix = cells.matrix(values)
        return matrix.toarray() if self.is_dense else matrix

    def residuals(self, model: Model, scores: Array, rows: slice) -> Any:
        cells = self._centred(model.mean, rows)
        values = cells.values
        for score, factor in zip(scores[rows].T, model.factors, strict=True):
            values -= np.repeat(score, cells.counts) * factor.take(cells.indices)
        return self._matrix(cells, values)

    def log_noise(self, model: Model) -> Array:
        return self._row_totals(np.log(np.where(self.live, model.column_noise, 1)))

    def infer(self, model: Model, row_noise: Array, threads: Threads) -> Posterior:
        return self._pass(model, row_noise, threads, None)[0]

    def expect(
        self, model: Model, row_noise: Array, threads: Threads, *, squares: bool = False
    ) -> tuple[Posterior, Sums]:
        posterior, (grams, targets, sums, moments) = self._pass(model, row_noise, threads, squares)
        size = len(targets)
        return posterior, Sums(_hermitian(grams.T, size), targets, sums, _hermitian(moments, size))

    def _pass(
        self, model: Model, row_noise: Array, threads: Threads, squares: bool | None
    ) -> tuple[Posterior, list[Array]]:
        """With ``squares`` of None, no sums are taken."""
        (n, d), k = self.shape, len(model.factors)
        out = Posterior(np.empty((n, k), self.dtype), np.empty((n, k)), np.empty(n), np.empty(n))
        (i, j), inner = np.tril_indices(k + 1), k * (k + 1) // 2

        def visit(rows: slice) -> list[Array]:
            cells, noise = self._centred(model.mean, rows), row_noise[rows]
            posterior, covariances = _solve(cells, model, noise)
            for whole, part in zip(out, posterior, strict=True):
                whole[rows] = part
            if squares is None:
                return []
            x = np.vstack([posterior.scores.T, np.ones(cells.n_rows)])
            moments = x.conj()[i] * x[j]
            moments[:inner] += covariances.reshape(cells.n_rows, k * k).T[(i * k + j)[:inner]]
            pattern = self._matrix(cells, np.ones(cells.values.size))
            return [
                (moments / noise) @ pattern,
                (x.conj() / noise) @ self._matrix(cells, cells.values),
                np.bincount(cells.indices, power(cells.values), d) if squares else np.zeros(0),
                moments @ (self.sizes[rows] > 0),
            ]

        # Each block gives a sum for every column, so it needs enough cells to be worth that.
        per_row = max(self.cells.values.size / n, 1)
        size = max(_BLOCK_NUMBERS / max(per_row, (k + 1) ** 2), min(4 * d / per_row, d), 32)
        return out, add_up(visit, blocks(n, int(size)), threads)


def _hermitian(triangles: Array, size: int) -> Array:
    i, j = np.tril_indices(size)
    matrices = np.empty((*triangles.shape[:-1], size, size), triangles.dtype)
    matrices[..., j, i], matrices[..., i, j] = triangles.conj(), triangles
    return matrices


def _solve(cells: CompressedRows, model: Model, noise: Array) -> tuple[Posterior, Array]:
    """The posterior of centred rows, and the covariance matrices of their scores."""
    k, weights, design = len(model.factors), 1 / model.column_noise, model.factors.T
    if not k:
        misfits, none = cells.matrix(power(cells.values)) @ weights, np.empty((noise.size, 0))
        return Posterior(none, none, misfits, 0 * noise), np.empty((noise.size, 0, 0))
    if is_complex := cells.values.dtype.kind == "c":
        # A complex cell is two real ones, and so is a score.
        indices = (2 * cells.indices[:, None] + np.arange(2, dtype=np.int32)).ravel()
        cells = replace(cells, indptr=2 * cells.indptr, indices=indices, n_columns=2 * weights.size)
        cells, weights = cells.with_values(cells.values.view(np.float64)), weights.repeat(2)
        design = np.hstack([design.real, -design.imag, design.imag, design.real]).reshape(-1, 2 * k)
    scores, _, misfits, roots = solve_rows(
        cells,
        design,
        np.eye(design.shape[1]),
        row_weights=1 / noise,
        column_weights=weights,
        covariance=True,
    )
    covariances = np.ascontiguousarray(roots.mT[:, :k]) @ roots
    log_determinants = -2 * np.log(np.einsum("ijj->ij", roots)).sum(axis=1)
    if is_complex:
        scores, covariances = (a[..., :k] + 1j * a[..., k:] for a in (scores, covariances))
        log_determinants /= 2
    spreads = np.einsum("ijj->ij", covariances).real
    return Posterior(scores, spreads, misfits * noise, log_determinants), covariances
