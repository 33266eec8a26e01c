"""The file of answers to "do these two rows belong together?". Lines are only ever added."""

import csv
import io
import os
import re
from pathlib import Path
from typing import NamedTuple

from subspan.io.formats import read_grid
from subspan.io.options import Options
from subspan.io.text import TextGrid, split_lines
from subspan.io.writing import check_folder

HEADER = ["first", "second", "answer", "check"]
WORDS = {True: "yes", False: "no", None: "unsure"}
MEANINGS = {
    **dict.fromkeys(["y", "yes", "true", "1"], True),
    **dict.fromkeys(["n", "no", "false", "0"], False),
    **dict.fromkeys(["?", "u", "unsure", "don't know"], None),
}
_NAME = rb"(?:first|second|answer|check)"
_BETWEEN_NAMES = re.compile(rb'(?i)%b"? *([,;\t|]) *"?%b' % (_NAME, _NAME))


class Answer(NamedTuple):
    """A line of the file. ``check`` recognises the two rows."""

    line: int
    first: str
    second: str
    same: bool | None
    check: str


class AnswerFile:
    """Reads the file as a person may have saved it, and adds to it in the same form."""

    def __init__(self, path: Path) -> None:
        check_folder(path)
        self.path, self.answers = path, list[Answer]()
        self._header, self._separator, self._encoding, self._lead = HEADER, ",", "utf_8", ""
        self._is_plain = path.suffix.lower() in ("", ".csv", ".txt")
        if path.exists() and path.stat().st_size:
            try:
                self._read()
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from None

    def _read(self) -> None:
        data = self.path.read_bytes()
        # The header decides the separator, since ids such as "a|1|2" would mislead a guess.
        found = _BETWEEN_NAMES.search(data)
        grid = read_grid(self.path, Options(separator=found[1].decode() if found else None))
        if isinstance(grid, TextGrid):  # Lines may stop short, or end in a note.
            records = grid.dialect.records(split_lines(grid.source))
            lines = [(end - 1, [*map(str.strip, fields)]) for fields, end in records]
        else:
            lines = [(int(line), grid.texts(int(line))) for line in grid.filled_lines()]
        while lines and not set(HEADER[:3]) <= {name.lower() for name in lines[0][1]}:
            del lines[0]
        if not lines:
            raise ValueError("This is no file of answers: it lacks the header first,second,answer.")
        self._header = [name.lower() for name in lines[0][1]]
        for line, texts in lines[1:]:
            first, second, word, check = (
                dict(zip(self._header, texts, strict=False)).get(name, "") for name in HEADER
            )
            if word and word.lower() not in MEANINGS:
                raise ValueError(f"Line {line + 1} answers {word!r}; write yes, no or unsure.")
            if word:
                self.answers.append(Answer(line + 1, first, second, MEANINGS[word.lower()], check))
        self._is_plain = False
        if isinstance(grid, TextGrid):
            self._separator, self._encoding = grid.dialect.separator, grid.encoding
            self._lead = "" if grid.source.endswith((b"\n", b"\r")) else "\n"
            is_packed = data.startswith((b"\x1f\x8b", b"PK\x03\x04"))
            self._is_plain = (
                len(self._separator) == 1 and not is_packed and "16" not in grid.encoding
            )

    def open(self) -> None:
        """Make sure, before anything is asked, that an answer can be kept."""
        if not self._is_plain or (self.path.exists() and not self.path.is_file()):
            raise ValueError(
                f"{self.path}: Answers can be added only to a plain CSV file in UTF-8."
            )
        is_new = not (self.path.exists() and self.path.stat().st_size)
        self._append(self._line(HEADER) if is_new else self._lead)

    def add(self, first: str, second: str, same: bool | None, check: str) -> None:
        """When this returns, the answer is on the disk."""
        fields = dict(zip(HEADER, (first, second, WORDS[same], check), strict=True))
        try:
            self._append(self._line([fields.get(name, "") for name in self._header]))
        except UnicodeEncodeError:
            raise ValueError(
                f"{self.path}: Its encoding cannot hold {first!r} and {second!r}, so this last "
                "answer was not kept. Save the file as UTF-8, and run the command again."
            ) from None

    def _line(self, fields: list[str]) -> str:
        csv.writer(text := io.StringIO(), delimiter=self._separator, lineterminator="\n").writerow(
            fields
        )
        return text.getvalue()

    def _append(self, text: str) -> None:
        with self.path.open("a", encoding=self._encoding, newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
