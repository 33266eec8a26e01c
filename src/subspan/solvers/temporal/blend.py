"""What held-out gaps teach: a local correction of the estimates, and the size of their errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subspan._typing import Array
from subspan.solvers.temporal.evidence import Evidence

_FOLDS = 5
_PENALTIES = np.geomspace(300, 3e6, 9)
_LARGEST_GUESS = 8.0  # In standard deviations.
_LARGEST_ERROR = 20.0
_SPREAD_PENALTY = 10.0


@dataclass(frozen=True)
class Spread:
    """The mean absolute error, log-linear in the signs.

    All but the first sign, itself a rough log error, are held to the range that was seen.
    """

    weights: Array
    ranges: Array

    @classmethod
    def fit(cls, signs: Array, errors: Array) -> Self:
        """By Fisher scoring for Laplace errors, shrunk toward the first sign alone."""
        ranges = np.array([signs.min(axis=1), signs.max(axis=1)])
        ranges[:, 0] = -np.inf, np.inf
        design = np.vstack([signs, np.ones(errors.size)])
        prior = np.eye(len(design))[0]
        prior[-1] = np.log(np.mean(np.abs(errors) * np.exp(-signs[0])) + 1e-9)
        penalty = np.diag(np.append(np.full(len(signs), _SPREAD_PENALTY), 1e-3))
        inverse, weights = np.linalg.inv(design @ design.T + penalty), prior.copy()
        for _ in range(12):
            ratios = np.minimum(np.abs(errors) * np.exp(-weights @ design), _LARGEST_ERROR)
            weights += 0.7 * inverse @ (design @ (ratios - 1) - penalty @ (weights - prior))
        return cls(weights, ranges)

    def __call__(self, signs: Array) -> Array:
        held = np.clip(signs, *self.ranges[..., None])
        return np.asarray(np.exp(self.weights[:-1] @ held + self.weights[-1]))


@dataclass(frozen=True)
class Blend:
    """Adds up the guesses, with weights that are linear in the squashed signs.

    The Gaussian model weighs the same evidence alike at all times. This lets a gap lean on its own
    series while that is calm, say, and on whichever friend has lately kept closest to it.
    """

    spread: Spread
    centres: Array
    widths: Array
    weights: Array

    @classmethod
    def fit(
        cls, evidence: Evidence, errors: Array, nodes: Array, lean: float
    ) -> tuple[Self, Array]:
        """Ridge regression, validated on stretches of time; and its out-of-fold corrections.

        It is shrunk toward going a share ``lean`` of the way to the first guess, a straight line.
        """
        spread, signs = Spread.fit(evidence.signs, errors), evidence.signs
        centres, widths = signs.mean(axis=1), 2 * signs.std(axis=1) + 0.01
        guesses, gates, sizes = _terms(evidence, spread, centres, widths)
        usual = lean * guesses[0]
        norms = np.sqrt(np.square(guesses).mean(axis=1, keepdims=True)) + 0.01
        guesses /= norms
        targets = np.clip(errors / sizes - usual, -_LARGEST_ERROR, _LARGEST_ERROR).astype(
            np.float32
        )

        folds = nodes * 2 * _FOLDS // (nodes.max() + 1) % _FOLDS
        members = [np.flatnonzero(folds == fold) for fold in range(_FOLDS)]
        grams, pulls = [], []
        for at in members:
            design = (guesses[:, None, at] * gates[:, at]).reshape(len(guesses) * len(gates), -1)
            grams.append((design @ design.T).astype(float))
            pulls.append((design @ targets[at]).astype(float))
        gram, pull = np.sum(grams, axis=0), np.sum(pulls, axis=0)
        paths = [_ridge_path(gram - g, pull - p) for g, p in zip(grams, pulls, strict=True)]
        losses = [np.vecdot(w, w @ g - 2 * p) for w, g, p in zip(paths, grams, pulls, strict=True)]
        best = np.sum(losses, axis=0).argmin()

        corrections = np.empty(errors.size)
        for at, path in zip(members, paths, strict=True):
            weights = path[best].reshape(len(guesses), -1)
            corrections[at] = sizes[at] * (weights @ gates[:, at] * guesses[:, at]).sum(axis=0)
        weights = _ridge_path(gram, pull)[best].reshape(len(guesses), -1) / norms
        weights[0, -1] += lean
        return cls(spread, centres, widths, weights), corrections + sizes * usual

    def __call__(self, evidence: Evidence) -> tuple[Array, Array]:
        """The corrections, and the mean absolute errors to expect."""
        guesses, gates, sizes = _terms(evidence, self.spread, self.centres, self.widths)
        return sizes * (self.weights @ gates * guesses).sum(axis=0), sizes


def _terms(
    evidence: Evidence, spread: Spread, centres: Array, widths: Array
) -> tuple[Array, Array, Array]:
    sizes = spread(evidence.signs)
    guesses = np.clip(evidence.guesses / sizes.astype(np.float32), -_LARGEST_GUESS, _LARGEST_GUESS)
    gates = np.tanh((evidence.signs - centres[:, None]) / widths[:, None])
    return guesses, np.vstack([gates, np.ones_like(gates[:1])]), sizes


def _ridge_path(gram: Array, pull: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(pull @ vectors / (values + _PENALTIES[:, None]) @ vectors.T)
