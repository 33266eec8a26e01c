"""Clusters to start from, proposed by many graphs.

No one graph suits all data. Tracked points need a small ridge penalty and photographs a larger
one, and a graph that cuts cleanly may still cut in the wrong place.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from subspan.metrics import mislabelled
from subspan.solvers.union.affinities import SelfExpression, ensemble
from subspan.solvers.union.graphs import Partition, Spectrum, modularity
from subspan.solvers.union.mixture import FEWEST_ROWS, Mixture, Settings, fitted
from subspan.solvers.union.rows import Rows
from subspan.solvers.union.subspace import Subspace

MOST_CLUSTERS_FOUND = 50
NEAREST, POWER = 12, 4
_FINALISTS = 6
_COUNTS = 3
_SAME = 0.01  # Proposals that differ in a smaller share of rows count as one.
_MURKIEST = 0.01  # As a share of the best proposal's clarity.
_EVEN_RISE = 0.4
_MODULAR = 0.75
_LEAST_RISE = 0.5  # As a share of the rise after the likeliest number of clusters.


def one_cluster(rows: Rows, settings: Settings, near: Subspace | None = None) -> Mixture:
    """One subspace for all rows, of as many dimensions as that takes."""
    settings = settings._replace(rules=settings.rules._replace(dimension=None))
    return fitted(rows, np.zeros(rows.shape[0], np.intp), np.ones(rows.shape[0]), [near], settings)


def by_self_expression(rows: Rows, whole: Subspace, settings: Settings) -> list[Spectrum]:
    """Two graphs for each penalty: of a dozen neighbours, and of about half a cluster."""
    expression = SelfExpression.of(rows, whole, settings.rng)
    tasks = [partial(expression.neighbours, penalty) for penalty in expression.penalties()]
    neighbours = settings.threads.run(tasks)
    first = _spectra([each.graph(NEAREST, POWER) for each in neighbours], settings)
    half = max(rows.shape[0] // (settings.n_clusters or _counts(first)[0]) // 2, 3)
    return first + _spectra([each.graph(half, POWER) for each in neighbours], settings)


def by_ensemble(rows: Rows, n_clusters: int, dimension: int, settings: Settings) -> list[Spectrum]:
    """Each row keeps a third of a cluster as its neighbours, or a tenth."""
    neighbours = ensemble(rows, n_clusters, dimension, settings)
    sizes = (max(rows.shape[0] // n_clusters // parts, 3) for parts in (3, 10))
    return _spectra([neighbours.graph(size, 1) for size in sizes], settings)


def finalists(spectra: list[Spectrum], settings: Settings) -> list[Partition]:
    """The clearest partitions that differ, into the given or the likeliest numbers of clusters."""
    counts = [settings.n_clusters] if settings.n_clusters else _counts(spectra)
    found: list[Partition] = []
    for count in counts:
        partitions = settings.threads.run([partial(each.partition, count) for each in spectra])
        found += _clearest(partitions, _FINALISTS // len(counts))
    return found


def _clearest(partitions: list[Partition], how_many: int) -> list[Partition]:
    chosen: list[Partition] = []
    for each in sorted(partitions, key=lambda each: -each.clarity):
        if len(chosen) == how_many or (chosen and each.clarity < _MURKIEST * chosen[0].clarity):
            break
        if all(mislabelled(each.labels, other.labels) > _SAME for other in chosen):
            chosen.append(each)
    return chosen


def _counts(spectra: list[Spectrum]) -> list[int]:
    """Where the eigenvalues rise most. If they rise evenly, where the graphs are most modular."""
    rises = np.mean([each.rises() for each in spectra], axis=0)
    if rises.max() < _EVEN_RISE:
        counts = np.unique(np.geomspace(2, rises.size + 1, 20).round().astype(int)).tolist()
        some = spectra[:: 1 + len(spectra) // 3]
        scores = [[modularity(s.graph, s.partition(k).labels) for s in some] for k in counts]
        if np.max(scores) > _MODULAR:
            return [counts[np.sum(scores, axis=1).argmax()]]
    best = np.argsort(-rises, kind="stable")[:_COUNTS]
    return [int(k) + 2 for k in best if rises[k] >= _LEAST_RISE * rises[best[0]]]


def _spectra(graphs: list[csr_array], settings: Settings) -> list[Spectrum]:
    most = settings.n_clusters or min(graphs[0].shape[0] // FEWEST_ROWS, MOST_CLUSTERS_FOUND)
    tasks = zip(graphs, settings.rng.spawn(len(graphs)), strict=True)
    return settings.threads.run([partial(Spectrum.of, graph, most, rng) for graph, rng in tasks])
