"""Small steps of linear algebra for kernels that work through their rows one at a time.

Numba's cache does not notice edits to this file: delete ``__pycache__`` after changing it.
"""

from subspan._kernels.jit import step
from subspan._kernels.simd import lanes, load_first, splat, store_first
from subspan._typing import Array


@step
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@step
def multiply(a: Array, b: Array, out: Array) -> None:
    for j in range(out.size):
        out[j] = a[j] * b[j]


@step
def add(factor: float, a: Array, out: Array) -> None:
    """``out += factor * a``."""
    for j in range(out.size):
        out[j] += factor * a[j]


@step
def combine(w: Array, lines: Array, out: Array) -> None:
    """``out = w @ lines``."""
    (k, m), n = lines.shape, lanes(w)
    for j in range(0, m, 2 * n):
        first = second = splat(w, 0)
        for a in range(k):
            first += splat(w, w[a]) * load_first(lines, a * m + j, m - j)
            second += splat(w, w[a]) * load_first(lines, a * m + j + n, m - j - n)
        store_first(out, j, m - j, first)
        store_first(out, j + n, m - j - n, second)


@step
def gram(lines: Array, weight: Array, out: Array) -> None:
    """``out = (lines * weight) @ lines.T``, in tiles that use each load more than once."""
    last = len(lines) - 1
    for a in range(0, last + 1, 2):
        b = min(a + 1, last)
        for c in range(0, a + 2, 4):
            d, e, f = min(c + 1, last), min(c + 2, last), min(c + 3, last)
            ac = ad = ae = af = bc = bd = be = bf = 0.0
            A, B, C, D, E, F = lines[a], lines[b], lines[c], lines[d], lines[e], lines[f]
            for j in range(weight.size):
                x, y = weight[j] * A[j], weight[j] * B[j]
                ac, ad, ae, af = ac + x * C[j], ad + x * D[j], ae + x * E[j], af + x * F[j]
                bc, bd, be, bf = bc + y * C[j], bd + y * D[j], be + y * E[j], bf + y * F[j]
            out[a, c], out[a, d], out[a, e], out[a, f] = ac, ad, ae, af
            out[b, c], out[b, d], out[b, e], out[b, f] = bc, bd, be, bf
    for a in range(last + 1):
        for b in range(a):
            out[b, a] = out[a, b]


@step
def invert(matrix: Array) -> None:
    """Invert a positive semidefinite matrix in place. A direction that it lacks gets zero."""
    k, largest = len(matrix), 0.0
    for a in range(k):
        largest = max(largest, matrix[a, a])
    for a in range(k):
        pivot = 1 / matrix[a, a] if matrix[a, a] > 1e-14 * largest else 0.0
        matrix[a, a] = 1
        for c in range(k):
            matrix[a, c] *= pivot
        for b in range(k):
            if b != a:
                factor, matrix[b, a] = matrix[b, a], 0
                for c in range(k):
                    matrix[b, c] -= factor * matrix[a, c]
