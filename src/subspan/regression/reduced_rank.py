"""Regression of many responses through a few shared combinations of the features."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from subspan._parameters import check_choice, check_count, check_positive, check_rank, make_rng
from subspan._typing import Array
from subspan.linalg.threads import threads
from subspan.regression._linear import LinearRegressor, unmasked
from subspan.solvers.iteration import Stop
from subspan.solvers.regression.design import Units
from subspan.solvers.regression.reduced_rank.fitting import fit_reduced_rank
from subspan.solvers.regression.reduced_rank.model import Noise, NoiseModel
from subspan.solvers.regression.reduced_rank.selection import Request

_CORRELATIONS = {"diagonal": (0.0,), "full": (1.0,), "auto": (0.5, 1.0)}


class ReducedRankRegression(LinearRegressor):
    """Regression of several responses, with a matrix of coefficients of low rank.

    Given ``alpha``, the rank ``r`` and the noise covariance ``S``, it minimises ::

        |(Y - X B - c) S^-1/2|_F^2 + alpha |B S^-1/2|_F^2    over B of rank at most r

    for features of variance 1. ``alpha=0`` with ``noise_covariance="equal"`` is the classical
    estimator (Anderson, 1951; Izenman, 1975). There may be more features or responses than samples,
    and ``Y`` may have NaN gaps.

    With no ``alpha``, the penalty is learnt, and may differ between the components and between the
    features: coefficient ``j`` of component ``k`` pays ``alpha_[k] / relevance_[j]``. Both follow
    the marginal likelihood, as far as five-fold cross-validation finds that this helps. That also
    chooses the rank and the noise model.

    Parameters
    ----------
    n_components : int, optional
        The rank.
    alpha : float, optional
    noise_covariance : {"auto", "equal", "diagonal", "full"} or (n_targets, n_targets) array
        ``"equal"`` takes all the responses to have the same noise, in their own units. ``"full"``
        estimates correlations, with shrinkage. ``"auto"`` chooses between those correlations and
        half of them. An array need only be right up to a factor.
    fit_intercept : bool
    tol : float
        With gaps, stop when a step moves the fitted values by this share of the responses' spread.
    max_iter : int
    random_state : int, Generator or RandomState, optional
        Seeds the folds, and the draws for any gaps.
    n_jobs : int
        Threads; -1 is one for each core.

    Attributes
    ----------
    coef_ : (n_targets, n_features) array
    intercept_ : (n_targets,) array
    rank_ : int
    x_weights_ : (n_features, rank_) array
    components_ : (rank_, n_targets) array
        ``coef_.T = x_weights_ @ components_``. The scores ``X @ x_weights_`` have variance 1, so a
        component is each response's change for one standard deviation of its score.
    alpha_ : (rank_,) array
    relevance_ : (n_features,) array
        The prior variance of each standardised feature's coefficients, relative to the mean.
    noise_variance_ : (n_targets,) array
        From the residuals, so it includes any signal that the samples were too few to reveal.
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    One fit decomposes the Gram matrix of the shorter side of ``X``, and the default makes between
    16 and 66 such decompositions. ``X`` must be dense.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 20))
    >>> Y = X @ rng.standard_normal((20, 2)) @ rng.standard_normal((2, 30))
    >>> ReducedRankRegression(random_state=0).fit(X, Y + rng.standard_normal(Y.shape)).rank_
    2
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float | None = None,
        noise_covariance: Any = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.noise_covariance = noise_covariance
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.input_tags.sparse = True, False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the responses in the columns of ``y``, in which NaN marks a gap."""
        names = getattr(y, "columns", None)
        X, y = self._training_data(X, y)
        Y, intercept = y.reshape(len(y), -1), bool(self.fit_intercept)
        stop = Stop(check_positive("tol", self.tol), check_count("max_iter", self.max_iter, 1))
        for j in np.flatnonzero(np.isnan(Y).all(axis=0))[:1].tolist():
            raise ValueError(f"The response {j if names is None else names[j]!r} has no values.")
        responses = Units.of_observed(Y, centre=intercept)
        varies = responses.varies
        rank = self.n_components
        if rank is not None:
            rank = check_rank(rank, 0, n_features=X.shape[1], n_targets=Y.shape[1])
        request = Request(
            rank,
            None if self.alpha is None else check_positive("alpha", self.alpha, or_zero=True),
            self._noises(responses),
            intercept,
        )

        loadings, offsets = np.zeros((0, varies.size)), responses.centres.copy()
        self.x_weights_, self.alpha_ = np.zeros((X.shape[1], 0)), np.zeros(0)
        self.relevance_, self.noise_variance_ = np.ones(X.shape[1]), np.zeros(varies.size)
        progress = 1, True
        if varies.any():
            used = ~np.isnan(Y[:, varies]).all(axis=1)
            X, Y = (X, Y) if used.all() else (X[used], Y[used])
            units, scales = Units.of(X, centre=intercept), responses.scales[varies]
            X, Y = units.remove(X), responses.remove(Y)[:, varies]
            with threads(self.n_jobs) as pool:
                fit = fit_reduced_rank(X, Y, request, stop, make_rng(self.random_state), pool)
            spreads = np.sqrt(np.mean((X @ fit.weights) ** 2, axis=0))
            spreads *= np.sign(
                fit.loadings[range(spreads.size), np.abs(fit.loadings).argmax(axis=1)]
            )
            loadings = np.zeros((spreads.size, varies.size))
            loadings[:, varies] = fit.loadings * scales * spreads[:, None]
            self.x_weights_ = fit.weights / spreads / units.scales[:, None]
            offsets[varies] += fit.offsets * scales
            offsets -= units.centres @ self.x_weights_ @ loadings
            self.alpha_, self.relevance_ = fit.penalties, fit.directions.features.relevance
            self.noise_variance_[varies] = fit.noise_variances(X, Y, intercept) * scales**2
            progress = fit.n_iter, fit.converged

        self.components_, self.rank_ = loadings, len(loadings)
        self.coef_, self.intercept_ = loadings.T @ self.x_weights_.T, offsets
        if y.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], float(offsets[0])
        self._record_convergence(*progress)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean over the responses of R squared on their observed values."""
        predicted = self.predict(X)
        Y = np.asarray(unmasked(y), float).reshape(len(predicted), -1)
        weights = ~np.isnan(Y.T) * (1 if sample_weight is None else np.asarray(sample_weight))
        columns = zip(np.nan_to_num(Y.T), predicted.reshape(Y.shape).T, weights, strict=True)
        return float(np.mean([r2_score(a, b, sample_weight=w) for a, b, w in columns if w.any()]))

    def _noises(self, responses: Units) -> list[NoiseModel]:
        """The noise models to try, for the standardised responses that vary."""
        given, varies = self.noise_covariance, responses.varies
        scales: Array = responses.scales[varies]
        if isinstance(given, str):
            check_choice("noise_covariance", given, ("auto", "equal", "diagonal", "full"))
            if given == "equal":
                return [Noise.independent(1 / scales)]
            return [*_CORRELATIONS[given]] if scales.size > 1 else [0.0]
        given = np.asarray(given, float)
        if given.shape == (varies.size,) * 2 and (given.diagonal() > 0).all():
            roots = np.sqrt(given.diagonal())
            correlations = (given / np.outer(roots, roots))[varies][:, varies]
            if np.allclose(correlations, correlations.T):
                values, axes = np.linalg.eigh(correlations)
                if (values > 1e-12).all():
                    return [Noise(roots[varies] / scales, axes, values)]
        raise ValueError(
            f"noise_covariance must be a symmetric, positive definite {varies.size} x "
            f"{varies.size} matrix."
        )
