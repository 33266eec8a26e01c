"""A fit of the default model from start to end.

1. A link is chosen, and some cells, the probe, are held out.
2. The chain settles on the rest. Its rank grows while the components are in use, unless their
   strengths end in a cliff.
3. Optional parts of the model are tried, and kept if the probe supports them.
4. The probe calibrates the intervals and gives the expected error.
5. The probe goes back in, and draws are averaged until more would gain little.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells, random_cells
from subspan.linalg.factors import with_average
from subspan.linalg.fingerprints import fingerprints
from subspan.linalg.ridge import roomiest_rank
from subspan.progress import report
from subspan.solvers.bayes.averaging import Average
from subspan.solvers.bayes.chain import Chain, can_saturate
from subspan.solvers.bayes.linked import LEARNING_SWEEPS, LinkedChain, Sharing
from subspan.solvers.bayes.neighbours import Neighbourhoods, try_neighbours
from subspan.solvers.bayes.posterior import Posterior, RowModel
from subspan.solvers.bayes.response import Uncertain
from subspan.solvers.bayes.screening import choose_link, sharpened
from subspan.solvers.bayes.solution import BayesianSolution
from subspan.solvers.bayes.trials import Calibration, HeldOut, advantage
from subspan.solvers.limits import FIRST_RANK, LEAST_NOISE, next_rank
from subspan.solvers.outcome import Outcome, Problem

_ROUND = 4  # Sweeps between decisions.
_TRIAL_SWEEPS = 12
_WORTH_GROWING = 0.8
_WATCHED_CELLS = 4096
_IN_USE = 2.0  # The rank grows while half of the components are this easy to detect.
_SLOWEST_MIXING = 15.0
_ALIKE = 50.0  # Rows whose noise levels have a larger shape differ by under 15%.


@dataclass
class _Budget:
    """Counts sweeps against ``max_iter``."""

    limit: int
    used: int = 0

    def sweep(self, chain: Chain, stage: str, done: int = 0, total: int | None = None) -> None:
        report(stage, done, total)
        chain.sweep()
        self.used += 1

    def share(self, fraction: float, most: int) -> int:
        """Up to ``most`` sweeps, and no more than a fraction of those that are left."""
        return min(most, int(fraction * (self.limit - self.used)))


class _Trial(NamedTuple):
    chain: Chain
    posterior: Posterior
    residuals: Array


class _Verdict(NamedTuple):
    """What the probe said. ``structure`` is the factor model, if a free covariance replaced it."""

    chain: Chain
    error: float
    structure: Posterior | None = None
    neighbour_weights: Array | None = None
    cells: Uncertain | None = None
    typical_noise: float = 1.0


def fit_posterior(problem: Problem, *, learn_link: bool, tol: float, max_iter: int) -> Outcome:
    """Fit the default model."""
    problem = problem._replace(cells=problem.cells.in_reading_order())
    cells, units, rank, rng, threads = problem
    link = choose_link(problem) if learn_link and max_iter >= 3 * LEARNING_SWEEPS else None
    size = _probe_size(len(cells)) if max_iter > 2 * _ROUND else 0
    shown, probe = cells.split(np.sort(rng.choice(len(cells), size, replace=False, shuffle=False)))

    report("finding the rank", 0)
    budget, limit = _Budget(max_iter), _useful_rank(cells.shape) if rank is None else rank
    chain = (
        LinkedChain(shown, link, rng, threads)
        if isinstance(link, Sharing)
        else Chain(shown, rng, threads, link)
    )
    del shown
    chain.widen(rank or min(FIRST_RANK, limit))
    if isinstance(chain, LinkedChain):
        limit = _learn_link(chain, limit, probe, budget)
    settled = _settle(chain, limit, budget)
    verdict = _Verdict(chain, 1 / chain.precision)
    if len(probe):
        verdict = _judge(chain, probe, budget, may_saturate=rank is None)
        if learn_link and verdict.cells is not None:
            verdict = verdict._replace(cells=sharpened(verdict.cells, probe, units))
        chain = verdict.chain
        _take_in(chain, cells, budget)
    average, precise = _average(chain, tol, max(verdict.error, LEAST_NOISE), budget)

    posterior = average.posterior()
    structure = verdict.structure or posterior  # A free covariance says nothing of rank or noise.
    masses = chain.rows.cells.masses, chain.columns.cells.masses
    found = np.count_nonzero(structure.factors.strengths(*masses, masses[0].sum()) > verdict.error)
    solution = _conclude(posterior, structure.model, verdict, problem, probe)
    return Outcome(solution, int(found), budget.used, settled and precise)


def _judge(chain: Chain, probe: Cells, budget: _Budget, *, may_saturate: bool) -> _Verdict:
    """Try the optional parts. Those that treat all of a column's cells alike need a fixed link."""
    factors = best = _choose_row_weights(chain, probe, budget)
    weights, residuals, threads = None, best.residuals, chain.threads
    if not isinstance(chain, LinkedChain):
        best = _choose_covariance(factors, probe, budget) if may_saturate else factors
        weights, residuals = try_neighbours(best.posterior, probe, best.residuals, threads)
    posterior = best.posterior
    cells = posterior.uncertain(probe.rows, probe.columns, posterior.factors, threads)
    return _Verdict(
        best.chain,
        float(np.mean(np.square(residuals))),
        factors.posterior if best.chain.saturated else None,
        weights,
        replace(cells, index=cells.index + best.residuals - residuals),
        _typical_noise(posterior),
    )


def _conclude(
    posterior: Posterior, structure: RowModel, verdict: _Verdict, problem: Problem, probe: Cells
) -> BayesianSolution:
    """Add what the probe taught to the final posterior."""
    model, neighbourhoods, m = posterior.model, None, probe.shape[1]
    if verdict.neighbour_weights is not None:
        report("consulting similar rows", 0)
        neighbourhoods = Neighbourhoods.of(posterior, verdict.neighbour_weights)
        rows = neighbourhoods.correct(model, posterior.rows, problem.threads, training=True)
        posterior = replace(posterior, rows=rows)
    link, scores, errors = None, np.empty(0), np.empty(0)
    if (held := verdict.cells) is not None:
        posterior = replace(posterior, model=replace(model, reading=held.response))
        link = held.mean_link(model.noise)
        scores = held.scores(probe.values)
        scores *= (verdict.typical_noise / _typical_noise(posterior)) ** 0.25
        errors = probe.values - (held.index if link is None else link(held.index, held.columns))
    return BayesianSolution(
        posterior,
        with_average(model.columns),
        link,
        structure.noise,
        structure.doubt,
        fingerprints(problem.cells),
        neighbourhoods,
        Calibration.fit(scores),
        HeldOut(count_cells(probe.columns, m), np.bincount(probe.columns, np.square(errors), m)),
    )


def _typical_noise(posterior: Posterior) -> float:
    """The geometric mean of the columns' noise variances.

    On small tables it goes on falling after the probe has gone back in, and the errors fall about
    half as fast on a log scale. The calibration makes up for the other half.
    """
    return float(np.exp(np.log(posterior.model.noise).mean()))


def _probe_size(n_cells: int) -> int:
    """Enough cells to place a 90% interval within half a point, where the data can spare them."""
    return min(n_cells // 6, max(4000, n_cells // 40), 20_000) if n_cells >= 60 else 0


def _useful_rank(shape: tuple[int, int]) -> int:
    """Beyond Ledermann's bound, factors and noise levels already give any covariance."""
    size = min(shape)
    return min(size, roomiest_rank(int(size - np.sqrt(2 * size))))


def _is_in_use(chain: Chain) -> bool:
    return bool(np.median(chain.strengths()) > _IN_USE)


def _learn_link(chain: LinkedChain, limit: int, probe: Cells, budget: _Budget) -> int:
    """Learn the link, and find the rank: it grows only while that cuts the probe's error well."""
    error = np.inf
    while True:
        chain.learn(partial(budget.sweep, chain, "learning the link"))
        before, error = error, float(np.square(probe.values - chain.predict(probe)).sum())
        wider = next_rank(chain.rank, limit)
        wanted = error < _WORTH_GROWING * before and _is_in_use(chain)
        if not wanted or wider <= chain.rank or budget.used + LEARNING_SWEEPS > budget.limit / 2:
            return chain.rank
        chain.widen(wider)


def _settle(chain: Chain, limit: int, budget: _Budget) -> bool:
    """Sweep until the rank has stopped growing and the noise has stopped falling."""
    wobble = 0.02 + 3 / np.sqrt(len(chain.cells) + 1)
    last, stop = np.inf, budget.used + budget.share(0.5, budget.limit)
    while budget.used + _ROUND <= stop:
        for _ in range(_ROUND):
            budget.sweep(chain, "finding the rank")
        level = chain.log_noise
        wider = next_rank(chain.rank, limit) if not chain.sharp else 0
        chain.overrelaxed = bool(abs(last - level) < 0.3 + wobble)
        if np.isfinite(last) and chain.sharp != chain.ends_in_cliff():
            chain.sharp, level = not chain.sharp, np.inf
        elif np.isfinite(last) and wider > chain.rank and _is_in_use(chain):
            chain.widen(wider)
            level = np.inf
        elif abs(last - level) < wobble:
            return True
        last = level
    return False


def _take_in(chain: Chain, cells: Cells, budget: _Budget) -> None:
    """Give the chain all the cells, and sweep until the noise is back where it was."""
    before = chain.log_noise
    chain.take_in(cells)
    for _ in range(budget.share(0.5, 5 * _ROUND)):
        budget.sweep(chain, "averaging")
        if chain.log_noise < before + 0.2:
            break
    chain.overrelaxed = True


def _try(chain: Chain, probe: Cells, budget: _Budget, stage: str, warm_up: int) -> _Trial:
    total = budget.share(0.3, warm_up + _TRIAL_SWEEPS) or 1
    average = Average(chain)
    for done in range(total):
        budget.sweep(chain, stage, done, total)
        if done >= min(warm_up, total // 2):
            average.add()
    posterior = average.posterior()
    index = posterior.factors.at(probe.rows, probe.columns)
    targets = probe if chain.response is None else chain.response.targets(probe, index)
    roots = 1 if targets.roots is None else targets.roots
    return _Trial(chain, posterior, roots * (targets.values - index))


def _choose_row_weights(chain: Chain, probe: Cells, budget: _Budget) -> _Trial:
    """Try the chain as it is, and then trusting noisy rows less, if the rows differ.

    Weights help when some sources are worse. They hurt when the rows that look noisy are only
    the large ones, in which the model misses more because there is more to miss.
    """
    equal = _try(chain, probe, budget, "checking on held-out cells", 0)
    if equal.posterior.model.shape > _ALIKE:
        return equal
    other = chain.fork()
    other.rows.unequal = True
    weighed = _try(other, probe, budget, "weighing the rows", _ROUND)
    return weighed if advantage(weighed.residuals, equal.residuals) > 0.5 else equal


def _choose_covariance(factors: _Trial, probe: Cells, budget: _Budget) -> _Trial:
    """Try a free covariance of the columns, if they are few and the rows many.

    It gains more than the factors do from further sweeps and from the probe's cells, so it need
    only not be clearly worse, unless the rank is exact.
    """
    if not can_saturate(probe.shape):
        return factors
    chain = factors.chain.fork()
    chain.saturate()
    free = _try(chain, probe, budget, "relating the columns", 2)
    needed = 1 if chain.sharp else -2
    return free if advantage(free.residuals, factors.residuals) > needed else factors


def _average(chain: Chain, tol: float, error: float, budget: _Budget) -> tuple[Average, bool]:
    """Average draws until one more would cut the root mean squared error by too little.

    After ``t`` draws the mean's own variance is about ``c / t``, measured here from the means of
    four consecutive stretches at cells that are gaps. One more draw removes ``c / t^2`` of it.
    The squared ``error`` cannot be less than the variance of single draws. On a handful of cells
    the chain wanders among equally good fits and ``c`` grows without end, so it is capped.
    """
    watched = _watched_gaps(chain)
    average, sums = Average(chain), [np.zeros(watched[0].size)]
    squares, expected = sums[0].copy(), None
    while budget.used < budget.limit:
        budget.sweep(chain, "averaging", average.count, expected)
        average.add()
        entries = chain.estimate().at(*watched)
        sums.append(sums[-1] + entries)
        squares += np.square(entries)
        t = average.count
        if t >= 4 * _ROUND and t % 4 == 0:
            stretches = np.diff(sums[:: t // 4], axis=0) / (t // 4)
            c = t * float(stretches.var(axis=0, ddof=1).mean()) / 4
            variance = float(squares.mean() / t - np.square(sums[-1] / t).mean())
            share = min(c / max(error, variance), _SLOWEST_MIXING)
            expected = min(int(np.sqrt(share / (2 * tol))), t + budget.limit - budget.used)
            if t >= expected and budget.used < budget.limit:
                return average, True
    return average, False


def _watched_gaps(chain: Chain) -> tuple[Array, Array]:
    """A sample of typical gaps, or of any cells if there are hardly any gaps."""
    by_row = chain.rows.cells
    count = min(_WATCHED_CELLS, 256 + by_row.indices.size // 8)
    rows, columns = random_cells(by_row, chain.columns.cells, count, chain.rng)
    gaps = by_row.matrix(np.ones(by_row.indices.size, bool))[rows, columns] == 0
    return (rows[gaps], columns[gaps]) if gaps.sum() >= 32 else (rows, columns)
