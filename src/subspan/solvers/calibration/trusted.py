"""The subspace of the true signal, learnt from a period in which the sensors were right."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.observations import Observations
from subspan.scaling import Scaling
from subspan.solvers.alternating import alternate
from subspan.solvers.outcome import Problem

_LEAST_READINGS = 3
_MOST_ROUNDS = 100


@dataclass(frozen=True)
class Trusted:
    """Standardised rows with their gaps filled. A sensor that says nothing has scale 0."""

    rows: Array
    centres: Array
    scales: Array
    rank: int

    @classmethod
    def of(cls, table: Array, rank: int | None, threads: Threads) -> Self:
        """Fill the gaps, and the places of gross outliers, by ALS, which also finds a rank."""
        counts = (~np.isnan(table)).sum(axis=0)
        table = np.where(counts >= _LEAST_READINGS, table, np.nan)
        if np.isnan(table).all():
            raise ValueError(
                f"The trusted period has n_samples={len(table)} rows, and needs at least "
                f"{_LEAST_READINGS} readings of each sensor."
            )
        cells = Observations(table[~np.isnan(table).all(axis=1)]).cells
        scaling, outliers = Scaling.fit(cells, True, "columns")
        cells = cells.split(outliers)[0]
        cells = replace(cells, values=scaling.standardise(cells))
        centres, scales = scaling.centres[:-1], scaling.scales[:-1]
        cells = cells.split(np.flatnonzero(scales[cells.columns] == 0))[0]
        problem = Problem(cells, None, None, np.random.default_rng(0), threads)
        outcome = alternate(problem, alpha=None, tol=5e-4, max_iter=300)
        rows = outcome.solution.factors.table()[:-1, :-1] * (scales > 0)
        cells.write_into(rows)
        return cls(rows, centres, scales, max(outcome.rank, 1) if rank is None else rank)

    def subspace(self, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """The mean, and an ``m x rank`` basis, of some of the rows.

        Unequal noise would tilt the principal axes, so the covariance's diagonal is replaced by
        that of its own low-rank fit until it settles: iterated principal factors.
        """
        mean = self.rows[rows].mean(axis=0)
        centred = self.rows[rows] - mean
        covariance = centred.T @ centred / len(centred)
        variances = np.diag(covariance).copy()
        for _ in range(_MOST_ROUNDS):
            values, vectors = np.linalg.eigh(covariance)
            basis = vectors[:, -self.rank :] * np.sqrt(np.maximum(values[-self.rank :], 0))
            common = np.minimum(np.square(basis).sum(axis=1), variances)
            if (
                np.abs(common - np.diag(covariance)).max()
                <= 1e-3 * np.mean(variances - common) + 1e-14
            ):
                break
            np.fill_diagonal(covariance, common)
        basis = basis[:, values[-self.rank :] > 1e-13 * values[-1]]
        return self.centres + self.scales * mean, self.scales[:, None] * basis
