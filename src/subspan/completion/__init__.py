"""Estimators that fill the gaps in a matrix."""

from subspan._base import CompletionEstimator
from subspan.completion.als import ALS
from subspan.completion.imputer import LowRankImputer
from subspan.completion.tables import complete

METHODS: dict[str, type[CompletionEstimator]] = {"default": LowRankImputer, "als": ALS}
"""The estimators by the names that the command line and model files use."""

__all__ = ["ALS", "METHODS", "LowRankImputer", "complete"]
