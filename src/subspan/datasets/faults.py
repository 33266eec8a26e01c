"""Planted faults, whose places are known."""

from typing import Any

import numpy as np
import pandas as pd

from subspan._parameters import make_rng
from subspan._typing import Array


def add_outliers(
    table: Array, share: float, size: float, *, random_state: Any = None
) -> tuple[Array, Array]:
    """A copy with ``size`` added to or taken from a share of its values, and what was added."""
    rng = make_rng(random_state)
    chosen = (rng.random(table.shape) < share) & ~np.isnan(table)
    added = np.where(chosen, rng.choice([-size, size], table.shape), 0.0)
    return table + added, added


def add_faults(
    table: Any, *, n_spikes: int = 20, n_rows: int = 3, size: float = 3.0, random_state: Any = None
) -> tuple[Array, pd.DataFrame]:
    """A sensor table with faults added, and their ``fault``, ``column``, ``start`` and ``stop``.

    Sizes are in each column's standard deviations. For a fifth of the rows each, one sensor is
    ``stuck``, one is ``drifting`` steadily away to ``size``, and one is ``noisy`` by a third of
    ``size``. A ``misfit`` row takes each value from another row, and has column -1. A ``spike``
    adds ``size`` to one cell. Gaps stay gaps.
    """
    rng, clean = make_rng(random_state), np.asarray(table, float)
    faulty, seen, n = clean.copy(), ~np.isnan(clean), len(clean)
    spreads = pd.DataFrame(clean).std().to_numpy()
    full = np.flatnonzero(seen.sum(axis=0) >= np.median(seen.sum(axis=0)))
    free, faults = seen.copy(), []
    for fault, j in zip(("stuck", "drifting", "noisy"), rng.permutation(full), strict=False):
        start = int(rng.integers(n - n // 5 + 1))
        part = faulty[start : start + n // 5, j]
        if fault == "stuck":
            part[part == part] = part[part == part][:1]
        elif fault == "drifting":
            part += np.linspace(0, size * spreads[j], part.size)
        else:
            part += rng.normal(0, size * spreads[j] / 3, part.size)
        free[:, j] = False
        faults.append((fault, j, start, start + part.size))
    for i in rng.permutation(np.flatnonzero(seen.sum(axis=1) >= np.median(seen.sum(axis=1))))[
        :n_rows
    ]:
        faulty[i, free[i]] = [rng.choice(clean[seen[:, j], j]) for j in np.flatnonzero(free[i])]
        free[i] = False
        faults.append(("misfit", -1, i, i + 1))
    for i, j in rng.permutation(np.argwhere(free))[:n_spikes]:
        faulty[i, j] += size * spreads[j]
        faults.append(("spike", j, i, i + 1))
    return faulty, pd.DataFrame(faults, columns=["fault", "column", "start", "stop"])
