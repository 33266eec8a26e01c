"""What the linear estimators share: checks of their input, and prediction."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from subspan._convergence import warn_unconverged
from subspan._typing import Array

_NUMBERS = {"dtype": np.float64, "ensure_all_finite": False}
_FILL = " Fill the gaps first, as LowRankImputer does, or drop those rows."


class LinearRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator that predicts ``X @ coef_.T + intercept_``. Unstored cells of ``X`` are 0."""

    coef_: Array
    intercept_: Any

    def predict(self, X: Any) -> Array:
        """The expected response of each row."""
        return np.asarray(self._new_data(X) @ self.coef_.T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Array]:
        """Doubles, all finite. Only an estimator of several responses takes gaps in them."""
        if _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y) > 1:
            self.n_features_in_ = X.shape[1]  # scikit-learn's checks outlast a small fit.
            self.__dict__.pop("feature_names_in_", None)
        else:
            design = self._design_checks() | {"ensure_min_samples": 2}
            checks = design, _NUMBERS | {"ensure_2d": False}
            X, y = validate_data(self, unmasked(X), unmasked(y), validate_separately=checks)
            check_consistent_length(X, y)
        check_finite("X", X, getattr(self, "feature_names_in_", None), _FILL)
        if get_tags(self).target_tags.multi_output:
            check_finite("y", np.where(np.isnan(y), 0, y))
        else:
            check_finite("y", y := y if y.ndim == 1 else column_or_1d(y, warn=True))
        return X, y

    def _new_data(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, unmasked(X), reset=False, **self._design_checks())
        check_finite("X", X, getattr(self, "feature_names_in_", None), _FILL)
        return X

    def _design_checks(self) -> dict[str, Any]:
        return _NUMBERS | {"accept_sparse": get_tags(self).input_tags.sparse and "csr"}

    def _feature_names(self) -> list[str]:
        return list(
            getattr(self, "feature_names_in_", (f"x{j}" for j in range(self.n_features_in_)))
        )

    def _record_convergence(self, n_iter: int, converged: bool) -> None:
        self.n_iter_, self.converged_ = max(n_iter, 1), converged
        if not converged:
            warn_unconverged(self, self.max_iter, stacklevel=3)


def _is_plain(data: Any, ndim: int) -> bool:
    return type(data) is np.ndarray and data.dtype == float and data.ndim == ndim and data.size > 0


def unmasked(data: Any) -> Any:
    """Masked cells as NaN. scikit-learn would read the values under the mask."""
    return np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data


def check_finite(name: str, data: Any, columns: Any = None, advice: str = "") -> None:
    """Raise an error that names the first cell that is NaN or infinite."""
    cells = data.tocoo() if sparse.issparse(data) else None
    values = data if cells is None else cells.data
    flat = values.ravel("K")
    if np.isfinite(np.vdot(flat, flat)) or np.isfinite(flat).all():  # The first test is quicker.
        return
    finite = np.isfinite(values)
    at = np.unravel_index(finite.argmin(), finite.shape)
    row, *column = map(int, at if cells is None else (cells.row[at], cells.col[at]))
    place = f", entry {tuple(column)}" if column else ""
    if len(column) == 1:
        place = f", column {column[0] if columns is None else columns[column[0]]!r}"
    if np.isnan(values[at]):
        raise ValueError(f"{name} has a gap (NaN) in row {row}{place}.{advice}")
    raise ValueError(f"{name} holds {values[at]} in row {row}{place}.")
