"""Sets of simple weight vectors: the nearest member, and the directions that stay in the set."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from subspan._typing import Array


class Structure(Protocol):
    def project(self, weights: Array) -> Array:
        """The nearest member of the set."""

    def tangent(self, weights: Array) -> Any:
        """A matrix whose columns span the set's tangent space at the nearest member."""


@dataclass(frozen=True)
class FewGroups:
    """At most ``count`` groups are not zero. ``labels`` numbers each weight's group from 0."""

    labels: Array
    count: int

    def _support(self, weights: Array) -> Array:
        order = np.argsort(-np.bincount(self.labels, np.square(weights)), kind="stable")
        return np.isin(self.labels, order[: self.count])

    def project(self, weights: Array) -> Array:
        return np.where(self._support(weights), weights, 0)

    def tangent(self, weights: Array) -> Any:
        return sparse.eye_array(weights.size, format="csc")[:, self._support(weights)]


@dataclass(frozen=True)
class LowRank:
    """Read row by row as a matrix of ``shape``, the weights have at most this ``rank``."""

    shape: tuple[int, int]
    rank: int

    def project(self, weights: Array) -> Array:
        left, values, right = np.linalg.svd(weights.reshape(self.shape), full_matrices=False)
        return np.ravel(left[:, : self.rank] * values[: self.rank] @ right[: self.rank])

    def tangent(self, weights: Array) -> Array:
        left, _, right = np.linalg.svd(weights.reshape(self.shape))
        within, across = np.hsplit(left, [self.rank])
        return np.hstack([np.kron(within, right.T), np.kron(across, right[: self.rank].T)])
