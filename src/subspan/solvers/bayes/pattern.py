"""Features of *which* cells a row has, which predict its factors: people choose what they rate."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from subspan._typing import Array
from subspan.linalg.compressed import CompressedRows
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
    def fit(cls, cells: CompressedRows, embedding: Array) -> "PatternFeatures":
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

    def __call__(self, cells: CompressedRows) -> Array:
        raw = np.clip(_raw_features(cells, self.embedding), self.low, self.high)
        constant = np.ones(cells.n_rows, np.float32)
        return np.column_stack([constant, (raw - self.centres) * self.factors])


def _degree_factors(cells: CompressedRows) -> Array:
    return 1 / np.sqrt(cells.counts.astype(np.float32) + 1)


def _raw_features(cells: CompressedRows, embedding: Array) -> Array:
    mask = cells.matrix(np.repeat(_degree_factors(cells), cells.counts))
    return np.column_stack([np.log1p(cells.counts.astype(np.float32)), mask @ embedding])


def pattern_features(
    by_row: CompressedRows, by_column: CompressedRows, rng: np.random.Generator
) -> tuple[PatternFeatures, PatternFeatures]:
    """Features for rows and for columns, from singular vectors of the degree-normalised mask."""
    if _is_no_choice(by_row, by_column):
        return PatternFeatures.none(by_row.n_columns), PatternFeatures.none(by_row.n_rows)
    row_factors, column_factors = _degree_factors(by_row), _degree_factors(by_column)
    mask = by_row.matrix(np.repeat(row_factors, by_row.counts) * column_factors[by_row.indices])
    left, right = _telling_directions(mask, rng)
    return (
        PatternFeatures.fit(by_row, right * column_factors[:, None]),
        PatternFeatures.fit(by_column, left * row_factors[:, None]),
    )


def _is_no_choice(by_row: CompressedRows, by_column: CompressedRows) -> bool:
    """Whether the gaps look like accidents, outages or a design, and not like choices.

    A column that is always missing under some pattern shows nothing of how that pattern bears on
    it. Whatever the model then said would be extrapolation, which held-out cells cannot check.
    """
    density = by_row.indices.size / (by_row.n_rows * by_row.n_columns)
    if not _LIST_DENSITY < density <= _MOSTLY_PRESENT:
        return bool(density > _MOSTLY_PRESENT)
    lines, other = (by_row, by_column) if by_row.n_rows >= by_row.n_columns else (by_column, by_row)
    mask = lines.matrix(np.ones(lines.indices.size, bool))
    by_chance = np.square(other.counts).sum() / lines.n_rows
    run_on = mask[1:].multiply(mask[:-1]).nnz - by_chance > _PERSISTENT * (mask.nnz - by_chance)
    # Lines of one design overlap almost wholly, even after the probe has taken some of their cells.
    some = mask[:: 1 + lines.n_rows // 500].astype(np.float32)
    shared, sizes = (some @ some.T).toarray(), some.sum(axis=1)
    twins = (shared >= _SAME_DESIGN * np.maximum.outer(sizes, sizes)).mean(axis=1)
    return bool(run_on or np.median(twins) > _COMMON)


def _telling_directions(mask: csr_array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Singular vectors after the first, which only repeats the counts; none if they cannot help."""
    (n, m), density = mask.shape, mask.nnz / (mask.shape[0] * mask.shape[1])
    nothing = np.empty((n, 0), np.float32), np.empty((m, 0), np.float32)
    # A very thin mask falls apart into pieces, and its singular vectors pick out single rows.
    if mask.nnz < 4 * (n + m) or min(n, m) < 2:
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
