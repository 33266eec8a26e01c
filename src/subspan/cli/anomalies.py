"""``subspan anomalies``."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import counted, listed, span, tell

if TYPE_CHECKING:
    import pandas as pd

    from subspan._typing import Array
    from subspan.io import Table


def anomalies(
    file: options.DataFile,
    *,
    output: options.Output = None,
    false_alarms: Annotated[
        float, Option(metavar="RATE", help="Raise it, toward 1, to list weaker findings too.")
    ] = 0.01,
    n_components: options.Rank = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """List the sensors, rows and cells that look wrong.

    Columns are sensors. Each finding has a score in standard deviations, the value seen, and the
    value that the rest of its row suggests.
    """
    from subspan import io
    from subspan.robust import find_anomalies

    if not 0 < false_alarms < 1:
        raise ValueError(
            f"--false-alarms lies between 0 and 1, such as 0.01; got {false_alarms:g}."
        )
    options.check_distinct([output], [file])
    io.check_target(output)
    with showing_progress(running.quiet):
        table = reading.read(file)
        data = table.observations()
        found = find_anomalies(
            data,
            false_alarms=false_alarms,
            n_components=n_components,
            random_state=running.seed,
            n_jobs=running.threads or -1,
        )
    unchecked = _names(table, found.attrs["unchecked_columns"])
    found.insert(3, "line", _lines(table, found))
    found["column"] = _names(table, found["column"].tolist())
    found["score"] = found["score"].round(1)
    found["expected"] = _rounded(found["expected"].to_numpy(), found["seen"].to_numpy())
    io.write_frame(found, output, json=json, like=table)
    n, m = data.shape
    opening = (
        f"Read {counted(len(data), 'value')} in {counted(n, 'row')} and {counted(m, 'column')}. "
        f"The rank is {found.attrs['rank']}."
    )
    tell([span(table.line_numbers), opening, *_summary(found, unchecked)], running.quiet)


def _names(table: "Table", ids: list[Any]) -> list[Any]:
    """A table's columns go by their names in the file, or by their numbers from 1."""
    import pandas as pd

    if table.is_long:
        return ids
    return [table.measured[k].name for k in table.column_ids.labels.get_indexer(pd.Index(ids))]


def _lines(table: "Table", found: "pd.DataFrame") -> "Array":
    """The line of the file that holds each finding's cell."""
    import numpy as np
    import pandas as pd

    if not table.is_long:
        return np.asarray(
            table.line_numbers[table.to_frame().index.get_indexer(pd.Index(found["row"]))]
        )
    near = np.flatnonzero(np.isin(table.values[:, 0], found["seen"]))
    cells = pd.MultiIndex.from_arrays([*table.ids((near, 0)), table.values[near, 0]])
    first = ~cells.duplicated()
    places = cells[first].get_indexer(pd.MultiIndex.from_frame(found[["row", "column", "seen"]]))
    return np.asarray(table.line_numbers[near[first][places]])


def _rounded(expected: "Array", seen: "Array") -> list[float]:
    """To four digits of the value or of its distance from the one seen, whichever is finer."""
    import numpy as np

    sizes = np.minimum(np.abs(expected), 10 * np.abs(expected - seen))
    digits = 3 - np.floor(np.log10(np.where(sizes > 0, sizes, 1)))
    return [round(float(value), int(max(d, 0))) for value, d in zip(expected, digits, strict=True)]


def _summary(found: "pd.DataFrame", unchecked: list[Any]) -> Iterator[str]:
    if unchecked:
        yield f"Too few values that vary to check {listed(unchecked)}."
    if not found.attrs["rank"]:
        yield "The columns say nothing of each other, so each was judged alone."
    if found.empty:
        yield "Nothing looks wrong."
        return
    sensors = found[found["kind"] == "sensor"]
    rows, cells = (int((found["kind"] == kind).sum()) for kind in ("row", "cell"))
    yield (
        f"Found {counted(sensors['column'].nunique(), 'suspicious sensor')}, "
        f"{counted(rows, 'row')} and {counted(cells, 'cell')}."
    )
    for fault, named in sensors.groupby("fault", sort=False)["column"]:
        yield f"{str(fault).capitalize()}: {listed(named.unique().tolist())}."
