"""Generators of planted problems, whose true answer is known."""

from subspan.datasets.completion import make_low_rank, make_ratings, make_sensor_table

__all__ = ["make_low_rank", "make_ratings", "make_sensor_table"]
