"""From a data set to the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from subspan import __version__
from subspan.plot.study import Study, TooLittleData
from subspan.plot.text import percent, plain
from subspan.progress import report
from subspan.report import tables, wording
from subspan.report.sections import SECTIONS, Panel
from subspan.report.svg import NARROW, WIDE, as_svg


class Section(NamedTuple):
    anchor: str
    heading: str
    panels: list[Panel]


def render(data: Any, *, title: str = "Data report", notes: Sequence[str] = ()) -> str:
    """The HTML of one page that says what is in a data set. It needs no other file and no network.

    Parameters
    ----------
    data : subspan.plot.Study, or anything that an estimator fits
    title : str
    notes : sequence of str
        Sentences to go under the title, such as where the data came from.

    Examples
    --------
    >>> page = render([[1, 2], [3, float("nan")]], title="A & B")
    >>> "<title>A &amp; B</title>" in page, "25% of the cells are empty" in page
    (True, True)
    """
    study, sections, absent = Study.of(data), [], defaultdict(list)
    for anchor, heading, panels in SECTIONS:
        try:
            sections.append(Section(anchor, heading, list(panels(study))))
        except TooLittleData as reason:
            absent[str(reason)].append(heading)
    anchors = {section.anchor for section in sections}
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    report("drawing", 0)
    return template.render(
        title=plain(title),
        notes=[_size(study), *map(plain, notes)],
        headlines=list(_headlines(study, anchors)),
        sections=sections,
        figures=_figures,
        columns=tables.columns(study, with_noise="noise" in anchors),
        absent=absent,
        method=list(_method(study)) if "accuracy" in anchors else [],
        version=__version__,
    )


def _figures(panel: Panel, name: str) -> Iterator[tuple[str, Markup]]:
    """A wide figure is drawn again for narrow screens, where its text would be too small."""
    sizes = {"wide": WIDE, "narrow": NARROW} if panel.is_wide else {"any": NARROW}
    for size, width in sizes.items():
        if panel.draw is not None:
            yield size, as_svg(panel.draw, width, panel.height, f"{name} {size}")


def _size(study: Study) -> str:
    values, rows, columns = map(
        wording.counted, (len(study.data), *study.data.shape), ("value", "row", "column")
    )
    if study.clock is None:
        return f"{values} in {rows} and {columns}."
    first, last = (study.row_time(row) for row in study.order[[0, -1]])
    return f"{values} in {rows} and {columns}, from {first} to {last}."


def _headlines(study: Study, anchors: set[str]) -> Iterator[tuple[str, str, str]]:
    """A few numbers, each with the section that it comes from and its meaning."""
    yield "gaps", percent(float(study.missing.mean())), "of cells are empty"
    if "patterns" in anchors:
        rank = study.effective_rank
        yield "patterns", str(rank), f"{'pattern' if rank == 1 else 'patterns'} above the noise"
    if "suspects" in anchors:
        count, scope = len(study.findings), " in a sample" * (study.checked_share < 1)
        yield "suspects", f"{count:,}", f"suspicious finding{'s' * (count != 1)}{scope}"
    if "accuracy" in anchors:
        name, ratio = wording.best_baseline(study)
        if ratio < 2:
            side = "less" if ratio <= 1 else "more"
            yield "accuracy", percent(abs(1 - ratio)), f"{side} error than {name}"


def _method(study: Study) -> Iterator[str]:
    shown, hidden = study.split
    yield f"The model was fitted to {len(shown):,} of the values and tested on {len(hidden):,}."
    if count := study.outliers.size:
        yield f"{wording.counted(count, 'gross outlier')} took no part in either."
    if not study.model.converged_:
        yield "The fit had not settled when it stopped, so its figures are rough."
