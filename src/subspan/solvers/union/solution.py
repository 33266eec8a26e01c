"""From cells to a union of subspaces, and from that to the clusters and values of any rows."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.factors import Factors
from subspan.linalg.fingerprints import fingerprints
from subspan.linalg.threads import Threads
from subspan.progress import report
from subspan.solvers.union.mixture import Mixture, Settings, assign, members, refine, trimmed
from subspan.solvers.union.repairs import with_strays_gathered
from subspan.solvers.union.rows import Rows
from subspan.solvers.union.search import Method, search
from subspan.solvers.union.subspace import Subspace
from subspan.solvers.union.units import Standardised, Units, least_noise

SEARCHED_ROWS = 3000
_SEARCHED_PER_CLUSTER = 60
_SEARCH_TOL = 1e-3
_SEARCH_ROUNDS = 30
_MOST_NUMBERS = 250_000_000


class Union(NamedTuple):
    """Subspaces in standardised units, and the number of rows that each was fitted to."""

    units: Units
    subspaces: list[Subspace]
    sizes: Array

    def components(self) -> list[Array]:
        """Orthonormal rows in the user's units, strongest first, with positive largest entries."""
        found, used = [], self.units.used
        for subspace in self.subspaces:
            basis = np.zeros((subspace.dimension, self.units.scales.size))
            basis[:, used] = subspace.scaled(
                self.units.scales[used] / self.units.scales.max()
            ).basis.T
            largest = np.take_along_axis(basis, np.abs(basis).argmax(axis=1)[:, None], axis=1)
            found.append(basis * np.sign(largest))
        return found

    def labels(self, rows: Rows, threads: Threads) -> Array:
        return assign(rows, self.subspaces, self.sizes, threads)


class Placed(NamedTuple):
    """Rows in their subspaces. A row with no direction has the label -1.

    Such a row lies at the origin if it has cells, and else at the columns' means.
    """

    union: Union
    labels: Array
    coefficients: Array
    is_empty: Array

    @classmethod
    def of(cls, union: Union, data: Standardised, labels: Array) -> Self:
        """From the labels of the rows that have a direction."""
        every = np.full(data.is_empty.size, -1)
        every[data.positions] = labels
        coefficients = np.zeros((every.size, max(each.dimension for each in union.subspaces)))
        for group, subspace in zip(members(labels), union.subspaces, strict=False):
            own = data.rows.take(group).coefficients(subspace) * data.sizes[group, None]
            coefficients[data.positions[group], : subspace.dimension] = own
        return cls(union, every, coefficients, data.is_empty)

    def entries(self, rows: Array, columns: Array) -> Array:
        """The estimates of cells at ``int32`` positions."""
        units = self.union.units
        values = np.where(self.is_empty[rows], units.means[columns], units.origins[columns])
        left = np.pad(self.coefficients, ((0, 0), (0, 1)))
        for group, subspace in zip(
            members(self.labels[rows] + 1)[1:], self.union.subspaces, strict=False
        ):
            right = np.zeros((units.scales.size, left.shape[1]))
            right[units.used, : subspace.dimension] = (
                subspace.loadings * units.scales[units.used, None]
            )
            values[group] += Factors(left, right).at(rows[group], columns[group])
        return values


class Clustering(NamedTuple):
    """A fit: the rows, their mixture, and the graph of the ``searched`` ones, if one was used."""

    units: Units
    data: Standardised
    mixture: Mixture
    settings: Settings
    searched: Array
    graph: csr_array | None

    def margins(self) -> Array:
        """Of every row, and NaN for those with no direction."""
        margins = np.full(self.data.is_empty.size, np.nan)
        margins[self.data.positions] = self.mixture.margins(self.data.rows)
        return margins

    def placed(self) -> Placed:
        subspaces = trimmed(self.data.rows, self.mixture, self.settings)
        union = Union(self.units, subspaces, self.mixture.sizes)
        return Placed.of(union, self.data, self.mixture.labels)


def cluster(cells: Cells, method: Method, settings: Settings) -> Clustering:
    """Search among a sample of the rows, and refine the result on all.

    Copies of a row would be each other's neighbours and vouch for each other, so they count once.
    """
    units = Units.of(cells)
    data = units.standardise(cells)
    hashes = fingerprints(cells)[data.positions]
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    distinct, copies = np.sort(firsts), firsts.argsort().argsort()[which]
    _check(cells, data, distinct.size, settings)
    size = max(SEARCHED_ROWS, _SEARCHED_PER_CLUSTER * (settings.n_clusters or 1))
    searched = np.sort(settings.rng.permutation(distinct)[:size])
    sample = data.rows.take(searched)
    settings = settings._replace(rules=settings.rules._replace(least_noise=least_noise(sample)))
    rough = settings._replace(tol=max(settings.tol, _SEARCH_TOL), max_iter=_SEARCH_ROUNDS)
    mixture, factors, graph = search(sample, method, rough)
    data = data._replace(rows=data.rows.scaled(np.ones(copies.size), factors))
    rows = data.rows if distinct.size == copies.size else data.rows.take(distinct)
    labels, is_sample = mixture.labels, searched.size < distinct.size
    if is_sample:
        report("assigning all rows", 0)
        labels = assign(rows, mixture.subspaces, mixture.sizes, settings.threads)
        labels[copies[searched]] = mixture.labels
    mixture = refine(rows, labels, settings, mixture.subspaces)
    if is_sample and (more := with_strays_gathered(rows, mixture, rough)) is not mixture:
        mixture = refine(rows, more.labels, settings, more.subspaces)
    mixture = mixture.for_rows(copies).in_order_of_appearance()
    settings = settings._replace(threads=Threads())  # The caller's threads end with its call.
    return Clustering(units.rescaled(1 / factors), data, mixture, settings, searched, graph)


def _check(cells: Cells, data: Standardised, n_distinct: int, settings: Settings) -> None:
    count, dimension = settings.n_clusters or 1, settings.rules.dimension or 0
    if not n_distinct:
        raise ValueError(
            f"There is nothing to cluster: no column varies, with n_samples={cells.shape[0]}."
        )
    if count > n_distinct:
        raise ValueError(
            f"n_clusters={count} is above the {n_distinct} distinct rows with values, of "
            f"n_samples={cells.shape[0]}."
        )
    if dimension >= (m := data.rows.shape[1]):
        raise ValueError(
            f"n_components={dimension} must be below the {m} columns that vary, of "
            f"n_features={cells.shape[1]}, or each subspace would hold every row."
        )
    if (numbers := count * max(data.positions.size, m * (dimension or 1))) > _MOST_NUMBERS / 5:
        raise ValueError(
            f"{count:,} clusters of {cells.shape[0]:,} x {cells.shape[1]:,} data would take "
            f"{40 * numbers / 1e9:,.1f} GB. Fit some of the rows, and predict the rest in batches."
        )
