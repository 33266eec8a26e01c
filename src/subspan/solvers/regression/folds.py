"""Folds over samples, for the estimators that choose their own settings."""

import numpy as np

from subspan._typing import Array

N_FOLDS = 5


def make_folds(
    n: int, rng: np.random.Generator, groups: Array | None = None
) -> list[tuple[Array, Array]]:
    """Training and test rows of each fold. Every one of the ``groups`` is dealt out evenly."""
    order = rng.permutation(n)
    if groups is not None:
        order = order[np.argsort(groups[order], kind="stable")]
    fold = np.empty(n, int)
    fold[order] = np.arange(n) % N_FOLDS
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(n, N_FOLDS))]


def simplest(errors: Array) -> int:
    """The first column of errors by fold that the best does not beat by a standard error."""
    excess = errors - errors[:, [errors.sum(axis=0).argmin()]]
    doubt = excess.std(axis=0, ddof=1) / np.sqrt(len(errors))
    return int(np.argmax(excess.mean(axis=0) <= doubt + 1e-12 * errors.max()))
