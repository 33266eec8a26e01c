"""A pass of GROUSE over the rows of a sparse matrix, at a cost that follows its cells."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._kernels.steps import add, dot, gram, invert
from subspan._typing import Array


@kernel
def sweep(
    order: Array, indptr: Array, indices: Array, values: Array, right: Array, ridge: Array,
    rate: float, energy: float, gathered: Array, ones: Array, squares: Array, vectors: Array,
    moments: Array, misfits: Array,
) -> float:  # fmt: skip
    """Update ``right = [V, offsets]``, whose ``V`` starts orthonormal, for the rows in ``order``.

    GROUSE's turn changes every line of ``V``. The step ``V += t e (H w)' / (w' H w)``, with
    ``H = V'V``, reaches the same subspace and changes only the observed lines. ``energy`` is the
    usual ``w' H w``.

    Returns the degrees of freedom spent on ``w``. ``misfits`` gets each column's squared residuals.
    ``moments`` gets the sums of ``w w'``, of its posterior covariance over the noise, and in its
    last row, of ``w``. The other arrays are scratch space.
    """
    k, freedom = ridge.size, 0.0
    posterior, metric, w, pull, gain = squares[0], squares[1], vectors[0], vectors[1], vectors[2]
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
        gram(gathered[:k], ones[:n], posterior)
        for a in range(k):
            posterior[a, a] += ridge[a]
            pull[a] = dot(residual, gathered[a])
        invert(posterior)
        for a in range(k):
            w[a] = dot(posterior[a], pull)
            add(-w[a], gathered[a], residual)
            freedom += 1 - ridge[a] * posterior[a, a]
        for a in range(k):
            gain[a] = dot(metric[a], w)
            add(w[a], w, moments[a])
            add(1.0, posterior[a], moments[k + a])
        square, size = dot(residual, residual), rate * k / max(energy, rate * k * dot(gain, w))
        add(1.0, w, moments[2 * k])
        for a in range(k):
            gain[a] *= size
            pull[a] = ridge[a] * w[a] + square * gain[a] / 2  # V'e, and half the second-order term.
        for a in range(k):
            add(gain[a], pull, metric[a])
            add(pull[a], gain, metric[a])
        for t in range(n):
            j = np.uintp(indices[first + t])
            add(residual[t], gain, right[j, :k])
            right[j, k] += rate * residual[t]
            misfits[j] += residual[t] ** 2
    return freedom
