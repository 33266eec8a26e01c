"""The settings of a reduced-rank regression, by cross-validation."""

from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from subspan import progress
from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.solvers.regression.design import compress
from subspan.solvers.regression.folds import make_folds, simplest
from subspan.solvers.regression.reduced_rank.model import Directions, Features, NoiseModel

_SHRINKAGES = list(product((0.0, 0.5, 1.0), (0.0, 1.0, -1.0)))
_MOST_REWEIGHTINGS = 12
_PATIENCE = 2
_WORTHWHILE = 5e-4  # The share of the error that one more reweighting must remove.


class Request(NamedTuple):
    """What the user fixed, and the noise models to choose from. None is left to be chosen."""

    rank: int | None
    alpha: float | None
    noises: list[NoiseModel]
    intercept: bool


class Setting(NamedTuple):
    """``shrinkage`` holds the arguments of ``Directions.penalties``."""

    rank: int
    noise: NoiseModel
    relevance: Array
    shrinkage: tuple[float, float] = _SHRINKAGES[0]


def select(
    X: Array, Y: Array, seen: Array, request: Request, rng: np.random.Generator, threads: Threads
) -> Setting:
    """The setting with the least squared error on the held-out cells that are ``seen``.

    The features' relevance is the mean of what the folds learnt, which is steadier than one fit's.
    """
    most = min(*X.shape, Y.shape[1])
    ranks = _ranks(most) if request.rank is None else [request.rank]
    shrinkages = _SHRINKAGES if request.alpha is None else _SHRINKAGES[:1]
    setting = Setting(ranks[-1], request.noises[0], np.ones(X.shape[1]))
    if len(X) < 4 or len(ranks) * len(shrinkages) * len(request.noises) == 1:
        return setting

    folds = [_Fold(X, Y, seen, *rows, request) for rows in make_folds(len(X), rng)]
    least, idle, relevances, tables = np.inf, 0, [], list[list[Array]]()
    while len(tables) <= _MOST_REWEIGHTINGS * (request.alpha is None) and idle < _PATIENCE:
        progress.report("validating", len(tables))
        relevances.append(np.mean([fold.relevance for fold in folds], axis=0))
        tables.append(threads.run([partial(fold.advance, shrinkages, ranks) for fold in folds]))
        error = np.sum(tables[-1], axis=0).min()
        least, idle = (error, 0) if error < (1 - _WORTHWHILE) * least else (least, idle + 1)

    by_fold = np.swapaxes(tables, 0, 1) + np.finfo(float).tiny
    errors = by_fold.sum(axis=0)
    step, best, noise, shrinkage = np.unravel_index(errors.argmin(), errors.shape)
    rank = simplest(by_fold[:, step, : best + 1, noise, shrinkage])
    # Many settings are nearly tied, so they are averaged: each by its likelihood, less the number
    # of standard errors by which it trails the best.
    rivals = by_fold[:, :, rank, noise]
    excess = rivals - rivals[:, step, shrinkage, None, None]
    doubts = excess.std(axis=0, ddof=1) / np.sqrt(len(folds)) + 1e-9 * rivals.mean(axis=0)
    weights = softmax(-len(X) * np.log(errors[:, rank, noise]) - excess.mean(axis=0) / doubts)
    individuality, log_multiple = weights.sum(axis=0) @ np.array(shrinkages)
    relevance = np.exp(weights.sum(axis=1) @ np.log(relevances))
    relevance /= relevance.mean()
    return Setting(ranks[rank], request.noises[noise], relevance, (individuality, log_multiple))


def _ranks(most: int) -> list[int]:
    """Every rank up to 20, and then steps of a tenth."""
    ranks = [0]
    while ranks[-1] < most:
        ranks.append(min(ranks[-1] + max(ranks[-1] // 10, 1), most))
    return ranks


class _Fold:
    """Training and test rows, and the relevance that the training rows have shown so far."""

    def __init__(
        self, X: Array, Y: Array, seen: Array, train: Array, test: Array, request: Request
    ) -> None:
        self.request, self.df = request, train.size - request.intercept
        self.relevance = np.ones(X.shape[1])
        sides = [side[train] for side in (X, Y)]
        means = [side.mean(axis=0) * request.intercept for side in sides]
        self.train = compress(sides[0] - means[0], sides[1] - means[1])
        self.test, self.seen = (X[test] - means[0], Y[test] - means[1]), seen[test]
        if self.seen.all():
            self.test, self.seen = compress(*self.test), np.ones(1)

    def advance(self, shrinkages: list[tuple[float, float]], ranks: list[int]) -> Array:
        """The errors by rank, noise model and shrinkage. The relevance then takes a step."""
        request, (X, Y) = self.request, self.train
        features = Features(X, self.df, self.relevance, request.alpha is not None)
        scores = self.test[0] * np.sqrt(self.relevance) @ features.right
        errors = np.empty((len(ranks), len(request.noises), len(shrinkages)))
        for k, noise in enumerate(request.noises):
            found = Directions.find(features, Y, noise, request.alpha)
            loadings = found.noise.colour(found.axes.T[: ranks[-1]])
            kept = found.first(ranks[-1])
            fits = np.array([scores @ kept.coordinates(kept.penalties(*s)) for s in shrinkages])
            residuals = np.tile(self.test[1], (len(shrinkages), 1, 1))
            for i, (start, stop) in enumerate(pairwise([0, *ranks])):
                residuals -= fits[..., start:stop] @ loadings[start:stop]
                residuals *= self.seen
                errors[i, k] = np.einsum("sij,sij->s", residuals, residuals)
            if k == 0:
                self.relevance = found.next_relevance()
        return errors
