"""Planted unions of subspaces."""

from typing import Any

import numpy as np

from subspan._parameters import make_rng
from subspan._typing import Array


def make_union(
    sizes: Any,
    n_columns: int,
    *,
    dimension: Any,
    noise: float = 0.0,
    observed: float = 1.0,
    random_state: Any = None,
) -> tuple[Array, Array, Array]:
    """A table with NaN gaps, the noiseless matrix under it, and the cluster of each row.

    Cluster ``k`` has ``sizes[k]`` rows in a random subspace, whose ``dimension`` is one number or
    one for each cluster. Entries have variance 1, ``noise`` is a standard deviation, and each cell
    is kept with probability ``observed``. The rows come in random order.

    >>> X, truth, labels = make_union([30, 20], 12, dimension=[2, 3], random_state=0)
    >>> int(np.linalg.matrix_rank(truth)), int(np.linalg.matrix_rank(truth[labels == 0]))
    (5, 2)
    """
    rng = make_rng(random_state)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    truth = np.empty((labels.size, n_columns))
    for k, (size, d) in enumerate(np.broadcast(sizes, dimension)):
        basis = rng.standard_normal((d, n_columns)) / np.sqrt(d)
        truth[labels == k] = rng.standard_normal((size, d)) @ basis
    table = truth + noise * rng.standard_normal(truth.shape)
    table[rng.random(truth.shape) >= observed] = np.nan
    return table, truth, labels
