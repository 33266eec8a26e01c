"""The parts of the page: which apply to a data set, and what each holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes

from subspan import plot
from subspan.plot import faults, presence
from subspan.plot.canvas import height_for
from subspan.plot.filling import Stretch, draw_stretch, gappy_columns
from subspan.plot.sources import FEWEST_VALUES, MOST_SHOWN, Ranking
from subspan.plot.structure import Curve
from subspan.plot.study import Study, TooLittleData
from subspan.report import wording
from subspan.report.tables import Listing, findings

_MOST_SERIES = 3
_FEW_VALUES = 5000
_ODD_ROW = 1.5  # Rows get a figure if the worst has this many times the median noise.


@dataclass(frozen=True)
class Panel:
    """A sentence, the figure or table that bears it out, and how to read that."""

    sentence: str
    notes: Sequence[str] = ()
    draw: Callable[..., Axes] | None = None
    height: float = 2.8
    is_wide: bool = False
    listing: Listing | None = None


def _gaps(study: Study) -> Iterator[Panel]:
    sentence, notes = wording.gaps(study), wording.gap_details(study)
    if sentence == wording.NO_GAPS:
        yield Panel(sentence, notes)
    else:
        height = height_for(presence.n_lines(study))
        yield Panel(sentence, notes, partial(plot.gaps, study), height, is_wide=True)


def _spectrum(study: Study) -> Iterator[Panel]:
    note = (
        "A pattern is a way in which many columns rise and fall together. Its strength is its "
        "variance over the most that noise alone would give, so those in the grey band may be "
        "chance. The fewer and stronger the patterns, the better gaps can be filled."
    )
    yield Panel(wording.spectrum(study), [note], partial(plot.spectrum, study))


def _link(study: Study) -> Iterator[Panel]:
    study.require_relations()
    if not study.model.has_link_:
        raise TooLittleData("No curve was found to relate the columns better than straight lines.")
    curve = Curve.most_bent(study)
    notes = [
        "The model adds its patterns up to an index, and then reads the value off this curve. The "
        "dots are a sample of cells that it did not see."
    ]
    if curve.column is not None:
        notes.append("Each column has its own curve. Of the fuller columns, this one bends most.")
    yield Panel(wording.link(study, curve), notes, partial(plot.link, study))


def _noise(study: Study) -> Iterator[Panel]:
    columns = Ranking.of(study, "columns")
    notes = ["Noise is the standard deviation of what the other columns do not explain."]
    if not study.has_one_scale:
        notes.append(
            "It is given as a share of the column's own. Near 100%, a column has nothing in common "
            "with the others: it may be faulty, or measure something else."
        )
    if len(study.data) < _FEW_VALUES:
        notes.append("From so few values, it tends to come out too low.")
    yield _ranked(study, columns, wording.column_noise(study, columns), notes)
    if not study.model.has_time_ and (study.row_counts >= FEWEST_VALUES).sum() > 1:
        rows = Ranking.of(study, "rows")
        note = (
            "A noisy row strays far from the shared patterns. It may be a careless or faulty "
            "source, or only an unusual one."
        )
        if rows.levels[0] >= _ODD_ROW:
            yield _ranked(study, rows, wording.row_noise(study, rows), [note])


def _ranked(study: Study, ranking: Ranking, sentence: str, notes: list[str]) -> Panel:
    judged, total = ranking.levels.size, study.data.shape[ranking.axis == "columns"]
    if (shown := min(judged, MOST_SHOWN)) < total:
        which = f"the worst {shown} of " * (shown < judged) + f"the {judged:,} {ranking.axis}"
        if judged < total:
            which += f" with at least {FEWEST_VALUES} values"
            which += " that vary" * (ranking.axis == "columns")
        notes = [*notes, f"These are {which}."]
    return Panel(sentence, notes, partial(plot.noise, study, ranking.axis), height_for(shown) - 0.2)


def _anomalies(study: Study) -> Iterator[Panel]:
    sentence, found = wording.anomalies(study), study.findings
    notes = [
        "A finding says that the rest of the data does not explain a value, which may be a fault "
        "or a real event."
    ]
    if unchecked := len(found.attrs["unchecked_columns"]):
        columns = wording.counted(unchecked, "column")
        notes.append(f"{columns} had too few values that vary to check.")
    if found.empty:
        yield Panel(sentence, notes[1:])
        return
    is_placed = study.clock is not None or (found["kind"] == "sensor").any()
    draw = partial(plot.anomalies, study) if is_placed else None
    if is_placed and found["column"][found["kind"] != "row"].nunique() > faults.MOST_COLUMNS:
        notes.append(f"The figure has the {faults.MOST_COLUMNS} columns with the most such cells.")
    height = height_for(faults.n_lines(study))
    yield Panel(sentence, notes, draw, height, is_wide=True, listing=findings(study))


def _series(study: Study) -> Iterator[Panel]:
    if study.clock is None:
        raise TooLittleData("The rows are not a series in time.")
    if not study.missing.any():
        raise TooLittleData("There are no empty cells to fill.")
    if not study.model.has_time_:
        raise TooLittleData("The rows have times, but those did not help to fill gaps.")
    stretches = [Stretch.of(study, int(j)) for j in gappy_columns(study)[:_MOST_SERIES]]
    if not (stretches := [each for each in stretches if each.is_gap.any()]):
        raise TooLittleData("The columns that vary have no gaps in time.")
    for stretch in stretches:
        draw = partial(draw_stretch, study, stretch)
        yield Panel(wording.series(study, stretch), [], draw, 2.3, is_wide=True)


def _accuracy(study: Study) -> Iterator[Panel]:
    how = "at random" if study.clock is None else "in runs like the data's own gaps"
    unit = "the data's units" if study.has_one_scale else "standard deviations of each column"
    note = (
        f"These cells were hidden {how}, and predicted from the rest. The bars are root mean "
        f"squared errors, in {unit}."
    )
    height = height_for(len(study.scores))
    yield Panel(wording.errors(study), [note], partial(plot.errors, study), height)
    note = (
        "This holds for gaps that are like the values seen. If values are missing because they "
        "are extreme, no test on the rest can tell."
    )
    yield Panel(wording.coverage(study), [note], partial(plot.coverage, study), 2.0)


# The anchor and heading of each, and its panels. One that does not apply raises TooLittleData.
SECTIONS: list[tuple[str, str, Callable[[Study], Iterator[Panel]]]] = [
    ("gaps", "Gaps", _gaps),
    ("patterns", "Patterns", _spectrum),
    ("link", "Link", _link),
    ("noise", "Noise", _noise),
    ("suspects", "Suspicious values", _anomalies),
    ("series", "Filled series", _series),
    ("accuracy", "Accuracy of filling", _accuracy),
]
