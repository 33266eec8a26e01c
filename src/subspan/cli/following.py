"""The run of ``subspan track``: the saved state always covers just the rows that were written."""

import copy
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from subspan import io, progress
from subspan.cli.options import check_distinct, is_same_file
from subspan.cli.progress import COMPILING_NOTICE
from subspan.cli.terminal import counted, listed, tell
from subspan.io.opening import Habits
from subspan.io.stream import RowStream
from subspan.streaming import TRACKERS, SubspaceTracker

_SCORE = "residual_score"
_SECONDS_BETWEEN_SAVES = 60
_NOT_TEXT = {".gz", ".json", ".npy", ".parquet", ".pq", ".xlsx"}
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def make_tracker(
    state: Path | None, method: str | None, settings: dict[str, Any], seed: int
) -> SubspaceTracker:
    """The saved tracker if there is one, or else a new one. A setting of None was not given."""
    if (kind := TRACKERS.get((method or "petrels").lower())) is None:
        raise ValueError(f"There is no tracker {method!r}; choose from {', '.join(TRACKERS)}.")
    given = {name: value for name, value in settings.items() if value is not None}
    if state is None or not state.exists():
        tracker: SubspaceTracker = kind().set_params(random_state=seed, **given)
        return tracker
    tracker = SubspaceTracker.load(state)
    changed = [name for name, value in given.items() if getattr(tracker, name) != value]
    if changed := ["method"] * bool(method and type(tracker) is not kind) + changed:
        raise ValueError(
            f"{state} was saved with another --{changed[0].replace('_', '-')}. Leave that option "
            "out, or start again with another --state."
        )
    return tracker


class Following:
    """A tracker between an input and an output."""

    def __init__(self, tracker: SubspaceTracker, state: Path | None, scores: bool, quiet: bool):
        self.tracker, self.state, self.quiet = tracker, state, quiet
        self.resumes = hasattr(tracker, "notes_")
        self.habits = _saved_habits(tracker)
        self.had_scores = bool(self.habits and getattr(tracker, "notes_", {}).get("scores"))
        self.scores = scores or self.had_scores
        self.n_rows = self.n_filled = self.n_left = 0

    def run(self, file: Path, output: Path | None, options: dict[str, Any]) -> None:
        self._check_paths(file, output)
        with ExitStack() as stack:
            stack.enter_context(progress.listen(lambda *_: tell([COMPILING_NOTICE], self.quiet)))
            source = sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
            interrupts = stack.enter_context(_Interrupts())
            try:
                stream = RowStream(source, self.habits, **options)
                tell([_roles(stream.habits)], self.quiet)
                self._follow(stream, output, stack, interrupts)
            except ValueError as error:
                name = "standard input" if str(file) == "-" else file
                raise ValueError(f"{name}: {error}{self._way_out(str(error))}") from None
            finally:
                with interrupts.held():
                    self._save()
                    tell(self._summary(), self.quiet or not self.n_rows)

    def _way_out(self, message: str) -> str:
        """Advice that changes a column's role cannot be followed from a saved state."""
        if not (self.state and self.habits and "--keep" in message):
            return ""
        return f" {self.state} fixes each column's role, so to change one, name a new --state too."

    def _check_paths(self, file: Path, output: Path | None) -> None:
        if str(self.state) == "-":
            raise ValueError("--state needs the name of a file.")
        check_distinct([output, self.state], [file])
        redirected = Path("/dev/stdin")
        if str(file) == "-" and output and output.exists() and is_same_file(redirected, output):
            raise ValueError(f"{output} is in use by this command; write to another name.")
        if output is not None and output.suffix.lower() in _NOT_TEXT:
            raise ValueError(f"{output}: A stream is written as plain text, such as .csv.")
        io.check_target(output)
        if self.habits and self._appends(output) and self.scores != self.had_scores:
            raise ValueError(
                f"{output} was begun without --scores, so it cannot gain that column. Leave that "
                "option out, or write to another file."
            )
        if self.state is not None:
            io.check_folder(self.state)
            if not os.access(self.state.resolve().parent, os.W_OK):
                raise ValueError(f"{self.state}: The state cannot be saved in that folder.")

    def _appends(self, output: Path | None) -> bool:
        return bool(self.resumes and output and output.is_file() and output.stat().st_size)

    def _follow(
        self, stream: RowStream, output: Path | None, stack: ExitStack, interrupts: "_Interrupts"
    ) -> None:
        target: BinaryIO | None = None if output else sys.stdout.buffer
        appends = self._appends(output)
        start = b"\n" if appends and output and _lacks_line_end(output) else b""
        skip, saved = stream.n_header_lines * appends, time.monotonic()
        for block in stream:
            tracker = copy.deepcopy(self.tracker) if self.state else self.tracker
            filled, scores = block.values, np.empty(0)
            if len(block.values):
                # The first rows carry the names, for the tracker to record or to check.
                rows = filled if self.n_rows else pd.DataFrame(filled, columns=stream.labels)
                filled, scores = tracker.track(rows)
            text = block.text(filled, (_SCORE, scores) if self.scores else None)
            if skip:
                lines = text.splitlines(keepends=True)
                text, skip = b"".join(lines[skip:]), max(skip - len(lines), 0)
            with interrupts.held():
                if target is None and output is not None:
                    target = stack.enter_context(output.open("ab" if self.resumes else "wb"))
                    text = start + text
                assert target is not None
                _write(target, text)
                self.tracker, self.habits = tracker, block.habits
                self.n_rows += len(filled)
                self.n_left += int(np.isnan(filled).sum())
                self.n_filled += int(np.isnan(block.values).sum() - np.isnan(filled).sum())
                if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                    self._save()
                    saved = time.monotonic()

    def _save(self) -> None:
        if self.state and self.habits and self.n_rows:
            self.tracker.save(self.state, {"habits": asdict(self.habits), "scores": self.scores})

    def _summary(self) -> Iterator[str]:
        tracker = self.tracker
        yield (
            f"Tracked {counted(self.n_rows, 'row')}. The rank is {tracker.rank_}. "
            f"Filled {counted(self.n_filled, 'gap')} and left {self.n_left:,}."
        )
        if tracker.n_strays_:
            yield f"The tracker has ignored {counted(tracker.n_strays_, 'stray reading')} so far."
        if self.state:
            yield f"Saved {self.state}, after {counted(tracker.n_samples_seen_, 'row')} in all."


def _roles(habits: Habits) -> str:
    columns = zip(habits.names, habits.roles, strict=True)
    unlisted = io.Role.MEASUREMENT, io.Role.BLANK
    others = [f"{name} ({role})" for name, role in columns if role not in unlisted]
    carried = f", and carrying through {listed(others)}" if others else ""
    return f"Tracking {counted(len(habits.measured), 'measurement')}{carried}."


def _saved_habits(tracker: SubspaceTracker) -> Habits | None:
    """A tracker that was saved from Python has none."""
    notes = getattr(tracker, "notes_", None)
    if not (isinstance(notes, dict) and "habits" in notes):
        return None
    try:
        return Habits(**notes["habits"])
    except TypeError:
        raise ValueError("The saved state is damaged, or needs a newer subspan.") from None


def _lacks_line_end(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() not in b"\r\n"


def _write(target: BinaryIO, text: bytes) -> None:
    rest = memoryview(text)
    while rest:  # An unbuffered stream may take only a part.
        rest = rest[target.write(rest) :]
    target.flush()


class _Interrupts:
    """Ends the run at a signal, but lets a held step finish first unless a second signal comes."""

    def __enter__(self) -> "_Interrupts":
        self._holding, self._pending = False, 0
        heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        self._previous = {number: signal.signal(number, self._receive) for number in heeded}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _receive(self, number: int, _: object) -> None:
        is_first, self._pending = not self._pending, number
        if not (self._holding and is_first):
            self._end()

    def _end(self) -> None:
        number, self._pending = self._pending, 0
        sys.exit(128 + number)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self._pending:
            self._end()
