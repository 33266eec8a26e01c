"""Where the fields of delimited text lie, found for all lines at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from subspan._typing import Array

_QUOTE, _SPACE, _RETURN, _NEWLINE = b'" \r\n'


@dataclass(frozen=True)
class Fields:
    """The places of the fields in some text. A line break within quotes ends no line.

    Attributes
    ----------
    source : bytes
    delimiter : str
        One byte.
    bounds : array
        Field ``k`` lies between the bytes ``bounds[k]`` and ``bounds[k + 1]``.
    firsts : array
        The first field of each line, and lastly the number of fields.
    """

    source: bytes
    delimiter: str
    bounds: Array
    firsts: Array

    @classmethod
    def find(cls, source: bytes, delimiter: str) -> Self | None:
        """None if it takes a parser to tell, since a quote or a return stands within a field."""
        if has_lone_returns(source):
            return None
        data = np.frombuffer(source if source.endswith(b"\n") else source + b"\n", np.uint8)
        ends = np.flatnonzero((data == ord(delimiter)) | (data == _NEWLINE))
        if b'"' in source:
            quotes = np.flatnonzero(data == _QUOTE)
            outside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
            allowed = [ord(delimiter), _QUOTE, _RETURN, _NEWLINE]
            if quotes.size % 2 or not np.isin(outside, allowed).all():
                return None
            ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        firsts = np.flatnonzero(data[ends] == _NEWLINE) + 1
        return cls(source, delimiter, np.append(-1, ends), np.append(0, firsts))

    @property
    def counts(self) -> Array:
        """How many fields each line has. An empty line has one."""
        return np.diff(self.firsts)

    def line(self, line: int) -> str:
        start, stop = self.bounds[self.firsts[line : line + 2]] + 1
        return self.source[start:stop].decode()

    def edited(self, lines: Array, columns: Array, texts: Sequence[str]) -> bytes:
        """The text with some fields replaced. Their quotes or their indent stay."""
        places = self.firsts[lines] + columns
        order = np.argsort(places)
        order = order[(places < self.firsts[lines + 1])[order]]
        data = np.frombuffer(self.source + b"\n", np.uint8)
        starts, stops = self.bounds[places[order]] + 1, self.bounds[places[order] + 1]
        stops -= data[stops - 1] == _RETURN
        new = [texts[k] for k in order.tolist()]
        quoted = (data[starts] == _QUOTE) | np.array([self.delimiter in text for text in new], bool)
        for k in np.flatnonzero(quoted):
            new[k] = f'"{new[k]}"'
        indented = np.flatnonzero(~quoted)
        while (indented := indented[(data[starts] == _SPACE)[indented]]).size:
            indented = indented[starts[indented] < stops[indented]]
            starts[indented] += 1
        kept = map(slice, [0, *stops.tolist()], [*starts.tolist(), None])
        pieces = [b""] * (2 * len(new) + 1)
        pieces[::2], pieces[1::2] = map(self.source.__getitem__, kept), map(str.encode, new)
        return b"".join(pieces)


def has_lone_returns(source: bytes) -> bool:
    return b"\r" in source and source.count(b"\r") != source.count(b"\r\n")
