"""``subspan fit``, ``predict`` and ``recommend``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import counted, listed, tell

if TYPE_CHECKING:
    from subspan import CompletionEstimator
    from subspan.io import LongList

Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Work on this Dask cluster, from Parquet that it can read too.",
        show_default=False,
    ),
]


def fit(
    file: options.DataFile,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: options.Method = None,
    n_components: options.Rank = None,
    scheduler: Scheduler = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Fit a model and save it to a file.

    With --long, FILE may be a folder of Parquet files. A long fit keeps its state in
    MODEL.checkpoint; if it is stopped, the same command goes on from there.
    """
    from subspan import io
    from subspan.cli.long_lists import site_of, summarise_parts
    from subspan.cli.summary import report, summarise
    from subspan.completion.scalable import ScalableEstimator, fit_and_save

    if str(output) == "-":
        raise ValueError("A model is saved to a file; give its name with -o.")
    is_device = output.exists() and not output.is_file()
    checkpoint = None if is_device else output.with_name(f"{output.name}.checkpoint")
    options.check_distinct([output, checkpoint], [file])
    io.check_folder(output)
    model = running.estimator(method, n_components)
    if scheduler is not None and not io.Options(**reading.options()).long:
        raise ValueError("--scheduler is for a list in Parquet; add --long.")
    is_scalable = isinstance(model, ScalableEstimator)
    if not is_scalable and (scheduler is not None or file.is_dir()):
        raise ValueError("Only the default method and als fit a folder, or on a cluster.")
    with showing_progress(running.quiet):
        if is_scalable and (source := _long_list(file, reading, scheduler)):
            with site_of(scheduler, running.threads) as site:
                fit_and_save(model, data := source.observations(site), output, checkpoint)
            summary = summarise_parts(source, data, model)
        else:
            table = reading.read(file)
            fit_and_save(model, table.observations(), output, checkpoint)
            summary = summarise(table, model)
    report(summary, json, running.quiet, f"Wrote {output}.")


def _long_list(path: Path, reading: options.Reading, scheduler: str | None) -> "LongList | None":
    from subspan.io import LongList

    return (LongList.if_needed if scheduler is None else LongList)(path, **reading.options())


def predict(
    model: options.ModelFile,
    pairs: options.PairsFile,
    *,
    ratings: options.Ratings = None,
    output: options.Output = None,
    intervals: options.Intervals = None,
    scheduler: Scheduler = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """Estimate the cells that a list of row and column ids names.

    Writes row, column, value and known, which is false if the model never saw one of the ids.
    With --scheduler, or if PAIRS is a folder of Parquet files, it writes a new folder of those.
    """
    from subspan import io
    from subspan.cli.long_lists import predict_in_parts, site_of
    from subspan.completion.pairs import score_pairs

    options.check_distinct([output], [model, pairs, ratings])
    in_parts = scheduler is not None or pairs.is_dir()
    if in_parts and (output is None or str(output) == "-" or output.exists() or json):
        raise ValueError("The estimates go to a new folder; name one with -o, and drop any --json.")
    io.check_target(output)
    fitted = running.load(model)
    options.check_intervals(intervals, fitted)
    with showing_progress(running.quiet):
        fitted, notes = _with_new_rows(fitted, ratings, reading)
        if in_parts and output is not None:
            source = io.LongList(pairs, **reading.options())
            with site_of(scheduler, running.threads) as site:
                unknown = predict_in_parts(fitted, source, intervals, output, site)
            count = source.n_lines
        else:
            labels = fitted.row_labels_, fitted.column_labels_
            cells = io.read_pairs(pairs, *labels, **reading.options())
            result = score_pairs(fitted, *cells, intervals)
            count, unknown = len(result), int((~result["known"]).sum())
    if not in_parts:
        io.write_frame(result, output, json=json)
    note = f"Predicted {counted(count, 'cell')}."
    if unknown:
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
