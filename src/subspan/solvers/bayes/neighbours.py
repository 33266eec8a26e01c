"""A correction for rows that lie on a curved surface or in clusters.

One Gaussian prior pulls every row toward the same centre. Here a row is also pulled toward the
mean of the rows nearest to it: that mean is put through the row's own pattern of gaps, and what
the model then fails to recover of it is added to the row. On Gaussian data this adds only noise,
and held-out cells switch it off.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array

from subspan._kernels.select import largest_per_row
from subspan._typing import Array
from subspan.linalg.blocks import blocks
from subspan.linalg.cells import Cells
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import with_intercept
from subspan.linalg.threads import Threads
from subspan.solvers.bayes.posterior import Posterior, RowModel, Rows
from subspan.solvers.bayes.trials import advantage

_SIZES = np.array([2, 8, 32])
_MOST_REFERENCES = 16_384
_MOST_TRIAL_ROWS = 2048
_BLOCK = 64
_CELLS_AT_ONCE = 2**22
_MOST_WEIGHT = 1.5  # Over 1, because neighbours are picked for agreeing with the row as it stands.
_LEAST_ADVANTAGE = 1.5


@dataclass(frozen=True)
class Neighbourhoods:
    """Reference rows (every ``stride``-th training row) and the weight of each nearest one."""

    references: Array
    stride: int
    weights: Array

    @classmethod
    def of(cls, posterior: Posterior, weights: Array) -> "Neighbourhoods":
        stride = -(-len(posterior.rows.factors) // _MOST_REFERENCES)
        return cls(posterior.rows.factors[::stride].copy(), stride, weights)

    def correct(self, model: RowModel, rows: Rows, threads: Threads, *, training: bool) -> Rows:
        """The rows with the correction added. A training row is not its own neighbour."""
        factors, n = rows.factors.copy(), len(rows.factors)
        for block in blocks(n, n * _CELLS_AT_ONCE // (rows.pattern.indices.size + 64 * n + 1)):
            which = np.arange(block.start, block.stop)
            nearest = self.nearest(model, factors[block], which if training else None, threads)
            factors[block] += self.corrections(
                model, rows, which, nearest, [self.weights], threads
            )[0]
        return rows._replace(factors=factors)

    def nearest(
        self, model: RowModel, factors: Array, positions: Array | None, threads: Threads
    ) -> Array:
        """The nearest references to each row, by distance between the completed rows."""
        metric = np.transpose(np.linalg.qr(with_intercept(model.columns), mode="r"))
        centre = self.references.mean(axis=0)
        queries, points = (((x - centre) @ metric) for x in (factors, self.references))
        queries = np.column_stack([queries, np.ones(len(queries))]).astype(np.float32)
        points = np.vstack([points.T, -np.square(points).sum(axis=1) / 2]).astype(np.float32)
        nearest = np.empty((len(factors), self.weights.size), np.int32)

        def search(blocks: range) -> None:
            for start in blocks:
                block = slice(start, start + _BLOCK)
                closeness = queries[block] @ points
                if positions is not None:
                    (selves,) = np.nonzero(positions[block] % self.stride == 0)
                    closeness[selves, positions[block][selves] // self.stride] = -np.inf
                largest_per_row(closeness, np.empty(self.weights.size, np.float32), nearest[block])

        starts = range(0, len(factors), _BLOCK)
        threads.run([partial(search, starts[i : i + 16]) for i in range(0, len(starts), 16)])
        return nearest

    def corrections(
        self, model: RowModel, rows: Rows, which: Array, nearest: Array, weightings: list[Array],
        threads: Threads,
    ) -> list[Array]:  # fmt: skip
        """The change to the factors of some rows, under each weighting of their neighbours."""
        cells = rows.pattern.zeros(which)
        positions = cells.row_of_cells(), cells.indices
        prior = model.describe(cells) @ model.coefficients
        no_offsets = _without_offsets(model)
        indptr = np.arange(0, nearest.size + 1, nearest.shape[1])
        corrections = []
        for weights in weightings:
            mixing = csr_array(
                (np.tile(weights, len(which)), nearest.ravel(), indptr),
                shape=(len(which), len(self.references)),
            )
            local = mixing @ self.references - weights.sum() * prior
            seen = cells.with_values(Factors(local, no_offsets).at(*positions))
            recovered = model.regress(seen, rows.noise[which], threads).means @ model.spread
            corrections.append(local - recovered)
        return corrections


def _without_offsets(model: RowModel) -> Array:
    return np.column_stack([model.columns[:, :-1], np.zeros(len(model.columns))])


def try_neighbours(
    posterior: Posterior, probe: Cells, residuals: Array, threads: Threads
) -> tuple[Array | None, Array]:
    """The weight of each nearest row, if held-out cells support any, and the residuals then."""
    sizes = _SIZES[len(posterior.rows.factors) > 2 * _SIZES]
    if not sizes.size or not len(probe):
        return None, residuals
    means = (np.arange(sizes[-1]) < sizes[:, None]) / sizes[:, None]
    model, rows, hoods = posterior.model, posterior.rows, Neighbourhoods.of(posterior, means[-1])
    no_offsets = _without_offsets(model)

    def effects(cells: Cells, weightings: list[Array]) -> Array:
        which, local = np.unique(cells.rows, return_inverse=True)
        nearest = hoods.nearest(model, rows.factors[which], which, threads)
        shifts = hoods.corrections(model, rows, which, nearest, weightings, threads)
        at = local.astype(np.int32), cells.columns
        return np.column_stack([Factors(shift, no_offsets).at(*at) for shift in shifts])

    distinct = np.unique(probe.rows)
    tried = np.isin(probe.rows, distinct[:: -(-distinct.size // _MOST_TRIAL_ROWS)])
    candidates = effects(probe[tried], list(means))
    shares = nnls(candidates, residuals[tried])[0]
    shares /= max(shares.sum() / _MOST_WEIGHT, 1)
    after = residuals[tried] - candidates @ shares
    if advantage(after, residuals[tried]) < _LEAST_ADVANTAGE:
        return None, residuals
    corrected = residuals.copy()
    corrected[tried] = after
    if not tried.all():
        corrected[~tried] -= effects(probe[~tried], [shares @ means])[:, 0]
    return shares @ means, corrected
