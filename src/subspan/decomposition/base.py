"""What the PCA estimators share."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from subspan._convergence import warn_unconverged
from subspan._parameters import check_rank
from subspan._typing import Array
from subspan.decomposition.inputs import Data
from subspan.linalg.threads import Threads
from subspan.solvers.pca.fitting import LARGEST_CHOSEN_RANK, Solution


class PCAEstimator(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Base of the estimators whose ``components_`` are orthonormal rows."""

    n_components: int | None
    components_: Array
    mean_: Array

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have these scores."""
        check_is_fitted(self)
        scores, k = np.asarray(X), len(self.components_)
        if scores.ndim != 2 or scores.shape[1] != k:
            raise ValueError(f"Expected rows of {k} scores, got an array of shape {scores.shape}.")
        return np.asarray(scores @ self.components_ * getattr(self, "scale_", 1) + self.mean_)

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _read(self, X: Any, threads: Threads, *, reset: bool) -> Data:
        if not reset:
            check_is_fitted(self)
        data = Data.of(X, threads)
        validate_data(self, X, skip_check_array=True, reset=reset)
        if reset:
            self._columns = data.columns
            return data
        self._columns.require_same(data.columns)
        if data.is_complex and not np.iscomplexobj(self.components_):
            raise ValueError("The data are complex, and the model was fitted to real data.")
        needs_cast = np.iscomplexobj(self.components_) and not data.is_complex
        return data.as_complex() if needs_cast else data

    def _given_rank(self, n_samples: int, n_features: int) -> int | None:
        if self.n_components is None:
            return None
        return check_rank(self.n_components, 1, n_samples=n_samples, n_features=n_features)

    def _warn(self, solution: Solution) -> None:
        fit, name = solution.fit, type(self).__name__
        if not fit.converged:
            warn_unconverged(self, fit.n_iter, stacklevel=4)
        if self.n_components is None and (rank := len(fit.model.factors)) == LARGEST_CHOSEN_RANK:
            message = f"{name} chooses at most {rank} components. For more, set n_components."
            warnings.warn(message, stacklevel=4)


def with_fixed_signs(components: Array) -> Array:
    """Rows whose largest entry is real and positive. Of entries that tie, the first counts."""
    sizes = np.abs(components)
    first = (sizes >= (1 - 1e-9) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.asarray(components / np.sign(components[np.arange(len(sizes)), first])[:, None])
