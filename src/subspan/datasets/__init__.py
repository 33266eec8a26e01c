"""Generators of planted problems, whose true answer is known."""

from subspan.datasets.completion import make_low_rank, make_ratings, make_sensor_table
from subspan.datasets.faults import add_faults, add_outliers
from subspan.datasets.pca import make_sources
from subspan.datasets.ratings import write_ratings
from subspan.datasets.regression import make_reduced_rank, make_trace_regression
from subspan.datasets.sampled import make_sampled_matrix
from subspan.datasets.streams import make_stream
from subspan.datasets.unions import make_union

__all__ = [
    "add_faults",
    "add_outliers",
    "make_low_rank",
    "make_ratings",
    "make_reduced_rank",
    "make_sampled_matrix",
    "make_sensor_table",
    "make_sources",
    "make_stream",
    "make_trace_regression",
    "make_union",
    "write_ratings",
]
