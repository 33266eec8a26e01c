"""The running mean of a chain's draws, kept at the size of a few factor matrices."""

import numpy as np

from subspan._typing import Array
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import with_intercept
from subspan.linalg.svd import orthonormal
from subspan.solvers.bayes.chain import Chain
from subspan.solvers.bayes.posterior import Posterior, RowModel
from subspan.solvers.bayes.priors import FactorPrior

_BATCH = 8
_BATCH_NUMBERS = 2**26  # Fewer draws wait if they are large.


class Average:
    """Sums the products ``UV'``, never the factors, which drift and rotate from draw to draw.

    The sum is held as scores on an orthonormal basis of twice the chain's rank. Draws wait in a
    small batch; one step of subspace iteration then moves the basis, and the scores follow it.
    The rows' prior is summed on the same basis, so that it describes new rows in the same terms.
    """

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        n, m = chain.cells.shape
        self._width = min(2 * chain.rank, n, m)
        self._waiting: list[tuple[Factors, FactorPrior]] = []
        self._batch = min(max(_BATCH_NUMBERS // ((n + m) * (chain.rank + 1)), 2), _BATCH)
        self.count = 0
        self._scores, self._basis = np.zeros((n, 0), np.float32), np.zeros((m, 0), np.float32)
        self._coefficients = np.zeros((chain.rows.features.shape[1], 1))
        self._covariance = np.zeros((1, 1))
        self._row_offsets, self._row_levels = np.zeros(n), np.zeros(n)
        self._column_offsets, self._column_noise = np.zeros(m), np.zeros(m)
        self._column_doubt = np.zeros(m)
        self._log_shape = 0.0

    def add(self) -> None:
        """Include the chain's present state."""
        chain = self._chain
        estimate = chain.estimate()
        self._waiting.append((estimate, chain.rows.prior))
        self.count += 1
        self._row_offsets += estimate.left[:, -1]
        self._column_offsets += estimate.right[:, -1]
        self._row_levels += chain.rows.levels
        self._column_noise += chain.column_noise
        self._log_shape += np.log(chain.rows.shape)
        # How far a column's draw strays from its conditional mean, as seen by typical rows.
        typical = with_intercept(chain.rows.factors[:: 1 + len(chain.rows.factors) // 512])
        stray = chain.columns.factors - chain.columns.means
        moments = typical.T @ typical / len(typical)
        self._column_doubt += np.einsum("ij,ij->i", stray @ moments, stray)
        if len(self._waiting) == self._batch:
            self._fold()

    def _fold(self) -> None:
        if not self._waiting:
            return
        draws = [draw for draw, _ in self._waiting]
        left = np.hstack([self._scores, *(draw.left[:, :-1] for draw in draws)])
        right = np.hstack([self._basis, *(draw.right[:, :-1] for draw in draws)])
        start = self._basis
        if not start.size:
            start = np.hstack([draws[-1].right[:, :-1], draws[0].right[:, :-1]])[:, : self._width]
        basis = orthonormal(right @ (left.T @ (left @ (right.T @ start))))
        turns = right.T @ basis
        self._scores = left @ turns

        edges = self._basis.shape[1] + self._chain.rank * np.arange(len(draws))
        old, *new = (_keeping_offset(turn) for turn in np.split(turns, edges))
        self._coefficients = self._coefficients @ old
        self._covariance = old.T @ self._covariance @ old
        for turn, (_, prior) in zip(new, self._waiting, strict=True):
            spread = prior.covariance_root @ turn
            self._coefficients += prior.coefficients @ turn
            self._covariance += spread.T @ spread
        self._basis, self._waiting = basis, []

    def posterior(self, rows: Array | None = None) -> Posterior:
        """The summary of the draws so far. It may be wanted for only some ``rows``."""
        self._fold()
        chain, count = self._chain, self.count
        factors = Factors(
            np.column_stack([self._scores, self._row_offsets]) / count,
            np.ascontiguousarray(np.column_stack([self._basis, self._column_offsets / count])),
        )
        model = RowModel.from_covariance(
            factors.right,
            self._covariance / count,
            describe=chain.rows.describe,
            coefficients=self._coefficients / count,
            rank=chain.rank + 1,
            noise=self._column_noise / count,
            doubt=self._column_doubt / count,
            counts=chain.columns.cells.counts,
            shape=float(np.exp(self._log_shape / count)),
            weighs_rows=chain.rows.unequal,
            response=chain.response,
        )
        return Posterior.summarise(
            model, factors.left, count / self._row_levels, chain.rows.cells, chain.rows.features,
            chain.rows.cells.pattern(rows), chain.threads,
        )  # fmt: skip


def _keeping_offset(turn: Array) -> Array:
    """Extend a map between factors so that it passes the offset through."""
    whole = np.zeros((turn.shape[0] + 1, turn.shape[1] + 1))
    whole[:-1, :-1] = turn
    whole[-1, -1] = 1
    return whole
