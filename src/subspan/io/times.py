"""The times of the rows, from the columns that hold dates and times."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.dates import as_numbers, days_since_1970, read_clocks, read_dates
from subspan.io.roles import TIME, time_word
from subspan.observations.times import DAY, HOUR, Times

_CLOCK_ALONE = r"(?i)^[0-9][0-9]?[:.][0-9]{2}([:.][0-9]{2}([.,][0-9]+)?)?\s*([ap]m)?$"
_SHEET_1970, _SHEET_DAYS = 25_569, (10_000, 60_000)  # From 1927 to 2064.
_DAYS_IN = {"year": 365.2425, "month": 30.436875, "day": 1}


def read_times(columns: Mapping[str, pl.Series], order: str | None) -> list[Times]:
    """From a date, a time of day, both, or numbers such as the year or a timestamp.

    The columns are texts by name. ``order`` is "dmy", "mdy", or None to decide from the dates.
    There are several results if that stays open, and none if the columns give no times.
    """
    dates, clocks, numbers = list[pl.Series](), list[pl.Series](), dict[str, Array]()
    for name, cells in columns.items():
        texts, word = cells.str.strip_chars().replace("", None), time_word(name)
        sample = texts.drop_nulls().head(1000)
        if not np.isnan(as_numbers(sample)).any():
            numbers |= {word: as_numbers(texts)} if word and word not in numbers else {}
        elif _is_clock(sample, word):
            clocks.append(
                texts.str.replace(r"^(\d+)\.", "$1:").str.replace(r"^(\d+:\d\d)\.", "$1:")
            )
        elif sample.str.contains(TIME).sum() > 0.9 * len(sample):
            dates.append(texts)

    options, offsets = _numbered(numbers, order), np.zeros(1)
    for texts in dates:
        readings, ahead = read_dates(texts, order)
        if readings and (not options or _n_distinct(readings) > _n_distinct(options)):
            options, offsets = readings, ahead
    within = read_clocks(clocks[0])[0] if clocks else _time_of_day(numbers, bool(options))
    if within is not None:
        # A date that has its own time of day needs no other, and a clock alone goes round.
        options = [o if (np.nan_to_num(o) % DAY).any() else o + within for o in options]
        options = options or [np.unwrap(np.nan_to_num(within), period=DAY) + 0 * within]
    elif not options and "time" in numbers:
        options = _stamped(numbers["time"], order)
    return [
        Times(clock - offsets, clock) if offsets.any() else Times.on_clock(clock)
        for clock in _likeliest(options)
    ]


def _n_distinct(readings: list[Array]) -> int:
    return np.unique(readings[0]).size


def _is_clock(sample: pl.Series, word: str) -> bool:
    """Written with points, as 18.00.00, a time of day can pass for a date."""
    return sample.str.contains(_CLOCK_ALONE).sum() > 0.9 * len(sample) and (
        word in ("time", "hour") or bool(sample.str.contains(r":|\.00").any())
    )


def _time_of_day(numbers: Mapping[str, Array], is_dated: bool) -> Array | None:
    """From an hour and a minute. Beside a date, the hour may be called the time, or be 1830."""
    hours = numbers.get("hour", numbers.get("time") if is_dated else None)
    if hours is None:
        return 60 * numbers["minute"] if "minute" in numbers else None
    largest = np.nan_to_num(hours).max()
    if is_dated and 24 < largest <= 240_000:
        written = hours * (100 if largest <= 2400 else 1)
        hours = written // 10_000 + written // 100 % 100 / 60 + written % 100 / HOUR
    return np.asarray(HOUR * hours + 60 * numbers.get("minute", 0))


def _numbered(numbers: Mapping[str, Array], order: str | None) -> list[Array]:
    """From a timestamp, a date in parts, or a count of years, months or days."""
    for word in "timestamp", "date":
        if word in numbers:
            return _stamped(numbers[word], order)
    parts = {unit: numbers[unit] for unit in _DAYS_IN if unit in numbers}
    if len(parts) == 3:
        return [DAY * days_since_1970(*parts.values())]
    days = np.sum([_DAYS_IN[unit] * values for unit, values in parts.items()], axis=0)
    return [DAY * (days if set(parts) == {"day"} else np.round(days))] if parts else []


def _stamped(stamps: Array, order: str | None) -> list[Array]:
    """A spreadsheet's days, digits that spell dates as 20240305 does, or seconds or finer."""
    size = np.median(np.nan_to_num(stamps))
    if not ((stamps < _SHEET_DAYS[0]) | (stamps > _SHEET_DAYS[1])).any():
        return [np.round((stamps - _SHEET_1970) * DAY)]
    digits = len(f"{size:.0f}")
    if 6 <= digits <= 14 and not (stamps % 1 > 0).any():
        texts = pl.Series(stamps, nan_to_null=True).cast(pl.Int64, strict=False).cast(pl.String)
        layouts = [(r"^((?:19|20)..)(..)(..)?(..)?(..)?(..)?$", "$1-$2-$3 $4:$5:$6")]
        layouts += [(r"^(..?)(..)((?:19|20)..)$", "$1-$2-$3")]
        for pattern, layout in layouts:
            if texts.str.contains(pattern).all():
                spelled = texts.str.replace(pattern, layout).str.replace("::$", ":00")
                readings = read_dates(spelled.str.replace("-? :.*", ""), order)[0]
                if readings and np.array_equal(np.isnan(readings[0]), np.isnan(stamps)):
                    return readings
    return [stamps / 1000 ** np.ceil(np.log10(max(size / 1e11, 1)) / 3)]


def _likeliest(clocks: list[Array]) -> list[Array]:
    """Those with the fewest breaks; and of these, one that runs in the order of the lines."""
    if len(clocks) < 2:
        return clocks
    spacings = [np.diff(np.unique(clock[np.isfinite(clock)])) for clock in clocks]
    breaks = [each.mean() / np.median(each) if each.size else 1 for each in spacings]
    clocks = [clocks[k] for k in np.argsort(breaks, kind="stable") if breaks[k] <= 2 * min(breaks)]
    for clock in clocks:
        steps = np.diff(clock[np.isfinite(clock)])
        if (steps >= 0).all() or (steps <= 0).all():
            return [clock]
    alike = all(np.array_equal(*np.argsort([clocks[0], c], kind="stable")) for c in clocks)
    return clocks[:1] if alike else clocks
