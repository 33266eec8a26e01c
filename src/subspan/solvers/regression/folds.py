"""Folds over samples, for the estimators that choose their own settings."""

import numpy as np

from subspan._typing import Array

Folds = list[tuple[Array, Array]]

N_FOLDS = 5
_NEGLIGIBLE = 2e-3


def make_folds(n: int, rng: np.random.Generator, groups: Array | None = None) -> Folds:
    """Training and test rows of each fold. Every one of the ``groups`` is dealt out evenly."""
    order = rng.permutation(n)
    if groups is not None:
        order = order[np.argsort(groups[order], kind="stable")]
    fold = np.empty(n, int)
    fold[order] = np.arange(n) % N_FOLDS
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(n, N_FOLDS))]


def simplest(errors: Array) -> int:
    """The first column of errors by fold that the best does not clearly beat.

    That takes a standard error of their difference, and a share of the error that could matter.
    """
    best = errors[:, [errors.sum(axis=0).argmin()]]
    doubts = (errors - best).std(axis=0, ddof=1) / np.sqrt(len(errors))
    margins = np.maximum(doubts, _NEGLIGIBLE * best.mean()) + 1e-12 * errors.max()
    return int(np.argmax((errors - best).mean(axis=0) <= margins))
