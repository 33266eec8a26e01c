"""A table as the samples of a regression: features, targets and perhaps a task for each line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subspan._typing import Array
from subspan.io.formats import Source
from subspan.io.ids import Ids
from subspan.io.numbers import read_numbers
from subspan.io.options import Options
from subspan.io.reading import Reader, naming
from subspan.io.roles import Role, find_role
from subspan.io.table import Column, Table
from subspan.solvers.regression.design import check_fits


@dataclass(frozen=True, eq=False)
class Samples:
    """The lines of a file that can be used. Frames are indexed by line number.

    Attributes
    ----------
    X : DataFrame
        The numeric features, and then a 0/1 column for each level of a category but its first.
    Y : DataFrame
    labels : DataFrame
        The categories, the task and the row's id, as text.
    levels : dict
        The levels of each category.
    skipped : int
        The lines left out for a gap in a feature or the task.
    """

    table: Table
    X: pd.DataFrame
    Y: pd.DataFrame
    labels: pd.DataFrame
    numeric: list[str]
    levels: dict[str, list[str]]
    task: str | None
    skipped: int

    @property
    def tasks(self) -> tuple[Array, ...]:
        """The further arguments of ``fit`` and ``predict``."""
        return () if self.task is None else (self.labels[self.task][self.X.index].to_numpy(),)

    @property
    def unused(self) -> list[Column]:
        used = {*self.numeric, *self.Y, *self.levels, self.task}
        return [c for c in self.table.columns if c.name not in used and c.role != Role.BLANK]


def read_samples(
    source: Source,
    targets: Sequence[str],
    features: Sequence[str] = (),
    categories: Sequence[str] = (),
    task: str | None = None,
    *,
    skip_gaps: bool = False,
    **options: Any,
) -> Samples:
    """Read the lines that have a target. By default every other measurement is a feature."""
    with naming(source):
        reader = _open(source, options)
        targets, features, categories, tasks = (
            [reader.names[reader.position(column)] for column in columns]
            for columns in (targets, features, categories, [] if task is None else [task])
        )
        named = pd.Index([*targets, *features, *categories, *tasks])
        if named.has_duplicates:
            raise ValueError(f"Column {named[named.duplicated()][0]!r} is named more than once.")
        measure, keep = [*reader.options.measure, *targets, *features], [*categories, *tasks]
        keep += [name for name in _numeric_columns(reader) if name not in named] if features else []
        reader.options = replace(
            reader.options, measure=measure, keep=[*reader.options.keep, *keep]
        )
        table = reader.table()
        values = _measurements(table)
        for name in (name for name in (*targets, *features) if name not in values):
            raise ValueError(f"Column {name!r} cannot be both modelled and left out by --keep.")
        for name in (name for name in targets if values[name].isna().all()):
            raise ValueError(f"The target {name!r} has no values.")
        values = values[values[targets].notna().any(axis=1)]
        numeric = features or [name for name in values.columns if name not in targets]
        if not numeric and not categories:
            raise ValueError("No column is left to predict from; see --feature and --category.")
        labels = _labels(table, [*categories, *tasks], reader.options).loc[values.index]
        usable = _complete_lines(values[numeric].join(labels), skip_gaps)
        values, labels = values[usable], labels[usable]
        if len(values) < 2:
            raise ValueError(f"A fit needs at least 2 complete lines, and there are {len(values)}.")
        levels = {name: sorted(labels[name].unique()) for name in categories}
        X, task = _design(values[numeric], labels, levels), next(iter(tasks), None)
        return Samples(table, X, values[targets], labels, numeric, levels, task, sum(~usable))


def read_new_samples(
    source: Source, like: Samples, *, skip_gaps: bool = False, **options: Any
) -> Samples:
    """Read the features of ``like`` from another file: by name, or else by position."""
    with naming(source):
        texts = [*like.levels, *([] if like.task is None else [like.task])]
        has_names = like.table.structure.has_header
        reader = _open(source, options, like.numeric if has_names else ())
        if not (has_names and reader.structure.has_header):
            names = [column.name for column in like.table.columns]
            if len(reader.names) != len(names):
                names = [name for name in names if name not in like.Y]
            if len(reader.names) != len(names):
                raise ValueError(
                    f"Columns without names are matched by position, but there are "
                    f"{len(reader.names)} here, and {len(names)} besides the targets were read."
                )
            reader.names = names
        if lacking := [name for name in (*like.numeric, *texts) if name not in reader.names]:
            raise ValueError(f"The model needs the columns {lacking[:5]}, which this file lacks.")
        others = [name for name in reader.names if name not in like.numeric]
        reader.options = replace(reader.options, measure=like.numeric, keep=others)
        if like.numeric:
            table = reader.table()
            values = _measurements(table)[like.numeric]
        else:  # A table must have a measurement, so only its text is borrowed.
            columns = [Column(j, name, Role.KEPT) for j, name in enumerate(reader.names)]
            table = replace(
                like.table, grid=reader.grid, structure=reader.structure, columns=columns
            )
            values = pd.DataFrame(index=table.line_numbers)
        key = like.table.row_key
        shown = [*([key.name] if key and key.name in others else []), *texts]
        labels = _labels(table, shown, reader.options, like)
        usable = _complete_lines(values.join(labels[texts]), skip_gaps)
        X = _design(values[usable], labels[usable], like.levels)
        return replace(like, table=table, X=X, Y=X[[]], labels=labels, skipped=sum(~usable))


def _open(source: Source, options: dict[str, Any], known: Sequence[str] = ()) -> Reader:
    reader = Reader(source, Options(**dict(options, long=options.get("long", False))), known)
    if reader.options.long:
        raise ValueError("Regression takes a table with one sample a line, not a list of cells.")
    return reader


def _numeric_columns(reader: Reader) -> list[str]:
    """Those that would be read as measurements. Ids and text are not, and may label the rows."""
    read = read_numbers(reader.grid, reader.lines, range(len(reader.names)), reader.options)
    cells = reader.grid.take(reader.lines)
    roles = map(find_role, reader.structure.names, cells, read.values.T, read.is_text.T)
    return [
        name for name, role in zip(reader.names, roles, strict=True) if role == Role.MEASUREMENT
    ]


def _measurements(table: Table) -> pd.DataFrame:
    return pd.DataFrame(table.values, table.line_numbers, [c.name for c in table.measured])


def _labels(
    table: Table, names: Sequence[str], options: Options, like: Samples | None = None
) -> pd.DataFrame:
    """Among words, "none" or "NA" may be a level. Among numbers, it is a gap as anywhere else."""
    labels = pd.DataFrame(index=table.line_numbers)
    for column in (column for column in table.columns if column.name in names):
        [ids] = Ids.of(table.grid.take(table.structure.lines, [column.position]))
        labels[column.name] = np.array([*map(str, ids.labels), None], object)[ids.codes[:, 0]]
        read = read_numbers(table.grid, table.structure.lines, [column.position], options)
        if not read.is_text.any():
            own, known = labels[column.name], like.labels.get(column.name, ()) if like else ()
            labels[column.name] = own.mask(np.isnan(read.values[:, 0]) & ~own.isin(known))
    return labels.mask(labels.isin([str(code) for code in options.missing]))


def _complete_lines(cells: pd.DataFrame, skip_gaps: bool) -> Array:
    gaps = cells.isna().to_numpy()
    if gaps.any() and not skip_gaps:
        line, column = np.argwhere(gaps)[0]
        raise ValueError(
            f"Line {cells.index[line]}, column {cells.columns[column]!r} is a gap; "
            f"{gaps.any(axis=1).sum():,} of {len(gaps):,} lines have one. Fill them with "
            "'subspan complete', leave out the lines with --skip-gaps, or the column with --keep."
        )
    return np.asarray(~gaps.any(axis=1))


def _design(
    values: pd.DataFrame, labels: pd.DataFrame, levels: dict[str, list[str]]
) -> pd.DataFrame:
    check_fits(len(values), sum(map(len, levels.values())))
    parts = [values]
    for name, known in levels.items():
        codes = pd.Index(known).get_indexer(pd.Index(labels[name]))
        for line in labels.index[codes < 0]:
            raise ValueError(
                f"Line {line}, column {name!r} holds {labels[name][line]!r}, which no line of the "
                "training data does."
            )
        columns = [f"{name}={level}" for level in known[1:]]
        parts.append(
            pd.DataFrame(codes[:, None] == np.arange(1, len(known)), values.index, columns)
        )
    return pd.concat(parts, axis=1).astype(float)
