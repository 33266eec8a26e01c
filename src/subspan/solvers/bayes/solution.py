"""The fitted default model: its rows, new rows, and random draws of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import Pattern
from subspan.linalg.factors import Factors
from subspan.linalg.fingerprints import find_twins, fingerprints
from subspan.linalg.threads import Threads
from subspan.links import Link
from subspan.solvers.bayes.neighbours import Neighbourhoods
from subspan.solvers.bayes.posterior import Posterior, Rows
from subspan.solvers.bayes.trials import Calibration, HeldOut

_CELLS_FOR_ERROR = 20


@dataclass(frozen=True)
class BayesianSolution:
    """The posterior, with what held-out cells added to it. ``columns`` ends with the average.

    Each column's noise and doubt are those of the factor model, even where the posterior has a
    free covariance in their place. ``link`` gives the mean value at an index.
    """

    posterior: Posterior
    columns: Array
    link: Link | None
    noise: Array
    doubt: Array
    fingerprints: Array
    neighbourhoods: Neighbourhoods | None
    calibration: Calibration
    held_out: HeldOut

    @cached_property
    def factors(self) -> Factors:
        left = np.vstack([self.posterior.rows.factors, self.posterior.average_row])
        return Factors(left, self.columns)

    @property
    def column_noise(self) -> Array:
        return self.noise * self._stretch

    @property
    def _stretch(self) -> Array | float:
        response = self.posterior.model.reading
        return 1.0 if response is None else response.stretch()[:-1]

    @property
    def pattern(self) -> Pattern:
        return self.posterior.rows.pattern

    def error_variances(self) -> Array:
        """Each column's held-out mean squared error, shrunk toward a multiple of its noise."""
        (counts, squares), noise = self.held_out, (self.noise + self.doubt) * self._stretch
        guess = noise * (squares.sum() / (counts @ noise) if counts.any() else np.nan)
        return np.asarray((squares + _CELLS_FOR_ERROR * guess) / (counts + _CELLS_FOR_ERROR))

    @cached_property
    def _by_fingerprint(self) -> Array:
        return np.argsort(self.fingerprints, kind="stable")

    def fold_in(self, cells: Cells, threads: Threads) -> Self:
        """Solve new rows. A row that was in the training data keeps the answer it had there.

        Solving such a row afresh would count its cells twice, for they shaped the columns.
        """
        model, old, hashes = self.posterior.model, self.posterior.rows, fingerprints(cells)
        twins, fresh = find_twins(self.fingerprints, self._by_fingerprint, hashes)
        by_row = cells.by_row()
        rows = Rows(old.factors[twins], old.noise[twins], by_row.pattern())
        if fresh.size:
            solved = model.solve(by_row.take(fresh), threads)
            if self.neighbourhoods is not None:
                solved = self.neighbourhoods.correct(model, solved, threads, training=False)
            rows.factors[fresh], rows.noise[fresh] = solved.factors, solved.noise
        return replace(self, posterior=replace(self.posterior, rows=rows), fingerprints=hashes)

    def deviations(
        self, cells: Cells, n_draws: int, rng: np.random.Generator, threads: Threads
    ) -> Iterator[Array]:
        """Draws of whole rows less their means, with the average row and column appended.

        A draw has three parts: the row's uncertain factors, the noise of each cell, and each
        column's uncertain factors. The last part is shared by all rows, which is what makes
        statistics of the completed table vary between draws as much as they should.
        """
        model, rows = self.posterior.model, self.posterior.rows
        n, (m, d), by_row = cells.shape[0], model.loadings.shape, cells.by_row()
        prior = model.describe(by_row) @ model.coefficients
        centred = model.deviations(model.targets(by_row, rows.factors), prior)
        scores = np.vstack([model.energies(centred, threads)[0], [0] * d])
        before = 1.0 if model.reading is None else np.sqrt(model.reading.before)
        levels = np.sqrt(np.append(rows.noise, self.posterior.average_noise))[:, None]
        unknown = np.square(model.loadings).sum(axis=1).mean() + model.noise.mean()
        noise = np.sqrt(np.append(model.noise, unknown))
        offset_doubt = np.minimum(self.doubt, self.noise / np.maximum(model.counts, 1))
        factor_doubt = (self.doubt - offset_doubt) / d

        for _ in range(n_draws):
            z = rng.standard_normal((n + 1, d))
            for block in model.blocks(n):
                roots = model.covariance_roots(rows, block, threads)
                z[block] = np.einsum("ia,iab->ib", z[block], roots)
            draw = rng.standard_normal((n + 1, m + 1)) * noise * levels * before
            draw[:, :m] += z @ model.loadings.T + rng.standard_normal(m) * np.sqrt(offset_doubt)
            draw[:, :m] += (scores + z) @ (rng.standard_normal((d, m)) * np.sqrt(factor_doubt))
            draw *= self.calibration.spread
            if model.reading is not None and self.link is not None:
                index, columns = self.factors.table(), np.arange(m + 1)
                draw = model.reading.link(index + draw, columns) - self.link(index, columns)
                after = self.calibration.spread * np.sqrt(model.reading.after) * noise * levels
                draw += after * rng.standard_normal(draw.shape)
            yield draw
