"""Shards on the workers of a Dask cluster."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import dask
from dask.sizeof import sizeof
from distributed import Client, KilledWorker

from subspan.linalg.cells import Cells
from subspan.linalg.compressed import CompressedRows
from subspan.linalg.sites import Handle, Site, Task
from subspan.progress import report

# Factors go inside the tasks on purpose. Scattered data would be lost with the worker that had it,
# whereas the scheduler can send a task again.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": 2**62}


@sizeof.register(Cells)
@sizeof.register(CompressedRows)
def _size_of_fields(record: object) -> int:
    """Workers need the true size, to know when to move shards to disk."""
    return int(sizeof(list(vars(record).values())))


class DaskSite(Site):
    """Handles are futures. Dask runs the tasks again whose results a dead worker held."""

    def __init__(self, client: Client) -> None:
        self.client = client

    @property
    def width(self) -> int:
        if not self.client.nthreads():
            report("waiting for a worker", 0)
            self.client.wait_for_workers(1)
        return max(sum(self.client.nthreads().values()), 1)

    def keep(self, tasks: Iterable[Task], **common: Any) -> list[Handle]:
        calls = [(task.function, list(task.inputs)) for task in tasks]
        if not calls:
            return []
        with dask.config.set(_LARGE_GRAPHS):
            shared = self.client.submit(partial(dict, common), pure=False) if common else {}
            functions, inputs = zip(*calls, strict=True)
            return list(self.client.map(_run, functions, inputs, common=shared, pure=False))

    def fetch(self, tasks: Iterable[Task], **common: Any) -> list[Any]:
        try:
            return list(self.client.gather(self.keep(tasks, **common)))
        except KilledWorker as error:
            message = "Workers kept dying at the same task, most likely for want of memory"
            raise ChildProcessError(message) from error


def _run(function: Callable[..., Any], inputs: list[Any], common: dict[str, Any]) -> Any:
    return function(*inputs, **common)
