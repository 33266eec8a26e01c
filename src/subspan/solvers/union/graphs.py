"""Sparse graphs of neighbours, and their spectral partitions."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.cluster import k_means
from sklearn.manifold import spectral_embedding

from subspan._kernels.select import largest_per_row
from subspan._typing import Array
from subspan.solvers.union.mixture import with_every_label
from subspan.solvers.union.rows import blocks

_FACTORED_ROWS = 600  # ARPACK factors the Laplacian, which fills in: 3 s at 3,000 rows.
_RESOLUTION = 1e-3  # Cuts below this are all as good as none.
WEAK_LINK = 0.005  # Eigenvalues below this all mark a cluster.


class Neighbours(NamedTuple):
    """For each row, the most similar other rows and the similarities, largest first."""

    positions: Array
    similarities: Array

    @classmethod
    def of(cls, points: Array, count: int) -> Self:
        """By the absolute cosine between points, found for a block of them at a time."""
        points, count = unit_rows(points).astype(np.float32), min(count, len(points) - 1)
        positions = np.empty((len(points), count), np.int32)
        similarities = np.empty(positions.shape)
        for block in blocks(len(points), len(points)):
            cosines = points[block] @ points.T
            np.abs(cosines, out=cosines)
            np.fill_diagonal(cosines[:, block], -1)
            largest_per_row(cosines, np.empty(count, np.float32), positions[block])
            similarities[block] = np.take_along_axis(cosines, positions[block], axis=1)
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
        n, degrees = graph.shape[0], graph.sum(axis=1)
        count = min(most_clusters + 1, n)
        is_small = n <= _FACTORED_ROWS and count < n - 1
        vectors = spectral_embedding(
            graph,
            n_components=count,
            eigen_solver="arpack" if is_small else "lobpcg",
            eigen_tol=1e-6 if is_small else 1e-3,
            random_state=int(rng.integers(2**31)),
            drop_first=False,
        )
        values = 1 - (vectors * (graph @ vectors)).sum(axis=0) / (degrees @ np.square(vectors))
        order = values.argsort()
        return cls(graph, np.maximum(values[order], 0), vectors[:, order])

    def rises(self) -> Array:
        """For 2 clusters, 3 and so on, the log of the next eigenvalue over the last of theirs."""
        return np.diff(np.log(self.values + WEAK_LINK))[1:]

    def partition(self, n_clusters: int) -> Partition:
        """k-means on the directions of the rows, from the most nearly orthogonal ones."""
        points = unit_rows(self.vectors[:, :n_clusters])
        seeds = points[qr(points.T, mode="r", pivoting=True)[1][:n_clusters]]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            labels = k_means(points, n_clusters, init=seeds, n_init=1)[1]
        labels = with_every_label(labels, n_clusters)
        gap = np.ptp(self.values[n_clusters - 1 : n_clusters + 1])
        return Partition(labels, float(gap / (cut(self.graph, labels) + _RESOLUTION)), self.graph)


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


@contextmanager
def expecting_separate_clusters() -> Iterator[None]:
    """For spectral steps: scikit-learn warns of a graph in pieces, which is what we hope for."""
    with warnings.catch_warnings():
        for start in "Graph is not fully connected", "Exited ", "Number of distinct clusters":
            warnings.filterwarnings("ignore", start, UserWarning)
        yield
