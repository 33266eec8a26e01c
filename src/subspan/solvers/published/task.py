"""The cells to fit, in the forms that the methods read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isqrt
from typing import Any

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import MOST_DENSE_CELLS, Cells
from subspan.linalg.compressed import CompressedRows, count_cells
from subspan.linalg.factored import Factored
from subspan.linalg.factors import Factors
from subspan.linalg.threads import Threads
from subspan.linalg.thresholding import spectral_norm
from subspan.losses import EntrySampling, SquaredLoss
from subspan.solvers.iteration import Step
from subspan.solvers.limits import LARGEST_RANK

Steps = Iterator[Step[Factored]]

MOSTLY = 0.5  # Past this share of cells, filling the gaps and truncating about halves the error.
_FACTOR_ENTRIES = 10_000_000


@dataclass(frozen=True)
class Task:
    """Fit ``cells`` by a low-rank matrix plus, if ``centred``, a free centre for each column.

    Subtracting observed means would leave their errors behind as one more component, and exact
    recovery would be lost. So the best centres for each iterate are part of the loss, and a method
    that reads only ``loss`` needs to know nothing of them.

    If ``weighted``, the unknown is the matrix with each row and column times its ``roots``.
    """

    cells: Cells
    rng: np.random.Generator
    threads: Threads
    centred: bool = False
    weighted: bool = False
    _grouped: dict[tuple[int, type], CompressedRows] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    @property
    def density(self) -> float:
        return max(len(self.cells), 1) / (self.shape[0] * self.shape[1])

    @property
    def most_rank(self) -> int:
        return min(self.shape[0] - self.centred, self.shape[1])

    @property
    def rank_limit(self) -> int:
        """The rank at which factors would outgrow both the cells and a modest memory."""
        room = max(2 * len(self.cells), _FACTOR_ENTRIES) // sum(self.shape)
        return min(self.shape) if self.sampling.is_dense else max(room, LARGEST_RANK)

    def check_rank(self, rank: int, cause: str) -> None:
        if self.rank_limit <= rank < min(self.shape):
            raise ValueError(
                f"{cause} needs a rank above {rank}, the limit for a sparse matrix of this size. "
                "Bound the rank with n_components, or use a penalty large enough for the noise."
            )

    def rank_with_covariances(self, wanted: int | None = None) -> int:
        """The most rank at which every line can have a covariance matrix, if that is ``wanted``."""
        most = isqrt(max(MOST_DENSE_CELLS, 16 * len(self.cells)) // sum(self.shape))
        if wanted is not None and wanted > most:
            raise ValueError(
                f"At n_components={wanted} this method needs "
                f"{8 * sum(self.shape) * wanted**2 / 1e9:,.1f} GB. Its limit here is {most}; "
                "LMaFit and ALS need far less memory."
            )
        return min(most, self.most_rank)

    def grouped(self, axis: int, dtype: type[np.floating] = np.float64) -> CompressedRows:
        """The cells by row (axis 0) or by column."""
        if (axis, dtype) not in self._grouped:
            cells = self.cells.transposed() if axis else self.cells
            self._grouped[axis, dtype] = cells.by_row(dtype)
        return self._grouped[axis, dtype]

    @cached_property
    def counts(self) -> tuple[Array, Array]:
        """The number of cells in each row, and in each column."""
        return self.grouped(0).counts, count_cells(self.cells.columns, self.shape[1])

    @cached_property
    def roots(self) -> tuple[Array, Array]:
        """Square roots of each line's relative share of cells, mixed evenly with equal shares."""
        rows, columns = (
            np.sqrt(0.5 + 0.5 * (counts / (counts.mean() or 1) if self.weighted else counts**0))
            for counts in self.counts
        )
        return rows, columns

    @cached_property
    def sampling(self) -> EntrySampling:
        cells, (rows, columns) = self.grouped(0), self.roots
        if not self.weighted:
            return EntrySampling(cells)
        return EntrySampling(cells, 1 / (rows.repeat(cells.counts) * columns[cells.indices]))

    @cached_property
    def loss(self) -> SquaredLoss:
        sampling, values = self.sampling, self.sampling.cells.values
        if self.centred:
            return SquaredLoss(replace(sampling, centred=True), sampling.centre(values.copy())[0])
        return SquaredLoss(sampling, values)

    @cached_property
    def size(self) -> float:
        """The norm of the values that are to be fitted."""
        return float(np.linalg.norm(self.loss.targets))

    @cached_property
    def largest_alpha(self) -> float:
        """The least penalty on the nuclear norm at which the solution is zero."""
        return spectral_norm(self.loss.descent(self.loss.targets), 1e-4)

    def stepping(self, step: float | None) -> dict[str, Any]:
        """A given step; or else 1 on a plain table, and a line search where a fixed one crawls."""
        if step is None and not self.sampling.is_dense:
            return {"step": 0.5 / self.density, "growth": 1.25}
        repeats = step is None and self.loss.lipschitz > 1
        return {"step": step or 1.0, "growth": 1.25 if repeats else 1.0}

    def freedom(self, rank: float) -> float:
        """The number of parameters in a fit of this rank."""
        n, m = self.shape
        return rank * (n - self.centred + m - rank) + self.centred * m

    def centres(self, matrix: Factored) -> Array:
        if not self.centred:
            return np.zeros(self.shape[1])
        return self.sampling.centre(self.sampling.cells.values - self.sampling(matrix))[1]

    def factors(self, matrix: Factored) -> Factors:
        """The fitted values: the matrix without its weights, and with its centres."""
        rows, columns = self.roots
        return Factors(
            np.column_stack([matrix.left / rows[:, None], np.zeros(rows.size)]),
            np.column_stack([matrix.right / columns[:, None], self.centres(matrix)]),
        )

    def step(self, matrix: Factored, misfit: float, before: float) -> Step[Factored]:
        """A step of a method that lowers ``misfit``, the norm of the residuals, at a fixed rank.

        It is done when the misfit is small beside the values, or has stopped changing.
        """
        left_to_do = min(misfit / self.size, abs(1 - misfit / before)) if misfit else 0.0
        return Step(matrix, misfit**2 / 2, left_to_do)
