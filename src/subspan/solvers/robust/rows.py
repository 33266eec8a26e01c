"""Robust scores of rows under a factor model whose columns are known."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from subspan._kernels.jit import plain
from subspan._kernels.robust import CHUNK, LENIENT, judge_cells
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.ridge import solve_rows
from subspan.linalg.threads import Threads

_BLOCK_CELLS = 100_000
_MOST_STEPS = 30
_SETTLED = 0.02  # The largest change in the root of a weight, relative to the row's usual one.


@dataclass(frozen=True)
class Columns:
    """``y = means + loadings @ u + noise``, where ``u`` is standard normal.

    ``noise`` holds variances.
    """

    loadings: Array
    means: Array
    noise: Array

    @property
    def rank(self) -> int:
        return int(self.loadings.shape[1])

    def marginal(self) -> Self:
        """The model of each column alone."""
        variances = self.noise + np.square(self.loadings).sum(axis=1)
        return replace(self, loadings=self.loadings[:, :0], noise=variances)


class Judgement(NamedTuple):
    """Rows as one step under ``columns`` left them.

    ``residuals`` holds each cell's error when predicted from the rest of its row, in standard
    deviations, and ``shares`` the part of that variance which is the cell's own noise.
    ``covariance`` is that of the scores' errors, summed with the rows' ``masses``.
    """

    columns: Columns
    scores: Array
    masses: Array
    covariance: Array
    totals: Array
    residuals: Array
    shares: Array


@dataclass(frozen=True)
class Rows:
    """Cells, whose ``roots`` say how far each is trusted.

    A row's noise is ``scales`` times the usual. ``breadths`` holds the prior variance of its
    scores, which follows them if they are far out, or a large row would pass for a noisy one.
    """

    cells: CompressedRows
    scales: Array
    breadths: Array

    @classmethod
    def first_look(cls, cells: CompressedRows, columns: Columns, threads: Threads) -> Self:
        """Distrust the cells that stand out in their own column, unless their whole row does."""
        rows = cls(replace(cells, roots=np.ones(cells.values.size)), *np.ones((2, cells.n_rows)))
        rows.judge(columns.marginal(), threads)
        rows.breadths[:] = rows.scales**2
        return rows

    @property
    def roots(self) -> Array:
        assert self.cells.roots is not None
        return self.cells.roots

    def copy(self) -> Self:
        cells = replace(self.cells, roots=self.roots.copy())
        return type(self)(cells, self.scales.copy(), self.breadths.copy())

    def take(self, rows: Array) -> Self:
        return type(self)(self.cells.take(rows), self.scales[rows], self.breadths[rows])

    def judge(
        self,
        columns: Columns,
        threads: Threads,
        cut: float = LENIENT,
        influence: tuple[Array, Array] | None = None,
        voices: Array | None = None,
    ) -> Judgement:
        """Solve each row at its present weights, then renew those and the scales in place.

        If the columns were fitted to these rows, a cell's leverage on its column is its weight
        times the entries of ``influence`` for its row and for its column. If ``voices`` is given,
        only the cells that it marks count toward the noise.
        """
        cells, (m, k) = self.cells, columns.loadings.shape
        n = cells.n_rows
        leverages, pulls = influence or (np.zeros(n), np.zeros(m))
        lines = plain(np.column_stack([columns.loadings, columns.means, columns.noise, pulls]))
        voices = np.ones(cells.values.size, bool) if voices is None else voices
        scores, masses = np.empty((n, k)), np.empty(n)
        residuals, shares = np.empty((2, cells.values.size))

        def block(start: int, stop: int) -> tuple[Array, Array]:
            rows, span = slice(start, stop), slice(cells.indptr[start], cells.indptr[stop])
            indptr, roots = cells.indptr[start : stop + 1] - span.start, self.roots[span]
            part = CompressedRows(indptr, cells.indices[span], cells.values[span], m, roots)
            spread: Array = np.empty((stop - start, 0, 0))
            if k:
                self.breadths[rows][part.counts <= 2 * k] = 1  # Too few cells to prove it large.
                scores[rows], _, _, spread = solve_rows(
                    part, columns.loadings, np.eye(k), shifts=columns.means,
                    column_weights=1 / columns.noise, strengths=1 / self.breadths[rows],
                    covariance=True,
                )  # fmt: skip
                sizes = np.einsum("ia,ia->i", *[scores[rows]] * 2)
                self.breadths[rows] = np.maximum(sizes / (k + 3 * np.sqrt(k) + 3), 1)
            totals, work = np.zeros((m, 4)), np.empty((k + 5, CHUNK))
            judge_cells(
                indptr, part.indices, part.values, roots, voices[span],
                lines, scores[rows], spread, leverages[rows], cut,
                self.scales[rows], residuals[span], shares[span], totals, work,
            )  # fmt: skip
            masses[rows] = part.counts / np.maximum(self.scales[rows] / 2, 1) ** 2
            spread = (spread * np.sqrt(masses[rows, None, None])).reshape((stop - start) * k, k)
            return spread.T @ spread, totals

        marks = np.arange(0, cells.values.size + n * k, max(_BLOCK_CELLS, 20 * m))[1:]
        edges = np.unique([0, *np.searchsorted(cells.indptr + np.arange(n + 1) * k, marks), n])
        parts = threads.run([partial(block, *pair) for pair in pairwise(edges.tolist())])
        covariance, totals = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return Judgement(columns, scores, masses, covariance, totals, residuals, shares)


class Solved(NamedTuple):
    """Each row's scores, and each cell's residual and share as in ``Judgement``."""

    scores: Array
    residuals: Array
    shares: Array


def solve_robustly(cells: CompressedRows, columns: Columns, threads: Threads) -> Solved:
    """Reweight each row until its own weights settle, so that no row depends on another."""
    rows = Rows.first_look(cells, columns, threads)
    solved = Solved(np.empty((cells.n_rows, columns.rank)), *np.empty((2, cells.values.size)))
    lines, places = np.arange(cells.n_rows), np.arange(cells.values.size)
    for _ in range(_MOST_STEPS):
        before = rows.roots.copy()
        found = rows.judge(columns, threads)
        solved.scores[lines] = found.scores
        solved.residuals[places], solved.shares[places] = found.residuals, found.shares
        counts = rows.cells.counts
        changes = rows.cells.matrix(np.square(rows.roots - before)).sum(axis=1)
        moving = changes * rows.scales**2 > _SETTLED**2 * (1 + counts / 10)
        if not moving.any():
            break
        if not moving.all():
            rows = rows.take(np.flatnonzero(moving))
            lines, places = lines[moving], places[np.repeat(moving, counts)]
    return solved
