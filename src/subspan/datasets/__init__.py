"""Generators of planted problems, whose true answer is known."""

from subspan.datasets.completion import make_low_rank, make_ratings, make_sensor_table
from subspan.datasets.streams import make_stream

__all__ = ["make_low_rank", "make_ratings", "make_sensor_table", "make_stream"]
