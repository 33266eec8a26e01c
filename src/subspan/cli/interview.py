"""Questions about pairs of rows, put in the terminal and kept in a file."""

import re
import sys
import zlib
from functools import cached_property
from typing import Any

import numpy as np
import typer

from subspan import ActiveSubspaceClustering
from subspan.cli.terminal import aligned, figure, listed, tell
from subspan.io import Role, Table, match_ids
from subspan.io.answers import MEANINGS, Answer, AnswerFile

_MOST_TEXTS, _MOST_VALUES = 4, 6
_PROMPT = "Same cluster? y = yes, n = no, ? = don't know, q = stop: "


class Interview:
    """Rows go by their ids or else their lines, with a checksum of those ids or their values."""

    def __init__(self, table: Table, model: ActiveSubspaceClustering, file: AnswerFile) -> None:
        self.table, self.model, self.file = table, model, file
        self.has_ids = table.is_long or table.row_key is not None
        self.rows: list[Any] = model.row_labels_.tolist()
        self.names = self.rows if self.has_ids else table.line_numbers.tolist()
        self.position_of = {row: position for position, row in enumerate(self.rows)}

    def recall(self) -> None:
        """Tell the model the answers in the file."""
        answers = self.file.answers
        written = [name for answer in answers for name in (answer.first, answer.second)]
        matched = match_ids(written, self.names).tolist() if answers else []
        positions = {name: position for position, name in enumerate(self.names)}
        for k, answer in enumerate(answers):
            try:
                self._recall(answer, [positions.get(name) for name in matched[2 * k : 2 * k + 2]])
            except ValueError as error:
                raise ValueError(f"{self.file.path}: Line {answer.line}: {error}") from None

    def _recall(self, answer: Answer, found: list[int | None]) -> None:
        first, second = found
        if self.has_ids and answer.check:
            first = self._confirmed(answer.first, first, answer.check[1:9])
            second = self._confirmed(answer.second, second, answer.check[9:])
        kind = "row" if self.has_ids else "line"
        if first is None or second is None:
            name = answer.first if first is None else answer.second
            raise ValueError(f"The data has no {kind} {name!r}.")
        if not self.has_ids and answer.check not in ("", self._check(first, second)):
            raise ValueError(
                f"Lines {answer.first} and {answer.second} of the data are not those that were "
                "asked about. If they are, and only their values changed, empty the check column."
            )
        try:
            self.model.tell(self.rows[first], self.rows[second], answer.same)
        except ValueError as error:
            if self.has_ids:
                raise
            reason = str(error).rpartition(": ")[2] if ": " in str(error) else "one has no values."
            raise ValueError(
                f"This cannot hold of lines {answer.first} and {answer.second}: {reason}"
            ) from error

    def _confirmed(self, written: str, position: int | None, checksum: str) -> int | None:
        """The row that was asked about, even if a spreadsheet has since rewritten its id."""
        if position is not None and _checksum(self.names[position]) == checksum:
            return position
        asked = self._by_checksum.get(checksum)
        if position is None and (asked is None or _may_become(str(self.names[asked]), written)):
            return asked
        other = "another row" if asked is None else repr(str(self.names[asked]))
        raise ValueError(
            f"The question was about {other}, not {written!r}. If a spreadsheet changed the id, "
            "write it back. If it is right, empty the check column."
        )

    @cached_property
    def _by_checksum(self) -> dict[str, int]:
        return {_checksum(name): position for position, name in enumerate(self.names)}

    def hold(self, n_questions: int) -> None:
        """Ask until the questions, the input or the person's patience run out."""
        for number in range(1, n_questions + 1):
            if (pair := self.model.ask()) is None:
                tell(["Nothing is left to ask."], quiet=False)
                return
            first, second = (self.position_of[row] for row in pair)
            tell(
                ["", f"Question {number} of {n_questions}", *self._shown(first, second)],
                quiet=False,
            )
            if (word := _prompt()) not in MEANINGS:
                return
            names = str(self.names[first]), str(self.names[second])
            self.file.add(*names, MEANINGS[word], self._check(first, second))
            self.model.tell(*pair, MEANINGS[word])

    def _check(self, first: int, second: int) -> str:
        """It starts with a letter, so that a spreadsheet leaves it alone."""
        if self.has_ids:
            return f"c{_checksum(self.names[first])}{_checksum(self.names[second])}"
        return f"c{_checksum(self.table.values[[first, second]].tolist())}"

    def _shown(self, *positions: int) -> list[str]:
        """The two rows: their names, what else describes them, and their first few values."""
        table = self.table
        if table.is_long:
            return list(aligned([["row", "observed"], *map(self._listed, positions)], left=2))
        texts = [c for c in table.columns if c.role not in (Role.MEASUREMENT, Role.BLANK)]
        texts = sorted(texts, key=lambda column: column != table.row_key)[:_MOST_TEXTS]
        lines = [["line", *(column.name for column in texts + table.measured[:_MOST_VALUES])]]
        for position in positions:
            line = int(table.line_numbers[position])
            cells = table.grid.texts(line - 1)
            values = (figure(value, ".4g") for value in table.values[position, :_MOST_VALUES])
            lines.append([str(line), *(cells[column.position] for column in texts), *values])
        if more := max(len(table.measured) - _MOST_VALUES, 0):
            lines = [[*line, "" if k else f"and {more:,} more"] for k, line in enumerate(lines)]
        return list(aligned(lines, left=1 + len(texts)))

    def _listed(self, position: int) -> list[str]:
        table = self.table
        is_own = table.row_ids.codes[:, 0] == table.row_ids.labels.get_loc(self.rows[position])
        lines = np.flatnonzero(is_own & ~np.isnan(table.values[:, 0]))
        columns = table.column_ids.labels[table.column_ids.codes[lines, 0]]
        cells = [f"{c}: {v:g}" for c, v in zip(columns, table.values[lines, 0], strict=True)]
        return [str(self.names[position]), listed(cells, _MOST_VALUES)]


def _checksum(thing: Any) -> str:
    return f"{zlib.crc32(str(thing).encode()):08x}"


def _may_become(name: str, written: str) -> bool:
    """Whether a spreadsheet could have made this of an id: as a formula, a number or a date."""
    before, after = (sorted(re.findall(r"[1-9]\d*", text)) for text in (name, written))
    is_rounded = name.isdecimal() and "E+" in written
    return name.startswith(("=", "+", "-")) or is_rounded or before == after != []


def _prompt() -> str:
    """One of ``MEANINGS``, or a wish to stop, which the end of the input also is."""
    while True:
        typer.echo(_PROMPT, err=True, nl=False)
        line = sys.stdin.readline()
        if not (line and sys.stdin.isatty()):
            typer.echo(err=True)
        if (word := line.strip().lower()) in (*MEANINGS, "q", "quit", "stop") or not line:
            return word
