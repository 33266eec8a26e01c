"""Sensors that are stuck, drifting or noisy, for a stretch of rows or throughout."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp, stdtr

from subspan._typing import Array
from subspan.linalg.quantiles import group_medians
from subspan.robust.anomalies.expectation import Expectation
from subspan.robust.anomalies.readings import Readings, Stretch
from subspan.robust.anomalies.significance import discoveries, standard_size, tail_chances
from subspan.solvers.robust.units import MAD_TO_SD

_SHORTEST_RUN = 6
_BLOCK_ROWS, _LEAST_BLOCKS, _MOST_BLOCKS = 8, 6, 64
_LENGTHS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32
_LEAST_DRIFT = 1.5  # In the sensor's standard errors.
_LEAST_NOISE_RATIO = 2.0
_LEAST_SENSORS = 5


def find_runs(readings: Readings, rate: float) -> list[Stretch]:
    """Runs of one value that are too long for how often the sensor repeats itself elsewhere.

    A value that often stays, such as zero at night, is judged by its own other runs.
    """
    values, columns = readings.cells.values, readings.cells.columns
    is_start = np.append(True, (values[1:] != values[:-1]) | (columns[1:] != columns[:-1]))
    starts = np.flatnonzero(is_start)
    lengths, sensors = np.diff(starts, append=values.size), columns[starts]
    if not (long := np.flatnonzero(lengths >= _SHORTEST_RUN)).size:
        return []
    n_runs = np.bincount(sensors, minlength=readings.counts.size)
    usual = np.median(1 - n_runs[n_runs > 0] / readings.counts[n_runs > 0])
    elsewhere = readings.counts[sensors[long]] - lengths[long]
    repeats = (elsewhere - (n_runs[sensors[long]] - 1) + 1 + 2 * usual) / (elsewhere + 3 + 1e-9)
    alike = np.flatnonzero(np.isin(values[starts], values[starts[long]]))
    same = pd.Series(lengths[alike], alike).groupby([sensors[alike], values[starts[alike]]])
    total, number = (same.transform(how).loc[long].to_numpy() for how in ("sum", "size"))
    total = total - lengths[long]
    repeats = np.maximum(repeats, (total - (number - 1) + 2 * repeats) / (total + 2))
    # Real runs last longer than independent repeats would, hence the half.
    logs = (lengths[long] - 1) * np.log(repeats) / 2
    return [
        Stretch("stuck", -float(ndtri_exp(log)), slice(starts[run], starts[run] + lengths[run]))
        for run, log in zip(long, logs, strict=True)
        if log < np.log(rate / starts.size)
    ]


def is_stuck(run: Stretch, expectation: Expectation) -> bool:
    """Whether the other sensors moved meanwhile, or disagreed."""
    expected, errors = expectation.values[run.span], expectation.errors[run.span]
    moved = np.ptp(expected) > np.median(errors)
    return bool(np.isnan(expected[0]) or moved or np.median(np.abs(expectation.residuals[run.span])) > 2)


def find_noisy_sensors(readings: Readings, expectation: Expectation, rate: float) -> list[Stretch]:
    """Sensors whose noise, relative to the signal that they share, is far above the others'."""
    judged = np.flatnonzero(~np.isnan(expectation.noisiness) & (readings.counts >= 2 * _BLOCK_ROWS))
    if judged.size < _LEAST_SENSORS:
        return []
    logs = np.log(expectation.noisiness[judged])
    logs -= np.median(logs)
    scores = logs / np.hypot(standard_size(logs), 0.2)
    found = discoveries(stdtr(min(judged.size, 30), -scores), rate)
    return [Stretch("noisy", scores[k], readings.span(judged[k])) for k in found]


def find_changes(
    readings: Readings, residuals: Array, scores: Array, usable: Array, rate: float
) -> list[Stretch]:
    """For each sensor, the clearest stretch in which its residuals shift or scatter more.

    ``scores`` are the residuals with their usual changes of noise taken out.
    """
    n, m = readings.cells.shape
    n_blocks = min(int(np.median(readings.counts[readings.counts > 0])) // _BLOCK_ROWS, _MOST_BLOCKS)
    if n_blocks < _LEAST_BLOCKS:
        return []
    blocks = readings.cells.rows.astype(np.int64) * n_blocks // n
    judged = np.flatnonzero(readings.counts >= 3 * n_blocks)
    keys = np.where(usable & np.isin(readings.cells.columns, judged), 0, -1)
    keys[keys == 0] = (np.searchsorted(judged, readings.cells.columns) * n_blocks + blocks)[keys == 0]
    counts = np.bincount(keys[keys >= 0], minlength=judged.size * n_blocks)
    indptr, shape = np.append(0, np.cumsum(counts)), (judged.size, n_blocks)
    weights = np.where(counts >= 3, counts, 0).reshape(shape)

    jitter = np.log(np.abs(scores - readings.shifted(scores, -1)) + 0.1)
    found: dict[int, Stretch] = {}
    for fault, values in ("drifting", residuals), ("noisy", jitter):
        table = group_medians(indptr, values[keys >= 0]).reshape(shape)
        table[weights == 0] = np.nan
        for line, score, window, base, change in _scan(table, weights, fault == "noisy", rate / 2):
            span = readings.span(judged[line])
            inside = np.flatnonzero((keys[span] >= line * n_blocks + window.start) & (keys[span] < line * n_blocks + window.stop))
            signed = np.sign(change) * (values[span] - base) * usable[span]
            first, last = _extent(signed, inside, abs(change))
            if line not in found or score > found[line].score:
                found[line] = Stretch(fault, score, slice(span.start + first, span.start + last))
    return list(found.values())


def _scan(
    table: Array, weights: Array, is_noise: bool, rate: float
) -> Iterator[tuple[int, float, slice, float, float]]:
    """Lines of block medians in which some window departs from the line's own median.

    Gives the line, the score, the window, that median and the departure. A window is measured
    against the line's steps from block to block, and then against all windows of its length.
    """
    bases = _medians(table)
    changes = table - bases[:, None]
    if is_noise and len(table) >= _LEAST_SENSORS:  # A storm shakes every sensor.
        changes -= np.maximum(np.nan_to_num(_medians(changes.T)), 0)
    steps = np.nan_to_num(MAD_TO_SD * _medians(np.abs(np.diff(changes))) / np.sqrt(2))
    least = 1 / np.sqrt(np.maximum(weights, 1))
    doubts = np.maximum(np.hypot(steps, np.median(steps))[:, None] / np.sqrt(2), least)
    running = [
        np.pad(np.cumsum(np.where(weights > 0, x, 0), axis=1), ((0, 0), (1, 0)))
        for x in (changes / doubts, changes, 1.0)
    ]
    windows, scores, means = [], [], []
    for length in (length for length in _LENGTHS if 2 * length <= table.shape[1]):
        scaled, total, number = (x[:, length:] - x[:, :-length] for x in running)
        scaled = np.where(2 * number > length, scaled / np.sqrt(np.maximum(number, 1)), np.nan)
        scores.append(scaled / max(standard_size(scaled[~np.isnan(scaled)]), 1))
        means.append(total / np.maximum(number, 1))
        windows += [slice(start, start + length) for start in range(scaled.shape[1])]
    score, mean = np.hstack(scores), np.hstack(means)
    chances = np.ones(score.shape)
    chances[score == score] = tail_chances(score[score == score])
    matters = mean > np.log(_LEAST_NOISE_RATIO) if is_noise else np.abs(mean) > _LEAST_DRIFT
    score = np.where(matters, np.abs(np.nan_to_num(score)), 0)
    lines, best = np.arange(len(table)), score.argmax(axis=1)
    # Windows overlap, so together they are about as many trials as there are blocks.
    chances = np.where(score[lines, best] > 0, chances[lines, best] * table.shape[1], 1)
    for line in discoveries(chances, rate):
        yield line, score[line, best[line]], windows[best[line]], bases[line], mean[line, best[line]]


def _medians(table: Array) -> Array:
    """Of each line, without its NaN."""
    return group_medians(np.arange(len(table) + 1) * table.shape[1], table.ravel())


def _extent(values: Array, inside: Array, change: float) -> tuple[int, int]:
    """The stretch around the cells ``inside`` over which values stay raised, by cumulative sums."""
    bar = min(change / 2, 2)
    gains = np.clip(values - bar, -2 * bar, 2 * bar)
    running = np.append(0, np.cumsum(gains))
    part = running[inside[0] : inside[-1] + 2]
    peak = inside[0] + max(int(np.argmax(part - np.minimum.accumulate(part))), 1)
    return int(running[:peak].argmin()), int(peak + running[peak:].argmax())
