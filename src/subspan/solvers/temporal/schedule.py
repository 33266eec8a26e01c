"""A fit of the default model to rows that are times.

1. If no series remembers its past, the rows are treated as exchangeable.
2. Cells shaped like the table's own gaps are held out. The rest get a quick fit that ignores time,
   and then the dynamics.
3. Other such cells take their turn, while the dynamics go on learning.
4. The held-out cells fit the blend, calibrate the intervals, and say whether time paid.
5. All the cells go back in, and the gaps are filled.
"""

import copy
from collections.abc import Callable

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.outages import like_gaps
from subspan.progress import report
from subspan.solvers.bayes.trials import Calibration, advantage
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.temporal.blend import Blend
from subspan.solvers.temporal.cycles import Calendar
from subspan.solvers.temporal.evidence import Evidence, Habits
from subspan.solvers.temporal.grid import LEAD, Grid, choose_step
from subspan.solvers.temporal.power import Power
from subspan.solvers.temporal.process import Learner
from subspan.solvers.temporal.rows import Series, Timing
from subspan.solvers.temporal.solution import (
    Estimates,
    Timeline,
    TimeModel,
    estimate,
    pulls,
)

_FEWEST_TIMES = 12
_FEWEST_CELLS = 20
_HELD_OUT = 0.1
_ENOUGH_HELD_OUT = 60_000
_MOST_TURNS = 3
_SKETCH_CELLS = 40_000
_SKETCH_ROWS = 1000
_MOST_FACTORS = 8
_SERIES_PER_FACTOR = 16
_WORTH_IT = 0.98  # Time must leave no more than this share of the squared error.


def fit_in_time(
    problem: Problem, timing: Timing, sketch: Callable[[Problem], Outcome], *, learn_link: bool
) -> tuple[Outcome, Timeline] | None:
    """None if time does not pay. ``sketch`` is a quick fit that ignores it.

    The problem's random numbers are left as they were, for a fit without time.
    """
    threads, rng = problem.threads, copy.deepcopy(problem.rng)
    cells = timing.spread(problem.cells)
    series = Series.of(cells, timing.times)
    if series is None or not _remembers(series):
        return None

    observed = ~np.isnan(series.values)
    size = min(max(int(_HELD_OUT * observed.sum()), _FEWEST_CELLS // 4), _ENOUGH_HELD_OUT)
    turns = [
        like_gaps(observed, size, rng) for _ in range(min(_MOST_TURNS, _ENOUGH_HELD_OUT // size))
    ]
    hidden = np.zeros(cells.shape[::-1], bool)
    hidden[:, series.rows] = turns[0]
    shown = problem.cells[~hidden[cells.columns, cells.rows]]
    quick = sketch(problem._replace(cells=_some_rows(shown, rng), rng=rng))
    rivals = timing.static(quick.solution.fold_in(shown, threads))

    power, step = Power.fit(series.values, learn_link), choose_step(series.times.elapsed)
    z = power.inverse(series.values, np.arange(len(observed))[:, None])
    # Neighbours serve as well as factors, unless many noisy series share a few of those.
    is_wide = len(z) >= _SERIES_PER_FACTOR * max(quick.rank, 4)
    learner = Learner(
        np.where(turns[0], np.nan, z), Grid.of(series.times.elapsed, step),
        Calendar.of(series.times.clock, step), step, min(quick.rank, _MOST_FACTORS) * is_wide,
        rng, threads,
    )  # fmt: skip
    learner.settle(int(np.clip(1.5e6 // z.size, 4, 10)))
    habits, found = Habits.fit(learner.series[:, LEAD:]), list[Estimates]()
    for turn, wanted in enumerate(turns):
        report("checking on held-out gaps", turn, len(turns))
        if turn:
            learner.see(np.where(wanted, np.nan, z))
        arguments = series.times, power, learner.process(), habits, threads, learner.draw
        found += estimate(np.where(wanted, np.nan, z), wanted, *arguments)

    held = _joined(found)
    rival = rivals(series.rows[held.places[:size]], held.series[:size])
    verdict = _judge(held, z[held.series, held.places], rival, power, learner.process().scales)
    if verdict is None:
        return None

    report("filling the gaps", 0)
    learner.see(z)
    learner.iterate()
    model = TimeModel(power, learner.process(), habits, *verdict)
    solution = quick.solution.fold_in(problem.cells, threads)
    static = timing.static(solution)
    timeline = Timeline.of(model, cells, timing.times, series, static, threads, learner.draw)
    return quick._replace(solution=solution), timeline


def _remembers(series: Series) -> bool:
    """Whether there is enough to learn from, and successive readings are clearly correlated."""
    known = ~np.isnan(series.values)
    if np.unique(series.times.elapsed).size < _FEWEST_TIMES or known.sum() < _FEWEST_CELLS:
        return False
    scores = []
    for values, seen in zip(series.values, known, strict=True):
        if seen.sum() > 2 and (readings := values[seen] - values[seen].mean()).any():
            correlation = readings[1:] @ readings[:-1] / (readings @ readings)
            scores.append(readings.size * correlation**2)
    return bool(sum(scores) > len(scores) + 4 * np.sqrt(2 * len(scores)))


def _some_rows(cells: Cells, rng: np.random.Generator) -> Cells:
    """The cells of enough rows to learn the columns from, rarely observed ones included."""
    n, m = cells.shape
    counts = count_cells(cells.columns, m)
    chosen = rng.random(n) < max(_SKETCH_CELLS / len(cells), _SKETCH_ROWS / n)
    rare = count_cells(cells.columns[chosen[cells.rows]], m) < 50
    chosen[
        cells.rows[rng.random(len(cells)) < (50 * rare / np.maximum(counts, 1))[cells.columns]]
    ] = True
    kept = cells[chosen[cells.rows]]
    rows = np.cumsum(count_cells(kept.rows, n) > 0, dtype=np.int32) - 1
    return Cells(rows[kept.rows], kept.columns, kept.values, (int(rows[-1]) + 1, m))


def _joined(parts: list[Estimates]) -> Estimates:
    *fields, evidence = zip(*parts, strict=True)
    series, places, centres = (np.concatenate(field) for field in fields)
    guesses, signs = (np.hstack(field) for field in zip(*evidence, strict=True))
    return Estimates(series, places, centres, Evidence(guesses, signs))


def _judge(
    held: Estimates, truth: Array, rival: Array, power: Power, scales: Array
) -> tuple[Blend, Array, Calibration] | None:
    """Learn from the held-out cells, the first of which have a ``rival`` estimate without time."""
    scales, first = scales[held.series], slice(rival.size)
    blend, corrections = Blend.fit(held.evidence, (truth - held.centres) / scales, held.places)
    centres, sizes = held.centres + scales * corrections, scales * blend.spread(held.evidence.signs)
    scores = (truth - centres) / sizes

    everywhere = np.append(rival, np.full(truth.size - rival.size, np.nan))
    ways = (pulls(held._replace(centres=centres), everywhere, power) / sizes)[:, first]
    shares = np.linalg.solve(ways @ ways.T + np.eye(2), ways @ scores[first]).clip(0, 1)
    if advantage(blended := scores[first] - shares @ ways, scores[first]) > 2:
        scores = blended
    else:
        shares = np.zeros(2)

    series, values = held.series[first], power(truth[first], held.series[first])
    ours = values - power(truth[first] - (scores[first] * sizes[first]), series)
    theirs = values - np.nan_to_num(rival)
    if (
        ours @ ours > _WORTH_IT * (theirs @ theirs)
        and np.abs(ours).sum() > np.abs(theirs).sum() * _WORTH_IT
    ):
        return None
    return blend, shares, Calibration.fit(scores)
