"""``subspan cluster``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import aligned, counted, figure, listed, print_json, span, tell, wrote

if TYPE_CHECKING:
    import pandas as pd

    from subspan import ActiveSubspaceClustering
    from subspan.io import Table

_MOST_CLUSTERS_LISTED = 50


def _count(help: str) -> Any:
    return Option(metavar="N", help=help, min=1, show_default=False)


def cluster(
    file: options.DataFile,
    *,
    output: options.Output = None,
    n_clusters: Annotated[int | None, _count("By default it is estimated.")] = None,
    n_components: Annotated[
        int | None, _count("The dimension of every subspace. By default each is found.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="auto, self-expression, ensemble or k-subspaces.")
    ] = "auto",
    completed: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the file with its gaps filled.")
    ] = None,
    ask: Annotated[int | None, _count("Ask up to this many questions in the terminal.")] = None,
    answers: Annotated[
        Path | None, Option(metavar="FILE", help="Obey these answers, and add new ones to them.")
    ] = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Group the rows by the subspace that they lie near.

    Writes each row's cluster, from 0, and its margin: near 1 if it is clear, near 0 if in doubt.
    With --ask, each answer is saved as it is given, and a later run goes on from there.
    """
    from subspan import ActiveSubspaceClustering, io
    from subspan.cli.interview import Interview
    from subspan.io.answers import AnswerFile

    output = None if str(output) == "-" else output
    if str(completed) == "-" and (json or output is None):
        raise ValueError("Standard output is taken, so name a file for --completed.")
    if ask and (answers is None or "-" in (str(file), str(answers))):
        raise ValueError(
            "--ask needs the data in a file, and --answers FILE to keep the answers in."
        )
    options.check_distinct([output, completed, answers], [file])
    io.check_target(output)
    if answers is not None and not ask:
        answers.stat()
    saved = None if answers is None else AnswerFile(answers)
    model = ActiveSubspaceClustering(
        n_clusters,
        n_components=n_components,
        random_state=running.seed,
        n_jobs=running.threads or -1,
    ).set_params(method=method)

    with showing_progress(running.quiet):
        table = reading.read(file)
        io.check_target(completed, table)
        if completed and table.is_long and not table.gaps[0].size:
            raise ValueError(
                f"{file}: Every line of this list has a value, so nothing can be filled."
            )
        if saved and ask:
            saved.open()
        model.fit(table.observations())
    if saved:
        interview = Interview(table, model, saved)
        interview.recall()
        interview.hold(ask or 0)
    with showing_progress(running.quiet):
        clusters = _clusters(table, model)

    if completed:
        io.write_table(table, model.predict_entries(*table.ids(table.gaps)), completed)
    if output or not json:
        io.write_frame(clusters, output, like=table)
    summary = _summary(table, model, clusters)
    if json:
        print_json(summary)
    else:
        lines = [span(table.line_numbers), "", *_in_words(summary), *wrote(output, completed)]
        tell(lines, running.quiet)


def _clusters(table: "Table", model: "ActiveSubspaceClustering") -> "pd.DataFrame":
    """A table's rows go by their line in the file, and by their ids if they have any."""
    import pandas as pd

    rows: dict[str, Any] = {} if table.is_long else {"line": table.line_numbers}
    if table.is_long or table.row_key is not None:
        rows["row"] = model.row_labels_
    return pd.DataFrame(rows | {"cluster": model.labels_, "margin": model.margins_.round(4)})


def _summary(
    table: "Table", model: "ActiveSubspaceClustering", clusters: "pd.DataFrame"
) -> dict[str, Any]:
    import numpy as np

    values = [] if table.is_long else zip(table.measured, table.values.T, strict=True)
    margins = clusters.groupby("cluster")["margin"]
    sizes, medians = margins.size(), margins.median()
    return {
        "n_rows": len(clusters),
        "n_columns": model.n_features_in_,
        "n_clusters": model.n_clusters_,
        "estimated": model.n_clusters is None,
        "converged": bool(model.converged_),
        "clusters": [
            {"cluster": k, "rows": int(sizes[k]), "dimension": d, "median_margin": medians[k]}
            for k, d in enumerate(model.dimensions_.tolist())
        ],
        "unclustered": int(sizes.get(-1, 0)),
        "empty_columns": [column.name for column, own in values if np.isnan(own).all()],
        "answers": len(model.answers_),
        "columns": [{"name": column.name, "role": column.role} for column in table.columns],
    }


def _in_words(summary: dict[str, Any]) -> Iterator[str]:
    lines = [
        [
            str(c["cluster"]),
            f"{c['rows']:,}",
            str(c["dimension"]),
            figure(c["median_margin"], ".2f"),
        ]
        for c in summary["clusters"][:_MOST_CLUSTERS_LISTED]
    ]
    yield from aligned([["cluster", "rows", "dimension", "median margin"], *lines])
    yield ""
    size = f"{counted(summary['n_rows'], 'row')} of {counted(summary['n_columns'], 'column')}"
    advice = " That number is an estimate; --n-clusters sets it." * summary["estimated"]
    yield f"Put {size} in {counted(summary['n_clusters'], 'cluster')}.{advice}"
    roles = ("measurement", "blank", "row id", "column id", "value")
    if unused := [
        f"{c['name']} ({c['role']})" for c in summary["columns"] if c["role"] not in roles
    ]:
        yield f"Columns left out: {listed(unused)}."
    if empty := summary["empty_columns"]:
        yield f"{counted(len(empty), 'column')} had no values: {listed(empty)}."
    if summary["unclustered"]:
        yield f"{counted(summary['unclustered'], 'row')} with only gaps or zeros got cluster -1."
    if summary["answers"]:
        yield f"The clusters agree with {counted(summary['answers'], 'answer')}."
