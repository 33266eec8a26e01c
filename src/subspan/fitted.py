"""A fitted low-rank matrix in the user's labels and units: its entries, and its best ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from subspan._kernels.select import largest_per_row
from subspan._typing import Array
from subspan.layout import Layout
from subspan.linalg.cells import Cells
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import with_intercept
from subspan.linalg.threads import Threads
from subspan.links import Link
from subspan.observations import Axis
from subspan.observations.times import Times
from subspan.solvers.outcome import Solution
from subspan.solvers.temporal.rows import Timing
from subspan.solvers.temporal.solution import Timeline

_AVERAGED_CELLS = 4_000_000
_BLOCK_CELLS = 2**18  # A block of whole rows stays in the second-level cache.


class Parts(NamedTuple):
    """``mean + column_offsets + scale * (row_offsets[:, None] + row_factors @ components)``."""

    mean: Array
    column_offsets: Array
    scale: Array
    row_offsets: Array
    row_factors: Array
    components: Array


@dataclass(frozen=True)
class FittedMatrix:
    """A solution seen through its layout. The position past the last stands for an unknown id.

    Under a link, the average row does not give the average values, so ``empty_row`` holds those.
    If rows are times, the ``timeline`` answers for their gaps in place of the solution.
    """

    layout: Layout
    solution: Solution
    empty_row: Array | None
    timeline: Timeline | None = None

    @classmethod
    def of(cls, layout: Layout, solution: Solution, timeline: Timeline | None = None) -> Self:
        factors, link = solution.factors, solution.link
        if link is None:
            return cls(layout, solution, None, timeline)
        columns = np.arange(len(factors.right) - 1)
        means = np.zeros(columns.size)
        rows = factors.left[: -1 : 1 + len(factors.left) * columns.size // _AVERAGED_CELLS]
        for block in np.array_split(rows, 1 + len(rows) * columns.size // _BLOCK_CELLS):
            means += link(Factors(block, factors.right[:-1]).table(), columns).sum(0) / len(rows)
        return cls(layout, solution, np.append(means, np.mean(means)), timeline)

    def fold_in(self, axis: Axis, cells: Cells, times: Times | None, threads: Threads) -> Self:
        """Other rows over the same columns, sharing the work already done on those."""
        layout, cells = self.layout.with_rows(axis, cells)
        solution, timeline = self.solution.fold_in(cells, threads), self.timeline
        if timeline is not None:
            timing = Timing(times or Times.unknown(axis.size), layout.rows.positions)
            static = timing.static(solution)
            timeline = timeline.fold_in(timing.spread(cells), timing.times, static, threads)
        other = type(self)(layout, solution, self.empty_row, timeline)
        for name in "_right", "_right_in_units", "_relative_units", "has_one_link":
            vars(other)[name] = getattr(self, name)
        return other

    def locate(self, rows: Any, columns: Any) -> tuple[Array, Array]:
        """The positions of some cells. A single id goes with every id on the other side."""
        layout = self.layout
        i, j = layout.rows.axis.locate(rows), layout.columns.axis.locate(columns)
        if i.size != j.size and 1 not in (i.size, j.size):
            raise ValueError(f"Got {i.size} row ids and {j.size} column ids; they come in pairs.")
        if i.size != j.size:
            i, j = (np.array(side) for side in np.broadcast_arrays(i, j))
        return i, j

    def slots(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        return self.layout.rows.slots[rows], self.layout.columns.slots[columns]

    def standardised(self, rows: Array, columns: Array) -> Array:
        (i, j), factors, link = self.slots(rows, columns), self.solution.factors, self.solution.link
        values = self._linked(factors.at(i, j), columns)
        if link is not None and self.empty_row is not None:
            n, m = self.layout.rows.count, self.layout.columns.count
            if (unknown := j == m).any():
                values[unknown] = self._row_means(i[unknown], link)
            values[i == n] = self.empty_row[j[i == n]]
        if self.timeline is not None:
            found, at = self.timeline.find(rows, j)
            values[found] = self.timeline.means(at)
        return values

    def _row_means(self, slots: Array, link: Link) -> Array:
        """The mean value of each row over a sample of the columns."""
        factors, m = self.solution.factors, self.layout.columns.count
        (distinct, back), columns = (
            np.unique(slots, return_inverse=True),
            np.arange(0, m, 1 + m // 64),
        )
        table = Factors(factors.left[distinct], factors.right[columns]).table()
        return np.asarray(link(table, columns).mean(axis=1)[back])

    def _linked(self, index: Array, columns: Array | slice) -> Array:
        link = self.solution.link
        return index if link is None else link(index, self.layout.columns.slots[columns])

    def entries(self, rows: Array, columns: Array) -> Array:
        return self.layout.scaling.restore(self.standardised(rows, columns), columns)

    def through_link(self, index: Array, columns: Array | slice) -> Array:
        """The values for entries of the matrix that ``parts`` gives."""
        if self.solution.link is None:
            return index
        return self.layout.scaling.restore(self._linked(index, columns), columns)

    @cached_property
    def has_one_link(self) -> bool:
        """Whether the same function takes every column's index to the user's units."""
        if self.solution.link is None:
            return True
        centres, scales = self._relative_units
        curves = centres + scales * self._linked(np.linspace(-2, 2, 9)[:, None], slice(-1))
        return bool(np.allclose(curves, curves[:, :1], rtol=0, atol=1e-9))

    def table(
        self, observed: Cells, noise: Array | None = None, in_time: Array | None = None
    ) -> Array:
        """Every entry, plus standardised ``noise`` if given, with the observed cells put back.

        ``in_time`` has values for the gaps of the timeline, in place of their means.
        """
        table = self._linked(self._left(np.arange(observed.shape[0])) @ self._right, slice(-1))
        i, j = self.layout.rows.slots[:-1], self.layout.columns.slots[:-1]
        if noise is not None:
            table += noise[i][:, j]
        elif (link := self.solution.link) is not None and self.empty_row is not None:
            if (unknown := j == self.layout.columns.count).any():
                table[:, unknown] = self._row_means(i, link)[:, None]
            table[i == self.layout.rows.count] = self.empty_row[j]
        if self.timeline is not None:
            rows, slots = self.timeline.cells()
            values = self.timeline.means() if in_time is None else in_time
            table[rows, self.layout.columns.positions[slots]] = values
        observed.write_into(self.layout.scaling.restore(table, slice(-1)))
        return table

    def best(self, rows: Array, k: int, threads: Threads) -> tuple[Array, Array]:
        """For each row, its ``k`` best unobserved columns, best first, and -1 once none is left.

        Also returns their values. The order is that of the values before they are held to their
        bounds, so it does not tie at the top of a rating scale.
        """
        size = max(_BLOCK_CELLS // self.layout.columns.axis.size, 16)
        k = min(k, self.layout.columns.axis.size)
        columns = np.empty((rows.size, k), np.int32)
        unrated = np.flatnonzero(~self.layout.columns.observed[:-1])

        def search(starts: range) -> None:
            for block in (slice(start, start + size) for start in starts):
                scores = self._scores(rows[block])
                scores[self.layout.seen(rows[block], self.solution.pattern)] = -np.inf
                scores[:, unrated] = -np.inf
                largest_per_row(scores, np.empty(k, np.float32), columns[block])

        threads.run([partial(search, starts) for starts in _shares(rows.size, size)])
        values = self.entries(np.repeat(rows, k), columns.ravel())
        return columns, values.reshape(columns.shape)

    def _scores(self, rows: Array) -> Array:
        """Single-precision numbers in the same order as the entries of each row."""
        left, (centres, scales) = self._left(rows), self._relative_units
        if self.timeline is not None:
            i, j = np.indices((rows.size, scales.size), np.int32).reshape(2, -1)
            entries = self.standardised(rows[i], j).reshape(rows.size, -1)
            return np.asarray(centres + scales * entries, "f4")
        if self.has_one_link:
            return np.asarray(left.astype(np.float32) @ self._right_in_units)
        return np.asarray(centres + scales * self._linked(left @ self._right, slice(-1)), "f4")

    def _left(self, rows: Array) -> Array:
        factors = self.solution.factors.left[self.layout.rows.slots[rows]]
        return np.column_stack([factors, np.ones(rows.size)])

    @cached_property
    def _right(self) -> Array:
        """Takes a row's factors, offset and a 1 to its standardised entries."""
        factors = self.solution.factors.right[self.layout.columns.slots[:-1]]
        return np.vstack([with_intercept(factors).T, factors[:, -1]])

    @cached_property
    def _right_in_units(self) -> Array:
        """As ``_right``, to entries in the user's units, up to one shift and one scale."""
        if self.solution.link is not None:  # The index alone then gives the order.
            return self._right.astype(np.float32)
        centres, scales = self._relative_units
        right = self._right * scales
        right[-1] += centres
        return np.asarray(right, np.float32)

    @cached_property
    def _relative_units(self) -> Array:
        """The columns' centres and scales, shifted and scaled to suit single precision."""
        scaling, observed = self.layout.scaling, self.layout.columns.observed[:-1]
        centres = scaling.centres[:-1] - np.median(scaling.centres[:-1][observed])
        units = np.array([np.where(observed, centres, 0), scaling.scales[:-1]])
        return np.asarray(units / (np.abs(units).max() or 1))

    @cached_property
    def parts(self) -> Parts:
        """The matrix on principal axes. A scale that all columns share goes into the rows."""
        layout, whole = self.layout, self.solution.factors
        mean, factors = Factors(whole.left[:-1], whole.right[:-1]).principal()
        left, right = (
            np.vstack([side, np.zeros(side.shape[1])])[lines.slots[:-1]]
            for side, lines in ((factors.left, layout.rows), (factors.right, layout.columns))
        )
        centres, scales = layout.scaling.centres[:-1], layout.scaling.scales[:-1]
        if self.solution.link is not None:  # The units come after the link.
            centres, scales = np.zeros_like(centres), np.ones_like(scales)
        unit = scales[0] if scales[0] and (scales == scales[0]).all() else 1
        return Parts(
            centres + scales * mean,
            scales * right[:, -1],
            scales / unit,
            unit * left[:, -1],
            unit * left[:, :-1],
            right[:, :-1].T,
        )


def _shares(n_rows: int, size: int) -> Iterator[range]:
    """The starts of blocks of ``size`` rows, a few to a task."""
    starts = range(0, n_rows, size)
    return (starts[i : i + 8] for i in range(0, len(starts), 8))
