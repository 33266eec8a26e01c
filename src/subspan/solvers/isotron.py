"""The Lipschitz Isotron on centred features, with its constant and its length cross-validated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from subspan._typing import Array
from subspan.solvers.isotonic import extended, isotonic_link, slope
from subspan.solvers.structures import Structure

Function = Callable[[Array], Array]

_STEPS = 0.5 ** np.arange(20)
_SMALL_LOSS = 0.01  # Progress is measured against at least this share of the variance of y.
_FOLDS = 5
_ENOUGH_HELD = 2000  # Further folds are skipped once this many samples have been held out.


@dataclass(frozen=True)
class SingleIndex:
    """``link(X @ weights + intercept)``."""

    weights: Array
    intercept: float
    link: Function

    def index(self, X: Array) -> Array:
        return np.asarray(X @ self.weights + self.intercept)

    def residuals(self, X: Array, y: Array) -> Array:
        return np.asarray(y - self.link(self.index(X)))


class Isotron:
    """Iterations on one sample. ``link`` is a known function, or a bound on a learnt one's slope.

    The gradient is whitened by ``(X'X + ridge)^-1``, with the ridge that generalised
    cross-validation picks for a linear fit, so correlated features do not slow it down.
    """

    def __init__(self, X: Array, y: Array, structure: Structure | None, tol: float) -> None:
        self.means = X.mean(axis=0)
        self.X, self.y, self.structure, self.tol = X - self.means, y, structure, tol
        self._left, values, self._right = _thin_svd(self.X)
        ridge = _best_ridge(self._left, values, y - y.mean())
        self._gains = values / (values**2 + ridge)
        # Whitening recovers this share of each weight: little, if features outnumber samples.
        self._resolution = float(self._gains @ values) / X.shape[1] or 1

    def run(self, link: Function | float) -> Iterator[SingleIndex]:
        """Iterates from zero weights on, until no step lowers the loss by the share ``tol``."""
        model, residuals = self._complete(np.zeros(self.X.shape[1]), 0, link)
        small = _SMALL_LOSS * self.y.size * self.y.var()
        while True:
            yield replace(model, intercept=model.intercept - self.means @ model.weights)
            index, error = model.index(self.X), _norm(residuals) ** 2
            rate = _typical_slope(model.link, index)
            wanted = residuals / rate
            for step in _STEPS:
                weights = self._move(model.weights, step * wanted)
                new, left = self._complete(weights, model.intercept + step * wanted.mean(), link)
                gain = error - _norm(left) ** 2
                if callable(link) and np.isfinite(gain):
                    # A fixed link has a convex calibrated loss: integrate its gradient on the way.
                    gain = rate * (residuals + left) @ (new.index(self.X) - index)
                if gain > self.tol * max(error, small):
                    break
            else:
                return
            model, residuals = new, left

    def _move(self, weights: Array, change: Array) -> Array:
        """Weights whose index differs by about ``change`` from that of the given ones."""
        direction = (change @ self._left * self._gains) @ self._right
        if self.structure is None:
            return np.asarray(weights + direction)
        basis = self.structure.tangent(weights + direction / self._resolution)
        within = np.linalg.lstsq(self.X @ basis, self.X @ weights + change)[0]
        return self.structure.project(basis @ within)

    def _complete(
        self, weights: Array, intercept: float, link: Function | float
    ) -> tuple[SingleIndex, Array]:
        """The model with these weights, and its residuals. A learnt link gets a unit index."""
        if not callable(link):
            index = self.X @ weights
            spread = index.std() or 1
            weights, intercept = weights / spread, 0
            link = extended(isotonic_link(index / spread, self.y, link))
        model = SingleIndex(weights, intercept, link)
        with np.errstate(all="ignore"):  # A step that overflows a known link is simply refused.
            return model, model.residuals(self.X, self.y)


def cross_validate(
    X: Array,
    y: Array,
    links: Sequence[Function | float],
    structure: Structure | None,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
) -> tuple[Function | float, int]:
    """The best of ever freer ``links``, and the number of steps that suits it."""
    folds, trials = rng.permutation(len(y)) % _FOLDS, []
    for fold in range(min(_FOLDS, len(y), -(-_ENOUGH_HELD * _FOLDS // len(y)))):
        held = folds == fold
        trials.append((Isotron(X[~held], y[~held], structure, tol), X[held], y[held]))

    best, least = (links[0], 0), np.inf
    for link in links:
        errors = np.zeros(max_iter + 1)
        for isotron, *held_out in trials:
            run = islice(isotron.run(link), max_iter + 1)
            curve = [_norm(model.residuals(*held_out)) ** 2 for model in run]
            errors += np.pad(curve, (0, errors.size - len(curve)), "edge")
        if errors.min() >= least:
            break
        # Of equally good lengths take the longest: where the folds converged, so should the fit.
        best, least = (link, max_iter - int(errors[::-1].argmin())), errors.min()
    return best


def _thin_svd(X: Array) -> tuple[Array, Array, Array]:
    """A wide matrix goes through its Gram matrix, which resolves all that the least ridge keeps."""
    if X.shape[1] <= 2 * X.shape[0]:
        return np.linalg.svd(X, full_matrices=False)
    squares, left = (part[..., ::-1].copy() for part in np.linalg.eigh(X @ X.T))
    values = np.sqrt(np.where(squares > 1e-14 * squares[0], squares, 0))
    return left, values, (left / np.where(values > 0, values, np.inf)).T @ X


def _best_ridge(left: Array, values: Array, y: Array) -> float:
    """By generalised cross-validation, from the singular vectors and values of centred features."""
    ridges = (values[0] ** 2 or 1) * np.logspace(-12, 1, 53)
    kept, scores = values**2 / (values**2 + ridges[:, None]), y @ left
    misfits = _norm(y - left @ scores) ** 2 + np.square((1 - kept) * scores).sum(axis=1)
    spare = np.maximum(y.size - 1 - kept.sum(axis=1), 0)
    return float(ridges[np.argmax(spare**2 / (misfits + np.finfo(float).eps * (y @ y or 1)))])


def _typical_slope(link: Function, index: Array) -> float:
    mean = float(slope(link, index, 0.1 * index.std() or 1).mean())
    return mean if mean > 0 else 1


def _norm(vector: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.linalg.norm(vector))
