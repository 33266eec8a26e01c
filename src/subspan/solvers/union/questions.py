"""SUPERPAC (Lipor and Balzano, 2017): which pair of rows to ask about, and what to make of it."""

from collections.abc import Iterator

import numpy as np

from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.solvers.union.answers import Answers
from subspan.solvers.union.graphs import Spectrum
from subspan.solvers.union.mixture import Mixture, Settings, assign, fitted, members, refine
from subspan.solvers.union.solution import Clustering

_SHRUGS = 2  # A row is given up after this many answers of "don't know".
_ROUNDS = 3


def reclustered(start: Clustering, answers: Answers, threads: Threads) -> Mixture:
    """The mixture under all the answers. It depends on them alone, not on how it was reached."""
    if not answers.groups:
        return start.mixture
    rows, first, count = start.data.rows, start.mixture, _n_clusters(start, answers)
    settings = start.settings._replace(
        n_clusters=count, max_iter=_ROUNDS, rng=np.random.default_rng(0), threads=threads
    )
    labels = first.labels
    if count != len(first.subspaces) or answers.are_contradicted(labels):
        labels = _partitioned(start, answers, settings)
        labels = np.unique(answers.imposed(labels), return_inverse=True)[1]
    return refine(rows, labels, settings, pinned=answers.rows)


def _partitioned(start: Clustering, answers: Answers, settings: Settings) -> Array:
    """The clusters of the edited graph. Rows outside the graph go by their likelihood."""
    rows, searched = start.data.rows, start.searched
    count = min(settings.n_clusters or 1, searched.size)
    labels = np.zeros(searched.size, np.intp)
    if start.graph is None:
        return start.mixture.labels
    if count > 1:
        graph = answers.edited(start.graph, searched)
        labels = Spectrum.of(graph, count, settings.rng).partition(count).labels
    if searched.size < rows.shape[0]:
        mixture = fitted(
            rows.take(searched), labels, np.ones(labels.size), [None] * count, settings
        )
        every = assign(rows, mixture.subspaces, mixture.sizes, settings.threads)
        every[searched] = labels
        labels = every
    return labels


def _n_clusters(start: Clustering, answers: Answers) -> int:
    """An estimated number falls when the clearest rows of two clusters turn out to be together."""
    distinct = {answers.group_of(row) for row in _exemplars(start.mixture)}
    return max(start.settings.n_clusters or len(distinct), len(answers.certain_sets()))


def _exemplars(mixture: Mixture) -> list[int]:
    """The clearest row of each cluster, from the largest cluster down."""
    leads, groups = mixture.leads, sorted(members(mixture.labels), key=len, reverse=True)
    return [int(group[leads[group].argmax()]) for group in groups]


def next_question(start: Clustering, guide: Mixture, answers: Answers) -> tuple[int, int] | None:
    """A row, and the clearest member of the nearest certain set that it may belong to."""
    sets, leads = answers.certain_sets(), guide.leads / start.data.rows.counts
    if not sets:  # A first row needs no answer to be a set of its own.
        order = [*_exemplars(start.mixture), *np.argsort(-leads, kind="stable").tolist()]
        sets = [row for row in order if len(answers.unsure[row]) < _SHRUGS][:1]
    known = [answers.groups.get(name, [name]) for name in sets]
    clusters = [int(np.bincount(guide.labels[rows]).argmax()) for rows in known]
    for row in _rows_in_turn(start, guide, answers, leads, clusters):
        unsure = answers.unsure.get(row, set())
        if answers.group_of(row) in sets or len(unsure) >= _SHRUGS:
            continue
        for k in np.argsort(-guide.scores[row, clusters], kind="stable"):
            others = [other for other in known[k] if other not in unsure]
            if others and answers.implied(row, others[0]) is None:
                return row, max(others, key=lambda o: (-len(answers.unsure[o]), leads[o]))
    return None


def _rows_in_turn(
    start: Clustering, guide: Mixture, answers: Answers, leads: Array, clusters: list[int]
) -> Iterator[int]:
    """The row in hand; clear rows, until each cluster has a set; and then the most doubtful."""
    if answers.given:
        yield answers.given[-1][0]
    yield from _exemplars(start.mixture)
    order = np.argsort(leads, kind="stable")
    # Only every other turn, for there may be fewer clusters than were asked for.
    if len(answers.rows) % 2:
        yield from map(int, order[~np.isin(guide.labels[order], clusters)][::-1])
    yield from map(int, order)
