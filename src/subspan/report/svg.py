"""Figures as SVG that sits inside a page, with its text kept as text."""

import io
import re
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes

from subspan.plot.canvas import new_axes

# Inches. At 10 points, text comes out at 11 pixels or more wherever the page shows either.
NARROW, WIDE = 4.1, 8.8


def as_svg(draw: Callable[..., Axes], width: float, height: float, name: str) -> Markup:
    """What ``draw(ax=...)`` draws, whatever the user's own Matplotlib settings are.

    The ids in it follow from ``name``, so they repeat from run to run but not within a page.
    """
    settings, file = {"svg.fonttype": "none", "svg.hashsalt": name}, io.StringIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The browser has its own.
        warnings.filterwarnings("ignore", "Matplotlib currently does not support .* natively")
        draw(ax=(ax := new_axes(width, height)))
        ax.figure.savefig(file, format="svg", transparent=True)  # type: ignore[union-attr]
    body = file.getvalue().partition("</metadata>")[2]
    body = re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\n *(?=<)', "", body)
    body = re.sub(r"<(?:path|use|text|rect)\b[^>]*>", _lighter, body)
    return Markup(f'<svg viewBox="0 0 {72 * width:g} {72 * height:g}">{body}')


def _lighter(tag: re.Match[str]) -> str:
    """A tag with two decimals to its numbers, and with the page's own font."""
    return re.sub(r"(?<=\.\d\d)\d+|\n|font-family:[^;\"]*;? ?", "", tag[0])
