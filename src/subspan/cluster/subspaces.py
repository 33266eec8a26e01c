"""``SubspaceClustering``."""

from typing import Any, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from subspan._convergence import warn_unconverged
from subspan._parameters import check_choice, check_count, check_positive, make_rng, refuse_weights
from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.fingerprints import find_twins, fingerprints
from subspan.linalg.threads import threads
from subspan.observations import Axis, Observations
from subspan.observations.features import FeaturesInMixin
from subspan.observations.labels import as_labels
from subspan.scaling import Scaling
from subspan.solvers.union.mixture import Settings
from subspan.solvers.union.search import Method
from subspan.solvers.union.solution import Clustering, Placed, cluster
from subspan.solvers.union.subspace import Rules


class SubspaceClustering(
    FeaturesInMixin,
    ClusterMixin,  # type: ignore[misc]
    OneToOneFeatureMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Group rows by the subspace that they lie near, and fill their gaps from it.

    Use it when rows come from several sources, each of low rank: points on rigid bodies, faces
    under changing light, machines in different regimes. The matrix as a whole may have full rank.
    A row of cluster ``k`` is modelled as

        x = t (A_k z + e),   z and e standard normal,

    where the size ``t`` is the row's own, so that only its direction counts. On the observed cells
    ``o`` its log-likelihood is, with ``C = I + A_o A_o'``,

        log share_k - log det(C) / 2 - |o| / 2 log(x_o' C^-1 x_o).

    Graphs of neighbours propose clusters. Each proposal is refined by K-subspaces with this
    likelihood, and the one whose clusters stand clearest of each other is kept. Dimensions are
    chosen by the Bayesian information criterion.

    The graphs hold 3,000 rows, or 60 for each cluster if that is more. After that a round costs
    ``n_clusters`` small regressions for each row, over its observed cells.

    Parameters
    ----------
    n_clusters : int, optional
        By default it is estimated, up to about 50. Give it if you know it.
    n_components : int, optional
        The dimension of every subspace. By default each has its own.
    method : {"auto", "self-expression", "ensemble", "k-subspaces"}
        Where proposals come from. ``"self-expression"`` regresses each row on the others, at
        several ridge penalties. ``"ensemble"`` joins the rows that 50 short runs of K-subspaces
        keep together. ``"auto"`` tries the first, and the second too if small data leaves rows in
        doubt. ``"k-subspaces"`` is one run from random bases, which often sticks; it needs
        ``n_clusters`` and ``n_components``.
    tol : float
        Stop when a round gains less log-likelihood than this for each cell.
    max_iter : int
        The most rounds on all rows.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads; -1 is every core. The answer does not depend on it.

    Attributes
    ----------
    labels_ : (n_rows,) array
        Clusters are numbered from 0 as they first appear. A row with no direction, because it is
        empty or all zeros, has -1.
    row_labels_ : (n_rows,) array
        The ids of those rows, or their positions.
    n_clusters_ : int
    dimensions_ : (n_clusters_,) array
    components_ : list of (dimension, n_columns) arrays
        An orthonormal basis of each subspace, strongest direction first.
    origin_ : (n_columns,) array
        The point that the subspaces pass through. It is zero, except that a column whose mean is
        over 100 standard deviations from zero is measured from its mean.
    margins_ : (n_rows,) array
        One less the ratio of a row's distance from its own subspace to that from the next, as the
        likelihood measures them: near 1 for a clear case and near 0 for a doubtful one.
    n_iter_ : int
    converged_ : bool

    References
    ----------
    Balzano, Szlam, Recht and Nowak (2012), K-subspaces with missing data. Lipor, Hong, Tan and
    Balzano (2021), Subspace clustering using ensembles of K-subspaces.

    Examples
    --------
    >>> from subspan.datasets import make_union
    >>> X, truth, _ = make_union([60, 60], 20, dimension=[2, 3], observed=0.7, random_state=0)
    >>> model = SubspaceClustering(random_state=0).fit(X)
    >>> sorted(model.dimensions_.tolist())
    [2, 3]
    >>> np.allclose(model.transform(X), truth, atol=1e-6)
    True
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_components: int | None = None,
        method: Method = "auto",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.method = method
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from an array or frame with gaps, a sparse array, or ``Observations``.

        NaN, null and masked cells are missing. In a sparse array an unstored cell is missing and a
        stored zero is an observation. ``y`` is ignored.
        """
        self._adopt(self._cluster(X))
        return self

    def _cluster(self, X: Any) -> Clustering:
        count, dimension = (
            None if value is None else check_count(name, value, 1)
            for name, value in (
                ("n_clusters", self.n_clusters),
                ("n_components", self.n_components),
            )
        )
        check_choice("method", self.method, get_args(Method))
        if self.method == "k-subspaces" and not (count and dimension):
            raise ValueError("method='k-subspaces' needs both n_clusters and n_components.")
        limits = check_positive("tol", self.tol), check_count("max_iter", self.max_iter, 1)
        data = _unweighted(X)
        with threads(self.n_jobs) as pool:
            settings = Settings(
                count, Rules(dimension, 0), *limits, make_rng(self.random_state), pool
            )
            found = cluster(data.cells, self.method, settings)
        self._rows, self._columns, self._is_table = data.row_axis, data.column_axis, data.is_table
        scaling, _ = Scaling.fit(data.cells, data.is_table, "auto")
        self._low, self._high = scaling.low, scaling.high
        self._hashes = fingerprints(data.cells)
        self._order = self._hashes.argsort(kind="stable")
        if not found.mixture.converged:
            warn_unconverged(self, self.max_iter, stacklevel=3)
        return found

    def _adopt(self, found: Clustering) -> None:
        self._placed, self._margins = found.placed(), found.margins()
        self.n_iter_, self.converged_ = found.mixture.n_iter, found.mixture.converged

    def _fitted(self) -> Placed:
        if not hasattr(self, "_placed"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._placed

    def predict(self, X: Any) -> Array:
        """The likeliest cluster of each row, from its observed cells. Training rows keep theirs."""
        return self._place(self._new_rows(X)).labels

    def transform(self, X: Any) -> Array:
        """The rows of ``X``, which may be new, with their gaps filled from their own subspaces.

        An empty row gets the columns' means, and a column that had no values stays missing.
        Fills keep to the data's bounds, such as zero or the ends of a rating scale.
        """
        cells = self._new_rows(X)
        cells.check_table_fits()
        table = np.full(cells.shape, np.nan)
        cells.write_into(table)
        if (gaps := np.isnan(table)).any():
            table[gaps] = self._entries(
                self._place(cells), *(at.astype(np.int32) for at in gaps.nonzero())
            )
        return table

    def predict_entries(self, rows: Any, cols: Any) -> Array:
        """The estimates of cells of the training rows, by their labels or else their positions."""
        placed = self._fitted()
        positions = known_positions(self._rows, rows), known_positions(self._columns, cols)
        return self._entries(placed, *(np.array(each) for each in np.broadcast_arrays(*positions)))

    def _entries(self, placed: Placed, rows: Array, columns: Array) -> Array:
        return np.clip(placed.entries(rows, columns), self._low[columns], self._high[columns])

    def _new_rows(self, X: Any) -> Cells:
        self._fitted()
        data = _unweighted(X)
        self._columns.require_width(data.column_axis, self)
        return data.on_columns(self._columns, of_table=self._is_table)

    def _place(self, cells: Cells) -> Placed:
        known = self._fitted()
        data = known.union.units.standardise(cells)
        twins, new = find_twins(self._hashes, self._order, fingerprints(cells)[data.positions])
        labels = known.labels[twins]
        with threads(self.n_jobs) as pool:
            labels[new] = known.union.labels(data.rows.take(new), pool)
            return Placed.of(known.union, data, labels)

    @property
    def labels_(self) -> Array:
        return self._fitted().labels

    @property
    def row_labels_(self) -> Array:
        self._fitted()
        return self._rows.ids()

    @property
    def n_clusters_(self) -> int:
        return len(self._fitted().union.subspaces)

    @property
    def dimensions_(self) -> Array:
        return np.array([each.dimension for each in self._fitted().union.subspaces])

    @property
    def components_(self) -> list[Array]:
        return self._fitted().union.components()

    @property
    def origin_(self) -> Array:
        return np.nan_to_num(self._fitted().union.units.origins)

    @property
    def margins_(self) -> Array:
        self._fitted()
        return self._margins

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def known_positions(axis: Axis, ids: Any) -> Array:
    """The positions of rows or columns, all of which must have been fitted."""
    positions = axis.locate(ids)
    if (unknown := positions == axis.size).any():
        raise ValueError(f"The data had no {axis.name} {as_labels(ids)[unknown].tolist()[0]!r}.")
    return positions


def _unweighted(X: Any) -> Observations:
    data = Observations(X)
    refuse_weights(data.weights, "Subspace clustering")
    return data
