"""Least squares on some of the columns of a triangle."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from subspan._typing import Array
from subspan.solvers.regression.design import Triangle


class LeastSquaresFit(NamedTuple):
    """A fit in the data's own units. Columns that are not ``kept`` have the coefficient 0.

    ``spread @ spread.T`` is the coefficients' covariance under noise of variance 1.
    """

    coef: Array
    kept: Array
    spread: Array
    explained: float
    residual: float
    df_residual: int

    @property
    def is_kept(self) -> Array:
        return np.bincount(self.kept, minlength=self.coef.size) > 0

    @classmethod
    def of(cls, data: Triangle, columns: Array | None = None) -> Self:
        p = data.root.shape[1]
        kept, factor = data.independent(np.arange(p) if columns is None else columns)
        rank, target = kept.size, factor[:, -1]
        coef, spread = np.zeros(p), np.zeros((p, rank))
        if rank:
            sides = np.column_stack([np.eye(rank), target[:rank]])
            solved = lapack.dtrtrs(factor[:rank, :rank], sides)[0]
            solved /= data.units.scales[kept, None]
            spread[kept], coef[kept] = solved[:, :-1], solved[:, -1]
        explained, residual = (float(part @ part) for part in (target[:rank], target[rank:]))
        return cls(coef, kept, spread, explained, residual, data.n - rank - data.intercept)
