"""Planted tables and ratings with gaps."""

from typing import Any

import numpy as np
import pandas as pd

from subspan._parameters import make_rng
from subspan._typing import Array
from subspan.linalg.factors import Factors
from subspan.observations import Observations


def make_low_rank(
    n_rows: int,
    n_columns: int,
    *,
    rank: int,
    noise: Any = 0.0,
    observed: float = 1.0,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """A table with NaN gaps, and the noiseless matrix under it, whose entries have variance 1.

    ``noise`` is a standard deviation: one number, or an array that broadcasts to the table. Each
    cell is kept with probability ``observed``.
    """
    rng = make_rng(random_state)
    truth = rng.standard_normal((n_rows, rank)) @ rng.standard_normal((rank, n_columns))
    truth /= np.sqrt(max(rank, 1))
    table = truth + noise * rng.standard_normal(truth.shape)
    return np.where(rng.random(truth.shape) < observed, table, np.nan), truth


def make_ratings(
    n_rows: int, n_columns: int, n_cells: int, *, rank: int = 8, random_state: Any = None
) -> Observations:
    """Ratings of 1 to 5 stars, with a few busy rows and popular columns and a long tail of both.

    A pair may be rated more than once. No dense matrix is formed.
    """
    rng = make_rng(random_state)
    sides, positions = [], []
    for size, inequality in (n_rows, 1.0), (n_columns, 1.5):
        spreads = np.append(np.full(rank, (0.4 / max(rank, 1)) ** 0.25), 0.4)
        sides.append(rng.standard_normal((size, rank + 1)) * spreads)
        shares = rng.lognormal(0, inequality, size)
        counts = rng.multinomial(n_cells, shares / shares.sum())
        positions.append(rng.permutation(np.repeat(np.arange(size, dtype=np.int32), counts)))
    stars = rng.normal(3.5, 0.7, n_cells) + Factors(*sides).at(*positions)
    values = np.clip(np.round(stars, out=stars), 1, 5, out=stars)
    return Observations.from_triplets(positions[0], positions[1], values, shape=(n_rows, n_columns))


def make_sensor_table(
    n_hours: int = 1000, n_sensors: int = 24, *, observed: float = 0.9, random_state: Any = None
) -> pd.DataFrame:
    """Hourly readings of instruments that share a daily cycle and three weather patterns.

    Each has its own units and its own noise level.
    """
    rng, hours = make_rng(random_state), np.arange(n_hours)
    periods = np.append(24, rng.uniform(40, 400, 3))
    waves = np.sin(2 * np.pi * (hours[:, None] / periods + rng.random(periods.size)))
    readings = waves @ rng.standard_normal((periods.size, n_sensors))
    readings += rng.lognormal(-2, 0.6, n_sensors) * rng.standard_normal(readings.shape)
    readings = (readings + rng.uniform(0, 10, n_sensors)) * 10 ** rng.uniform(-1, 2, n_sensors)
    readings[rng.random(readings.shape) >= observed] = np.nan
    times = pd.date_range("2024-01-01", periods=n_hours, freq="h", name="time")
    return pd.DataFrame(readings, times, [f"sensor_{j + 1}" for j in range(n_sensors)])
