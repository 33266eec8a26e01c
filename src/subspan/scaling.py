"""The units of the values: centres and scales, natural bounds, and gross outliers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from subspan._kernels import columns as kernels
from subspan._kernels.jit import frozen, plain
from subspan._typing import Array
from subspan.linalg.cells import LARGEST_VALUE, Cells
from subspan.linalg.shards import AnyCells

Scale = Literal["auto", "shared", "columns", "alike"]

_DENSE = 0.3  # The share of observed cells above which a matrix reads as a table.
_WELL_SEEN = 30  # Cells that give a column a scale of its own.
_FENCE = 4.0  # How many times further out than all other values a gross outlier lies.
_LONE = 25.0  # Stands in for the spread of equal values, as a multiple of their size or of 1.
_CELLS_FOR_FENCE = 8


class Summary(NamedTuple):
    """Statistics of each column, or of all columns together. An empty one has a NaN mean."""

    counts: Array
    means: Array
    variances: Array
    low: Array
    high: Array
    at_low: Array
    at_high: Array

    @classmethod
    def of(
        cls, cells: AnyCells, low: Array | float = -np.inf, high: Array | float = np.inf
    ) -> Self:
        """Summarise the values from ``low`` to ``high`` in each column."""
        windows = np.empty((cells.shape[1], 2))
        windows[:, 0], windows[:, 1] = low, high
        raw = cells.transposed().for_rows(_summarise_rows, windows)
        if np.abs(raw[:, [kernels.LOW, kernels.HIGH]]).max() > LARGEST_VALUE:
            raise ValueError(
                f"Values beyond {LARGEST_VALUE:g} are too large; use NaN for missing ones."
            )
        counts, anchors, sums, squares, low, high, at_low, at_high = raw.T
        empty, n = counts == 0, np.maximum(counts, 1)
        return cls(
            counts,
            np.where(empty, np.nan, anchors + sums / n),
            np.maximum(squares / n - (sums / n) ** 2, 0),
            np.where(empty, np.inf, low),
            np.where(empty, -np.inf, high),
            at_low,
            at_high,
        )

    def pooled(self) -> Self:
        """All columns as one."""
        seen, total = self.counts > 0, self.counts.sum()
        shares, means = self.counts[seen] / total, self.means[seen]
        mean = means[0] + shares @ (means - means[0])
        variance = shares @ (self.variances[seen] + (means - mean) ** 2)
        low, high = self.low.min(), self.high.max()
        ends = self.at_low[self.low == low].sum(), self.at_high[self.high == high].sum()
        return type(self)(*(np.array([x]) for x in (total, mean, variance, low, high, *ends)))

    @property
    def reach(self) -> Array:
        """The distance from the mean to the furthest value; NaN if there are none."""
        return np.asarray(np.maximum(self.high - self.means, self.means - self.low))


def _summarise_rows(cells: Cells, windows: Array) -> Array:
    raw = np.zeros((len(windows), 8))
    kernels.summarise(cells.rows, frozen(cells.values), plain(windows), raw)
    return raw


@dataclass(frozen=True)
class Scaling:
    """``value = centre + scale * standardised``, held between ``low`` and ``high``.

    Each array has an entry per column and a last one for an unknown column. A constant column has
    scale 0. Where nothing can be known, the centre is NaN.
    """

    centres: Array
    scales: Array
    low: Array
    high: Array
    reach: Array  # Infinite where too few values were seen to call any an outlier.
    measured: Array  # Whether the scale rests on more than one value.

    @classmethod
    def fit(cls, cells: AnyCells, is_table: bool, scale: Scale | None) -> tuple[Self, Array]:
        """Learn the units, and list the gross outliers. With no ``scale``, nothing is changed."""
        summary = Summary.of(cells)
        outliers = np.empty(0, np.intp)
        if scale is None:
            same = 0.0, 1.0, -np.inf, np.inf, np.inf, True
            return cls(*(np.full(cells.shape[1] + 1, field) for field in same)), outliers
        # An outlier distorts every statistic, so judge first, by column where a column is full.
        # In a list of stars there is none: one star for a film that all others love is an opinion.
        own_units = scale == "columns" or is_table
        is_stars = not own_units and _is_rating_scale(cells, summary.pooled(), is_list=True)
        for _ in range(0 if is_stars else 3):
            found = _find_outliers(cells, summary, outliers, own_units)
            if not found.size:
                break
            outliers = np.union1d(outliers, found)
            summary = Summary.of(cells.split(outliers)[0])

        pooled = summary.pooled()
        if scale in ("auto", "alike"):
            alike = _looks_like_one_scale(summary, pooled)
            by_column = _choose_columns(summary, cells.shape[0], is_table, alike)
            shared = not by_column or (alike and not is_table)
        else:
            by_column, shared = scale == "columns", scale == "shared"

        own, common = (summary.counts > 0) & by_column, pooled
        joined = own & (summary.variances > 0) & (scale == "alike")
        if joined.any():  # Constant columns stay apart, and empty ones stay unknown.
            together = Summary(*(part[joined] for part in summary)).pooled()
            close = _looks_like_one_scale(summary, together, ratio=4, share=0.25)
            if close and _looks_like_one_scale(summary, together):
                pairs = zip(together, summary, strict=True)
                summary = Summary(*(np.where(joined, one, each) for one, each in pairs))
                common = together
        parts = zip(_units(summary), _units(common), strict=True)
        unknown = np.nan, 0, -np.inf, np.inf, np.inf, False
        centres, scales, low, high, reach, measured = (
            np.where(np.append(own, False), np.append(column, none), rest if shared else none)
            for (column, rest), none in zip(parts, unknown, strict=True)
        )
        if is_stars or _is_rating_scale(cells, pooled, not is_table):
            on_scale = ~np.append((summary.counts >= _WELL_SEEN) & own, False) | (high - low != 1)
            low[on_scale], high[on_scale] = pooled.low, pooled.high  # Yes-or-no keeps its own.
        return cls(centres, scales, low, high, reach, measured), outliers

    def outliers(self, cells: Cells) -> Array:
        """The cells of new rows that are gross outliers by the training data's standard."""
        return _beyond_fence(cells, self.centres, self.reach)

    def standardise(self, cells: Cells) -> Array:
        factors = np.divide(1, self.scales, out=np.zeros_like(self.scales), where=self.scales > 0)
        out = np.empty(len(cells))
        kernels.standardise(cells.columns, frozen(cells.values), self.centres, factors, out)
        return out

    def standardised(self, cells: Cells) -> Cells:
        return replace(cells, values=self.standardise(cells))

    def restore(self, standardised: Array, columns: Array | slice) -> Array:
        """Values in the user's units and within bounds. It overwrites ``standardised``."""
        standardised *= self.scales[columns]
        standardised += self.centres[columns]
        return np.clip(standardised, self.low[columns], self.high[columns], out=standardised)


def _units(summary: Summary) -> tuple[Array, ...]:
    """The fields of ``Scaling``. Values that pile up at an end, or keep one sign, are bounded."""
    pile = np.maximum(3, summary.counts / 20)
    low = np.where(summary.at_low >= pile, summary.low, np.where(summary.low >= 0, 0, -np.inf))
    high = np.where(summary.at_high >= pile, summary.high, np.where(summary.high < 0, 0, np.inf))
    reach = np.where(summary.counts >= _CELLS_FOR_FENCE, summary.reach, np.inf)
    return summary.means, np.sqrt(summary.variances), low, high, reach, summary.counts > 1


def _is_rating_scale(cells: AnyCells, pooled: Summary, is_list: bool) -> bool:
    """Whether the values are a few whole or half points, such as 1 to 5 stars."""
    span = float(pooled.high[0] - pooled.low[0])
    if span > 10 or not (is_list or len(cells) >= 5 * (span + 1)):
        return False
    sample = 2 * cells[:: 1 + len(cells) // 1000].values
    return bool((sample == np.round(sample)).all())


def _looks_like_one_scale(
    summary: Summary, pooled: Summary, ratio: float = 20, share: float = 0.05
) -> bool:
    """False if over a ``share`` of cells are in columns ``ratio`` times narrower than the whole."""
    varies = (summary.counts >= 5) & (summary.variances > 0)
    lost = varies & (summary.variances < pooled.variances / ratio**2)
    return bool(summary.counts[lost].sum() <= share * summary.counts[varies].sum())


def _choose_columns(summary: Summary, n_rows: int, is_table: bool, alike: bool) -> bool:
    """Whether each column gets its own scale. In doubt, a table's columns do and a list's don't."""
    counts = summary.counts[summary.counts > 0]
    well_seen = bool(np.mean(counts >= _WELL_SEEN) >= 0.9)
    table_like = bool(counts.mean() >= _DENSE * n_rows) or not alike
    return well_seen or table_like if is_table else well_seen and table_like


def _find_outliers(cells: AnyCells, summary: Summary, known: Array, own_units: bool) -> Array:
    """The few values that lie far beyond a gap, with nothing like them in their row."""
    counts = summary.counts[summary.counts > 0]
    by_column = np.median(counts) >= _CELLS_FOR_FENCE if own_units else counts.min() >= _WELL_SEEN
    whole = summary if by_column else summary.pooled()
    few = np.clip(whole.counts // 10, 1, 4 + whole.counts // 200)
    # With only a few values beyond the fence, the variance cannot be larger than this.
    possible = whole.variances <= whole.reach**2 * (few / np.maximum(whole.counts, 1) + _FENCE**-2)
    if not (possible & (whole.counts > _CELLS_FOR_FENCE) & (whole.variances > 0)).any():
        return known[:0]
    bulk = Summary.of(cells, whole.means - whole.reach / 3, whole.means + whole.reach / 3)
    if not bulk.counts.any():
        return known[:0]
    bulk = bulk if by_column else bulk.pooled()
    apart = (whole.counts - bulk.counts <= few) & (bulk.counts >= _CELLS_FOR_FENCE)
    if not (apart & (whole.reach > (_FENCE - 1) * bulk.reach)).any():
        return known[:0]
    # Equal values have no spread to judge by, and a rare 1 among zeros is no outlier.
    spread = np.where(bulk.reach > 0, bulk.reach, _LONE * np.maximum(np.abs(bulk.means), 1))
    centres, reach = (
        np.broadcast_to(np.where(apart, near, far), cells.shape[1])
        for near, far in ((bulk.means, whole.means), (spread, whole.reach))
    )
    return np.setdiff1d(_beyond_fence(cells, centres, reach), known)


def _extremity(cells: Cells, centres: Array, reach: Array) -> Array:
    """Each cell's distance from its column's centre, as a multiple of the column's reach."""
    distances = np.abs(cells.values - centres[cells.columns])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.nan_to_num(distances / reach[cells.columns], posinf=np.inf))


def _is_out_of_reach(cells: Cells, centres: Array, reach: Array) -> Array:
    return _extremity(cells, centres, reach) > 1


def _beyond_fence(cells: AnyCells, centres: Array, reach: Array) -> Array:
    """Cells beyond the fence, unless another in the row is nearly as far out and confirms them."""
    # A cell within reach can neither be a suspect nor confirm one.
    far = cells.where(partial(_is_out_of_reach, centres=centres, reach=reach))
    few = cells[far]
    return np.asarray(far[_unconfirmed(few, _extremity(few, centres, reach))])


def _unconfirmed(cells: Cells, extremity: Array) -> Array:
    """A value that recurs exactly is a code or a fault, and confirms nothing."""
    suspects = np.flatnonzero(extremity > _FENCE)
    if not suspects.size:
        return suspects
    _, kinds, repeats = np.unique(cells.values[suspects], return_inverse=True, return_counts=True)
    codes, suspects = suspects[repeats[kinds] > 1], suspects[repeats[kinds] == 1]
    extremity[codes] = 0
    top, runner_up = np.zeros((2, cells.shape[0]))
    np.maximum.at(top, cells.rows[suspects], extremity[suspects])
    leaders = suspects[extremity[suspects] == top[cells.rows[suspects]]]
    leaders = leaders[np.unique(cells.rows[leaders], return_index=True)[1]]
    extremity[leaders] = 0
    np.maximum.at(runner_up, cells.rows, extremity)
    rows = cells.rows[leaders]
    return np.union1d(codes, leaders[top[rows] > _FENCE * np.minimum(runner_up[rows], 1e300)])
