"""Rows with and without gaps, behind the same few calls."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.blocks import blocks
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import solve_rows
from subspan.linalg.svd import LowRankPlusSparse, partial_svd
from subspan.linalg.threads import Threads
from subspan.solvers.limits import LARGEST_RANK
from subspan.solvers.union.subspace import (
    Distances,
    Fit,
    Rules,
    Subspace,
    best_dimension,
    n_worthwhile,
    noise_variances,
)

_SWEEPS, _GROWTHS = 3, 6
_BLOCK = 2_000_000  # Numbers held at once for a block of rows.
_CACHED = 60_000  # As many as stay in the cache.
_NEARLY_FULL = 0.2  # From this share of cells on, products are faster with a dense matrix.


@dataclass(frozen=True)
class CompleteRows:
    """Rows without gaps, where every step is a matrix product."""

    table: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.table), self.table.shape[1]

    @cached_property
    def counts(self) -> Array:
        return np.full(len(self.table), self.table.shape[1])

    @cached_property
    def squares(self) -> Array:
        return np.asarray(np.vecdot(self.table, self.table))

    def take(self, rows: Array) -> Self:
        return type(self)(self.table[rows])

    def scaled(self, by_row: Array, by_column: Array) -> Self:
        table = self.table * by_row[:, None]
        return type(self)(np.multiply(table, by_column, out=table))

    def coefficients(self, subspace: Subspace) -> Array:
        """The most probable ``z`` of each row."""
        return np.asarray(self.table @ (subspace.loadings / (1 + subspace.strengths)))

    def column_misfits(self, subspace: Subspace, weights: Array) -> tuple[Array, Array]:
        """For each column, the weighted sum of its squared residuals, and of the weights."""
        residuals = self.table - self.coefficients(subspace) @ subspace.loadings.T
        return weights @ np.square(residuals), np.full(self.shape[1], weights.sum())

    def filled(self, subspace: Subspace) -> Any:
        return self.table

    def distances(self, subspaces: list[Subspace], threads: Threads) -> Distances:
        bases = np.hstack([each.basis for each in subspaces])
        strengths = np.concatenate([each.strengths for each in subspaces])
        starts = np.cumsum([0, *(each.dimension for each in subspaces[:-1])])
        inside, outside = np.empty((2, len(self.table), len(subspaces)))

        shares = np.array([strengths, strengths * (strengths + 2)]) / (1 + strengths) ** 2

        def measure(block: slice) -> None:
            squares = self.table[block] @ bases
            squares *= squares
            inside[block], explained = (np.add.reduceat(squares * s, starts, 1) for s in shares)
            outside[block] = np.maximum(self.squares[block, None] - explained, 0)

        height = max(_CACHED // strengths.size, 256)
        threads.run([partial(measure, block) for block in blocks(len(inside), height)])
        return Distances(inside, outside, np.add.reduceat(np.log1p(strengths), starts)[None])

    def fit(
        self, weights: Array, near: Subspace | None, rules: Rules, rng: np.random.Generator
    ) -> Fit:
        """Weighted probabilistic PCA (Tipping and Bishop, 1999). ``near`` lends its dimension."""
        (n, m), table = self.shape, self.table * np.sqrt(weights)[:, None]
        tried = rules.dimension or min(_most_dimensions(n, m, n * m), _reach(near))
        left, values, right = _svd(table, tried, rng)
        squares = values**2
        noises = noise_variances(squares, float(weights @ self.squares), (n, m), rules.least_noise)
        d = squares.size if rules.dimension else best_dimension(squares, noises, (n, m), 1)
        variances = np.maximum(squares[:d] / n - noises[d], squares[:d] / n / 2)
        subspace = Subspace.of(right[:, :d], variances, noises[d])
        return Fit(subspace, np.square(left[:, :d]).sum(axis=1))


@dataclass(frozen=True)
class GappyRows:
    """Rows with gaps. Each step solves a regression per row, over its observed cells alone."""

    cells: CompressedRows

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.n_rows, self.cells.n_columns

    @property
    def counts(self) -> Array:
        return self.cells.counts

    @cached_property
    def squares(self) -> Array:
        return np.asarray(self.cells.matrix(self.cells.values**2) @ np.ones(self.shape[1]))

    def take(self, rows: Array) -> Self:
        return type(self)(self.cells.take(rows))

    def scaled(self, by_row: Array, by_column: Array) -> Self:
        values = self.cells.values * by_row.repeat(self.counts) * by_column[self.cells.indices]
        return type(self)(self.cells.with_values(values))

    def coefficients(self, subspace: Subspace) -> Array:
        """The most probable ``z`` of each row."""
        return solve_rows(self.cells, subspace.loadings, np.eye(subspace.dimension)).means

    def column_misfits(self, subspace: Subspace, weights: Array) -> tuple[Array, Array]:
        """For each column, the weighted sum of its squared residuals, and of the weights."""
        residuals = self._residuals(self.coefficients(subspace), subspace.loadings)
        squares, seen = map(self.cells.matrix, (residuals**2, np.ones(residuals.size)))
        return weights @ squares, weights @ seen

    def filled(self, subspace: Subspace) -> Any:
        """The rows with their gaps filled from the subspace, as something to multiply by."""
        left, right = self.coefficients(subspace), subspace.loadings
        residuals = self._matrix(self._residuals(left, right))
        if isinstance(residuals, np.ndarray):
            return left @ right.T + residuals
        return LowRankPlusSparse(left, right, residuals)

    def distances(self, subspaces: list[Subspace], threads: Threads) -> Distances:
        found = Distances(*np.empty((3, self.shape[0], len(subspaces))))

        def measure(k: int) -> None:
            design, d = subspaces[k].loadings, subspaces[k].dimension
            for block in blocks(self.shape[0], _BLOCK // d**2):
                z, _, misfits, roots = solve_rows(
                    self._block(block), design, np.eye(d), covariance=True
                )
                found.inside[block, k], found.outside[block, k] = np.vecdot(z, z), misfits
                found.volume[block, k] = -2 * np.log(roots.diagonal(0, 1, 2)).sum(axis=1)

        threads.run([partial(measure, k) for k in range(len(subspaces))])
        return found

    def fit(
        self, weights: Array, near: Subspace | None, rules: Rules, rng: np.random.Generator
    ) -> Fit:
        """Add the directions that stand out in the residuals, alternate, and drop the weak ones.

        A direction may show only once the stronger ones fit well, so this repeats while it grows.
        """
        rows = self.scaled(np.sqrt(weights), np.ones(self.shape[1]))
        by_column = Cells.from_rows(rows.cells).transposed().by_row()
        n, m, size = self.shape[0], int((by_column.counts > 0).sum()), self.cells.values.size
        share, most = min(size / (n * m), 1), _most_dimensions(n, m, size)
        most = min(rules.dimension, n, m) if rules.dimension else most
        subspace = (near or Subspace(np.empty((self.shape[1], 0)), np.empty(0))).leading(most)
        for _ in range(_GROWTHS):
            before = subspace.dimension
            if before < most:
                subspace = rows._grown(subspace, most, share, rules, rng)
            for _ in range(_SWEEPS):
                subspace, z = rows._sweep(subspace, by_column, m, rules.least_noise)
            if rules.dimension is None:
                subspace = subspace.leading(max(n_worthwhile(share * subspace.strengths, n, m), 1))
            if subspace.dimension <= before or rules.dimension:
                break
        # Each column is fitted to only a share of the other rows.
        own = np.square(z[:, : subspace.dimension]).sum(axis=1)
        return Fit(subspace, own / (own + share * (1 - own)))

    def _grown(
        self, old: Subspace, most: int, share: float, rules: Rules, rng: np.random.Generator
    ) -> Subspace:
        residuals, least = self.cells.values, int(not old.dimension)
        if old.dimension:
            residuals = self._residuals(self.coefficients(old), old.loadings)
        tried = most if rules.dimension else min(most, _reach(old if old.dimension else None))
        _, values, right = _svd(self._matrix(residuals), tried - old.dimension, rng)
        squares, total = values**2, float(residuals @ residuals)
        noises = noise_variances(squares, total, self.shape, share * rules.least_noise)
        d = squares.size if rules.dimension else best_dimension(squares, noises, self.shape, least)
        new = Subspace.of(right[:, :d], squares[:d] / self.shape[0] / share, noises[d])
        return Subspace(np.hstack([old.basis, new.basis]), np.append(old.strengths, new.strengths))

    def _sweep(
        self, subspace: Subspace, by_column: CompressedRows, m: int, least_noise: float
    ) -> tuple[Subspace, Array]:
        """Solve for the rows and then the ``m`` observed columns. Gives the left vectors too."""
        n, d, size = self.shape[0], subspace.dimension, self.cells.values.size
        z = self.coefficients(subspace)
        seen = subspace.strengths * size / (n * m)
        resolved = seen / (
            1 + seen
        )  # The share of a coefficient's variance that its cells explain.
        spread = np.square(z).mean(axis=0) / resolved + 1e-100
        loadings, _, misfits, _ = solve_rows(by_column, z, np.diag(m * spread / subspace.strengths))
        left, triangle = np.linalg.qr(z)
        basis, values, turn = np.linalg.svd(loadings @ triangle.T, full_matrices=False)
        noise = misfits.sum() / max(size - (n + m - d) * resolved.sum(), n)
        return Subspace.of(basis, values**2 / n, max(noise, least_noise)), left @ turn.T

    def _block(self, rows: slice) -> CompressedRows:
        cells, bounds = self.cells, self.cells.indptr[rows.start : rows.stop + 1]
        span = slice(bounds[0], bounds[-1])
        return CompressedRows(
            bounds - bounds[0], cells.indices[span], cells.values[span], cells.n_columns
        )

    def _residuals(self, left: Array, right: Array) -> Array:
        fitted = Factors(*(np.pad(side, ((0, 0), (0, 1))) for side in (left, right)))
        return np.asarray(
            self.cells.values - fitted.at(self.cells.row_of_cells(), self.cells.indices)
        )

    def _matrix(self, values: Array) -> Any:
        matrix = self.cells.matrix(values)
        return matrix.toarray() if values.size > _NEARLY_FULL * np.prod(self.shape) else matrix


Rows = CompleteRows | GappyRows


def as_rows(cells: Cells) -> Rows:
    """A table if each cell is observed exactly once."""
    if len(cells) == cells.shape[0] * cells.shape[1]:
        table = np.full(cells.shape, np.nan)
        table[cells.rows, cells.columns] = cells.values
        if not np.isnan(table).any():
            return CompleteRows(table)
    return GappyRows(cells.by_row())


def _reach(near: Subspace | None) -> int:
    """How many dimensions to consider. A subspace that needs more gets them at its next fit."""
    return 24 if near is None else 2 * near.dimension + 4


def _most_dimensions(n: int, m: int, n_cells: int) -> int:
    """Leaves each row, and half of each column, to measure the noise with."""
    return int(max(min(n_cells / n - 1, n_cells / m / 2, LARGEST_RANK), 1))


def _svd(matrix: Any, rank: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Exact where the shorter side is short enough for that to be the faster way."""
    if not isinstance(matrix, np.ndarray) or min(matrix.shape) > 100 + 2 * rank:
        return partial_svd(matrix, rank, rng, 3)
    if len(matrix) < matrix.shape[1]:
        return _svd(matrix.T, rank, rng)[::-1]
    squares, right = np.linalg.eigh(matrix.T @ matrix)
    values, right = np.sqrt(np.maximum(squares[::-1][:rank], 0)), right[:, ::-1][:, :rank]
    floor = np.finfo(float).eps * values[0] + np.finfo(float).tiny
    return matrix @ (right / np.maximum(values, floor)), values, right
