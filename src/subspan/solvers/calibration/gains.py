"""The gains that put readings in a subspace, and which of them the readings determine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.solvers.calibration.moments import Moments, coordinates, span

_ROUNDS = 6
_LEAST_NOISE = 1e-13  # As a share of a sensor's variance. Rounding hides anything less.
_MOST_NOISE = 0.7  # A sensor with a larger share of noise does not follow the others.
_MOST_NOISY = 0.25  # With a larger share of such sensors, it is the subspace that is wrong.
_PRIOR_FREEDOM = 10.0
_SURE = 6.0  # Standard errors by which a second solution must fit worse than the first.
_LEAK = 0.05  # The share of a value that may lie in directions which nothing fixes.


class Spectrum(NamedTuple):
    """Solutions of ``G a = value N a``, best first.

    ``shifts @ a`` goes with a solution, and any mix of the ``free`` columns may be added to that.
    """

    values: Array
    vectors: Array
    shifts: Array
    free: Array
    freedom: Array


@dataclass(frozen=True)
class Problem:
    """Readings of mean 0 and variance 1, of which ``gains * row + shifts`` lies in the subspace.

    ``noise`` holds the variance of each sensor's noise, and ``units`` its size in the signal's
    units. Dividing by those makes the noise alike, so that least squares is efficient.
    """

    rows: Array
    basis: Array
    noise: Array
    units: Array

    def solve(self) -> Spectrum:
        """Total least squares: the noise adds ``N`` to ``G``, so true gains have the value 1."""
        moments = Moments.of(self.rows / np.sqrt(self.noise), self.axes)
        values, vectors = np.linalg.eigh(moments.p)
        used = values > 1e-9 * values[-1]
        shifts = -vectors[:, used] / values[used] @ (vectors[:, used].T @ moments.yp.T)
        free, roots = vectors[:, ~used], np.sqrt(np.maximum(moments.freedom, 1e-9))
        values, vectors = np.linalg.eigh(
            (moments.ypy + moments.yp @ shifts) / np.outer(roots, roots)
        )
        return Spectrum(values, vectors / roots[:, None], shifts, free, moments.freedom)

    def fits(self, solution: Array, spectrum: Spectrum) -> Iterator[tuple[Array, Array, Array]]:
        """The ``coordinates`` of the rows as an eigenvector calibrates them."""
        signal = self.rows * (solution / np.sqrt(self.noise)) + spectrum.shifts @ solution
        return coordinates(signal, self.axes)

    @property
    def axes(self) -> Array:
        return span(self.basis / self.units[:, None])

    @property
    def to_gains(self) -> Array:
        """What takes an eigenvector to gains."""
        return np.asarray(self.units / np.sqrt(self.noise))

    def of_sensors(self, kept: Array) -> Self:
        return type(self)(self.rows[:, kept], self.basis[kept], self.noise[kept], self.units[kept])


@dataclass(frozen=True)
class Gains:
    """A problem on the ``sensors`` that constrain each other, with its noise learnt, and solved.

    Any mix of the first ``n_null`` eigenvectors fits the readings, so 1 is the fewest there can be.
    """

    problem: Problem
    sensors: Array
    spectrum: Spectrum
    n_null: int

    @classmethod
    def fit(cls, rows: Array, basis: Array) -> Self | None:
        """None if the readings give too few equations, or are far from any such subspace."""
        sizes = np.linalg.norm(basis, axis=1)
        sensors = np.flatnonzero((sizes > 0) & (np.nan_to_num(rows) != 0).any(axis=0))
        problem = Problem(rows, basis, np.full(sizes.size, 0.1), sizes).of_sensors(sensors)
        rounds, n_noisy = 0, 0
        while sensors.size > 1 and n_noisy <= _MOST_NOISY * sizes.size:
            spectrum, counts = problem.solve(), (~np.isnan(problem.rows)).sum(axis=0)
            kept = spectrum.freedom > 1e-6 * counts
            if kept.all():
                spare = spectrum.freedom.sum() - (2 * sensors.size - 1 - problem.axes.shape[1])
                if spare < 0.5:
                    return None
                margin = 1 + _SURE * np.sqrt(2 / min(np.median(spectrum.freedom) * 4, spare))
                n_null = int(np.sum(spectrum.values < max(spectrum.values[0], 1) * margin))
                if rounds == _ROUNDS:
                    return cls(problem, sensors, spectrum, n_null)
                problem, rounds = _learn_noise(problem, spectrum, spare), rounds + 1
                if rounds > 2 and problem.noise.max() > _MOST_NOISE:
                    kept, rounds = problem.noise < problem.noise.max(), 2
                    n_noisy += int(np.sum(~kept))
            problem, sensors = problem.of_sensors(kept), sensors[kept]
        return None

    def largest_group(self) -> Array:
        """The gains of the most sensors that are tied to each other, up to a factor; else NaN."""
        null = self.spectrum.vectors[:, : self.n_null]
        lines = null / np.maximum(np.linalg.norm(null, axis=1, keepdims=True), 1e-300)
        together = np.square(lines @ lines.T) > 1 - _LEAK**2 / 4
        group = together[leader := together.sum(axis=1).argmax()]
        return np.where(group, null @ lines[leader] * self.problem.to_gains, np.nan)

    def estimate(self, known: Array) -> tuple[Array, Array, Array]:
        """Gains that agree with the ``known`` ones, the shifts, and the gains' relative errors.

        An error is infinite if nothing fixes that gain.
        """
        values, vectors, shifts, *_ = self.spectrum
        null, rest = np.split(vectors, [self.n_null], axis=1)
        anchor, target = np.isfinite(known), known / self.problem.to_gains
        spread, is_fixed = extend(null, anchor, 1 / np.abs(target[anchor]))
        solution = spread @ target[anchor]
        level, others = max(values[0], 0), values[self.n_null :]
        wobble = (rest - spread @ rest[anchor]) * np.sqrt(level * others) / (others - level)
        size = np.sqrt(np.average(solution**2, weights=self.spectrum.freedom))
        errors = size * np.linalg.norm(wobble, axis=1) / np.maximum(np.abs(solution), 1e-300)
        return (
            solution * self.problem.to_gains,
            shifts @ solution * self.problem.units,
            np.where(is_fixed, errors, np.inf),
        )

    def misfit(self, gains: Array) -> float:
        """How many times more of the residuals the signal explains than chance would.

        Above 1, the subspace is not quite that of the readings, and more rows do not mend that.
        """
        solution, (m, r) = gains / self.problem.to_gains, self.problem.axes.shape
        moments, products, squares = np.zeros((r, r)), np.zeros((r, m)), 0.0
        for w, residuals, _ in self.problem.fits(solution, self.spectrum):
            moments, products = moments + w.T @ w, products + w.T @ residuals
            squares += np.square(residuals).sum()
        explained = np.sum(products * (np.linalg.pinv(moments, hermitian=True) @ products))
        tests = max(r - (m - 1) / (m - r), 1 / (m - r))
        return float(explained * len(self.problem.rows) / (tests * squares + 1e-300))

    def on(self, rows: Array, basis: Array) -> Self:
        """Solved again for other rows or another basis, with the same noise."""
        problem = replace(self.problem, rows=rows[:, self.sensors], basis=basis[self.sensors])
        return replace(self, problem=problem, spectrum=problem.solve())


def extend(lines: Array, anchor: Array, weights: Array) -> tuple[Array, Array]:
    """The map from values at the ``anchor`` to the best ``lines @ z``, and where that is unique."""
    sizes = np.maximum(np.linalg.norm(lines, axis=1), 1e-300)
    _, values, axes = np.linalg.svd(lines[anchor] / sizes[anchor, None], full_matrices=False)
    axes = axes[values > _LEAK * values.max(initial=0)]
    seen = lines @ axes.T
    spread = seen @ np.linalg.pinv(seen[anchor] * weights[:, None]) * weights
    return spread, np.linalg.norm(lines - seen @ axes, axis=1) <= _LEAK * sizes


def _learn_noise(problem: Problem, spectrum: Spectrum, spare: float) -> Problem:
    """Share the residuals among the sensors by their degrees of freedom (Schall, 1991)."""
    # Sensors in separate groups have separate solutions. Inverse iteration keeps each group's best.
    best, values = spectrum.vectors[:, 0], np.maximum(spectrum.values, 1e-2)
    start = np.where(np.abs(best) > 0.01 * np.abs(best).max(), np.sign(best), 1)
    weights = (spectrum.freedom * start) @ spectrum.vectors * (values[0] / values) ** 2
    solution = spectrum.vectors @ weights
    fits = problem.fits(solution, spectrum)
    squares = sum(np.square(residuals).sum(axis=0) for _, residuals, _ in fits)
    freedom = spectrum.freedom * spare / spectrum.freedom.sum()
    squared_gains = np.maximum(solution**2, 1e-12 * np.max(solution**2))
    common = np.sum(squares) / (freedom @ squared_gains)
    ratios = (squares / squared_gains + _PRIOR_FREEDOM * common) / (freedom + _PRIOR_FREEDOM)
    noise = np.clip(problem.noise * ratios, _LEAST_NOISE, 1)
    # A sensor that is trusted far more than the others would never have to agree with them.
    noise = np.maximum(noise, np.median(noise) / 100)
    units = np.sqrt(squared_gains * noise) * problem.to_gains
    return replace(problem, noise=noise, units=units / np.median(units / problem.units))
