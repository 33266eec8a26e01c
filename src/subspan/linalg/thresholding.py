"""Shrinking singular values without finding those that would vanish.

Each ``Thresholder`` is called with a matrix and ``shrink``, which maps falling singular values to
their new ones, and returns ``U, shrink(s), V`` without the zeros. The matrix is an array, a SciPy
sparse array or a ``LowRankPlusSparse``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from subspan._typing import Array
from subspan.linalg.factored import dense
from subspan.linalg.svd import orthonormal

Shrink = Callable[[Array], Array]
Triplets = tuple[Array, Array, Array]
Thresholder = Callable[[Any, Shrink], Triplets]

_NARROW = 32  # With a side this short, the whole decomposition costs no more than a part.
_SPARE = 5  # Directions followed beyond those that survive.


def full_svd(matrix: Any, shrink: Shrink) -> Triplets:
    """The exact answer, from LAPACK. It makes the matrix dense."""
    left, values, right = np.linalg.svd(dense(matrix), full_matrices=False)
    return _survivors(left, shrink(values), right.T)


class WarmSVD:
    """A partial SVD of each in a sequence of nearby matrices, by warm subspace iteration.

    A call makes ``n_iter`` passes from the last call's vectors, and widens until some value
    vanishes or ``max_rank`` is reached. The result is the exact proximal step within the subspace
    found, and is at least as good as any matrix in the last one. So descent methods still descend,
    and the error fades as they settle. Where it is no dearer, the whole Gram matrix of the short
    side is decomposed instead. Arithmetic has the matrix's precision, and values below the square
    root of that, relative to the largest, are not resolved.
    """

    def __init__(
        self, rng: np.random.Generator, *, n_iter: int = 1, max_rank: int | None = None
    ) -> None:
        self.rng, self.n_iter, self.max_rank = rng, n_iter, max_rank
        self._basis: Array | None = None  # On the long side.
        self._width = 2 * _SPARE

    def start_from(self, left: Array, right: Array) -> None:
        """Begin the next call at the factors of a nearby matrix."""
        self._basis = max(left, right, key=len)
        self._width = left.shape[1] + _SPARE

    def __call__(self, matrix: Any, shrink: Shrink) -> Triplets:
        if matrix.shape[0] < matrix.shape[1]:
            return self(matrix.T, shrink)[::-1]
        most = matrix.shape[1] if self.max_rank is None else min(self.max_rank, matrix.shape[1])
        while True:
            width = min(self._width, most + _SPARE)
            if _whole_is_cheaper(matrix, width):
                left, values, right = _by_gram(matrix, shrink, most)
            else:
                left, values, right = self._passes(matrix, width)
            found = _survivors(left, shrink(values)[:most], right)
            if not self._remember(left, found[1].size, found[1].size == values.size < most):
                return found

    def _remember(self, left: Array, kept: int, crowded: bool) -> bool:
        """Set the next start, and say whether to try again from it at once."""
        self._basis = left
        self._width = kept + max(_SPARE, kept if crowded else kept // 8)
        return crowded

    def _passes(self, matrix: Any, width: int) -> Triplets:
        n = matrix.shape[0]
        left = np.empty((n, 0), matrix.dtype) if self._basis is None else self._basis[:, :width]
        known, left = left.shape[1], left.astype(matrix.dtype, copy=False)
        if known < width:
            fresh = self.rng.standard_normal((n, width - known), matrix.dtype)
            left = np.hstack([left, fresh])
        for _ in range(self.n_iter if 2 * known > width else max(self.n_iter, 3)):
            right = orthonormal(matrix.T @ left)
            left = matrix @ right
        axes = np.linalg.eigh(left.T @ left)[1][:, ::-1].copy()
        return _normalised(left @ axes, right @ axes)


class FRSVT(WarmSVD):
    """Fast randomised singular value thresholding (Oh, Matsushita, Tai and Kweon, 2015).

    The last call's surviving vectors and a few random ones take two power steps. The next call has
    two more directions than survived or, if all did, a twentieth of the short side more. So unlike
    ``WarmSVD`` it takes several calls to reach a high rank. The paper's polar decomposition is
    replaced by an equivalent small eigenproblem.
    """

    def __init__(self, rng: np.random.Generator, *, max_rank: int | None = None) -> None:
        super().__init__(rng, n_iter=3, max_rank=max_rank)
        self._stride = 2

    def __call__(self, matrix: Any, shrink: Shrink) -> Triplets:
        self._stride = min(-(-min(matrix.shape) // 20), self._width)  # At most a doubling.
        return super().__call__(matrix, shrink)

    def _remember(self, left: Array, kept: int, crowded: bool) -> bool:
        self._basis, self._width = left[:, :kept], kept + (self._stride if crowded else 2)
        return False


def _whole_is_cheaper(matrix: Any, width: int) -> bool:
    n, m = matrix.shape
    if not isinstance(matrix, np.ndarray):  # Its dense form is then the size of the factors.
        return bool(m <= 2 * width)
    return bool(m <= max(_NARROW, width) or m * (n + 10 * m) <= 6 * width * (n + 3 * m))


def _by_gram(matrix: Any, shrink: Shrink, most: int) -> Triplets:
    """The triplets that survive, and a few more."""
    if not isinstance(matrix, np.ndarray):
        matrix = matrix @ np.eye(matrix.shape[1], dtype=matrix.dtype)
    squares, axes = np.linalg.eigh(matrix.T @ matrix)
    kept = min(int(np.count_nonzero(shrink(np.sqrt(np.maximum(squares[::-1], 0))))), most)
    right = axes[:, ::-1][:, : kept + _SPARE].copy()
    return _normalised(matrix @ right, right)


def _normalised(image: Array, right: Array) -> Triplets:
    """Lengths give small singular values far better than the Gram matrix's eigenvalues do."""
    values = np.sqrt(np.einsum("ij,ij->j", image, image))
    image /= np.where(values > 0, values, 1)
    return image, values, right


def _survivors(left: Array, values: Array, right: Array) -> Triplets:
    kept = values.nonzero()[0]
    chosen = slice(kept.size) if not kept.size or kept[-1] < kept.size else kept
    return left[:, chosen], values[chosen], right[:, chosen]


def spectral_norm(matrix: Any, tol: float = 1e-8) -> float:
    """The largest singular value of an array or a sparse array, to a relative error of ``tol``."""
    if matrix.shape[0] < matrix.shape[1]:
        matrix = matrix.T
    m = matrix.shape[1]
    # SciPy's own abs would merge repeats in place, in indices that the caller shares.
    entries = matrix if isinstance(matrix, np.ndarray) else matrix.tocoo(copy=False).data
    size = float(max(entries.max(initial=0), -float(entries.min(initial=0))))
    if not size:
        return 0.0
    if entries.dtype == np.float64 and 1e-4 < size < 1e50:  # Its squares are safe as they are.
        size = 1.0
    else:
        matrix = matrix / size
    transposed = matrix.T
    if m <= (600 if isinstance(matrix, np.ndarray) else 100):
        return size * float(np.sqrt(np.linalg.eigvalsh(dense(transposed @ matrix))[-1]))
    gram = LinearOperator((m, m), lambda x: transposed @ (matrix @ x), dtype=float)
    start = np.random.default_rng(0).standard_normal(m)
    room = 64 if tol < 1e-5 else 12  # Near an optimum, many values crowd at the top.
    return size * float(np.sqrt(eigsh(gram, 1, v0=start, ncv=room, tol=tol)[0][0]))
