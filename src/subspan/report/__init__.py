"""One self-contained page that says what is in a data set."""

from subspan.report.page import render

__all__ = ["render"]
