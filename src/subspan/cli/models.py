"""``subspan fit``, ``predict`` and ``recommend``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from subspan.cli import options
from subspan.cli.terminal import counted, listed, showing_progress, tell

if TYPE_CHECKING:
    from subspan import CompletionEstimator


def fit(
    file: options.DataFile,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: options.Method = None,
    n_components: options.Rank = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Fit a model and save it to a file."""
    from subspan import io
    from subspan.cli.summary import report, summarise

    if str(output) == "-":
        raise ValueError("A model is saved to a file; give its name with -o.")
    options.check_distinct([output], [file])
    io.check_folder(output)
    model = running.estimator(method, n_components)
    with showing_progress(running.quiet):
        table = reading.read(file)
        model.fit(table.observations())
    model.save(output)
    report(summarise(table, model), json, running.quiet, f"Wrote {output}.")


def predict(
    model: options.ModelFile,
    pairs: options.PairsFile,
    *,
    ratings: options.Ratings = None,
    output: options.Output = None,
    intervals: options.Intervals = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """Estimate the cells that a list of row and column ids names.

    Writes row, column, value and known, which is false if the model never saw one of the ids.
    """
    import pandas as pd

    from subspan import io

    options.check_distinct([output], [model, pairs, ratings])
    io.check_target(output)
    fitted = running.load(model)
    options.check_intervals(intervals, fitted)
    with showing_progress(running.quiet):
        fitted, notes = _with_new_rows(fitted, ratings, reading)
        labels = fitted.row_labels_, fitted.column_labels_
        cells = io.read_pairs(pairs, *labels, **reading.options())
        result = pd.DataFrame({"row": cells[0], "column": cells[1]})
        result["value"] = fitted.predict_entries(*cells)
        if intervals:
            result["low"], result["high"] = fitted.predict_interval(*cells, intervals)
        result["known"] = fitted.is_known(*cells)
    io.write_frame(result, output, json=json)
    note = f"Predicted {counted(len(result), 'cell')}."
    if unknown := int((~result["known"]).sum()):
        note += f" For {unknown:,}, an average stands in for an id that the model has not seen."
    tell([*notes, note], running.quiet)


def recommend(
    model: options.ModelFile,
    *,
    row: Annotated[
        list[str] | None, Option(metavar="ID", help="A row; repeat it for more. By default, all.")
    ] = None,
    ratings: options.Ratings = None,
    k: Annotated[int, Option("-k", "--top", metavar="N", help="How many a row.", min=1)] = 10,
    output: options.Output = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """List the unobserved columns with the highest estimates in each row.

    Writes row, rank, column and value.
    """
    from subspan import io

    options.check_distinct([output], [model, ratings])
    io.check_target(output)
    with showing_progress(running.quiet):
        fitted, notes = _with_new_rows(running.load(model), ratings, reading)
        rows = io.match_ids(row, fitted.row_labels_) if row else None
        if rows is not None and (unknown := rows[~rows.isin(fitted.row_labels_)].tolist()):
            notes.append(f"Unknown rows get the list of the average row: {listed(unknown)}.")
        result = fitted.recommend_many(rows, k)
    io.write_frame(result, output, json=json)
    tell(notes, running.quiet)


def _with_new_rows(
    model: "CompletionEstimator", ratings: Path | None, reading: options.Reading
) -> tuple["CompletionEstimator", list[str]]:
    """The model of the rows in ``ratings``, which is a list unless ``--wide``, and any notes."""
    if ratings is None:
        return model, []
    table = replace(reading, long=reading.long is not False).read(ratings, model.column_labels_)
    given = table.column_ids.labels
    unknown = given[~given.isin(model.column_labels_)].tolist()
    notes = [f"Ignored the values in columns that the model lacks: {listed(unknown)}."]
    return model.fold_in(table.observations(as_list=True)), notes if unknown else []
