"""Users' labels, numbers and times as short plain text."""

import math
import re
import unicodedata

import numpy as np

from subspan._typing import Array

# Control characters, overrides of the writing direction, and what XML or UTF-8 cannot hold.
_UNSHOWN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(label: object) -> str:
    r"""A label on one line.

    >>> plain("NO2\n(ppb)")
    'NO2 (ppb)'
    """
    return _UNSHOWN.sub(" ", str(label))


def shortened(text: str, width: int) -> str:
    """The two ends of a text that is wider than so many letters. Wide characters count for more.

    >>> shortened("temperature of room 12", 14), shortened("北京市朝阳区奥体中心", 10)
    ('tempera…oom 12', '北京…中心')
    """
    sizes = np.array([_width(character) for character in text])
    if sizes.sum() <= width:
        return text
    head = np.count_nonzero(sizes.cumsum() <= width // 2)
    tail = np.count_nonzero(sizes[::-1].cumsum() < width - sizes[:head].sum())
    return f"{text[:head]}…{text[len(text) - tail :]}"


def _width(character: str) -> float:
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return 2
    return 1.25 if character.isupper() else 1


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, or to a whole number.

    >>> [number(value) for value in (0.9, 12.345, 123456.7, 1.234e-9)]
    ['0.900', '12.3', '123,457', '1.23e-09']
    """
    if not value or not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def percent(share: float) -> str:
    """A share that is never rounded to nothing or to everything.

    >>> [percent(share) for share in (0, 0.00004, 0.063, 0.5, 0.9996, 1)]
    ['0%', '0.004%', '6.3%', '50%', '99.96%', '100%']
    """
    rest = 100 * min(share, abs(1 - share))
    decimals = 0 if not rest or rest >= 9.95 else min(max(-math.floor(math.log10(rest)), 1), 7)
    return f"{share:.{decimals}%}"


def dates(seconds: Array) -> Array:
    """Seconds since 1970 as NumPy's times."""
    return np.round(1e6 * seconds).astype("datetime64[us]")


def time_type(seconds: Array) -> str:
    """The coarsest of NumPy's types in which all these times can be written."""
    times = dates(seconds)
    types = (f"datetime64[{unit}]" for unit in ("D", "m", "s", "ms", "us"))
    return next(each for each in types if (times.astype(each) == times).all())
