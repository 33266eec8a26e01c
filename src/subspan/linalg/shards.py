"""Cells too many to handle at once, held twice: in shards of rows and in shards of columns.

``ShardedCells`` and ``ShardedRows`` answer the calls that the scalable solvers make of ``Cells``
and ``CompressedRows``, so a solver is written once. The shards never change and never move. A
change to the cells is kept as a step, which each task applies to its own shard. The sites hold no
other state, so whatever one loses can be computed again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self, TypeAlias, TypeVar, cast

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows, Pattern, count_cells, starts_of
from subspan.linalg.shuffle import SHARD_CELLS, Shard, narrowed, shard_edges, shuffle
from subspan.linalg.sites import Handle, Site, Task
from subspan.linalg.threads import Threads

Result = TypeVar("Result")
Step: TypeAlias = Callable[[Cells], Cells]


@dataclass(frozen=True, eq=False)
class Store:
    """The shards of one side. Shard ``k`` holds lines ``edges[k]`` to ``edges[k + 1]``."""

    site: Site
    shards: list[Handle]
    edges: Array

    def tasks(self, function: Callable[..., Any], *per_line: Array | None) -> Iterator[Task]:
        """For each shard, a call of ``function`` with its lines' entries of some arrays."""
        for shard, (first, stop) in zip(self.shards, pairwise(self.edges), strict=True):
            own = [array if array is None else array[first:stop] for array in per_line]
            yield Task(partial(function, int(first), int(stop), own), [shard])

    def concatenated(
        self, function: Callable[..., Any], *per_line: Array | None, **common: Any
    ) -> Any:
        """The results of the ``tasks``, joined. Tuples of arrays are joined field by field."""
        if "threads" in common:  # Shards already run side by side.
            common["threads"] = Threads()
        results = self.site.fetch(self.tasks(function, *per_line), **common)
        if isinstance(results[0], tuple):
            return tuple(map(np.concatenate, zip(*results, strict=True)))
        return np.concatenate(results)


@dataclass(frozen=True)
class _Side:
    """Shards, the steps to take on them, and the number of cells that each line has after those."""

    store: Store
    counts: Array
    steps: tuple[Step, ...] = ()

    def then(self, step: Step, **changes: Any) -> Self:
        return replace(self, steps=(*self.steps, step), **changes)


@dataclass(frozen=True)
class ShardedCells:
    """Cells in reading order, wherever they are. See ``Cells`` for what each call means."""

    rows: _Side
    columns: _Side

    @classmethod
    def shuffled(cls, site: Site, parts: list[Handle], counts: list[Array]) -> Self:
        """From ``Cells`` in any order, with these counts by row and by column. Empties the list."""
        sides = []
        for own in counts:
            edges = shard_edges(own, site)
            sides.append(_Side(Store(site, shuffle(site, parts, edges), edges), own))
            parts = sides[-1].store.shards.copy()
        return cls(*sides)

    @classmethod
    def of(cls, cells: Cells, site: Site) -> Self:
        parts = (cells[start : start + SHARD_CELLS] for start in range(0, len(cells), SHARD_CELLS))
        narrow = [replace(part, values=narrowed(part.values)) for part in parts]
        return cls.shuffled(site, narrow, cells.counts())

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.counts.size, self.columns.counts.size

    @property
    def roots(self) -> None:
        """The cells come without weights."""

    def __len__(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def _starts(self) -> Array:
        """The index of each shard's first cell."""
        return starts_of(self.rows.counts)[self.rows.store.edges]

    def counts(self) -> list[Array]:
        return [self.rows.counts, self.columns.counts]

    def transposed(self) -> Self:
        return type(self)(self.columns, self.rows)

    def in_reading_order(self) -> Self:
        return self

    def mapped(self, step: Step) -> Self:
        return type(self)(self.rows.then(step), self.columns.then(partial(_across, step)))

    def renumbered(self, rows: Array, columns: Array) -> Self:
        sides = []
        for side, lines in (self.rows, (rows, columns)), (self.columns, (columns, rows)):
            store = replace(side.store, edges=np.searchsorted(lines[0], side.store.edges))
            step = partial(Cells.renumbered, rows=lines[0], columns=lines[1])
            sides.append(side.then(step, store=store, counts=side.counts[lines[0]]))
        return type(self)(*sides)

    def for_rows(self, function: Callable[..., Result], *per_row: Array, **common: Any) -> Result:
        visit = partial(_visit_cells, function)
        found = self.rows.store.concatenated(visit, *per_row, steps=self.rows.steps, **common)
        return cast(Result, found)

    def where(self, test: Callable[[Cells], Array]) -> Array:
        store, common = self.rows.store, {"steps": self.rows.steps, "test": test}
        found = store.site.fetch((Task(_where, [shard]) for shard in store.shards), **common)
        return np.concatenate(
            [own + start for own, start in zip(found, self._starts[:-1], strict=True)]
        )

    def __getitem__(self, which: Array | slice) -> Cells:
        """Bring a few cells here. Their indices must rise."""
        return self._take(
            np.arange(*which.indices(len(self))) if isinstance(which, slice) else which
        )[0]

    def _take(self, which: Array) -> tuple[Cells, Array]:
        store, groups = self.rows.store, np.split(which, np.searchsorted(which, self._starts[1:-1]))
        tasks = (
            Task(partial(_take, own - start), [shard])
            for shard, own, start in zip(store.shards, groups, self._starts[:-1], strict=True)
            if own.size
        )
        found = store.site.fetch(tasks, steps=self.rows.steps)
        parts, repeats = zip((Cells.none(self.shape), which[:0]), *found, strict=True)
        return Cells.join(parts), np.concatenate(repeats)

    def split(self, which: Array) -> tuple[Self, Cells]:
        taken, repeats = self._take(which)
        if not len(taken):
            return self, taken
        sides = []
        for side, gone in (self.rows, taken), (self.columns, taken.transposed()):
            counts = side.counts - count_cells(gone.rows, side.counts.size)
            sides.append(side.then(partial(_without, _keys(gone), repeats), counts=counts))
        return type(self)(*sides), taken

    def consult(
        self, function: Callable[[Cells, Threads], Result], sample: Step, threads: Threads
    ) -> Result:
        site, steps = self.rows.store.site, (*self.rows.steps, sample)
        parts = site.keep((Task(_expand, [shard]) for shard in self.rows.store.shards), steps=steps)
        return cast(Result, site.fetch([Task(partial(_consult, function), parts)])[0])

    def both_ways(self, dtype: type[np.floating], threads: Threads) -> list["ShardedRows"]:
        n, m = self.shape
        return [
            ShardedRows(self.rows, m, np.dtype(dtype)),
            ShardedRows(self.columns, n, np.dtype(dtype)),
        ]


@dataclass(frozen=True)
class ShardedRows:
    """Shards in the form that the row kernel reads, which they take on at their first use."""

    side: _Side
    n_columns: int
    dtype: np.dtype[np.floating]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_store"}

    @cached_property
    def _store(self) -> Store:
        store, common = self.side.store, {"steps": self.side.steps, "dtype": self.dtype}
        return replace(store, shards=store.site.keep(store.tasks(_group), **common))

    @property
    def n_rows(self) -> int:
        return self.counts.size

    @property
    def counts(self) -> Array:
        return self.side.counts

    @cached_property
    def indptr(self) -> Array:
        return starts_of(self.counts)

    @cached_property
    def masses(self) -> Array:
        return self.for_rows(_masses)

    def for_rows(
        self, function: Callable[..., Result], *per_row: Array | None, **common: Any
    ) -> Result:
        visit = partial(_visit_rows, function)
        return cast(Result, self._store.concatenated(visit, *per_row, **common))

    def pattern(self, rows: Array | None = None) -> Pattern:
        """Bring here where the cells are, in all rows or with all but some left empty."""
        wanted = np.full(self.n_rows, rows is None)
        if rows is not None:
            wanted[rows] = True
        indices = self.for_rows(_columns_of, wanted)
        return Pattern(starts_of(self.counts * wanted), indices, self.n_columns)


AnyCells: TypeAlias = Cells | ShardedCells
AnyRows: TypeAlias = CompressedRows | ShardedRows


# What follows runs where a shard is.


def _expand(shard: Shard, steps: tuple[Step, ...]) -> Cells:
    cells = shard.stored()
    cells = replace(cells, values=np.asarray(cells.values, np.float64))
    for step in steps:
        cells = step(cells)
    return cells


def _on_its_own(first: int, stop: int, shard: Shard, steps: tuple[Step, ...]) -> Cells:
    cells = _expand(shard, steps)
    return replace(cells, rows=cells.rows - np.int32(first), shape=(stop - first, cells.shape[1]))


def _visit_cells(
    function: Callable[..., Result], first: int, stop: int, own: list[Array], shard: Shard,
    steps: tuple[Step, ...], **common: Any,
) -> Result:  # fmt: skip
    return function(_on_its_own(first, stop, shard, steps), *own, **common)


def _visit_rows(
    function: Callable[..., Result], first: int, stop: int, own: list[Array], shard: CompressedRows,
    **common: Any,
) -> Result:  # fmt: skip
    return function(shard, *own, **common)


def _group(
    first: int, stop: int, _: object, shard: Shard, steps: tuple[Step, ...], dtype: Any
) -> CompressedRows:
    cells = _on_its_own(first, stop, shard, steps)
    indptr = np.searchsorted(cells.rows, np.arange(stop - first + 1, dtype=np.int32))
    roots = None if cells.roots is None else cells.roots.astype(dtype)
    return CompressedRows(indptr, cells.columns, cells.values.astype(dtype), cells.shape[1], roots)


def _across(step: Step, cells: Cells) -> Cells:
    return step(cells.transposed()).transposed()


def _keys(cells: Cells) -> Array:
    """Numbers that rise in reading order."""
    return cells.rows.astype(np.int64) * cells.shape[1] + cells.columns


def _take(which: Array, shard: Shard, steps: tuple[Step, ...]) -> tuple[Cells, Array]:
    """Some cells, and how many repeats of each stand before it, which finds it on either side."""
    cells = _expand(shard, steps)
    keys = _keys(cells)
    return cells[which], which - np.searchsorted(keys, keys[which])


def _without(gone: Array, repeats: Array, cells: Cells) -> Cells:
    keys = _keys(cells)
    own = (gone >= keys[0]) & (gone <= keys[-1]) if keys.size else slice(0)
    return cells.split(np.searchsorted(keys, gone[own]) + repeats[own])[0]


def _where(shard: Shard, steps: tuple[Step, ...], test: Callable[[Cells], Array]) -> Array:
    return _expand(shard, steps).where(test)


def _consult(function: Callable[[Cells, Threads], Result], *parts: Cells) -> Result:
    return function(Cells.join(parts), Threads())


def _masses(cells: CompressedRows) -> Array:
    return cells.masses


def _columns_of(cells: CompressedRows, wanted: Array) -> Array:
    return cells.indices if wanted.all() else cells.indices[np.repeat(wanted, cells.counts)]
