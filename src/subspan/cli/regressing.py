"""``subspan regress``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import counted, listed, print_json, span, tell

if TYPE_CHECKING:
    import pandas as pd

    from subspan.io.samples import Samples

_METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "least-squares": ("LeastSquares", {}),
    "james-stein": ("JamesStein", {}),
    "ridge": ("Ridge", {}),
    "lasso": ("Lasso", {}),
    "aic": ("BestSubset", {"criterion": "aic"}),
    "bic": ("BestSubset", {"criterion": "bic"}),
    "reduced-rank": ("ReducedRankRegression", {}),
    "multi-task": ("MultiTaskRegression", {}),
}
_METHOD_HELP = f"One of {', '.join(_METHODS)}. aic and bic find the best subset of predictors."
_SAMPLES_PER_FEATURE = 3  # With no more, least squares errs by half the noise variance or worse.


def _columns(help: str) -> Any:
    return Option(metavar="COLUMN", help=help, show_default=False)


def regress(
    file: options.DataFile,
    *,
    target: Annotated[list[str], _columns("What to predict; repeat it for several responses.")],
    feature: Annotated[
        list[str] | None, _columns("A predictor; repeat it. By default, all other measurements.")
    ] = None,
    category: Annotated[list[str] | None, _columns("A predictor whose values are labels.")] = None,
    task: Annotated[str | None, _columns("Fit a related regression for each label in it.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help=_METHOD_HELP)] = None,
    alpha: Annotated[
        float | None, Option(metavar="NUMBER", help="The penalty. By default it is found.")
    ] = None,
    n_components: options.Rank = None,
    skip_gaps: Annotated[
        bool, Option("--skip-gaps", help="Leave out the lines with a gap in a predictor.")
    ] = False,
    predict: Annotated[
        Path | None, Option(metavar="FILE", help="Predict the targets for this file's lines.")
    ] = None,
    output: options.Output = None,
    intervals: options.Intervals = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Predict some columns from the others, and report the fit and its error.

    By default: least-squares, or ridge if there are few lines; reduced-rank for several targets;
    multi-task with --task.
    """
    from threadpoolctl import threadpool_limits

    from subspan import io
    from subspan.cli.regression_summary import describe, summarise
    from subspan.io.samples import read_new_samples, read_samples

    output = None if str(output) == "-" else output
    if predict is None and (output or intervals is not None):
        raise ValueError("-o and --intervals are for predictions; name their file with --predict.")
    if predict and json and output is None:
        raise ValueError("The predictions need standard output, so name a file for them with -o.")
    options.check_distinct([output], [file, predict])
    io.check_target(output)

    with showing_progress(running.quiet):
        how = reading.options() | {"skip_gaps": skip_gaps}
        samples = read_samples(file, target, feature or (), category or (), task, **how)
        new = read_new_samples(predict, samples, **how) if predict else None
        method = _choose(method, samples, wants_intervals=intervals is not None)
        model = _estimator(method, running, alpha=alpha, n_components=n_components)
        if intervals is not None and not hasattr(model, "predict_interval"):
            raise ValueError(f"The method {method} gives no intervals; least-squares does.")
        options.check_intervals(intervals, model)
        with threadpool_limits(running.threads or None):  # Ridge and Lasso have no n_jobs.
            model.fit(samples.X, samples.Y.squeeze(axis=1), *samples.tasks)
            summary = summarise(method, model, samples, running.seed)

    tell([span(samples.table.line_numbers)], running.quiet)
    notes = []
    if new is not None:
        predictions = _predictions(model, new, list(samples.Y), intervals)
        io.write_frame(predictions, output, like=samples.table)
        notes.append(f"Predicted {counted(len(new.X), 'line')}. {span(new.table.line_numbers)}")
        if new.skipped:
            notes.append(f"Left {new.skipped:,} empty for a gap in a predictor.")
        if unseen := [name for tasks in new.tasks for name in sorted({*tasks} - {*model.tasks_})]:
            notes.append(f"The shared mean stands in for the new tasks {listed(unseen)}.")
    if json:
        print_json(summary)
    elif new is None or output:
        typer.echo("\n".join(describe(summary)))
    else:
        notes = [*describe(summary), *notes]
    tell(notes, running.quiet)


def _choose(method: str | None, samples: "Samples", wants_intervals: bool) -> str:
    (n, p), several = samples.X.shape, samples.Y.shape[1] > 1
    if not p:
        raise ValueError("No predictor is left: each category has only one level.")
    if samples.task is not None and several:
        raise ValueError("--task takes one target.")
    needed = "multi-task" if samples.task is not None else "reduced-rank" if several else None
    if method is None:
        is_ample = wants_intervals or n > _SAMPLES_PER_FEATURE * p
        return needed or ("least-squares" if is_ample else "ridge")
    if (method := method.lower()) not in _METHODS:
        raise ValueError(f"There is no method {method!r}; choose from {', '.join(_METHODS)}.")
    if needed and method != needed:
        cause = "Several targets need" if several else "--task needs"
        raise ValueError(f"{cause} the method {needed}, not {method}.")
    if method == "multi-task" and not needed:
        raise ValueError("The method multi-task needs --task, the column of each line's task.")
    return method


def _estimator(method: str, running: options.Fitting, **given: Any) -> Any:
    from subspan import regression

    name, fixed = _METHODS[method]
    model = getattr(regression, name)(**fixed)
    known = model.get_params()
    for key in (key for key, value in given.items() if value is not None and key not in known):
        raise ValueError(f"The method {method} has no --{key.replace('_', '-')}; see --method.")
    given |= {"random_state": running.seed, "n_jobs": running.threads or -1}
    return model.set_params(**{key: value for key, value in given.items() if key in known})


def _predictions(
    model: Any, new: "Samples", targets: list[Any], level: float | None
) -> "pd.DataFrame":
    """A line for each of the file's, under its line number and labels."""
    import numpy as np
    import pandas as pd

    names = [*targets, *(f"{targets[0]}_{side}" for side in ("low", "high") if level)]
    values = np.empty((0, len(names)))
    if len(new.X):
        bounds = model.predict_interval(new.X, level) if level else ()
        values = np.column_stack([model.predict(new.X, *new.tasks), *bounds])
    frame = new.labels.fillna("").join(pd.DataFrame(values, new.X.index, names))
    return frame if "line" in frame else frame.reset_index(names="line")
