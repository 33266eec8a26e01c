"""The warning that every estimator gives when its iterations run out."""

import warnings

from sklearn.exceptions import ConvergenceWarning


def warn_unconverged(estimator: object, max_iter: int, *, stacklevel: int) -> None:
    """``stacklevel`` counts from the caller, as if it had called ``warnings.warn`` itself."""
    message = f"{type(estimator).__name__} had not converged after max_iter={max_iter}."
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
