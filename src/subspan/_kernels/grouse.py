"""A pass of GROUSE over the rows of a sparse matrix, at a cost that follows its cells."""

import numpy as np

from subspan._kernels.basis import invert, small_matrices, weighted_moments
from subspan._kernels.jit import kernel
from subspan._kernels.steps import add, dot
from subspan._typing import Array


def scratch(k: int, longest: int) -> tuple[Array, ...]:
    """For ``sweep`` at rank ``k``, on rows of up to ``longest`` cells."""
    return np.empty((k + 1, longest)), np.ones(longest), *small_matrices(k), np.empty((3, k))


@kernel
def sweep(
    order: Array, indptr: Array, indices: Array, values: Array, right: Array, ridge: Array,
    rate: float, energy: float, moments: Array, misfits: Array, work: tuple[Array, ...],
) -> float:  # fmt: skip
    """Update ``right = [V, offsets]``, whose ``V`` starts orthonormal, for the rows in ``order``.

    GROUSE's turn changes every line of ``V``. The step ``V += t e (H w)' / (w' H w)``, with
    ``H = V'V``, reaches the same subspace and changes only the observed lines. ``energy`` is the
    usual ``w' H w``.

    Returns the degrees of freedom spent on ``w``. ``misfits`` gets each column's squared residuals.
    ``moments`` gets the sums of ``w w'``, of its posterior covariance over the noise, and in its
    last row, of ``w``. ``work`` comes from ``scratch``.
    """
    k, freedom = ridge.size, 0.0
    gathered, ones, posterior, metric, others, products, vectors = work
    w, pull, gain = vectors[0], vectors[1], vectors[2]
    for a in range(k):
        for b in range(k):
            metric[a, b] = a == b
    for i in order:
        first, n = indptr[i], indptr[i + 1] - indptr[i]
        residual = gathered[k, :n]
        for t in range(n):
            line = right[np.uintp(indices[first + t])]
            for a in range(k):
                gathered[a, t] = line[a]
            residual[t] = values[first + t] - line[k]
        weighted_moments(gathered[:k], ones[:n], residual, residual, products)
        for a in range(k):
            pull[a] = products[-1, a]
            for b in range(k):
                posterior[a, b] = products[max(a, b), min(a, b)]
            posterior[a, a] += ridge[a]
        invert(posterior, others)
        for a in range(k):
            w[a] = dot(pull, posterior[a])
            add(-w[a], gathered[a], residual)
            freedom += 1 - ridge[a] * posterior[a, a]
        for a in range(k):
            gain[a] = dot(w, metric[a])
            add(w[a], w, moments[a])
            add(1.0, posterior[a], moments[k + a])
        square, size = dot(residual, residual), rate * k / max(energy, rate * k * dot(gain, w))
        add(1.0, w, moments[2 * k])
        for a in range(k):
            gain[a] *= size
            pull[a] = ridge[a] * w[a] + square * gain[a] / 2  # V'e, and half the second-order term.
        for a in range(k):
            add(gain[a], pull, metric[a, :k])
            add(pull[a], gain, metric[a, :k])
        for t in range(n):
            j = np.uintp(indices[first + t])
            add(residual[t], gain, right[j, :k])
            right[j, k] += rate * residual[t]
            misfits[j] += residual[t] ** 2
    return freedom
