"""Worker threads for the length of one call, with BLAS held to one thread meanwhile."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


class Threads:
    """Runs independent tasks side by side. The calling thread works too."""

    def __init__(self, count: int = 1, pool: ThreadPoolExecutor | None = None) -> None:
        self.count = count
        self._pool = pool

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results of the tasks, in order."""
        if self._pool is None or len(tasks) < 2:
            return [task() for task in tasks]
        futures = [self._pool.submit(task) for task in tasks[1:]]
        first = tasks[0]()
        # Take back, from the far end, whatever no worker has started.
        taken = {i: tasks[i + 1]() for i in reversed(range(len(futures))) if futures[i].cancel()}
        return [first, *(taken[i] if i in taken else f.result() for i, f in enumerate(futures))]


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _every_core() -> int:
    """Asked once, for the answer takes longer than solving a new row."""
    return int(effective_n_jobs(-1))


class _SerialBlas:
    """The BLAS limit is process-wide, so overlapping calls share it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_serial_blas = _SerialBlas()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[Threads]:
    """Threads for the ``with`` block. ``n_jobs`` follows joblib: -1 is every core."""
    count = _every_core() if n_jobs == -1 else effective_n_jobs(n_jobs)
    with _serial_blas:
        if count == 1:
            yield Threads()
            return
        pool = ThreadPoolExecutor(count - 1, thread_name_prefix="subspan")
        try:
            yield Threads(count, pool)
        finally:
            pool.shutdown(cancel_futures=True)
