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
from subspan.linalg.compressed import count_cells
from subspan.metrics import coverage
from subspan.model_selection import evaluate, split_cells, split_gaps
from subspan.observations import Axis, Observations
from subspan.observations.times import DAY
from subspan.plot.strengths import low_rank_part, strengths
from subspan.plot.text import dates, plain, time_unit
from subspan.progress import report
from subspan.robust import find_anomalies
from subspan.scaling import Scaling
from subspan.solvers.temporal.rows import Series

LEVELS = 0.5, 0.8, 0.9, 0.95
_FEWEST_CELLS = 100
_MOST_HIDDEN = 100_000
_MOST_CHECKED = 2_000_000
_FEWEST_ROWS, _FEWEST_COLUMNS = 10, 3


class TooLittleData(ValueError):
    """The data cannot support a figure."""


class Split(NamedTuple):
    shown: Observations
    hidden: Observations


class _Fitted(FrozenEstimator):  # type: ignore[misc]
    """Keeps ``evaluate`` from fitting the model again."""

    def fit(self, X: Any, y: None = None) -> "_Fitted":
        return self


class Study:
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
        given = Observations(X)
        if not len(given):
            raise ValueError("The data has no values, so there is nothing to show.")
        self.rows, self.columns = given.row_axis, given.column_axis
        self.data = given.by_position()  # Labels may repeat, so all the work goes by position.
        self.data.column_axis = Axis("column", given.shape[1])
        self.random_state, self.n_jobs = random_state, n_jobs

    @classmethod
    def of(cls, data: Any) -> "Study":
        return data if isinstance(data, cls) else cls(data)

    @cached_property
    def clock(self) -> Array | None:
        """Each row's time in seconds, or NaN, if the rows can be laid out in time."""
        times = self.data.times
        if times is None or not Series.can_hold(self.data.cells, times):
            return None
        return times.clock if np.nanmax(times.clock) > np.nanmin(times.clock) else None

    @property
    def is_unordered(self) -> bool:
        """Whether the order of the rows says nothing, as in a list of ratings."""
        return self.clock is None and not self.data.is_table

    @cached_property
    def order(self) -> Array:
        """The rows that have a time, earliest first, or else all rows as they stand."""
        times = self.data.times
        return (
            np.arange(self.rows.size) if times is None or self.clock is None else times.in_order()
        )

    def places(self, rows: Array) -> Array:
        """Where rows lie along a figure: their times, or their positions from 1."""
        return rows + 1 if self.clock is None else dates(self.clock[rows])

    def row_name(self, row: int) -> str:
        """A row's time if that tells it apart, or else its label after the word for a row."""
        has_id = self.rows.name not in ("row", "line")
        if self.is_series and not has_id and not np.isnat(self.places(np.array(row))):
            return self.row_time(row)
        return plain(f"{self.rows.name} {self.rows.ids(np.array([row]))[0]}")

    @cached_property
    def is_series(self) -> bool:
        """Whether the rows have times, and hardly any two have the same."""
        return self.clock is not None and bool(np.mean(np.diff(self.clock[self.order]) == 0) < 0.02)

    def row_time(self, row: int) -> str:
        text = str(self.places(np.array(row)).astype(self._time_type)).replace("T", " ")
        return text if self.is_dated else text.partition(" ")[2]

    @cached_property
    def is_dated(self) -> bool:
        """Whether the times have dates. Mere times of day fall on the first day of 1970."""
        return self.clock is not None and bool(np.nanmax(np.abs(self.clock)) >= DAY)

    @cached_property
    def _time_type(self) -> str:
        assert self.clock is not None
        return f"datetime64[{time_unit(self.clock[self.order])}]"

    def column_name(self, column: int) -> str:
        """A column's label, after the word for a column if it is a mere number."""
        label = self.columns.ids(np.array([column]))[0]
        is_number = isinstance(label, int | np.integer)
        return plain(f"{self.columns.name} {label}" if is_number else label)

    def locate(self, column: Any) -> int:
        """The position of a column that is given by its label."""
        if (position := int(self.columns.locate([column])[0])) == self.columns.size:
            raise ValueError(f"There is no column {column!r}.")
        return position

    @cached_property
    def row_counts(self) -> Array:
        return count_cells(self.data.rows, self.rows.size)

    @cached_property
    def column_counts(self) -> Array:
        return count_cells(self.data.columns, self.columns.size)

    @cached_property
    def seen(self) -> tuple[Array, Array]:
        """The rows and columns of the cells that have a value. A repeated cell comes once."""
        rows, columns, m = self.data.rows, self.data.columns, self.columns.size
        if self.data.is_table:
            return rows, columns
        keys = np.sort(rows.astype(np.int64) * m + columns)
        is_new = np.diff(keys, prepend=-1) > 0
        return (rows, columns) if is_new.all() else np.divmod(keys[is_new], m)

    @cached_property
    def missing(self) -> Array:
        """The share of each column that has no value."""
        return 1 - np.bincount(self.seen[1], minlength=self.columns.size) / self.rows.size

    @cached_property
    def _units(self) -> tuple[Scaling, Array]:
        return Scaling.fit(self.data.cells, self.data.is_table, "auto")

    @property
    def outliers(self) -> Array:
        """The indices of the gross outliers among the cells."""
        return self._units[1]

    @property
    def spreads(self) -> Array:
        """Each column's standard deviation, or the one that they share. NaN if it has none."""
        scales = self._units[0].scales[:-1]
        return np.where(scales > 0, scales, np.nan)

    @property
    def has_one_scale(self) -> bool:
        """Whether all values are taken to be in the same units, as ratings are."""
        return np.unique(self._units[0].centres[:-1][self.column_counts > 0]).size == 1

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
        # A column with one value is no test.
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
        scaling, columns = self._units[0], found["column"]
        found["expected"] = found["expected"].clip(scaling.low[columns], scaling.high[columns])
        return found[found["kind"] != "sensor"] if self.is_unordered else found
