"""A planted low-rank matrix of any size, seen at a few of its cells."""

from typing import Any

import numpy as np

from subspan._parameters import check_count, check_positive, make_rng
from subspan._typing import Array
from subspan.linalg.factors import Factors
from subspan.observations import Observations


def make_sampled_matrix(
    n_rows: int,
    n_columns: int,
    n_cells: int,
    *,
    rank: int,
    condition: float = 1.0,
    noise: float = 0.0,
    random_state: Any = None,
) -> tuple[Observations, Array, Array]:
    """Distinct, uniformly random cells of ``left @ right.T``, then ``left`` and ``right``.

    The entries have mean square 1, and the singular values fall geometrically by a factor of
    ``condition`` in all. ``noise`` is a standard deviation. No dense matrix is formed.

    >>> cells, left, right = make_sampled_matrix(50, 40, 500, rank=3, condition=100)
    >>> len(cells), round(float(np.linalg.cond(left)))
    (500, 100)
    """
    if check_count("rank", rank, 1) > min(n_rows, n_columns):
        raise ValueError(f"A {n_rows} x {n_columns} matrix cannot have rank {rank}.")
    if check_count("n_cells", n_cells, 0) > n_rows * n_columns:
        raise ValueError(f"A {n_rows} x {n_columns} matrix has fewer than {n_cells} cells.")
    rng, shape = make_rng(random_state), (n_rows, n_columns)
    left, right = (np.linalg.qr(rng.standard_normal((size, rank)))[0] for size in shape)
    spectrum = np.geomspace(1, 1 / check_positive("condition", condition), rank)
    left *= spectrum * np.sqrt(n_rows * n_columns / (spectrum @ spectrum))
    chosen = rng.choice(n_rows * n_columns, n_cells, replace=False, shuffle=False)
    rows, columns = (part.astype(np.int32) for part in np.divmod(np.sort(chosen), n_columns))
    values = Factors(*(np.pad(side, ((0, 0), (0, 1))) for side in (left, right))).at(rows, columns)
    if noise:
        values += noise * rng.standard_normal(n_cells)
    return Observations.from_triplets(rows, columns, values, shape=shape), left, right
