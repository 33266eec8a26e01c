"""The order in which a table is checked, and the list that results."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subspan._parameters import check_rank, check_share, make_rng
from subspan._typing import Array
from subspan.linalg.threads import threads
from subspan.observations import Observations
from subspan.robust.anomalies.cell_checks import Noise, find_cells, find_rows
from subspan.robust.anomalies.expectation import Expectation, Modeller
from subspan.robust.anomalies.readings import Findings, Readings, Stretch
from subspan.robust.anomalies.sensor_checks import (
    find_changes,
    find_noisy_sensors,
    find_runs,
)
from subspan.robust.inputs import checked
from subspan.solvers.robust.idle import Idle

_LEAST_READINGS = 8
_GROSS = 10.0
_KINDS = "sensor", "row", "cell"


def find_anomalies(
    X: Any,
    *,
    false_alarms: float = 0.01,
    n_components: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """List the sensors, rows and cells of a table that the rest of it contradicts.

    Each cell is predicted from the rest of its row by the model of ``RobustPCA``, after skewed
    columns are made symmetric if that predicts better. The noise may differ by column, by row, by
    level and over time, and what counts as large is learnt from the tail of the table's own
    residuals. The cells of a listed row or stretch are not listed again, unless far worse still.

    Parameters
    ----------
    X : array, masked array, DataFrame, SciPy sparse array or Observations
        Columns are sensors. Rows are taken in order, or by time if they have times.
    false_alarms : float
        For each check, the chance of any finding in a sound table, and about the share of its
        findings that may be false. Raise it to see weaker ones. Tails heavier than Student's t
        with 8 degrees of freedom count as faults, so a table with such tails gives more.
    n_components : int, optional
        The rank. By default it is found.
    random_state : int, Generator or RandomState
    n_jobs : int, optional
        Threads; -1 is every core. It does not change the answer.

    Returns
    -------
    DataFrame
        A line for each finding: sensors, then rows, then cells, each by falling score.

        - ``kind`` and ``fault``: a sensor is ``stuck``, ``drifting`` or ``noisy``; a row is a
          ``misfit`` or ``extreme``; a cell is a ``spike``, up or down.
        - ``score``: how far out it is, in standard deviations among its like.
        - ``row``, ``column``, ``seen``, ``expected``: the cell, or one that shows the fault.
        - ``first_row``, ``last_row``, ``n_cells``: what the finding covers.

        Its ``attrs`` hold the ``rank`` and the ``unchecked_columns``, which have fewer than 8
        values or nearly always the same one.

    Examples
    --------
    >>> from subspan.datasets import make_sensor_table
    >>> table = make_sensor_table(500, 12, observed=1, random_state=0)
    >>> table.iloc[100:140, 2] = table.iloc[100, 2]
    >>> table.iloc[300, 5] *= 2
    >>> find_anomalies(table)[["kind", "fault", "column", "first_row", "n_cells"]]
         kind  fault    column           first_row  n_cells
    0  sensor  stuck  sensor_3 2024-01-05 04:00:00       40
    1    cell  spike  sensor_6 2024-01-13 12:00:00        1
    """
    data, rate = checked(X, "find_anomalies"), check_share("false_alarms", false_alarms)
    if n_components is not None:
        check_rank(n_components, 0, n_samples=data.shape[0], n_features=data.shape[1])
    readings, rows = _in_order(data)
    runs = find_runs(readings, rate)
    varied = _checkable(readings, _outside(readings, runs))
    moving = readings.spread_out(varied) & _outside(readings, runs)
    if not moving.any():
        raise ValueError(
            f"Nothing can be checked: no column has {_LEAST_READINGS} values or more that vary."
        )
    with threads(n_jobs) as pool:
        idle = Idle.of(readings.cells, pool)
        moving &= idle.thinned(readings.cells) | idle.stirred[readings.cells.rows]
        modeller = Modeller(readings, idle, n_components, make_rng(random_state), pool)
        expectation, changes = _check_sensors(modeller, moving, rate)
        named = {readings.cells.columns[each.span.start] for each in changes}
        noisy = find_noisy_sensors(readings, expectation, rate)
        noisy = [each for each in noisy if readings.cells.columns[each.span.start] not in named]
        findings = [_sensor(each, expectation) for each in runs + changes + noisy]
        findings += [_worse_still(each, expectation) for each in changes]
        trusted = moving & _outside(readings, changes)
        findings += _check_the_rest(readings, expectation, trusted, rate)
    frame = _as_frame(findings, data, readings, rows, expectation)
    dead = [readings.cells.columns[run.span.start] for run in runs]
    unchecked = data.column_axis.ids(np.setdiff1d(np.flatnonzero(~varied), dead)).tolist()
    frame.attrs = {"rank": expectation.rank, "unchecked_columns": unchecked}
    return frame


def _in_order(data: Observations) -> tuple[Readings, Array]:
    """The readings, and the position in the data of each of their rows."""
    rows, cells = np.arange(data.shape[0]), data.cells
    if data.times is not None:
        rows = np.argsort(data.times.elapsed, kind="stable")
        cells = replace(cells, rows=np.argsort(rows).astype(np.int32)[cells.rows])
    return Readings(cells.transposed().in_reading_order().transposed()), rows


def _outside(readings: Readings, stretches: list[Stretch]) -> Array:
    outside = np.ones(len(readings.cells), bool)
    for stretch in stretches:
        outside[stretch.span] = False
    return outside


def _checkable(readings: Readings, sound: Array) -> Array:
    """Columns with enough values. In one that marks rare events, those are no faults."""
    cells, m = readings.cells, readings.counts.size
    medians = readings.quantiles(np.where(sound, cells.values, np.nan), 0.5)[0]
    counts = np.bincount(cells.columns, sound, m)
    others = np.bincount(cells.columns, sound & (cells.values != medians[cells.columns]), m)
    return np.asarray((counts >= _LEAST_READINGS) & (others > 0.1 * counts))


def _check_sensors(
    modeller: Modeller, moving: Array, rate: float
) -> tuple[Expectation, list[Stretch]]:
    """A faulty sensor makes its like look faulty too, so set the clearest aside and refit."""
    readings, rows = modeller.readings, modeller.readings.cells.rows
    scale = modeller.choose_scale(moving)
    aside: list[Stretch] = []
    for _ in range(3):
        trusted = moving & _outside(readings, aside)
        expectation = modeller.expect(scale, trusted)
        noise = Noise(readings, expectation.values, expectation.residuals, trusted)
        changes = find_changes(readings, expectation.residuals, noise.scores("row"), moving, rate)
        busy, before = np.zeros(readings.cells.shape[0], bool), len(aside)
        for change in sorted(changes, key=lambda each: -each.score):
            # A sensor loses one stretch at most, and keeps enough to be modelled.
            whole = readings.span(readings.cells.columns[change.span.start])
            is_first = (trusted[whole] == moving[whole]).all()
            is_part = trusted[change.span].sum() < 0.7 * trusted[whole].sum()
            if is_first and is_part and busy[rows[change.span]].mean() < 0.5:
                busy[rows[change.span]] = True
                aside.append(change)
        if len(aside) == before:
            break
    return expectation, changes


def _check_the_rest(
    readings: Readings, expectation: Expectation, trusted: Array, rate: float
) -> Iterator[Findings]:
    if not trusted.any():
        return
    noise, rows = (
        Noise(readings, expectation.values, expectation.residuals, trusted),
        readings.cells.rows,
    )
    spikes = find_cells(readings, expectation, noise, trusted, rate)
    alone = np.ones(spikes.scores.size, bool)
    for found in find_rows(readings, expectation, noise, spikes, trusted, rate):
        alone &= ~np.isin(rows[spikes.telling], rows[found.telling])
        yield found
    yield Findings("cell", "spike", *(field[alone] for field in spikes[2:]))


def _sensor(stretch: Stretch, expectation: Expectation) -> Findings:
    """It is shown by a cell that is further out than nine in ten of the stretch."""
    span = stretch.span
    by_size = np.argsort(np.abs(expectation.residuals[span]), kind="stable")
    telling = span.start + by_size[9 * by_size.size // 10]
    fields = stretch.score, telling, span.start, span.stop - 1, by_size.size
    return Findings("sensor", stretch.fault, *(np.array([field]) for field in fields))


def _worse_still(stretch: Stretch, expectation: Expectation) -> Findings:
    """Cells that are gross even for a faulty stretch."""
    sizes = np.abs(expectation.residuals[stretch.span])
    sizes /= max(np.quantile(sizes, 0.9) / 1.64, 1)
    at = stretch.span.start + np.flatnonzero(sizes > _GROSS)
    return Findings("cell", "spike", sizes[sizes > _GROSS], at, at, at, np.ones_like(at))


def _as_frame(
    findings: list[Findings],
    data: Observations,
    readings: Readings,
    positions: Array,
    expectation: Expectation,
) -> pd.DataFrame:
    lengths = [each.scores.size for each in findings]
    kinds, faults = (np.repeat([each[k] for each in findings], lengths) for k in (0, 1))
    scores, at, first, last, sizes = (
        np.concatenate(field) for field in zip(*(each[2:] for each in findings), strict=True)
    )
    cells, columns = readings.cells, readings.cells.columns[at]
    # An extreme row fits itself, so it is set beside the usual value instead.
    expected = expectation.unskewing.undo(
        np.where(faults == "extreme", 0, expectation.values[at]), columns
    )
    is_positive = readings.quantiles(cells.values, 0.01)[0] >= 0
    expected = np.where(is_positive[columns], np.maximum(expected, 0), expected)
    row, first_row, last_row = (
        data.row_axis.ids(positions[cells.rows[x]]) for x in (at, first, last)
    )
    frame = pd.DataFrame(
        {
            "kind": kinds, "fault": faults, "score": scores,
            "row": row, "column": data.column_axis.ids(columns),
            "seen": cells.values[at], "expected": expected,
            "first_row": first_row, "last_row": last_row, "n_cells": sizes,
        }
    )  # fmt: skip
    order = np.lexsort([-scores, pd.Index(_KINDS).get_indexer(pd.Index(kinds))])
    return frame.iloc[order].reset_index(drop=True)
