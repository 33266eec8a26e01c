"""``subspan evaluate`` and ``subspan demo``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import aligned, counted, figure, listed, print_json, tell

if TYPE_CHECKING:
    import pandas as pd

    from subspan.io import Table

_HEADINGS = {
    "rmse": ("RMSE", "#.4g"),
    "mae": ("MAE", "#.4g"),
    "scaled_rmse": ("scaled RMSE", ".3f"),
    "coverage": ("in 90% interval", ".1%"),
    "seconds": ("seconds", ".2f"),
}


def evaluate(
    file: options.DataFile,
    *,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Test cells. By default a fifth are held out.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="As for complete; repeat it to compare.")
    ] = None,
    n_components: options.Rank = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Measure the error on held-out cells, beside simple baselines."""
    import pandas as pd

    from subspan import model_selection
    from subspan.cli.summary import advice_on_times

    methods = {name: running.estimator(name, n_components) for name in method or ["default"]}
    with showing_progress(running.quiet):
        table, held_out = reading.read(file), None
        if test is not None:
            like = None if table.is_long else table.column_ids.labels
            held_out = reading.read(test, like).held_out_from(table)
        scores = model_selection.evaluate(
            table.observations(), methods, test=held_out, random_state=running.seed
        )
    notes = [_what_was_read(table), f"Scored {counted(scores['cells'].max(), 'held-out cell')}."]
    if held_out is None and "interpolation" in scores.index:
        notes.append("Rows are times, so the cells were hidden in runs like the file's own gaps.")
    if held_out is not None:
        is_new = ~pd.Index(held_out.row_axis.ids()).isin(table.row_ids.labels)
        if unseen := int(is_new[held_out.rows].sum()):
            notes.append(f"Of those, {unseen:,} lie in rows that {file} does not have.")
    tell([*notes, *advice_on_times(table), ""], running.quiet or json)
    _show(scores, json, _HEADINGS)


def demo(*, json: options.Json = False, running: options.Fitting) -> None:
    """Hide cells of a real table, fill them, and show the error."""
    from sklearn.datasets import load_breast_cancer

    from subspan import model_selection

    table = load_breast_cancer(as_frame=True).data
    introduction = [
        f"The Wisconsin breast cancer table has {table.shape[1]} measurements, in mixed units, of "
        f"{table.shape[0]} tumours.",
        "A fifth of its cells are hidden, and then filled from the rest.",
        "",
    ]
    tell(introduction, running.quiet or json)
    with showing_progress(running.quiet):
        methods = {name: running.estimator(name) for name in ("als", "default")}
        scores = model_selection.evaluate(table, methods, random_state=running.seed)
    _show(scores, json, {name: _HEADINGS[name] for name in ("scaled_rmse", "coverage", "seconds")})
    errors = scores["scaled_rmse"]
    conclusion = [
        "",
        "The scaled RMSE is in standard deviations of each column. With no tuning, the default",
        f"has {1 - errors['default'] / errors['mean']:.0%} less error than the column means.",
        "Try it on your own table: subspan complete TABLE.csv -o FILLED.csv",
    ]
    tell(conclusion, running.quiet or json)


def _what_was_read(table: "Table") -> str:
    size = f"{counted(len(table.row_ids.labels), 'row')} and "
    size += counted(len(table.column_ids.labels), "column")
    shown = ("row id", "column id", "value") if table.is_long else ("id", "time", "text", "kept")
    others = [f"{column.name} ({column.role})" for column in table.columns if column.role in shown]
    if table.is_long:
        return f"Read a list of {size} from the columns {listed(others)}."
    return f"Read a table of {size}{f', leaving out {listed(others)}' if others else ''}."


def _show(scores: "pd.DataFrame", json: bool, headings: dict[str, tuple[str, str]]) -> None:
    records: list[dict[Any, Any]] = scores.reset_index().to_dict("records")
    if json:
        print_json(records)
        return
    rows = [["method", *(heading for heading, _ in headings.values())]]
    for record in records:
        rows.append([record["method"], *(figure(record[k], f) for k, (_, f) in headings.items())])
    typer.echo("\n".join(aligned(rows)))
