"""The Gibbs sampler for ``y_ij = a_i + b_j + u_i.v_j + noise`` of precision ``tau p_i q_j``."""

import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.factors import Factors
from subspan.linalg.ridge import solve_rows, with_intercept
from subspan.linalg.shards import AnyCells, AnyRows
from subspan.linalg.threads import Threads
from subspan.solvers.bayes.pattern import PatternFeatures, pattern_features
from subspan.solvers.bayes.priors import FactorPrior, LevelPrior, Wishart, quick_normals
from subspan.solvers.bayes.response import Response, linearised
from subspan.solvers.limits import LEAST_NOISE, needs_double

_MOST_FREE_COLUMNS = 64
_SHEER = 12.0  # A drop in strength by this factor, to below it, marks an exact rank.
_NOISE_LEFT = 0.02
_REFLECTION = 0.8
_PLAIN_SWEEPS = 3  # Far from the posterior, over-relaxation and noise levels only do harm.


def can_saturate(shape: tuple[int, int]) -> bool:
    """Whether the columns are few enough, and the rows many enough, for a free covariance."""
    return 2 < shape[1] <= min(shape[0] / 3, _MOST_FREE_COLUMNS)


@dataclass
class Side:
    """The state of the rows or of the columns. Arrays are replaced, never changed in place."""

    describe: PatternFeatures
    factors: Array
    levels: Array
    unequal: bool
    shape: float = np.inf
    cells: AnyRows = field(init=False)
    features: Array = field(init=False)
    gram: Array = field(init=False)
    level_prior: LevelPrior = field(init=False)
    prior: FactorPrior = field(init=False)
    means: Array = field(init=False)

    def observe(self, cells: AnyRows) -> None:
        self.cells = cells
        self.factors = self.factors.astype(cells.dtype)
        self.features = self.describe(cells).astype(cells.dtype, copy=False)
        precise = self.features.astype(np.float64)
        self.gram = precise.T @ precise
        self.level_prior = LevelPrior(cells.counts)


class Chain:
    """One Markov chain. It starts with offsets alone, equal rows and unequal columns."""

    def __init__(
        self, cells: AnyCells, rng: np.random.Generator, threads: Threads,
        response: Response | None = None,
    ) -> None:  # fmt: skip
        self.response = response
        cells = cells if response is None else cells.mapped(response.targets)
        self.rng, self.threads, self.cells = rng, threads, cells
        self.precision = 2.0
        self.overrelaxed = self.sharp = False
        self._anchor: Wishart | None = None
        self._age = 0
        by_row, by_column = cells.both_ways(np.float32, threads)
        describers = pattern_features(by_row, by_column, rng)
        self.rows, self.columns = (
            Side(describe, np.zeros((n, 1)), np.ones(n), unequal)
            for describe, n, unequal in zip(describers, cells.shape, (False, True), strict=True)
        )
        for side, grouped in (self.rows, by_row), (self.columns, by_column):
            side.observe(grouped)
            side.prior = FactorPrior.flat(side.features.shape[1], 1)

    @property
    def rank(self) -> int:
        return int(self.rows.factors.shape[1]) - 1

    @property
    def column_noise(self) -> Array:
        """The noise variance of each column, in a row of level 1."""
        return 1 / (self.precision * self.columns.levels)

    @property
    def log_noise(self) -> float:
        """The mean log variance of the cells' noise, leaving the rows' levels aside."""
        return float(np.average(np.log(self.column_noise), weights=self.columns.cells.counts + 1))

    def observe(self, cells: AnyCells, dtype: type[np.floating] | None = None) -> None:
        """Carry on with other cells of the same matrix."""
        self.cells = cells
        by_row, by_column = cells.both_ways(dtype or self.rows.factors.dtype.type, self.threads)
        self.rows.observe(by_row)
        self.columns.observe(by_column)

    def take_in(self, cells: AnyCells) -> None:
        """Carry on with more cells. The less certain side adapts first, or they look like noise."""
        self.observe(self.targets(cells))
        self.overrelaxed = False
        self._draw(*self._order()[::-1])

    def targets(self, cells: AnyCells) -> AnyCells:
        """Observed cells as the linear model sees them in the present state."""
        if self.response is None:
            return cells
        if not self.response.is_linearised:
            return cells.mapped(self.response.targets)
        return cells.mapped(partial(linearised, self.response, self.estimate(), None))

    def fork(self) -> Self:
        """A chain that goes on separately from the present state."""
        other = copy.copy(self)
        other.rows, other.columns = copy.copy(self.rows), copy.copy(self.columns)
        return other

    def state(self) -> Factors:
        return Factors(self.rows.factors, self.columns.factors)

    def estimate(self) -> Factors:
        """The state with the side drawn last at its conditional mean, which has less variance."""
        if self._order()[1] is self.rows:
            return Factors(self.rows.means, self.columns.factors)
        return Factors(self.rows.factors, self.columns.means)

    def predict(self, cells: Cells) -> Array:
        """The present estimate of some cells, through the link."""
        index = self.estimate().at(cells.rows, cells.columns)
        return index if self.response is None else self.response.link(index, cells.columns)

    def strengths(self) -> Array:
        """Each component's signal-to-noise ratio, where 1 is the least that can be detected."""
        row_weights, column_weights = (s.cells.counts * s.levels for s in (self.rows, self.columns))
        return self.state().strengths(row_weights, column_weights, len(self.cells)) * self.precision

    def ends_in_cliff(self) -> bool:
        """Whether the strengths drop sheer to the noise, with a few components left to show it."""
        strengths = self.strengths()
        above, below = strengths[:-4], np.maximum(strengths[1:-3], 1)
        sheer = (above > _SHEER * below) & (below < _SHEER)
        # The last step of a long descent is no cliff.
        return bool((sheer & (above**3 > strengths[:1] * below**2)).any())

    def widen(self, rank: int) -> None:
        """Add random components, about as strong as the weakest that the cells could reveal.

        Real structure takes them over within a few sweeps. Starting them from the residuals
        instead fits the noise of sparse data, and the chain is slow to let go of that.
        """
        extra, (n, m) = rank - self.rank, self.cells.shape
        if not extra:
            return
        share = min(np.sqrt(n * m) / max(len(self.cells), 1), 0.2 / extra)
        size = (share / self.precision) ** 0.25
        for side in self.rows, self.columns:
            fresh = size * quick_normals(self.rng, (len(side.factors), extra))
            parts = [side.factors[:, :-1], fresh, side.factors[:, -1:]]
            side.factors = np.hstack(parts, dtype=side.factors.dtype, casting="same_kind")
            side.prior = side.prior.widened(extra)
        self._age = 0

    def saturate(self) -> None:
        """Give every column a component of its own, which takes over nearly all of its noise.

        The rows' prior is then a free covariance of the columns, shrunk toward the present one, and
        only it and the rows are drawn from here on. It can hold what independent noise rules out,
        such as a column that is the total of the others.
        """
        rows, columns, (n, m) = self.rows, self.columns, self.cells.shape
        dtype, noise = rows.factors.dtype, np.append(self.column_noise, self.column_noise.min())
        turn = np.column_stack([with_intercept(columns.factors).T, np.zeros(self.rank + 1)])
        root = rows.prior.covariance_root @ turn
        self._anchor = Wishart(m / 2, m / 2 * (root.T @ root + np.diag(noise)))
        fresh = quick_normals(self.rng, (n, m + 1)) * np.sqrt(noise)
        rows.factors, rows.prior = (
            (rows.factors @ turn + fresh).astype(dtype),
            rows.prior.turned(turn),
        )
        rows.levels, rows.unequal = np.ones(n), False
        columns.factors = np.column_stack([np.eye(m, dtype=dtype), columns.factors[:, -1]])
        columns.means = columns.factors
        self.precision /= _NOISE_LEFT

    @property
    def saturated(self) -> bool:
        return self._anchor is not None

    def sweep(self) -> None:
        """Draw every unknown once."""
        if self.saturated:
            self._draw(self.rows, self.columns)
            return
        if needs_double(self.rows.factors.dtype, float(self.column_noise.min())):
            self.observe(self.cells, np.float64)
        self._age += 1
        first, second = self._order()
        self._draw(first, second)
        self._draw(second, first)

    def _order(self) -> tuple[Side, Side]:
        """The side with fewer cells per line is the less certain one, and goes last."""
        n, m = self.cells.shape
        return (self.columns, self.rows) if n >= m else (self.rows, self.columns)

    def _wishart(self, side: Side) -> Wishart:
        """The prior that sets the size of the components that the cells do not call for.

        Real spectra fade gradually, so by default these stand a little above the noise. If the
        matrix is ``sharp``, of an exact rank, they stay at the limit of detection. Sparse data
        cannot tell them from noise, so the prior has to be firm.
        """
        rows, scale = min(30, len(side.factors) / 20), 40.0
        if self.sharp:
            limit = np.sqrt(np.prod(self.cells.shape, dtype=float)) / len(self.cells)
            scale = min(scale, (2 + rows) * np.sqrt(limit))
        return Wishart(rows, min(2, scale * np.exp(self.log_noise / 2)) * np.eye(self.rank + 1))

    def _draw(self, side: Side, other: Side) -> None:
        rng, settled = self.rng, self._age > _PLAIN_SWEEPS
        reflection = _REFLECTION if settled and self.overrelaxed else 0.0
        wishart = self._anchor or self._wishart(side)
        prior = side.prior.draw(side.features, side.gram, side.factors, wishart, reflection, rng)
        pull = (prior.coefficients @ prior.precision).astype(side.features.dtype)
        solution = solve_rows(
            side.cells,
            with_intercept(other.factors),
            prior.precision,
            shifts=other.factors[:, -1],
            row_weights=self.precision * side.levels,
            column_weights=other.levels,
            pulls=side.features @ pull,
            normals=quick_normals(rng, side.factors.shape),
            previous=side.factors,
            reflection=reflection,
            threads=self.threads,
        )
        side.prior, side.factors, side.means = prior, solution.draws, solution.means
        if not self.saturated:
            self._draw_noise(side, other, solution.misfits, settled)

    def _draw_noise(self, side: Side, other: Side, misfits: Array, settled: bool) -> None:
        rng, counts = self.rng, side.cells.counts
        floor = LEAST_NOISE * self.precision * other.levels.mean() * counts
        energies = misfits / side.levels + floor
        if side.unequal and settled:
            side.shape = side.level_prior.shape(energies, rng)
            levels = rng.standard_gamma(side.shape + counts / 2) / (side.shape + energies / 2)
            side.levels = levels / levels.mean()
        if len(self.cells):
            self.precision *= rng.chisquare(len(self.cells)) / float(energies @ side.levels)
