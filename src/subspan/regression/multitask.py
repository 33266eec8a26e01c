"""Related regressions, each with its own samples, that learn from one another."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from subspan._parameters import check_count, check_positive, make_rng
from subspan._typing import Array
from subspan.linalg.threads import threads
from subspan.observations.labels import Axis, Labels, as_labels
from subspan.regression._linear import LinearRegressor, check_finite, unmasked
from subspan.solvers.iteration import Stop
from subspan.solvers.regression.design import Units
from subspan.solvers.regression.tasks import by_task, fit_tasks, in_row_space


class MultiTaskRegression(LinearRegressor):
    """One regression for each task, such as a school or a sensor, tied together by a low rank.

    Task ``t`` has the coefficients ``w + v_t``. With standardised features, a column of ones among
    them, and ``V = [v_1 ... v_T]``, it minimises ::

        (sum_t |y_t - X_t (w + v_t)|^2 + mean_alpha_ |w|^2) / (2 n) + alpha sum_j s_j(V)^p

    The shared intercept is not penalised. For ``p = 1`` the tasks differ along a few shared
    features, and for ``p = 2`` each is a ridge regression toward the mean. Over all ``alpha``, the
    solutions are those of Argyriou, Micchelli, Pontil and Ying (2008), who raise the penalty to the
    power ``2 / p``; here they are found by proximal gradient descent.

    Parameters
    ----------
    alpha : float, optional
        By default it is chosen by five-fold cross-validation within each task.
    p : float
        Above 0 and at most 2. Below 1 the problem is not convex, and the optimum is local.
    shared_mean : bool
        Without it, the slopes in ``w`` are zero.
    fit_intercept : bool
    tol : float
        For ``p = 1``, the duality gap as a share of the objective. Otherwise, the last step as a
        share of the solution.
    max_iter : int
    random_state : int, Generator or RandomState, optional
        Seeds the folds.
    n_jobs : int
        Threads for the folds; -1 is one for each core.

    Attributes
    ----------
    tasks_ : (n_tasks,) array
        The labels, sorted.
    coef_, intercept_ : (n_tasks, n_features) and (n_tasks,) arrays
    shared_coef_, shared_intercept_ : (n_features,) array and float
        The mean, which also predicts for a task that was not seen.
    components_ : (rank_, n_features + fit_intercept) array
        The shared features: orthonormal weights on the standardised features, and last on the ones.
    singular_values_ : (rank_,) array
        How much the tasks differ along each.
    rank_ : int
    alpha_, mean_alpha_ : float
        The second is always learnt, from the marginal likelihood of the pooled samples.
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    A step costs ``n_features^2`` for each task, however many samples it has. With fewer samples
    than features in all, their number takes that place. ``X`` must be dense.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, tasks = rng.standard_normal((300, 5)), np.repeat(["a", "b", "c"], 100)
    >>> y = X[:, 0] * np.repeat([1, 2, 3], 100)
    >>> model = MultiTaskRegression(random_state=0).fit(X, y, tasks)
    >>> model.predict([[1, 0, 0, 0, 0]] * 3, ["a", "c", "new"]).round(1)
    array([1., 3., 2.])
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        p: float = 1.0,
        shared_mean: bool = True,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 10_000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.alpha = alpha
        self.p = p
        self.shared_mean = shared_mean
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def fit(self, X: Any, y: Any, tasks: Any = None) -> Self:
        """Fit the stacked samples. ``tasks`` holds each one's label; by default all share one."""
        stop = Stop(check_positive("tol", self.tol), check_count("max_iter", self.max_iter, 1))
        if (p := check_positive("p", self.p)) > 2:
            raise ValueError(f"p must be at most 2, got {self.p!r}.")
        X, y = self._training_data(X, y)
        self._axis, codes = Axis.factorise("task", _labels(0 if tasks is None else tasks, len(y)))
        intercept = bool(self.fit_intercept)
        self._units = Units.of(X, centre=intercept)
        self._level = float(Units.of(y[:, None], centre=intercept).centres[0])
        with threads(self.n_jobs) as pool:
            rows, lift = in_row_space(self._rows(X, y), X.shape[1])
            whole, self.alpha_, result = fit_tasks(
                rows,
                codes,
                intercept=intercept,
                shared_mean=bool(self.shared_mean),
                p=p,
                alpha=None if self.alpha is None else check_positive("alpha", self.alpha),
                stop=stop,
                rng=make_rng(self.random_state),
                threads=pool,
            )

        departures, axes = result.solution.toarray(), lift(result.solution.left)
        self.singular_values_, self.rank_ = np.linalg.norm(axes, axis=0), axes.shape[1]
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), range(self.rank_)])
        self.components_ = (axes * signs / self.singular_values_).T
        self.mean_alpha_, self._mean = whole.mean_penalty, lift(whole.mean(departures))
        # Given the other tasks, the penalty on one is a ridge with this root of its covariance.
        spreads = np.sqrt(self.singular_values_ ** (2 - p) / (len(y) * self.alpha_ * p))
        self._prior = self.components_.T * spreads
        self.shared_coef_, offset = self._in_units(self._mean)
        self.shared_intercept_ = float(offset)
        self._set_tasks(lift(departures).T)
        self._record_convergence(result.n_iter, result.converged)
        return self

    def predict(self, X: Any, tasks: Any = None) -> Array:
        """The expected responses, for one label or one a row. New tasks get the shared mean."""
        X = self._new_data(X)
        if tasks is None and self._axis.size > 1:
            raise ValueError(f"Give each row's task: the model has {self._axis.size:,} of them.")
        at = self._axis.locate(_labels(self.tasks_[0] if tasks is None else tasks, len(X)))
        coef = np.vstack([self.coef_, self.shared_coef_])[at]
        offsets = np.append(self.intercept_, self.shared_intercept_)[at]
        return np.asarray(np.einsum("ij,ij->i", X, coef) + offsets)

    def score(self, X: Any, y: Any, tasks: Any = None, sample_weight: Any = None) -> float:
        """R squared over all the samples."""
        return float(r2_score(y, self.predict(X, tasks), sample_weight=sample_weight))

    def fold_in(self, X: Any, y: Any, tasks: Any) -> Self:
        """A model of new tasks, from the learnt mean and features. One sample each is enough."""
        X, y = self._new_data(X), np.asarray(unmasked(y), float).ravel()
        if len(y) != len(X):
            raise ValueError(f"There are {len(y):,} responses for {len(X):,} samples.")
        check_finite("y", y)
        model, departures = copy(self), []
        model._axis, codes = Axis.factorise("task", _labels(tasks, len(y)))
        for block in by_task(self._rows(X, y), codes, model._axis.size):
            design, rest = block[:, :-1] @ self._prior, block[:, -1] - block[:, :-1] @ self._mean
            scores = np.linalg.solve(design.T @ design + np.eye(self.rank_), rest @ design)
            departures.append(self._prior @ scores)
        model._set_tasks(np.array(departures))
        return model

    def _rows(self, X: Array, y: Array) -> Array:
        ones = np.ones((len(y), int(self.fit_intercept)))
        return np.column_stack([self._units.remove(X), ones, y - self._level])

    def _set_tasks(self, departures: Array) -> None:
        self.tasks_ = self._axis.ids()
        self.coef_, self.intercept_ = self._in_units(self._mean + departures)

    def _in_units(self, standard: Array) -> tuple[Array, Array]:
        slopes, offsets = np.split(standard, [self.n_features_in_], axis=-1)
        coef = slopes / self._units.scales
        return coef, self._level + offsets.sum(axis=-1) - coef @ self._units.centres


def _labels(tasks: Any, n: int) -> Labels:
    """A label for each of ``n`` samples."""
    labels = as_labels([tasks] * n if np.isscalar(tasks) else tasks)
    if len(labels) != n:
        raise ValueError(f"There are {len(labels):,} task labels for {n:,} samples.")
    if labels.hasnans:
        raise ValueError(f"The task of row {int(labels.isna().argmax())} is missing (NaN or None).")
    return labels
