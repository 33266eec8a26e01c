"""Sparse graphs of neighbours, and their spectral partitions."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from subspan._typing import Array
from subspan.linalg.blocks import blocks
from subspan.solvers.union.laplacian import lowest_eigenpairs
from subspan.solvers.union.mixture import with_every_label

_COSINES = 400_000  # Held at once.
_FOLD = 8
_LLOYD_ROUNDS = 30
_RESOLUTION = 1e-3  # Cuts below this are all as good as none.
WEAK_LINK = 0.005  # Eigenvalues below this all mark a cluster.


class Neighbours(NamedTuple):
    """For each row, the most similar other rows and the similarities, largest first."""

    positions: Array
    similarities: Array

    @classmethod
    def of(cls, points: Array, count: int) -> Self:
        """By the absolute cosine between points, found for a block of them at a time."""
        n, count = len(points), min(count, len(points) - 1)
        padded = np.zeros((-(-n // _FOLD) * _FOLD, points.shape[1]), np.float32)
        padded[:n] = unit_rows(points)
        positions, similarities = np.empty((n, count), np.int32), np.empty((n, count))
        for block in blocks(n, max(_COSINES // n, 128)):
            cosines = padded[block] @ padded.T
            np.abs(cosines, out=cosines)
            cosines[:, n:] = -1
            np.fill_diagonal(cosines[:, block], -1)
            positions[block], similarities[block] = _largest(cosines, count)
        return cls(positions, similarities)

    def graph(self, count: int, power: float) -> csr_array:
        """Each row shares one unit of weight among its neighbours, by a power of the cosine."""
        weights = (self.similarities[:, :count] + 1e-6) ** power
        weights /= weights.sum(axis=1, keepdims=True)
        starts = np.arange(0, weights.size + 1, weights.shape[1], dtype=np.int32)
        shape = len(weights), len(weights)
        graph = csr_array((weights.ravel(), self.positions[:, :count].flatten(), starts), shape)
        return graph + graph.T


class Partition(NamedTuple):
    """Clusters of a graph. ``clarity`` is high if they are easy to cut apart and hard to split."""

    labels: Array
    clarity: float
    graph: csr_array


class Spectrum(NamedTuple):
    """The lowest eigenpairs of a graph's normalised Laplacian."""

    graph: csr_array
    values: Array
    vectors: Array

    @classmethod
    def of(cls, graph: csr_array, most_clusters: int, rng: np.random.Generator) -> Self:
        values, vectors = lowest_eigenpairs(graph, min(most_clusters + 1, graph.shape[0]), rng)
        return cls(graph, np.maximum(values, 0), vectors)

    def rises(self) -> Array:
        """For 2 clusters, 3 and so on, the log of the next eigenvalue over the last of theirs."""
        return np.diff(np.log(self.values + WEAK_LINK))[1:]

    def partition(self, n_clusters: int) -> Partition:
        """By k-means on the directions of the rows (Ng, Jordan and Weiss, 2002)."""
        labels = _k_means(unit_rows(self.vectors[:, :n_clusters]))
        gap = np.ptp(self.values[n_clusters - 1 : n_clusters + 1])
        return Partition(labels, float(gap / (cut(self.graph, labels) + _RESOLUTION)), self.graph)


def _largest(values: Array, count: int) -> tuple[Array, Array]:
    """The positions and sizes of each row's largest values, largest first.

    A long row is first folded into groups, for only those with the largest maxima can hold any.
    """
    (height, width), n_groups = values.shape, values.shape[1] // _FOLD
    starts, flat = np.arange(height)[:, None] * width, values.ravel()
    if n_groups > 2 * count:
        maxima = values.reshape(height, _FOLD, n_groups).max(axis=1)
        groups = maxima.argpartition(-count, axis=1)[:, None, -count:] + starts[:, None]
        at = (groups + np.arange(0, width, n_groups)[:, None]).reshape(height, -1)
        at = np.take_along_axis(at, flat[at].argpartition(-count, axis=1)[:, -count:], axis=1)
    else:
        at = values.argpartition(-count, axis=1)[:, -count:] + starts
    at = np.take_along_axis(at, flat[at].argsort(axis=1)[:, ::-1], axis=1)
    return at - starts, flat[at]


def _k_means(points: Array) -> Array:
    """A cluster for each coordinate, by Lloyd's steps from the most nearly orthogonal points."""
    count, labels = points.shape[1], np.empty(0, np.intp)
    centres = points[qr(points.T, mode="r", pivoting=True, check_finite=False)[1][:count]]
    for _ in range(_LLOYD_ROUNDS):
        before, labels = labels, (points @ centres.T - np.vecdot(centres, centres) / 2).argmax(1)
        labels = with_every_label(labels, count)
        if np.array_equal(labels, before):
            break
        centres = np.eye(count)[labels].T @ points / np.bincount(labels)[:, None]
    return labels


def cut(graph: csr_array, labels: Array) -> float:
    """The share of a cluster's edge weight that leaves it, averaged over the clusters."""
    sources = labels.repeat(np.diff(graph.indptr))
    crossing = np.bincount(sources, graph.data * (sources != labels[graph.indices]))
    return float(np.mean(crossing / np.bincount(sources, graph.data)))


def modularity(graph: csr_array, labels: Array) -> float:
    """The share of the edge weight within clusters, less what chance gives (Newman, 2006)."""
    sources, weights = labels.repeat(np.diff(graph.indptr)), graph.data / graph.data.sum()
    within = weights[sources == labels[graph.indices]].sum()
    return float(within - np.square(np.bincount(sources, weights)).sum())


def unit_rows(points: Array) -> Array:
    return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-300))
