"""The times of the rows, from the columns that hold dates and times."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
import polars as pl
from pandas.tseries.api import guess_datetime_format

from subspan._typing import Array
from subspan.io.roles import TIME, time_word
from subspan.observations.times import DAY, FEWEST_TIMES, HOUR, Times

_CLOCK = r"(?i)^\d\d?[:.]\d\d([:.]\d\d([.,]\d+)?)?\s*([ap]m)?$"
_ZONE = r"(?i)(:\d\d(?:[.,]\d+)?)\s*(?:z|utc|gmt|([+-]\d\d):?(\d\d)?)$"
_DAY_OR_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.]\d"
_UNITS = {"year": 365.2425 * DAY, "month": 30.436875 * DAY, "day": DAY, "hour": HOUR, "minute": 60}


def read_times(columns: Mapping[str, pl.Series], order: str | None) -> Times | None:
    """From a date, a time of day, both, or numbers such as the year or a timestamp.

    The columns are texts by name. ``order`` is "dmy", "mdy", or None to decide from the dates.
    """
    dates, clocks, numbers = dict[str, pl.Series](), list[pl.Series](), dict[str, Array]()
    for name, cells in columns.items():
        texts = cells.str.strip_chars().replace("", None)
        sample = texts.drop_nulls().head(1000)
        if sample.str.replace(",", ".").cast(pl.Float64, strict=False).null_count() == 0:
            values = texts.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
            numbers.setdefault(time_word(name), np.where(np.isfinite(values), values, np.nan))
        elif _is_clock(sample, time_word(name)):
            clocks.append(texts)
        elif sample.str.contains(TIME).sum() > 0.9 * len(sample):
            dates[name] = texts
    numbers.pop("", None)
    if not (dates or clocks or numbers):
        return None

    within = _time_of_day(clocks[0]) if clocks else _sum(numbers, "hour", "minute")
    if dates:
        return _dated(*next(iter(dates.items())), within, order)
    days = _numbered(numbers)
    if days is None:  # A clock alone goes round at midnight.
        days = DAY * np.cumsum(np.diff(within, prepend=0) < -DAY / 2)
    return Times.on_clock(_joined(days, within))


def _is_clock(sample: pl.Series, word: str) -> bool:
    """Written with points, as 18.00.00, a time of day can pass for a date."""
    is_clock = sample.str.contains(_CLOCK)
    return is_clock.sum() > 0.9 * len(sample) and (
        word in ("time", "hour") or bool(sample.str.contains(r":|\.00").any())
    )


def _time_of_day(texts: pl.Series) -> Array:
    parts = texts.str.to_lowercase().str.extract_groups(
        r"^(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:\.\d+)?))?[,\d]*\s*([ap])?"
    )
    *fields, half = parts.struct.unnest()
    hours, minutes, seconds = (field.cast(pl.Float64).to_numpy() for field in fields)
    hours = np.where(half.is_null(), hours, hours % 12 + 12 * half.eq_missing("p").to_numpy())
    return np.asarray(HOUR * hours + 60 * minutes + np.nan_to_num(seconds))


def _sum(numbers: Mapping[str, Array], *units: str) -> Array:
    return np.asarray(sum(_UNITS[unit] * numbers[unit] for unit in units if unit in numbers))


def _joined(days: Array, within: Array) -> Array:
    """A date that has its own time of day needs no other."""
    return days if (np.nan_to_num(days) % DAY).any() else days + within


def _numbered(numbers: Mapping[str, Array]) -> Array | None:
    """Seconds from a calendar date in parts, a count of years, months or days, or a timestamp."""
    stamp = next((numbers[word] for word in ("date", "timestamp") if word in numbers), None)
    if stamp is None and {"year", "month", "day"} <= set(numbers):
        stamp = 10_000 * numbers["year"] + 100 * numbers["month"] + numbers["day"]
    if stamp is None and {"year", "month", "day"} & set(numbers):
        return DAY * np.round(_sum(numbers, "year", "month", "day") / DAY, 6)
    if (stamp := numbers.get("time") if stamp is None else stamp) is None:
        return None
    size = np.median(np.nan_to_num(stamp))
    if 1600e4 < size < 2200e4:
        written = pl.Series(stamp, nan_to_null=True).cast(pl.Int64, strict=False).cast(pl.String)
        if np.isfinite(days := _seconds(written, "%Y%m%d")).mean() > 0.9:
            return days
    if "date" in numbers and size < 1e5:  # A spreadsheet's count of days.
        return np.asarray((stamp - 25_569) * DAY)
    return np.asarray(stamp / 1000 ** np.ceil(np.log10(max(size / 1e11, 1)) / 3))


def _dated(name: str, texts: pl.Series, within: Array, order: str | None) -> Times:
    _, hours, minutes = texts.str.extract_groups(_ZONE).struct.unnest()
    offsets = HOUR * hours.cast(pl.Float64).fill_null(0).to_numpy()
    offsets = offsets + np.copysign(60 * minutes.cast(pl.Float64).fill_null(0).to_numpy(), offsets)
    texts = texts.str.replace(_ZONE, "$1").str.replace(r"\s(\d\d?)\.(\d\d)\.(\d\d)$", " $1:$2:$3")

    first, second = texts.str.extract_groups(_DAY_OR_MONTH).struct.unnest().cast(pl.Int8)
    options = [True] if (first > 12).any() else [False] if (second > 12).any() else [False, True]
    if first.null_count() == len(first) or order is not None:
        options = [order == "dmy" and first.null_count() < len(first)]
    clocks = [_joined(_parsed(texts, day_first), within) for day_first in options]
    clock = clocks[0] if len(clocks) == 1 else _more_regular(clocks)
    if clock is None:
        raise ValueError(
            f"Nothing shows whether the dates in column {name!r}, such as "
            f"{texts.drop_nulls()[0]!r}, have the day or the month first. Pass --dates dmy or "
            "--dates mdy, or --ignore-time."
        )
    return Times(clock - offsets, clock) if offsets.any() else Times.on_clock(clock)


def _parsed(texts: pl.Series, day_first: bool) -> Array:
    """All in the format of the first, and any others one by one. What is no date gives NaN."""
    texts = pl.select(pl.when(texts.str.contains(TIME)).then(texts)).to_series()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        layout = guess_datetime_format(texts.drop_nulls()[0], day_first)
        seconds = _seconds(texts, layout) if layout else np.full(len(texts), np.nan)
        rest = np.flatnonzero(np.isnan(seconds) & texts.is_not_null().to_numpy())
        seconds[rest] = _seconds(texts[rest], "mixed", day_first)
    return seconds


def _seconds(texts: pl.Series, layout: str, day_first: bool = False) -> Array:
    cells = pd.Index(texts.to_numpy(), dtype=object)
    dates = pd.to_datetime(cells, format=layout, dayfirst=day_first, errors="coerce", utc=True)
    return np.array(Times.of_dates(dates).clock)


def _more_regular(clocks: list[Array]) -> Array | None:
    """The reading with clearly fewer breaks. Either will do if they give the same spacing."""
    spacings = [np.diff(np.unique(clock[np.isfinite(clock)])) for clock in clocks]
    if min(each.size for each in spacings) < FEWEST_TIMES - 1:
        return clocks[0]
    breaks = [each.mean() / np.median(each) for each in spacings]
    in_step = not np.diff(np.argsort(clocks, kind="stable"), axis=0).any()
    if max(breaks) > 2 * min(breaks) or in_step:
        return clocks[int(np.argmin(breaks))]
    return None
