"""The search for a good mixture: refine what the graphs propose, then add and remove clusters."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subspan._typing import Array
from subspan.progress import report
from subspan.solvers.union.affinities import SelfExpression, k_subspaces, narrowed
from subspan.solvers.union.choice import best_of
from subspan.solvers.union.mixture import (
    FEWEST_ROWS,
    Mixture,
    Settings,
    column_noise,
    fitted,
    one_cluster,
    refine,
    with_every_label,
)
from subspan.solvers.union.proposals import Proposals
from subspan.solvers.union.repairs import repaired
from subspan.solvers.union.rows import Rows

Method = Literal["auto", "self-expression", "ensemble", "k-subspaces"]

_CHEAP_ENSEMBLE = 500_000  # Cells times clusters.
_MANY_DOUBTFUL = 0.02


class Found(NamedTuple):
    """A mixture of the rows once their columns are multiplied by ``factors``, and its graph."""

    mixture: Mixture
    factors: Array
    graph: csr_array | None


def search(rows: Rows, method: Method, settings: Settings) -> Found:
    """Columns are rescaled to equal noise, first as one subspace shows it and then as all do."""
    whole = one_cluster(rows, settings)._replace(weights=np.ones(rows.shape[0]))
    rows, whole, first = _balanced(rows, whole, settings)
    narrow = narrowed(rows, settings)
    whole = one_cluster(narrow, settings, whole.subspaces[0])
    mixture, graph = _proposed(narrow, whole, method, settings)
    report("refining clusters", 0)
    if narrow is rows:
        rows, mixture, second = _balanced(rows, mixture, settings)
        mixture = refine(rows, mixture.labels, settings, mixture.subspaces)
        return Found(repaired(rows, mixture, graph, settings), first * second, graph)
    # Leading directions are not columns, so the noise is measured only at the end.
    mixture = repaired(narrow, mixture, graph, settings)
    mixture = fitted(rows, mixture.labels, mixture.weights, [*mixture.subspaces], settings)
    _, mixture, second = _balanced(rows, mixture, settings)
    return Found(mixture, first * second, graph)


def _proposed(
    rows: Rows, whole: Mixture, method: Method, settings: Settings
) -> tuple[Mixture, csr_array | None]:
    count = settings.n_clusters
    if count == 1 or (count is None and rows.shape[0] < 2 * FEWEST_ROWS):
        return refine(rows, whole.labels, settings, whole.subspaces), None
    if method == "k-subspaces" and count:
        labels = k_subspaces(rows, count, settings.rules.dimension or 1, settings)
        return refine(rows, with_every_label(labels, count), settings), None
    return _from_graphs(rows, whole, method, settings)


def _from_graphs(
    rows: Rows, whole: Mixture, method: Method, settings: Settings
) -> tuple[Mixture, csr_array]:
    count, dimension = settings.n_clusters, settings.rules.dimension
    report("finding neighbours", 0)
    if method == "ensemble" and count and dimension:
        return _best_of(rows, Proposals.by_ensemble(rows, count, dimension, settings), settings)
    expression = SelfExpression.of(rows, whole.subspaces[0], settings.rng)
    best, graph = _best_of(rows, Proposals.by_self_expression(expression, settings), settings)
    if method == "ensemble" or (method == "auto" and _needs_ensemble(rows, best)):
        report("running K-subspaces", 0)
        typical = int(np.median([each.dimension for each in best.subspaces]))
        proposals = Proposals.by_ensemble(rows, max(len(best.subspaces), 2), typical, settings)
        rival, rival_graph = _best_of(rows, proposals, settings)
        if method == "ensemble" or rival.beats(best):
            best, graph = rival, rival_graph
    # A subspace large enough to hold many clusters can fit well too, and does not show them wrong.
    largest = max(each.dimension for each in best.subspaces)
    if count is None and not best.is_distinct and whole.subspaces[0].dimension <= 2 * largest:
        single = refine(rows, whole.labels, settings._replace(max_iter=3), whole.subspaces)
        best = single if single.beats(best) else best
    return best, graph


def _best_of(rows: Rows, proposals: Proposals, settings: Settings) -> tuple[Mixture, csr_array]:
    report("comparing proposals", 0)
    partition, mixture = best_of(rows, proposals, settings)
    return mixture, partition.graph


def _needs_ensemble(rows: Rows, mixture: Mixture) -> bool:
    """Self-expression can fail once the subspaces fill the space, and then rows are in doubt."""
    fill_the_space = sum(each.dimension for each in mixture.subspaces) > rows.counts.mean()
    is_cheap = rows.counts.sum() * len(mixture.subspaces) < _CHEAP_ENSEMBLE
    doubtful = mixture.strays | (mixture.leads < 1)
    return bool(fill_the_space and is_cheap and doubtful.mean() > _MANY_DOUBTFUL)


def _balanced(rows: Rows, mixture: Mixture, settings: Settings) -> tuple[Rows, Mixture, Array]:
    factors = 1 / column_noise(rows, mixture, settings.rules.least_noise)
    rows = rows.scaled(np.ones(rows.shape[0]), factors)
    near = [each.scaled(factors) for each in mixture.subspaces]
    return rows, mixture._replace(subspaces=near), factors
