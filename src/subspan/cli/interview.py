"""Questions about pairs of rows, put in the terminal and kept in a file."""

import sys
import zlib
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
    """Rows go by their ids or, if they have none, by their lines and a checksum of their values."""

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
            return ""
        return f"c{zlib.crc32(str(self.table.values[[first, second]].tolist()).encode()):08x}"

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


def _prompt() -> str:
    """One of ``MEANINGS``, or a wish to stop, which the end of the input also is."""
    while True:
        typer.echo(_PROMPT, err=True, nl=False)
        line = sys.stdin.readline()
        if not (line and sys.stdin.isatty()):
            typer.echo(err=True)
        if (word := line.strip().lower()) in (*MEANINGS, "q", "quit", "stop") or not line:
            return word
