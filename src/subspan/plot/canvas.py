"""The look that the figures share. All of it is set on their own axes, and none globally."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from subspan._typing import Array
from subspan.plot.study import Study
from subspan.plot.text import shortened

BLUE, ORANGE, GREY, PALE, INK = "#2166ac", "#d1590b", "#a3adb8", "#e9edf1", "#38424d"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_LETTERS_PER_INCH = 11
_LINE_INCHES = 0.22
_DATE_FORMATS = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
}
_CLOCK_FORMATS = {"zero_formats": ["%H:%M"] * 6, "show_offset": False}


def new_axes(width: float = 6.4, height: float = 3.2) -> Axes:
    """Axes on a figure that pyplot does not know of, so it needs no display and no closing."""
    return Figure((width, height), layout="constrained").add_subplot()


def height_for(n_lines: int) -> float:
    """The inches that a figure needs for so many labelled lines."""
    return 1 + _LINE_INCHES * max(n_lines, 2)


def prepare(ax: Axes | None, n_lines: int | None = None) -> Axes:
    """The given axes or new ones, with a light frame."""
    if ax is None:
        ax = new_axes() if n_lines is None else new_axes(height=height_for(n_lines))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK)
    ax.xaxis.label.set(color=INK, **LITERAL)
    ax.yaxis.label.set(color=INK, **LITERAL)
    return ax


def letters(ax: Axes, share: float) -> int:
    """How many letters fit in a share of the width that the axes have with their labels."""
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi / 0.775
    return int(share * inches * _LETTERS_PER_INCH)


def name_lines(ax: Axes, names: Sequence[str], share: float = 0.36) -> None:
    """Label the lines 0, 1, ... from the top, in at most a share of the width."""
    width = max(min(letters(ax, share), 28), 8)
    ax.set_yticks(range(len(names)), [shortened(name, width) for name in names], **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)


def bars(ax: Axes, lengths: Array, notes: Sequence[str], colours: Sequence[str]) -> None:
    """A bar on each line, with a note at its end in place of a scale."""
    drawn = ax.barh(np.arange(len(lengths)), lengths, 0.68, color=colours)
    ax.bar_label(drawn, notes, padding=3, color=INK)
    room = (max(map(len, notes)) + 1) / max(letters(ax, 0.6), 16)
    ax.set(xticks=[], xlim=(0, (lengths.max() or 1) / (1 - min(room, 0.7))))
    ax.spines["bottom"].set_visible(False)


def count_along(axis: Axis, most: int) -> None:
    """Ticks at whole numbers."""
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def rows_along(ax: Axes, study: Study) -> None:
    """Mark the horizontal axis with the rows' times, or with their positions."""
    most = int(np.clip(letters(ax, 0.11), 3, 9))
    if study.clock is None:
        count_along(ax.xaxis, max(most - 1, 4))
        ax.set_xlabel("Row")
        return
    formats: Any = _DATE_FORMATS if study.is_dated else _CLOCK_FORMATS
    locator = AutoDateLocator(tz="UTC", minticks=2, maxticks=most + 1)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz="UTC", **formats))  # type: ignore[no-untyped-call]


def legend(ax: Axes, handles: Sequence[Any] | None = None) -> None:
    """A key above the axes, on as few lines as fit."""
    handles = handles or ax.get_legend_handles_labels()[0]
    needed = sum(len(str(each.get_label())) + 4 for each in handles)
    per_line = len(handles) if needed <= letters(ax, 1.1) else 2
    ax.legend(
        handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=per_line, frameon=False,
        labelcolor=INK, borderaxespad=0.1, borderpad=0.2, handlelength=1.1, handletextpad=0.4,
        columnspacing=1,
    )  # fmt: skip
