"""Lists in Parquet that are too long to read at once: one large file, or a folder of files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.formats import Source, refusing_damage
from subspan.io.grid import Grid
from subspan.io.options import Options
from subspan.io.reading import Reader, naming
from subspan.io.table import Table
from subspan.linalg.cells import Cells
from subspan.linalg.shuffle import LONG_LIST, SHARD_CELLS
from subspan.linalg.sites import Site, Task
from subspan.observations import Observations
from subspan.observations.sharded import ShardedObservations

_HEAD_LINES = 100_000
_TALLIED = 50
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class _PartReader(Reader):
    def check_codes(
        self, values: Array, positions: list[int], repeats: Array | None = None
    ) -> None:
        """Only a tally of the whole list shows what stands apart in it."""
        if repeats is not None:
            super().check_codes(values, positions, repeats)


class Part(NamedTuple):
    """Some lines of one file, and the columns that its folders' names give it."""

    path: Path
    start: int
    n_lines: int
    keys: dict[str, str | None]

    @contextmanager
    def reader(self, options: Options, whole: bool = False) -> Iterator[Reader]:
        """A reader of these lines: ``whole``, or only in the columns that the options name."""
        with naming(self.path), refusing_damage():
            lines = _scan(self.path).slice(self.start, self.n_lines)
            stored = lines.collect_schema()
            keys = {name: text for name, text in self.keys.items() if name not in stored}
            lines = lines.with_columns(
                pl.lit(text, pl.String).alias(name) for name, text in keys.items()
            )
            names = [name for name in (*stored, *keys) if name in options.columns]
            is_named = not whole and len(names) == len(options.columns)
            frame = (lines.select(pl.selectors.by_name(names)) if is_named else lines).collect()
            grid = Grid(frame, typed=True, names=frame.columns)
            yield _PartReader(grid, options, skipped=self.start)


class LongList:
    """A list of row id, column id and value in Parquet, which is read a part at a time.

    Pass its ``observations()`` to ``ALS.fit`` or ``LowRankImputer.fit``.

    Parameters
    ----------
    source : path
        A file, or a folder of files with the same columns. Names that start with ``_`` or ``.``
        are passed over, and a subfolder named ``key=value`` gives its files that column.
    **options
        See ``Options``.
    """

    def __init__(self, source: Source, **options: Any) -> None:
        self._source, self._options = Path(source), replace(Options(**options), long=True)
        self.parts = [
            part for file in _files(self._source.absolute(), {}, set()) for part in _parts(*file)
        ]
        if not self.parts:
            raise ValueError(f"{os.fspath(source)}: There are no lines to read.")
        self.n_lines = sum(part.n_lines for part in self.parts)

    @classmethod
    def if_needed(cls, source: Source, **options: Any) -> "LongList | None":
        """None unless the source is a folder, or a list that is better not read at once."""
        path = Path(source)
        is_list = Options(**options).long
        if path.is_dir():
            if not is_list:
                raise ValueError(f"{path} is a folder. If it holds a list in Parquet, add --long.")
            return cls(path, **options)
        if not (is_list and path.is_file() and _is_parquet(path)):
            return None
        found = cls(path, **options)
        return found if found.n_lines > LONG_LIST and found.head.times is None else None

    @property
    def _first_lines(self) -> Part:
        return max(self.parts, key=lambda part: min(part.n_lines, _HEAD_LINES))._replace(
            n_lines=_HEAD_LINES
        )

    @cached_property
    def head(self) -> Table:
        """Some of the first lines, which show what the columns are."""
        with self._first_lines.reader(self._options, whole=True) as reader:
            return reader.table()

    def settled(self, count: int) -> Options:
        """Options that read the same ``count`` columns from every part."""
        with self._first_lines.reader(self._options, whole=True) as reader:
            names = [reader.names[position] for position in reader.list_columns(count)]
        return replace(self._options, columns=names, ignore_time=True)

    def observations(self, site: Site | None = None) -> ShardedObservations:
        """The observed cells, in shards. By default those are in this process."""
        if self.head.times is not None:
            raise ValueError(
                "The row ids are times, which a list that is read in parts cannot use. "
                "Pass --ignore-time."
            )
        options = self.settled(3)
        tasks = (Task(partial(_observations, part, options)) for part in self.parts)
        data = ShardedObservations.from_tasks(site or Site(), tasks)
        values, repeats = data.cells.for_rows(_tally)
        with self._first_lines._replace(n_lines=1).reader(options) as reader:
            position = reader.position(options.columns[2])
        with naming(self._source):
            reader.check_codes(values[:, None], [position], repeats)
        return data


def _tally(cells: Cells) -> tuple[Array, Array]:
    """The distinct values and their counts. Where they are many, those in the middle are pooled."""
    values, counts = np.unique(cells.values, return_counts=True)
    places = np.arange(values.size)
    kept = np.unique(
        [*places[:_TALLIED], *places[:: 1 + values.size // _TALLIED], *places[-_TALLIED:]]
    ).astype(np.intp)
    return values[kept], np.add.reduceat(counts, kept)


def _observations(part: Part, options: Options) -> Observations:
    with part.reader(options) as reader:
        return reader.table().observations()


def _files(
    path: Path, keys: dict[str, str | None], seen: set[Path]
) -> Iterator[tuple[Path, dict[str, str | None]]]:
    """Each file at or under a path, with its keys. A folder that has two links is read once."""
    if not path.is_dir():
        yield path, keys
    elif path.resolve() not in seen:
        seen.add(path.resolve())
        for entry in sorted(entry for entry in path.iterdir() if entry.name[0] not in "._"):
            name, is_key, text = map(unquote, entry.name.partition("="))
            own = {name: None if text == _NO_KEY else text} if is_key and entry.is_dir() else {}
            yield from _files(entry, keys | own, seen)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _parts(path: Path, keys: dict[str, str | None]) -> list[Part]:
    with naming(path), refusing_damage():
        if not _is_parquet(path):
            raise ValueError("A list is read in parts only from Parquet files, and this is none.")
        total = _scan(path).select(pl.len()).collect().item()
    starts = range(0, total, SHARD_CELLS)
    return [Part(path, start, min(SHARD_CELLS, total - start), keys) for start in starts]
