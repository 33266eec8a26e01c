"""K-subspaces with gaps: fit a subspace to each cluster, and move each row to its likeliest one.

This departs from Balzano, Szlam, Recht and Nowak (2012) in three ways. Rows move by likelihood and
not by distance, so that subspaces of unequal dimension compete fairly. A row is judged by what its
own cluster would have been without it, or a flexible cluster would keep every row it was given.
And rows that fit badly weigh less, as in Tyler's estimator of scatter.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array
from subspan.linalg.threads import Threads
from subspan.solvers.union.rows import CompleteRows, Rows
from subspan.solvers.union.subspace import Distances, Fit, Rules, Subspace, price

FEWEST_ROWS = 5  # A smaller cluster fits its own rows whatever they are, so it proves nothing.
_STRAY = 0.3  # The weight below which a row may belong to a cluster that is yet to be found.
_LARGEST_LEVERAGE = 0.999
_SMALLEST_CLUSTER = 3
_PRIOR_CELLS = 10
_DISTINCT = 0.4
_CLEARANCES = 0.01, 0.999  # Beyond these, clusters are as bad or as good as they can be.
_DRIFT = 0.98  # The share of its separation that a round must keep.
_QUIETEST = 0.1  # No column is taken to have less than this share of the typical noise variance.
_WEAK = 30.0  # A weaker direction may be noise that rows with gaps have learnt by heart.
_PATIENCE = 2  # Rounds without a gain before the search stops.


class Settings(NamedTuple):
    """What every step of a fit shares. A count of None is the solver's to choose."""

    n_clusters: int | None
    rules: Rules
    tol: float
    max_iter: int
    rng: np.random.Generator
    threads: Threads

    def forked(self) -> Self:
        """With random numbers of its own, for a task that may run in any thread."""
        return self._replace(rng=self.rng.spawn(1)[0])


class Mixture(NamedTuple):
    """Subspaces, the rows that belong to them, and how well they fit.

    ``scores`` holds the log-likelihood of each row under each subspace, leaving the row out of its
    own, and ``held_out`` is their sum over the rows' own subspaces. ``merit`` is that sum with no
    row left out, less the price of the parameters. ``clearances`` holds the mean margin of each
    cluster's rows.
    """

    subspaces: list[Subspace]
    labels: Array
    weights: Array
    scores: Array
    merit: float
    held_out: float
    clearances: Array
    n_iter: int = 0
    converged: bool = False

    @property
    def sizes(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.subspaces))

    @property
    def separation(self) -> float:
        """The geometric mean of the clearances, in which a small cluster counts as a large one."""
        return float(np.exp(np.log(self.clearances.clip(*_CLEARANCES)).mean()))

    @property
    def is_distinct(self) -> bool:
        """Whether each cluster stands so clear of the others that no merger should be tried."""
        return bool(self.clearances.min() > _DISTINCT)

    @property
    def strays(self) -> Array:
        return self.weights < _STRAY

    @property
    def leads(self) -> Array:
        """How far each row's own cluster is ahead of the next best, in log-likelihood."""
        own, others = (np.arange(self.labels.size), self.labels), self.scores.copy()
        others[own] = -np.inf
        return np.asarray(self.scores[own] - others.max(axis=1))

    def margins(self, rows: Rows) -> Array:
        """One less the ratio of the two distances that the lead stands for, or 0 if it trails."""
        return np.asarray(-np.expm1(-np.maximum(self.leads, 0) / rows.counts))

    def for_rows(self, rows: Array) -> Self:
        labels, weights, scores = self.labels[rows], self.weights[rows], self.scores[rows]
        return self._replace(labels=labels, weights=weights, scores=scores)

    def in_order_of_appearance(self) -> Self:
        order = np.unique(self.labels, return_index=True)[1].argsort()
        subspaces, labels = [self.subspaces[k] for k in order], order.argsort()[self.labels]
        scores, clearances = self.scores[:, order], self.clearances[order]
        return self._replace(
            subspaces=subspaces, labels=labels, scores=scores, clearances=clearances
        )

    def beats(self, other: Self) -> bool:
        """On every count, for real data can fool each. A near tie goes to fewer clusters.

        Likelihood alone would halve a large cluster at the price of merging a small one, so among
        as many clusters the separation must not fall.
        """
        if len(self.subspaces) == len(other.subspaces) and self.separation < other.separation:
            return False
        spared = max(len(other.subspaces) - len(self.subspaces), 0)
        slack = spared * self.labels.size / len(other.subspaces)
        return self.merit > other.merit and self.held_out + slack > other.held_out


def log_likelihoods(rows: Rows, distances: Distances, sizes: Array) -> Array:
    """``log share - volume / 2 - |o| / 2 log(inside + outside)``, up to a constant for each row."""
    energies = np.log(distances.inside + distances.outside + np.finfo(float).tiny)
    return np.asarray(
        np.log(sizes / sizes.sum()) - (distances.volume + rows.counts[:, None] * energies) / 2
    )


def assign(rows: Rows, subspaces: list[Subspace], sizes: Array, threads: Threads) -> Array:
    """The likeliest subspace of each row."""
    return np.asarray(
        log_likelihoods(rows, rows.distances(subspaces, threads), sizes).argmax(axis=1)
    )


def column_noise(rows: Rows, mixture: Mixture, least_noise: float) -> Array:
    """Each column's standard deviation given the others, as a multiple of the median column's.

    A residual is divided by one minus its leverage, or a noisy column that has been given a
    dimension of its own would look exact.
    """
    squares, weights = np.zeros((2, rows.shape[1]))
    for group, subspace in zip(members(mixture.labels), mixture.subspaces, strict=True):
        misfits, seen = rows.take(group).column_misfits(subspace, mixture.weights[group])
        leverages = np.square(subspace.basis) @ (subspace.strengths / (1 + subspace.strengths))
        squares += misfits / (1 - np.minimum(leverages, _LARGEST_LEVERAGE)) ** 2
        weights += seen
    typical = max(np.median(squares[weights > 0] / weights[weights > 0]), least_noise)
    variances = (squares + _PRIOR_CELLS * typical) / (weights + _PRIOR_CELLS)
    return np.asarray(np.sqrt(np.maximum(np.maximum(variances, least_noise) / typical, _QUIETEST)))


def members(labels: Array) -> list[Array]:
    """The rows of each cluster."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


def with_every_label(labels: Array, n_clusters: int) -> Array:
    """Give each empty cluster half of the largest one."""
    labels = labels.astype(np.intp)
    for empty in np.flatnonzero(np.bincount(labels, minlength=n_clusters) == 0):
        labels[np.flatnonzero(labels == np.bincount(labels).argmax())[1::2]] = empty
    return labels


def refine(
    rows: Rows,
    labels: Array,
    settings: Settings,
    near: list[Subspace] | None = None,
    pinned: Array | None = None,
) -> Mixture:
    """Alternate from these labels until a round gains less than ``tol`` per cell; give the best.

    ``near`` holds a subspace to start from for each label, and ``pinned`` rows never move. Unless
    ``n_clusters`` is set, a cluster that loses its rows is dropped.
    """
    starts: list[Subspace | None] = [*near] if near else [None] * (labels.max() + 1)
    weights = np.ones(labels.size)
    if near is not None:
        distances = rows.distances(near, settings.threads)
        weights = _weights(rows, labels, distances)
    is_trial = near is None and isinstance(rows, CompleteRows)  # One fit to the labels will do.
    best, idle, least_gain = None, 0, settings.tol * rows.counts.sum()
    for n_iter in range(1, settings.max_iter + 1):
        used, labels = np.unique(labels, return_inverse=True)
        mixture = fitted(rows, labels, weights, [starts[k] for k in used], settings)
        starts, weights = [*mixture.subspaces], mixture.weights
        labels = _moved(mixture, pinned, keep_all=settings.n_clusters is not None)
        if best is not None and _is_drifting(mixture, best):
            return best._replace(n_iter=n_iter, converged=True)
        gain = np.inf if best is None else mixture.merit - best.merit
        idle = 0 if gain > least_gain else idle + 1
        if best is None or gain > 0:
            best = mixture
        if idle >= _PATIENCE or ((idle or is_trial) and np.array_equal(labels, mixture.labels)):
            return best._replace(n_iter=n_iter, converged=True)
    assert best is not None
    return best._replace(n_iter=settings.max_iter)


def _is_drifting(mixture: Mixture, best: Mixture) -> bool:
    """A small cluster can gain likelihood by annexing the edge of a large one, row by row."""
    has_moved = not np.array_equal(mixture.labels, best.labels)
    is_blurred = mixture.separation < _DRIFT * best.separation
    return has_moved and is_blurred and len(mixture.subspaces) == len(best.subspaces)


def fitted(
    rows: Rows, labels: Array, weights: Array, starts: list[Subspace | None], settings: Settings
) -> Mixture:
    """Fit each cluster, and score each row."""
    groups = members(labels)

    def fit(group: Array, near: Subspace | None, rng: np.random.Generator) -> Fit:
        return rows.take(group).fit(weights[group], near, settings.rules, rng)

    tasks = zip(groups, starts, settings.rng.spawn(len(groups)), strict=True)
    fits = settings.threads.run([partial(fit, *task) for task in tasks])
    subspaces, sizes = [each.subspace for each in fits], np.bincount(labels)
    distances, own = rows.distances(subspaces, settings.threads), (np.arange(labels.size), labels)
    prices = sum(
        price(s.dimension, n, rows.shape[1]) for s, n in zip(subspaces, sizes, strict=True)
    )
    unexplained = np.log(1 / labels.size) - rows.counts / 2 * np.log(rows.squares)
    is_proven = sizes[labels] >= FEWEST_ROWS
    merit = np.where(is_proven, log_likelihoods(rows, distances, sizes)[own], unexplained).sum()

    others = np.empty(labels.size)
    for group, each in zip(groups, fits, strict=True):
        others[group] = 1 - np.minimum(each.leverages, _LARGEST_LEVERAGE)
    distances.inside[own] /= others
    distances.outside[own] /= others**2
    scores = log_likelihoods(rows, distances, sizes)
    held_out = np.where(is_proven, scores[own], unexplained).sum()
    weights = _weights(rows, labels, distances)
    totals = float(merit - prices), float(held_out)
    mixture = Mixture(subspaces, labels, weights, scores, *totals, np.zeros(sizes.size))
    return mixture._replace(clearances=np.bincount(labels, mixture.margins(rows)) / sizes)


def one_cluster(rows: Rows, settings: Settings, near: Subspace | None = None) -> Mixture:
    """One subspace for all rows, of as many dimensions as that takes."""
    settings = settings._replace(rules=settings.rules._replace(dimension=None))
    return fitted(rows, np.zeros(rows.shape[0], np.intp), np.ones(rows.shape[0]), [near], settings)


def trimmed(rows: Rows, mixture: Mixture, settings: Settings) -> list[Subspace]:
    """The subspaces, each without its tail of weak directions if the criterion is then better.

    With gaps, spare directions absorb noise, which makes the noise look smaller and them stronger.
    So they never fall away one by one, and have to be tried without all at once.
    """
    subspaces = [*mixture.subspaces]
    if isinstance(rows, CompleteRows) or settings.rules.dimension:
        return subspaces
    for k, group in enumerate(members(mixture.labels)):
        whole = subspaces[k]
        drops = whole.strengths[:-1] / whole.strengths[1:] * (whole.strengths[1:] < _WEAK)
        if not drops.any():
            continue
        own, rules = rows.take(group), settings.rules._replace(dimension=int(drops.argmax()) + 1)
        pair = [whole, own.fit(mixture.weights[group], whole, rules, settings.rng).subspace]
        fits = log_likelihoods(own, own.distances(pair, Threads()), np.ones(2)).sum(axis=0)
        prices = price(np.array([each.dimension for each in pair]), *own.shape)
        subspaces[k] = pair[np.argmax(fits - prices)]
    return subspaces


def _weights(rows: Rows, labels: Array, distances: Distances) -> Array:
    """1 for a row of its cluster's median noise, at most 2, and near 0 for a row far out."""
    own = np.arange(labels.size), labels
    noise = (distances.inside[own] + distances.outside[own]) / rows.counts + np.finfo(float).tiny
    typical = np.array([np.median(noise[group]) if group.size else 1 for group in members(labels)])
    return np.asarray(2 / (1 + noise / typical[labels]))


def _moved(mixture: Mixture, pinned: Array | None, keep_all: bool) -> Array:
    """Each row's likeliest cluster. To keep a cluster that would dwindle, its rows stay put."""
    labels, old = mixture.scores.argmax(axis=1), mixture.labels
    if pinned is not None:
        labels[pinned] = old[pinned]
    least = np.minimum(mixture.sizes, _SMALLEST_CLUSTER)
    while keep_all and (thin := np.bincount(labels, minlength=least.size) < least).any():
        labels = np.where(thin[old], old, labels)
    return np.asarray(labels)
