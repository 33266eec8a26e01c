"""Ridge and lasso regression: scikit-learn's solvers, with the units and the grid seen to."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from subspan._parameters import check_count, check_positive, make_rng
from subspan._typing import Array
from subspan.regression._linear import LinearRegressor
from subspan.solvers.regression.design import Triangle, Units, check_fits, compress
from subspan.solvers.regression.folds import Folds, make_folds

_MANY_SAMPLES, _FEW_FEATURES = 5000, 2000
_FAR = 10  # In standard deviations.
_RIDGES = np.logspace(-8, 4, 49)  # Relative to the mean squared length of a column.


class _Penalised(LinearRegressor):
    def _standard_data(self, X: Any, y: Any) -> tuple[Any, Array, Units, float]:
        """Standardised features, a centred response, the features' units and the mean response."""
        X, y = self._training_data(X, y)
        units = Units.of(X, centre=self.fit_intercept, scale=self.standardize)
        if sparse.issparse(X) and self.fit_intercept:
            X = _with_far_columns_centred(X)
        mean = float(Units.of(y[:, None], centre=self.fit_intercept).centres[0])
        return units.remove(X), y - mean, units, mean

    @staticmethod
    def _is_tall(X: Any) -> bool:
        """Whether it pays to reduce the samples to their Gram matrix first."""
        return bool(
            X.shape[0] > max(20 * X.shape[1], _MANY_SAMPLES) and X.shape[1] <= _FEW_FEATURES
        )

    def _restore_units(self, coef: Array, units: Units, mean: float) -> None:
        self.coef_ = coef / units.scales
        self.intercept_ = float(mean - units.centres @ self.coef_)


class Ridge(_Penalised):
    """Linear regression with a squared penalty, for many or correlated features.

    Minimises ``|y - X b - c|^2 + alpha |b|^2`` (Hoerl and Kennard, 1970), through scikit-learn.

    Parameters
    ----------
    alpha : float, optional
        By default, the value with the least exact leave-one-out error, over twelve decades.
        Past 5,000 samples, with 20 to a feature, generalised cross-validation stands in for it.
    fit_intercept : bool
    standardize : bool
        Apply the penalty to features of variance 1, so that their units do not matter.

    Attributes
    ----------
    coef_ : (n_features,) array
        In the data's own units.
    intercept_, alpha_ : float

    Examples
    --------
    >>> Ridge(1, fit_intercept=False, standardize=False).fit(np.eye(2), [4, 6]).coef_
    array([2., 3.])
    """

    def __init__(
        self, alpha: float | None = None, *, fit_intercept: bool = True, standardize: bool = True
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the penalty if need be, and fit."""
        X, y, units, mean = self._standard_data(X, y)
        alpha = None if self.alpha is None else check_positive("alpha", self.alpha)
        spreads = Units.of(X, centre=self.fit_intercept).scales
        size = np.mean(spreads[np.isfinite(spreads)] ** 2) if units.varies.any() else 1
        grid, intercept = len(y) * size * _RIDGES, bool(self.fit_intercept)
        if self._is_tall(X):
            data, intercept = Triangle.of(X, y, intercept), False
            X, y = data.root * np.where(data.units.varies, data.units.scales, 0), data.target
            alpha = alpha or _by_generalised_validation(X, y, data.n - data.intercept, grid)
        if alpha is None:
            check_fits(min(X.shape), min(X.shape))
            model = linear_model.RidgeCV(grid, fit_intercept=intercept).fit(X, y)
        else:
            model = linear_model.Ridge(alpha, fit_intercept=intercept, tol=1e-12).fit(X, y)
        self.alpha_ = float(alpha or model.alpha_)
        self._restore_units(model.coef_, units, mean)
        return self


class Lasso(_Penalised):
    """Linear regression that sets the coefficients of useless features to zero.

    Minimises ``|y - X b - c|^2 / (2 n) + alpha |b|_1`` (Tibshirani, 1996), by scikit-learn's
    coordinate descent. ``b = 0`` once ``alpha`` reaches ``max |X'y| / n``.

    Parameters
    ----------
    alpha : float, optional
        By default it is chosen by five-fold cross-validation, along a warm-started path.
    fit_intercept : bool
    standardize : bool
        Apply the penalty to features of variance 1, so that their units do not matter.
    tol : float
        The duality gap at which to stop, relative to the mean square of the centred ``y``.
    max_iter : int
        The most sweeps over the features.
    random_state : int, Generator or RandomState, optional
        Seeds the folds.

    Attributes
    ----------
    coef_ : (n_features,) array
        In the data's own units.
    intercept_, alpha_ : float
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> Lasso(1, fit_intercept=False, standardize=False).fit(np.eye(2), [5, 1]).coef_
    array([3., 0.])
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-6,
        max_iter: int = 100_000,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the penalty if need be, and fit."""
        tol, max_iter = check_positive("tol", self.tol), check_count("max_iter", self.max_iter, 1)
        X, y, units, mean = self._standard_data(X, y)
        spread, intercept = float(np.sqrt(np.mean(y**2))) or 1, bool(self.fit_intercept)
        y, folds = y / spread, make_folds(len(y), make_rng(self.random_state))
        if self._is_tall(X):
            (X, y, folds), intercept = _condense(X, y, folds, intercept), False
        elif sparse.issparse(X):  # scikit-learn's solver takes only 32-bit indices.
            cells = X.tocoo()
            X = sparse.csc_matrix((cells.data, cells.coords), X.shape)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if self.alpha is None:
                self.alpha_ = spread * _by_folds(X, y, folds, intercept)
            else:
                self.alpha_ = check_positive("alpha", self.alpha)
            model = linear_model.Lasso(
                self.alpha_ / spread,
                fit_intercept=intercept,
                precompute=not sparse.issparse(X) and X.shape[0] > X.shape[1],
                tol=tol,
                max_iter=max_iter,
            ).fit(X, y)
        self._restore_units(spread * model.coef_, units, mean)
        self._record_convergence(model.n_iter_, model.n_iter_ < max_iter)
        return self


def _with_far_columns_centred(X: Any) -> Any:
    """Sparse solvers centre by subtracting products, which a column such as a timestamp swamps.

    A column so far from zero is nearly all stored, so the matrix stays as sparse as it was.
    """
    centres, spreads = Units.of(X)
    if not (is_far := np.abs(centres) > _FAR * spreads).any():
        return X
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array([centres * is_far])


def _by_generalised_validation(X: Array, y: Array, df: int, alphas: Array) -> float:
    """The ridge penalty with the least ``RSS / (df - trace of the hat matrix)^2``."""
    left, values, _ = np.linalg.svd(X, full_matrices=False)
    inside, shares = y @ left, values**2 / (values**2 + alphas[:, None])
    errors = np.sum((y - left @ inside) ** 2) + (1 - shares) ** 2 @ inside**2
    return float(alphas[np.argmin(errors / (df - shares.sum(axis=1)) ** 2)])


def _by_folds(X: Any, y: Array, folds: Folds, intercept: bool) -> float:
    """The lasso penalty. Small ones are slow to fit, so the path ends once the error is level."""
    largest = float(np.abs(X.T @ y).max()) / len(y) or 1
    for decades in 2, 4, 6:
        alphas = largest * np.logspace(0, -decades, 16 * decades + 1)
        search = linear_model.LassoCV(
            alphas=alphas, fit_intercept=intercept, cv=folds, tol=0.1 ** (decades + 2)
        )
        errors = search.fit(X, y).mse_path_.mean(axis=1)
        if errors[-1] > 0.99 * errors[:-8].min():
            break
    return float(search.alpha_)


def _condense(X: Any, y: Array, folds: Folds, centre: bool) -> tuple[Array, Array, Folds]:
    """A few centred rows for each fold, with the same mean squared error for any coefficients."""
    means, blocks = np.asarray(X.mean(axis=0)).ravel() * centre, []
    for _, rows in folds:
        features, others = compress(X[rows], np.c_[np.ones(rows.size), y[rows]])
        blocks.append(np.c_[features - others[:, :1] * means, others[:, 1]])
    fold = np.repeat(range(len(blocks)), [len(block) for block in blocks])
    data = np.vstack(blocks) * np.sqrt(fold.size / y.size)
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(len(blocks))]
    return data[:, :-1], data[:, -1], splits
