"""Fitting and scoring on a cluster."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from subspan._base import CompletionEstimator
from subspan.completion.pairs import score_pairs
from subspan.completion.scalable import CheckpointPath, ScalableEstimator
from subspan.distributed.connecting import connect, require_dask
from subspan.io import LongList
from subspan.linalg.sites import Task
from subspan.observations import Observations
from subspan.observations.sharded import ShardedObservations
from subspan.observations.times import Times

if TYPE_CHECKING:
    from subspan.distributed.site import DaskSite

Model = TypeVar("Model", bound=CompletionEstimator)


def fit(
    model: Model, data: Any, *, columns: Sequence[Any] | None = None, client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Model:  # fmt: skip
    """Fit a model to a list of ratings that stays on a cluster.

    The result is an ordinary fitted model, and the same as that of a fit on one machine. The client
    holds the ids, the factors and, at the end, which cells were observed.

    Parameters
    ----------
    model : ALS or LowRankImputer
    data : Dask DataFrame or path
        One observation a line. A path names a Parquet file or a folder of them, which the client
        and every worker must be able to read. A NaN value is missing.
    columns : three column names, optional
        Those of the row id, the column id and the value. A frame of just three needs none, and a
        file's are found as ``subspan.io.read_table`` finds them.
    client : distributed.Client, cluster or address, optional
        By default, the current client.
    checkpoint : path, optional
        A file on the client; see ``LowRankImputer.fit``.

    Returns
    -------
    model
    """
    if not isinstance(model, ScalableEstimator):
        raise TypeError(f"Only ALS and LowRankImputer fit on a cluster, not {model!r}.")
    ignore_time = getattr(model, "time", "ignore") == "ignore"
    with connect(client) as site:
        if isinstance(data, str | os.PathLike):
            source = LongList(data, columns=columns or (), ignore_time=ignore_time)
            observations = source.observations(site)
        else:
            observations = _observations(_chosen(data, columns, 3), site)
        if not ignore_time and Times.of(observations.row_axis.labels) is not None:
            raise ValueError(
                "The row ids are times, which a fit on a cluster cannot use. "
                'Give the model time="ignore".'
            )
        return model.fit(observations, checkpoint=checkpoint)


def predict(
    model: CompletionEstimator, pairs: Any, *, columns: Sequence[Any] | None = None,
    level: float | None = None,
) -> Any:  # fmt: skip
    """Estimate the cells that a Dask DataFrame names. Nothing runs until the result is computed.

    Parameters
    ----------
    model : a fitted completion estimator
    pairs : Dask DataFrame
    columns : two column names, optional
        Those of the row id and the column id. By default, the first two.
    level : float, optional
        Also give the bounds of ``predict_interval`` at this level.

    Returns
    -------
    Dask DataFrame
        With the index and the partitions of ``pairs``, and the columns row, column, value, perhaps
        low and high, and known, which is false if the model never saw one of the ids.
    """
    require_dask()
    from dask import delayed

    pairs = _chosen(
        pairs, list(getattr(pairs, "columns", ()))[:2] if columns is None else columns, 2
    )
    meta = _score(pairs._meta, model, level)
    return pairs.map_partitions(_score, delayed(model, traverse=False), level, meta=meta)


def _chosen(frame: Any, columns: Sequence[Any] | None, count: int) -> Any:
    from dask.dataframe import DataFrame

    if not isinstance(frame, DataFrame):
        raise TypeError(
            f"Expected a Dask DataFrame, got {type(frame).__name__}. "
            "dask.dataframe.from_pandas makes one."
        )
    names, known = list(frame.columns if columns is None else columns), list(frame.columns)
    if not len(set(names)) == len(names) == count or not set(names) <= set(known):
        parts = ", ".join(("row id", "column id", "value")[:count])
        raise ValueError(f"Give columns as {count} different names ({parts}) out of {known[:20]}.")
    return frame[names]


def _observations(frame: Any, site: "DaskSite") -> ShardedObservations:
    tasks = (Task(_triplets, [part]) for part in site.client.compute(frame.to_delayed()))
    return ShardedObservations.from_tasks(site, tasks)


def _triplets(part: pd.DataFrame) -> Observations:
    return Observations.from_triplets(*(column for _, column in part.items()))


def _score(part: pd.DataFrame, model: CompletionEstimator, level: float | None) -> pd.DataFrame:
    rows, columns = (pd.Index(column) for _, column in part.items())
    return score_pairs(model, rows, columns, level).set_axis(part.index)
