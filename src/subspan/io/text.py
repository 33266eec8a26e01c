"""Delimited text: CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import filterfalse, islice, tee
from typing import NamedTuple

import charset_normalizer
import polars as pl

from subspan.io.grid import Grid, text_frame

# Other single-byte text passes through these two unharmed; a free guess garbles tables of digits.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_SAMPLE_LINES = 100
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_UNSPLIT = re.compile(r"[\t;|,]|::")
is_number = re.compile(r"\s*[-+]?([\d.\xa0]*,\d+|[\d,]*\.\d+|\d+)([eE][-+]?\d+)?\s*").fullmatch
_STAND_IN = "\x1f"  # Parsers take one character, so this replaces a longer separator.


class Dialect(NamedTuple):
    """What separates fields. If they are ``padded``, the spaces before each are skipped."""

    separator: str
    padded: bool = False

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else _STAND_IN

    def records(self, lines: Iterable[str], strict: bool = True) -> Iterator[tuple[list[str], int]]:
        """The fields of each record, and the number of its last line."""
        reader = csv.reader(
            (line.replace(self.separator, self.delimiter) for line in lines),
            delimiter=self.delimiter,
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

    def edited(self, edits: Mapping[int, Mapping[int, str]]) -> bytes:
        """The file with new text in some fields, by line and column, and no other change."""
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
    cells, ragged = _split_regular(source, dialect, width), dict[int, int]()
    if cells is None:
        cells, ragged = _split_any(source, dialect, width)
    return TextGrid(cells, ragged=ragged, source=source, encoding=encoding, dialect=dialect)


def decode_text(data: bytes) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that it had."""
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


def _split_regular(source: bytes, dialect: Dialect, width: int) -> pl.DataFrame | None:
    """The cells at Polars' speed, if every line has ``width`` fields and nothing is unusual."""
    if dialect.padded and (dialect != _SPACES or b"  " in source or source.startswith(b" ")):
        return None
    if b"\r" in source and source.count(b"\r") != source.count(b"\r\n"):
        return None
    if dialect.delimiter != dialect.separator:
        source = source.replace(dialect.separator.encode(), dialect.delimiter.encode())
    if source.endswith((b"\n\n", b"\n\r\n")):
        source = source.rstrip(b"\r\n")
    schema = {str(j): pl.String for j in range(width)}
    try:
        cells = pl.read_csv(source, has_header=False, separator=dialect.delimiter, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # Polars pads a short line with nulls, which only a count of separators tells from gaps.
    if cells[:, -1].has_nulls():
        complete = source.count(dialect.delimiter.encode()) == (width - 1) * cells.height
        return cells if complete and b'"' not in source else None
    return cells


def _split_any(source: bytes, dialect: Dialect, width: int) -> tuple[pl.DataFrame, dict[int, int]]:
    """The cells, and the number of fields in each line that does not line up with the others."""
    records = [fields for fields, _ in dialect.records(split_lines(source))]
    regular = [fields for fields in records if len(fields) == width]
    used = next((j + 1 for j in reversed(range(width)) if any(r[j].strip() for r in regular)), 0)
    top = next((line for line, fields in enumerate(records) if len(fields) == width), 0) - 1
    # R's write.table gives the column of row names no field in the header.
    is_short = top >= 0 and used == width > 2 and len(records[top]) == width - 1
    above_row_names = is_short and all(records[top]) and _has_row_names(regular)
    ragged = {}
    for line, fields in enumerate(records):
        if len(fields) != width:
            if len(fields) < used or "".join(fields[width:]).strip():
                ragged[line] = len(fields)
            records[line] = (fields + [""] * width)[:width]
    if above_row_names:
        *names, _ = records[top]
        records[top] = ["", *names]
        if not any(map(is_number, names)):
            del ragged[top]
    return text_frame(records, width), ragged


def _has_row_names(records: list[list[str]]) -> bool:
    """Whether lines are data that each begin with a name or number of their own, as R's do."""
    if not any(is_number(field) or field == "NA" for field in records[0]):
        return False
    names = {fields[0].strip() for fields in records}
    is_measured = any(is_number(name) and not name.isdecimal() for name in names)
    return len(names) == len(records) and not is_measured
