"""Clusters to start from, proposed by many graphs.

No one graph suits all data. Tracked points need a small ridge penalty and photographs a larger
one, and a graph that cuts cleanly may still cut in the wrong place.
"""

from functools import partial
from typing import Self

import numpy as np

from subspan.metrics import mislabelled
from subspan.solvers.union.affinities import SelfExpression, ensemble
from subspan.solvers.union.graphs import Neighbours, Partition, Spectrum, modularity
from subspan.solvers.union.mixture import FEWEST_ROWS, Settings
from subspan.solvers.union.rows import Rows

MOST_CLUSTERS_FOUND = 50
NEAREST, POWER = 12, 4
_FINALISTS = 6
_COUNTS = 3
_SAME = 0.01  # Proposals that differ in a smaller share of rows count as one.
_MURKIEST = 0.01  # As a share of the best proposal's clarity.
_EVEN_RISE = 0.4
_MODULAR, _PLATEAU = 0.75, 0.01
_LEAST_RISE = 0.5  # As a share of the rise after the likeliest number of clusters.


class Proposals:
    """The partitions of some graphs into any number of clusters, each made when first wanted.

    Each list of ``neighbours`` gives a graph of the ``nearest``, and a wider one of a ``share`` of
    a cluster.
    """

    def __init__(
        self,
        neighbours: list[Neighbours],
        nearest: int,
        share: float,
        power: float,
        settings: Settings,
    ) -> None:
        self._neighbours, self._share, self._power = neighbours, share, power
        self._n_rows, self._settings = len(neighbours[0].positions), settings
        self.most = settings.n_clusters or min(self._n_rows // FEWEST_ROWS, MOST_CLUSTERS_FOUND)
        self._near = self._spectra(nearest, self.most)
        self._partitions: dict[int, list[Partition]] = {}

    @classmethod
    def by_self_expression(cls, expression: SelfExpression, settings: Settings) -> Self:
        """For each penalty, a dozen neighbours and half a cluster."""
        tasks = [partial(expression.neighbours, penalty) for penalty in expression.penalties()]
        return cls(settings.threads.run(tasks), NEAREST, 1 / 2, POWER, settings)

    @classmethod
    def by_ensemble(cls, rows: Rows, n_clusters: int, dimension: int, settings: Settings) -> Self:
        """A tenth of a cluster as neighbours, and a third."""
        neighbours = ensemble(rows, n_clusters, dimension, settings)
        return cls([neighbours], max(rows.shape[0] // n_clusters // 10, 3), 1 / 3, 1, settings)

    def finalists(self, count: int) -> list[Partition]:
        """The clearest partitions that differ."""
        wide = self._spectra(max(int(self._share * self._n_rows / count), 3), count)
        partitions = self._near_partitions(count) + self._partitioned(wide, count)
        chosen: list[Partition] = []
        for each in sorted(partitions, key=lambda each: -each.clarity):
            if chosen and each.clarity < _MURKIEST * chosen[0].clarity:
                break
            if all(mislabelled(each.labels, other.labels) > _SAME for other in chosen):
                chosen.append(each)
        return chosen[:_FINALISTS]

    def modularity(self, count: int) -> float:
        """Of the graph that is most modular in this many clusters."""
        return max(modularity(each.graph, each.labels) for each in self._near_partitions(count))

    def rise(self, count: int) -> float:
        """The steepest rise in any graph's eigenvalues after this many."""
        return max(float(each.rises()[count - 2]) for each in self._near)

    def likely_counts(self) -> list[int]:
        """Where the eigenvalues rise most and, if they rise evenly, where modularity levels off.

        The first few rise steeply by chance, so a later rise counts for more.
        """
        rises = np.array([each.rises() for each in self._near])
        steepest = rises.max(axis=0) * np.sqrt(np.arange(rises.shape[1]) + 2)
        best = np.argsort(-steepest, kind="stable")[:_COUNTS]
        best = best[steepest[best] >= _LEAST_RISE * steepest.max()]
        counts = [int(k) + 2 for k in (*best, rises.mean(axis=0).argmax())]
        if rises.mean(axis=0).max() < _EVEN_RISE:
            grid = np.unique(np.geomspace(2, self.most, 20).round().astype(int)).tolist()
            if (peak := max(map(self.modularity, grid))) > _MODULAR:
                counts.append(next(k for k in grid if self.modularity(k) > peak - _PLATEAU))
        return sorted(set(counts))

    def _near_partitions(self, count: int) -> list[Partition]:
        if count not in self._partitions:
            self._partitions[count] = self._partitioned(self._near, count)
        return self._partitions[count]

    def _partitioned(self, spectra: list[Spectrum], count: int) -> list[Partition]:
        return self._settings.threads.run([partial(each.partition, count) for each in spectra])

    def _spectra(self, n_neighbours: int, most: int) -> list[Spectrum]:
        def spectrum(neighbours: Neighbours, rng: np.random.Generator) -> Spectrum:
            return Spectrum.of(neighbours.graph(n_neighbours, self._power), most, rng)

        tasks = zip(self._neighbours, self._settings.rng.spawn(len(self._neighbours)), strict=True)
        return self._settings.threads.run([partial(spectrum, *task) for task in tasks])
