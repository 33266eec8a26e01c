"""What each figure says about the data, in one sentence."""

import re

import numpy as np

from subspan._typing import Array
from subspan.plot.accuracy import errors_of
from subspan.plot.filling import Stretch
from subspan.plot.presence import usual_step
from subspan.plot.sources import Ranking
from subspan.plot.structure import Curve
from subspan.plot.study import Study
from subspan.plot.text import number, percent, shortened

NO_GAPS = "No cell is empty."
LONGEST_NAME = 60
_MOST_NAMES = 5
_SAME_ERROR = 0.02
_ALIKE = 1.25  # Noise levels within this factor of the median are about the same.
_FLAT, _STEEP = 0.5, 2.0  # Ratios of slopes that count as a bend.
_AS_PROMISED, _NEARLY = 0.015, 0.04  # Distances of the coverage from its level.
_FAULTS = {"stuck": "be stuck", "drifting": "drift", "noisy": "be noisy"}
_RUN = 5  # Gaps in a row that make an outage.
_HOLE = 10  # Usual steps between two rows that make a hole in the record.


def counted(count: int, noun: str) -> str:
    """Such as ``1 gap`` or ``1,200 gaps``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: list[str]) -> str:
    """Such as ``a, b and c``."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _column(study: Study, column: int) -> str:
    name = shortened(study.column_name(column), LONGEST_NAME)
    return name if re.fullmatch(rf"{re.escape(study.columns.name)} -?\d+", name) else f"“{name}”"


def _row(study: Study, row: int) -> str:
    return shortened(study.row_name(row), LONGEST_NAME)


def gaps(study: Study) -> str:
    share, missing, hole = float(study.missing.mean()), study.missing, _hole(study)
    if not share:
        return f"No cell is empty, but {hole}." if hole else NO_GAPS
    if study.is_unordered:
        typical = (int(np.median(counts)) for counts in (study.row_counts, study.column_counts))
        return (
            f"{percent(1 - share)} of the cells have a value: the median row has "
            f"{next(typical):,} and the median column {next(typical):,}."
        )
    parts = [f"{percent(share)} of the cells are empty"]
    if empty := np.count_nonzero(missing == 1):
        which = _column(study, int(missing.argmax())) if empty == 1 else f"{empty:,} columns"
        parts.append(f"{which} {'has' if empty == 1 else 'have'} no values at all")
    elif missing.size > 1 and np.count_nonzero(missing == missing.max()) == 1:
        parts[0] += f", most of all in {_column(study, int(missing.argmax()))}"
        parts[0] += f" ({percent(missing.max())})"
    return ", and ".join(parts) + (f"; {hole}." if hole else ".")


def _hole(study: Study) -> str:
    """Times that have no row leave no empty cell, and are gaps all the same."""
    if study.clock is None:
        return ""
    steps = np.diff(study.clock[study.order])
    if steps.max() < _HOLE * usual_step(study.clock):
        return ""
    before, after = (study.row_time(study.order[steps.argmax() + k]) for k in (0, 1))
    return f"there are no rows between {before} and {after}"


def gap_details(study: Study) -> list[str]:
    """Further facts, for the small print."""
    facts = []
    if (dead := np.flatnonzero(study.column_counts == 0)).size > 1:
        names = [_column(study, column) for column in dead[:_MOST_NAMES]]
        names += [f"{dead.size - _MOST_NAMES:,} more"] * (dead.size > _MOST_NAMES)
        facts.append(f"The empty columns are {joined(names)}.")
    if empty := int((study.row_counts == 0).sum()):
        facts.append(f"{counted(empty, 'row')} {'has' if empty == 1 else 'have'} no values.")
    if repeats := len(study.data) - study.seen[0].size:
        verb = "repeats" if repeats == 1 else "repeat"
        facts.append(f"{counted(repeats, 'value')} {verb} a cell that already has one.")
    if study.is_unordered and (tenth := study.columns.size // 10):
        held = np.sort(study.column_counts)[-tenth:].sum() / len(study.data)
        facts.append(f"The busiest tenth of the columns hold {percent(held)} of the values.")
    if study.clock is not None:
        facts += _longest_outage(study)
        if untimed := study.rows.size - study.order.size:
            facts.append(f"The map leaves out {counted(untimed, 'row')} with no time.")
    return facts


def _longest_outage(study: Study) -> list[str]:
    n, (rows, columns) = study.order.size, study.seen
    ranks = np.full(study.rows.size, n)
    ranks[study.order] = np.arange(n)
    # Each column that has values is fenced by one before its first row and one after its last.
    live = np.flatnonzero(study.column_counts) * (n + 2)
    keys = np.sort(
        np.concatenate([columns * np.int64(n + 2) + ranks[rows] + 1, live, live + n + 1])
    )
    lengths = np.where(keys[:-1] % (n + 2) <= n, np.diff(keys) - 1, 0)
    if (length := int(lengths.max())) < _RUN:
        return []
    column, start = divmod(int(keys[lengths.argmax()]), n + 2)
    first, last = (study.row_time(study.order[k]) for k in (start, start + length - 1))
    name = _column(study, column)
    return [f"The longest outage is {length:,} rows of {name}, from {first} to {last}."]


def spectrum(study: Study) -> str:
    rank = study.effective_rank
    which = "beyond the row and column means" if study.has_one_scale else "shared among the columns"
    count = {0: "no pattern", 1: "one pattern"}.get(rank, "that many patterns")
    bound = "at least " * (rank == study.strengths.size < min(study.data.shape) - 1)
    return (
        f"The effective rank is {bound}{rank}: {count} {which} stand{'s' * (rank < 2)} out from "
        "the noise."
    )


def link(study: Study, curve: Curve) -> str:
    low, middle, high = (curve.values[k + 20] - curve.values[k] for k in (0, 40, 80))
    who = "The values" if curve.column is None else f"The values of {_column(study, curve.column)}"
    if max(low, high) < _FLAT * middle:
        shape = "level off at both ends, so differences among low values and among high ones shrink"
    elif min(low, high) > _STEEP * middle:
        shape = "are stretched at both ends, so the same change moves extreme values most"
    elif high > _STEEP * low and high > middle >= low:
        shape = "climb ever faster, so the same change moves high values more than low ones"
    elif high < _FLAT * max(low, middle):
        shape = "level off toward the top, so differences among high values shrink"
    elif low < _FLAT * max(middle, high):
        shape = "level off toward the bottom, so differences among low values shrink"
    else:
        shape = (
            f"follow a curve that strays from a straight line by {percent(curve.bend)} of its rise"
        )
    return f"{who} {shape}."


def column_noise(study: Study, ranking: Ranking) -> str:
    worst, typical, name = ranking.levels[0], ranking.typical, _column(study, ranking.positions[0])
    most, usual = (f"±{number(x)}" if study.has_one_scale else percent(x) for x in (worst, typical))
    if worst < _ALIKE * typical:
        unit = "" if study.has_one_scale else " of its spread"
        return f"No column is much noisier than the median one, whose noise is {usual}{unit}."
    noisiest = "noisiest" if study.has_one_scale else "noisiest for its spread"
    return f"Of the columns, {name} is the {noisiest}, at {most} against a median of {usual}."


def row_noise(study: Study, ranking: Ranking) -> str:
    return (
        f"Of the rows, {_row(study, ranking.positions[0])} is the noisiest, at "
        f"{ranking.levels[0]:.1f} times the median."
    )


def anomalies(study: Study) -> str:
    found, share = study.findings, study.checked_share
    scope = f" in a sample of {percent(share)} of the rows" * (share < 1)
    if found.empty:
        return f"No value looks wrong{scope or ' beside the rest of its row and column'}."
    sensors, clauses = found[found["kind"] == "sensor"], []
    for fault, columns in sensors.groupby("fault", sort=False)["column"].unique().items():
        names = [_column(study, column) for column in columns]
        who = joined(names) if len(names) <= 2 else f"{len(names)} columns"
        clauses.append(f"{who} {'seems' if len(names) == 1 else 'seem'} to {_FAULTS[str(fault)]}")
    odd = {noun: int((found["kind"] == noun).sum()) for noun in ("row", "cell")}
    if named := [counted(count, noun) for noun, count in odd.items() if count]:
        verb = "does" if sum(odd.values()) == 1 else "do"
        clauses.append(f"{joined(named)} {verb} not fit the rest")
    return re.sub("^column", "Column", "; ".join(clauses)) + f"{scope}."


def series(study: Study, stretch: Stretch) -> str:
    halves: Array = (stretch.high - stretch.low)[stretch.is_gap] / 2
    which = "value shown has" if halves.size == 1 else "values shown typically have"
    return (
        f"In {_column(study, stretch.column)}, the {halves.size} filled {which} a 90% interval of "
        f"±{number(float(np.median(halves)), 2)}."
    )


def best_baseline(study: Study) -> tuple[str, float]:
    """The best simple method, and the model's error over its error."""
    scores = errors_of(study)
    name, error = str(scores.drop("subspan").idxmin()), scores.drop("subspan").min()
    return name, scores["subspan"] / error if error else np.inf if scores["subspan"] else 1.0


def errors(study: Study) -> str:
    name, ratio = best_baseline(study)
    if abs(ratio - 1) < _SAME_ERROR:
        verdict = "about the same error as"
    elif ratio < 2:
        verdict = f"{percent(abs(1 - ratio))} {'less' if ratio < 1 else 'more'} error than"
    else:
        verdict = "at least twice the error of"
    cells = counted(study.scores["cells"]["subspan"], "hidden cell")
    return f"On {cells}, subspan has {verdict} the best simple method, {name}."


def coverage(study: Study) -> str:
    held, n = study.coverage[0.9], study.scores["cells"]["subspan"]
    miss = abs(held - 0.9)
    if miss <= _AS_PROMISED:
        verdict = "about as many as they promise"
    elif miss <= 2 * np.sqrt(0.9 * 0.1 / n):
        verdict = f"which is within chance for {n:,} cells"
    else:
        degree = "a little too" if miss <= _NEARLY else "too"
        verdict = f"so they are {degree} {'narrow' if held < 0.9 else 'wide'}"
    return f"The 90% intervals hold {held:.1%} of the hidden values, {verdict}."
