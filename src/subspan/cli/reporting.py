"""``subspan report``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import listed, span, tell, wrote

if TYPE_CHECKING:
    from subspan import Observations
    from subspan.io import Table


def report(
    file: options.DataFile,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The page, such as report.html.")
    ],
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Write one page that says what is in a file.

    It shows the gaps, the patterns, the noise, suspicious values, and how well gaps can be filled.
    The page needs no other file and no network.
    """
    from subspan import io
    from subspan._files import replacing
    from subspan.plot import Study
    from subspan.report import render

    if output.suffix.lower() not in (".html", ".htm", ""):
        raise ValueError(f"{output}: The report is a web page, so end its name in .html.")
    options.check_distinct([output], [file])
    io.check_target(output)
    with showing_progress(running.quiet):
        table = reading.read(file)
        study = Study(_named(table), random_state=running.seed, n_jobs=running.threads or -1)
        title = "Standard input" if str(file) == "-" else file.name
        notes, lines = list(_what_was_read(table)), span(table.line_numbers)
        del table  # Its text takes more memory than the cells do.
        page = render(study, title=title, notes=notes)
    if is_piped := str(output) == "-":
        echo(page.encode(), nl=False)
    else:
        with replacing(output) as temporary:
            temporary.write_bytes(page.encode())
    tell([lines, *wrote(None if is_piped else output)], running.quiet)


def _named(table: "Table") -> "Observations":
    """The cells, with rows and columns called what the file calls them."""
    from dataclasses import replace

    import pandas as pd

    from subspan.observations import Axis

    data = table.observations()
    if table.is_long:
        if table.structure.has_header:
            names = {str(column.role): column.name for column in table.columns}
            if table.times is None:
                data.row_axis = replace(data.row_axis, name=names["row id"])
            data.column_axis = replace(data.column_axis, name=names["column id"])
        return data
    if table.row_key is None:
        data.row_axis = Axis("line", data.shape[0], pd.Index(table.line_numbers))
    elif table.row_key.role != "time" and table.structure.names[table.row_key.position]:
        data.row_axis = replace(data.row_axis, name=table.row_key.name)
    if not table.structure.has_header:
        numbers = pd.Index([column.position + 1 for column in table.measured])
        data.column_axis = Axis("column", data.shape[1], numbers)
    return data


def _what_was_read(table: "Table") -> Iterator[str]:
    named = table.structure.has_header
    names = {each: f"“{each.name}”" if named else f"field {each.name}" for each in table.columns}
    if table.is_long:
        rows, columns, values = (
            next(name for each, name in names.items() if each.role == role)
            for role in ("row id", "column id", "value")
        )
        yield f"Rows are {rows}, columns are {columns} and values are {values}."
    elif others := [
        f"{name} ({each.role})"
        for each, name in names.items()
        if each.role in ("id", "text", "kept")
    ]:
        yield f"Not counted as measurements: {listed(others)}."
    if table.options.missing:
        yield f"Read as gaps: {listed(list(table.options.missing))}."
