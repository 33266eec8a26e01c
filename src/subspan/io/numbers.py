"""Numbers as people write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from subspan._typing import Array
from subspan.io.grid import Grid, as_text
from subspan.io.options import Options

_GAPS = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "none", r"\n"]
_GAPS += ["-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?"]
_CLEAR_COMMA = r"^-?[0-9]+,([0-9]{1,2}|[0-9]{4,})$"
_MOST_DECIMALS = 12


@dataclass(frozen=True)
class Numbers:
    """Some cells read as numbers.

    Attributes
    ----------
    values : (n, m) array
        NaN for a gap, and for text.
    is_text : (n, m) bool array
        The cells that hold neither a number nor a gap.
    in_doubt : (n, m) bool array
        The cells such as ``1,234`` whose value depends on a decimal mark that nothing reveals.
    decimal_comma : (m,) bool array
    """

    values: Array
    is_text: Array
    in_doubt: Array
    decimal_comma: Array

    def of(self, columns: Sequence[int]) -> Self:
        """Some of the columns."""
        return type(self)(*(array[..., list(columns)] for array in vars(self).values()))


def read_numbers(grid: Grid, lines: Array, columns: Sequence[int], options: Options) -> Numbers:
    """Read cells with the decimal mark of their column, or else that of the other columns."""
    cells, shape = grid.take(lines, columns), (len(columns), lines.size)
    gaps, codes = _declared_gaps(options.missing)
    stored = grid.stored_numbers(lines, columns)
    if stored is not None and all(dtype.is_numeric() for dtype in cells.dtypes):
        with_point, with_comma, is_text = stored, stored, np.zeros_like(stored, bool)
    else:
        text = pl.concat([_written(column) for column in cells])
        readings = _read_both_ways(text, gaps, options.decimal == "," or grid.favours_comma)
        with_point, with_comma, is_text = (each.reshape(shape).T for each in readings)
        if stored is not None:
            for reading in with_point, with_comma:
                np.copyto(reading, stored, where=~np.isnan(stored))

    comma, in_doubt = _choose_marks(with_point, with_comma, options.decimal, grid.favours_comma)
    values = np.where(comma, with_comma, with_point) if comma.any() else with_point
    is_text = np.isnan(values) & (is_text | (comma & ~np.isnan(with_point)))
    for code in codes:
        # In single precision, a code such as -999.9 is stored a little off.
        values[(values == code) | (values == float(np.float32(code)))] = np.nan
    return Numbers(values, is_text, in_doubt, comma)


def _read_both_ways(text: pl.Series, gaps: list[str], commas: bool) -> tuple[Array, Array, Array]:
    """The values with a point and with a comma, and which cells are no gap and no plain number.

    With no sign of ``commas``, the first two are one array.
    """
    plain = text.cast(pl.Float64, strict=False)
    with_point: Array = plain.to_numpy(writable=True)
    is_text: Array = (plain.is_null() & text.is_not_null()).to_numpy(writable=True)
    odd = np.flatnonzero(is_text)
    odd_text = text.filter(is_text)
    # Most cells of a file with decimal commas can be read in one way only, and need no tidying.
    is_clear = (odd_text.str.contains(_CLEAR_COMMA) & ~odd_text.is_in(gaps)).to_numpy()
    clear, rest, rest_text = odd[is_clear], odd[~is_clear], _tidy(odd_text.filter(~is_clear))
    with_point[rest] = _parse(rest_text, ".")
    is_text[rest] = ~rest_text.str.to_lowercase().is_in(gaps).to_numpy()
    if not (commas or clear.size or rest_text.str.contains(",").any()):
        return with_point, with_point, is_text

    with_comma, is_marked = with_point.copy(), text.str.contains_any([".", ","])
    marked = is_marked.scatter(clear, False).arg_true().to_numpy()
    with_comma[marked] = _parse(_tidy(text[marked]), ",")
    decimals = odd_text.filter(is_clear).str.replace(",", ".", literal=True)
    with_comma[clear] = decimals.cast(pl.Float64).to_numpy()
    return with_point, with_comma, is_text


def _written(column: pl.Series) -> pl.Series:
    """A column as text, unless it is stored as numbers."""
    if column.dtype.is_numeric():
        return column.clear().cast(pl.String).extend_constant(None, len(column))
    return as_text(column)


def _declared_gaps(missing: Sequence[str | float]) -> tuple[list[str], Array]:
    """The texts and the numbers that stand for a gap."""
    texts = _tidy(pl.Series([str(each) for each in missing], dtype=pl.String))
    codes = np.where(np.isnan(point := _parse(texts, ".")), _parse(texts, ","), point)
    return _GAPS + texts.str.to_lowercase().to_list(), codes[~np.isnan(codes)]


def _tidy(text: pl.Series) -> pl.Series:
    """Full-width digits, no-break spaces and the typographic minus become their plain forms."""
    if text.str.len_bytes().sum() > text.str.len_chars().sum():
        text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    return text.str.strip_chars()


def _parse(text: pl.Series, decimal: str) -> Array:
    """NaN for what is no number with this decimal mark. Thousands may be grouped."""
    other = "," if decimal == "." else "."
    group = f"[{other} '\N{RIGHT SINGLE QUOTATION MARK}]"
    pattern = rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?$"
    values = _parse_ungrouped(text, decimal)
    if (grouped := text.str.contains(pattern).arg_true().to_numpy()).size:
        values[grouped] = _parse_ungrouped(text[grouped].str.replace_all(group, ""), decimal)
    return values


def _parse_ungrouped(text: pl.Series, decimal: str) -> Array:
    if decimal == ",":
        text = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False).to_numpy(writable=True)


def _choose_marks(
    with_point: Array, with_comma: Array, given: str | None, favours_comma: bool
) -> tuple[Array, Array]:
    """Which columns have a decimal comma, and the cells for which that stays open."""
    in_doubt = np.zeros(with_point.shape, bool)
    if given or np.shares_memory(with_point, with_comma):
        return np.full(with_point.shape[1], given == ","), in_doubt
    votes = np.isnan(with_point).sum(axis=0) - np.isnan(with_comma).sum(axis=0)
    comma = np.where(votes != 0, votes, votes.sum()) > 0
    for j in np.flatnonzero(votes == 0):
        readings = np.abs([with_point[:, j], with_comma[:, j]])
        chosen, other = readings[::-1] if comma[j] else readings
        plain, as_decimals = chosen[(chosen == other) & (chosen > 0)], chosen < other
        if not votes.sum():
            in_doubt[:, j] = chosen > other
        if plain.size and as_decimals.any():
            # Beside 950, 1.020 may well be a thousand, whatever the other columns use.
            is_dwarfed = np.median(plain) > 30 * np.median(chosen[as_decimals])
            in_doubt[:, j] |= as_decimals & (is_dwarfed or (favours_comma and not votes.sum()))
    return comma, in_doubt


def round_like(estimates: Array, observed: Array) -> Array:
    """Estimates with a column's own decimals, or enough for three digits of its spread."""
    sample = observed[~np.isnan(observed)][:1000]
    places = next((d for d in range(_MOST_DECIMALS) if (sample.round(d) == sample).all()), None)
    if places is None or np.unique(sample).size < 2:
        return estimates
    spread = np.subtract(*np.percentile(sample, [75, 25])) or np.ptp(sample)
    places = max(places, 2 - int(np.floor(np.log10(spread))))
    return np.asarray(estimates.round(places) + 0.0)  # Adding zero turns -0 into 0.


def format_number(value: float, decimal_comma: bool) -> str:
    """The shortest text that gives the value back.

    >>> format_number(12.5, decimal_comma=True), format_number(7.0, decimal_comma=False)
    ('12,5', '7')
    """
    text = repr(value).removesuffix(".0")
    return text.replace(".", ",") if decimal_comma else text
