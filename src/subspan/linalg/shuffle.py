"""The one exchange of cells: from parts in any order to sorted shards of rows and of columns."""

from functools import partial
from itertools import pairwise, starmap
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from subspan._kernels.cells import deal_cells
from subspan._kernels.jit import plain
from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells, starts_of
from subspan.linalg.sites import Handle, Site, Task, given_up

LONG_LIST = 2**24  # With more cells than this, shards save both time and memory.
SHARD_CELLS = 2**21  # A task's working memory is about 50 bytes for each.
_FAN = 64  # More shards than this are reached in stages, or the tasks would grow as their square.
_CELLS_PER_SOLVE = 20


class Shard(NamedTuple):
    """The rows from ``first`` on, each sorted by column. Repeats of a cell keep their order."""

    first: int
    counts: Array
    columns: Array
    values: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, *parts: Cells, first: int, stop: int) -> Self:
        cells = Cells.join(parts)
        own = cells.rows - np.int32(first), cells.columns, cells.values.astype(np.float64)
        local = Cells(*own, (stop - first, cells.shape[1]))
        in_order = (cells.columns[1:] >= cells.columns[:-1]).all()  # So from the other side.
        grouped = local.by_row() if in_order else local.sorted_by_row()
        values = grouped.values.astype(cells.values.dtype)
        return cls(first, grouped.counts, grouped.indices, values, cells.shape)

    def stored(self) -> Cells:
        """The cells, with the values in the type that they are stored in."""
        rows = np.arange(self.first, self.first + self.counts.size, dtype=np.int32)
        return Cells(np.repeat(rows, self.counts), self.columns, self.values, self.shape)


def narrowed(values: Array) -> Array:
    """Values in the smallest type that holds them exactly. Stars take one byte each."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in np.int8, np.float16, np.float32:
            fits = (values[:100].astype(dtype) == values[:100]).all()
            if fits and ((narrow := values.astype(dtype)) == values).all():
                return narrow
    return values


def shard_edges(counts: Array, site: Site) -> Array:
    """Where to cut rows with these numbers of cells, so that the shards take about equal work."""
    rounds = -(-int(counts.sum()) // (SHARD_CELLS * site.width))
    work = np.cumsum(counts + _CELLS_PER_SOLVE)
    cuts = np.linspace(0, work[-1], max(rounds, 1) * site.width + 1)[1:-1]
    return np.unique([0, *np.searchsorted(work, cuts, "right"), counts.size])


def shuffle(site: Site, parts: list[Handle], edges: Array) -> list[Handle]:
    """The ``Shard`` between each pair of edges, from ``Cells`` or from the other side's shards.

    It empties ``parts``, so that their memory is free before the shards are built.
    """
    step = -(-(edges.size - 1) // _FAN)
    outer = np.append(edges[:-1:step], edges[-1])
    cut = site.keep((Task(_cut, [part]) for part in given_up(parts)), edges=outer)
    pieces = [site.keep(Task(itemgetter(k), [each]) for each in cut) for k in range(outer.size - 1)]
    del cut
    if step == 1:
        return site.keep(
            Task(partial(Shard.of, first=int(first), stop=int(stop)), own)
            for own, (first, stop) in zip(given_up(pieces), pairwise(edges), strict=True)
        )
    shards = []
    for k, own in enumerate(pieces):
        joined = site.keep(Task(_join, own[i : i + _FAN]) for i in range(0, len(own), _FAN))
        own.clear()
        shards += shuffle(site, joined, edges[k * step : (k + 1) * step + 1])
    return shards


def _cut(part: Cells | Shard, edges: Array) -> list[Cells]:
    cells = part.stored().transposed() if isinstance(part, Shard) else part
    owners = np.repeat(np.arange(edges.size - 1, dtype=np.uint8), np.diff(edges))
    first = int(edges[0])
    starts = starts_of(count_cells(cells.rows, int(edges[-1]))[first:])[edges - first]
    bits = cells.values.view(f"u{cells.values.itemsize}")  # Numba has no half precision.
    fields = [plain(field) for field in (cells.rows, cells.columns, bits)]
    rows, columns, bits = dealt = list(map(np.empty_like, fields))
    deal_cells(owners, first, fields[0], fields[1], fields[2], starts.copy(), *dealt)
    values = bits.view(cells.values.dtype)
    # Copies, so that each piece is freed as soon as its shard is built.
    return [
        Cells(rows[own].copy(), columns[own].copy(), values[own].copy(), cells.shape)
        for own in starmap(slice, pairwise(starts))
    ]


def _join(*parts: Cells) -> Cells:
    return Cells.join(parts)
