"""The observed cells of a matrix, with their labels: every input becomes this at the door."""

from subspan.observations.core import Observations
from subspan.observations.labels import Axis

__all__ = ["Axis", "Observations"]
