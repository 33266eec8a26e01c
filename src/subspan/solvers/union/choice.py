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

_ROUNDS = 10
_SCOUTS = 3  # The finalists that speak for a number of clusters, until it is chosen.
_CLARITY = 1 / 6  # A graph that is twice as clear makes up for an eighth less lead.
_MODULARITY, _RISE = 0.6, 0.25
_FEW = 10  # Up to this many clusters, one more or one fewer is worth a trial.


class Candidate(NamedTuple):
    """A proposal, and what K-subspaces made of it."""

    partition: Partition
    mixture: Mixture

    @property
    def score(self) -> float:
        return self.log_lead + _CLARITY * float(np.log(self.partition.clarity + 1e-9))

    @property
    def log_lead(self) -> float:
        """The separation on a scale that does not saturate: that of log-likelihood for each cell."""
        return float(np.log(-np.log1p(-self.mixture.separation)))


def best_of(rows: Rows, proposals: Proposals, settings: Settings) -> Candidate:
    """The best proposal once refined, with the given number of clusters or the best number.

    Unions of clusters are well separated too, so between numbers the graphs have a say.
    """
    finalists: dict[int, list[Partition]] = {}
    refined: dict[int, list[Candidate]] = {}

    def best(count: int, how_many: int | None) -> Candidate:
        if count not in finalists:
            finalists[count], refined[count] = proposals.finalists(count), []
        waiting = finalists[count][len(refined[count]) : how_many]
        brief = settings._replace(n_clusters=count, max_iter=_ROUNDS)
        tasks = [partial(refine, rows, each.labels, brief.forked()) for each in waiting]
        refined[count] += map(Candidate, waiting, settings.threads.run(tasks))
        return max(refined[count], key=lambda each: each.score)

    @cache
    def worth(count: int) -> float:
        in_graphs = _RISE * proposals.rise(count) - _MODULARITY * np.log1p(-proposals.modularity(count))
        return best(count, _SCOUTS).log_lead + float(in_graphs)

    count = settings.n_clusters
    if count is None:
        counts = proposals.likely_counts()
        count = counts[0]
        if len(counts) > 1:
            count = max([*counts, 2], key=worth)
            for step in 1, -1:
                while 2 <= count + step <= min(proposals.most, _FEW):
                    if worth(count + step) <= worth(count):
                        break
                    count += step
    return best(count, None)
