"""Single cells and whole rows that do not fit, allowing for noise that varies."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri

from subspan._typing import Array
from subspan.linalg.quantiles import group_quantiles
from subspan.robust.anomalies.expectation import Expectation
from subspan.robust.anomalies.readings import Findings, Readings
from subspan.robust.anomalies.significance import discoveries, standard_size, tail_chances

_LEVELS = 0.02, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99
_WINDOW = 12  # Neighbours in time, on each side.
_LEAST_PERSISTENCE = 0.3
_ROW_CELLS = 5  # With fewer, a bad row cannot be told from a bad cell.
_LEAST_ROWS = 10


class Noise:
    """How much noisier than its column each cell should be, learnt from the other cells.

    The log size of a residual is regressed on those of the cells with a like expected value, of
    the rest of its row, and of its neighbours in time. What tells nothing gets no weight.
    """

    def __init__(
        self, readings: Readings, expected: Array, residuals: Array, trusted: Array
    ) -> None:
        cells, counted = readings.cells, trusted.astype(float)
        sizes = np.log(np.minimum(residuals**2, 1e4) + 0.1) / 2
        sizes = counted * (sizes - sizes[trusted].mean())

        def others(groups: Array, prior: float) -> Array:
            total, number = (np.bincount(groups, x)[groups] - x for x in (sizes, counted))
            return np.asarray(total / (number + prior))

        level = sum(
            expected > readings.spread_out(x) for x in readings.quantiles(expected, *_LEVELS)
        )
        places, starts = np.arange(len(cells)), readings.indptr[cells.columns]
        low = np.maximum(places - _WINDOW, starts)
        high = np.minimum(places + _WINDOW + 1, readings.indptr[cells.columns + 1])
        sums = (np.append(0, np.cumsum(x)) for x in (sizes, counted))
        total, number = (each[high] - each[low] for each in sums)
        self.clues = {
            "level": others(cells.columns.astype(np.intp) * (len(_LEVELS) + 1) + level, 10),
            "common level": others(np.asarray(level), 10),
            "row": others(cells.rows, 3),
            "time": (total - sizes) / (number - counted + 3),
        }
        self.residuals, self.sizes, self.trusted = residuals, sizes, trusted

    def scores(self, *clues: str) -> Array:
        """The residuals over the noise that the level suggests, with the ``row`` or ``time``."""
        clues = "level", "common level", *clues
        design = np.array([self.clues[name] for name in clues])
        known = design * self.trusted
        root = np.linalg.cholesky(known @ known.T + np.eye(len(clues)))
        weights = nnls(root.T, np.linalg.solve(root, known @ self.sizes))[0]
        # The floor under the sizes flattens their logs by about a fifth. Calm is trusted less.
        scores = self.residuals * np.exp(-np.maximum(1.25 * weights @ design, -0.5))
        return np.asarray(scores / max(standard_size(scores[self.trusted]), 0.7))


def find_cells(
    readings: Readings, expectation: Expectation, noise: Noise, trusted: Array, rate: float
) -> Findings:
    """Cells far from what the row suggests, or from that and their neighbours' misfit together."""
    scores, where = noise.scores("row", "time")[trusted], np.flatnonzero(trusted)
    chances, residuals = tail_chances(scores), expectation.residuals * trusted
    near = np.median([readings.shifted(residuals, lag) for lag in (-2, -1, 1, 2)], axis=0)
    if persistence := _persistence(residuals, near, 4):
        jumps = Noise(readings, expectation.values, residuals - persistence * near, trusted)
        sudden = jumps.scores("row", "time")[trusted]
        # The neighbour of a burst jumps too, but it is not far out, nor apart on both sides.
        is_out = scores * np.sign(sudden) > 2
        for lag in -1, 1:
            step = residuals - persistence * readings.shifted(residuals, lag)
            is_out &= (step * jumps.residuals > jumps.residuals**2 / 2)[trusted]
        chances = 2 * np.minimum(chances, np.where(is_out, tail_chances(sudden), 1))
        scores = np.maximum(np.abs(scores), np.abs(sudden) * is_out)
    found = discoveries(chances, rate)
    found = found[np.abs(scores[found]) > -ndtri(rate / 2 / scores.size)]
    at = where[found]
    return Findings("cell", "spike", np.abs(scores[found]), at, at, at, np.ones_like(at))


def _persistence(values: Array, near: Array, most: float) -> float:
    """The slope of values on their neighbours', both held within ``most``; 0 if it is slight."""
    own, around = np.clip(values, -most, most), np.clip(near, -most, most)
    slope = float(own @ around / (around @ around + most**2))
    return min(slope, 1) if slope > _LEAST_PERSISTENCE else 0.0


def find_rows(
    readings: Readings,
    expectation: Expectation,
    noise: Noise,
    spikes: Findings,
    trusted: Array,
    rate: float,
) -> Iterator[Findings]:
    """Rows in which many cells misfit, and rows that fit but lie far beyond all others."""
    rows, n = readings.cells.rows, readings.cells.shape[0]
    order = np.flatnonzero(trusted)[np.argsort(rows[trusted], kind="stable")]
    counts = np.bincount(rows[order], minlength=n)
    indptr, sizes = np.append(0, np.cumsum(counts)), np.abs(noise.scores())
    if (judged := np.flatnonzero(counts >= _ROW_CELLS)).size < _LEAST_ROWS:
        return

    def logs(sizes: Array) -> Array:
        return _centred_logs(group_quantiles(indptr, sizes[order], [0.65])[0, judged])

    # A row may stand out among all rows, or only among its neighbours in time.
    local = logs(np.abs(noise.scores("time")))
    near = np.median([np.roll(local, lag) for lag in (-3, -2, -1, 1, 2, 3)], axis=0)
    local -= _persistence(local, near, 1) * near
    overall, nearby = (_standing_out(x, 0.8 / counts[judged]) for x in (logs(sizes), local))
    scores, chances = np.maximum(overall[0], nearby[0]), 2 * np.minimum(overall[1], nearby[1])
    n_spikes = np.bincount(rows[spikes.telling], minlength=n)[judged]
    is_bad = n_spikes >= np.maximum(counts[judged] / 3, 3)
    is_bad[discoveries(chances, rate / 2)] = True

    def findings(fault: str, scores: Array, chosen: Array, telling: Array) -> Findings:
        members = (order[indptr[row] : indptr[row + 1]] for row in judged[chosen])
        at = np.array([cells[telling[cells].argmax()] for cells in members], np.intp)
        return Findings("row", fault, scores[chosen], at, at, at, counts[judged[chosen]])

    yield findings("misfit", scores, np.flatnonzero(is_bad), sizes)
    if expectation.rank:
        doubts = np.full(judged.size, 0.4 / expectation.rank)
        scores, chances = _standing_out(_centred_logs(np.sqrt(expectation.reach[judged])), doubts)
        chosen = discoveries(np.where(is_bad, 1, chances), rate / 2)
        if chosen.size:
            yield findings(
                "extreme", scores, chosen, np.abs(expectation.values) / expectation.errors
            )


def _centred_logs(sizes: Array) -> Array:
    """For sizes that should be about 1. If most rows fit too well, they set no standard."""
    logs = np.log(np.maximum(sizes, 0.1))
    return np.asarray(logs - max(float(np.median(logs)), -0.5))


def _standing_out(logs: Array, doubts: Array) -> tuple[Array, Array]:
    """Scores and chances of values around 0 that have at least about the variances ``doubts``."""
    between = max(standard_size(logs[logs >= 0]) ** 2 - float(np.median(doubts)), 0)
    scores = logs / np.sqrt(doubts + between)
    chances, above = np.ones(scores.size), scores > 0
    chances[above] = tail_chances(scores[above], least_freedom=40) / 2
    return scores, chances
