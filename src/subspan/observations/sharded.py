"""A list of observations that is too long to handle at once, wherever its parts are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.shards import ShardedCells
from subspan.linalg.shuffle import narrowed
from subspan.linalg.sites import Site, Task, given_up
from subspan.observations.core import Observations
from subspan.observations.labels import Axis, Labels, as_labels
from subspan.progress import report

_MERGED_AT_ONCE = 16


class _Census(NamedTuple):
    """Distinct labels, and the number of cells that each has."""

    labels: Labels
    counts: Array


class _Part(NamedTuple):
    """Cells by their positions among this part's own labels."""

    cells: Cells
    sides: tuple[_Census, ...]


@dataclass(frozen=True)
class ShardedObservations:
    """What ``Observations`` is to a list that fits in one piece. Only the labels are held here."""

    cells: ShardedCells
    row_axis: Axis
    column_axis: Axis
    is_table = False
    times = None

    @classmethod
    def of(cls, data: Observations, site: Site) -> Self:
        return cls(ShardedCells.of(data.cells, site), data.row_axis, data.column_axis)

    @classmethod
    def from_tasks(cls, site: Site, tasks: Iterable[Task]) -> Self:
        """From tasks that each give a part of the list as labelled ``Observations``."""
        parts = site.keep(Task(partial(_compact, task.function), task.inputs) for task in tasks)
        found = site.keep(Task(attrgetter("sides"), [part]) for part in parts)
        while len(found) > _MERGED_AT_ONCE:
            starts = range(0, len(found), _MERGED_AT_ONCE)
            found = site.keep(Task(_merge, found[i : i + _MERGED_AT_ONCE]) for i in starts)
        (row_labels, row_counts), (column_labels, counts) = site.fetch([Task(_merge, found)])[0]
        del found
        if not counts.any():
            raise ValueError("The list has no observed cells; at least one is needed.")
        axes = Axis("row", row_counts.size, row_labels), Axis("column", counts.size, column_labels)
        report("sorting", 0)
        placed = site.keep((Task(_place, [part]) for part in given_up(parts)), axes=axes)
        return cls(ShardedCells.shuffled(site, placed, [row_counts, counts]), *axes)

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def __len__(self) -> int:
        return len(self.cells)


def _compact(read: Callable[..., Observations], *inputs: object) -> _Part:
    data = read(*inputs)
    labels = (as_labels(axis.labels) for axis in (data.row_axis, data.column_axis))
    cells = Cells(data.cells.rows, data.cells.columns, narrowed(data.values), data.shape)
    return _Part(cells, tuple(map(_Census, labels, cells.counts())))


def _merge(*parts: tuple[_Census, ...]) -> tuple[_Census, ...]:
    merged = []
    for side in zip(*parts, strict=True):
        # An empty part's labels have no type of their own.
        filled = [census for census in side if len(census.labels)] or side
        text = [census.labels for census in filled if _is_text(census.labels)]
        first, *rest = (
            _like(census.labels, text[0]) if text else census.labels for census in filled
        )
        axis, positions = Axis.factorise("", first.append(rest))
        counts = np.bincount(positions, np.concatenate([census.counts for census in filled]))
        merged.append(_Census(as_labels(axis.labels), counts.astype(np.int64)))
    return tuple(merged)


def _is_text(labels: Labels) -> bool:
    return labels.inferred_type == "string"


def _like(labels: Labels, others: Labels) -> Labels:
    """A part of a file whose ids are all digits holds text if any other part does."""
    return labels.astype(str) if labels.dtype.kind == "i" and _is_text(others) else labels


def _place(part: _Part, axes: tuple[Axis, Axis]) -> Cells:
    rows, columns = (
        axis.locate(_like(census.labels, as_labels(axis.labels)))[own]
        for census, axis, own in zip(
            part.sides, axes, (part.cells.rows, part.cells.columns), strict=True
        )
    )
    return Cells(rows, columns, part.cells.values, (axes[0].size, axes[1].size))
