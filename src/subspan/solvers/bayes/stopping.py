"""How many draws are worth averaging."""

import numpy as np

from subspan._typing import Array
from subspan.linalg.compressed import random_cells
from subspan.solvers.bayes.chain import Chain

_WATCHED_CELLS = 4096
_SLOWEST_MIXING = 15.0
_STRETCHES = 4


class Watch:
    """Finds the draw after which one more would cut the root mean squared error by under ``tol``.

    After ``t`` draws the mean's own variance is about ``c / t``, measured here from the means of
    four consecutive stretches at cells that are gaps. One more draw removes ``c / t^2`` of it.
    The squared ``error`` cannot be less than the variance of single draws. On a handful of cells
    the chain wanders among equally good fits and ``c`` grows without end, so it is capped.
    """

    def __init__(self, chain: Chain, tol: float, error: float) -> None:
        self._chain, self._tol, self._error = chain, tol, error
        self._gaps = _typical_gaps(chain)
        self._sums, self._squares = [np.zeros(self._gaps[0].size)], np.zeros(self._gaps[0].size)

    def add(self) -> int | None:
        """Include the chain's present state. Every few draws, this gives how many are needed."""
        entries, sums = self._chain.estimate().at(*self._gaps), self._sums
        sums.append(sums[-1] + entries)
        self._squares += np.square(entries)
        t = len(sums) - 1
        if t < _STRETCHES**2 or t % _STRETCHES:
            return None
        stretches = np.diff(sums[:: t // _STRETCHES], axis=0) / (t // _STRETCHES)
        c = t * float(stretches.var(axis=0, ddof=1).mean()) / _STRETCHES
        variance = float(self._squares.mean() / t - np.square(sums[-1] / t).mean())
        return draws_needed(min(c / max(self._error, variance), _SLOWEST_MIXING), self._tol)


def draws_needed(share: float, tol: float) -> int:
    """If ``c`` is this share of the squared error."""
    return int(np.sqrt(share / (2 * tol)))


def _typical_gaps(chain: Chain) -> tuple[Array, Array]:
    """A sample of gaps, or of any cells if there are hardly any gaps."""
    by_row, count = chain.rows.cells, min(_WATCHED_CELLS, 256 + len(chain.cells) // 8)
    rows, columns = random_cells(by_row, chain.columns.cells, count, chain.rng)
    gaps = by_row.pattern(rows).mask()[rows, columns] == 0
    return (rows[gaps], columns[gaps]) if gaps.sum() >= 32 else (rows, columns)
