"""Two ways to tell which rows share a subspace. Each gives graphs of neighbours."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.svd import orthonormal, partial_svd
from subspan.solvers.union.graphs import Neighbours
from subspan.solvers.union.mixture import Settings, assign, members
from subspan.solvers.union.rows import CompleteRows, Rows
from subspan.solvers.union.subspace import Subspace

MOST_NEIGHBOURS = 60
_MOST_DIRECTIONS = 600
_RUNS, _ROUNDS = 50, 3


class SelfExpression(NamedTuple):
    """Each row as a ridge regression on all rows (Lu and others, 2012).

    With ``X = U diag(s) V'``, the coefficients are ``U diag(s^2 / (s^2 + penalty)) U'``: inner
    products of the rows of ``U`` after shrinking, so they are never formed whole. A large penalty
    gives the angles between the rows themselves, and a small one the shape interaction matrix.
    """

    vectors: Array
    squares: Array

    @classmethod
    def of(cls, rows: Rows, whole: Subspace, rng: np.random.Generator) -> Self:
        """Gaps are filled from ``whole``, one subspace for all rows."""
        rank = min(*rows.shape, _MOST_DIRECTIONS)
        vectors, values, _ = partial_svd(rows.filled(whole), rank, rng, 1)
        kept = values > 1e-6 * values[0]
        return cls(vectors[:, kept], values[kept] ** 2)

    def penalties(self, most: int = 8) -> Array:
        """About one for each factor of ten that the squared singular values span."""
        high, low = self.squares[0], self.squares[int(0.9 * (self.squares.size - 1))]
        return np.geomspace(3 * high, low / 3, min(int(np.log10(high / low)) + 2, most))

    def neighbours(self, penalty: float) -> Neighbours:
        shrinkage = np.sqrt(self.squares / (self.squares + penalty))
        return Neighbours.of(self.vectors * shrinkage, MOST_NEIGHBOURS)


def narrowed(rows: Rows, settings: Settings) -> Rows:
    """Complete rows of very many columns, on their leading directions alone."""
    needed = max(_MOST_DIRECTIONS, 2 * (settings.rules.dimension or 0))
    if not isinstance(rows, CompleteRows) or min(rows.shape) <= needed:
        return rows
    vectors, values, _ = partial_svd(rows.table, needed, settings.rng, 1)
    return CompleteRows(vectors * values)


def k_subspaces(rows: Rows, n_clusters: int, dimension: int, settings: Settings) -> Array:
    """Labels after a few rounds of plain K-subspaces from random bases."""
    m, rng, even = rows.shape[1], settings.rng, np.ones(n_clusters)

    rules = settings.rules._replace(dimension=dimension)

    def drawn() -> Subspace:
        basis = orthonormal(rng.standard_normal((m, dimension)))
        return Subspace(basis, np.full(dimension, float(m)))

    def fitted(group: Array, near: Subspace) -> Subspace:
        return rows.take(group).fit(np.ones(group.size), near, rules, rng).subspace

    subspaces = [drawn() for _ in range(n_clusters)]
    labels = assign(rows, subspaces, even, settings.threads)
    for _ in range(_ROUNDS):
        pairs = zip(members(labels), subspaces, strict=False)
        subspaces = [fitted(group, near) for group, near in pairs if group.size > dimension]
        subspaces += [drawn() for _ in range(n_clusters - len(subspaces))]
        labels = assign(rows, subspaces, even, settings.threads)
    return labels


def ensemble(rows: Rows, n_clusters: int, dimension: int, settings: Settings) -> Neighbours:
    """By the share of many short runs that join two rows (Lipor, Hong, Tan and Balzano, 2021)."""
    run = partial(k_subspaces, rows, n_clusters, dimension)
    found = settings.threads.run([partial(run, settings.forked()) for _ in range(_RUNS)])
    one_hot = np.eye(n_clusters, dtype=np.float32)
    return Neighbours.of(np.hstack([one_hot[labels] for labels in found]), MOST_NEIGHBOURS)
