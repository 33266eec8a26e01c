"""A fitted regression and its held-out error, for scripts and for people."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from subspan.cli.terminal import aligned, counted, figure, listed, printable
from subspan.io.samples import Samples
from subspan.metrics import rmse
from subspan.solvers.regression.folds import make_folds

_MOST_TERMS, _MOST_TARGETS = 40, 8
_FINDINGS = {
    "r_squared": "R squared",
    "noise_variance": "noise variance",
    "risk": "squared error of the fitted means",
    "shrinkage": "shrinkage factor",
    "alpha": "alpha",
    "rank": "rank",
    "criterion": "criterion",
    "lower_bound": "lower bound",
}
_HEADINGS = {"std_error": "std error", "p_value": "p", "low": "95% low", "high": "95% high"}


def summarise(method: str, model: Any, samples: Samples, seed: int) -> dict[str, Any]:
    """The facts about a fit."""
    found = {name: getattr(model, f"{name}_", None) for name in (*_FINDINGS, "proven", "converged")}
    summary = {
        "method": method,
        "n_samples": len(samples.X),
        "n_features": samples.X.shape[1],
        "lines_with_gaps": int(samples.skipped),
        "lines_without_target": len(samples.table.values) - len(samples.X) - int(samples.skipped),
        "unused_columns": [{"name": c.name, "role": c.role} for c in samples.unused],
        "aliased": samples.X.columns[getattr(model, "aliased_", [])].tolist(),
        **{name: np.array(value).item() for name, value in found.items() if np.isscalar(value)},
        "coefficients": _coefficients(model, samples).to_dict("index"),
        "targets": _held_out_errors(model, samples, seed),
    }
    if samples.task is not None:
        tasks = pd.DataFrame(np.c_[model.intercept_, model.coef_], model.tasks_, _terms(samples))
        summary["tasks"] = tasks.to_dict("index")
    return summary


def _terms(samples: Samples) -> list[str]:
    return ["(intercept)", *samples.X.columns]


def _coefficients(model: Any, samples: Samples) -> pd.DataFrame:
    if hasattr(model, "coefficients"):
        return pd.DataFrame(model.coefficients())
    values = np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]).T
    if samples.task is not None:
        shared = np.append(model.shared_intercept_, model.shared_coef_)
        return pd.DataFrame({"estimate": shared, "spread": values.std(axis=1)}, _terms(samples))
    return pd.DataFrame(
        values, _terms(samples), ["estimate"] if values.shape[1] == 1 else samples.Y.columns
    )


def _held_out_errors(model: Any, samples: Samples, seed: int) -> dict[str, dict[str, float]]:
    """Each fold makes the whole fit again, tuning included. One that cannot leaves no error.

    A target with no values to train on has no error either, but the others keep theirs.
    """
    X, Y = samples.X.to_numpy(), samples.Y.to_numpy()
    predicted, means = np.full((2, *Y.shape), np.nan)
    groups = pd.factorize(samples.tasks[0])[0] if samples.tasks else None
    for train, test in make_folds(len(X), np.random.default_rng(seed), groups):
        means[test] = samples.Y.iloc[train].mean()
        is_empty = np.isnan(Y[train]).all(axis=0)
        y = np.where(is_empty, 0, Y[train]) if Y.shape[1] > 1 else Y[train, 0]
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fit = clone(model).fit(X[train], y, *(tasks[train] for tasks in samples.tasks))
        except ValueError:
            predicted[:] = means[:] = np.nan
            break
        values = fit.predict(X[test], *(tasks[test] for tasks in samples.tasks))
        predicted[test] = np.where(is_empty, np.nan, values.reshape(test.size, -1))
    return {
        name: {"rmse": rmse(Y[:, j], predicted[:, j]), "rmse_of_mean": rmse(Y[:, j], means[:, j])}
        for j, name in enumerate(samples.Y.columns)
    }


def describe(summary: dict[str, Any]) -> Iterator[str]:
    """The summary in words."""
    yield from map(printable, _what_was_used(summary))
    yield ""
    terms = summary["coefficients"]
    is_selective = summary["method"] in ("lasso", "aic", "bic")
    shown = [term for term in terms if not is_selective or terms[term]["estimate"]][:_MOST_TERMS]
    columns = list(terms["(intercept)"])[:_MOST_TARGETS]
    headings = _HEADINGS if summary["method"] == "least-squares" else {}
    rows = [[term, *(figure(terms[term][name], ".4g") for name in columns)] for term in shown]
    yield from aligned([["term", *(headings.get(name, name) for name in columns)], *rows])
    if len(shown) < len(terms) or len(summary["targets"]) > _MOST_TARGETS:
        are_zero = is_selective and len(shown) < _MOST_TERMS
        yield "The other coefficients are zero." if are_zero else "--json lists every coefficient."
    findings = [
        f"{text} {summary[name]:.{6 if name in ('criterion', 'lower_bound') else 4}g}"
        for name, text in _FINDINGS.items()
        if name in summary
    ]
    yield f"The fit: {', '.join(findings)}{', proven best' * summary.get('proven', False)}."
    yield ""
    rows = [[name, *map(figure, errors.values())] for name, errors in summary["targets"].items()]
    if any(row[1] for row in rows):
        yield from aligned([["target", "cross-validated RMSE", "of the mean alone"], *rows])
        if sparse := [name for name, error, _ in rows if not error]:
            yield printable(f"Too few values to cross-validate: {listed(sparse)}.")
    else:
        yield "There are too few lines to cross-validate this method."


def _what_was_used(summary: dict[str, Any]) -> Iterator[str]:
    tasks = f" in {counted(len(summary['tasks']), 'task')}" if "tasks" in summary else ""
    yield (
        f"Fitted {summary['method']} to {counted(summary['n_samples'], 'line')}{tasks}, with "
        f"{counted(summary['n_features'], 'predictor')}."
    )
    for key, cause in ("lines_without_target", "no target"), ("lines_with_gaps", "a gap"):
        if summary[key]:
            yield f"Left out {counted(summary[key], 'line')} with {cause}."
    if unused := summary["unused_columns"]:
        names = listed([f"{column['name']} ({column['role']})" for column in unused])
        is_asked = all(column["role"] == "kept" for column in unused)
        yield f"Not used: {names}." + " See --category and --measure." * (not is_asked)
    if summary["aliased"]:
        yield f"Left out as constant or collinear: {listed(summary['aliased'])}."
