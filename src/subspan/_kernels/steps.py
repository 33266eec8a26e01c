"""Small steps of linear algebra for kernels that work through their rows one at a time.

Numba's cache does not notice edits to this file: delete ``__pycache__`` after changing it.
"""

from subspan._kernels.jit import step
from subspan._typing import Array


@step
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@step
def add(factor: float, a: Array, out: Array) -> None:
    """``out += factor * a``."""
    for j in range(out.size):
        out[j] += factor * a[j]
