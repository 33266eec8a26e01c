"""How far a long command has got, and how long it has left."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any

COMPILING_NOTICE = "Compiling for this processor: once for each method, in up to half a minute."
RESUMING_NOTICE = "Going on from the checkpoint of a fit that was stopped."
LINE_SECONDS = 20.0  # Between lines of progress, where there is no terminal for a bar.
_RECENT_STEPS = 12


class Pace:
    """Foresees the time left from the last few steps, since steps get slower as a rank grows."""

    def __init__(self) -> None:
        self._steps: deque[tuple[int, float]] = deque(maxlen=_RECENT_STEPS)

    def remaining(self, done: int, total: int | None, now: float) -> str:
        """Such as ``about 3 min left``, or nothing while that is unknown."""
        if total is None or (self._steps and done < self._steps[-1][0]):
            self._steps.clear()
        if total is None:
            return ""
        self._steps.append((done, now))
        if (steps := done - self._steps[0][0]) < 1:
            return ""
        seconds = (total - done) * (now - self._steps[0][1]) / steps
        for unit, size in ("h", 3600), ("min", 60):
            if seconds >= 2 * size:
                return f"about {seconds / size:,.0f} {unit} left"
        return f"about {max(seconds, 1):.0f} s left"


@contextmanager
def showing_progress(quiet: bool) -> Iterator[None]:
    """On standard error, a bar if that is a terminal, and otherwise a line now and then."""
    if quiet:
        yield
        return
    from subspan import progress

    notices = {progress.COMPILING: COMPILING_NOTICE, progress.RESUMING: RESUMING_NOTICE}
    pace, due = Pace(), monotonic() + LINE_SECONDS
    with ExitStack() as stack:
        bar = stack.enter_context(_bar()) if sys.stderr.isatty() else None

        def listener(stage: str, done: int, total: int | None) -> None:
            nonlocal due
            if stage in notices:
                print(notices[stage], file=sys.stderr, flush=True)
                return
            left = pace.remaining(done, total, now := monotonic())
            if bar is not None:
                bar.tasks[0].total = total
                bar.update(bar.task_ids[0], description=stage, completed=done, left=left)
            elif now >= due:
                steps = f"step {done + 1:,} of about {total:,}" if total else ""
                print(", ".join(filter(None, (stage, steps, left))), file=sys.stderr, flush=True)
                due = now + LINE_SECONDS

        stack.enter_context(progress.listen(listener))
        yield


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    bar = Progress(
        *columns, "{task.fields[left]}", console=console, transient=True, redirect_stdout=False
    )
    bar.add_task("reading", total=None, left="")
    return bar
