"""What ``fit`` and ``predict`` do with a list that is read in parts, here or on a cluster."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from subspan import CompletionEstimator, io
from subspan.cli.summary import summarise
from subspan.completion.pairs import score_pairs
from subspan.distributed.connecting import connect, require_dask
from subspan.io.lists import Part
from subspan.linalg.sites import Site, Task
from subspan.observations.sharded import ShardedObservations


@contextmanager
def site_of(scheduler: str | None, threads: int | None) -> Iterator[Site]:
    """The cluster at an address, or else this process."""
    if scheduler is None:
        yield Site(threads or -1)
        return
    try:
        require_dask()
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
    with connect(scheduler) as site:
        yield site


def summarise_parts(
    source: io.LongList, data: ShardedObservations, model: CompletionEstimator
) -> dict[str, Any]:
    """The summary that ``summarise`` would give of the whole list."""
    errors = np.broadcast_to(getattr(model, "expected_error_", np.nan), data.shape[1])
    counts = data.cells.counts()[1]
    error = float(np.sqrt(np.average(errors[counts > 0] ** 2, weights=counts[counts > 0])))
    summary = summarise(source.head, model)
    for column in summary["columns"]:
        if "observed" in column:
            column.update(observed=len(data), expected_error=error)
    sizes = {"n_rows": data.shape[0], "n_columns": data.shape[1], "observed": len(data)}
    return summary | sizes | {"first_line": 1, "last_line": source.n_lines, "empty_columns": []}


def predict_in_parts(
    model: CompletionEstimator, source: io.LongList, level: float | None, folder: Path, site: Site
) -> int:
    """Write a new folder of Parquet files, whole or not at all. Counts the unknown cells."""
    temporary = folder.absolute().with_name(f".subspan-{secrets.token_hex(6)}")
    temporary.mkdir()
    try:
        digits, options = len(str(len(source.parts))), source.settled(2)
        tasks = (
            Task(partial(_predict, part, options, temporary / f"part-{k:0{digits}}.parquet"))
            for k, part in enumerate(source.parts)
        )
        unknown = sum(site.fetch(tasks, model=model, level=level))
        temporary.rename(folder)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
    return int(unknown)


def _predict(
    part: Part, options: io.Options, target: Path, model: CompletionEstimator, level: float | None
) -> int:
    with part.reader(options) as reader:
        cells = reader.pairs(model.row_labels_, model.column_labels_)
    result = score_pairs(model, *cells, level)
    for name, source in zip(("row", "column"), options.columns, strict=True):
        # Ids that are stored as text stay text, though those of this part may all be digits.
        if not reader.grid.cells[:, reader.position(source)].dtype.is_numeric():
            result[name] = result[name].astype(str)
    io.write_frame(result, target)
    return int((~result["known"]).sum())
