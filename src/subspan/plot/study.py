"""The work that the figures share: one fit, one held-out test and one search for faults."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from subspan._base import EmptyColumnWarning
from subspan._parameters import make_rng
from subspan._typing import Array
from subspan.completion import LowRankImputer
from subspan.metrics import coverage
from subspan.model_selection import evaluate, split_cells, split_gaps
from subspan.observations import Observations
from subspan.plot.outline import Outline
from subspan.plot.strengths import low_rank_part, strengths
from subspan.progress import report
from subspan.robust import find_anomalies

LEVELS = 0.5, 0.8, 0.9, 0.95
_FEWEST_CELLS = 100
_MOST_HIDDEN = 100_000
_MOST_CHECKED = 2_000_000
_FEWEST_ROWS, _FEWEST_COLUMNS = 10, 3
_OVERFITTED = 1.15


class TooLittleData(ValueError):
    """The data cannot support a figure."""


class Split(NamedTuple):
    shown: Observations
    hidden: Observations


class _Fitted(FrozenEstimator):  # type: ignore[misc]
    """Keeps ``evaluate`` from fitting the model again."""

    def fit(self, X: Any, y: None = None) -> "_Fitted":
        return self


class Study(Outline):
    """A data set, and what is learnt from it. Give it to several figures, and they share one fit.

    Nothing is computed until a figure needs it. Gross outliers are set aside, a fifth of the other
    cells (at most 100,000) are hidden as ``model_selection.evaluate`` would hide them, and
    ``LowRankImputer`` is fitted to the rest.

    Parameters
    ----------
    X : array, masked array, DataFrame, SciPy sparse array or Observations
    random_state : int, Generator or RandomState
    n_jobs : int
        Threads; -1 is every core. The figures do not depend on it.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> study = Study(make_low_rank(100, 20, rank=3, noise=0.2, random_state=0)[0])
    >>> study.effective_rank, study.scores["rmse"].idxmin()
    (3, 'subspan')
    """

    def __init__(self, X: Any, *, random_state: Any = 0, n_jobs: int | None = -1) -> None:
        super().__init__(X)
        self.random_state, self.n_jobs = random_state, n_jobs

    @classmethod
    def of(cls, data: Any) -> "Study":
        return data if isinstance(data, cls) else cls(data)

    @cached_property
    def split(self) -> Split:
        """The cells that the model is fitted to, and those that test it."""
        if np.isnan(self.spreads).all():
            raise TooLittleData("No column has values that vary.")
        if len(self.data) < _FEWEST_CELLS:
            raise TooLittleData(f"Fitting and testing a model takes {_FEWEST_CELLS} values.")
        sound = Observations(self.data)
        sound.cells = sound.cells.split(self.outliers)[0]
        hide = split_cells if self.clock is None else split_gaps
        share = min(0.2, _MOST_HIDDEN / len(sound))
        shown, hidden = hide(sound, share, random_state=self.random_state)
        # A constant column is no test.
        if not len(hidden := hidden[~np.isnan(self.spreads)[hidden.columns]]):
            raise TooLittleData("Too few values vary to test a model.")
        return Split(shown, hidden)

    @cached_property
    def model(self) -> LowRankImputer:
        """The default model of the cells that are not hidden. It knows them by position."""
        model = LowRankImputer(random_state=self.random_state, n_jobs=self.n_jobs)
        with warnings.catch_warnings(action="ignore", category=EmptyColumnWarning):
            return model.fit(self.split.shown)

    @cached_property
    def filler(self) -> LowRankImputer:
        """The same model with the hidden cells put back in its rows, to fill the real gaps."""
        return self.model.fold_in(self.data)

    @property
    def has_one_link(self) -> bool:
        """Whether one curve takes the index of every column that varies to its values."""
        if not self.model.has_link_:
            return self.has_one_scale
        columns = np.flatnonzero(self.model.noise_variance_ > 0)
        curves = np.array([self.model.link_(np.full(columns.size, z), columns) for z in (-1, 0, 1)])
        return bool(np.ptp(curves, axis=1).max() <= 1e-6 * np.ptp(curves))

    def index(self, rows: Array, columns: Array) -> Array:
        """The model's low-rank entries, before any link."""
        return low_rank_part(self.model).at(rows, columns)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The table of ``model_selection.evaluate``, where the model's line is ``subspan``."""
        (shown, hidden), methods = self.split, {"subspan": _Fitted(self.model)}
        report("scoring the hidden cells", 0)
        return evaluate(shown, methods, test=hidden, random_state=self.random_state)

    @property
    def errors(self) -> "pd.Series[float]":
        """Each method's RMSE, scaled by column unless they share one scale."""
        return self.scores["rmse" if self.has_one_scale else "scaled_rmse"]

    @cached_property
    def coverage(self) -> "pd.Series[float]":
        """For intervals of a few levels, the share of the hidden cells that they hold."""
        rows, columns, values = self.split.hidden.to_triplets()
        bounds = (self.model.predict_interval(rows, columns, level) for level in LEVELS)
        return pd.Series([coverage(values, *each) for each in bounds], LEVELS)

    def require_relations(self) -> None:
        """Refuse data in which what the columns share cannot be told from noise."""
        n, m = np.count_nonzero(self.row_counts), np.count_nonzero(self.model.noise_variance_ > 0)
        if n < _FEWEST_ROWS or m < _FEWEST_COLUMNS:
            raise TooLittleData(
                f"Telling patterns from noise takes {_FEWEST_ROWS} rows, and {_FEWEST_COLUMNS} "
                "columns that vary."
            )
        if self.errors["subspan"] > _OVERFITTED * self.errors["mean"]:
            raise TooLittleData(
                "The model predicts hidden cells worse than means do, so what it found is unsound."
            )

    @cached_property
    def strengths(self) -> Array:
        """The leading eigenvalues, as multiples of the largest that noise alone would give."""
        self.require_relations()
        shown, hidden = (part.cells for part in self.split)
        return strengths(self.model, shown, hidden, self.has_one_scale, self.random_state)

    @property
    def effective_rank(self) -> int:
        """How many components stand out from the noise."""
        return int(np.count_nonzero(self.strengths > 1))

    @property
    def checked_share(self) -> float:
        """The share of the rows that is searched for faults: a sample, in a long list."""
        return min(_MOST_CHECKED / len(self.data), 1) if self.is_unordered else 1

    @cached_property
    def findings(self) -> pd.DataFrame:
        """The list of ``find_anomalies``, with rows and columns by position.

        The rows of a list with no times are in no order, so its stretches of rows are left out.
        """
        report("looking for faults", 0)
        data = self.data
        if self.checked_share < 1:
            chosen = make_rng(self.random_state).random(self.rows.size) < self.checked_share
            chosen[data.rows[self.outliers]] = True
            data = data[chosen[data.rows]]
        try:
            found = find_anomalies(data, random_state=self.random_state, n_jobs=self.n_jobs)
        except ValueError as error:
            raise TooLittleData(str(error)) from None
        scaling, columns = self.scaling, found["column"]
        found["expected"] = found["expected"].clip(scaling.low[columns], scaling.high[columns])
        return found[found["kind"] != "sensor"] if self.is_unordered else found
