"""What each figure says about the data, in one sentence."""

import numpy as np

from subspan._typing import Array
from subspan.plot.accuracy import errors_of
from subspan.plot.filling import Stretch
from subspan.plot.presence import is_unordered, usual_step
from subspan.plot.sources import Ranking
from subspan.plot.structure import Curve
from subspan.plot.study import Study
from subspan.plot.text import number, percent, shortened

_LONGEST_NAME = 60
_SAME_ERROR = 0.02
_ALIKE = 1.25  # Noise levels within this factor of the median are about the same.
_FLAT, _STEEP = 0.5, 2.0  # Ratios of slopes that count as a bend.
_COVERAGE_SLACK = 0.03
_RUN = 5  # Gaps in a row that make an outage.
_HOLE = 10  # Usual steps between two rows that make a hole in the record.


def counted(count: int, noun: str) -> str:
    """Such as ``1 gap`` or ``1,200 gaps``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: list[str]) -> str:
    """Such as ``a, b and c``."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _column(study: Study, column: int) -> str:
    return f"“{shortened(study.column_name(column), _LONGEST_NAME)}”"


def _row(study: Study, row: int) -> str:
    return shortened(study.row_name(row), _LONGEST_NAME)


def gaps(study: Study) -> str:
    share, missing = float(study.missing.mean()), study.missing
    if not share:
        return f"No cell is empty{_hole(study, ', but')}."
    if is_unordered(study):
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
    return f"{', and '.join(parts)}{_hole(study, '; also,')}."


def _hole(study: Study, opening: str) -> str:
    """Times that have no row leave no empty cell, and are gaps all the same."""
    if study.clock is None:
        return ""
    steps = np.diff(study.clock[study.order])
    if steps.max() < _HOLE * usual_step(study.clock):
        return ""
    before, after = (_row(study, study.order[steps.argmax() + k]) for k in (0, 1))
    return f"{opening} there are no rows between {before} and {after}"


def gap_details(study: Study) -> list[str]:
    """Further facts, for the small print."""
    facts = []
    if empty := np.count_nonzero(study.row_counts == 0):
        facts.append(f"{counted(empty, 'row')} {'has' if empty == 1 else 'have'} no values.")
    if repeats := len(study.data) - study.seen[0].size:
        verb = "repeats" if repeats == 1 else "repeat"
        facts.append(f"{counted(repeats, 'value')} {verb} a cell that already has one.")
    if is_unordered(study) and (tenth := study.columns.size // 10):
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
    first, last = (_row(study, study.order[k]) for k in (start, start + length - 1))
    return [
        f"The longest outage is {length:,} rows of {_column(study, column)}, from {first} to {last}."
    ]


def spectrum(study: Study) -> str:
    rank, beyond = study.effective_rank, "" if study.data.is_table else "row and column means"
    if not rank:
        rest = f"beyond the {beyond}" if beyond else "that the columns share"
        return f"The effective rank is 0: no pattern {rest} stands out from the noise."
    bound = "at least " if rank == study.strengths.size < min(study.data.shape) - 1 else ""
    patterns = "one pattern" if rank == 1 else f"{rank} patterns"
    where = f"beyond the {beyond}" if beyond else f"that the {study.columns.size:,} columns share"
    verb = "stands" if rank == 1 else "stand"
    return f"The effective rank is {bound}{rank}: {patterns} {where} {verb} out from the noise."


def link(study: Study, curve: Curve) -> str:
    low, middle, high = (curve.values[k + 20] - curve.values[k] for k in (0, 40, 80))
    who = "The values" if curve.column is None else f"The values of {_column(study, curve.column)}"
    if max(low, high) < _FLAT * middle:
        shape = "level off at both ends, so differences among low values and among high ones shrink"
    elif high > _STEEP * low and high > middle >= low:
        shape = "climb ever faster, so the same change moves high values more than low ones"
    elif low > _STEEP * high and low >= middle > high:
        shape = "level off toward the top, so the same change moves high values less than low ones"
    elif min(low, high) > _STEEP * middle:
        shape = "are stretched at both ends, so the same change moves extreme values most"
    elif low < _FLAT * middle:
        shape = "level off toward the bottom, so differences among low values shrink"
    elif high < _FLAT * middle:
        shape = "level off toward the top, so differences among high values shrink"
    else:
        shape = (
            f"follow a curve that strays from a straight line by {percent(curve.bend)} of its rise"
        )
    return f"{who} {shape}."


def column_noise(study: Study, ranking: Ranking) -> str:
    worst, typical, name = ranking.levels[0], ranking.typical, _column(study, ranking.positions[0])
    if study.has_one_scale:
        most, usual = f"±{number(worst)}", f"±{number(typical)}"
        size = most
    else:
        most, usual = percent(worst), percent(typical)
        size = f"{most} of its own spread"
    if worst < _ALIKE * typical:
        usual += "" if study.has_one_scale else " of its own spread"
        return f"No column is much noisier than the median one, whose noise is {usual}."
    return f"The noisiest column is {name}, at {size} against {usual} for the median column."


def row_noise(study: Study, ranking: Ranking) -> str:
    return (
        f"The noisiest row is {_row(study, ranking.positions[0])}, which strays from the shared "
        f"patterns {ranking.levels[0]:.1f} times as far as the median row."
    )


def anomalies(study: Study) -> str:
    found = study.findings
    if found.empty:
        return "No value looks wrong beside the rest of its row and column."
    sensors, parts = found[found["kind"] == "sensor"], []
    for fault, columns in sensors.groupby("fault", sort=False)["column"].unique().items():
        names = [_column(study, column) for column in columns]
        who = joined(names) if len(names) <= 2 else f"{len(names)} columns"
        parts.append(f"{who} {'looks' if len(names) == 1 else 'look'} {fault}")
    counts = {"row": "whole row", "cell": "single cell"}
    odd = {noun: int((found["kind"] == kind).sum()) for kind, noun in counts.items()}
    if named := [counted(count, noun) for noun, count in odd.items() if count]:
        parts.append(
            f"{joined(named)} {'does' if sum(odd.values()) == 1 else 'do'} not fit the rest"
        )
    sentence = ", and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"{sentence}."


def series(study: Study, stretch: Stretch) -> str:
    halves: Array = (stretch.high - stretch.low)[stretch.is_gap] / 2
    which = "gap shown is" if halves.size == 1 else "gaps shown are"
    return (
        f"In {_column(study, stretch.column)}, the {halves.size} {which} filled to within about "
        f"±{number(float(np.median(halves)), 2)}, nine times in ten."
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
    chance = 2 * np.sqrt(0.9 * 0.1 / n)
    if abs(held - 0.9) <= _COVERAGE_SLACK:
        verdict = "so they can be taken at their word"
    elif abs(held - 0.9) <= chance:
        verdict = f"which is within chance for {n:,} cells"
    else:
        verdict = f"so they are {'too narrow' if held < 0.9 else 'wider than they need be'} here"
    return f"The 90% intervals hold {held:.1%} of the hidden values, {verdict}."
