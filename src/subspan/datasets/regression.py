"""Planted regressions whose coefficients have low rank."""

from typing import Any

import numpy as np

from subspan._parameters import make_rng
from subspan._typing import Array
from subspan.datasets.completion import make_low_rank


def make_trace_regression(
    n_samples: int,
    shape: tuple[int, int],
    *,
    rank: int,
    noise: float = 1.0,
    random_state: Any = None,
) -> tuple[Array, Array, Array]:
    """Standard Gaussian matrices ``X``, responses ``y``, and the true matrix of coefficients.

    Without the ``noise``, a standard deviation, the responses have a variance of about 1.
    """
    rng = make_rng(random_state)
    coef = make_low_rank(*shape, rank=rank, random_state=rng)[1] / np.sqrt(shape[0] * shape[1])
    X = rng.standard_normal((n_samples, *shape))
    return X, np.tensordot(X, coef) + noise * rng.standard_normal(n_samples), coef


def make_reduced_rank(
    n_samples: int,
    n_features: int,
    n_targets: int,
    *,
    rank: int,
    noise: float = 1.0,
    random_state: Any = None,
) -> tuple[Array, Array, Array]:
    """Standard Gaussian features ``X``, responses ``Y``, and coefficients with a row a response.

    Without the ``noise``, a standard deviation, the responses have a variance of about 1.
    """
    rng = make_rng(random_state)
    coef = make_low_rank(n_targets, n_features, rank=rank, random_state=rng)[1] / n_features**0.5
    X = rng.standard_normal((n_samples, n_features))
    return X, X @ coef.T + noise * rng.standard_normal((n_samples, n_targets)), coef
