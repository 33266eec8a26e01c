"""The subset of columns with the least information criterion."""

from typing import NamedTuple

import numpy as np

from subspan import progress
from subspan._kernels.jit import plain
from subspan._kernels.subsets import search
from subspan._typing import Array
from subspan.solvers.regression.design import inverse, triangular

MOST_SEARCHED = 250  # The stack of the search takes 8 p^3 bytes.
_WORK = 1e10  # The default budget of nodes is this over p^2.
_SHORT_SEARCH = 2e-4  # This share of it takes about as long as a local search.
# For columns and a target of length 1: a ridge that lets collinear columns take part like any
# others, and the residual sum of squares below which all fits are equally exact.
_RIDGE, EXACT = 1e-8, 1e-14


class Criterion(NamedTuple):
    """A subset of ``k`` columns costs ``rss * factors[k] + terms[k]``, which rises with both."""

    factors: Array
    terms: Array

    def __call__(self, rss: Array | float, size: int | slice) -> Array:
        return np.asarray((rss + EXACT) * self.factors[size] + self.terms[size])


class Subset(NamedTuple):
    """The best columns found and their cost. No subset costs less than ``bound``."""

    columns: Array
    cost: float
    bound: float
    n_nodes: int


def best_subset(root: Array, target: Array, criterion: Criterion, budget: int | None) -> Subset:
    """Search for the columns of ``root`` that best fit ``target``. All have length 1."""
    p = root.shape[1]
    if not 0 < p <= MOST_SEARCHED:
        columns, best = _descend(root, target, criterion)
        beyond = triangular(np.c_[root, target])[p:, p]  # What no column reaches.
        bound = float(criterion(beyond @ beyond, 1)) if p else best
        return Subset(columns, best, min(best, bound), 0)

    factor = triangular(np.vstack([np.column_stack([root, target]), _RIDGE * np.eye(p, p + 1)]))
    rows, rss, rises = np.empty((p + 1, p, p)), np.empty(p + 1), np.empty((p + 1, 2, p))
    counts, free = np.full(p + 1, p), np.empty((p + 1, p), int)
    rows[0], rss[0] = inverse(factor[:p, :p]), factor[p, p] ** 2 + EXACT
    lengths = np.linalg.norm(rows[0], axis=1)
    directions = rows[0] / lengths[:, None]
    caps = lengths**2 * np.linalg.eigvalsh(directions @ directions.T)[-1]
    squares = (rows[0] @ factor[:p, p]) ** 2
    free[0] = np.argsort(squares / lengths**2)
    rises[0] = (squares / [lengths**2, caps])[:, free[0]]
    best, chosen = _best_leading(factor, free[0, ::-1], criterion)
    state = (
        *(rows, plain(factor[:p, p]), caps, *criterion, rss, counts, free, rises),
        *(np.empty(p), np.empty(p, int), chosen),
    )

    usual = _WORK / p**2
    budget = budget or int(usual)
    depth, best, n_nodes, bound = search(*state, 0, best, min(budget, int(_SHORT_SEARCH * usual)))
    if bound < best:  # A good subset to beat shortens the rest of the search.
        columns, cost = _descend(root, target, criterion)
        if cost < best:
            best, bound, chosen[:] = cost, min(bound, cost), np.isin(np.arange(p), columns)
    while bound < best and n_nodes < budget:
        progress.report("searching", n_nodes, budget)
        stretch = min(budget - n_nodes, int(usual / 100))  # So that Ctrl-C is heard.
        depth, best, visited, bound = search(*state, depth, best, stretch)
        n_nodes += visited
    return Subset(np.flatnonzero(chosen), best, bound, n_nodes)


def _best_leading(factor: Array, order: Array, criterion: Criterion) -> tuple[float, Array]:
    """The least cost of the first few columns in this order, and which those are."""
    squares = triangular(factor[:, np.append(order, -1)])[:, -1] ** 2
    costs = criterion(squares[::-1].cumsum()[::-1], slice(None))
    return float(costs.min()), order.argsort() < costs.argmin()


def _descend(root: Array, target: Array, criterion: Criterion) -> tuple[Array, float]:
    """A subset that no one addition, removal or swap improves, and its cost."""
    columns, p = np.empty(0, int), root.shape[1]
    best, answer = np.inf, columns
    while True:
        size = columns.size
        basis, factor = np.linalg.qr(root[:, columns])
        inside, fitted = basis.T @ root, basis.T @ target
        outside, residual = root - basis @ inside, target - basis @ fitted
        rss = float(residual @ residual)
        if (cost := float(criterion(rss, size))) >= best:
            return np.sort(answer), best
        best, answer = cost, columns

        # Row i of these describes the model without its column i; the last row keeps them all.
        leaving = np.vstack([np.linalg.inv(factor), np.zeros(size)])
        leaving[:size] /= np.linalg.norm(leaving[:size], axis=1, keepdims=True)
        lost, freed = leaving @ fitted, leaving @ inside
        lengths = np.einsum("ij,ij->j", outside, outside) + freed**2
        lengths[lengths < EXACT] = np.inf
        lengths[:, columns] = np.inf
        gains = np.c_[
            (residual @ outside + lost[:, None] * freed) ** 2 / lengths, np.zeros(size + 1)
        ]
        after = np.maximum(rss + lost[:, None] ** 2 - gains, 0)
        costs = criterion(after, size)
        costs[:size, p] = criterion(after[:size, p], size - 1)
        costs[size, :p] = criterion(after[size, :p], min(size + 1, p))
        costs[:, :p][np.isinf(lengths)] = np.inf
        out, new = np.unravel_index(costs.argmin(), costs.shape)
        columns = np.append(columns[np.arange(size) != out], np.arange(new, min(new + 1, p)))
