"""Where the shards of a large matrix live, and how work is sent to them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from subspan.linalg.threads import threads

Handle: TypeAlias = Any
"""Stands for a value that is kept at a site. Only that site can look inside."""


class Task(NamedTuple):
    """A call of ``function`` on the values behind some handles, which it must leave unchanged."""

    function: Callable[..., Any]
    inputs: Sequence[Handle] = ()


def given_up(handles: list[Handle]) -> Iterator[Handle]:
    """The handles in order, each leaving the list as it comes, so that its value can be freed."""
    handles.reverse()
    while handles:
        yield handles.pop()


class Site:
    """This process, where a handle is the value itself. A subclass keeps the values elsewhere.

    Every task also gets the ``common`` keywords, which need to travel only once.
    """

    def __init__(self, n_jobs: int | None = -1) -> None:
        self._n_jobs = n_jobs

    @property
    def width(self) -> int:
        """How many tasks can run at once."""
        with threads(self._n_jobs) as pool:
            return pool.count

    def keep(self, tasks: Iterable[Task], **common: Any) -> list[Handle]:
        """Run the tasks, and leave their results at the site."""
        waiting = dict(enumerate(tasks))

        def run(number: int) -> Any:
            function, inputs = waiting.pop(number)  # So that spent inputs are freed one by one.
            return function(*inputs, **common)

        with threads(self._n_jobs) as pool:
            return pool.run([partial(run, number) for number in waiting])

    def fetch(self, tasks: Iterable[Task], **common: Any) -> list[Any]:
        """Run the tasks, and bring their results here."""
        return self.keep(tasks, **common)
