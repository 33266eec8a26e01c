"""A fit of the default model from start to end.

1. A link is chosen, and some cells, the probe, are held out.
2. The chain settles on the rest. Its rank grows while the components are in use, unless their
   strengths end in a cliff.
3. Optional parts of the model are tried, and kept if the probe supports them.
4. The probe calibrates the intervals and gives the expected error.
5. The probe goes back in, and draws are averaged until more would gain little.

Sweeps over very many cells are dear, so there the rank grows by smaller steps, and a draw must gain
more to be worth making.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from subspan.linalg.fingerprints import fingerprints
from subspan.linalg.ridge import roomiest_rank
from subspan.progress import report
from subspan.solvers.bayes.averaging import Average
from subspan.solvers.bayes.bends import sharpened
from subspan.solvers.bayes.chain import Chain, can_saturate
from subspan.solvers.bayes.linked import LEARNING_SWEEPS, LinkedChain, Sharing
from subspan.solvers.bayes.screening import choose_link
from subspan.solvers.bayes.stopping import Watch, draws_needed
from subspan.solvers.bayes.trials import advantage
from subspan.solvers.bayes.verdict import Trial, Verdict, conclude
from subspan.solvers.limits import FIRST_RANK, LEAST_NOISE, largest_rank, next_rank
from subspan.solvers.outcome import AnyProblem, Checkpoints, Outcome, run_to_end

_ROUND = 4  # Sweeps between decisions.
_TRIAL_SWEEPS = 12
_WORTH_GROWING = 0.8
_IN_USE = 2.0  # The rank grows while half of the components are this easy to detect.
_ALIKE = 50.0  # Rows whose noise levels have a larger shape differ by under 15%.
_MANY_CELLS = 10**7
_USUAL_MIXING = 0.15  # Only for foreseeing the number of sweeps.


def fit_posterior(
    problem: AnyProblem, *, learn_link: bool, tol: float, max_iter: int,
    checkpoints: Checkpoints | None = None,
) -> Outcome:  # fmt: skip
    """Fit the default model."""
    problem = problem._replace(cells=problem.cells.in_reading_order())
    return run_to_end(partial(_Fit, problem, learn_link, tol, max_iter), checkpoints).outcome()


Stage = Callable[[], "Stage | None"]


class _Fit:
    """A fit under way. Each stage makes a few sweeps, and gives the stage that comes next."""

    verdict: Verdict

    def __init__(self, problem: AnyProblem, learn_link: bool, tol: float, max_iter: int) -> None:
        self.cells, self.units, rank, rng, threads = problem
        self.learn_link, self.max_iter, self.has_rank = learn_link, max_iter, rank is not None
        self.tol = tol * np.sqrt(max(len(self.cells) / _MANY_CELLS, 1))
        link = choose_link(problem) if learn_link and max_iter >= 3 * LEARNING_SWEEPS else None
        size = _probe_size(len(self.cells)) if max_iter > 2 * _ROUND else 0
        held = np.sort(rng.choice(len(self.cells), size, replace=False, shuffle=False))
        shown, self.probe = self.cells.split(held)

        report("finding the rank", 0)
        self.chain = (
            LinkedChain(shown, link, rng, threads)
            if isinstance(link, Sharing)
            else Chain(shown, rng, threads, link)
        )
        useful = min(_useful_rank(shown.shape), largest_rank(self.cells))
        self.limit = useful if rank is None else rank
        self.chain.widen(rank or min(FIRST_RANK, self.limit))
        self.used, self.converged = 0, True
        self.draws = draws_needed(_USUAL_MIXING, self.tol)
        self.stage: Stage | None = self._begin_settling
        if isinstance(self.chain, LinkedChain):
            self.stage = partial(self._learn_link, self.chain, np.inf)

    def step(self) -> bool:
        self.stage = self.stage and self.stage()
        return self.stage is None

    def _sweep(self, chain: Chain, name: str, ahead: int) -> None:
        """``ahead`` is the number of sweeps to expect before the last draws are averaged."""
        report(name, self.used, min(self.used + max(ahead + self.draws, 1), self.max_iter))
        chain.sweep()
        self.used += 1

    def _share(self, fraction: float, most: int) -> int:
        """Up to ``most`` sweeps, and no more than a fraction of those that are left."""
        return min(most, int(fraction * (self.max_iter - self.used)))

    def _wanted_rank(self) -> int:
        """A larger rank if the present one is in use and there is room, or else the present one."""
        rank, is_dear = self.chain.rank, len(self.cells) > 2 * _MANY_CELLS
        wider = next_rank(rank, min(self.limit, roomiest_rank(rank + 1)) if is_dear else self.limit)
        share = 0.25 if is_dear else 0.5
        in_use = wider > rank and np.quantile(self.chain.strengths(), share) > _IN_USE
        return wider if in_use else rank

    def _learn_link(self, chain: LinkedChain, before: float) -> Stage:
        """Learn the link, and find the rank: it grows only while that cuts the error well."""
        chain.learn(
            partial(self._sweep, chain, "learning the link", LEARNING_SWEEPS + _TRIAL_SWEEPS)
        )
        error = float(np.square(self.probe.values - chain.predict(self.probe)).sum())
        wider = self._wanted_rank() if error < _WORTH_GROWING * before else chain.rank
        if wider == chain.rank or self.used + LEARNING_SWEEPS > self.max_iter / 2:
            self.limit = chain.rank
            return self._begin_settling
        chain.widen(wider)
        return partial(self._learn_link, chain, error)

    def _begin_settling(self) -> Stage:
        return self._settle(np.inf, self.used + self._share(0.5, self.max_iter))

    def _settle(self, last: float, stop: int) -> Stage:
        """Sweep until the rank has stopped growing and the noise has stopped falling."""
        chain, wobble = self.chain, 0.02 + 3 / np.sqrt(len(self.chain.cells) + 1)
        if self.used + _ROUND > stop:
            self.converged = False
            return self._try_equal_rows
        for done in range(_ROUND):
            self._sweep(chain, "finding the rank", 2 * (_ROUND + _TRIAL_SWEEPS) - done)
        level = chain.log_noise
        chain.overrelaxed = bool(abs(last - level) < 0.3 + wobble)
        if np.isfinite(last) and chain.sharp != chain.ends_in_cliff():
            chain.sharp, level = not chain.sharp, np.inf
        elif np.isfinite(last) and not chain.sharp and (wider := self._wanted_rank()) > chain.rank:
            chain.widen(wider)
            level = np.inf
        elif abs(last - level) < wobble:
            return self._try_equal_rows
        return partial(self._settle, level, stop)

    def _try(self, chain: Chain, name: str, warm_up: int) -> Trial:
        total = self._share(0.3, warm_up + _TRIAL_SWEEPS) or 1
        average = Average(chain)
        for done in range(total):
            self._sweep(chain, name, total - done)
            if done >= min(warm_up, total // 2):
                average.add()
        return Trial.of(chain, average, self.probe)

    def _try_equal_rows(self) -> Stage:
        if not len(self.probe):
            self.verdict = Verdict(1 / self.chain.precision)
            return self._begin_averaging
        equal = self._try(self.chain, "checking on held-out cells", 0)
        alike = equal.posterior.model.shape > _ALIKE
        return partial(self._judge if alike else self._try_weighed_rows, equal)

    def _try_weighed_rows(self, equal: Trial) -> Stage:
        """Try trusting noisy rows less.

        Weights help when some sources are worse. They hurt when the rows that look noisy are only
        the large ones, in which the model misses more because there is more to miss.
        """
        chain = self.chain.fork()
        chain.rows.unequal = True
        weighed = self._try(chain, "weighing the rows", _ROUND)
        wins = advantage(weighed.residuals, equal.residuals) > 0.5
        return partial(self._judge, weighed if wins else equal)

    def _judge(self, factors: Trial) -> Stage:
        """Try the parts that treat all of a column's cells alike, which need a fixed link.

        A free covariance of the columns gains more than the factors do from further sweeps and
        from the probe's cells, so it need only not be clearly worse, unless the rank is exact.
        """
        best, probe = factors, self.probe
        if can_saturate(probe.shape) and not (self.has_rank or isinstance(best.chain, LinkedChain)):
            chain = factors.chain.fork()
            chain.saturate()
            free = self._try(chain, "relating the columns", 2)
            if advantage(free.residuals, factors.residuals) > (1 if chain.sharp else -2):
                best = free
        self.chain, verdict = best.chain, Verdict.of(best, factors, probe)
        if self.learn_link and verdict.cells is not None:
            verdict = verdict._replace(cells=sharpened(verdict.cells, probe, self.units))
        self.verdict = verdict
        return self._take_in

    def _take_in(self) -> Stage:
        """Give the chain all the cells, and sweep until the noise is back where it was."""
        chain, before = self.chain, self.chain.log_noise
        chain.take_in(self.cells)
        for _ in range(self._share(0.5, 5 * _ROUND)):
            self._sweep(chain, "averaging", 1)
            if chain.log_noise < before + 0.2:
                break
        chain.overrelaxed = True
        return self._begin_averaging

    def _begin_averaging(self) -> Stage:
        watch = Watch(self.chain, self.tol, max(self.verdict.error, LEAST_NOISE))
        self.average = Average(self.chain)
        return partial(self._average, watch)

    def _average(self, watch: Watch) -> Stage | None:
        if self.used >= self.max_iter:
            self.converged = False
            return None
        self._sweep(self.chain, "averaging", -self.average.count)
        self.average.add()
        if (needed := watch.add()) is not None:
            self.draws = needed + -needed % _ROUND
            if self.average.count >= needed and self.used < self.max_iter:
                return None
        return self.stage

    def outcome(self) -> Outcome:
        report("summing up", 0)
        chain, verdict, posterior = self.chain, self.verdict, self.average.posterior()
        del self.average
        structure = verdict.structure or posterior  # A free covariance has no rank or noise.
        masses = chain.rows.cells.masses, chain.columns.cells.masses
        found = np.sum(structure.factors.strengths(*masses, masses[0].sum()) > verdict.error)
        hashes = self.cells.for_rows(fingerprints)
        solution = conclude(posterior, structure.model, verdict, self.probe, hashes, chain.threads)
        return Outcome(solution, int(found), self.used, self.converged)


def _probe_size(n_cells: int) -> int:
    """Enough cells to place a 90% interval within half a point, where the data can spare them."""
    return min(n_cells // 6, max(4000, n_cells // 40), 20_000) if n_cells >= 60 else 0


def _useful_rank(shape: tuple[int, int]) -> int:
    """Beyond Ledermann's bound, factors and noise levels already give any covariance."""
    size = min(shape)
    return min(size, roomiest_rank(int(size - np.sqrt(2 * size))))
