"""Products with a short, wide basis, each in as few passes over it as the registers allow.

Numba's cache does not notice edits to this file: delete ``__pycache__`` after changing it.
"""

from typing import Any

import numpy as np

from subspan._kernels.jit import step
from subspan._kernels.lanewise import total
from subspan._kernels.rows import aligned_zeros
from subspan._kernels.simd import VECTOR_BYTES, lanes, load, load_first, splat, store, store_first
from subspan._typing import Array

_TILE = 5  # Lines of the basis. Their 25 products just fit in the registers.

Five = tuple[Any, Any, Any, Any, Any]


def small_matrices(k: int) -> tuple[Array, Array, Array, Array]:
    """Two matrices to ``invert``, its ``others``, and the ``out`` of ``weighted_moments``."""
    width, room = -(-8 * k // VECTOR_BYTES) * VECTOR_BYTES // 8, -(-k // _TILE) * _TILE
    first, second, others = aligned_zeros((3, k, width), float)
    others[:] = 1 - np.eye(k, width)
    return first, second, others, np.zeros((room + 2, room))


@step
def _starts(basis: Array, a: int) -> Five:
    """Where the lines from ``a`` start. The last line stands in for any beyond it."""
    m, last = basis.shape[1], len(basis) - 1
    b, c, d, e = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last)
    return a * m, b * m, c * m, d * m, e * m


@step
def _load(basis: Array, at: Five, j: int, n: int) -> Five:
    return (
        load_first(basis, at[0] + j, n), load_first(basis, at[1] + j, n),
        load_first(basis, at[2] + j, n), load_first(basis, at[3] + j, n),
        load_first(basis, at[4] + j, n),
    )  # fmt: skip


@step
def _plus(s: Five, x: Any, y: Five) -> Five:
    return s[0] + x * y[0], s[1] + x * y[1], s[2] + x * y[2], s[3] + x * y[3], s[4] + x * y[4]


@step
def _put(out: Array, a: int, b: int, s: Five, count: int) -> None:
    """The first ``count`` of the sums. The work of adding up the others is compiled away."""
    out[a, b] = total(s[0])
    if count > 1:
        out[a, b + 1] = total(s[1])
    if count > 2:
        out[a, b + 2] = total(s[2])
    if count > 3:
        out[a, b + 3] = total(s[3])
    if count > 4:
        out[a, b + 4] = total(s[4])


@step
def weighted_moments(basis: Array, weight: Array, first: Array, second: Array, out: Array) -> None:
    """The lower triangle of ``(basis * weight) @ basis.T``, above the products with two targets.

    Those are the last two lines of ``out``, which has room for whole tiles before them. Only as
    many columns of the basis count as there are weights.
    """
    k, m, zero = len(basis), weight.size, splat(weight, 0)
    blank = zero, zero, zero, zero, zero
    for a in range(0, k, _TILE):
        own = _starts(basis, a)
        p = q = r = s = t = u = v = blank
        for j in range(0, m, lanes(weight)):
            x, w = _load(basis, own, j, m - j), load_first(weight, j, m - j)
            y = w * x[0], w * x[1], w * x[2], w * x[3], w * x[4]
            p, q, r = _plus(p, x[0], y), _plus(q, x[1], y), _plus(r, x[2], y)
            s, t = _plus(s, x[3], y), _plus(t, x[4], y)
            u = _plus(u, load_first(first, j, m - j), y)
            v = _plus(v, load_first(second, j, m - j), y)
        _put(out, a, a, p, 1)
        _put(out, a + 1, a, q, 2)
        _put(out, a + 2, a, r, 3)
        _put(out, a + 3, a, s, 4)
        _put(out, a + 4, a, t, 5)
        _put(out, len(out) - 2, a, u, 5)
        _put(out, len(out) - 1, a, v, 5)
        for b in range(0, a, _TILE):
            other = _starts(basis, b)
            p = q = r = s = t = blank
            for j in range(0, m, lanes(weight)):
                x, w = _load(basis, other, j, m - j), load_first(weight, j, m - j)
                y, x = (
                    (w * x[0], w * x[1], w * x[2], w * x[3], w * x[4]),
                    _load(basis, own, j, m - j),
                )
                p, q, r = _plus(p, x[0], y), _plus(q, x[1], y), _plus(r, x[2], y)
                s, t = _plus(s, x[3], y), _plus(t, x[4], y)
            _put(out, a, b, p, 5)
            _put(out, a + 1, b, q, 5)
            _put(out, a + 2, b, r, 5)
            _put(out, a + 3, b, s, 5)
            _put(out, a + 4, b, t, 5)


@step
def invert(matrix: Array, others: Array) -> None:
    """Invert a positive semidefinite matrix in place. A direction that it lacks gets zero.

    Its lines are padded to whole vectors, as are those of ``others``, which is 1 less the identity.
    """
    (k, width), largest, one = matrix.shape, 0.0, splat(matrix, 1)
    for a in range(k):
        largest = max(largest, matrix[a, a])
    for a in range(k):
        pivot = splat(matrix, 1 / matrix[a, a] if matrix[a, a] > 1e-14 * largest else 0.0)
        own = a - a % lanes(matrix)
        for shift in range(lanes(matrix), width + 1, lanes(matrix)):
            c = (own + shift) % width  # The pivot's column comes last, for the others read it.
            keep = load(others, a * width + c)
            line = (load(matrix, a * width + c) * keep + (one - keep)) * pivot
            for b in range(k):
                at = b * width + c
                store(matrix, at, load(matrix, at) * keep - splat(matrix, matrix[b, a]) * line)
            store(matrix, a * width + c, line)


@step
def combine_both(v: Array, w: Array, basis: Array, first: Array, second: Array) -> None:
    """``first = v @ basis`` and ``second = w @ basis``."""
    (k, m), n = basis.shape, lanes(w)
    for j in range(0, m, 2 * n):
        p = q = r = s = splat(w, 0)
        for a in range(k):
            x, y = load_first(basis, a * m + j, m - j), load_first(basis, a * m + j + n, m - j - n)
            p, q = p + splat(v, v[a]) * x, q + splat(v, v[a]) * y
            r, s = r + splat(w, w[a]) * x, s + splat(w, w[a]) * y
        store_first(first, j, m - j, p)
        store_first(first, j + n, m - j - n, q)
        store_first(second, j, m - j, r)
        store_first(second, j + n, m - j - n, s)


@step
def add_outer(w: Array, c: float, x: Array, d: float, y: Array, basis: Array) -> None:
    """``basis += outer(w, c * x + d * y)``."""
    (k, m), n, first, second = basis.shape, lanes(w), splat(w, c), splat(w, d)
    for j in range(0, m, 2 * n):
        p = first * load_first(x, j, m - j) + second * load_first(y, j, m - j)
        q = first * load_first(x, j + n, m - j - n) + second * load_first(y, j + n, m - j - n)
        for a in range(k):
            at, factor = a * m + j, splat(w, w[a])
            u, v = load_first(basis, at, m - j), load_first(basis, at + n, m - j - n)
            store_first(basis, at, m - j, u + factor * p)
            store_first(basis, at + n, m - j - n, v + factor * q)
