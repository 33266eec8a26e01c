"""What was read and what was found, for scripts and for people."""

import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from subspan.cli.terminal import aligned, counted, figure, listed, print_json, tell
from subspan.io.roles import TIME, Role

if TYPE_CHECKING:
    from subspan import CompletionEstimator
    from subspan._typing import Array
    from subspan.io import Table

_MOST_COLUMNS = 40
_MOST_OUTLIERS = 5


def summarise(
    table: "Table", model: "CompletionEstimator", estimates: "Array | None" = None
) -> dict[str, Any]:
    """The facts about a fit and, if there are ``estimates`` for the gaps, about their filling."""
    is_gap, m = np.isnan(table.values), len(table.measured)
    facts = {"observed": (~is_gap).sum(axis=0), "expected_error": _expected_errors(table, model)}
    if estimates is not None:
        facts["filled"] = np.bincount(table.gaps[1][~np.isnan(estimates)], minlength=m)
        facts["left"] = is_gap.sum(axis=0) - facts["filled"]
    measured = {
        column.position: {name: values[k].item() for name, values in facts.items()}
        for k, column in enumerate(table.measured)
    }
    is_empty = facts["observed"] == 0
    return {
        "layout": "long" if table.is_long else "wide",
        "first_line": int(table.line_numbers[0]),
        "last_line": int(table.line_numbers[-1]),
        "n_rows": len(table.row_ids.labels),
        "n_columns": len(table.column_ids.labels),
        **{name: int(facts[name].sum()) for name in facts if name != "expected_error"},
        "rank": model.rank_,
        "link": model.has_link_,
        "time": getattr(model, "has_time_", False),
        "untimed_rows": 0 if table.times is None else int(np.isnan(table.times.clock).sum()),
        "converged": bool(model.converged_),
        "columns": [
            {"name": column.name, "role": column.role, **measured.get(column.position, {})}
            for column in table.columns
        ],
        "empty_columns": [column.name for k, column in enumerate(table.measured) if is_empty[k]],
        "outliers": _outliers(table, model),
    }


def _expected_errors(table: "Table", model: "CompletionEstimator") -> "Array":
    """The error in each measured column. A list's is the average over its cells."""
    errors = pd.Series(getattr(model, "expected_error_", np.nan), model.column_labels_)
    errors = errors[~errors.index.duplicated()].reindex(table.column_ids.labels)
    if table.is_long:
        return np.array([np.sqrt((errors**2).iloc[table.column_ids.codes[:, 0]].mean())])
    return errors.to_numpy()


def _outliers(table: "Table", model: "CompletionEstimator") -> list[dict[Any, Any]]:
    """A table's outliers go by their line and column in the file."""
    found = model.outliers_
    if not table.is_long:
        frame = table.to_frame()
        found.insert(0, "line", table.line_numbers[frame.index.get_indexer(pd.Index(found["row"]))])
        places = frame.columns.get_indexer(pd.Index(found["column"]))
        found["column"] = [table.measured[k].name for k in places]
    return found.to_dict("records")


def advice_on_times(table: "Table") -> list[str]:
    """A note for a list whose dates are its column ids, where they do not count as times."""
    if not table.is_long or table.options.ignore_time or table.times is not None:
        return []
    if not all(re.match(TIME, str(label)) for label in table.column_ids.labels[:100]):
        return []
    names = {column.role: column.name for column in table.columns}
    swapped = ",".join(names[role] for role in (Role.COLUMN, Role.ROW, Role.VALUE))
    return [f"To use the dates as times, make them the rows: --columns {shlex.quote(swapped)}."]


def report(summary: dict[str, Any], json: bool, quiet: bool, *closing: str) -> None:
    """Give the summary as JSON on standard output, or in words on standard error."""
    if json:
        print_json(summary)
    else:
        tell([*_column_lines(summary), "", *_findings(summary), *closing], quiet)


def _column_lines(summary: dict[str, Any]) -> Iterator[str]:
    """Of many measurements, only the first are listed. Every other column always is."""
    counts = [name for name in ("observed", "filled", "left") if name in summary]
    rows, hidden = [["column", "role", *counts, "expected error"]], 0
    for column in summary["columns"]:
        if column["role"] == "measurement" and len(rows) > _MOST_COLUMNS:
            hidden += 1
        elif column["role"] != "blank":
            numbers = [f"{column[name]:,}" if name in column else "" for name in counts]
            error = figure(column.get("expected_error", np.nan), "#.3g")
            rows.append([column["name"], column["role"], *numbers, error])
    yield from aligned(rows if any(row[-1] for row in rows[1:]) else [r[:-1] for r in rows], left=2)
    if hidden:
        yield f"and {counted(hidden, 'more measurement')}; --json lists every column."


def _findings(summary: dict[str, Any]) -> Iterator[str]:
    size = f"{counted(summary['n_rows'], 'row')} and {counted(summary['n_columns'], 'column')}"
    yield (
        f"Read {counted(summary['observed'], 'value')} in {size} from lines "
        f"{summary['first_line']:,} to {summary['last_line']:,}. The rank is {summary['rank']}"
        f"{', under a monotone link' if summary['link'] else ''}."
    )
    if summary["time"]:
        yield "Rows are times, so a gap is also estimated from the rows before and after it."
        if untimed := summary["untimed_rows"]:
            yield f"No time could be read for {counted(untimed, 'row')}."
    if "filled" in summary:
        yield f"Filled {counted(summary['filled'], 'gap')} and left {summary['left']:,}."
    if empty := summary["empty_columns"]:
        yield f"{counted(len(empty), 'column')} had no values: {listed(empty)}."
    if outliers := summary["outliers"]:
        cells = [f"{each['value']:g} at {_place(each)}" for each in outliers]
        yield (
            f"The fit ignored {counted(len(cells), 'gross outlier')}, left unchanged: "
            f"{listed(cells, _MOST_OUTLIERS)}."
        )


def _place(outlier: dict[str, Any]) -> str:
    row = f"line {outlier['line']}" if "line" in outlier else f"row {outlier['row']}"
    return f"{row} of column {outlier['column']}"
