"""What is kept of a fit: enough to treat new rows, and to learn from them.

Learning is stepwise EM, after SHASTA-PCA (Gilman, Hong, Fessler and Balzano): each column keeps a
running Gram matrix of the scores. Sample ``t`` has weight ``t``, so that scores which were found
under the poor factors of the early days fade.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.axes import adjoint
from subspan.linalg.threads import Threads
from subspan.solvers.pca.em import Noise, Problem, column_evidence, least_level, regress
from subspan.solvers.pca.fitting import Solution
from subspan.solvers.pca.model import Model, Posterior, expansion
from subspan.solvers.pca.noise import Evidence, Prior, settle
from subspan.solvers.pca.samples import Samples

_RECENT = 1000  # Samples from which the spread of the noise is learnt, if each has its own.


@dataclass(frozen=True)
class State:
    """A fitted model, with what it has learnt about the noise.

    Attributes
    ----------
    levels, evidence
        For each unit. Where each sample is one, the evidence is that of the latest.
    grams, column_counts, mass
        The running Gram matrices, the weight of each column's cells, and that of all samples.
        Where one matrix stands for all columns, it is that of a column with no gaps.
    mean_noise : float
        The mean of ``row_noise``.
    shrinkage : (k,)
        True amplitudes over fitted ones.
    """

    noise: Noise
    model: Model
    levels: Array
    prior: Prior
    evidence: Evidence
    floor: float
    grams: Array
    column_counts: Array
    mass: float
    n_seen: int
    mean_noise: float
    shrinkage: Array

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> Self:
        fit, samples = solution.fit, problem.samples
        grams, mass = fit.sums.grams, samples.n_samples
        if len(grams) > 1:
            grams = grams.sum(axis=0, keepdims=True) * mass / max(samples.column_counts.sum(), 1)
        return cls(
            problem.noise, fit.model, fit.levels, fit.prior, fit.evidence, solution.floor, grams,
            samples.column_counts.astype(float), mass, samples.shape[0],
            float(solution.row_noise.mean()), solution.detection.shrinkage,
        )  # fmt: skip

    def infer(
        self, samples: Samples, units: Array | None, threads: Threads
    ) -> tuple[Posterior, Array]:
        """The posterior of new rows, and their log densities.

        A row whose unit is not given, or is not among the fitted ones, gets a level of its own,
        which the density integrates out.
        """
        n, prior = samples.shape[0], Prior(1.0) if self.noise == "feature" else self.prior
        own = np.ones(n, bool) if units is None else units >= self.levels.size
        past = Evidence(np.zeros(n), np.zeros(n))
        if units is not None:  # Overwhelming evidence holds a known level where it is.
            past.freedom[~own] = 1e30
            past.squares[~own] = 1e30 * self.levels[units[~own]]
        noise, posterior, evidence = settle(
            samples, self.model, np.arange(n), prior, past, min(self.floor, prior.scale), threads
        )
        parts = samples.parts
        volumes = samples.sizes * np.log(2 * np.pi / parts * noise) + samples.log_noise(self.model)
        densities = -parts / 2 * (volumes + posterior.log_determinants + posterior.energies(noise))
        densities += own * (prior.log_likelihood(evidence) - evidence.log_likelihood(noise))
        return posterior, densities

    def learn(self, problem: Problem, memory: float) -> Self:
        """The state after more rows, in steps that are small beside what has been seen."""
        state, n, done, found = self, problem.samples.shape[0], 0, []
        while done < n:
            rows = np.arange(done, min(done + max(int(state.mass / 8), 16), n))
            units = rows - done if self.noise == "sample" else problem.units[rows]
            part = replace(problem, samples=problem.samples.take(rows), units=units)
            state, done = state._step(replace(part, floor=self.floor), memory), rows[-1] + 1
            found.append(state.levels)
        return replace(state, levels=np.concatenate(found)) if self.noise == "sample" else state

    def _step(self, problem: Problem, memory: float) -> Self:
        samples, n = problem.samples, problem.samples.shape[0]
        decay = min(self.n_seen / (self.n_seen + n), np.exp(-n / memory))
        model = problem.with_levels(self.model, self.levels)
        if self.noise == "feature":
            posterior, sums = samples.expect(model, np.ones(n), problem.threads, squares=True)
            new = column_evidence(problem, model, posterior, sums, in_sample=False)
            evidence = self.evidence.plus(new, decay)
            prior = Prior.learn(evidence, self.floor)
            levels = np.maximum(prior.levels(evidence), self.floor)
        else:
            levels, prior, evidence = self._row_levels(problem, model, decay)
            _, sums = samples.expect(model, levels[problem.units], problem.threads)

        past, mass = self.grams, decay * self.mass
        if len(past) == 1 and (len(sums.grams) > 1 or np.ptp(self.column_counts)):
            past = past * (self.column_counts / self.mass)[:, None, None]
        grams, counts = (
            decay * past + sums.grams,
            decay * self.column_counts + samples.column_counts,
        )
        moments = mass * np.eye(len(sums.moments)) + sums.moments
        total = float(moments[-1, -1].real)
        # The running sums already hold the pull of the ridge, so it only damps the step.
        still = model.with_coefficients(0 * model.coefficients)
        move, _ = regress(problem, still, grams, sums.gradient(model), 1 - counts / total)
        change = expansion(moments, problem.center)
        model = model.with_coefficients(change @ (model.coefficients + move))
        model = problem.with_levels(model, levels)
        turn = model.turn()
        change[:-1] = turn @ change[:-1]
        back, old = np.linalg.inv(change), mass / total
        mean_noise = old * self.mean_noise + (1 - old) * problem.row_noise(levels).mean()
        # A row is scored before it is learnt, so a stream does not inflate the amplitudes.
        shrinkage = np.sqrt(1 - old * (1 - self.shrinkage**2))
        return type(self)(
            self.noise, model.turned(turn), levels, prior, evidence, self.floor,
            adjoint(back) @ grams @ back, counts, total, self.n_seen + n, mean_noise, shrinkage,
        )  # fmt: skip

    def _row_levels(
        self, problem: Problem, model: Model, decay: float
    ) -> tuple[Array, Prior, Evidence]:
        kept = Evidence(*(decay * part for part in self.evidence))
        if self.noise == "sample":
            past = Evidence(*np.zeros((2, problem.units.size)))
        else:
            more = max(problem.units.max() + 1 - self.levels.size, 0)
            past = Evidence(*(np.pad(part, (0, more)) for part in kept))
        *_, new = settle(
            problem.samples, model, problem.units, self.prior, past, self.floor, problem.threads
        )
        evidence = total = past.plus(new)
        if self.noise == "sample":
            pairs = zip(self.evidence, new, strict=True)
            evidence = Evidence(*(np.append(old[-_RECENT:], part) for old, part in pairs))
        prior = Prior.learn(evidence, self.floor)
        floor = least_level(problem, prior.levels(evidence))
        return np.maximum(prior.levels(total), floor), prior, evidence
