"""PCA of a weighted covariance matrix."""

from typing import Any, Literal, Self, get_args

import numpy as np

from subspan._parameters import check_choice
from subspan._typing import Array
from subspan.decomposition.base import PCAEstimator, with_fixed_signs
from subspan.decomposition.inputs import Data, Units, group_labels
from subspan.linalg.axes import adjoint, power
from subspan.linalg.threads import Threads, threads
from subspan.observations import Axis
from subspan.solvers.pca.em import Noise, Problem
from subspan.solvers.pca.fitting import Solution, solve
from subspan.solvers.pca.model import Model
from subspan.solvers.pca.samples import FullSamples
from subspan.theory.pca import checked, optimal_weights, recovery_threshold

Weighting = Literal["auto", "optimal", "inverse_variance"]

_TOL, _MAX_ITER = 0.1, 1000


class WeightedPCA(PCAEstimator):
    """The leading eigenvectors of ``sum_i w_i (x_i - mean)^H (x_i - mean) / sum_i w_i``.

    The weights are given, or follow from each sample's noise variance ``v``, known or estimated.
    The optimal ones, ``1 / (v (theta^2 + v))``, depend on a component's amplitude ``theta``, so
    each component comes from a covariance matrix of its own. Unlike the paper's, each is taken
    orthogonal to those before it, so that two of like amplitude cannot coincide.

    The data are real or complex, and have no gaps. For gaps, use ``HeteroscedasticPCA``, which also
    supplies the estimates of variances, amplitudes and rank here.

    Parameters
    ----------
    n_components : int, optional
        By default, those that stand out from the noise: at least 1 and at most 64.
    weighting : {"auto", "optimal", "inverse_variance"}
        "auto" takes ``sample_weight`` if ``fit`` gets it, and optimal weights otherwise.
    center : bool
        Whether to subtract the weighted mean. Optimal weights take the first component's.
    n_jobs : int, optional

    Attributes
    ----------
    components_ : (n_components_, n_features) array
    explained_variance_ : (n_components_,) array
        The weighted variance along each.
    weights_ : (n_samples, n_components_) array
        With a mean of 1 for each component.
    noise_variance_ : (n_samples,) array, or None under ``sample_weight``
    amplitudes_ : (n_components_,) array, or None under ``sample_weight``
        The standard deviation of the signal along each component, without upward bias.
    mean_ : (n_features,) array

    References
    ----------
    Hong, Yang, Fessler and Balzano (2023), Optimally weighted PCA for high-dimensional
    heteroscedastic data.

    Examples
    --------
    >>> from subspan.datasets import make_sources
    >>> X, source, truth = make_sources([500, 500], 100, 1, [0.1, 3.25], random_state=0)
    >>> pca = WeightedPCA(1).fit(X, noise_variance=np.where(source, 3.25, 0.1))
    >>> print((pca.components_ @ truth.T) ** 2 > 0.97)
    [[ True]]
    """

    noise_variance_: Array | None
    amplitudes_: Array | None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        weighting: Weighting = "auto",
        center: bool = True,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.weighting = weighting
        self.center = center
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: None = None,
        sample_weight: Any = None,
        noise_variance: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from a table and at most one of the following. ``y`` is ignored.

        With none of them, a noise variance is estimated for each row.

        Parameters
        ----------
        sample_weight : (n_samples,) array
            Weights to use as they are. Larger is better, and 2 counts a row twice.
        noise_variance : (n_samples,) array
            The known noise variance in each cell of a row. Larger is worse.
        groups : (n_samples,) labels
            The source of each row. A noise variance is estimated for each source.
        """
        check_choice("weighting", self.weighting, get_args(Weighting))
        if sum(each is not None for each in (sample_weight, noise_variance, groups)) > 1:
            raise ValueError("Give only one of sample_weight, noise_variance and groups.")
        if sample_weight is not None and self.weighting != "auto":
            raise ValueError(f"weighting={self.weighting!r} makes its own sample_weight.")
        with threads(self.n_jobs) as pool:
            data = self._read(X, pool, reset=True)
            table, n = _full_table(data), data.rows.size
            rank = self._given_rank(*table.shape)
            if sample_weight is not None:
                given = _per_row("sample_weight", sample_weight, n, or_zero=True)
                if not given.any():
                    raise ValueError("sample_weight is zero for every row.")
                if rank is None:
                    used = data._replace(values=table[given > 0])
                    rank = len(self._estimate(used, "sample", None, None, pool).fit.model.factors)
                weights = np.tile(given[:, None] / given.max(), rank)
                self.noise_variance_ = self.amplitudes_ = None
            else:
                weights = self._weights(data, rank, noise_variance, groups, pool)
            self.weights_ = weights / weights.mean(axis=0)
            self._decompose(data, pool)
        return self

    def transform(self, X: Any) -> Array:
        """The coordinates of each row along the components."""
        with threads(self.n_jobs) as pool:
            table = _full_table(self._read(X, pool, reset=False))
        return np.asarray((table - self.mean_) @ adjoint(self.components_))

    def _estimate(
        self, data: Data, noise: Noise, codes: Array | None, rank: int | None, pool: Threads,
        known: Array | None = None,
    ) -> Solution:  # fmt: skip
        units = Units.of(data, self.center, standardize=False)
        samples = units.samples(data)
        codes = np.arange(samples.shape[0]) if codes is None else codes
        problem = Problem(
            samples, codes, noise, units.variances, bool(self.center), _TOL, _MAX_ITER, pool
        )
        self._warn(solution := solve(problem, units.mean, rank, known))
        if not solution.detection.rank:
            data.check_no_cell_swamps()
        return solution

    def _weights(
        self, data: Data, rank: int | None, variances: Any, groups: Any, pool: Threads
    ) -> Array:
        n, d = data.rows.size, data.columns.size
        if variances is not None:
            known, codes = np.unique(_per_row("noise_variance", variances, n), return_inverse=True)
            solution = self._estimate(data, "known", codes, rank, pool, known)
        elif groups is not None:
            codes = Axis.factorise("group", group_labels(groups, data.rows))[1]
            solution = self._estimate(data, "group", codes, rank, pool)
        else:
            solution = self._estimate(data, "sample", None, rank, pool)
        v = solution.row_noise
        amplitudes = solution.detection.shrinkage * np.linalg.norm(
            solution.fit.model.factors, axis=1
        )
        self.noise_variance_, self.amplitudes_ = v, amplitudes
        if self.weighting == "inverse_variance":
            return np.tile(1 / v[:, None], amplitudes.size)
        # A component that is not seen gets the weights of the weakest that could be.
        least = recovery_threshold(n / d, v, weights="optimal")
        return optimal_weights(np.maximum(amplitudes, least), v).T

    def _decompose(self, data: Data, pool: Threads) -> None:
        units, (n, k) = Units.of(data, self.center, standardize=False), self.weights_.shape
        table = _full_table(data)
        samples = FullSamples(table - units.origin if units.origin.any() else table, units.live)
        # Rows that share their first weight share them all.
        _, first, codes = np.unique(self.weights_[:, 0], return_index=True, return_inverse=True)
        samples, codes = samples.compressed(codes, units.mean, pool)
        weights = self.weights_[first][codes] / n
        mean = units.mean
        if self.center:
            roots = np.sqrt(samples.counts)
            mean = np.where(units.live, weights[:, 0] * roots @ samples.table, mean)
        model = Model(np.empty((0, mean.size)), mean, np.ones(mean.size))
        if np.allclose(weights, weights[:, :1], rtol=1e-12, atol=0):
            values, axes = samples.axes(model, weights[:, :0], weights[:, 0], k, pool)
        else:
            values, axes = np.empty(k), np.empty((k, mean.size), samples.dtype)
            for j in range(k):
                tops, leading = samples.axes(model, weights[:, :0], weights[:, j], j + 1, pool)
                # The strongest direction among these that is orthogonal to the earlier components.
                free = adjoint(np.linalg.svd(leading @ adjoint(axes[:j]))[0][:, -1:])
                values[j], axes[j] = power(free[0]) @ tops, free[0] @ leading
        self.components_, self.explained_variance_ = with_fixed_signs(axes), values
        self.mean_ = units.origin + mean


def _full_table(data: Data) -> Array:
    if isinstance(data.values, np.ndarray):
        return data.values
    raise ValueError(
        "WeightedPCA takes no gaps, such as NaN or the unstored cells of a sparse array. "
        "HeteroscedasticPCA does."
    )


def _per_row(name: str, values: Any, n: int, *, or_zero: bool = False) -> Array:
    array = checked(name, values, or_zero=or_zero)
    if array.shape not in ((), (n,)):
        raise ValueError(f"{name} needs a number for each of {n} rows, got shape {array.shape}.")
    return np.broadcast_to(array, n)
