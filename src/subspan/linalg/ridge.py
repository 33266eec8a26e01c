"""One Bayesian ridge regression per row: the step that every factor model repeats."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from subspan._kernels.jit import plain
from subspan._kernels.rows import aligned_zeros, padded_width, solve_block, workspace
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.shards import AnyRows
from subspan.linalg.threads import Threads

# In multiply-adds: less is not worth waking a thread for, and more would delay Ctrl-C.
_SMALLEST_TASK = 6e6
_LARGEST_TASK = 2e9


class RowSolution(NamedTuple):
    """What ``solve_rows`` finds, one entry per row."""

    means: Array
    draws: Array
    misfits: Array
    covariance_roots: Array


def solve_rows(
    cells: AnyRows,
    design: Array,
    precision: Array,
    *,
    shifts: Array | None = None,
    row_weights: Array | None = None,
    column_weights: Array | None = None,
    strengths: Array | None = None,
    pulls: Array | None = None,
    normals: Array | None = None,
    previous: Array | None = None,
    reflection: float = 0.0,
    covariance: bool = False,
    threads: Threads | None = None,
) -> RowSolution:
    """For each row ``i``, find the Gaussian whose energy (twice its negative log density) is

        sum_j w_ij (y_ij - shifts_j - design_j . x)^2  +  strengths_i x' precision x - 2 pulls_i . x

    The sum runs over the row's cells, and ``w_ij`` is the product of the row's, the column's and
    the cell's weight. Arithmetic has the precision of ``cells.values``. With ``d`` unknowns, a row
    of ``n`` cells costs about ``n d^2 / 2 + d^3 / 6`` multiply-adds.

    Returns
    -------
    means : (n_rows, d)
        The minimisers.
    draws : (n_rows, d)
        ``means + normals @ R``, a draw from the Gaussian; the means if ``normals`` is not given.
        Given the ``previous`` draw, the new one is over-relaxed (Adler 1981): it has the same
        distribution, and correlation ``-reflection`` with the previous one.
    misfits : (n_rows,)
        The first sum, at ``draws``. It comes from the Gram matrix, so its error is a few
        roundings of the sum at ``x = 0``.
    covariance_roots : (n_rows, d, d)
        Lower triangular ``R`` with covariance ``R'R``. Empty unless ``covariance`` is set.
    """
    if len(design) != cells.n_columns:
        raise ValueError(
            f"The design has {len(design)} rows for {cells.n_columns} columns of cells."
        )
    found = cells.for_rows(
        _solve, row_weights, strengths, pulls, normals, previous,
        design=_Design(design, shifts, column_weights, cells.dtype), precision=precision,
        reflection=float(reflection), covariance=covariance, threads=threads or Threads(),
    )  # fmt: skip
    means, draws, misfits, roots = found
    return RowSolution(means, means if normals is None else draws, misfits, roots)


@dataclass(frozen=True)
class _Design:
    """What all rows are regressed on. It is packed for the kernel once, wherever it is used."""

    matrix: Array
    shifts: Array | None
    weights: Array | None
    dtype: np.dtype[np.floating]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "packed"}

    def take(self, columns: Array) -> "_Design":
        shifts, weights = (x if x is None else x[columns] for x in (self.shifts, self.weights))
        return _Design(self.matrix[columns], shifts, weights, self.dtype)

    @cached_property
    def packed(self) -> tuple[Array, Array]:
        """Each column's weighted regressors and shift in whole vectors, and its root weight."""
        (m, d), dtype = self.matrix.shape, self.dtype
        roots = np.sqrt(_checked(self.weights, dtype, m))
        packed = aligned_zeros((m, padded_width(d, dtype)), dtype)
        packed[:, :d] = self.matrix
        if self.shifts is not None:
            packed[:, d] = -self.shifts
        if self.weights is not None:
            packed *= roots[:, None]
        return packed, roots


def _checked(array: Array | None, dtype: np.dtype[np.floating], *shape: int) -> Array:
    """An array as the kernel takes it. None stands for weights of 1, or for no matrix."""
    if array is None:
        return np.ones(shape, dtype) if len(shape) == 1 else np.empty((0, shape[1]), dtype)
    if array.shape != shape:
        raise ValueError(f"Expected an array of shape {shape}, got {array.shape}.")
    return plain(array, dtype)


def _solve(
    cells: CompressedRows, row_weights: Array | None, strengths: Array | None, pulls: Array | None,
    normals: Array | None, previous: Array | None, *,
    design: _Design, precision: Array, reflection: float, covariance: bool, threads: Threads,
) -> tuple[Array, Array, Array, Array]:  # fmt: skip
    dtype, n, (m, d) = cells.dtype, cells.n_rows, design.matrix.shape
    if cells.indices.size < m // 2:  # Such as one new row: pack only the columns that it has.
        design, m = design.take(cells.indices), cells.indices.size
        cells = replace(cells, indices=np.arange(m, dtype=np.int32), n_columns=m)
    packed, roots = design.packed

    means = np.empty((n, d), dtype)
    draws = np.empty((0 if normals is None else n, d), dtype)
    misfits = np.empty(n, dtype)
    covariance_roots = np.empty((n if covariance else 0, d, d), dtype)
    cell_roots = np.empty(0, dtype) if cells.roots is None else cells.roots
    arguments: tuple[Any, ...] = (
        *(plain(a) for a in (cells.indptr, cells.indices, cells.values)),
        plain(cell_roots, dtype), packed, roots, _checked(row_weights, dtype, n),
        _checked(precision, dtype, d, d), _checked(strengths, dtype, n),
        *(_checked(matrix, dtype, n, d) for matrix in (pulls, normals, previous)), reflection,
        means, draws, misfits, covariance_roots,
    )  # fmt: skip

    def solve(start: int, stop: int) -> None:
        work = workspace(packed.shape[1], dtype)
        solve_block(start, stop, work, float(np.finfo(dtype).eps), *arguments)

    edges = _balanced_edges(cells.indptr, packed.shape[1], threads.count)
    threads.run([partial(solve, start, stop) for start, stop in pairwise(edges)])
    return means, draws, misfits, covariance_roots


def with_intercept(factors: Array) -> Array:
    """The design for fitting factors and an offset against ``factors``: its offset becomes 1."""
    design = factors.copy()
    design[:, -1] = 1
    return design


def roomiest_rank(rank: int) -> int:
    """The largest rank that costs the kernel about as much as ``rank``: 14, 30, 46 and so on."""
    return -(-(rank + 2) // 16) * 16 - 2


def _balanced_edges(indptr: Array, width: int, n_threads: int) -> list[int]:
    """Cut the rows into tasks of about equal work."""
    n_rows, cells_per_solve = indptr.size - 1, 20 + width // 4
    work = (int(indptr[-1]) + n_rows * cells_per_solve) * width * (width + 16) / 2
    n_tasks = int(min(work / _SMALLEST_TASK, n_threads * np.ceil(work / n_threads / _LARGEST_TASK)))
    if n_tasks < 2:
        return [0, n_rows]
    cost = indptr + np.arange(n_rows + 1) * cells_per_solve
    return list(np.searchsorted(cost, np.arange(n_tasks + 1) * int(cost[-1]) // n_tasks).tolist())
