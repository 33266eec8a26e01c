"""What held-out cells say of the model's optional parts, and the solution that has those parts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.linalg.factors import with_average
from subspan.linalg.threads import Threads
from subspan.solvers.bayes.averaging import Average
from subspan.solvers.bayes.chain import Chain
from subspan.solvers.bayes.linked import LinkedChain
from subspan.solvers.bayes.neighbours import Neighbourhoods, try_neighbours
from subspan.solvers.bayes.posterior import Posterior, RowModel
from subspan.solvers.bayes.response import Uncertain
from subspan.solvers.bayes.solution import BayesianSolution
from subspan.solvers.bayes.trials import Calibration, HeldOut


class Trial(NamedTuple):
    """A few draws of a chain, and what they miss of the probe's cells."""

    chain: Chain
    posterior: Posterior
    residuals: Array

    @classmethod
    def of(cls, chain: Chain, average: Average, probe: Cells) -> "Trial":
        posterior = average.posterior(probe.rows)
        index = posterior.factors.at(probe.rows, probe.columns)
        targets = probe if chain.response is None else chain.response.targets(probe, index)
        roots = 1 if targets.roots is None else targets.roots
        return cls(chain, posterior, roots * (targets.values - index))


class Verdict(NamedTuple):
    """What the probe said. ``structure`` is the factor model, if a free covariance replaced it."""

    error: float
    structure: Posterior | None = None
    neighbour_weights: Array | None = None
    cells: Uncertain | None = None
    typical_noise: float = 1.0

    @classmethod
    def of(cls, best: Trial, factors: Trial, probe: Cells) -> "Verdict":
        """From the best trial, and the best one that has no free covariance."""
        (chain, posterior, residuals), weights = best, None
        if not isinstance(chain, LinkedChain):
            weights, residuals = try_neighbours(posterior, probe, residuals, chain.threads)
        cells = posterior.uncertain(probe.rows, probe.columns, posterior.factors, chain.threads)
        return cls(
            float(np.mean(np.square(residuals))),
            factors.posterior if chain.saturated else None,
            weights,
            replace(cells, index=cells.index + best.residuals - residuals),
            _typical_noise(posterior),
        )


def conclude(
    posterior: Posterior, structure: RowModel, verdict: Verdict, probe: Cells,
    fingerprints: Array, threads: Threads,
) -> BayesianSolution:  # fmt: skip
    """Add what the probe taught to the final posterior."""
    model, neighbourhoods, m = posterior.model, None, probe.shape[1]
    if verdict.neighbour_weights is not None:
        neighbourhoods = Neighbourhoods.of(posterior, verdict.neighbour_weights)
        rows = neighbourhoods.correct(model, posterior.rows, threads, training=True)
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
        fingerprints,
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
