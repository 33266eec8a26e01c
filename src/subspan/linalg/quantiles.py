"""Quantiles of many groups of values at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from subspan._typing import Array


def sorted_groups(indptr: Array, values: Array) -> Iterator[tuple[Array, Array]]:
    """Masks of the groups ``values[indptr[i]:indptr[i + 1]]``, each with a table of those, sorted.

    Groups of about the same size share a table, padded with NaN, which sorts ten times as fast as
    the whole list would by two keys. Empty groups are left out.
    """
    counts = np.diff(indptr)
    sizes = np.frexp(counts)[1]
    for size in np.unique(sizes[counts > 0]):
        chosen = sizes == size
        is_cell = np.arange(counts[chosen].max()) < counts[chosen, None]
        table = np.full(is_cell.shape, np.nan)
        table[is_cell] = values if chosen.all() else values[np.repeat(chosen, counts)]
        table.sort(axis=1)
        yield chosen, table


def group_quantiles(indptr: Array, values: Array, levels: Sequence[float]) -> Array:
    """A line for each level, with that quantile of each group, or NaN if it is empty.

    NaN among the values is left out.

    >>> group_quantiles(np.array([0, 4, 4, 6]), np.array([5, 1, np.nan, 3, 10, 20]), [0.5])
    array([[ 3., nan, 15.]])
    """
    quantiles = np.full((len(levels), indptr.size - 1), np.nan)
    for chosen, table in sorted_groups(indptr, values):
        places = np.outer(levels, np.maximum((table == table).sum(axis=1) - 1, 0))
        lines = np.arange(len(table))
        low, high = (table[lines, to(places).astype(np.intp)] for to in (np.floor, np.ceil))
        quantiles[:, chosen] = low + places % 1 * (high - low)
    return quantiles


def group_medians(indptr: Array, values: Array) -> Array:
    return np.asarray(group_quantiles(indptr, values, [0.5])[0])


def group_steps(indptr: Array, values: Array) -> Array:
    """The least gap between a group's values if most of them recur, as rounded ones do; else 0."""
    steps = np.zeros(indptr.size - 1)
    for chosen, table in sorted_groups(indptr, values):
        gaps = np.diff(table, axis=1)
        distinct = gaps > 0
        is_rounded = (distinct.sum(axis=1) <= (gaps == 0).sum(axis=1)) & distinct.any(axis=1)
        steps[chosen] = np.where(is_rounded, gaps.min(axis=1, where=distinct, initial=np.inf), 0)
    return steps
