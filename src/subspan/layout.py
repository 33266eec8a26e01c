"""The map between the user's matrix and the standardised one that a solver sees.

A solver gets only what it can learn from. Empty rows and columns, constant columns, gross outliers
and cells of weight zero stay behind, and are answered from the average row or column.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeVar, cast

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import Pattern, check_positions, count_cells
from subspan.linalg.shards import AnyCells
from subspan.observations import Axis, Observations
from subspan.observations.sharded import ShardedObservations
from subspan.scaling import Scale, Scaling

Held = TypeVar("Held", bound=AnyCells)


@dataclass(frozen=True)
class Lines:
    """The rows or the columns. Arrays have a last entry for an unknown label.

    ``slots`` gives each line's position for the solver, or ``count`` for the average line.
    """

    axis: Axis
    slots: Array
    observed: Array

    @classmethod
    def of(cls, axis: Axis, counts: Array, left_out: Array) -> Self:
        """From each line's count of cells for the solver, and the lines of the other cells."""
        used = np.append(counts > 0, False)
        slots = np.where(used, np.cumsum(used) - 1, max(used.sum(), 1)).astype(np.int32)
        used[left_out] = True
        return cls(axis, slots, used)

    def check(self) -> None:
        check_positions(self.slots, self.count + 1)
        if not self.slots.shape == self.observed.shape == (self.axis.size + 1,):
            raise ValueError(f"the {self.axis.name}s do not match their number.")

    @property
    def count(self) -> int:
        """The solver's number of lines. With nothing to model, it gets one empty line."""
        return int(self.slots[-1])

    @cached_property
    def positions(self) -> Array:
        """The user's position of each of the solver's lines."""
        return np.flatnonzero(self.slots < self.count)


@dataclass(frozen=True)
class Layout:
    """Labels, units and slots. ``left_out`` lists the observed cells that the solver lacks."""

    rows: Lines
    columns: Lines
    scaling: Scaling
    is_table: bool
    left_out: Pattern
    outliers: Cells

    @classmethod
    def fit(
        cls, data: Observations | ShardedObservations, scale: Scale | None
    ) -> tuple[Self, AnyCells]:
        """The layout, and the solver's cells."""
        given, axes, is_table = data.cells, (data.row_axis, data.column_axis), data.is_table
        cells, weightless = given.split(_weightless(given))
        if not len(cells):
            raise ValueError(
                f"The {given.shape[0]} x {given.shape[1]} matrix has no observed cells"
                f"{' of positive weight' if len(given) else ''}; at least one is needed."
            )
        scaling, found = Scaling.fit(cells, is_table, scale)
        cells, outliers = cells.split(found)
        cells, constant = cells.split(_in_columns(cells, scaling.scales == 0))
        left_out = Cells.join([weightless, outliers, constant])
        rows, columns = map(Lines.of, axes, cells.counts(), (left_out.rows, constant.columns))
        self = cls(rows, columns, scaling, is_table, left_out.by_row().pattern(), outliers)
        return self, self._for_solver(cells)

    def check(self) -> None:
        if any(part.shape != self.columns.slots.shape for part in vars(self.scaling).values()):
            raise ValueError("the units do not match the columns.")

    def units(self) -> Array | None:
        """The centre and scale of each of the solver's columns, unless they all have the same."""
        units = np.array([self.scaling.centres, self.scaling.scales])[:, self.columns.positions]
        return None if (units == units[:, :1]).all() else units

    def with_rows(self, axis: Axis, cells: Cells) -> tuple[Self, Cells]:
        """The layout of new rows, given on the training columns, and the solver's cells of them."""
        unusable = self.columns.slots[cells.columns] == self.columns.count
        unusable[_weightless(cells)] = True
        cells, unused = cells.split(np.flatnonzero(unusable))
        cells, outliers = cells.split(self.scaling.outliers(cells))
        left_out = Cells.join([unused, outliers])
        rows = Lines.of(axis, count_cells(cells.rows, axis.size), left_out.rows)
        layout = replace(self, rows=rows, left_out=left_out.by_row().pattern(), outliers=outliers)
        return layout, layout._for_solver(cells)

    def _for_solver(self, cells: Held) -> Held:
        shape = self.rows.count, self.columns.count
        scaled = cells.mapped(self.scaling.standardised) if len(cells) else Cells.none(shape)
        if scaled.shape != shape:
            scaled = scaled.renumbered(self.rows.positions, self.columns.positions)
        return cast(Held, scaled)

    def seen(self, rows: Array, pattern: Pattern) -> tuple[Array, Array]:
        """The observed cells of some rows: an index into ``rows``, and a column."""
        slots = self.rows.slots[rows]
        modelled = np.flatnonzero(slots < self.rows.count)
        present = np.flatnonzero(rows < self.rows.axis.size)
        used, unused = pattern.zeros(slots[modelled]), self.left_out.zeros(rows[present])
        return (
            np.concatenate([modelled[used.row_of_cells()], present[unused.row_of_cells()]]),
            np.concatenate([self.columns.positions[used.indices], unused.indices]),
        )


def _weightless(cells: AnyCells) -> Array:
    return np.empty(0, np.intp) if cells.roots is None else np.flatnonzero(cells.roots == 0)


def _in_columns(cells: AnyCells, chosen: Array) -> Array:
    return cells.where(partial(_is_in, chosen)) if chosen[:-1].any() else np.empty(0, np.intp)


def _is_in(chosen: Array, cells: Cells) -> Array:
    return np.asarray(chosen[cells.columns])
