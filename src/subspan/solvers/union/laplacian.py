"""The lowest eigenpairs of a graph's normalised Laplacian, by Chebyshev-filtered iteration.

A graph of clusters is nearly in pieces, so its lowest eigenvalues are nearly equal. Lanczos steps
miss such copies unless they factor the matrix, which fills in. Iterating on a block finds them all
(Zhou and Saad, 2007), and single precision is ample for a partition.
"""

import numpy as np
from scipy.sparse import csr_array

from subspan._kernels.graphs import PANEL, chebyshev
from subspan._kernels.jit import plain
from subspan._typing import Array

_SPARE = 6  # Vectors beyond those wanted. They widen the gap that sets the rate.
_GROWTH = 8.0  # The log of the most that a filter may favour one vector over another.
_MOST_ROUNDS = 12
_NARROWEST = 4e-3  # Bounds a filter's degree where the whole block is nearly at zero.
_TOLERANCE = 3e-3


def lowest_eigenpairs(
    graph: csr_array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Of ``I - D^-1/2 W D^-1/2``, in rising order."""
    n, roots = graph.shape[0], 1 / np.sqrt(np.add.reduceat(graph.data, graph.indptr[:-1]))
    weights = graph.data * roots.repeat(np.diff(graph.indptr)) * roots[graph.indices]
    width = -(-(count + _SPARE) // PANEL) * PANEL
    if n <= 4 * width:
        values, vectors = np.linalg.eigh(np.eye(n) - roots[:, None] * graph.toarray() * roots)
        return values[:count], vectors[:, :count]
    matrix = plain(graph.indptr, np.int32), plain(graph.indices, np.int32), weights.astype("f4")

    def polynomial(block: Array, centre: float, radius: float, degree: int) -> Array:
        panels = (block[:, j : j + PANEL].astype("f4", "C") for j in range(0, width, PANEL))
        found = [chebyshev(*matrix, centre, radius, degree, p, np.zeros_like(p)) for p in panels]
        return np.hstack(found, dtype=float)

    vectors, edge = rng.random((n, width), np.float32) - 0.5, 0.5
    for _ in range(_MOST_ROUNDS):
        # The filter damps the Laplacian's eigenvalues from the edge up to 2.
        degree = int(_GROWTH / np.arccosh((2 + edge) / (2 - edge)))
        block = polynomial(vectors, -edge / 2, 1 - edge / 2, degree)
        image = block - polynomial(block, 0.0, 1.0, 1)
        squares, axes = np.linalg.eigh(block.T @ block)
        axes /= np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
        values, turn = np.linalg.eigh(axes.T @ (block.T @ image) @ axes)
        axes = axes @ turn
        vectors, wanted = block @ axes, values[:count]
        residuals = image @ axes[:, :count] - vectors[:, :count] * wanted
        edge = float(np.clip(values[-1], _NARROWEST, 1.5))
        errors = np.einsum("ij,ij->j", residuals, residuals) / (edge - wanted + _NARROWEST)
        if (errors < _TOLERANCE * (wanted + 1e-3)).all():
            break
    return wanted, vectors[:, :count]
