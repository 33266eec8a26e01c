"""The times of the rows."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from subspan._typing import Array

HOUR, DAY = 3600.0, 86_400.0
_EPOCH = pd.Timestamp(0).as_unit("s")
_SECOND = pd.Timedelta(1, "s").as_unit("s")


class Times(NamedTuple):
    """Seconds since 1970 for each row, as they passed and as the local clock showed them.

    A row that has no time has NaN.
    """

    elapsed: Array
    clock: Array

    @classmethod
    def of(cls, labels: Any) -> Self | None:
        """From dates, times, periods or durations. None if the labels are anything else."""
        if isinstance(labels, cls):
            return labels
        index = pd.Index(labels)
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        elif isinstance(index, pd.TimedeltaIndex):
            index = _EPOCH + index
        elif index.dtype == object or isinstance(index.dtype, pd.ArrowDtype):
            present = index.dropna().astype(object)
            if present.inferred_type not in ("date", "datetime"):
                return None
            index = pd.to_datetime(index, utc=getattr(present[0], "tzinfo", None) is not None)
        return cls.of_dates(index) if isinstance(index, pd.DatetimeIndex) else None

    @classmethod
    def of_dates(cls, index: pd.DatetimeIndex) -> Self:
        clock = _seconds(index.tz_localize(None))
        return cls(_seconds(index.tz_convert(None)), clock) if index.tz else cls.on_clock(clock)

    @classmethod
    def on_clock(cls, clock: Array) -> Self:
        """From times with no zone."""
        return cls(_unfolded(clock), clock)

    @classmethod
    def unknown(cls, n_rows: int) -> Self:
        return cls(*np.full((2, n_rows), np.nan))

    def take(self, rows: Array) -> Self:
        return type(self)(self.elapsed[rows], self.clock[rows])

    def in_order(self) -> Array:
        """The rows that have a time, earliest first."""
        return np.argsort(self.elapsed, kind="stable")[: np.isfinite(self.elapsed).sum()]


def _seconds(index: pd.DatetimeIndex) -> Array:
    return np.asarray((index - _EPOCH) / _SECOND, float)


def _unfolded(clock: Array) -> Array:
    """Times with no zone run through an hour twice when the clocks go back. Tell the two apart."""
    steps = np.diff(clock)
    forward = np.nansum(np.sign(steps)) >= 0
    back = np.flatnonzero(steps < 0 if forward else steps > 0)
    hours = clock[back] // HOUR
    # It happens once a year, within one hour of the night, in rows that are otherwise in order.
    is_fold = (
        (hours == clock[back + 1] // HOUR) & (hours % 24 < 4) & (np.abs(steps[back]) >= HOUR / 2)
    )
    if not back.size or not is_fold.all() or (np.abs(np.diff(hours)) < 7000).any():
        return clock
    folds = np.searchsorted(back, np.arange(clock.size))
    return np.asarray(clock + HOUR * (folds if forward else back.size - folds))
