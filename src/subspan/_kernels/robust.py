"""The loops over cells of the robust solvers. Callers guarantee that the shapes agree."""

import numpy as np

from subspan._kernels.jit import kernel
from subspan._typing import Array

# A cell keeps half its weight at this many standard deviations, and a hundredth at thrice that.
# The strict cut escapes false fits, and the lenient one wastes little of Gaussian noise.
STRICT, LENIENT = 1.5, 2.7
# For a standard normal z, the mean of z^2 / (z^2 + MIDDLE) is one half.
MIDDLE = 0.3745
# The totals that ``judge_cells`` keeps for each column.
ABOVE, BELOW, OWN_SHARE, MASS = range(4)
CHUNK = 200  # Cells of a row that are worked on together, in the nearest cache.


@kernel
def pursuit_step(
    data: Array, low_rank: Array, target: Array, dual: Array, settings: Array
) -> tuple[float, float, float]:
    """Advance ``dual`` and ``target = data - sparse + tau dual`` in place.

    All arrays are flat and of one precision. ``settings`` holds ``tau``, the next ``tau``,
    ``alpha`` and the relaxation. Returns the absolute misfit of ``low_rank``, its squared distance
    from ``data - sparse``, and the inner product of the new dual with the data.
    """
    tau, next_tau, alpha, relaxation = settings[0], settings[1], settings[2], settings[3]
    misfit = distance = product = zero = alpha - alpha
    for t in range(data.size):
        seen, last = data[t] == data[t], target[t] - tau * dual[t]
        value = data[t] if seen else low_rank[t]
        mixed = last + relaxation * (low_rank[t] - last)
        new = min(max(dual[t] + (value - mixed) / tau, -alpha), alpha) if seen else zero
        clean = mixed + tau * (new - dual[t])
        target[t], dual[t] = clean + next_tau * new, new
        misfit += abs(value - low_rank[t])
        distance += (clean - low_rank[t]) * (clean - low_rank[t])
        product += new * value
    return misfit, distance, product


@kernel
def judge_cells(
    indptr: Array, indices: Array, values: Array, roots: Array, voices: Array,
    columns: Array, scores: Array, covariance_roots: Array, leverages: Array, cut: float,
    row_scales: Array, residuals: Array, shares: Array, totals: Array, work: Array,
) -> None:  # fmt: skip
    """Judge each cell by what the rest of its row predicts; renew ``roots`` and ``row_scales``.

    A line of ``columns`` holds the loadings, then the mean, the noise variance, and the
    reciprocal of the column's total weight. ``residuals`` gets the errors of prediction in standard
    deviations for a row of usual noise, and ``shares`` the part of their variance that is the
    cell's own noise. Only cells with ``voices`` count toward the noise in ``totals``. ``work`` has
    ``k + 5`` lines of ``CHUNK``.
    """
    k = scores.shape[1]
    error, noise, pull, part, doubt = work[k], work[k + 1], work[k + 2], work[k + 3], work[k + 4]
    for i in range(scores.shape[0]):
        scale, leverage, high = row_scales[i], leverages[i], 0.0
        for start in range(indptr[i], indptr[i + 1], CHUNK):
            first, n = np.uintp(start), np.uintp(min(CHUNK, indptr[i + 1] - start))
            for t in range(n):  # Transposed, so that the loops below run along the cells.
                j = np.uintp(indices[first + t])
                for a in range(k + 3):
                    work[a, t] = columns[j, a]
                error[t], doubt[t] = values[first + t] - error[t], 0.0
            for a in range(k):
                score, factor = scores[i, a], covariance_roots[i, a, a]
                for t in range(n):
                    error[t] -= score * work[a, t]
                    part[t] = factor * work[a, t]
                for b in range(a):
                    factor = covariance_roots[i, a, b]
                    for t in range(n):
                        part[t] += factor * work[b, t]
                for t in range(n):
                    doubt[t] += part[t] * part[t]
            for t in range(n):
                weight = roots[first + t] ** 2
                by_row = max(1 - weight * doubt[t] / noise[t], 1e-12)
                by_both = by_row * max(1 - weight * pull[t] * leverage, 0.05)
                variance = noise[t] * by_row + doubt[t] / scale**2
                residual = error[t] / np.sqrt(variance * by_both)
                residuals[first + t], shares[first + t] = residual, noise[t] * by_both / variance
                high += residual**2 / (residual**2 + MIDDLE * scale**2)

        # A row is noisy if half its cells are far out, by more than chance among so few allows.
        count = max(indptr[i + 1] - indptr[i], 1)
        odds = high / max(count - high, 1e-30) / (1 + 1 / np.sqrt(count))
        row_scales[i] = scale = max(1.0, scale * np.sqrt(odds))
        reach, say = STRICT * (scale - 1) + cut, min(1.0, 10 / scale)
        begin, end = np.uintp(indptr[i]), np.uintp(indptr[i + 1])
        for t in range(begin, end):
            root = 1 / (scale * np.sqrt(1 + (residuals[t] / reach) ** 4))
            # Trust returns slowly, or two cells that contradict each other would alternate.
            roots[t] = min(root, (root + roots[t]) / 2)
        for t in range(begin, end):
            j = np.uintp(indices[t])
            below = MIDDLE / (residuals[t] ** 2 + MIDDLE)
            counts = say * voices[t]
            totals[j, ABOVE] += counts * (1 - below)
            totals[j, BELOW] += counts * below
            totals[j, OWN_SHARE] += shares[t]
            totals[j, MASS] += roots[t] ** 2
