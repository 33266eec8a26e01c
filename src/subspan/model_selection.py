"""Held-out evaluation over cells."""

import time
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from subspan._base import CompletionEstimator, EmptyColumnWarning
from subspan._parameters import check_count, check_share, make_rng
from subspan._typing import Array
from subspan.completion import ALS, LowRankImputer
from subspan.layout import Layout
from subspan.metrics import coverage, mae, rmse
from subspan.observations import Observations
from subspan.outages import like_gaps
from subspan.solvers.temporal.rows import Series

__all__ = ["CellKFold", "evaluate", "split_cells", "split_gaps"]


def split_cells(
    X: Any, test_size: float = 0.2, *, random_state: Any = 0
) -> tuple[Observations, Observations]:
    """Training and test cells of one matrix: the test cells lead a random permutation.

    >>> split_cells(np.ones((10, 4)))[1]
    <Observations: 8 cells of a 10 x 4 matrix>
    """
    data = Observations(X)
    test = np.zeros(len(data), bool)
    test[make_rng(random_state).permutation(len(data))[: _count(len(data), test_size)]] = True
    return data[~test], data[test]


def split_gaps(
    X: Any, test_size: float = 0.2, *, random_state: Any = 0
) -> tuple[Observations, Observations]:
    """Training and test cells of a table in time, where the test cells are like its own gaps.

    Its outages are copied to other times, with their lengths, in the columns that they struck
    together. At least 15% of the test cells are single ones, and all are if there are no gaps.
    Rows with no time are not tested. If no row has a time, their order stands in.

    >>> X = np.ones((200, 2))
    >>> X[50:60, 0] = np.nan
    >>> test = split_gaps(X, 0.03)[1]
    >>> int(np.sum(np.diff(test.rows[test.columns == 0]) == 1)) >= 8
    True
    """
    data = Observations(X)
    data.cells.check_table_fits()
    rows = np.arange(data.shape[0]) if data.times is None else data.times.in_order()
    observed = np.zeros(data.shape[::-1], bool)
    observed[data.columns, data.rows] = True
    hidden, observed = np.zeros_like(observed), observed[:, rows]
    size = _count(int(observed.sum()), test_size)
    hidden[:, rows] = like_gaps(observed, size, make_rng(random_state))
    test = hidden[data.columns, data.rows]
    return data[~test], data[test]


def _count(n_cells: int, test_size: float) -> int:
    if not (size := int(n_cells * check_share("test_size", test_size) + 1e-9)):
        raise ValueError(f"{n_cells} observed cells are too few to hold out {test_size:.0%}.")
    return size


class CellKFold:
    """Folds over the cells of ``Observations``, for scikit-learn's searches and scores.

    >>> from sklearn.model_selection import GridSearchCV
    >>> from subspan.datasets import make_low_rank
    >>> X, _ = make_low_rank(60, 20, rank=2, noise=0.3, random_state=0)
    >>> search = GridSearchCV(ALS(alpha=1.0, random_state=0), {"n_components": [1, 2, 8]},
    ...                       cv=CellKFold(3))
    >>> search.fit(Observations(X)).best_params_
    {'n_components': 2}
    """

    def __init__(self, n_splits: int = 5, *, random_state: Any = 0) -> None:
        self.n_splits = check_count("n_splits", n_splits, 2)
        self.random_state = random_state

    def __repr__(self) -> str:
        return f"CellKFold(n_splits={self.n_splits}, random_state={self.random_state!r})"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Boolean masks of the training and the test cells of each fold."""
        if not isinstance(X, Observations):
            raise TypeError("CellKFold splits cells, so pass subspan.Observations(X) for X.")
        if len(X) < self.n_splits:
            raise ValueError(f"{len(X)} observed cells are too few for {self.n_splits} folds.")
        folds = make_rng(self.random_state).permutation(len(X)) % self.n_splits
        return ((folds != fold, folds == fold) for fold in range(self.n_splits))


def evaluate(
    X: Any,
    methods: Mapping[str, CompletionEstimator] | None = None,
    *,
    test: Any = None,
    test_size: float = 0.2,
    level: float = 0.9,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Score estimators on held-out cells, below the mean and the offsets baselines.

    If rows are times, the cells are held out by ``split_gaps``, and linear interpolation in time is
    a third baseline.

    Parameters
    ----------
    X : anything that an estimator fits
    methods : mapping of names to estimators
        Copies are fitted. The default is ``LowRankImputer()``.
    test : anything that an estimator fits, optional
        Test cells, matched to ``X`` by label. Without it, ``test_size`` of ``X`` is held out.
    level : float
        The level of the intervals whose coverage is measured.
    random_state : int, Generator or RandomState
        Seeds the split, and each estimator that has no seed of its own.

    Returns
    -------
    DataFrame
        A line per method: ``rmse`` and ``mae`` in the data's units; ``scaled_rmse`` in standard
        deviations, of each column if columns have their own units; ``coverage``, for methods with
        intervals; the ``seconds`` that the fit took; and the number of ``cells`` scored.
    """
    check_share("level", level)
    train = Observations(X)
    if test is None:
        in_time = train.times is not None and Series.can_hold(train.cells, train.times)
        split = split_gaps if in_time else split_cells
        train, test = split(train.by_position(), test_size, random_state=random_state)
    test = Observations(test)
    if not len(test):
        raise ValueError("The test data has no observed cells.")
    rows, columns, truth = test.to_triplets()
    at = train.column_axis.locate(columns)

    scaling = Layout.fit(train, "auto")[0].scaling
    units = np.where(scaling.scales > 0, scaling.scales, np.nan)[at]

    def line(estimate: Array, seconds: float, covered: float = np.nan) -> dict[str, float]:
        return {
            "rmse": rmse(truth, estimate),
            "mae": mae(truth, estimate),
            "scaled_rmse": rmse(truth / units, estimate / units),
            "coverage": covered,
            "seconds": seconds,
            "cells": int(np.count_nonzero(~np.isnan(estimate))),
        }

    lines = {"mean": line(scaling.centres[at], 0.0)}
    if train.times is not None and (series := Series.of(train.cells, train.times)):
        start, table = time.perf_counter(), series.interpolated(train.shape[0])
        estimate = np.pad(table, (0, 1), constant_values=np.nan)[train.row_axis.locate(rows), at]
        estimate = np.where(np.isnan(estimate), scaling.centres[at], estimate)
        lines["interpolation"] = line(estimate, time.perf_counter() - start)
    chosen = {"default": LowRankImputer()} if methods is None else methods
    for name, estimator in {"offsets": ALS(n_components=0), **chosen}.items():
        model, covered = clone(estimator), np.nan
        if model.random_state is None:
            model.set_params(random_state=random_state)
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=EmptyColumnWarning):
            model.fit(train)
        seconds = time.perf_counter() - start
        if hasattr(model, "predict_interval"):
            covered = coverage(truth, *model.predict_interval(rows, columns, level))
        lines[name] = line(model.predict_entries(rows, columns), seconds, covered)
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis("method")
