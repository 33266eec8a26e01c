"""Planted streams, whose subspace jumps."""

from typing import Any

import numpy as np

from subspan._parameters import make_rng
from subspan._typing import Array
from subspan.datasets.completion import make_low_rank


def make_stream(
    n_rows: int,
    n_columns: int,
    *,
    rank: int,
    n_jumps: int = 0,
    noise: Any = 0.0,
    observed: float = 1.0,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Rows with NaN gaps, and the noiseless ones, whose subspace is drawn anew at even intervals.

    The other parameters are those of ``make_low_rank``.

    >>> X, truth = make_stream(100, 20, rank=2, n_jumps=1, random_state=0)
    >>> [int(np.linalg.matrix_rank(part)) for part in (truth[:50], truth[50:], truth)]
    [2, 2, 4]
    """
    rng, edges = make_rng(random_state), np.arange(n_jumps + 2) * n_rows // (n_jumps + 1)
    parts = [
        make_low_rank(size, n_columns, rank=rank, noise=noise, observed=observed, random_state=rng)
        for size in np.diff(edges)
    ]
    table, truth = map(np.vstack, zip(*parts, strict=True))
    return table, truth
