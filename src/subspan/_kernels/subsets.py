"""Branch and bound over the subsets of a regression's columns.

A node is a model in which some columns are fixed and the others are free to be dropped. Each free
column has a row ``w`` of the inverse triangular factor, and the target has a vector ``q``: the
coefficient is ``w . q`` and its variance is ``w . w``. Dropping a column projects its row out of
the others, and adds ``(w . q)^2 / (w . w)`` to the residual sum of squares. That step is modified
Gram-Schmidt, so the condition number is never squared.

Level ``d`` of the stack holds the node that has dropped ``d`` columns. It branches on the free
column that is dearest to drop: first a child without it, and then itself with it fixed.
"""

import numpy as np

from subspan._kernels.jit import kernel, step
from subspan._typing import Array

# Of each free column: the rise from dropping it alone, and its part of a bound on a joint rise.
ALONE, SHARE = range(2)


@step
def _least_cost(
    rises: Array, count: int, rss: float, size: int, factors: Array, terms: Array, sums: Array
) -> float:
    """A bound on the cost of the node's proper subsets. Free columns are sorted by rise alone.

    Dropping ``t`` columns adds at least the ``t``-th least rise, and the ``t`` least shares.
    """
    for i in range(count):
        share, j = rises[SHARE, i], i
        while j and sums[j - 1] > share:
            sums[j] = sums[j - 1]
            j -= 1
        sums[j] = share
    least, total = np.inf, 0.0
    for t in range(count):
        total += sums[t]
        k = size - 1 - t
        least = min(least, (rss + max(rises[ALONE, t], total)) * factors[k] + terms[k])
    return least


@kernel
def search(
    rows: Array,
    target: Array,
    caps: Array,
    factors: Array,
    terms: Array,
    rss: Array,
    counts: Array,
    free: Array,
    rises: Array,
    sums: Array,
    dropped: Array,
    chosen: Array,
    depth: int,
    best: float,
    budget: int,
) -> tuple[int, float, int, float]:
    """Visit up to ``budget`` nodes, to minimise ``rss * factors[size] + terms[size]``.

    The covariance of the coefficients is at most ``diag(caps)``. ``chosen`` marks the subset whose
    cost is ``best``. Returns the depth to resume from, which is -1 once the tree is exhausted, the
    best cost, the nodes visited and a bound on every cost.
    """
    p, visited = target.size, 0
    while depth >= 0 and visited < budget:
        count = counts[depth]
        if _least_cost(rises[depth], count, rss[depth], p - depth, factors, terms, sums) >= best:
            depth -= 1
            continue
        visited += 1
        count -= 1
        counts[depth] = counts[depth + 1] = count
        dropped[depth] = free[depth, count]
        rss[depth + 1] = rss[depth] + rises[depth, ALONE, count]
        depth += 1

        cost = rss[depth] * factors[p - depth] + terms[p - depth]
        if cost < best:
            best = cost
            for j in range(p):
                chosen[j] = True
            for j in range(depth):
                chosen[dropped[j]] = False
        smallest = p - depth - count
        if rss[depth] * factors[smallest] + terms[smallest] >= best:
            depth -= 1
            continue

        above, pivot, length = depth - 1, dropped[depth - 1], 0.0
        for k in range(p):
            length += rows[above, pivot, k] ** 2
        for i in range(count):
            column = free[above, i]
            overlap = coefficient = variance = 0.0
            for k in range(p):
                overlap += rows[above, column, k] * rows[above, pivot, k]
            overlap /= length
            for k in range(p):
                value = rows[above, column, k] - overlap * rows[above, pivot, k]
                rows[depth, column, k] = value
                coefficient += value * target[k]
                variance += value * value
            alone, j = coefficient**2 / variance, i
            while j and rises[depth, ALONE, j - 1] > alone:
                free[depth, j] = free[depth, j - 1]
                rises[depth, ALONE, j] = rises[depth, ALONE, j - 1]
                rises[depth, SHARE, j] = rises[depth, SHARE, j - 1]
                j -= 1
            free[depth, j] = column
            rises[depth, ALONE, j], rises[depth, SHARE, j] = alone, coefficient**2 / caps[column]

    bound = best
    for level in range(depth + 1):
        least = _least_cost(
            rises[level], counts[level], rss[level], p - level, factors, terms, sums
        )
        bound = min(bound, least)
    return depth, best, visited, bound
