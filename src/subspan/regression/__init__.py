"""Linear regression, from a vector of coefficients to a low-rank matrix of them."""

from subspan.regression.least_squares import JamesStein, LeastSquares
from subspan.regression.multitask import MultiTaskRegression
from subspan.regression.penalised import Lasso, Ridge
from subspan.regression.reduced_rank import ReducedRankRegression
from subspan.regression.subset import BestSubset
from subspan.regression.trace import TraceRegression

__all__ = [
    "BestSubset",
    "JamesStein",
    "Lasso",
    "LeastSquares",
    "MultiTaskRegression",
    "ReducedRankRegression",
    "Ridge",
    "TraceRegression",
]
