"""The choice among proposals, and of the number of clusters.

Real clusters are not exact subspaces, so likelihood is a poor judge: it gains more by halving a
large cluster than it loses by merging a small one. The halves, though, fit each other's rows. So
proposals are judged by their separation, in which every cluster counts alike.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from subspan.solvers.union.graphs import Partition
from subspan.solvers.union.mixture import Mixture, Settings, refine
from subspan.solvers.union.proposals import Proposals
from subspan.solvers.union.rows import Rows

_ROUNDS = 15
_SCOUTS = 3  # The finalists that speak for a number of clusters, until it is chosen.
_CLARITY = 1 / 6  # A graph that is twice as clear makes up for an eighth less lead.
_MODULARITY, _RISE = 0.6, 0.25
_BLURRED = 0.25  # Below this separation, the graph that proposed the clusters is not trusted.
_FEW = 10  # Up to this many clusters, one more or one fewer is worth a trial.


class Candidate(NamedTuple):
    """A proposal, and what K-subspaces made of it."""

    partition: Partition
    mixture: Mixture

    @property
    def log_lead(self) -> float:
        """The separation on a scale that does not saturate: log-likelihood for each cell."""
        return float(np.log(-np.log1p(-self.mixture.separation)))

    @property
    def score(self) -> float:
        return self.log_lead + _CLARITY * float(np.log(self.partition.clarity + 1e-9))


def best_of(rows: Rows, proposals: Proposals, settings: Settings) -> Candidate:
    """The best proposal once refined, with the given number of clusters or the best number.

    Unions of clusters are well separated too, so between numbers the graphs have a say.
    """
    finalists, refined = cache(proposals.finalists), dict[int, list[Candidate]]()

    def best(count: int, how_many: int | None = None) -> Candidate:
        found = refined.setdefault(count, [])
        waiting = finalists(count)[len(found) : how_many]
        brief = settings._replace(n_clusters=count, max_iter=_ROUNDS)
        tasks = [partial(refine, rows, each.labels, brief.forked()) for each in waiting]
        found += map(Candidate, waiting, settings.threads.run(tasks))
        return _winner(found)

    @cache
    def worth(count: int) -> float:
        candidate = best(count, _SCOUTS)
        if candidate.mixture.separation < _BLURRED and count <= _FEW:
            candidate = best(count)
        in_graphs = _RISE * proposals.rise(count)
        in_graphs -= _MODULARITY * float(np.log1p(-proposals.modularity(count)))
        return candidate.log_lead + in_graphs

    counts = [settings.n_clusters] if settings.n_clusters else proposals.likely_counts()
    if len(counts) == 1:
        return best(counts[0])
    count = max([*counts, 2], key=worth)
    for step in 1, -1:
        while 2 <= count + step <= min(proposals.most, _FEW) and worth(count + step) > worth(count):
            count += step
    return best(count)


def _winner(candidates: list[Candidate]) -> Candidate:
    first = max(candidates, key=lambda each: each.score)
    if first.mixture.separation >= _BLURRED:
        return first
    rivals = [each for each in candidates if each.mixture.beats(first.mixture)]
    return max(rivals, key=lambda each: each.mixture.held_out, default=first)
