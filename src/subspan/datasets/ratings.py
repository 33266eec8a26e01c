"""Planted ratings at the size of the Netflix Prize, written straight to Parquet."""

import os
from typing import Any

import numpy as np

from subspan._files import replacing
from subspan._parameters import check_count, check_share, make_rng
from subspan._typing import Array
from subspan.linalg.blocks import blocks
from subspan.linalg.factors import Factors

_CELLS_AT_ONCE = 2**21
_FULLEST = 0.25
_STARS = 8  # A line is one number: this many times its cell's place, plus its stars.


def write_ratings(
    path: str | os.PathLike[str], n_rows: int = 480_000, n_columns: int = 17_770,
    n_cells: int = 100_000_000, *, rank: int = 32, test: str | os.PathLike[str] | None = None,
    test_size: float = 0.01, random_state: Any = None,
) -> None:  # fmt: skip
    """Write a Parquet file of ``user``, ``item`` and a ``rating`` of 1 to 5 stars, in random order.

    The counts of users and of items follow shifted power laws, about as unequal as Netflix's, and
    no pair is rated twice. A rating is a rounded sum of two offsets, ``rank`` components whose
    variances fall as 1, 1/2, 1/3 and so on, and noise of standard deviation 0.75. Memory is about
    25 bytes a rating.

    Parameters
    ----------
    path : path
    n_rows, n_columns, n_cells : int
        Users, items and ratings. By default, the sizes of the Netflix Prize.
    rank : int
    test : path, optional
        A second file, for more ratings from the same users, of other items.
    test_size : float
        The number of those, as a share of ``n_cells``.
    random_state : int, Generator or RandomState, optional
    """
    import polars as pl

    rng, shape = (
        make_rng(random_state),
        (check_count("n_rows", n_rows, 1), check_count("n_columns", n_columns, 1)),
    )
    extra = 0 if test is None else round(check_share("test_size", test_size) * n_cells)
    total = check_count("n_cells", n_cells, 1) + extra
    if total > _FULLEST * n_rows * n_columns:
        raise ValueError(
            f"{total:,} ratings would fill over a quarter of {n_rows:,} x {n_columns:,} cells."
        )
    lines = _lines(shape, total, check_count("rank", rank, 0), rng)
    rng.shuffle(lines)
    for target, own in (path, lines[:n_cells]), (test, lines[n_cells:]):
        if target is not None:
            place, stars = pl.first() // _STARS, pl.first() % _STARS
            frame = pl.LazyFrame({"line": own}).select(
                user=(place // n_columns).cast(pl.Int32),
                item=(place % n_columns).cast(pl.Int32),
                rating=stars.cast(pl.Int8),
            )
            with replacing(target) as temporary:
                frame.sink_parquet(temporary)


def _lines(shape: tuple[int, int], total: int, rank: int, rng: np.random.Generator) -> Array:
    n, m = shape
    variances = 1 / np.arange(1, rank + 1)
    spreads = np.append((0.45 * variances / variances.sum()) ** 0.25, 0.4)
    truth = Factors(
        *((rng.standard_normal((size, rank + 1)) * spreads).astype("f4") for size in shape)
    )
    activity, popularity = _power_law(n, 0.002, 0.7, rng), _power_law(m, 0.02, 1.6, rng)
    # Items are drawn from a table in which each stands as often as it is popular.
    items = np.repeat(np.arange(m), np.ceil(64 * m * popularity).astype(np.intp))
    lines = np.empty(total, np.int64)
    groups = blocks(n, max(n * _CELLS_AT_ONCE // total, 1000))
    groups[-2:] = [slice(groups[-2:][0].start, n)]  # A few busy users could not take their share.
    shares = np.cumsum([activity[group].sum() for group in groups])
    ends = np.append(np.round(total * shares[:-1]).astype(np.intp), total)
    for group, own in zip(groups, np.split(lines, ends[:-1]), strict=True):
        places = _distinct_places(own.size, group, activity[group], items, m, rng)
        entries = truth.at(*(side.astype(np.int32) for side in np.divmod(places, m)))
        stars = np.clip(np.round(rng.normal(3.6, 0.75, own.size) + entries), 1, 5)
        own[:] = _STARS * places + stars.astype(np.int64)
    return lines


def _power_law(size: int, shift: float, exponent: float, rng: np.random.Generator) -> Array:
    """Shares in proportion to ``(rank / size + shift) ** -exponent``, in random order."""
    shares = (rng.permutation(size) / size + shift) ** -exponent
    return np.asarray(shares / shares.sum())


def _distinct_places(
    count: int, users: slice, activity: Array, items: Array, m: int, rng: np.random.Generator
) -> Array:
    """``user * m + item`` for this many different pairs."""
    starts, places = m * np.arange(users.start, users.stop), np.empty(0, np.int64)
    while (wanted := count - places.size) > 0:
        draws = np.repeat(starts, rng.multinomial(2 * wanted + 100, activity / activity.sum()))
        draws = np.sort(np.append(places, draws + items[rng.integers(items.size, size=draws.size)]))
        places = draws[np.append(True, draws[1:] > draws[:-1])]
    return np.delete(
        places, rng.choice(places.size, places.size - count, replace=False, shuffle=False)
    )
