"""Checks of what the robust methods are given."""

from typing import Any

import numpy as np

from subspan._parameters import refuse_weights
from subspan.linalg.cells import LARGEST_VALUE
from subspan.observations import Observations


def checked(X: Any, method: str, *, may_be_empty: bool = False) -> Observations:
    data = Observations(X)
    refuse_weights(data.weights, method)
    if not (len(data) or may_be_empty):
        raise ValueError(
            f"The {data.shape[0]} x {data.shape[1]} matrix has no observed cells; "
            "at least one is needed."
        )
    if max(data.values.max(initial=0), -data.values.min(initial=0)) > LARGEST_VALUE:
        place = data.describe(int(np.abs(data.values).argmax()))
        raise ValueError(
            f"The value at {place} is beyond {LARGEST_VALUE:g}; use NaN if it is missing."
        )
    return data
