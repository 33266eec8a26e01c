"""Checks of what the robust methods are given."""

from typing import Any

import numpy as np

from subspan._parameters import check_count
from subspan.linalg.cells import LARGEST_VALUE
from subspan.observations import Observations


def unweighted(X: Any, *, may_be_empty: bool = False) -> Observations:
    data = Observations(X)
    if data.weights is not None:
        raise ValueError("The robust methods take no cell weights, for they find their own.")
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


def check_rank(n_components: Any, shape: tuple[int, int]) -> None:
    if n_components is not None and check_count("n_components", n_components, 0) > min(shape):
        raise ValueError(
            f"n_components={n_components} exceeds {min(shape)}, the rank that n_samples={shape[0]} "
            f"rows and n_features={shape[1]} columns allow."
        )
