"""Least squares over a matrix with a penalty on its singular values, and the penalty's choice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from subspan import progress
from subspan._typing import Array
from subspan.linalg.factored import Factored
from subspan.linalg.threads import Threads
from subspan.linalg.thresholding import WarmSVD
from subspan.losses import SquaredLoss
from subspan.penalties import L1, AtMost, Lp, Spectral
from subspan.solvers.iteration import Result, Stop
from subspan.solvers.proximal import proximal_gradient
from subspan.solvers.regression.folds import simplest

_LEVELS = 0.7 ** np.arange(33)  # Thresholds, relative to the largest singular value.
_ROUGH = Stop(1e-3, 300)
_EXACT = 1e-7  # Residuals this small, beside the responses, count as none.
_PATIENCE = 2
_WORTHWHILE = 1e-4  # The share of the error that one more setting must remove.
_LARGE = 200  # From this length of the shorter side, only the leading singular vectors are found.


@dataclass(frozen=True)
class _Power(Lp):
    """``alpha * sum |x|^p`` for ``1 < p <= 2``, which is smooth and convex."""

    def __post_init__(self) -> None:
        pass

    def shrink(self, sizes: Array, step: float) -> Array:
        """Solves ``x + t x^(p - 1) = size`` by Newton's method on ``log x``, from above."""
        t, power = step * self.alpha * self.p, self.p - 1
        targets = np.log(np.maximum(sizes, np.finfo(float).tiny))
        logs = np.minimum(targets, (targets - np.log(t)) / power)
        for _ in range(50):
            totals = np.logaddexp(logs, np.log(t) + power * logs)
            if (totals - targets).max(initial=0) < 1e-13:
                break
            logs -= (totals - targets) / (power + (1 - power) * np.exp(logs - totals))
        return np.asarray(np.exp(logs) * (sizes > 0))


class Scale(NamedTuple):
    """The best multiple of the gradient's leading singular pair, and the loss's curvature there."""

    size: float
    curvature: float
    shape: tuple[int, int]

    @classmethod
    def of(cls, loss: SquaredLoss) -> "Scale":
        descent = loss.descent(loss.targets)
        left, values, right = np.linalg.svd(descent, full_matrices=False)
        curvature = 2 * loss.value(loss.map(np.outer(left[:, 0], right[0])))
        if not values[0] * curvature:  # Then zero is the answer, at any scale.
            return cls(1.0, 1.0, descent.shape)
        return cls(float(values[0] / curvature), curvature, descent.shape)

    def solve(
        self,
        loss: SquaredLoss,
        penalty: L1 | Lp | AtMost,
        start: Factored | None,
        stop: Stop | None,
    ) -> Result[Factored]:
        """With no ``stop``, go on only until the error left is small beside the residuals."""
        spectral = Spectral(penalty)
        if min(self.shape) >= _LARGE:
            spectral = Spectral(penalty, WarmSVD(np.random.default_rng(0)))
        descend = partial(proximal_gradient, loss, spectral, step=1 / self.curvature, growth=1.1)
        result = descend(Factored.zeros(self.shape) if start is None else start, stop or _ROUGH)
        while stop is None and result.converged and not penalty.is_norm:
            misfit = np.sqrt(result.objective / (loss.value(loss.targets) or 1))
            if result.residual <= (tol := max(misfit, _EXACT) / 100):
                break
            result = descend(result.solution, Stop(tol / 10, _ROUGH.max_iter))
        return result


Fit = tuple[Result[Factored], Factored]  # And where the next setting should start.


class Ranks(NamedTuple):
    """A bound on the rank, kept by projection (Jain, Meka and Dhillon, 2010)."""

    scale: Scale

    def settings(self) -> list[float]:
        """The candidates, the simplest model first."""
        return list(range(min(self.scale.shape) + 1))

    def approach(self, rank: float) -> list[float]:
        """Simpler settings to pass through. Adding a rank at a time avoids poor local optima."""
        return list(range(1, int(rank), 1 + int(rank) // 10))

    def solve(
        self, loss: SquaredLoss, rank: float, start: Factored | None, stop: Stop | None
    ) -> Fit:
        result = self.scale.solve(loss, AtMost(int(rank)), start, stop)
        return result, result.solution

    def choose(self, ranks: list[float], errors: Array) -> tuple[float, float]:
        """From errors by fold, the lowest rank that is not clearly beaten, and its error."""
        best = simplest(errors)
        return ranks[best], float(errors[:, best].sum())


class Schatten(NamedTuple):
    """``alpha`` times the sum of the singular values to the power ``p``, for ``0 < p <= 2``."""

    scale: Scale
    p: float

    def settings(self) -> list[float]:
        p, (size, curvature, _) = self.p, self.scale
        if p < 1:
            return list(curvature * (size * _LEVELS / self._threshold()) ** (2 - p))
        # A smooth penalty never gives zero, so its path starts higher.
        return list(curvature * size ** (2 - p) * _LEVELS**p * 100 ** (p - 1))

    def approach(self, alpha: float) -> list[float]:
        return [each for each in self.settings()[6::4] if each > 2 * alpha]

    def solve(
        self, loss: SquaredLoss, alpha: float, start: Factored | None, stop: Stop | None
    ) -> Fit:
        p, scale = self.p, self.scale
        if p >= 1:
            result = scale.solve(loss, L1(alpha) if p == 1 else _Power(alpha, p), start, stop)
            return result, result.solution
        # Start from the nuclear norm that cuts off the same singular values.
        cut = self._threshold() * (alpha / scale.curvature) ** (1 / (2 - p))
        start = scale.solve(loss, L1(scale.curvature * cut), start, None).solution
        return scale.solve(loss, Lp(alpha, p), start, stop), start

    def choose(self, alphas: list[float], errors: Array) -> tuple[float, float]:
        """The penalty with the least error, between the candidates, and fit for all the samples.

        The noise that it must cut off falls as the root of their number, and a ridge as the number.
        """
        totals = errors.sum(axis=0)
        best = int(totals.argmin())
        alpha = alphas[best]
        if 0 < best < totals.size - 1:
            before, after = totals[[best - 1, best + 1]] - totals[best]
            alpha *= (alphas[1] / alphas[0]) ** ((before - after) / (before + after) / 2)
        if best:
            alpha *= (1 - 1 / len(errors)) ** ((1 + abs(1 - self.p)) / 2)
        return float(alpha), float(totals[best])

    def _threshold(self) -> float:
        """Below this, the proximal map of ``|x|^p`` is zero."""
        return float((2 - self.p) * (2 - 2 * self.p) ** ((self.p - 1) / (2 - self.p)))


Family = Ranks | Schatten


class Fold(NamedTuple):
    """The loss on the training rows, and a solution's squared error on the others.

    ``spread`` is the sum of squares of those others' responses, before any fit.
    """

    loss: SquaredLoss
    error: Callable[[Array], float]
    spread: float


def cross_validate(
    family: Family, folds: Sequence[Fold], threads: Threads, given: float | None = None
) -> tuple[float, float]:
    """The best setting, unless one is ``given``, and its error."""
    settings = family.settings() if given is None else [given]

    def errors(fold: Fold) -> Iterator[float]:
        start = None
        for setting in settings:
            result, start = family.solve(fold.loss, setting, start, None)
            yield fold.error(result.solution.toarray())

    runs, table = [errors(fold) for fold in folds], list[list[float]]()
    least, idle = np.inf, 0
    for done in range(len(settings)):
        progress.report("validating", done)
        table.append(threads.run([partial(next, run) for run in runs]))
        first, total = sum(table[0]), sum(table[-1])
        has_begun = abs(total - first) > _WORTHWHILE * total
        idle = idle + 1 if has_begun and total >= (1 - _WORTHWHILE) * least else 0
        least = min(least, total)
        if idle == _PATIENCE or total <= (10 * _EXACT) ** 2 * sum(f.spread for f in folds):
            break
    return family.choose(settings, np.transpose(table))


def fit_at(
    family: Family, loss: SquaredLoss, setting: float, stop: Stop | None
) -> Result[Factored]:
    """The fit at one setting, reached by way of a few simpler ones."""
    start = None
    for simpler in family.approach(setting):
        start = family.solve(loss, simpler, start, None)[1]
    return family.solve(loss, setting, start, stop)[0]
