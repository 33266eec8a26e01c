"""A matrix held as factors and offsets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subspan._kernels.cells import predict_cells
from subspan._kernels.jit import plain
from subspan._typing import Array
from subspan.linalg.compressed import check_positions


@dataclass(frozen=True)
class Factors:
    """The matrix ``u_i . v_j + a_i + b_j``, with ``left = [U, a]`` and ``right = [V, b]``."""

    left: Array
    right: Array

    @property
    def rank(self) -> int:
        return int(self.left.shape[1]) - 1

    def at(self, rows: Array, columns: Array) -> Array:
        """The entries at ``int32`` positions."""
        check_positions(rows, len(self.left))
        check_positions(columns, len(self.right))
        if rows.size != columns.size or self.left.shape[1] != self.right.shape[1]:
            raise ValueError("The two sides of the factors do not match.")
        out = np.empty(rows.size)
        left, right = (plain(side) for side in (self.left, self.right))
        predict_cells(left, right, rows, columns, out)
        return out

    def table(self) -> Array:
        """Every entry."""
        left, right = self.left, self.right
        return np.asarray(left[:, :-1] @ right[:, :-1].T + left[:, -1:] + right[:, -1])

    def principal(self) -> tuple[float, Self]:
        """The mean entry, and the rest with zero-mean offsets and factors on principal axes.

        Columns of ``V`` are orthonormal with their largest entry positive, and those of ``U`` are
        orthogonal with falling norms.
        """
        left_mean, right_mean = self.left.mean(axis=0), self.right.mean(axis=0)
        left, right = self.left - left_mean, self.right - right_mean
        mean = left_mean[:-1] @ right_mean[:-1] + left_mean[-1] + right_mean[-1]
        left[:, -1] += left[:, :-1] @ right_mean[:-1]
        right[:, -1] += right[:, :-1] @ left_mean[:-1]
        basis, triangle = np.linalg.qr(right[:, :-1])
        scores = left[:, :-1] @ triangle.T
        axes = np.linalg.svd(np.linalg.qr(scores, mode="r"), full_matrices=False)[2].T
        basis = basis @ axes
        signs = np.copysign(1, basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])])
        return float(mean), type(self)(
            np.column_stack([scores @ axes * signs, left[:, -1]]),
            np.column_stack([basis * signs, right[:, -1]]),
        )

    def balancing_turns(self) -> Array:
        """For each side, the matrix that takes it to principal axes with the other's norms.

        ``left @ turns[0]`` and ``right @ turns[1]`` give the same entries and offsets.
        """
        k, roots = self.rank, []
        for side in self.left, self.right:
            values, vectors = np.linalg.eigh((side.T @ side)[:k, :k].astype(np.float64))
            floor = np.finfo(side.dtype).eps ** 2 * values.max(initial=0) + 1e-30
            roots.append(vectors * np.sqrt(np.maximum(values, floor)))
        left, values, right = np.linalg.svd(roots[0].T @ roots[1])
        turns = np.tile(np.eye(k + 1), (2, 1, 1))
        turns[:, :k, :k] = roots[1] @ right.T, roots[0] @ left
        turns[:, :k, :k] /= np.sqrt(np.maximum(values, 1e-30))
        return turns

    def strengths(self, row_weights: Array, column_weights: Array, n_cells: float) -> Array:
        """For each component, largest first, the noise variance under which it can be detected.

        Rows and columns weigh as much as their cells. A component is detectable once its sum of
        squares over the cells exceeds ``sqrt(n_rows * n_columns)`` noise variances.
        """
        roots = []
        for side, weights in (self.left, row_weights), (self.right, column_weights):
            factors = side[:, :-1].astype(np.float64)
            factors -= weights @ factors / max(weights.sum(), np.finfo(float).tiny)
            values, vectors = np.linalg.eigh((factors.T * weights) @ factors)
            roots.append(vectors * np.sqrt(np.maximum(values, 0)))
        energies = np.linalg.svd(roots[0].T @ roots[1], compute_uv=False) ** 2
        return np.asarray(energies / (max(n_cells, 1) * np.sqrt(len(self.left) * len(self.right))))


def with_average(lines: Array) -> Array:
    """Factors with their mean appended as one more line, in double precision."""
    return np.ascontiguousarray(np.vstack([lines, lines.mean(axis=0, dtype=np.float64)]))
