"""A fit of the default model to rows that are times.

1. If no series remembers its past, the rows are treated as exchangeable.
2. Cells shaped like the table's own gaps are held out. The rest get the dynamics, and a few of
   their rows get a fit that ignores time.
3. Other such cells take their turn, while the dynamics go on learning.
4. The held-out cells fit the blend, calibrate the intervals, and say whether time paid. Unless it
   won by far and has every gap to itself, the fit that ignores it is made again on more rows.
5. All the cells go back in, and the gaps are filled.
"""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.outages import like_gaps
from subspan.progress import report
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.temporal.cycles import Calendar
from subspan.solvers.temporal.evidence import Evidence, Habits
from subspan.solvers.temporal.grid import LEAD, Grid, Spacing
from subspan.solvers.temporal.power import Power
from subspan.solvers.temporal.process import Learner
from subspan.solvers.temporal.rivals import Rivals, Trial
from subspan.solvers.temporal.rows import Series, Timing
from subspan.solvers.temporal.solution import Estimates, Timeline, TimeModel, estimate

_FEWEST_HELD_OUT = 4
_ENOUGH_TO_JUDGE = 50
_HELD_OUT = 0.1
_ENOUGH_HELD_OUT = 60_000
_MOST_TURNS = 3
_SETTLING_WORK = 2_000_000  # Cells times iterations. Small tables can afford more of them.
_MOST_DROP = 0.85  # Intervals narrow by no more for what is learnt after their calibration.
_MOST_FACTORS = 8
_SERIES_PER_FACTOR = 16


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

    rivals = Rivals(problem._replace(rng=other), timing, series.rows, turns[0], sketch)
    quick = cache(rivals.quick)

    # Neighbours serve as well as factors, unless many noisy series share a few of those.
    most = len(observed) // _SERIES_PER_FACTOR
    rank = quick().outcome.rank if most >= 4 else 0
    n_factors = min(rank, _MOST_FACTORS) if rank <= most else 0
    power = Power.fit(series.values, learn_link)
    learn = partial(_learn, series, turns, power, n_factors, rng, threads)
    results: list[Any] = threads.run([learn, quick])
    (learner, habits, held, drop), rival = results

    process, truth = learner.process(), series.values[held.series, held.places]
    trial = Trial.of(held, truth, power, process.scales, series.n_cells, drop)
    judged = series.rows[held.places[:size]], held.series[:size]
    verdict = trial.against(rival.held_out(*judged))
    # Without time, an empty row gets the mean, which a series with a memory always beats.
    must_pay = size >= _ENOUGH_TO_JUDGE and observed.any(axis=0).all()
    has_untimed = len(series.rows) < cells.shape[0]
    has_lone = process.spacing.isolated(series.times.elapsed).any()
    wants_more = has_untimed or has_lone or not verdict.is_decisive
    if wants_more and not rival.has_every_row and (verdict.paid or not must_pay):
        rival = rivals.thorough()
        verdict = trial.against(rival.held_out(*judged))
    if must_pay and not verdict.paid:
        return None
    report("filling the gaps", 0)
    model = TimeModel(power, process, habits, trial.blend, verdict.shares, verdict.calibration)
    static = timing.static(rival.outcome.solution)
    timeline = Timeline.of(model, cells, timing.times, series, static, threads, learner.draw)
    return rival.outcome, timeline


def _learn(
    series: Series, turns: list[Array], power: Power, n_factors: int, rng: np.random.Generator,
    threads: Threads,
) -> tuple[Learner, Habits, Estimates, float]:  # fmt: skip
    """Learn the dynamics, and on the way estimate the cells that each turn holds out.

    The last result is the factor by which the noise of the dynamics has fallen since those turns.
    """
    times, spacing = series.times, Spacing.of(series.times.elapsed)
    z = power.inverse(series.values, np.arange(len(series.values))[:, None])
    places = Grid.of(times.elapsed, spacing), Calendar.of(times.clock, spacing.step), spacing
    learner = Learner(np.where(turns[0], np.nan, z), *places, n_factors, rng, threads)
    learner.settle(int(np.clip(_SETTLING_WORK // z.size, 4, 10)))
    habits, found = Habits.fit(learner.series[:, LEAD:]), list[Estimates]()
    noises = []
    for turn, wanted in enumerate(turns):
        report("checking on held-out gaps", turn, len(turns))
        shown = np.where(wanted, np.nan, z)
        if turn:
            learner.see(shown)
        process = learner.process()
        found += estimate(shown, wanted, times, power, process, habits, threads, learner.draw)
        noises.append(process.noise)
    learner.see(z)
    learner.iterate()
    drop = np.clip(np.median(learner.process().noise / np.mean(noises, axis=0)), _MOST_DROP, 1)
    return learner, habits, _joined(found), float(drop)


def _joined(parts: list[Estimates]) -> Estimates:
    *fields, evidence = zip(*parts, strict=True)
    series, places, centres = (np.concatenate(field) for field in fields)
    guesses, signs = (np.hstack(field) for field in zip(*evidence, strict=True))
    return Estimates(series, places, centres, Evidence(guesses, signs))
