"""What the first lines of a stream say about all the rest."""

import codecs
import re
from dataclasses import dataclass, replace
from functools import cached_property

from subspan.io.grid import Grid
from subspan.io.lines import as_utf8
from subspan.io.numbers import read_numbers
from subspan.io.options import Options
from subspan.io.reading import Reader, unique_names
from subspan.io.roles import Role
from subspan.io.structure import find_structure
from subspan.io.text import TextGrid, read_text

_SAMPLE_LINES = 1000
_FEW_LINES = 5  # So few may be all titles and names, so a fault in them may yet resolve.
_NUMBER = re.compile(rb"(?<![\w.])\d+(?![A-Za-z_\d])")


@dataclass(frozen=True)
class Habits:
    """What a stream has shown of itself, and what a later part of it needs in order to agree.

    Attributes
    ----------
    names, roles : lists with an entry for each column
    missing, not_missing : the options of those names
    commas : list of bool, optional
        Whether each measurement has a decimal comma; None until a number has shown a mark.
    places : list of int
        The most decimals that each measurement has had.
    """

    names: list[str]
    roles: list[str]
    missing: list[str | float]
    not_missing: list[float]
    commas: list[bool] | None
    places: list[int]

    @cached_property
    def measured(self) -> list[int]:
        """The positions of the measurements."""
        return [j for j, role in enumerate(self.roles) if role == Role.MEASUREMENT]

    @cached_property
    def n_used(self) -> int:
        """How many fields a line needs. Empty margins may be left off."""
        return 1 + max(j for j, role in enumerate(self.roles) if role != Role.BLANK)


class Opening(Reader):
    """The first lines, read as the start of a table. Their values are checked later."""

    grid: TextGrid

    def __init__(self, text: bytes, options: Options, earlier: Habits | None) -> None:
        if options.long or options.columns or options.sheet:
            raise ValueError("A stream is a table in text, with one row a line and no sheets.")
        if earlier is not None:
            options = replace(
                options,
                missing=list(dict.fromkeys([*earlier.missing, *options.missing])),
                not_missing=list(dict.fromkeys([*earlier.not_missing, *options.not_missing])),
            )
        lines = text.splitlines(keepends=True)[: _SAMPLE_LINES + (options.header_rows or 0)]
        unpaired = [i for i, line in enumerate(lines) if line.count(b'"') % 2 and i >= _FEW_LINES]
        lines = lines[: min(unpaired, default=None)]
        grid = read_text(codecs.BOM_UTF8 + as_utf8(b"".join(lines))[0], options.separator)
        self.grid, self.options = replace(grid, ragged=_ragged_head(grid)), options
        self.known = {earlier.names[j] for j in earlier.measured} if earlier else set()
        self.structure = find_structure(self.grid, options, self.known)
        self.lines, self.names = self.structure.lines, unique_names(self.structure.names)
        self.habits = self._first_habits() if earlier is None else self._same_habits(earlier)

    @classmethod
    def attempt(cls, text: bytes, options: Options, earlier: Habits | None) -> "Opening | None":
        """The opening, or None if it takes more lines to tell where the data begins."""
        lines = [line for line in text.splitlines() if line.strip()]
        if len(lines) >= _SAMPLE_LINES:
            return cls(text, options, earlier)
        if len(text.splitlines()) <= (options.header_rows or 0):
            return None
        if not any(map(_NUMBER.search, lines)):
            return None
        try:
            opening = cls(text, options, earlier)
        except ValueError:
            if sum(bool(_NUMBER.search(line)) for line in lines) < _FEW_LINES:
                return None
            raise
        has_words = {Role.TEXT, Role.ID} & set(opening.habits.roles)
        is_lone = opening.lines.size == 1 and not opening.structure.has_header
        is_told = options.header_rows is not None or earlier is not None
        return None if is_lone and has_words and not is_told else opening

    def doubtful_columns(self) -> list[int]:
        """Columns of text that may be sensors which began with a fault, if few lines were seen."""
        kept, roles = set(map(self.position, self.options.keep)), self.habits.roles
        texts = [j for j, role in enumerate(roles) if role == Role.TEXT and j not in kept]
        return texts if self.lines.size < _FEW_LINES else []

    def _first_habits(self) -> Habits:
        numbers = read_numbers(self.grid, self.lines, range(len(self.names)), self.options)
        roles, options = list(map(str, self._roles(numbers))), self.options
        if not self.structure.has_header:  # An empty margin may be a sensor that is yet to report.
            roles = [str(Role.MEASUREMENT) if role == Role.BLANK else role for role in roles]
        habits = Habits(self.names, roles, [*options.missing], [*options.not_missing], None, [])
        if not (measured := habits.measured):
            raise ValueError(
                "No column holds measurements. If that is wrong, see --measure, --separator and "
                "--header-rows."
            )
        return replace(habits, places=[0] * len(measured))

    def _same_habits(self, earlier: Habits) -> Habits:
        if len(self.names) != len(earlier.names):
            raise ValueError(
                f"The saved state is for {len(earlier.names)} columns, and this stream has "
                f"{len(self.names)}."
            )
        had_names = earlier.names != unique_names([""] * len(earlier.names))
        for name, before in zip(self.names, earlier.names, strict=True):
            if self.structure.has_header and had_names and name != before:
                raise ValueError(f"Column {name!r} stands where the saved state has {before!r}.")
        if not self.structure.has_header:
            self.names = earlier.names
        for chosen, is_measured in (self.options.measure, True), (self.options.keep, False):
            for column in chosen:
                if (self.position(column) in earlier.measured) != is_measured:
                    raise ValueError(f"Column {column!r} has another role in the saved state.")
        options = self.options
        return replace(earlier, missing=[*options.missing], not_missing=[*options.not_missing])


def _ragged_head(grid: Grid) -> dict[int, int]:
    """The ragged lines near the top. A later one is refused when its turn comes."""
    regular = [line for line in grid.filled_lines().tolist() if line not in grid.ragged][:2]
    return {line: n for line, n in grid.ragged.items() if len(regular) < 2 or line < regular[1]}
