"""``subspan complete``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import wrote

if TYPE_CHECKING:
    import pandas as pd

    from subspan._typing import Array
    from subspan.io import Table


def complete(
    file: options.DataFile,
    *,
    output: options.Output = None,
    intervals: options.Intervals = None,
    filled: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a list of the filled cells.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Fill new rows from this saved model.")
    ] = None,
    method: options.Method = None,
    n_components: options.Rank = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Write a file back with its gaps filled.

    With -o OUT.csv, --intervals also writes the bounds to OUT.low.csv and OUT.high.csv.
    """
    from subspan import io
    from subspan.cli.summary import advice_on_times, report, summarise

    output = None if str(output) == "-" else output
    if output is None and (json or str(filled) == "-"):
        raise ValueError("The filled table needs standard output, so name a file for it with -o.")
    if intervals is not None and output is None and filled is None:
        raise ValueError("The bounds of --intervals need a file: add -o or --filled.")
    if model is not None and (method, n_components) != (None, None):
        raise ValueError("A saved model has its own --method and --n-components.")
    sides = {side: _beside(output, side) for side in ("low", "high") if output and intervals}
    options.check_distinct([output, filled, *sides.values()], [model])
    options.check_distinct([filled, *sides.values()], [file])
    io.check_target(filled)
    estimator = running.load(model) if model else running.estimator(method, n_components)
    options.check_intervals(intervals, estimator)

    with showing_progress(running.quiet):
        table = reading.read(file, like=estimator.column_labels_ if model else None)
        io.check_target(output, table)
        _check_fillable(table, file, output)
        if model:
            estimator = estimator.fold_in(table.observations(as_list=True))
        else:
            estimator.fit(table.observations())
        cells = table.ids(table.gaps)
        results = {"value": estimator.predict_entries(*cells)}
        if intervals:
            results["low"], results["high"] = estimator.predict_interval(*cells, intervals)

    for side, path in sides.items():
        io.write_table(table, results[side], path)
    if filled:
        io.write_frame(_filled_cells(table, results), filled, like=table)
    io.write_table(table, results["value"], output)
    closing = *advice_on_times(table), *wrote(output, *sides.values(), filled)
    report(summarise(table, estimator, results["value"]), json, running.quiet, *closing)


def _beside(output: Path, side: str) -> Path:
    """``air.csv.gz`` has ``air.low.csv.gz`` beside it."""
    suffix = "".join(output.suffixes[-2 if output.suffix.lower() == ".gz" else -1 :])
    return output.with_name(f"{output.name.removesuffix(suffix)}.{side}{suffix}")


def _check_fillable(table: "Table", file: Path, output: Path | None) -> None:
    if table.is_long and not table.gaps[0].size:
        raise ValueError(
            f"{file}: Every line of this list has a value, and a list is not made into a table. "
            "For the cells that it lacks, use 'subspan fit' and then 'subspan predict'."
        )
    if output and table.is_workbook and options.is_same_file(output, file):
        raise ValueError(
            f"{file}: Only the values of one sheet are written, so the workbook would lose its "
            "formulas, formats and other sheets. Write to another name."
        )


def _filled_cells(table: "Table", results: "dict[str, Array]") -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    (lines, places), (rows, columns) = table.gaps, table.ids(table.gaps)
    if not table.is_long:
        columns = np.array([column.name for column in table.measured], object)[places]
    cells: dict[str, Any] = {"line": table.line_numbers[lines], "row": rows, "column": columns}
    return pd.DataFrame(cells | results).dropna(subset="value")
