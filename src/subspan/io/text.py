"""Delimited text: CSV and its relatives."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice, tee
from typing import NamedTuple

import charset_normalizer
import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.fields import Fields, has_lone_returns
from subspan.io.grid import Grid, text_frame

# Other single-byte text passes through these two unharmed; a free guess garbles tables of digits.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_SAMPLE_LINES = 100
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_UNSPLIT = re.compile(r"[\t;|,]|::")
is_number = re.compile(r"\s*[-+]?([\d.\xa0]*,\d+|[\d,]*\.\d+|\d+)([eE][-+]?\d+)?\s*").fullmatch
_STAND_IN = "\x1f"  # Parsers take one character, so this replaces a longer separator.

_Split = tuple[pl.DataFrame, dict[int, list[str]]]


class Dialect(NamedTuple):
    """What separates fields. If they are ``padded``, the spaces before each are skipped."""

    separator: str
    padded: bool = False

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else _STAND_IN

    def delimited(self, source: bytes) -> bytes | None:
        """The text with one delimiter between fields, or None if runs of spaces stand there."""
        if self.padded and (self != _SPACES or b"  " in source or _has_margins(source)):
            return None
        if self.delimiter == self.separator:
            return source
        return source.replace(self.separator.encode(), self.delimiter.encode())

    def records(self, lines: Iterable[str], strict: bool = True) -> Iterator[tuple[list[str], int]]:
        """The fields of each record, and the number of its last line."""
        separator, delimiter = self.separator, self.delimiter
        reader = csv.reader(
            (line.replace(separator, delimiter) for line in lines),
            delimiter=delimiter,
            skipinitialspace=self.padded,
            strict=strict,
        )
        end = 0
        try:
            for fields in reader:
                if self == _SPACES and fields[-1:] == [""]:
                    fields.pop()
                yield fields, (end := reader.line_num)
        except csv.Error as error:
            raise ValueError(f"The quotes in line {end + 1} do not pair up ({error}).") from None


_SPACES = Dialect(" ", padded=True)
_DIALECTS = [*map(Dialect, ["\t", "::", ";", "|", ","]), _SPACES, Dialect(" ")]


@dataclass(frozen=True, kw_only=True)
class TextGrid(Grid):
    """The cells of a text file, and its text in UTF-8."""

    source: bytes
    encoding: str
    dialect: Dialect

    @property
    def favours_comma(self) -> bool:
        return self.dialect.separator == ";"

    def edited(self, lines: Array, columns: Array, texts: Sequence[str]) -> bytes:
        """The file with new text in some fields, and no other change."""
        separator, delimiter = self.dialect.separator, self.dialect.delimiter
        source = self.dialect.delimited(self.source)
        if source is not None and (fields := Fields.find(source, delimiter)):
            source = fields.edited(lines, columns, texts)
            return source.decode().replace(delimiter, separator).encode(self.encoding)
        edits: dict[int, dict[int, str]] = defaultdict(dict)
        for line, column, text in zip(lines.tolist(), columns.tolist(), texts, strict=True):
            edits[line][column] = text
        return self._edited_by_parsing(edits)

    def _edited_by_parsing(self, edits: Mapping[int, Mapping[int, str]]) -> bytes:
        parsed, written = tee(split_lines(self.source))
        out, start = [], 0
        for line, (fields, end) in enumerate(self.dialect.records(parsed)):
            record, start = "".join(islice(written, end - start)), end
            out.append(self._edit(record, fields, edits[line]) if line in edits else record)
        return "".join(out).encode(self.encoding)

    def _edit(self, record: str, fields: list[str], edits: Mapping[int, str]) -> str:
        separator, delimiter = self.dialect.separator, self.dialect.delimiter
        record, copied, start = record.replace(separator, delimiter), 0, 0
        pieces: list[str] = []
        for column, field in enumerate(fields[: max(edits) + 1]):
            while self.dialect.padded and record.startswith(" ", start):
                start += 1
            quoted = record.startswith('"', start)
            end = start + len(field) + (2 + field.count('"') if quoted else 0)
            if (text := edits.get(column)) is not None:
                indent = " " * (len(field) - len(field.lstrip(" ")))
                text = f'"{text}"' if quoted or separator in text else indent + text
                pieces += record[copied:start], text
                copied = end
            start = end + 1
        return "".join([*pieces, record[copied:]]).replace(delimiter, separator)


def read_text(data: bytes, separator: str | None) -> TextGrid:
    """Split a file's bytes into cells."""
    source, encoding = decode_text(data)
    if len(_CONTROLS.findall(source[:4096])) > 40:
        raise ValueError("This is not text, a workbook, Parquet, NumPy or Matrix Market.")
    sample = list(islice(filter(str.strip, split_lines(source)), _SAMPLE_LINES))
    if not sample:
        raise ValueError("The file is empty.")
    separator = "\t" if separator in ("tab", r"\t") else separator
    known = [dialect for dialect in _DIALECTS if separator in (None, dialect.separator)]
    dialect = max(known or [Dialect(separator or ",")], key=lambda each: _fit(each, sample))
    if dialect.separator != " " and any(f'{dialect.separator} "' in line for line in sample):
        dialect = dialect._replace(padded=True)

    width = _usual_width([fields for fields, _ in dialect.records(sample, strict=False)])
    cells, odd = _split_quickly(source, dialect, width) or _split_any(source, dialect, width)
    cells, ragged = _line_up(cells, odd) if odd else (cells, {})
    return TextGrid(cells, ragged=ragged, source=source, encoding=encoding, dialect=dialect)


def decode_text(data: bytes) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that it had."""
    if data.isascii():
        return data, "utf_8"
    text = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )[0]
    encoding = "utf_8_sig" if text.bom and text.encoding == "utf_8" else text.encoding
    return data if encoding == "utf_8" else str(text).encode(), encoding


def split_lines(source: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(source), "utf-8", newline="")


def _usual_width(records: list[list[str]]) -> int:
    """The commonest number of fields, leaving out lone titles if anything else is there."""
    widths = Counter(len(fields) for fields in records if len(fields) > 1)
    return widths.most_common(1)[0][0] if 3 * widths.total() >= len(records) else 1


def _fit(dialect: Dialect, sample: list[str]) -> tuple[int, int]:
    """The right separator lines up the most numbers; failing numbers, the most lines."""
    if not any(dialect.separator in line for line in sample):
        return 0, 0
    records = [fields for fields, _ in dialect.records(sample, strict=False)]
    width = _usual_width(records)
    regular = [fields for fields in records if len(fields) == width > 1]
    if dialect.separator == " ":
        # Dates and names hold spaces too. Splitting at those leaves the true separator in a field.
        unsplit = sum(any(map(_UNSPLIT.search, filterfalse(is_number, each))) for each in regular)
        if 2 * unsplit > len(regular):
            return 0, 0
    below_titles = records[len(records) // 2 :]
    numbers = sum(
        len([*filter(is_number, each)]) for each in below_titles if len(each) == width > 1
    )
    return numbers, 0 if numbers else len(regular)


def _has_margins(source: bytes) -> bool:
    edges = b"\n ", b" \n", b" \r"
    return b" " in (source[:1], source[-1:]) or any(edge in source for edge in edges)


def _split_quickly(source: bytes, dialect: Dialect, width: int) -> _Split | None:
    """As ``_split_any`` does, at Polars' speed, unless the spaces, quotes or line ends are odd."""
    if (text := dialect.delimited(source)) is None or has_lone_returns(text):
        return None
    if text.endswith((b"\n\n", b"\n\r\n")):
        text = text.rstrip(b"\r\n")
    cells = _read_csv(text, dialect, width)
    # Polars pads a short line with nulls, which only a count of separators tells from gaps.
    if cells is not None and (
        not cells[:, -1].has_nulls()
        or (b'"' not in text and text.count(ord(dialect.delimiter)) == (width - 1) * cells.height)
    ):
        return cells, {}
    if (fields := Fields.find(text, dialect.delimiter)) is None:
        return None
    cells = _read_csv(text, dialect, width, cut=True) if cells is None else cells
    if cells is None or cells.height != fields.counts.size:
        return None
    odd = np.flatnonzero(fields.counts != width).tolist()
    records = dialect.records(map(fields.line, odd))
    return cells, {line: record for line, (record, _) in zip(odd, records, strict=True)}


def _read_csv(text: bytes, dialect: Dialect, width: int, cut: bool = False) -> pl.DataFrame | None:
    """None if the quotes are faulty or, without ``cut``, a line has too many fields."""
    try:
        return pl.read_csv(
            text,
            has_header=False,
            separator=dialect.delimiter,
            schema={str(j): pl.String for j in range(width)},
            truncate_ragged_lines=cut,
            missing_columns="insert",
            extra_columns="ignore" if cut else "raise",
        )
    except pl.exceptions.PolarsError:
        return None


def _split_any(source: bytes, dialect: Dialect, width: int) -> _Split:
    """The cells, cut or padded to ``width``, and the fields of each line that has another count."""
    records = [fields for fields, _ in dialect.records(split_lines(source))]
    odd = {line: fields for line, fields in enumerate(records) if len(fields) != width}
    for line, fields in odd.items():
        records[line] = (fields + [""] * width)[:width]
    return text_frame(records, width), odd


def _line_up(
    cells: pl.DataFrame, odd: Mapping[int, list[str]]
) -> tuple[pl.DataFrame, dict[int, int]]:
    """The cells, and the number of fields in each line whose values cannot be placed."""
    width, is_regular = cells.width, np.ones(cells.height, bool)
    is_regular[list(odd)] = False
    regular = cells.filter(is_regular)
    filled = (j for j in reversed(range(width)) if regular[:, j].str.contains(r"\S").any())
    used = next(filled, -1) + 1
    ragged = {
        line: len(fields)
        for line, fields in odd.items()
        if len(fields) < used or "".join(fields[width:]).strip()
    }
    # R's write.table gives the column of row names no field in the header.
    names = odd.get(top := int(is_regular.argmax()) - 1, [])
    if used == width == len(names) + 1 > 2 and all(names) and _has_row_names(regular):
        cells = pl.concat([cells[:top], text_frame([["", *names]], width), cells[top + 1 :]])
        if not any(map(is_number, names)):
            del ragged[top]
    return cells, ragged


def _has_row_names(lines: pl.DataFrame) -> bool:
    """Whether lines are data that each begin with a name or number of their own, as R's do."""
    if not any(is_number(field) or field == "NA" for field in filter(None, lines.row(0))):
        return False
    names = set(lines[:, 0].fill_null("").str.strip_chars())
    is_measured = any(is_number(name) and not name.isdecimal() for name in names)
    return len(names) == lines.height and not is_measured
