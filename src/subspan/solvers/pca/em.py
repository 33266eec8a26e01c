"""Expectation maximisation at a fixed rank, after HePPCAT (Hong, Gilman, Balzano, Fessler 2021).

There are four departures from the paper. The mean is fitted too. Steps use parameter expansion and
momentum. Noise levels are shrunk toward each other. And a level counts only the degrees of freedom
that the factors leave, for the plain likelihood is unbounded: it lets the factors pass through one
sample, and that sample's noise fall to zero.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from subspan._typing import Array
from subspan.linalg.axes import adjoint, power
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.limits import LEAST_NOISE
from subspan.solvers.pca.model import Model, Posterior, Sums, expansion, times
from subspan.solvers.pca.noise import Evidence, Prior, row_freedom
from subspan.solvers.pca.samples import Samples

Noise = Literal["equal", "group", "sample", "feature", "known"]

_LEAST_SHARE = 1e-4  # No sample's noise variance is put further below the median.
_MOST_FREEDOM = 1e4  # A noise level known more closely than this gives is no use to anyone.
_FAINTEST = 1e-4  # The least ratio of signal to noise that a component is left with.
_SLOWEST = 0.9  # Slower steps than this are along directions that the data barely determine.
_SLOW = 0.3  # Momentum starts once a step is more than this share of the one before.


@dataclass(frozen=True)
class Problem:
    """Samples, the unit of each row, and each column's variance about the first guess at its mean.

    A level belongs to each unit of rows or, if ``noise`` is "feature", to each column as a share of
    its variance. No level falls below ``floor``.
    """

    samples: Samples
    units: Array
    noise: Noise
    variances: Array
    center: bool
    tol: float
    max_iter: int
    threads: Threads
    floor: float = LEAST_NOISE

    def row_noise(self, levels: Array) -> Array:
        return np.ones(self.units.size) if self.noise == "feature" else levels[self.units]

    def with_levels(self, model: Model, levels: Array) -> Model:
        noise = levels * self.variances if self.noise == "feature" else 1.0
        return model._replace(column_noise=np.where(self.samples.live, noise, np.inf))


@dataclass(frozen=True)
class Fit:
    """A turned model and its noise levels, with the pass that was made under them."""

    model: Model
    levels: Array
    prior: Prior
    evidence: Evidence
    posterior: Posterior
    sums: Sums
    n_iter: int = 0
    converged: bool = True


def iterate(
    problem: Problem, model: Model, levels: Array, *, hold: bool = False, until_equal: bool = False
) -> Fit:
    """Step until the parameters seem within ``tol`` standard errors of their limit, on average.

    With ``hold``, the levels stay as they are. ``until_equal`` stops once they are found equal.
    """
    samples, hold = problem.samples, hold or problem.noise == "known"
    prior, copies = Prior(float(levels.mean())), np.ones(1)
    model = problem.with_levels(model, levels).turned()
    last, last_levels, last_length, run = model, levels, np.inf, 0
    last_move = 0 * model.coefficients, 0 * levels
    for step in range(1, problem.max_iter + 1):
        report(f"fitting rank {len(model.factors)}", step)
        row_noise = problem.row_noise(levels)
        posterior, sums = samples.expect(
            model, row_noise, problem.threads, squares=problem.noise == "feature"
        )
        new, inverses = _improved(problem, model, row_noise, sums)
        if problem.noise == "sample" and step == 1:
            copies = _copies(posterior.energies(row_noise))
        if problem.noise == "feature":
            evidence = column_evidence(problem, model, posterior, sums)
        else:
            evidence = _row_evidence(problem, posterior, inverses, levels, copies)
        new_levels = levels
        if not hold:
            # The prior's strength settles early, and is then looked at ever more rarely.
            afresh = problem.noise != "equal" and (step < 4 or step.bit_count() == 1)
            prior = (Prior.learn if afresh else prior.rescaled)(evidence, problem.floor)
            new_levels = prior.levels(evidence)
            new_levels = np.maximum(new_levels, least_level(problem, new_levels))

        metric = _Metric(sums.grams, model.column_noise, evidence.freedom)
        move = new.coefficients - model.coefficients, np.log(new_levels / levels)
        length = np.sqrt(max(metric.products(move, move) / [move[0].size, levels.size]))
        rate = min(length / last_length, _SLOWEST) if step > 1 else _SLOWEST
        converged = bool(length <= problem.tol * (1 - (_SLOWEST if run else rate)))
        if converged or step == problem.max_iter or (until_equal and prior.is_equal and step > 1):
            break

        # Nesterov's momentum, restarted when a step turns against it. A zigzag is damped instead.
        drift = new.coefficients - last.coefficients, np.log(new_levels / last_levels)
        is_slow = run or _SLOW * last_length < length < last_length / _SLOW
        zigzags = is_slow and metric.products(move, last_move).sum() < 0
        run = run + 1 if is_slow and not zigzags and metric.products(move, drift).sum() > 0 else 0
        push = -_SLOW if zigzags else run / (run + 3)
        levels = new_levels * np.exp(np.clip(push * drift[1], -0.5, 0.5))
        model = new.with_coefficients(new.coefficients + push * drift[0])
        turn = (model := problem.with_levels(model, levels)).turn()
        model, last = model.turned(turn), new.turned(turn)
        last_move = np.vstack([turn @ move[0][:-1], move[0][-1]]), move[1]
        last_levels, last_length = new_levels, length
    return Fit(model, levels, prior, evidence, posterior, sums, step, converged)


def one_step(problem: Problem, model: Model, levels: Array) -> Fit:
    """A pass under these parameters, which stay as they are."""
    return replace(iterate(replace(problem, max_iter=1), model, levels, hold=True), converged=True)


def least_level(problem: Problem, levels: Array) -> float:
    share = _LEAST_SHARE * np.median(levels) if problem.noise == "sample" else 0
    return max(problem.floor, float(share))


def regress(
    problem: Problem, model: Model, grams: Array, gradient: Array, missing: Array
) -> tuple[Array, Array]:
    """The M step: each column's coefficients, and the inverse of its Gram matrix.

    A ridge keeps the loadings of a rarely seen column within its spread. It fades with the share
    of the column that is ``missing``.
    """
    size, live = grams.shape[1], problem.samples.live
    free, diagonal = size - (not problem.center), np.arange(size)
    ridges = np.zeros((size, len(grams)))
    if len(grams) > 1:
        ratios = np.divide(model.column_noise, problem.variances, out=0 * missing, where=live)
        ridges[:-1] = (size - 1) * np.maximum(missing, 0) * ratios
    grams, inverses = grams.copy(), np.zeros_like(grams)
    own = grams[:, diagonal, diagonal]
    grams[:, diagonal, diagonal] = own * (1 + 1e-13) + ridges.T + (own == 0)
    inverses[:, :free, :free] = np.linalg.inv(grams[:, :free, :free])
    old = model.coefficients
    return old + times(inverses, gradient - ridges * old), inverses


def column_evidence(
    problem: Problem, model: Model, posterior: Posterior, sums: Sums, in_sample: bool = True
) -> Evidence:
    """Each column's expected squared residuals, as a share of its variance."""
    samples = problem.samples
    fitted = samples.counts @ (1 - posterior.spreads).sum(axis=1) / samples.n_samples
    counts = samples.column_counts
    freedom = np.maximum(counts - in_sample * (fitted + problem.center), counts / 4) * samples.live
    explained = np.vecdot(model.factors.T, (sums.targets + sums.gradient(model))[:-1].T).real
    squares = np.maximum(sums.squares - explained, 0)
    shares = squares / np.where(samples.live, problem.variances, np.inf)
    return Evidence(samples.parts * shares, samples.parts * freedom)


def _row_evidence(
    problem: Problem, posterior: Posterior, inverses: Array, levels: Array, copies: Array
) -> Evidence:
    """Residuals by unit, with what the factors absorbed put back at the present level.

    The share absorbed is a row's leverage. Copies of a row pull together, so theirs add up.
    """
    samples, units = problem.samples, problem.units
    evidence = Evidence.of_rows(samples, posterior, units, levels.size)
    counts = (samples.column_counts * samples.live)[: len(inverses)] + 1e-9
    x = np.column_stack([posterior.scores, np.sqrt(samples.counts)])
    leverages = np.vecdot(x, x @ np.tensordot(counts / counts.sum(), inverses, 1)).real
    lost = np.bincount(units, copies * leverages * row_freedom(samples, posterior), levels.size)
    absorbed = np.minimum(samples.parts * lost, levels * evidence.freedom)
    return Evidence(evidence.squares + absorbed, evidence.freedom)


def _improved(problem: Problem, model: Model, row_noise: Array, sums: Sums) -> tuple[Model, Array]:
    """The next factors and mean, and the inverse Gram matrices."""
    samples = problem.samples
    missing = 1 - samples.column_counts / samples.n_samples
    coefficients, inverses = regress(problem, model, sums.grams, sums.gradient(model), missing)
    new = model.with_coefficients(expansion(sums.moments, problem.center) @ coefficients)
    least = _FAINTEST * samples.counts.sum() / (samples.counts @ (1 / row_noise))
    return _steadied(new, model, least), inverses


def _steadied(new: Model, old: Model, least: float) -> Model:
    """Turned as near to the old factors as can be, and with none too faint to grow back."""
    new = new.turned()
    strengths = power(new.whitened).sum(axis=1, keepdims=True)
    gains = np.sqrt(np.maximum(least / np.maximum(strengths, least * 1e-24), 1))
    new = new._replace(factors=gains * new.factors)
    left, _, right = np.linalg.svd(old.whitened @ adjoint(new.whitened))
    return new.turned(left @ right)


def _copies(energies: Array) -> Array:
    """How often each row occurs, going by the first twelve digits of its energy."""
    _, which, counts = np.unique(
        energies.view(np.int64) >> 12, return_inverse=True, return_counts=True
    )
    return np.asarray(counts[which])


@dataclass(frozen=True)
class _Metric:
    """Lengths in standard errors, for changes of the coefficients and of the log levels."""

    grams: Array
    column_noise: Array
    freedom: Array

    def products(self, first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
        columns = np.vecdot(first[0].T, times(self.grams, second[0]).T).real
        information = np.minimum(self.freedom, _MOST_FREEDOM) / 2
        return np.array([(columns / self.column_noise).sum(), information @ (first[1] * second[1])])
