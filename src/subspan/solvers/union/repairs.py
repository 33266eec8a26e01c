"""Adding and removing clusters.

Moving single rows cannot mend two subspaces in one cluster, or one subspace in two.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from subspan._typing import Array
from subspan.metrics import mislabelled
from subspan.solvers.union.affinities import SelfExpression
from subspan.solvers.union.graphs import WEAK_LINK, Spectrum, cut
from subspan.solvers.union.mixture import (
    FEWEST_ROWS,
    Mixture,
    Settings,
    members,
    one_cluster,
    refine,
)
from subspan.solvers.union.proposals import MOST_CLUSTERS_FOUND, NEAREST, POWER
from subspan.solvers.union.rows import Rows

_ROUNDS = 3
_CLEAR_RISE = 1.0
_DECISIVE = 0.1  # In log-likelihood, for each cell of the rows that change cluster.
_BLUR = 0.9  # The share of the separation that another number of clusters must keep.
_FURTHER_CUTS = 4.0  # How much worse the graph may cut into more clusters. Into as many, no worse.
_MOST_PARTS = 6
_MOST_STRAYS = 1000
_FAINTEST = 0.1  # The signal of a cluster of strays, as a share of the median cluster's.


def repaired(rows: Rows, mixture: Mixture, graph: csr_array | None, settings: Settings) -> Mixture:
    """Split clusters and gather strays, remove those missed least, and check against the graph."""
    if graph is None:
        return mixture
    mixture = _pruned(rows, mixture, settings)
    for _ in range(_ROUNDS):
        groups = [group[~mixture.strays[group]] for group in members(mixture.labels)]
        found = settings.threads.run([partial(_parts, rows, g, settings.forked()) for g in groups])
        new = [part for parts in found for part in parts[1:]] + _strays(rows, mixture, settings)
        rival = _with_clusters(rows, mixture, new, settings)
        allowed = cut(graph, mixture.labels)
        if len(rival.subspaces) > len(mixture.subspaces):
            allowed = _FURTHER_CUTS * (allowed + WEAK_LINK)
        if rival is mixture or cut(graph, rival.labels) > allowed:
            break
        mixture = rival
    return mixture


def with_strays_gathered(rows: Rows, mixture: Mixture, settings: Settings) -> Mixture:
    """Find the small clusters that a sample of the rows missed."""
    return _with_clusters(rows, mixture, _strays(rows, mixture, settings), settings)


def _with_clusters(rows: Rows, mixture: Mixture, new: list[Array], settings: Settings) -> Mixture:
    """The mixture with these groups of rows as further clusters, pruned, if that is better."""
    labels, count = mixture.labels.copy(), len(mixture.subspaces)
    if not new or (settings.n_clusters is None and count >= MOST_CLUSTERS_FOUND):
        return mixture
    for label, part in enumerate(new, count):
        labels[part] = label
    rival = refine(rows, labels, settings._replace(max_iter=3))
    if _gains(rows, rival, mixture):
        rival = _pruned(rows, rival, settings)
    return rival if _is_decisive(rows, rival, mixture) else mixture


def _is_decisive(rows: Rows, rival: Mixture, mixture: Mixture) -> bool:
    """Whether the rival gains, and its clusters stand as clear of each other."""
    needed = _BLUR
    if len(rival.subspaces) == len(mixture.subspaces):
        needed = 1 + _DECISIVE * mislabelled(rival.labels, mixture.labels)
    return rival.separation >= needed * mixture.separation and _gains(rows, rival, mixture)


def _gains(rows: Rows, rival: Mixture, mixture: Mixture) -> bool:
    """Real clusters are not exact subspaces, so nearly any split gains a little."""
    moved = mislabelled(rival.labels, mixture.labels) * rows.counts.sum()
    return rival.beats(mixture) and rival.held_out - mixture.held_out > _DECISIVE * moved > 0


def _strays(rows: Rows, mixture: Mixture, settings: Settings) -> list[Array]:
    """Groups of the rows that fit nowhere, where they have a subspace of their own."""
    strays = settings.rng.permutation(np.flatnonzero(mixture.strays))[:_MOST_STRAYS]
    faintest = _FAINTEST * np.median([each.strengths.sum() for each in mixture.subspaces])
    return [
        part
        for part in _parts(rows, strays, settings)
        if part.size >= FEWEST_ROWS
        and one_cluster(rows.take(part), settings).subspaces[0].strengths.sum() > faintest
    ]


def _parts(rows: Rows, group: Array, settings: Settings) -> list[Array]:
    """The parts that some rows clearly fall into."""
    if (most := min(group.size // FEWEST_ROWS, _MOST_PARTS)) < 2:
        return [group]
    rows = rows.take(group)
    expression = SelfExpression.of(rows, one_cluster(rows, settings).subspaces[0], settings.rng)
    graphs = (expression.neighbours(each).graph(NEAREST, POWER) for each in expression.penalties(3))
    spectra = [Spectrum.of(graph, most, settings.rng) for graph in graphs]
    best = max(spectra, key=lambda each: each.rises().max())
    if best.rises().max() < _CLEAR_RISE:
        return [group]
    return [group[part] for part in members(best.partition(int(best.rises().argmax()) + 2).labels)]


def _pruned(rows: Rows, mixture: Mixture, settings: Settings) -> Mixture:
    """Down to the given number of clusters, or for as long as that pays."""
    while (count := len(mixture.subspaces)) > (settings.n_clusters or 1):
        if settings.n_clusters is None and mixture.is_distinct:
            break
        surplus = count - (settings.n_clusters or count - 1)
        fewer = refine(rows, _without(mixture, -(-surplus // 2)), settings, mixture.subspaces)
        if settings.n_clusters is None and not fewer.beats(mixture):
            break
        mixture = fewer
    return mixture


def _without(mixture: Mixture, how_many: int) -> Array:
    """The labels once the clusters that are missed least have given up their rows."""
    labels, scores = mixture.labels, mixture.scores.copy()
    for _ in range(how_many):
        others, own = scores.copy(), (np.arange(labels.size), labels)
        others[own] = -np.inf
        sizes = np.bincount(labels)
        losses = np.bincount(labels, scores[own] - others.max(axis=1))
        spare = np.select([sizes == 0, sizes < FEWEST_ROWS], [np.inf, -np.inf], losses).argmin()
        labels, scores[:, spare] = np.where(labels == spare, others.argmax(axis=1), labels), -np.inf
    return labels
