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
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.linalg.threads import Threads
from subspan.outages import like_gaps
from subspan.progress import report
from subspan.solvers.bayes.trials import Calibration, advantage
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.temporal.blend import Blend
from subspan.solvers.temporal.cycles import Calendar
from subspan.solvers.temporal.evidence import Evidence, Habits
from subspan.solvers.temporal.grid import LEAD, Grid, Spacing
from subspan.solvers.temporal.power import Power
from subspan.solvers.temporal.process import Learner
from subspan.solvers.temporal.rows import Series, Static, Timing
from subspan.solvers.temporal.solution import Estimates, Timeline, TimeModel, estimate, pulls

_FEWEST_HELD_OUT = 4
_ENOUGH_TO_JUDGE = 50
_HELD_OUT = 0.1
_ENOUGH_HELD_OUT = 60_000
_MOST_TURNS = 3
_SETTLING_WORK = 2_000_000  # Cells times iterations. Small tables can afford more of them.
_SKETCH_CELLS = 40_000
_SKETCH_ROWS = 1000
_SKETCH_COLUMN = 50
_MOST_FACTORS = 8
_SERIES_PER_FACTOR = 16
_WORTH_IT = 0.97  # Time must leave no more than this share of the error, or win beyond doubt.


class _Verdict(NamedTuple):
    blend: Blend
    shares: Array
    calibration: Calibration
    paid: bool


def fit_in_time(
    problem: Problem, timing: Timing, sketch: Callable[[Problem], Outcome], *, learn_link: bool
) -> tuple[Outcome, Timeline] | None:
    """None if time does not pay. ``sketch`` is a quick fit that ignores it.

    The problem's random numbers are left as they were, for a fit without time.
    """
    cells, threads = timing.spread(problem.cells), problem.threads
    series = Series.of(cells, timing.times)
    if series is None or not series.remembers():
        return None

    rng = copy.deepcopy(problem.rng)
    observed, other = ~np.isnan(series.values), np.random.default_rng(rng.integers(2**63))
    size = min(max(int(_HELD_OUT * observed.sum()), _FEWEST_HELD_OUT), _ENOUGH_HELD_OUT)
    turns = [
        like_gaps(observed, size, rng) for _ in range(min(_MOST_TURNS, _ENOUGH_HELD_OUT // size))
    ]

    @cache
    def without_time() -> tuple[Outcome, Static]:
        """The sketch on all the rows, and its estimates without the first turn's cells."""
        hidden = np.zeros(cells.shape[::-1], bool)
        hidden[:, series.rows] = turns[0]
        shown = problem.cells[~hidden[cells.columns, cells.rows]]
        quick = sketch(problem._replace(cells=_some_rows(shown, other), rng=other))
        before, after = (quick.solution.fold_in(part, threads) for part in (shown, problem.cells))
        return quick._replace(solution=after), timing.static(before)

    # Neighbours serve as well as factors, unless many noisy series share a few of those.
    most = len(observed) // _SERIES_PER_FACTOR
    rank = without_time()[0].rank if most >= 4 else 0
    n_factors = min(rank, _MOST_FACTORS) if rank <= most else 0
    power = Power.fit(series.values, learn_link)
    learn = partial(_learn, series, turns, power, n_factors, rng, threads)
    results: list[Any] = threads.run([learn, without_time])
    (learner, habits, held), (outcome, rivals) = results

    process, truth = learner.process(), series.values[held.series, held.places]
    rival = rivals(series.rows[held.places[:size]], held.series[:size])
    verdict = _judge(held, truth, rival, power, process.scales)
    # Without time, an empty row gets the mean, which a series with a memory always beats.
    if not verdict.paid and size >= _ENOUGH_TO_JUDGE and observed.any(axis=0).all():
        return None
    report("filling the gaps", 0)
    model, static = TimeModel(power, process, habits, *verdict[:3]), timing.static(outcome.solution)
    return outcome, Timeline.of(model, cells, timing.times, series, static, threads, learner.draw)


def _learn(
    series: Series, turns: list[Array], power: Power, n_factors: int, rng: np.random.Generator,
    threads: Threads,
) -> tuple[Learner, Habits, Estimates]:  # fmt: skip
    """Learn the dynamics, and on the way estimate the cells that each turn holds out."""
    times, spacing = series.times, Spacing.of(series.times.elapsed)
    z = power.inverse(series.values, np.arange(len(series.values))[:, None])
    places = Grid.of(times.elapsed, spacing), Calendar.of(times.clock, spacing.step), spacing
    learner = Learner(np.where(turns[0], np.nan, z), *places, n_factors, rng, threads)
    learner.settle(int(np.clip(_SETTLING_WORK // z.size, 4, 10)))
    habits, found = Habits.fit(learner.series[:, LEAD:]), list[Estimates]()
    for turn, wanted in enumerate(turns):
        report("checking on held-out gaps", turn, len(turns))
        shown = np.where(wanted, np.nan, z)
        if turn:
            learner.see(shown)
        parts = power, learner.process(), habits
        found += estimate(shown, wanted, times, *parts, threads, learner.draw)
    learner.see(z)
    learner.iterate()
    return learner, habits, _joined(found)


def _some_rows(cells: Cells, rng: np.random.Generator) -> Cells:
    """The cells of enough rows to learn the columns from, rarely observed ones included."""
    n, m = cells.shape
    counts = count_cells(cells.columns, m)
    chosen = rng.random(n) < max(_SKETCH_CELLS / len(cells), _SKETCH_ROWS / n)
    is_rare = count_cells(cells.columns[chosen[cells.rows]], m) < _SKETCH_COLUMN
    chances = _SKETCH_COLUMN * is_rare / np.maximum(counts, 1)
    chosen[cells.rows[rng.random(len(cells)) < chances[cells.columns]]] = True
    kept = cells[chosen[cells.rows]]
    rows = np.cumsum(count_cells(kept.rows, n) > 0, dtype=np.int32) - 1
    return Cells(rows[kept.rows], kept.columns, kept.values, (int(rows[-1]) + 1, m))


def _joined(parts: list[Estimates]) -> Estimates:
    *fields, evidence = zip(*parts, strict=True)
    series, places, centres = (np.concatenate(field) for field in fields)
    guesses, signs = (np.hstack(field) for field in zip(*evidence, strict=True))
    return Estimates(series, places, centres, Evidence(guesses, signs))


def _judge(held: Estimates, values: Array, rival: Array, power: Power, scales: Array) -> _Verdict:
    """Learn from the held-out cells, the first of which have a ``rival`` estimate without time."""
    scales, first = scales[held.series], slice(rival.size)
    truth = power.inverse(values, held.series)
    blend, corrections = Blend.fit(held.evidence, (truth - held.centres) / scales, held.places)
    centres, sizes = held.centres + scales * corrections, scales * blend.spread(held.evidence.signs)
    scores = (truth - centres) / sizes

    everywhere = np.append(rival, np.full(truth.size - rival.size, np.nan))
    ways = (pulls(held._replace(centres=centres), everywhere, power) / sizes)[:, first]
    shares = np.linalg.solve(ways @ ways.T + np.eye(2), ways @ scores[first]).clip(0, 1)
    blended = scores[first] - shares @ ways
    if advantage(blended, scores[first]) > 2 or 2 * blended.std() < scores[first].std():
        scores = blended
    else:
        shares = np.zeros(2)

    ours = values[first] - power(truth[first] - scores[first] * sizes[first], held.series[first])
    theirs = values[first] - np.nan_to_num(rival)
    is_large = any(np.linalg.norm(ours, p) < _WORTH_IT * np.linalg.norm(theirs, p) for p in (1, 2))
    return _Verdict(blend, shares, Calibration.fit(scores), is_large or advantage(ours, theirs) > 3)
