"""The tables on the page, as text."""

from typing import Any, NamedTuple

import numpy as np

from subspan.linalg.quantiles import group_quantiles
from subspan.plot.sources import FEWEST_VALUES
from subspan.plot.study import Study
from subspan.plot.text import number, percent, shortened
from subspan.report.wording import LONGEST_NAME

_MOST_OF_A_KIND = 5
_MOST_COLUMNS = 200


class Listing(NamedTuple):
    """The first ``n_texts`` columns are text, and the others numbers."""

    headings: list[str]
    rows: list[list[str]]
    n_texts: int
    note: str = ""


def findings(study: Study) -> Listing:
    """The strongest findings of each kind."""
    found, rows = study.findings, []
    shown: Any = found.groupby("kind", sort=False).head(_MOST_OF_A_KIND)
    for each in shown.itertuples():
        where, fault = study.row_name(each.row), each.fault
        if each.kind == "sensor":
            where = f"{study.row_name(each.first_row)} to {study.row_name(each.last_row)}"
        elif each.kind == "row":
            fault += " row"
        values = _as_read(each.seen), _beside(each.expected, each.seen)
        rows.append(
            [fault, shortened(study.column_name(each.column), LONGEST_NAME), where, *values]
        )
    note = "A row or a stretch is shown by one of its cells." * bool(
        (shown["kind"] != "cell").any()
    )
    if len(shown) < len(found):
        note += f" These are the strongest of each kind, {len(shown)} of {len(found):,} in all."
    return Listing(["Fault", "Column", "Where", "Seen", "Expected"], rows, 3, note.strip())


def columns(study: Study, with_noise: bool) -> Listing:
    """The first columns of a table, or the busiest of a list."""
    m, is_table = study.columns.size, study.data.is_table
    chosen = np.arange(m) if is_table else np.argsort(-study.column_counts, kind="stable")
    chosen, cells = chosen[:_MOST_COLUMNS], study.data.cells
    by_column = cells[np.isin(cells.columns, chosen)].transposed().by_row().take(chosen)
    quantiles = group_quantiles(by_column.indptr, by_column.values, [0, 0.5, 1]).T
    rows = [
        [study.column_name(j), f"{count:,}", percent(study.missing[j]), *map(_as_read, values)]
        for j, count, values in zip(chosen, by_column.counts, quantiles, strict=True)
    ]
    headings = ["Column", "Values", "Empty", "Least", "Median", "Greatest"]
    note = f"The {'first' if is_table else 'busiest'} {chosen.size} of {m:,}. " * (chosen.size < m)
    if with_noise:
        sizes = np.array([np.sqrt(study.model.noise_variance_), study.model.expected_error_])
        sizes[:, study.column_counts < FEWEST_VALUES] = np.nan
        for row, pair in zip(rows, sizes[:, chosen].T, strict=True):
            row += ["" if np.isnan(size) else f"±{number(size, 2)}" for size in pair]
        headings += ["Noise", "Error"]
        note += "The error is the root mean square to expect in the column's filled gaps."
    return Listing(headings, rows, 1, note.strip())


def _as_read(value: float) -> str:
    """A short value is given whole, so that it can be searched for in the file."""
    if np.isnan(value):
        return ""
    return whole if len(whole := f"{value + 0.0:.12g}") <= 12 else number(value, 5).replace(",", "")


def _beside(expected: float, seen: float) -> str:
    """To three digits, or to as many more as it takes to tell it from the value seen."""
    if np.isnan(expected):
        return ""
    more = np.log10(max(abs(expected) / (abs(expected - seen) or np.inf), 1))
    return number(expected, 3 + min(int(more), 12)).replace(",", "")
