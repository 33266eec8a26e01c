"""Least squares with its uncertainty, and Stein's improvement on it."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.utils.validation import check_is_fitted

from subspan._parameters import check_positive, check_share
from subspan._typing import Array
from subspan.linalg.threads import threads
from subspan.regression._linear import LinearRegressor
from subspan.solvers.regression.design import Triangle
from subspan.solvers.regression.least_squares import LeastSquaresFit


class _Unpenalised(LinearRegressor):
    def __init__(self, *, fit_intercept: bool = True, noise_variance: float | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.noise_variance = noise_variance

    def _solve(self, X: Any, y: Any) -> tuple[Triangle, LeastSquaresFit]:
        """Refuses data that leave the coefficients or the noise unknown."""
        if self.noise_variance is not None:
            check_positive("noise_variance", self.noise_variance)
        with threads(1):  # NumPy's and SciPy's thread pools would wait on each other.
            data = Triangle.of(*self._training_data(X, y), bool(self.fit_intercept))
            fit, p = LeastSquaresFit.of(data), data.root.shape[1]
        if not fit.df_residual and (self.noise_variance is None or fit.kept.size < p):
            raise ValueError(
                f"{type(self).__name__} needs more samples than coefficients, and {data.n:,} "
                f"samples are fitted exactly by {p:,} features. Ridge and Lasso have no such limit."
            )
        return data, fit


class LeastSquares(_Unpenalised):
    """Linear regression, with standard errors, intervals and estimates of its own error.

    Minimises ``|y - X b - c|^2``. For independent noise of variance ``s^2`` the estimate is
    unbiased, with covariance ``s^2 (X'X)^-1``. Intervals are exact for Gaussian noise. It needs
    more samples than features; ``Ridge`` and ``Lasso`` do not.

    Parameters
    ----------
    fit_intercept : bool
    noise_variance : float, optional
        ``s^2``, if it is known. By default it is ``RSS / df_residual_``.

    Attributes
    ----------
    coef_, standard_errors_ : (n_features,) arrays
    intercept_ : float
    aliased_ : (n_features,) bool array
        The columns that are constant or a combination of earlier ones. As in R, they are left out
        of the fit: their coefficient is 0 and their standard error NaN.
    covariance_ : (n_features, n_features) array
    cramer_rao_bound_ : (n_features, n_features) array
        The inverse Fisher information under Gaussian noise: the least covariance of any unbiased
        estimator. Least squares attains it, so this equals ``covariance_``.
    noise_variance_ : float
    mse_ : float
        The expected ``|coef_ - b|^2``, which is the trace of the covariance.
    risk_ : float
        The expected mean squared error of the fitted means, ``s^2 p / n``, where ``p`` counts the
        intercept. On new responses at the same ``X``, the error is ``risk_ + noise_variance_``.
    r_squared_ : float
        The share of the variance explained; without an intercept, of the sum of squares.
    df_residual_ : int

    Notes
    -----
    The cost is ``n p^2 / 2`` multiply-adds. Columns near collinear are factored by QR.

    Examples
    --------
    >>> model = LeastSquares().fit([[1], [2], [3], [4]], [2.1, 3.9, 6.2, 7.8])
    >>> model.coef_.round(2), model.standard_errors_.round(2)
    (array([1.94]), array([0.09]))
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the coefficients and their covariance."""
        data, fit = self._solve(X, y)
        self.coef_, self.df_residual_ = fit.coef, fit.df_residual
        self.intercept_ = float(data.mean - data.units.centres @ fit.coef)
        self.aliased_ = ~fit.is_kept
        self.noise_variance_ = float(self.noise_variance or fit.residual / fit.df_residual)
        self.r_squared_ = fit.explained / (fit.explained + fit.residual or 1)
        self.risk_ = self.noise_variance_ * (data.n - fit.df_residual) / data.n

        self._centres, self._spread = data.units.centres, fit.spread * self.noise_variance_**0.5
        self._mean_variance = data.intercept * self.noise_variance_ / data.n
        self._has_intercept, self._n_samples = data.intercept, data.n
        self._df = np.inf if self.noise_variance else float(fit.df_residual)
        self.covariance_ = self._spread @ self._spread.T
        self.mse_ = float(self.covariance_.trace())
        self.covariance_[self.aliased_] = self.covariance_[:, self.aliased_] = np.nan
        self.standard_errors_ = np.sqrt(self.covariance_.diagonal())
        return self

    @property
    def cramer_rao_bound_(self) -> Array:
        return np.asarray(self.covariance_)

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's ``estimate``, ``std_error``, ``t``, ``p_value``, ``low`` and ``high``."""
        check_is_fitted(self)
        names, estimates, errors = self._feature_names(), self.coef_, self.standard_errors_
        if self._has_intercept:
            names, estimates = ["(intercept)", *names], np.append(self.intercept_, estimates)
            errors = np.append(np.sqrt(self._variances(np.zeros((1, self.coef_.size)))), errors)
        with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has no error.
            t = estimates / errors
        margins = self._quantile(level) * errors
        columns = {"estimate": estimates, "std_error": errors, "t": t}
        columns["p_value"] = 2 * special.stdtr(self._df, -np.abs(t))
        return pd.DataFrame(
            columns | {"low": estimates - margins, "high": estimates + margins}, names
        )

    def predict_interval(
        self, X: Any, level: float = 0.9, *, noise: bool = True
    ) -> tuple[Array, Array]:
        """Bounds on a new response for each row or, with ``noise=False``, on its mean."""
        X = self._new_data(X)
        means = X @ self.coef_ + self.intercept_
        margins = self._quantile(level) * np.sqrt(self._variances(X) + noise * self.noise_variance_)
        return means - margins, means + margins

    def summary(self, level: float = 0.95) -> str:
        """The coefficients, their intervals and the quality of the fit, as text."""
        table = self.coefficients(level).to_string(float_format="{:.4g}".format, na_rep="")
        lines = [
            *(line.rstrip() for line in table.splitlines()),
            f"{self._n_samples:,} samples, {self.df_residual_:,} residual degrees of freedom, "
            f"{100 * level:g}% intervals.",
            f"R squared {self.r_squared_:.4f}, noise variance {self.noise_variance_:.4g}, "
            f"risk {self.risk_:.4g}, coefficients' MSE {self.mse_:.4g}.",
        ]
        if aliased := np.array(self._feature_names())[self.aliased_].tolist():
            lines.append(f"Left out as constant or collinear: {', '.join(aliased)}.")
        return "\n".join(lines)

    def _variances(self, X: Any) -> Array:
        """Of the fitted mean of each row."""
        variances = np.empty(X.shape[0])
        for start in range(0, len(variances), 4096):
            rows = X[start : start + 4096]
            if sparse.issparse(rows):
                roots = rows @ self._spread - self._centres @ self._spread
            else:
                roots = (rows - self._centres) @ self._spread
            variances[start : start + 4096] = np.einsum("ij,ij->i", roots, roots)
        return np.asarray(variances + self._mean_variance)

    def _quantile(self, level: float) -> float:
        return float(special.stdtrit(self._df, (1 + check_share("level", level)) / 2))


class JamesStein(_Unpenalised):
    """Least squares, shrunk toward no effect by a factor that needs no tuning.

    The coefficients are those of least squares, ``b``, times ``max(0, 1 - (p - 2) s^2 / |X b|^2)``
    (James and Stein, 1961). With Gaussian noise and ``p >= 3``, the predictive risk is below that
    of least squares whatever the true coefficients. The intercept is not shrunk, and ``p`` counts
    the other independent columns. For ``p <= 2`` this is least squares.

    Parameters
    ----------
    fit_intercept : bool
    noise_variance : float, optional
        ``s^2``, if it is known. By default, the RSS over two more than its degrees of freedom.

    Attributes
    ----------
    coef_ : (n_features,) array
    intercept_ : float
    shrinkage_ : float
        The factor, from 0 to 1.

    Examples
    --------
    >>> model = JamesStein(fit_intercept=False, noise_variance=1).fit(np.eye(4), [2, 2, 0, 0])
    >>> round(model.shrinkage_, 6)
    0.75
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit by least squares, and shrink."""
        data, fit = self._solve(X, y)
        variance = self.noise_variance or fit.residual / (fit.df_residual + 2)
        excess = max(fit.kept.size - 2, 0) * variance
        self.shrinkage_ = float(1 - excess / (max(fit.explained, excess) or 1))
        self.coef_ = self.shrinkage_ * fit.coef
        self.intercept_ = float(data.mean - data.units.centres @ self.coef_)
        return self
