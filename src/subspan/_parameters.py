"""Checks of the parameters that estimators share."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def check_count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def check_rank(value: Any, least: int, **sizes: int) -> int:
    """``n_components``, which none of the named sizes may be below."""
    rank, limit = check_count("n_components", value, least), min(sizes.values())
    if rank > limit:
        given = " and ".join(f"{name}={size}" for name, size in sizes.items())
        raise ValueError(f"n_components={rank} is above {limit}, the highest rank with {given}.")
    return rank


def refuse_weights(weights: Any, method: str) -> None:
    """Raise an error if there are weights, such as those of ``Observations``."""
    if weights is not None:
        raise ValueError(f"{method} takes no cell weights; ALS does.")


def check_positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    number = float(value) if isinstance(value, Real) else np.nan
    if not (0 < number < np.inf or (or_zero and number == 0)):
        kind = "zero or a positive" if or_zero else "a positive"
        raise ValueError(f"{name} must be {kind} number, got {value!r}.")
    return number


def check_share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9 for 90%; got {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def make_rng(random_state: Any) -> np.random.Generator:
    """A generator from any seed that NumPy or scikit-learn takes. None uses no global state."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state)
