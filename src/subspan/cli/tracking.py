"""``subspan track``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from subspan.cli import options


@dataclass(frozen=True, kw_only=True)
class _StreamReading(options.Reading):
    """A stream is a table in text whose times are not read, so the help leaves these out."""

    long: Annotated[bool | None, Option("--long/--wide", hidden=True)] = None
    columns: Annotated[str | None, Option(hidden=True)] = None
    sheet: Annotated[str | None, Option(hidden=True)] = None
    dates: Annotated[str | None, Option(hidden=True)] = None
    ignore_time: Annotated[bool, Option("--ignore-time", hidden=True)] = False


def track(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE", help="Delimited text. By default, standard input.", show_default=False
        ),
    ] = Path("-"),
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here. A resumed run appends."),
    ] = None,
    state: Annotated[
        Path | None,
        Option(metavar="FILE", help="Resume from this file if it exists, and save to it."),
    ] = None,
    scores: Annotated[
        bool, Option("--scores", help="Add each row's residual score: about 1 if it is ordinary.")
    ] = False,
    method: Annotated[
        str | None, Option(metavar="NAME", help="petrels (the default), or grouse for speed.")
    ] = None,
    n_components: options.Rank = None,
    forgetting: Annotated[
        float | None,
        Option(metavar="SHARE", help="0.99 remembers about 100 readings. By default it adapts."),
    ] = None,
    robust: Annotated[bool, Option("--robust", help="Resist frequent outliers.")] = False,
    reading: _StreamReading,
    running: options.Fitting,
) -> None:
    """Fill the gaps in each row of a stream as it arrives.

    Each row is filled from its own readings and the rows before it. With --state, the tracker is
    saved however the run ends, and a later run goes on exactly as this one would have.
    """
    from subspan.cli.following import Following, make_tracker

    output = None if str(output) == "-" else output
    given = {"n_components": n_components, "forgetting": forgetting, "robust": robust or None}
    tracker = make_tracker(state, method, given, running.seed)
    Following(tracker, state, scores, running.quiet).run(file, output, reading.options())
