"""PCA that learns how noisy each source, sample or feature is, and takes gaps."""

import warnings
from copy import deepcopy
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from subspan._base import EmptyColumnWarning
from subspan._parameters import check_choice, check_count, check_positive, check_standardize
from subspan._typing import Array
from subspan.decomposition.base import PCAEstimator, with_fixed_signs
from subspan.decomposition.inputs import Data, Units, group_labels
from subspan.linalg.axes import adjoint, power
from subspan.linalg.threads import Threads, threads
from subspan.observations import Axis
from subspan.solvers.pca.em import Noise, Problem
from subspan.solvers.pca.fitting import solve
from subspan.solvers.pca.model import Posterior
from subspan.solvers.pca.samples import FullSamples, Samples
from subspan.solvers.pca.stream import State
from subspan.theory import SourceAdvice, advise_sources

NoiseChoice = Literal["auto", "equal", "group", "sample", "feature"]

_WARM_UP = 1000  # A stream's rows are kept, and fitted afresh, until there are this many.


class HeteroscedasticPCA(PCAEstimator):
    """PCA for samples or features of unequal quality, with or without gaps, real or complex.

    It fits ``x_i = mean + z_i F + noise`` to the observed cells by maximum likelihood, with
    standard Gaussian scores ``z_i`` and unknown noise variances (HePPCAT). Those are shrunk toward
    each other as far as the data ask, and count only the degrees of freedom that ``F`` leaves. If
    they turn out equal and there are no gaps, the result is that of ``sklearn.decomposition.PCA``.

    A step costs ``k`` per cell without gaps, and ``k^2`` per observed cell with them. Without gaps,
    a large group of samples is first reduced to its covariance matrix.

    Parameters
    ----------
    n_components : int, optional
        By default, those that stand out from the noise: at least 1 and at most 64.
    noise : {"auto", "group", "sample", "feature", "equal"}
        What has a noise variance of its own. "auto" is each group if ``fit`` gets groups, and
        otherwise each sample. "feature" is factor analysis, and "equal" probabilistic PCA.
    center : bool
        Whether to fit a mean.
    standardize : bool or "auto"
        Whether to divide each column by its standard deviation first, as columns in different units
        need. Components, scores and variances are then in those standard units. "auto" does so
        if the columns' spreads differ more than tenfold.
    memory : float, optional
        For tracking with ``partial_fit``: the rows after which a sample's weight falls by ``e``.
    tol : float
        Stop once the parameters seem within this many standard errors of their limit.
    max_iter : int
    n_jobs : int, optional
        Threads; -1 is every core. The answer does not depend on it.

    Attributes
    ----------
    components_ : (n_components_, n_features) array
        Orthonormal, strongest first.
    amplitudes_ : (n_components_,) array
        The standard deviation of the signal along each, with the upward bias of high dimensions
        removed. It is 0 for a component within the reach of noise.
    explained_variance_, explained_variance_ratio_ : (n_components_,) arrays
        The fitted variance along each, noise and bias included, as in scikit-learn.
    noise_variance_ : float or array
        One number, or one for each of ``groups_``, of the rows last fitted, or of the features.
    groups_ : array or None
    mean_, scale_ : (n_features,) arrays
        The mean of a column with no values is NaN.
    standardized_ : bool
    rank_ : int
        How many of the components stand out from the noise.
    n_samples_seen_, n_iter_ : int
    converged_ : bool

    References
    ----------
    Hong, Gilman, Balzano and Fessler (2021), HePPCAT: probabilistic PCA for data with
    heteroscedastic noise.

    Examples
    --------
    >>> from subspan.datasets import make_sources
    >>> X, source, truth = make_sources([200, 800], 30, [2, 1.4], [0.1, 3], random_state=0)
    >>> pca = HeteroscedasticPCA().fit(X, groups=source)
    >>> pca.rank_, pca.noise_variance_.round(1)
    (2, array([0.1, 3. ]))
    """

    noise_variance_: Any
    standardized_: bool
    _units: Units
    _groups: "pd.Index[Any] | None"
    _tallies: Array  # For each group, its rows that have values and its cells.
    _kept: "tuple[Data, pd.Index[Any] | None] | None"  # The rows of a stream's warm-up.

    def __init__(
        self,
        n_components: int | None = None,
        *,
        noise: NoiseChoice = "auto",
        center: bool = True,
        standardize: bool | Literal["auto"] = False,
        memory: float | None = None,
        tol: float = 0.1,
        max_iter: int = 1000,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.center = center
        self.standardize = standardize
        self.memory = memory
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None, groups: Any = None) -> Self:
        """Learn from an array or frame, a sparse array, or ``Observations``.

        NaN, null and masked cells are missing, and so is an unstored cell of a sparse array.
        ``groups`` labels the source of each row. ``y`` is ignored.
        """
        with threads(self.n_jobs) as pool:
            data = self._read(X, pool, reset=True)
            if not data.numbers.size:
                raise ValueError("The data have no values: every cell is missing.")
            labels = self._labels(groups, data)
            self._fit(data, labels, self._given_rank(data.rows.size, data.columns.size), pool)
        self._kept = None
        if (empty := np.flatnonzero(~self._units.seen)).size:
            names = data.columns.ids(empty[:10]).tolist()
            message = f"Columns with no values stay missing: {names}."
            warnings.warn(message, EmptyColumnWarning, stacklevel=2)
        return self

    def fit_transform(self, X: Any, y: None = None, groups: Any = None) -> Any:
        """``fit``, and then ``transform`` with the same groups."""
        return self.fit(X, groups=groups).transform(X, groups=groups)

    def partial_fit(self, X: Any, y: None = None, groups: Any = None) -> Self:
        """Learn from more rows, however few, in memory that does not grow. Groups may be new.

        The first 1,000 rows are fitted together, which settles the rank unless it is given. Later
        ones are seen once, by stepwise EM. It also carries on from ``fit``.
        """
        memory = np.inf if self.memory is None else check_positive("memory", self.memory)
        is_first = not hasattr(self, "components_")
        with threads(self.n_jobs) as pool:
            data = self._read(X, pool, reset=is_first)
            labels, rank = self._labels(groups, data), self._given_rank(*[data.columns.size] * 2)
            if not is_first and self._noise(labels) != self._state.noise:
                raise ValueError("Keep noise as it was, and give groups in every call or in none.")
            if is_first or self._kept is not None:
                rows, names = self._keep(data, labels, is_first)
                n, before = rows.rows.size, 0 if is_first else self._n_refitted
                if n >= min(2 * before, _WARM_UP) or n <= 2 * self.n_components_ + 16:
                    self._fit(rows, names, rank, pool)
                    if self._state.noise == "sample":
                        self.noise_variance_ = self.noise_variance_[-data.rows.size :]
                    return self
            self._units = self._units.widened(data, self.center, self.standardized_)
            problem = self._problem(data, labels, pool)
            self._publish(self._state.learn(problem, memory))
        return self

    def transform(self, X: Any, groups: Any = None) -> Array:
        """The coordinates of each row along the components.

        A row with gaps gets the expected coordinates of its complete self. With noise by feature,
        the projection weights each feature by its precision. Without ``groups``, or in a group
        that is new, a row's own residuals tell how noisy it is.
        """
        with threads(self.n_jobs) as pool:
            samples, units = self._new(X, groups, pool)
            model, projector = self._state.model, adjoint(self.components_)
            if self._state.noise == "feature":
                projector = projector / model.column_noise[:, None]
                projector = projector @ np.linalg.pinv(self.components_ @ projector, 0, True)
            if isinstance(samples, FullSamples):
                return np.asarray(samples.table @ projector - model.mean @ projector)
            scores = self._state.infer(samples, units, pool)[0].scores
            residuals = samples.residuals(model, scores, slice(0, len(scores)))
            return np.asarray(scores @ (model.factors @ projector) + residuals @ projector)

    def denoise(self, X: Any, groups: Any = None) -> Array:
        """The expected signal in every cell, gaps included. Noisy rows shrink toward the mean."""
        scores = self._infer(X, groups, is_dense=True)[0].scores
        return np.asarray(scores @ self._state.model.factors * self.scale_ + self.mean_)

    def score_samples(self, X: Any, groups: Any = None) -> Array:
        """The log density of each row's observed cells, in the units of the components.

        Columns that were constant or empty in training do not count.
        """
        return self._infer(X, groups)[1]

    def score(self, X: Any, y: None = None, groups: Any = None) -> float:
        """The mean of ``score_samples``."""
        return float(self.score_samples(X, groups).mean())

    def advise(self, component: int | None = None, **settings: Any) -> SourceAdvice:
        """What each group is worth, and what plain PCA, weights or dropping it would recover.

        A group that shows a share ``r`` of its cells counts as complete, with noise ``v / r``.

        Parameters
        ----------
        component : int, optional
            From 0. By default the weakest that stands out, since it has the most at stake.
        **settings
            ``n_draws`` and ``random_state``, as for ``subspan.theory.advise_sources``.
        """
        check_is_fitted(self)
        if self._groups is None:
            raise ValueError("Advice is about sources: name each row's with fit(X, groups=...).")
        which = max(self.rank_ - 1, 0) if component is None else component
        if check_count("component", which, 0) >= self.n_components_:
            raise ValueError(f"component must be below {self.n_components_}, got {which}.")
        rows, cells = self._tallies
        if not (has_values := rows > 0).any():
            raise ValueError("No column varies, so there is nothing to advise on.")
        d = int(self._units.live.sum())
        return advise_sources(
            rows[has_values], d, self.amplitudes_[which],
            self._state.levels[has_values] * d * rows[has_values] / cells[has_values],
            names=self._groups[has_values], dtype=self.components_.dtype, **settings,
        )  # fmt: skip

    def _noise(self, labels: Any) -> Noise:
        check_choice("noise", self.noise, get_args(NoiseChoice))
        if self.noise == "auto":
            return "sample" if labels is None else "group"
        if labels is None and self.noise == "group":
            raise ValueError("noise='group' needs the source of each row: pass groups.")
        if labels is not None and self.noise != "group":
            raise ValueError(f"groups has no use with noise={self.noise!r}; leave one of them out.")
        return self.noise

    def _labels(self, groups: Any, data: Data) -> "pd.Index[Any] | None":
        self._noise(groups)
        return None if groups is None else group_labels(groups, data.rows)

    def _keep(
        self, data: Data, labels: "pd.Index[Any] | None", is_first: bool
    ) -> "tuple[Data, pd.Index[Any] | None]":
        """All rows of the warm-up so far."""
        if not is_first and self._kept is not None:
            rows, names = self._kept
            data = rows.then(data)
            labels = None if names is None or labels is None else names.append(labels)
        self._kept = deepcopy((data, labels)) if data.rows.size < _WARM_UP else None
        return data, labels

    def _problem(self, data: Data, labels: "pd.Index[Any] | None", pool: Threads) -> Problem:
        """Also counts these rows to their groups."""
        noise, samples = self._noise(labels), self._units.samples(data)
        units = np.arange(data.rows.size) * (noise == "sample")
        if labels is not None and self._groups is not None:
            new = labels[~labels.isin(self._groups)].unique()
            self._groups = self._groups.append(new) if len(new) else self._groups
            units, size = self._groups.get_indexer(labels), len(self._groups)
            tallies = [
                np.bincount(units, each, size) for each in (samples.sizes > 0, samples.sizes)
            ]
            self._tallies = np.pad(self._tallies, ((0, 0), (0, len(new)))) + tallies
        return Problem(
            samples, units, noise, self._units.variances, bool(self.center),
            check_positive("tol", self.tol), check_count("max_iter", self.max_iter, 1), pool,
        )  # fmt: skip

    def _fit(
        self, data: Data, labels: "pd.Index[Any] | None", rank: int | None, pool: Threads
    ) -> None:
        self.standardized_ = bool(self.standardize)
        if check_standardize(self.standardize) == "auto":
            self.standardized_ = Units.of(data, True, standardize=False, exact=True).are_unlike
        self._units = Units.of(data, self.center, self.standardized_, self.noise == "feature")
        self._groups = None
        if labels is not None:
            self._groups = Axis.factorise("group", labels)[0].labels
            self._tallies = np.zeros((2, labels.nunique()))
        problem = self._problem(data, labels, pool)
        solution = solve(problem, self._units.mean, rank)
        if not solution.detection.rank:
            data.check_no_cell_swamps()
        self._n_refitted: int = data.rows.size
        self._publish(State.of(problem, solution))
        self.rank_ = solution.detection.rank
        self.n_iter_, self.converged_ = solution.fit.n_iter, solution.fit.converged
        self._warn(solution)

    def _publish(self, state: State) -> None:
        self._state, model, units = state, state.model, self._units
        _, sizes, axes = np.linalg.svd(model.factors, full_matrices=False)
        self.components_ = with_fixed_signs(axes)
        signal = state.shrinkage[:, None] * model.factors @ adjoint(axes)
        self.amplitudes_: Array = np.linalg.norm(signal, axis=0)
        columns = np.where(units.live, model.column_noise, 0) * state.mean_noise
        self.explained_variance_: Array = sizes**2 + power(axes) @ columns
        total = (sizes**2).sum() + columns.sum()
        self.explained_variance_ratio_: Array = self.explained_variance_ / (total or 1)
        by_kind = {"feature": columns, "equal": float(state.levels[0])}
        self.noise_variance_ = by_kind.get(state.noise, state.levels)
        self.groups_ = None if self._groups is None else self._groups.to_numpy()
        self.mean_ = np.where(units.seen, units.origin + units.scale * model.mean, np.nan)
        self.scale_, self.n_samples_seen_ = units.scale, state.n_seen

    def _new(
        self, X: Any, groups: Any, pool: Threads, is_dense: bool = False
    ) -> tuple[Samples, Array | None]:
        data = self._read(X, pool, reset=False)
        if is_dense:
            data.check_table_fits()
        if groups is None:
            return self._units.samples(data), None
        if self._groups is None:
            raise ValueError("The model was fitted without groups, so it cannot use them now.")
        known = Axis("group", len(self._groups), self._groups)
        return self._units.samples(data), known.locate(group_labels(groups, data.rows))

    def _infer(self, X: Any, groups: Any, is_dense: bool = False) -> tuple[Posterior, Array]:
        with threads(self.n_jobs) as pool:
            samples, units = self._new(X, groups, pool, is_dense)
            return self._state.infer(samples, units, pool)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
