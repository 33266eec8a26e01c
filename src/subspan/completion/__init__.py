"""Estimators that fill the gaps in a matrix."""

from subspan.completion.als import ALS
from subspan.completion.imputer import LowRankImputer
from subspan.completion.methods import METHODS, load
from subspan.completion.tables import complete

__all__ = ["ALS", "METHODS", "LowRankImputer", "complete", "load"]
