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
_LEAST_UNIT = 0.4
_LEAST_NOISE_RATIO = 1.7
_LEAST_SENSORS = 5
_LEAST_IN_BLOCK = 3
_FAR_APART = 3.0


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
    total, number = (same.transform(how).loc[pd.Index(long)].to_numpy() for how in ("sum", "size"))
    total = total - lengths[long]
    repeats = np.maximum(repeats, (total - (number - 1) + 2 * repeats) / (total + 2))
    # Real runs last longer than independent repeats would, hence the half.
    logs = (lengths[long] - 1) * np.log(repeats) / 2
    return [
        Stretch("stuck", -float(ndtri_exp(log)), slice(starts[run], starts[run] + lengths[run]))
        for run, log in zip(long, logs, strict=True)
        if log < np.log(rate / starts.size)
    ]


def find_noisy_sensors(readings: Readings, expectation: Expectation, rate: float) -> list[Stretch]:
    """Sensors whose noise, relative to the signal that they share, is far above the others'."""
    judged = np.flatnonzero(~np.isnan(expectation.noisiness) & (readings.counts >= 2 * _BLOCK_ROWS))
    if judged.size < _LEAST_SENSORS:
        return []
    logs = np.log(expectation.noisiness[judged])
    logs -= np.median(logs)
    scores = logs / np.hypot(standard_size(logs), 0.2)
    found = discoveries(stdtr(min(judged.size, 8), -scores), rate)
    return [Stretch("noisy", scores[k], readings.span(judged[k])) for k in found]


class _Blocks:
    """The readings of each well-filled sensor, cut into the same blocks of rows."""

    def __init__(self, readings: Readings, usable: Array, count: int) -> None:
        cells, is_judged = readings.cells, readings.counts >= _LEAST_IN_BLOCK * count
        self.sensors, self.used = np.flatnonzero(is_judged), usable & is_judged[cells.columns]
        self.of_cells = cells.rows.astype(np.int64) * count // cells.shape[0]
        self.keys = ((np.cumsum(is_judged) - 1)[cells.columns] * count + self.of_cells)[self.used]
        self.counts = np.bincount(self.keys, minlength=self.sensors.size * count).reshape(-1, count)

    def medians(self, values: Array) -> Array:
        return self._table(group_medians(np.append(0, np.cumsum(self.counts)), values[self.used]))

    def means(self, values: Array) -> Array:
        totals = np.bincount(self.keys, values[self.used], self.counts.size)
        return self._table(totals / np.maximum(self.counts.ravel(), 1))

    def _table(self, flat: Array) -> Array:
        return np.where(self.counts >= _LEAST_IN_BLOCK, flat.reshape(self.counts.shape), np.nan)


def find_changes(
    readings: Readings, residuals: Array, scores: Array, usable: Array, rate: float
) -> list[Stretch]:
    """For each sensor, the clearest stretch in which its residuals shift or scatter more.

    ``scores`` are the residuals with their usual changes of noise taken out.
    """
    count = min(int(np.median(readings.counts[readings.counts > 0])) // _BLOCK_ROWS, _MOST_BLOCKS)
    if count < _LEAST_BLOCKS:
        return []
    blocks = _Blocks(readings, usable, count)
    roots = np.sqrt(np.maximum(blocks.counts, 1))
    scatter = MAD_TO_SD * blocks.medians(np.abs(residuals - readings.shifted(residuals, -1)))
    # A long shift inflates the sensor's errors, but not its steps from one reading to the next.
    units = np.ones(readings.counts.size)
    units[blocks.sensors] = np.clip(np.nan_to_num(_medians(scatter)) / np.sqrt(2), _LEAST_UNIT, 1)
    residuals = residuals / readings.spread_out(units)
    scatter /= units[blocks.sensors, None]
    jitter = np.log(np.clip(np.abs(scores - readings.shifted(scores, -1)), 0, 100) + 0.2)
    loudness = blocks.means(jitter)
    if len(loudness) >= _LEAST_SENSORS:  # A storm shakes every sensor.
        loudness -= np.fmax(_medians((loudness - _medians(loudness)[:, None]).T), 0)
    checks = (
        ("drifting", residuals, blocks.medians(residuals), np.fmax(scatter, 1) / roots),
        ("noisy", jitter, loudness, 0.8 / roots),
    )
    found: dict[int, Stretch] = {}
    for fault, values, table, doubts in checks:
        for line, score, window, base, change in _scan(table, doubts, fault == "noisy", rate / 2):
            span = readings.span(blocks.sensors[line])
            start, stop = np.searchsorted(blocks.of_cells[span], window)
            signed = np.sign(change) * (values[span] - base) * usable[span]
            first, last = _extent(signed, start, stop, abs(change))
            if line not in found or score > found[line].score:
                found[line] = Stretch(fault, score, slice(span.start + first, span.start + last))
    return list(found.values())


def _scan(
    table: Array, least_doubts: Array, is_noise: bool, rate: float
) -> Iterator[tuple[int, float, tuple[int, int], float, float]]:
    """The lines of a table of blocks in which some window departs from what is usual.

    That is 0 for a shift, and the line's median for noise. Gives the line, the score, the window,
    the usual value and the departure. A window is measured against the steps from block to block,
    and then against all windows of its length.
    """
    bases, is_seen = _medians(table) if is_noise else np.zeros(len(table)), ~np.isnan(table)
    if not is_seen.any():
        return
    changes = table - bases[:, None]
    steps = np.nan_to_num(MAD_TO_SD * _medians(np.abs(np.diff(changes))) / np.sqrt(2))
    doubts = np.maximum(np.hypot(steps, np.median(steps))[:, None] / np.sqrt(2), least_doubts)
    running = [
        np.pad(np.cumsum(np.where(is_seen, x, 0), axis=1), ((0, 0), (1, 0)))
        for x in (changes / doubts, changes, 1.0)
    ]
    windows, scores, means = [], [], []
    for length in (length for length in _LENGTHS if 2 * length <= table.shape[1]):
        scaled, total, number = (x[:, length:] - x[:, :-length] for x in running)
        scaled = np.where(2 * number > length, scaled / np.sqrt(np.maximum(number, 1)), np.nan)
        scores.append(np.abs(scaled) / max(standard_size(scaled[~np.isnan(scaled)]), 1))
        means.append(total / np.maximum(number, 1))
        windows += [(start, start + length) for start in range(scaled.shape[1])]
    score, mean = np.hstack(scores), np.hstack(means)
    chances = np.ones(score.shape)
    chances[~np.isnan(score)] = tail_chances(score[~np.isnan(score)], least_freedom=16)
    score = np.nan_to_num(score)
    matters = mean > np.log(_LEAST_NOISE_RATIO) if is_noise else np.abs(mean) > _LEAST_DRIFT
    if len(table) >= _LEAST_SENSORS:  # Where most sensors have their episodes, one is no fault.
        peaks = np.log(np.maximum(score.max(axis=1), 1))
        peaks -= np.median(peaks)
        matters &= (peaks > min(2.5 * standard_size(peaks), np.log(_FAR_APART)))[:, None]
    lines, best = np.arange(len(table)), (score * matters).argmax(axis=1)
    # Windows overlap, so together they are about twice as many trials as there are blocks.
    chances = np.where(matters[lines, best], 2 * table.shape[1] * chances[lines, best], 1)
    for line in discoveries(chances, rate):
        yield (
            line,
            score[line, best[line]],
            windows[best[line]],
            bases[line],
            mean[line, best[line]],
        )


def _medians(table: Array) -> Array:
    """Of each line, without its NaN."""
    return group_medians(np.arange(len(table) + 1) * table.shape[1], table.ravel())


def _extent(values: Array, start: int, stop: int, change: float) -> tuple[int, int]:
    """The stretch around ``start:stop`` over which values stay raised, by cumulative sums."""
    bar = min(change / 2, 2)
    gains = np.clip(values - bar, -2 * bar, 2 * bar)
    running = np.append(0, np.cumsum(gains))
    part = running[start : stop + 1]
    peak = start + max(int(np.argmax(part - np.minimum.accumulate(part))), 1)
    return int(running[:peak].argmin()), int(peak + running[peak:].argmax())
