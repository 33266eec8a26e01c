"""Written dates and times of day as seconds, in each order that their fields allow.

A date parser reads one cell at a time, but only the whole column shows what its fields are.
"""

import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.roles import MONTHS
from subspan.observations.times import DAY, HOUR

_FIELD = "([0-9]{1,4}|[a-z]{3})"
_DATE = rf"{_FIELD}[-/. ]+{_FIELD}(?:[-/., ]+([0-9]{{1,4}}))?"
_CLOCK = (
    r"([0-9][0-9]?):([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]+)?))?\s*(?:([ap])\.?m\.?)?"
    r"(?:\s*(?:utc|gmt)?([+-][0-9]{2}):?([0-9]{2})?$)?"
)
_ODD_CLOCK = r"([0-9][ _t])([0-9][0-9]?)[-.]([0-9]{2})(?:[-.]([0-9]{2}))?$"
_ORDERS, _SHORT_ORDERS = ["mdy", "dmy", "ymd"], ["ym", "my", "md", "dm"]
_LATEST_YEAR = 2068  # That two digits can stand for.


def read_clocks(texts: pl.Series) -> tuple[Array, Array]:
    """The first time of day in each text, or NaN, and how far its zone is ahead of UTC."""
    fields = texts.str.to_lowercase().str.extract_groups(_CLOCK).struct.unnest()
    hours, minutes, seconds, _, ahead, more = map(as_numbers, fields)
    half = fields[:, 3]
    hours = np.where(half.is_null(), hours, hours % 12 + 12 * half.eq_missing("p").to_numpy())
    offsets = np.nan_to_num(HOUR * ahead + np.copysign(60 * np.nan_to_num(more), ahead))
    return HOUR * hours + 60 * minutes + np.nan_to_num(seconds), offsets


def read_dates(texts: pl.Series, order: str | None) -> tuple[list[Array], Array]:
    """The readings that make most of the texts dates, and the offsets of their zones."""
    if (seconds := _read_iso(texts)) is not None:
        return [seconds], np.zeros(1)
    texts = texts.str.to_lowercase().str.replace(_ODD_CLOCK, "$1$2:$3:$4")
    clocks, offsets = read_clocks(texts)
    texts = texts.str.replace(_CLOCK, " ").str.replace(rf"({'|'.join(MONTHS)})[a-z]*", "$1")
    fields = texts.str.replace_all(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|[a-z]{4,}", " ")
    fields = fields.str.replace(r"([0-9])[_t]? +([a-z]+|[-+].*)?$", "$1").str.extract_groups(_DATE)
    numbers = {name: str(k) for k, name in enumerate(MONTHS, 1)}
    columns = list(fields.struct.unnest())
    named = np.array([column.is_in(MONTHS).fill_null(False) for column in columns])
    values = np.array([as_numbers(column.replace(numbers)) for column in columns])

    orders = _SHORT_ORDERS if np.isnan(values[2]).all() else _ORDERS
    readings = {each: _days(values, named, each) * DAY + np.nan_to_num(clocks) for each in orders}
    counts = {each: np.isfinite(reading).sum() for each, reading in readings.items()}
    best = [each for each in orders if counts[each] == max(counts.values()) >= 0.8 * texts.count()]
    if best and order in orders and not named.any():
        if order not in best:
            raise ValueError(
                f"Some of the dates cannot be in the order {order}; leave out --dates."
            )
        best = [order]
    return [readings[each] for each in best], offsets


def _read_iso(texts: pl.Series) -> Array | None:
    """The seconds, if all texts are like ``2024-05-01 18:30:00``, which needs no weighing up."""
    if not texts.str.contains(r"^[12][0-9]{3}-..-..[ T]..:..:[0-5].$").all():
        return None
    spaced = texts.str.replace("T", " ", literal=True)
    stamps = spaced.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False, cache=False)
    is_whole = stamps.count() == texts.count() > 0
    return stamps.dt.epoch("s").cast(pl.Float64).to_numpy() if is_whole else None


def as_numbers(texts: pl.Series) -> Array:
    """With NaN for what is no finite number."""
    values = texts.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def days_since_1970(years: Array, months: Array, days: Array) -> Array:
    """NaN where there is no such date."""
    sound = (years >= 1) & (years < 10_000) & (months >= 1) & (months <= 12) & (days >= 1)
    month = np.where(sound, 12 * (years - 1970) + months - 1, 0).astype(np.int64).view("M8[M]")
    start, stop = (np.asarray(each, "M8[D]").view(np.int64) for each in (month, month + 1))
    return np.where(sound & (days <= stop - start), start + days - 1, np.nan)


def _days(values: Array, named: Array, order: str) -> Array:
    """With the fields in this order, but for a month's name and a long year that comes first."""
    parts = {"y": np.full(values.shape[1], 2000.0), "d": np.ones(values.shape[1])}
    parts |= dict(zip(order, values, strict=False))
    parts["m"] = np.where(named.any(axis=0) & ~named[order.index("m")], np.nan, parts["m"])
    if len(order) == 3:
        for name, field in zip("ymd", values, strict=True):
            parts[name] = np.where(values[0] > 99, field, parts[name])
    return days_since_1970(_with_centuries(parts["y"]), parts["m"], parts["d"])


def _with_centuries(years: Array) -> Array:
    """Years of two digits, placed so that they lie closest together."""
    short = np.unique(years[years < 100])
    if not short.size:
        return years
    last = short[np.diff(short, append=short[0] + 100).argmax()]
    end = _LATEST_YEAR - (_LATEST_YEAR - last) % 100
    return np.where(years < 100, end - (last - years) % 100, years)
