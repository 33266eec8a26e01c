"""What is kept of a chain: mean factors, and a Gaussian model of a row given the columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from subspan._kernels.cells import leverage_of_cells
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows, Pattern
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import RowSolution, solve_rows, with_intercept
from subspan.linalg.shards import AnyRows
from subspan.linalg.threads import Threads
from subspan.solvers.bayes.pattern import PatternFeatures
from subspan.solvers.bayes.priors import LevelPrior
from subspan.solvers.bayes.response import Response, Uncertain

_BLOCK_NUMBERS = 2**22  # Covariances are made for a block of rows at a time.
_LEVEL_STEPS = 4
_LINK_STEPS = 6


class Rows(NamedTuple):
    """Solved rows: factors with the offset last, relative noise variances, and observed columns."""

    factors: Array
    noise: Array
    pattern: Pattern


@dataclass(frozen=True)
class RowModel:
    """A row has factors ``features @ coefficients + z @ spread`` with ``z`` standard normal.

    Column ``j`` adds variance ``noise_j``, and ``doubt_j`` because its own factors are uncertain.
    Each row has a relative variance, whose inverse is ``Gamma(shape, shape)``. If ``weighs_rows``,
    that scales the row's noise alone, and a noisy row is trusted less. Otherwise it scales signal
    and noise alike, which widens the row's intervals and leaves its fit as it is.
    """

    columns: Array
    describe: PatternFeatures
    coefficients: Array
    spread: Array
    loadings: Array  # The effect of z on each column.
    noise: Array
    doubt: Array
    counts: Array  # The training cells in each column.
    shape: float
    weighs_rows: bool
    response: Response | None
    reading: Response | None = None  # Takes the index to values; the response, or sharper.

    @classmethod
    def from_covariance(
        cls, columns: Array, covariance: Array, *, rank: int, noise: Array, doubt: Array,
        **fields: Any,
    ) -> Self:  # fmt: skip
        """Keep the ``rank`` directions of the covariance that stand out most from the noise."""
        values, vectors = np.linalg.eigh(covariance)
        spread = (vectors * np.sqrt(np.maximum(values, 0))).T
        loadings = with_intercept(columns) @ spread.T
        axes = np.linalg.eigh((loadings.T / (noise + doubt)) @ loadings)[1][:, -rank:]
        fields |= {"spread": axes.T @ spread, "loadings": loadings @ axes}
        return cls(columns, noise=noise, doubt=doubt, **fields)

    def check(self) -> None:
        if len(self.loadings) != len(self.columns):
            raise ValueError("the loadings do not match the columns.")

    def regress(
        self, cells: CompressedRows, row_noise: Array, threads: Threads, covariance: bool = False
    ) -> RowSolution:
        """The posterior of ``z`` for cells that hold deviations from the prior mean."""
        return solve_rows(
            cells,
            self.loadings,
            np.eye(self.loadings.shape[1]),
            row_weights=1 / row_noise if self.weighs_rows else None,
            column_weights=1 / (self.noise + self.doubt),
            covariance=covariance,
            threads=threads,
        )

    def blocks(self, n_rows: int) -> Iterator[Array]:
        """Runs of rows whose covariances fit in a bounded amount of memory."""
        size = _BLOCK_NUMBERS // self.loadings.shape[1] ** 2
        return (np.arange(start, min(start + size, n_rows)) for start in range(0, n_rows, size))

    def deviations(self, cells: CompressedRows, factors: Array) -> CompressedRows:
        """The cells less the entries that these row factors give."""
        return cells.with_values(cells.values - self._entries(cells, factors))

    def _entries(self, cells: CompressedRows, factors: Array) -> Array:
        return Factors(factors, self.columns).at(cells.row_of_cells(), cells.indices)

    def targets(self, cells: CompressedRows, factors: Array | None = None) -> CompressedRows:
        """Observed cells as the linear model sees them, if their rows have these factors."""
        if self.response is None:
            return cells
        return self.response.targets(
            cells, None if factors is None else self._entries(cells, factors)
        )

    def energies(self, deviations: CompressedRows, threads: Threads) -> tuple[Array, Array]:
        """Each row's ``z`` and squared Mahalanobis length, at a relative variance of 1."""
        solution = self.regress(deviations, np.ones(deviations.n_rows), threads)
        return solution.means, solution.misfits + np.square(solution.means).sum(axis=1)

    def relative_variance(self, energies: Array, freedom: Array) -> Array:
        variance: Array = (2 * self.shape + energies) / (2 * self.shape + freedom)
        return variance

    def solve(self, cells: CompressedRows, threads: Threads) -> Rows:
        """The posterior mean and noise level of rows that the chain did not see."""
        rows = self._solve_linear(self.targets(cells), threads)
        for _ in range(_LINK_STEPS if self.response and self.response.is_linearised else 0):
            rows = self._solve_linear(self.targets(cells, rows.factors), threads)
        return rows

    def _solve_linear(self, cells: CompressedRows, threads: Threads) -> Rows:
        prior = self.describe(cells) @ self.coefficients
        deviations = self.deviations(cells, prior)
        z, energies = self.energies(deviations, threads)
        noise = self.relative_variance(energies, cells.counts)
        for block in self.blocks(cells.n_rows if self.weighs_rows else 0):
            part = deviations.take(block)
            for _ in range(_LEVEL_STEPS):
                solution = self.regress(part, noise[block], threads, covariance=True)
                used = z.shape[1] - np.square(solution.covariance_roots).sum(axis=(1, 2))
                misfits = solution.misfits * noise[block]
                noise[block] = self.relative_variance(misfits, np.maximum(part.counts - used, 0))
            z[block] = self.regress(part, noise[block], threads).means
        return Rows(prior + z @ self.spread, noise, cells.pattern())

    def covariance_roots(self, rows: Rows, which: Array, threads: Threads) -> Array:
        """Roots of the posterior covariance of ``z`` in some of the rows."""
        cells, noise = rows.pattern.zeros(which), rows.noise[which]
        if self.response and self.response.is_linearised:
            cells = self.targets(cells, rows.factors[which])  # Only the weights matter.
        roots = self.regress(cells, noise, threads, True).covariance_roots
        return roots if self.weighs_rows else roots * np.sqrt(noise)[:, None, None]


@dataclass(frozen=True)
class Posterior:
    """The training rows and the model of a row.

    A row with no observations is taken to be the average training row. ``feature_variance`` is
    what it adds to each column's variance by having an unknown pattern.
    """

    model: RowModel
    rows: Rows
    average_row: Array
    average_noise: float
    feature_variance: Array

    @classmethod
    def summarise(
        cls, model: RowModel, factors: Array, noise: Array, cells: AnyRows, features: Array,
        pattern: Pattern, threads: Threads,
    ) -> Self:  # fmt: skip
        """Put the parts together. Rows that the chain took as equal get their levels here."""
        if not model.weighs_rows:
            energies = cells.for_rows(_energies, features, model=model, threads=threads)
            scale = max(cells.indptr[-1], 1) / max(energies.sum(), 1)
            model = replace(model, shape=LevelPrior(cells.counts).shape(energies * scale))
            noise = model.relative_variance(energies, cells.counts)
        effects = with_intercept(model.columns) @ model.coefficients.T
        variance = _variance_of_entries(features.astype(np.float64), effects)
        rows = Rows(factors, noise, pattern)
        return cls(model, rows, factors.mean(axis=0), float(noise.mean()), variance)

    @property
    def factors(self) -> Factors:
        return Factors(self.rows.factors, self.model.columns)

    def uncertain(
        self, rows: Array, columns: Array, factors: Factors, threads: Threads
    ) -> Uncertain:
        """How a new observation of each cell varies about the index that ``factors`` give it.

        The position after the last row or column stands for one that has no observations.
        """
        model, (n, m) = self.model, (len(self.rows.factors), len(self.model.columns))
        levels = np.append(self.rows.noise, self.average_noise)[rows]
        noise = np.append(model.noise, model.noise.mean())[columns] * levels
        unknown_row = np.square(model.loadings).sum(axis=1) + self.feature_variance
        variance = np.append(model.doubt, 0)[columns] * levels
        variance[rows == n] += np.append(unknown_row, unknown_row.mean())[columns[rows == n]]
        if (columns == m).any():
            design = np.vstack([self.rows.factors, self.average_row])[rows[columns == m]]
            unknown = _variance_of_entries(model.columns, with_intercept(design))
            variance[columns == m] += unknown + model.doubt.max()

        known = np.flatnonzero((rows < n) & (columns < m))
        known = known[np.argsort(rows[known], kind="stable")]
        distinct, local = np.unique(rows[known], return_inverse=True)
        for block in model.blocks(distinct.size):
            roots = model.covariance_roots(self.rows, distinct[block], threads)
            span = slice(*np.searchsorted(local, [block[0], block[-1] + 1]))
            within = (local[span] - block[0]).astype(np.int32)
            leverage = np.empty(within.size)
            leverage_of_cells(roots, model.loadings, within, columns[known[span]], leverage)
            variance[known[span]] += leverage
        return Uncertain(
            columns, factors.at(rows, columns), variance, noise, model.reading or model.response
        )


def _energies(cells: CompressedRows, features: Array, model: RowModel, threads: Threads) -> Array:
    return model.energies(model.deviations(cells, features @ model.coefficients), threads)[1]


def _variance_of_entries(lines: Array, design: Array) -> Array:
    """For each row ``d`` of the design, the variance of ``x . d`` over the rows ``x`` of lines."""
    centred = lines - lines.mean(axis=0)
    variance = np.einsum("ij,ij->i", design @ (centred.T @ centred / len(lines)), design)
    return np.asarray(np.maximum(variance, 0))
