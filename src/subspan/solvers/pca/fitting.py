"""A whole fit: the start, the choice of rank, and the closed form where the noise is equal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.axes import power
from subspan.solvers.limits import LEAST_NOISE
from subspan.solvers.pca.detection import Detection, detect
from subspan.solvers.pca.em import Fit, Problem, iterate, least_level, one_step
from subspan.solvers.pca.model import Model
from subspan.solvers.pca.noise import Evidence, Prior
from subspan.solvers.pca.samples import FullSamples

LARGEST_CHOSEN_RANK = 64
_MOST_GRAM_BYTES = 1e9
_MOST_CENTRINGS = 40
_SPARE = 4
_PILOT_ROWS = 4000
_TRIAL_TOL, _TRIAL_STEPS = 0.5, 25


class Solution(NamedTuple):
    """``row_noise`` has an entry for each of the caller's rows."""

    fit: Fit
    detection: Detection
    row_noise: Array
    floor: float


def solve(problem: Problem, mean: Array, rank: int | None, known: Array | None = None) -> Solution:
    """Fit at a rank, or choose one. ``mean`` is a first guess, and ``known`` holds given levels."""
    units = problem.units
    _check_memory(problem, rank or 0)
    spread = 1.0 if problem.noise == "feature" else float(problem.variances.mean()) or 1.0
    problem = _compressed(replace(problem, floor=LEAST_NOISE**3 * spread), mean)
    base = _without_factors(problem, mean, known)
    if known is None and (typical := np.median(base.levels)) > LEAST_NOISE**2 * spread:
        spread = min(spread, float(typical))
    problem = replace(problem, floor=LEAST_NOISE * spread)
    start = base if rank is not None else _choose_rank(problem, base)
    if rank is not None or len(start.model.factors):
        solution = _finish(problem, start, rank or len(start.model.factors), mean)
    else:  # One component is always given, though none stands out.
        solution = _finish(problem, start, 1, mean)._replace(detection=Detection(0, np.zeros(1)))
    return solution._replace(row_noise=replace(problem, units=units).row_noise(solution.fit.levels))


def _finish(problem: Problem, fit: Fit, rank: int, mean: Array) -> Solution:
    is_known = problem.noise == "known"
    has_closed_form = isinstance(problem.samples, FullSamples) and problem.noise != "feature"
    has_closed_form &= not is_known
    # With no freedom left over, nothing can tell noise levels apart.
    if has_closed_form and (problem.noise == "equal" or rank > _largest_rank(problem)):
        return _plain_pca(problem, mean, rank, fit)
    if more := rank - len(fit.model.factors):
        fit = _extended(problem, fit, more)
    fit = iterate(problem, fit.model, fit.levels, until_equal=has_closed_form)
    if has_closed_form and fit.prior.is_equal:
        return _plain_pca(problem, mean, rank, fit)
    detection = detect(problem.samples, fit.posterior, problem.center, is_known)
    return Solution(fit, detection, fit.levels, problem.floor)


def _check_memory(problem: Problem, rank: int) -> None:
    samples = problem.samples
    size = samples.shape[1] * (rank + 1) ** 2 * samples.dtype.itemsize
    if not isinstance(samples, FullSamples) and size > _MOST_GRAM_BYTES:
        raise ValueError(
            f"With gaps, {rank} components of {samples.shape[1]:,} features would take about "
            f"{5 * size / 1e9:,.0f} GB. Give a smaller n_components, or use LowRankImputer."
        )


def _largest_rank(problem: Problem) -> int:
    samples = problem.samples
    return int(min(samples.live.sum(), samples.n_samples - problem.center)) - 1


def _compressed(problem: Problem, mean: Array) -> Problem:
    if not isinstance(problem.samples, FullSamples):
        return problem
    samples, units = problem.samples.compressed(problem.units, mean, problem.threads)
    return replace(problem, samples=samples, units=units)


def _without_factors(problem: Problem, mean: Array, known: Array | None) -> Fit:
    """Levels from the whole spread of each unit, so that no wild sample can shape the start."""
    model = Model(np.empty((0, mean.size), mean.dtype), mean, np.ones(mean.size))
    if problem.noise == "feature":
        return one_step(problem, model, np.ones(mean.size))
    if known is not None:
        return one_step(problem, model, known)
    levels = np.full(problem.units.max() + 1, problem.variances.mean() + problem.floor)
    # A wild sample drags the mean away from all the others, which the next rounds undo.
    for _ in range(_MOST_CENTRINGS):
        fit = one_step(problem, model, levels)
        weights, totals = fit.sums.grams[:, 0, 0].real, fit.sums.targets[0]
        shift = problem.center * totals / np.where(weights > 0, weights, np.inf)
        levels = Prior.learn(fit.evidence, problem.floor).levels(fit.evidence)
        levels = np.maximum(levels, least_level(problem, levels))
        model = fit.model._replace(mean=model.mean + shift)
        typical = np.median(levels)
        is_weighted = levels.max() < 1e3 * typical or np.abs(np.log(levels / fit.levels)).max() < 1
        if is_weighted and power(shift).mean() < typical / 100:
            break
    return replace(fit, model=model, levels=levels)


def _extended(problem: Problem, fit: Fit, count: int) -> Fit:
    """With more factors, along the leading axes of the weighted residuals.

    The weights are optimal for the weakest component that could be seen, which EM would be slowest
    to find.
    """
    samples, model, scores = problem.samples, fit.model, fit.posterior.scores
    (n, d), noise = samples.shape, problem.row_noise(fit.levels)
    threshold = np.sqrt(d / (samples.counts @ noise**-2))
    weights = 1 / (noise * (threshold + noise))
    # Where many steps are to follow anyway, a part of a tall table is start enough.
    if samples.is_dense and samples.counts.all() and n > 2 * (size := max(_PILOT_ROWS, 8 * d)):
        rows = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
        samples, scores, noise, weights = (
            samples.take(rows),
            scores[rows],
            noise[rows],
            weights[rows],
        )
    seen = np.maximum(samples.column_counts, 1) / samples.n_samples
    factors = 1 / np.sqrt(model.column_noise * seen)
    values, axes = samples.axes(model, scores, weights, count, problem.threads, factors, 0.1)
    total = samples.counts * (samples.sizes > 0) @ weights or 1.0
    signal = values / total - samples.counts @ (weights * noise) / (samples.counts @ weights)
    amplitudes = np.sqrt(np.maximum(signal, values / total / 4))
    units = np.sqrt(np.where(samples.live, model.column_noise, 0) / seen)
    more = amplitudes[:, None] * axes * units
    return replace(fit, model=model._replace(factors=np.vstack([model.factors, more])))


def _choose_rank(problem: Problem, fit: Fit) -> Fit:
    """Add components for as long as some stand out from the noise that is left without them.

    Spare components are tried with the noise held, so that they cannot lower their own bar.
    """
    trial = replace(problem, tol=max(problem.tol, _TRIAL_TOL), max_iter=_TRIAL_STEPS)
    rank, limit = 0, min(_largest_rank(problem), LARGEST_CHOSEN_RANK)

    def strongest(fit: Fit, count: int) -> Fit:
        return iterate(trial, fit.model._replace(factors=fit.model.factors[:count]), fit.levels)

    def standing(fit: Fit, is_held: bool) -> int:
        return detect(problem.samples, fit.posterior, problem.center, is_held).rank

    while rank < limit:
        spare = min(max(_SPARE, rank), limit - rank)
        _check_memory(problem, rank + spare)
        wider = iterate(trial, _extended(problem, fit, spare).model, fit.levels, hold=True)
        if (found := standing(wider, True)) <= rank:
            break
        fit, rank = strongest(wider, found), found
    if (found := standing(fit, problem.noise == "known")) < rank:
        fit = strongest(fit, found)
    return fit


def _plain_pca(problem: Problem, mean: Array, rank: int, before: Fit) -> Solution:
    """Tipping and Bishop's closed form, with the sample covariance that scikit-learn takes."""
    n_units = before.levels.size
    problem = _compressed(replace(problem, units=0 * problem.units, noise="equal"), mean)
    samples = problem.samples
    base = _without_factors(problem, mean, None)
    values, axes = samples.axes(
        base.model, base.posterior.scores, np.ones(samples.shape[0]), rank, problem.threads
    )
    n, left = max(samples.n_samples - problem.center, 1), max(samples.live.sum() - rank, 1)
    noise = max((base.posterior.misfits.sum() - values.sum()) / (n * left), problem.floor)
    if rank >= samples.live.sum():  # Any noise below the last eigenvalue gives the same density.
        noise = max(noise, 1e-6 * values[-1] / n)
    amplitudes = np.sqrt(np.maximum(values / n - noise, problem.floor / 1e6))
    model = base.model._replace(factors=amplitudes[:, None] * axes)
    # That noise is too low by what the axes absorbed, which would flatter them.
    fit = one_step(problem, model, np.array([noise * n / max(n - rank, 1)]))
    evidence = Evidence(noise * before.evidence.freedom, before.evidence.freedom)
    levels = np.full(n_units, noise)
    fit = replace(fit, levels=levels, prior=Prior(noise), evidence=evidence, n_iter=before.n_iter)
    return Solution(
        fit, detect(samples, fit.posterior, problem.center, False), levels, problem.floor
    )
