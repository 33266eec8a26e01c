"""The spectrum of a matrix with gaps, measured against its noise."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from subspan._parameters import make_rng
from subspan._typing import Array
from subspan.completion import LowRankImputer
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.linalg.factors import Factors
from subspan.linalg.svd import LowRankPlusSparse, partial_svd
from subspan.progress import report

_BEYOND = 10  # Components that are measured beyond those that the model counts.
_STEPS = 5
_MARGIN = 4.0  # In Tracy-Widom units, between two draws of the largest eigenvalue of noise.
_MEDIAN_SQUARE = 0.455  # Of a standard Gaussian.
_LEAST_DOUBT = 1.3  # The noise levels are estimates, and may be this much too low.
_LARGEST_RESIDUAL = 5.0


def low_rank_part(model: LowRankImputer) -> Factors:
    """The matrix under the link. The row offsets are its last component."""
    left = [model.row_factors_, model.row_offsets_, np.zeros_like(model.row_offsets_)]
    loadings = model.components_.T * model.scale_[:, None]
    right = [loadings, model.scale_, model.mean_ + model.column_offsets_]
    return Factors(np.column_stack(left), np.column_stack(right))


def strengths(
    model: LowRankImputer, shown: Cells, hidden: Cells, centre_rows: bool, random_state: Any
) -> Array:
    """The leading eigenvalues of the cells that a model was ``shown``, over the edge of the noise.

    With ``r_i`` and ``c_j`` of the ``N`` cells in a row and a column, the centred fit ``L`` and the
    residuals ``R`` on those cells, both in units of each column's noise, the matrix is ::

        (r_i c_j L_ij / N + R_ij) / sqrt((r_i + mean r) (c_j + mean c))

    The fit stands in for the gaps, so strong components do not leak into the noise, as they would
    with zeros there. The matrix is low-rank plus sparse, and is never formed. The edge comes from
    the residuals with random signs, after they are given back the variance that the fit took from
    them. It is raised where the ``hidden`` cells show that the noise was put too low.
    """
    report("measuring the spectrum", 0)
    rng, (n, m), fit = make_rng(random_state), shown.shape, low_rank_part(model)
    cells = shown.split(np.flatnonzero(~(model.noise_variance_ > 0)[shown.columns]))[0]
    rows, columns = cells.rows, cells.columns
    r, c = count_cells(rows, n), count_cells(columns, m)

    def misfits(some: Cells) -> Array:
        index = fit.at(some.rows, some.columns)
        return np.asarray(some.values - model.link_(index, some.columns))

    def mean_square(values: Array) -> Array:
        return np.asarray(np.bincount(columns, np.square(values), m) / np.maximum(c, 1))

    residuals = misfits(cells)
    noise = np.sqrt(np.where(c > 0, np.maximum(model.noise_variance_, mean_square(residuals)), 1))
    residuals = np.clip(residuals / noise[columns], -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
    taken = np.maximum(1 - mean_square(residuals), 0)[columns] * model.row_noise_[rows]
    flipped = np.copysign(np.sqrt(np.square(residuals) + taken), rng.random(len(cells)) - 0.5)
    hidden = hidden[(r[hidden.rows] > 0) & (c[hidden.columns] > 0)]
    errors = np.square(misfits(hidden) / noise[hidden.columns])
    doubt = max(np.median(errors) / _MEDIAN_SQUARE if errors.size else 0, _LEAST_DOUBT)

    left, right = fit.left[:, :-1], np.nan_to_num(fit.right[:, :-1]) / noise[:, None]
    if model.has_link_:
        index = fit.at(rows, columns)
        step = 0.1 * index.std() + 1e-12
        rises = model.link_(index + step, columns) - model.link_(index - step, columns)
        right *= np.sqrt(mean_square(rises))[:, None] / (2 * step)
    left = left - r @ left / len(cells)
    if centre_rows:
        level = 1 / noise
        right -= np.outer(level, (c * level) @ right / (c @ level**2))

    u, v = (1 / np.sqrt(counts + counts[counts > 0].mean()) for counts in (r, c))
    rest, null = (
        csr_array((each * u[rows] * v[columns], (rows, columns)), (n, m))
        for each in (residuals, flipped)
    )
    whole = LowRankPlusSparse(left * (r * u / len(cells))[:, None], right * (c * v)[:, None], rest)
    sides = np.array([np.count_nonzero(r) - 1, np.count_nonzero(c)])
    values = partial_svd(whole, min(model.rank_ + _BEYOND, *sides), rng, _STEPS)[1]
    edge = partial_svd(null, 1, rng, 2 * _STEPS)[1][0]
    spread = np.cbrt((sides**-0.5).sum()) / np.sqrt(sides).sum()
    return np.asarray(np.square(values / edge) / (doubt * (1 + _MARGIN * spread)))
