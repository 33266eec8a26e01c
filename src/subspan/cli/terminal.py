"""Text for people: notes and aligned tables. Users' text is never read as markup."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import typer


def tell(lines: Iterable[str], quiet: bool) -> None:
    """Write a summary on standard error."""
    if not quiet:
        for line in lines:
            typer.echo(printable(line), err=True)


def print_json(content: Any) -> None:
    """Write strict JSON on standard output: null stands for NaN and infinity."""
    finite = json.loads(json.dumps(content, default=str), parse_constant=lambda _: None)
    typer.echo(json.dumps(finite, indent=2))


def printable(text: str) -> str:
    r"""Text with its control characters spelled out, so that it cannot steer the terminal.

    >>> print(printable("\x1b[2Jozone"))
    \x1b[2Jozone
    """
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> Iterator[str]:
    """The lines of a table whose first ``left`` columns are text and whose others are numbers."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (row[j] + pad if j < left else pad + row[j] for j, pad in enumerate(pads))
        yield "  ".join(padded).rstrip()


def figure(value: float, form: str = "#.4g") -> str:
    """A number for a table, or nothing if there is none."""
    return "" if math.isnan(value) else format(value, form).removesuffix(".")


def counted(count: int, noun: str) -> str:
    """Such as ``1 gap`` or ``1,200 gaps``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(line_numbers: Any) -> str:
    """Where a file's data was found, so that a line taken for a title or a total is noticed."""
    return f"The data is on lines {line_numbers[0]:,} to {line_numbers[-1]:,}."


def wrote(*paths: object) -> list[str]:
    """A closing line that names the files among these, if there are any."""
    names = ", ".join(str(path) for path in paths if path)
    return [f"Wrote {names}."] if names else []


def listed(names: Sequence[Any], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
