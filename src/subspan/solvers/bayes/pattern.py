"""Features of *which* cells a row has, which predict its factors: people choose what they rate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subspan._kernels.cells import sum_columns
from subspan._kernels.jit import plain
from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.shards import AnyRows
from subspan.linalg.svd import partial_svd

_MOST_DIRECTIONS = 64
_ROWS_PER_FEATURE = 8
_TABLE_DENSITY = 0.3
_LIST_DENSITY, _MOSTLY_PRESENT = 0.1, 0.5
_PERSISTENT = 0.2
_SAME_DESIGN, _COMMON = 0.8, 0.05


@dataclass(frozen=True)
class PatternFeatures:
    """Maps a row's observed columns to a constant, its log count, and a few projections.

    Features are standardised on the training rows and held within their range there, so a row
    with an unheard-of pattern is treated like the nearest kind that was seen.
    """

    embedding: Array
    low: Array
    high: Array
    centres: Array
    factors: Array

    @classmethod
    def fit(cls, cells: AnyRows, embedding: Array) -> "PatternFeatures":
        embedding = np.ascontiguousarray(embedding[:, : cells.n_rows // _ROWS_PER_FEATURE])
        raw = _raw_features(cells, embedding)
        low, high = raw.min(axis=0), raw.max(axis=0)
        varies = high - low > 1e-4 * np.abs(raw).max()
        factors = np.divide(1, raw.std(axis=0), out=np.zeros_like(low), where=varies)
        return cls(embedding, low, high, raw.mean(axis=0), factors)

    @classmethod
    def none(cls, n_columns: int) -> "PatternFeatures":
        """Features that say nothing."""
        return cls(np.empty((n_columns, 0), np.float32), *np.zeros((4, 1), np.float32))

    def __call__(self, cells: AnyRows) -> Array:
        raw = np.clip(_raw_features(cells, self.embedding), self.low, self.high)
        constant = np.ones(cells.n_rows, np.float32)
        return np.column_stack([constant, (raw - self.centres) * self.factors])


def _degree_factors(cells: AnyRows) -> Array:
    return 1 / np.sqrt(cells.counts.astype(np.float32) + 1)


def _sum_columns(cells: CompressedRows, vectors: Array) -> Array:
    sums = np.zeros((cells.n_rows, vectors.shape[1]), np.float32)
    if sums.size:
        sum_columns(plain(cells.indptr), plain(cells.indices), plain(vectors, np.float32), sums)
    return sums


def _projections(cells: AnyRows, embedding: Array) -> Array:
    sums = cells.for_rows(_sum_columns, vectors=embedding)
    sums *= _degree_factors(cells)[:, None]
    return sums


def _raw_features(cells: AnyRows, embedding: Array) -> Array:
    sizes = np.log1p(cells.counts.astype(np.float32))
    return np.column_stack([sizes, _projections(cells, embedding)])


class _Mask(NamedTuple):
    """The matrix with 1 in each cell, over the roots of its row's and its column's counts."""

    rows: AnyRows
    columns: AnyRows

    @property
    def dtype(self) -> type[np.float32]:
        return np.float32

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.n_rows, self.columns.n_rows

    @property
    def T(self) -> "_Mask":
        return _Mask(self.columns, self.rows)

    def embedding(self, vectors: Array) -> Array:
        return np.asarray(vectors * _degree_factors(self.columns)[:, None])

    def __matmul__(self, vectors: Array) -> Array:
        return _projections(self.rows, self.embedding(vectors))


def pattern_features(
    by_row: AnyRows, by_column: AnyRows, rng: np.random.Generator
) -> tuple[PatternFeatures, PatternFeatures]:
    """Features for rows and for columns, from singular vectors of the degree-normalised mask."""
    if _is_no_choice(by_row, by_column):
        return PatternFeatures.none(by_row.n_columns), PatternFeatures.none(by_row.n_rows)
    mask = _Mask(by_row, by_column)
    left, right = _telling_directions(mask, rng)
    return (
        PatternFeatures.fit(by_row, mask.embedding(right)),
        PatternFeatures.fit(by_column, mask.T.embedding(left)),
    )


def _is_no_choice(by_row: AnyRows, by_column: AnyRows) -> bool:
    """Whether the gaps look like accidents, outages or a design, and not like choices.

    A column that is always missing under some pattern shows nothing of how that pattern bears on
    it. Whatever the model then said would be extrapolation, which held-out cells cannot check.
    """
    n_cells = int(by_row.indptr[-1])
    density = n_cells / (by_row.n_rows * by_row.n_columns)
    if not _LIST_DENSITY < density <= _MOSTLY_PRESENT:
        return bool(density > _MOSTLY_PRESENT)
    lines, other = (by_row, by_column) if by_row.n_rows >= by_row.n_columns else (by_column, by_row)
    by_chance = np.square(other.counts).sum() / lines.n_rows
    run_on = lines.for_rows(_count_run_on).sum() - by_chance > _PERSISTENT * (n_cells - by_chance)
    # Lines of one design overlap almost wholly, even after the probe has taken some of their cells.
    chosen = np.arange(0, lines.n_rows, 1 + lines.n_rows // 500)
    some = lines.pattern(chosen).mask()[chosen].astype(np.float32)
    shared, sizes = (some @ some.T).toarray(), some.sum(axis=1)
    twins = (shared >= _SAME_DESIGN * np.maximum.outer(sizes, sizes)).mean(axis=1)
    return bool(run_on or np.median(twins) > _COMMON)


def _count_run_on(lines: CompressedRows) -> Array:
    """How many cells the next line has too."""
    mask = lines.pattern().mask()
    return np.array([mask[1:].multiply(mask[:-1]).nnz])


def _telling_directions(mask: _Mask, rng: np.random.Generator) -> tuple[Array, Array]:
    """Singular vectors after the first, which only repeats the counts; none if they cannot help."""
    (n, m), n_cells = mask.shape, int(mask.rows.indptr[-1])
    density = n_cells / (n * m)
    nothing = np.empty((n, 0), np.float32), np.empty((m, 0), np.float32)
    # A very thin mask falls apart into pieces, and its singular vectors pick out single rows.
    if n_cells < 4 * (n + m) or min(n, m) < 2:
        return nothing
    if density > _TABLE_DENSITY:
        # Cells missing at random give singular values up to this edge.
        edge = (n**-0.5 + m**-0.5) * np.sqrt(max(1 / density - 1, 0))
        if partial_svd(mask, 2, rng, n_iter=3)[1][1] <= 1.1 * edge + 0.01:
            return nothing
    whole = min(n, m) <= 2 * _MOST_DIRECTIONS
    rank = min(n, m) if whole else _MOST_DIRECTIONS + 1
    left, values, right = partial_svd(mask, rank, rng, n_iter=3)
    useful = slice(1, np.count_nonzero(values > 0.01))
    return left[:, useful], right[:, useful]
