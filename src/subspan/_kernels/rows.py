"""The row kernel: a weighted ridge regression for every row, over that row's observed cells.

Rows are taken one vector's worth at a time. Each row's Gram matrix is summed in register tiles,
with the target as an extra column. The matrices are then transposed so that lane ``l`` of every
vector belongs to row ``l``, and all are factored and solved together with no horizontal
operation. Lanes never mix, so a row's answer does not depend on its neighbours or on the threads.

With ``d`` unknowns, ``work`` holds the lower triangle of a ``(d + 1) x (d + 1)`` matrix of vectors,
element ``(i, j)`` at offset ``i * pitch + j * lanes``. Row ``d`` is the right-hand side, which the
factorisation forward-substitutes on its way. After the matrix come a few vectors of unknowns
and the gathered cells.
"""

import math
from typing import Any

import numpy as np

from subspan._kernels.jit import kernel, step
from subspan._kernels.simd import (
    GRAM_TILE,
    PANEL,
    VECTOR_BYTES,
    cholesky_tile,
    gram_tile,
    inverse_root,
    lanes,
    load,
    load_first,
    maximum,
    prefetch,
    splat,
    store,
    store_first,
    transpose,
)
from subspan._typing import Array

_GATHER_BYTES = 16_384  # Cells gathered at once: they stay in the first-level cache.
_N_SLOTS = 3
_CACHED, _AHEAD = 2**20, 48  # A design of more numbers is fetched this many cells ahead.


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a vector boundary, so that no load straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    skip = -raw.ctypes.data % VECTOR_BYTES
    return np.ndarray(shape, dtype, raw, skip)


def padded_width(n_unknowns: int, dtype: Any) -> int:
    """Room for the unknowns and the target, in whole vectors and whole tiles."""
    unit = max(VECTOR_BYTES // np.dtype(dtype).itemsize, GRAM_TILE)
    return -(-(n_unknowns + 1) // unit) * unit


def workspace(width: int, dtype: Any) -> Array:
    """Scratch space for one call of ``solve_block``."""
    itemsize = np.dtype(dtype).itemsize
    matrix = (width + _N_SLOTS) * (width + 1) * VECTOR_BYTES // itemsize
    chunk = max(_GATHER_BYTES // itemsize // width, 32)
    return aligned_zeros((matrix + chunk * width,), dtype)


@step
def _add_up(
    work: Array, lane: int, d: int, first: int, last: int,
    indices: Array, values: Array, cell_roots: Array, packed: Array, roots: Array,
) -> None:  # fmt: skip
    """Sum one row's Gram matrix, each vector of it in position ``lane`` of a square block."""
    n, width = lanes(work), packed.shape[1]
    pitch = (width + 1) * n
    cells = (width + _N_SLOTS) * pitch
    chunk = (work.size - cells) // width
    begin = first
    while True:
        count = min(chunk, last - begin)
        at = cells
        for t in range(begin, begin + count):
            if packed.size > _CACHED and t + _AHEAD < last:
                coming = np.intp(indices[np.uintp(t + _AHEAD)])
                prefetch(roots, coming)
                for j in range(0, width, n):
                    prefetch(packed, coming * width + j)
            column = np.uintp(indices[np.uintp(t)])
            source = np.intp(column) * width
            target = values[np.uintp(t)] * roots[column] + packed[column, np.uintp(d)]
            if cell_roots.size:
                root = cell_roots[np.uintp(t)]
                target *= root
                for j in range(0, width, n):
                    store(work, at + j, load(packed, source + j) * splat(work, root))
            else:
                for j in range(0, width, n):
                    store(work, at + j, load(packed, source + j))
            work[np.uintp(at + d)] = target
            at += width
        for i in range(0, d + 1, GRAM_TILE):
            for j in range(0, min(i + GRAM_TILE, d + 1), n):
                out = i * pitch + (j + lane) * n
                gram_tile(work, cells, count, width, i, j, out, pitch, begin > first)
        begin += count
        if begin >= last:
            return


@step
def _read(work: Array, slot: int, source: Array, row: int, count: int) -> None:
    """Copy ``count`` rows of ``source`` into the lanes of ``slot``; an empty source is zero."""
    n, d = lanes(work), source.shape[1]
    for j in range(0, d, n):
        for lane in range(n):
            length = d - j if lane < count and source.size else 0
            store(work, slot + (j + lane) * n, load_first(source, (row + lane) * d + j, length))
        transpose(work, slot + j * n)


@step
def _write(work: Array, slot: int, d: int, out: Array, at: int, stride: int, count: int) -> None:
    """Copy the first ``count`` lanes of ``slot`` to ``out``, ``stride`` apart. Spoils the slot."""
    n = lanes(work)
    for j in range(0, d, n):
        transpose(work, slot + j * n)
        for lane in range(count):
            store_first(out, at + lane * stride + j, d - j, load(work, slot + (j + lane) * n))


@step
def _assemble(
    work: Array, pitch: int, weight: Any, strength: Any, precision: Array, pull: int
) -> None:
    """Put one row in each lane, weigh its Gram matrix and add its prior."""
    n, d = lanes(work), precision.shape[0]
    for i in range(d + 1):
        for j in range(0, i + 1, n):
            transpose(work, i * pitch + j * n)
        for j in range(min(i + 1, d)):
            at = i * pitch + j * n
            prior = strength * splat(work, precision[i, j]) if i < d else load(work, pull + j * n)
            store(work, at, weight * load(work, at) + prior)


@step
def _factor(work: Array, pitch: int, d: int, floors: int, epsilon: float) -> None:
    """Cholesky factor in place, with the reciprocal of each pivot on the diagonal."""
    n = lanes(work)
    for j in range(d):
        store(work, floors + j * n, load(work, j * (pitch + n)) * splat(work, epsilon))
    for panel in range(0, d, PANEL):
        if panel:
            for i in range(panel, d + 1, PANEL):
                cholesky_tile(work, i, panel, pitch)
        for j in range(panel, min(panel + PANEL, d)):
            diagonal = j * (pitch + n)
            scale = inverse_root(maximum(load(work, diagonal), load(work, floors + j * n)))
            store(work, diagonal, scale)
            for at in range(diagonal + pitch, (d + 1) * pitch, pitch):
                store(work, at, load(work, at) * scale)
            for k in range(1, panel + PANEL - j):
                factor = load(work, diagonal + k * pitch)
                for at in range(diagonal + k * pitch, (d + 1) * pitch, pitch):
                    store(work, at + k * n, load(work, at + k * n) - load(work, at) * factor)


@step
def _back_substitute(work: Array, pitch: int, d: int, slot: int) -> None:
    """``slot <- L'^-1 slot``."""
    n = lanes(work)
    for i in range(d - 1, -1, -1):
        x = load(work, slot + i * n) * load(work, i * (pitch + n))
        store(work, slot + i * n, x)
        for at in range(0, i * n, n):
            store(work, slot + at, load(work, slot + at) - load(work, i * pitch + at) * x)


@step
def _reflect(work: Array, pitch: int, d: int, z: int, old: int, reflection: float) -> None:
    """``z <- sqrt(1 - reflection^2) z - reflection (L' old - c)``, Adler's over-relaxation."""
    n = lanes(work)
    fresh, kept = splat(work, np.sqrt(1 - reflection**2)), splat(work, reflection)
    for j in range(d):
        white = load(work, old + j * n) / load(work, j * (pitch + n))
        white -= load(work, d * pitch + j * n)
        for i in range(j + 1, d):
            white += load(work, i * pitch + j * n) * load(work, old + i * n)
        store(work, z + j * n, fresh * load(work, z + j * n) - kept * white)


@step
def _prior_energy(work: Array, x: int, strength: Any, precision: Array, pull: int) -> Any:
    """``strength x'Px - 2 x'h``."""
    n = lanes(work)
    total = splat(work, 0)
    for i in range(precision.shape[0]):
        own = load(work, x + i * n)
        half = splat(work, precision[i, i] / 2) * own
        for j in range(i):
            half += splat(work, precision[i, j]) * load(work, x + j * n)
        total += own * (strength * half - load(work, pull + i * n))
    return total + total


@kernel
def solve_block(
    start: int, stop: int, work: Array, epsilon: float,
    indptr: Array, indices: Array, values: Array, cell_roots: Array,
    packed: Array, roots: Array, row_weights: Array,
    precision: Array, strengths: Array, pulls: Array,
    normals: Array, previous: Array, reflection: float,
    means: Array, draws: Array, misfits: Array, covariance_roots: Array,
) -> None:  # fmt: skip
    """Solve rows ``start`` to ``stop``. An empty array switches its feature off."""
    n, d, width = lanes(work), precision.shape[0], packed.shape[1]
    pitch = (width + 1) * n
    solved = d * pitch
    pull, x, spare = width * pitch, (width + 1) * pitch, (width + 2) * pitch
    for row in range(start, stop, n):
        count = min(n, stop - row)
        for lane in range(n):
            first = indptr[min(row + lane, stop)]
            last = indptr[min(row + lane + 1, stop)]
            _add_up(work, lane, d, first, last, indices, values, cell_roots, packed, roots)
        weight = load_first(row_weights, row, count)
        # Idle lanes get a prior as well, so that they hold no NaN or infinity.
        store(work, spare, splat(work, 1))
        store_first(work, spare, count, load_first(strengths, row, count))
        strength = load(work, spare)
        _read(work, pull, pulls, row, count)
        _assemble(work, pitch, weight, strength, precision, pull)
        misfit = weight * load(work, solved + d * n)
        _factor(work, pitch, d, spare, epsilon)

        # With c = L^-1 (right-hand side), x = L'^-1 (c + z) has energy yy - c'c + z'z.
        _read(work, x, normals, row, count)
        if previous.size:
            _read(work, spare, previous, row, count)
            _reflect(work, pitch, d, x, spare, reflection)
        for at in range(0, d * n, n):
            c, z = load(work, solved + at), load(work, x + at)
            misfit += z * z - c * c
            store(work, x + at, c + z)
        _back_substitute(work, pitch, d, x)
        misfit -= _prior_energy(work, x, strength, precision, pull)
        store_first(misfits, row, count, maximum(misfit, splat(work, 0)))
        _write(work, x, d, draws if normals.size else means, row * d, d, count)
        if normals.size:
            _back_substitute(work, pitch, d, solved)
            _write(work, solved, d, means, row * d, d, count)

        for i in range(d if covariance_roots.size else 0):
            for j in range(d):
                store(work, x + j * n, splat(work, 1 if i == j else 0))
            _back_substitute(work, pitch, i + 1, x)
            _write(work, x, d, covariance_roots, (row * d + i) * d, d * d, count)
