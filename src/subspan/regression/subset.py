"""The features that minimise AIC or BIC, found exactly."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subspan._parameters import check_choice, check_count, check_positive
from subspan.linalg.threads import threads
from subspan.regression._linear import LinearRegressor
from subspan.solvers.regression.design import Triangle
from subspan.solvers.regression.least_squares import LeastSquaresFit
from subspan.solvers.regression.subsets import MOST_SEARCHED, Criterion, best_subset


class BestSubset(LinearRegressor):
    """Least squares on the subset of features with the least AIC or BIC.

    Over all subsets ``J``, with ``c = 2`` for AIC (Akaike, 1974) and ``c = log n`` for BIC, it
    minimises ::

        n log(RSS(J) / n) + c |J|       or, if the noise variance s^2 is known,
        RSS(J) + c s^2 |J|

    ``|J|`` counts the intercept, which is always kept. Collinear features compete like any others.

    Parameters
    ----------
    criterion : {"aic", "bic"}
        AIC aims at prediction, and keeps about one in six useless features. BIC keeps fewer.
    noise_variance : float, optional
    n_nonzero : int, optional
        The most features to keep. If the features can fit the samples exactly, this or
        ``noise_variance`` must be given.
    fit_intercept : bool
    max_nodes : int, optional
        The budget of the search. By default ``1e10 / n_features^2``, which is under ten seconds.

    Attributes
    ----------
    support_ : (n_features,) bool array
    coef_ : (n_features,) array
    intercept_ : float
    criterion_ : float
        The value for ``support_``.
    lower_bound_ : float
        No subset has a lower value.
    proven_ : bool
        Whether the two meet. If the budget runs out first, there is a ``ConvergenceWarning``.
    n_nodes_ : int

    Notes
    -----
    Branch and bound drops features from the full model, at ``O(p^2)`` a node. If that takes long,
    a local search by additions, removals and swaps gives it a subset to beat. Past 250 features
    there is only the local search.

    No standard errors are given: those of least squares do not allow for selection.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((200, 20))
    >>> model = BestSubset("bic").fit(X, X[:, 3] - X[:, 17] + rng.standard_normal(200))
    >>> np.flatnonzero(model.support_).tolist(), model.proven_
    ([3, 17], True)
    """

    def __init__(
        self,
        criterion: str = "aic",
        *,
        noise_variance: float | None = None,
        n_nonzero: int | None = None,
        fit_intercept: bool = True,
        max_nodes: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.noise_variance = noise_variance
        self.n_nonzero = n_nonzero
        self.fit_intercept = fit_intercept
        self.max_nodes = max_nodes

    def fit(self, X: Any, y: Any) -> Self:
        """Search the subsets, and fit the best."""
        check_choice("criterion", self.criterion, ("aic", "bic"))
        with threads(1):
            self._search(Triangle.of(*self._training_data(X, y), bool(self.fit_intercept)))
        return self

    def _search(self, data: Triangle) -> None:
        budget = None if self.max_nodes is None else check_count("max_nodes", self.max_nodes, 1)
        usable, total = np.flatnonzero(data.units.varies), float(data.target @ data.target) or 1
        price = 2 if self.criterion == "aic" else np.log(data.n)
        sizes = np.arange(usable.size + 1)
        too_many = np.where(sizes > self._most_features(data), np.inf, 0)
        charges = price * (sizes + data.intercept)
        if self.noise_variance is None:
            criterion = Criterion(np.exp(np.minimum(charges / data.n, 700)), too_many)
        else:
            variance = check_positive("noise_variance", self.noise_variance)
            criterion = Criterion(np.ones(sizes.size), charges * variance / total + too_many)
        best = best_subset(data.root[:, usable], data.target / total**0.5, criterion, budget)

        fit = LeastSquaresFit.of(data, usable[best.columns])
        self.coef_, self.support_ = fit.coef, fit.is_kept
        self.intercept_ = float(data.mean - data.units.centres @ fit.coef)
        values = total * np.array([best.cost, best.bound])
        if self.noise_variance is None:
            values = data.n * np.log(values / data.n)
        self.criterion_, self.lower_bound_ = values.tolist()
        self.proven_, self.n_nodes_ = best.bound >= best.cost, best.n_nodes
        if not self.proven_:
            reason = "Raise max_nodes to search further."
            if usable.size > MOST_SEARCHED:
                reason = f"The exact search takes at most {MOST_SEARCHED} features."
            warnings.warn(
                f"The best subset found is unproven: its {self.criterion.upper()} is "
                f"{self.criterion_:.6g}, and none is below {self.lower_bound_:.6g}. {reason}",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _most_features(self, data: Triangle) -> int:
        room, most = data.n - data.intercept, data.root.shape[1]
        if self.n_nonzero is not None:
            most = min(most, check_count("n_nonzero", self.n_nonzero, 0))
        if (
            self.noise_variance is None
            and most >= room
            and not LeastSquaresFit.of(data).df_residual
        ):
            raise ValueError(
                f"{room:,} features fit these {data.n:,} samples exactly, which leaves the "
                f"{self.criterion.upper()} no minimum. Give noise_variance or a smaller n_nonzero, "
                "or use Lasso."
            )
        return min(most, room)
