"""What each column is for."""

import re
from collections.abc import Sequence
from enum import StrEnum

import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.grid import as_text

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"({'|'.join(MONTHS)})[a-z]*"
TIME = (
    r"(?i)^\s*(\d{1,4}[-/]\d\d?[-/]\d+|\d\d?\.\d\d?\.\d\d+|\d{4}\.\d\d?\.\d|\d{4}-\d\d$|\d\d?:\d\d"
    rf"|(\d\d?[ -])?{_MONTH}[ -]\d)"
)
ZERO_PADDED = r"^\s*0\d+\s*$"
BEYOND_A_LIMIT = r"^\s*[<>≤≥][^<>]*$"
_LONG_DIGITS = r"^\s*-?\d{16,}\s*$"
_DECORATED_NUMBER = r"^\s*[<>≤≥$€£(]*\s*-?\d[\d,]*(\.\d+)?\s*[-%€)]?\s*$"

_ROW_WORDS = {"user", "row", "customer", "person", "respondent", "participant", "subject"}
_COLUMN_WORDS = {"item", "col", "column", "movie", "film", "product", "book", "song", "joke"}
_VALUE_WORDS = {"rating", "ratings", "score", "stars", "value"}
_THING_WORDS = {"name", "patient", "sample", "sensor", "site", "station", "record", "case"}
_KEY_WORDS = {"id", "uid", "iid", "uuid", "idx", "key", "zip", "zipcode", "postcode", "isbn"}
_COUNTER_WORDS = {"index", "number", "no", "nr", "code", "name"}
_TIME_WORDS = {"time", "date", "datetime", "timestamp", "year", "month", "day", "hour", "minute"}
_STAMP_WORDS = {"at", "ts", "epoch", "unix", "unixtime", "year"}
_FEW_LINES = 20  # In a shorter list, an id may well never recur.


class Role(StrEnum):
    """Only measurements, or the values of a list, are modelled. The rest is carried through."""

    MEASUREMENT = "measurement"
    ID = "id"
    TIME = "time"
    TEXT = "text"
    KEPT = "kept"
    BLANK = "blank"
    ROW = "row id"
    COLUMN = "column id"
    VALUE = "value"


def find_role(name: str, cells: pl.Series, values: Array, is_text: Array) -> Role:
    """The role of a table's column, from its name, its cells, and those read as numbers."""
    numbers = values[~np.isnan(values)]
    if is_text.any():
        texts = as_text(cells.filter(is_text))
        sample = texts.head(1000)
        if _share(sample, TIME) > 0.9 and numbers.size < len(texts):
            return Role.TIME
        if names_an_id(name):
            return Role.ID
        # A few remarks among numbers, or many of the same, do not make a column text.
        remarks = sample.n_unique() <= 2 < np.unique(numbers).size
        remarks |= numbers.size > 0 and _share(sample, BEYOND_A_LIMIT) > 0.5
        if numbers.size >= len(texts) or remarks or _share(sample, _DECORATED_NUMBER) > 0.5:
            return Role.MEASUREMENT
        return Role.TEXT
    if not numbers.size:
        return Role.MEASUREMENT if name else Role.BLANK

    complete, whole = numbers.size == values.size, is_whole(numbers)
    if complete and time_word(name):
        return Role.TIME
    if whole and (_names_a_key(name) or (complete and names_an_id(name))):
        return Role.ID
    if (
        whole
        and complete
        and _share(as_text(cells.head(1000)), f"{ZERO_PADDED}|{_LONG_DIGITS}") > 0
    ):
        return Role.ID
    return Role.MEASUREMENT


def numbers_the_lines(values: Array, is_unnamed: bool, n_others: int) -> bool:
    """Whether a first column is an index. In a small table, 1, 2, 3 may well be a measurement."""
    if not is_whole(values):
        return False
    if is_unnamed:
        return np.unique(values).size == values.size
    return values.size >= 20 and n_others >= 3 and bool((np.diff(values) == 1).all())


def find_list_columns(
    names: Sequence[str], roles: Sequence[Role], cells: pl.DataFrame, count: int
) -> list[int] | None:
    """The columns of the row id, column id and, if ``count`` is 3, value. None if that is open.

    Telling names decide first, then what the other columns hold, and then their order.
    """
    free = list(range(len(names)))
    if not any(names):
        return free[:count]
    if len(names) > count and _words(names[0]) in ([], ["id"], ["unnamed", "0"]):
        named_ids = sum(map(names_an_id, names[1:]))
        free = free[1:] if named_ids > 1 or not names[0] else free

    is_stamp = [bool(_STAMP_WORDS.intersection(_words(name)[-1:])) for name in names]
    roles = [Role.TIME if stamp else role for stamp, role in zip(is_stamp, roles, strict=True)]

    def named(vocabulary: set[str]) -> list[int]:
        return [j for j in free if vocabulary & set(_words(names[j]))]

    ids: list[int | None] = []
    for vocabulary in _ROW_WORDS, _COLUMN_WORDS:
        ids.append(next((j for j in named(vocabulary) if _is_plain(names[j])), None))
        free = [j for j in free if j != ids[-1]]
    needed = ids.count(None)
    values = [j for j in named(_VALUE_WORDS) if roles[j] not in (Role.TIME, Role.ID)]
    values = [j for j in values if _is_plain(names[j])] or values
    if not values and count == 3 and len(free) == needed + 1:
        values = [j for j in free if roles[j] != Role.TIME][-1:]
        values = [j for j in free if roles[j] == Role.MEASUREMENT][-1:] or values
    if len(free) - len(values) >= needed:
        free = [j for j in free if j not in values]

    found = _other_ids(free, needed, names, roles, cells)
    if found is None:
        return None
    chosen = [found.pop(0) if j is None else j for j in ids]
    if count == 2:
        return chosen
    if not values:
        values = [j for j in free if j not in chosen and roles[j] == Role.MEASUREMENT]
        # Of several, only the customary third column has a claim, unless it may be a time.
        if values[:1] == [2] and max(chosen) < 2 and not _TIME_WORDS & set(_words(names[2])):
            values = [2]
    return [*chosen, *values] if len(values) == 1 and values[0] not in chosen else None


def _other_ids(
    free: list[int], needed: int, names: Sequence[str], roles: Sequence[Role], cells: pl.DataFrame
) -> list[int] | None:
    """Columns for the ids that no name such as ``user`` or ``item`` points to."""
    if needed in (0, len(free)):
        return free[:needed]

    def recurs(j: int) -> bool:
        column = cells[:, j]
        if len(column) < _FEW_LINES and not _names_a_key(names[j]):
            return True
        return any(as_text(part).n_unique() < len(part) for part in (column.head(10_000), column))

    keys = [j for j in free if names_an_id(names[j]) and recurs(j)]
    if len(keys) >= needed:
        return keys if len(keys) == needed else None
    first = free[:needed]
    if all(map(recurs, first)):
        has_rival = needed == 1 and any(roles[j] == Role.TEXT for j in free[1:])
        return None if has_rival and roles[first[0]] == Role.TIME else first
    rest = [j for j in free if roles[j] != Role.TIME and recurs(j)]
    return rest if len(rest) == needed else None


def looks_like_a_list(names: Sequence[str], roles: Sequence[Role], cells: pl.DataFrame) -> bool:
    """Whether a supposed table has a pair of recurring ids and one value on each line."""
    used = [j for j, role in enumerate(roles) if role != Role.BLANK]
    if not 3 <= len(used) <= 6:
        return False
    found = find_list_columns([names[j] for j in used], [roles[j] for j in used], cells[:, used], 3)
    if found is None:
        return False
    *ids, value = (used[k] for k in found)
    others = [j for j in used if roles[j] == Role.MEASUREMENT and j not in (*ids, value)]
    # Without names, a timestamp passes for one more measurement.
    if roles[value] != Role.MEASUREMENT or len(others) > (0 if any(names) else 1):
        return False
    sides = {j: as_text(cells[:, j]).str.strip_chars() for j in ids}
    measured = [side for j, side in sides.items() if roles[j] == Role.MEASUREMENT]
    if any(_share(side, r"^-?\d+(\.0)?$") < 1 for side in measured):
        return False
    is_placed = value > max(ids) or _is_plain(names[value])
    names_a_value = is_placed and _VALUE_WORDS & set(_words(names[value]))
    if any(names) and len(measured) == 2 and not names_a_value:
        return False
    pairs = pl.DataFrame(list(sides.values()))
    recur = all(side.n_unique() < pairs.height for side in pairs)
    is_named = all(names_an_id(names[j]) for j in ids)
    return recur and (is_named or pairs.n_unique() >= 0.95 * pairs.height)


def names_an_id(name: str) -> bool:
    """Whether a column's name is that of an id.

    >>> [name for name in ("movieId", "Station no", "NO", "UV index") if names_an_id(name)]
    ['movieId', 'Station no']
    """
    words = _words(name)
    is_thing = bool(words) and words[0] in _ROW_WORDS | _COLUMN_WORDS | _THING_WORDS
    return _names_a_key(name) or (is_thing and _is_plain(name))


def time_word(name: str) -> str:
    """The unit or kind of time that a column's name gives its numbers; empty if it gives none."""
    words = _words(name)
    if not words or not (set(words) <= _TIME_WORDS or words[-1] in ("timestamp", "date")):
        return ""
    return "timestamp" if words[-1] == "datetime" else words[-1]


def is_whole(numbers: Array) -> bool:
    """Whether all are whole numbers. NaN is not one."""
    return bool((numbers == np.round(numbers)).all())


def _names_a_key(name: str) -> bool:
    words = _words(name)
    is_index = name.lower() in ("index", "#", "no.", "__index_level_0__", "unnamed: 0")
    return is_index or bool(words and (words[-1] in _KEY_WORDS or words[0] == "id"))


def _is_plain(name: str) -> bool:
    """One word, alone or as an id: ``item`` and ``item_no``, not ``item1`` or ``item_price``."""
    words = _words(name)
    return set(words[1:]) <= _KEY_WORDS | _COUNTER_WORDS


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", name).lower()
    return re.findall(r"[^\W_]+", re.sub(r"^(user|item|movie|product)id$", r"\1 id", spaced))


def _share(texts: pl.Series, pattern: str) -> float:
    return float(texts.str.contains(pattern).sum()) / len(texts)
