"""Sums over rows of the projections that each row's pattern of gaps leaves possible."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from subspan._typing import Array

_BLOCK_NUMBERS = 2**21


class Moments(NamedTuple):
    """Sums of ``Y P Y``, ``Y P`` and ``P``, with ``Y = diag(row)``.

    ``P`` projects a row's observed sensors off the subspace, and is zero on the others.
    """

    ypy: Array
    yp: Array
    p: Array

    @classmethod
    def of(cls, rows: Array, basis: Array) -> Self:
        """From rows with NaN in their gaps, and an orthonormal ``m x r`` basis."""
        m = len(basis)
        sums = np.zeros((3, m, m))
        for y, seen, axes in projections(rows, basis):
            if axes.ndim == 2:  # These rows have no gaps, so they share one projector.
                off = np.eye(m) - axes.T @ axes
                sums += off * (y.T @ y), off * y.sum(axis=0)[:, None], off * len(y)
                continue
            plain, scaled = axes.reshape(-1, m), (axes * y[:, None]).reshape(-1, m)
            sums[0] += np.diag(np.square(y).sum(axis=0)) - scaled.T @ scaled
            sums[1] += np.diag(y.sum(axis=0)) - scaled.T @ plain
            sums[2] += np.diag(seen.sum(axis=0)) - plain.T @ plain
        return cls(*sums)

    @property
    def freedom(self) -> Array:
        """Each sensor's share of the equations."""
        return np.asarray(np.maximum(np.diag(self.p), 0))


def projections(rows: Array, basis: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Blocks of rows with zero in their gaps, where they were seen, and what they can see.

    That is, for each row, orthonormal lines that span the basis on its observed sensors, with zero
    lines for the rest of the rank. Rows without gaps share one such array.
    """
    (m, r), seen = basis.shape, ~np.isnan(rows)
    whole = seen.all(axis=1)
    yield rows[whole], seen[whole], basis.T
    gappy, size = np.flatnonzero(~whole), max(_BLOCK_NUMBERS // (m * max(r, 1)), 1)
    for start in range(0, gappy.size, size):
        block = gappy[start : start + size]
        visible = basis.T * seen[block, None]
        values, vectors = np.linalg.eigh(visible @ basis)
        roots = np.where(values > 1e-9, 1 / np.sqrt(np.maximum(values, 1e-9)), 0)
        axes = (vectors * roots[:, None]).mT @ visible
        yield np.nan_to_num(rows[block]), seen[block], axes


def coordinates(rows: Array, basis: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Blocks of rows as their coordinates, their residuals, and how much of the rank they see."""
    for y, seen, axes in projections(rows, basis):
        if axes.ndim == 2:
            w, ranks = y @ basis, np.full(len(y), basis.shape[1])
        else:
            visible = axes @ basis
            sizes = np.square(visible).sum(axis=2)
            scores = (axes @ y[..., None])[..., 0] / np.where(sizes > 0, sizes, 1)
            w, ranks = (scores[:, None] @ visible)[:, 0], (sizes > 0).sum(axis=1)
        yield w, seen * (y - w @ basis.T), ranks


def span(lines: Array) -> Array:
    """An orthonormal basis of the columns, less those that are there only by rounding."""
    vectors, values, _ = np.linalg.svd(lines, full_matrices=False)
    return np.asarray(vectors[:, values > 1e-10 * values.max(initial=0)])
