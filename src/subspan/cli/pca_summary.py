"""What ``subspan pca`` found, for scripts and for people."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd

from subspan import HeteroscedasticPCA
from subspan.cli.terminal import aligned, counted, figure, listed
from subspan.io import Role, Table
from subspan.theory.sources import MOST_SOURCES

_MOST_LINES = 20
_ASIDE = Role.ID, Role.TIME, Role.TEXT, Role.KEPT
_STRATEGIES = {
    "plain": "plain PCA",
    "inverse_variance": "inverse-variance weights",
    "optimal": "optimal weights, as used here",
}


def summarise(
    table: Table, model: HeteroscedasticPCA, names: list[str], outliers: list[dict[str, Any]]
) -> dict[str, Any]:
    n_values = int((~np.isnan(table.values)).sum()) + len(outliers)
    fields = model.amplitudes_, model.explained_variance_, model.explained_variance_ratio_
    return {
        "n_rows": model.n_samples_seen_,
        "n_columns": len(names),
        "observed": n_values,
        "columns": names,
        "not_modelled": [column.name for column in table.columns if column.role in _ASIDE],
        "empty_columns": [names[j] for j in np.flatnonzero(np.isnan(model.mean_))],
        "outliers": outliers,
        "standardized": model.standardized_,
        "noise": model.noise.replace("auto", "sample" if model.groups_ is None else "group"),
        "noise_variance": np.asarray(model.noise_variance_).tolist(),
        "rank": model.rank_,
        "converged": model.converged_,
        "components": [
            {"amplitude": a, "variance": v, "share": s, "loadings": row.tolist()}
            for a, v, s, row in zip(*fields, model.components_, strict=True)
        ],
    }


def summarise_sources(model: HeteroscedasticPCA, draws: int | None, seed: int) -> dict[str, Any]:
    sources = pd.DataFrame({"noise_variance": model.noise_variance_}, model.groups_)
    if len(sources) > MOST_SOURCES or not model.explained_variance_.any():
        return {"sources": sources.rename_axis("source").reset_index().to_dict("records")}
    advice = model.advise(n_draws=draws, random_state=seed)
    # The advice folds the gaps into the noise; the report gives the noise itself.
    sources = advice.sources.assign(noise_variance=sources["noise_variance"])
    return {
        "sources": sources.reset_index().to_dict("records"),
        "advice": {
            "component": max(model.rank_, 1),
            "recovery": advice.recovery.to_dict("index"),
            "dropped": advice.dropped,
            "recommendation": advice.recommendation,
        },
    }


def in_words(summary: dict[str, Any]) -> Iterator[str]:
    size = f"{counted(summary['n_rows'], 'row')} and {counted(summary['n_columns'], 'column')}"
    yield f"Read {counted(summary['observed'], 'value')} in {size}."
    for key, words in ("not_modelled", "Not modelled"), ("empty_columns", "No values in"):
        if summary[key]:
            yield f"{words}: {listed(summary[key])}."
    if outliers := summary["outliers"]:
        cells = ["{value:g} at line {line} of column {column}".format(**each) for each in outliers]
        yield f"Took {counted(len(cells), 'gross outlier')} as missing: {listed(cells, 5)}."
    if summary["standardized"]:
        yield "Each column was divided by its spread; --no-standardize keeps the units."
    yield f"Components that stand out from the noise: {summary['rank']}."
    rows = [
        [f"PC{j}", figure(each["amplitude"]), figure(each["variance"]), f"{each['share']:.1%}"]
        for j, each in enumerate(summary["components"], 1)
    ]
    yield from _block(["component", "amplitude", "variance", "share"], rows)
    if "sources" in summary:
        yield from _source_lines(summary)
    else:
        yield from ("", _noise_line(summary))


def _noise_line(summary: dict[str, Any]) -> str:
    levels, kind = np.atleast_1d(summary["noise_variance"]), summary["noise"]
    low, middle, high = (figure(x, "#.3g") for x in np.quantile(levels, [0, 0.5, 1]))
    if low == high:
        return f"The noise variance is {low} throughout."
    line = f"By {kind}, the noise variance runs from {low} to {high}, with a median of {middle}."
    if kind == "feature":
        line += f" It is highest in {summary['columns'][levels.argmax()]}."
    return line


def _source_lines(summary: dict[str, Any]) -> Iterator[str]:
    titles = {
        "n_samples": ("rows", ",.0f"),
        "noise_variance": ("noise variance", "#.3g"),
        "weight": ("weight", "#.3g"),
        "plain_without": ("plain PCA without it", ".3f"),
        "optimal_without": ("optimal without it", ".3f"),
    }
    sources = sorted(summary["sources"], key=lambda each: -each["noise_variance"])
    keys = [key for key in titles if key in sources[0]]
    rows = [[each["source"], *(figure(each[k], titles[k][1]) for k in keys)] for each in sources]
    yield from _block(["source", *(titles[key][0] for key in keys)], rows)
    if advice := summary.get("advice"):
        names = _STRATEGIES | {"drop": f"plain PCA without {listed(advice['dropped'], 3)}"}
        rows = [
            [names[key], *(f"{x:.3f}" for x in found.values())]
            for key, found in advice["recovery"].items()
            if key != "drop" or advice["dropped"]
        ]
        yield from _block(
            [f"recovery of PC{advice['component']}", *advice["recovery"]["plain"]], rows
        )
        yield from ("", *wrap(advice["recommendation"], 100))


def _block(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield ""
    yield from aligned([header, *rows[:_MOST_LINES]])
    if len(rows) > _MOST_LINES:
        yield f"and {len(rows) - _MOST_LINES:,} more; --json lists all."
