"""Penalties and their proximal maps, on entries or lifted to singular values.

The lasso has ``L1(alpha)``, the nuclear norm ``Spectral(L1(alpha))``, the Schatten-p penalty
``Spectral(Lp(alpha, p))`` and a bound on the rank ``Spectral(AtMost(rank))``.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from subspan._typing import Array
from subspan.linalg.factored import Factored, Point
from subspan.linalg.thresholding import Thresholder, full_svd, spectral_norm


class Penalty(Protocol):
    @property
    def is_norm(self) -> bool:
        """Whether it is a positive multiple of a norm, so that a duality gap exists."""

    def value(self, point: Any) -> float: ...

    def prox(self, point: Any, step: float) -> tuple[Point, float]:
        """The minimiser of ``|x - point|^2 / 2 + step * value(x)``, and its value."""

    def dual_norm(self, direction: Any) -> float:
        """The largest ``<direction, x>`` with ``value(x) <= 1``. Only norms have one."""


class _OnEntries:
    """A penalty whose proximal map keeps each entry's sign and the order of their sizes."""

    @property
    def is_norm(self) -> bool:
        return False

    def value(self, point: Array) -> float:
        raise NotImplementedError

    def shrink(self, sizes: Array, step: float) -> Array:
        """The proximal map on numbers that are not negative."""
        raise NotImplementedError

    def prox(self, point: Array, step: float) -> tuple[Array, float]:
        sizes = self.shrink(np.abs(point), step)
        return np.copysign(sizes, point), self.value(sizes)

    def dual_norm(self, direction: Any) -> float:
        raise TypeError(f"{self} is not a norm.")


@dataclass(frozen=True)
class L1(_OnEntries):
    """``alpha * sum |x|``. Its proximal map is the soft threshold."""

    alpha: float

    @property
    def is_norm(self) -> bool:
        return self.alpha > 0

    def value(self, point: Array) -> float:
        return self.alpha * float(np.abs(point).sum())

    def shrink(self, sizes: Array, step: float) -> Array:
        return np.asarray(np.maximum(sizes - float(step * self.alpha), 0))

    def dual_norm(self, direction: Any) -> float:
        return float(np.abs(direction).max(initial=0)) / self.alpha


@dataclass(frozen=True)
class Lp(_OnEntries):
    """``alpha * sum |x|^p`` for ``0 < p < 1``, which is not convex.

    With ``t = step * alpha``, the proximal map jumps from 0 to ``b = (2t(1 - p))^(1 / (2 - p))`` at
    the size ``b + t p b^(p - 1)``, and beyond is the larger root of ``x + t p x^(p - 1) = size``.

    >>> Lp(1, 0.5).shrink(np.array([1.5, 2]), 1).round(6)
    array([0.      , 1.605378])
    """

    alpha: float
    p: float

    def __post_init__(self) -> None:
        if not 0 < self.p < 1:
            raise ValueError(f"p must lie between 0 and 1, got {self.p!r}.")

    def value(self, point: Array) -> float:
        return self.alpha * float((np.abs(point) ** self.p).sum())

    def shrink(self, sizes: Array, step: float) -> Array:
        p, t = self.p, step * self.alpha
        if not t:
            return sizes
        jump = (2 * t * (1 - p)) ** (1 / (2 - p))
        kept = sizes > jump + t * p * jump ** (p - 1)
        roots = targets = sizes[kept]
        for _ in range(8):  # Newton's method, on a convex function whose slope is in [1/2, 1].
            pull = t * p * roots ** (p - 1)
            roots = roots - (roots + pull - targets) / (1 - (1 - p) * pull / roots)
        shrunk = np.zeros(sizes.shape, roots.dtype)
        shrunk[kept] = roots
        return shrunk


@dataclass(frozen=True)
class AtMost(_OnEntries):
    """The constraint that at most ``count`` entries are not zero. The largest ones stay."""

    count: int

    def value(self, point: Array) -> float:
        return 0.0 if np.count_nonzero(point) <= self.count else np.inf

    def shrink(self, sizes: Array, step: float) -> Array:
        shrunk = sizes.copy()
        shrunk.flat[np.argsort(-sizes, axis=None, kind="stable")[self.count :]] = 0
        return shrunk


@dataclass(frozen=True)
class Spectral:
    """A penalty on the singular values. Its proximal map returns ``Factored(U * s, V)``.

    ``svd`` finds them. A ``WarmSVD`` or an ``FRSVT`` is far quicker on a large matrix, and never
    makes an operator dense, but serves one sequence of iterates only.
    """

    on_values: L1 | Lp | AtMost
    svd: Thresholder = full_svd

    @property
    def is_norm(self) -> bool:
        return self.on_values.is_norm

    def value(self, point: Point) -> float:
        values = point.svd()[1] if isinstance(point, Factored) else np.linalg.svdvals(point)
        rounding = max(point.shape) * np.finfo(values.dtype).eps * values.max(initial=0)
        return self.on_values.value(values[values > rounding])

    def prox(self, point: Any, step: float) -> tuple[Factored, float]:
        left, values, right = self.svd(point, lambda sizes: self.on_values.shrink(sizes, step))
        return Factored(left * values, right), self.on_values.value(values)

    def dual_norm(self, direction: Any, tol: float = 1e-8) -> float:
        """From below, to a relative error of ``tol``."""
        return self.on_values.dual_norm(np.array([spectral_norm(direction, tol)]))
