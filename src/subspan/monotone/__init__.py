"""Methods for data that is seen through an unknown monotone function."""

from subspan.monotone.completion import MonotoneCompletion
from subspan.monotone.rank import effective_rank
from subspan.monotone.regression import SingleIndexRegressor
from subspan.solvers.isotonic import lipschitz_isotonic

__all__ = ["MonotoneCompletion", "SingleIndexRegressor", "effective_rank", "lipschitz_isotonic"]
