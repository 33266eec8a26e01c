"""Regression where each sample is a matrix, and so are the coefficients."""

from typing import Any, Self

import numpy as np
from scipy import special
from scipy.sparse.linalg import LinearOperator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from subspan._parameters import (
    check_choice,
    check_count,
    check_positive,
    check_rank,
    check_share,
    make_rng,
)
from subspan._typing import Array
from subspan.linalg.cells import MOST_DENSE_CELLS
from subspan.linalg.threads import threads
from subspan.regression._linear import LinearRegressor, check_finite, unmasked
from subspan.solvers.iteration import Stop
from subspan.solvers.regression import paths
from subspan.solvers.regression.folds import make_folds
from subspan.solvers.regression.trace import Covariates
from subspan.solvers.regression.trace_sampler import check_size, sample

_SPARE_COMPONENTS = 3


def _samples(model: "TraceRegression") -> bool:
    return model.method == "bayes"


class TraceRegression(LinearRegressor):
    """Regression on matrices, ``y_i = <X_i, A> + c + noise``, where ``A`` has low rank.

    About ``3 r (M + N)`` samples determine an ``M x N`` matrix of rank ``r``. With the loss
    ``f(A) = |y - <X, A> - c|^2 / (2 n)``, the methods are:

    ``"nuclear"``
        Minimises ``f + alpha |A|_*``, which is convex. ``A = 0`` once ``alpha`` reaches the largest
        singular value of ``sum y_i X_i / n``.
    ``"schatten"``
        Minimises ``f + alpha sum s_j(A)^p`` locally (Rohde and Tsybakov, 2011), from a nuclear-norm
        fit. It shrinks large singular values less.
    ``"rank"``
        Minimises ``f`` locally at a given rank, by projected gradient descent.
    ``"bayes"``
        The posterior mean of ``A = U V'``, by Gibbs sampling, with a learnt prior variance for each
        component. It alone gives intervals.

    ``X`` is an array of shape ``(n, M, N)``. With ``coef_shape``, it may instead have the matrices
    flattened, row by row, in the rows of an array, a sparse array or a SciPy ``LinearOperator``.
    The entries are not standardised, for that would change the rank.

    Parameters
    ----------
    method : {"nuclear", "schatten", "rank", "bayes"}, optional
        By default ``"nuclear"``, or ``"rank"`` if ``n_components`` is given.
    alpha : float, optional
        For the first two methods. By default it is chosen by five-fold cross-validation.
    n_components : int, optional
        For the last two. By default the cross-validated rank, and three more for sampling.
    p : float
        The Schatten exponent, between 0 and 1.
    coef_shape : (int, int), optional
        One side may be -1.
    fit_intercept : bool
    n_draws : int
        The sweeps of the sampler to average. Half as many more are thrown away first.
    tol : float
        For ``"nuclear"``, the duality gap as a share of the objective. Otherwise, the last step as
        a share of the solution.
    max_iter : int
    random_state : int, Generator or RandomState, optional
    n_jobs : int
        Threads for the folds; -1 is one for each core.

    Attributes
    ----------
    coef_ : (M, N) array
    intercept_ : float
    rank_ : int
    alpha_ : float or None
    objective_ : float
        Not for ``"bayes"``.
    duality_gap_ : float
        For ``"nuclear"``: no matrix has an objective below ``objective_ - duality_gap_``.
    coef_std_, noise_variance_ : (M, N) array, float
        For ``"bayes"``: each entry's posterior standard deviation, and the noise's posterior mean.
    n_iter_ : int
    converged_ : bool
        The sampler makes a fixed number of sweeps, and reports True.

    Notes
    -----
    A step of descent costs two products with ``X`` and one SVD. A sweep of the sampler costs
    ``n r^2 (M^2 + N^2)``, and the model keeps the factors of at most 200 draws.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((60, 10, 12))
    >>> A = np.outer(np.arange(10), np.ones(12))
    >>> model = TraceRegression(n_components=1).fit(X, np.einsum("nij,ij", X, A))
    >>> np.allclose(model.coef_, A, atol=1e-3)
    True
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        alpha: float | None = None,
        n_components: int | None = None,
        p: float = 0.5,
        coef_shape: tuple[int, int] | None = None,
        fit_intercept: bool = True,
        n_draws: int = 400,
        tol: float = 1e-6,
        max_iter: int = 10_000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.method = method
        self.alpha = alpha
        self.n_components = n_components
        self.p = p
        self.coef_shape = coef_shape
        self.fit_intercept = fit_intercept
        self.n_draws = n_draws
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the penalty or the rank if need be, and fit."""
        method = self.method or ("nuclear" if self.n_components is None else "rank")
        check_choice("method", method, ("nuclear", "schatten", "rank", "bayes"))
        stop = Stop(check_positive("tol", self.tol), check_count("max_iter", self.max_iter, 1))
        n_draws, rng = check_count("n_draws", self.n_draws, 2), make_rng(self.random_state)
        X, shape = _flatten(X, self.coef_shape)
        if isinstance(X, LinearOperator):
            check_finite("y", y := column_or_1d(unmasked(y), dtype=np.float64, warn=True))
            check_consistent_length(np.empty(X.shape[0]), y)
            check_finite("The product of X with ones", X @ np.ones(X.shape[1]))
            self.n_features_in_ = X.shape[1]
        else:
            X, y = self._training_data(X, y)
        data = Covariates.of(X, _matrix_shape(shape, X.shape[1]), y, bool(self.fit_intercept))
        if _samples(self):
            check_size(data, check_count("n_components", self.n_components or 1, 1))

        with threads(self.n_jobs) as pool:
            scale = paths.Scale.of(loss := data.loss())
            family, setting = self._family(method, scale)
            if setting is None:
                folds = [data.fold(*rows) for rows in make_folds(len(y), rng)]
                setting = paths.cross_validate(family, folds, pool)[0]
            result = paths.fit_at(family, loss, setting, None if _samples(self) else stop)
            self.alpha_ = float(setting) if isinstance(family, paths.Schatten) else None
            if _samples(self):
                rank = self.n_components or min(int(setting) + _SPARE_COMPONENTS, *data.shape)
                size = scale.size / np.sqrt(X.shape[1])
                posterior = sample(data, result.solution, size, rank, n_draws, rng)
                self.coef_, self.coef_std_, self.noise_variance_, self._draws = posterior
                self._centres, self._n_samples = X.T @ np.full(len(y), 1 / len(y)), len(y)
                self.rank_ = posterior.rank()
                self._record_convergence(n_draws + n_draws // 2, True)
            else:
                self.coef_, self.rank_ = result.solution.toarray(), result.solution.rank
                self.objective_ = result.objective
                if method == "nuclear":
                    self.duality_gap_ = result.residual * result.objective
                self._record_convergence(result.n_iter, result.converged)
        self.intercept_ = float(np.mean(y - X @ self.coef_.ravel())) if data.intercept else 0.0
        return self

    def predict(self, X: Any) -> Array:
        """The expected response of each matrix, given in any form that ``fit`` takes."""
        return np.asarray(self._new_matrices(X) @ self.coef_.ravel() + self.intercept_)

    @available_if(_samples)  # type: ignore[untyped-decorator]
    def predict_interval(
        self, X: Any, level: float = 0.9, *, noise: bool = True
    ) -> tuple[Array, Array]:
        """Bounds on a new response for each matrix or, with ``noise=False``, on its mean."""
        X, centred = self._new_matrices(X), bool(self.fit_intercept)
        variances = np.full(X.shape[0], self.noise_variance_ * (noise + centred / self._n_samples))
        for draw in self._draws:
            error = (draw.toarray() - self.coef_).ravel()
            variances += (X @ error - centred * self._centres @ error) ** 2 / len(self._draws)
        return _around(X @ self.coef_.ravel() + self.intercept_, np.sqrt(variances), level)

    @available_if(_samples)  # type: ignore[untyped-decorator]
    def coef_interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """Bounds on each coefficient, from its posterior mean and standard deviation."""
        check_is_fitted(self)
        return _around(self.coef_, self.coef_std_, level)

    def _new_matrices(self, X: Any) -> Any:
        check_is_fitted(self)
        X, _ = _flatten(X, self.coef_.shape)
        if not isinstance(X, LinearOperator):
            return self._new_data(X)
        _matrix_shape(self.coef_.shape, X.shape[1])
        return X

    def _family(self, method: str, scale: paths.Scale) -> tuple[paths.Family, float | None]:
        """The penalties of the method, and the setting if it was given."""
        by_rank = method in ("rank", "bayes")
        if getattr(self, unused := "alpha" if by_rank else "n_components") is not None:
            fitting = "'nuclear' or 'schatten'" if by_rank else "'rank' or 'bayes'"
            raise ValueError(f"{unused} is for method={fitting}, not {method!r}.")
        if not by_rank:
            if method == "schatten" and check_positive("p", self.p) >= 1:
                raise ValueError(f"p must lie between 0 and 1, got {self.p!r}.")
            alpha = None if self.alpha is None else check_positive("alpha", self.alpha)
            return paths.Schatten(scale, self.p if method == "schatten" else 1), alpha
        rank = self.n_components
        if rank is not None:
            check_rank(rank, 1, M=scale.shape[0], N=scale.shape[1])
        return paths.Ranks(scale), rank


def _flatten(X: Any, shape: Any) -> tuple[Any, Any]:
    """The matrices in rows, and their shape if it is known."""
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(X.shape) != 3:
        return X, shape
    X = np.asarray(unmasked(X))
    if shape is not None and _matrix_shape(shape, X[0].size) != X.shape[1:]:
        raise ValueError(f"Expected matrices of shape {tuple(shape)}, got {X.shape[1:]}.")
    if X.dtype.kind == "f":
        check_finite("X", X)
    return X.reshape(len(X), -1), X.shape[1:]


def _matrix_shape(shape: Any, size: int) -> tuple[int, int]:
    if shape is None:
        raise ValueError("Give X as an array of shape (n, M, N), or give coef_shape=(M, N).")
    try:
        height, width = np.broadcast_to(0, size).reshape(shape).shape
    except (TypeError, ValueError):
        raise ValueError(f"coef_shape={shape} is not a matrix of {size} features.") from None
    if size > MOST_DENSE_CELLS:
        raise ValueError(
            f"A {height:,} x {width:,} matrix of coefficients would take {8e-9 * size:,.1f} GB. "
            "To complete a matrix from its entries, use LowRankImputer."
        )
    return height, width


def _around(means: Array, deviations: Array, level: float) -> tuple[Array, Array]:
    margins = special.ndtri((1 + check_share("level", level)) / 2) * deviations
    return means - margins, means + margins
