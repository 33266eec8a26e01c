"""A hook through which long fits say what they are doing. It is silent unless someone listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    """Call ``listener(stage, done, total)`` during fits inside the ``with`` block.

    ``total`` is the expected number of steps, or None while that is unknown. It can change.
    """
    from subspan._kernels.jit import on_first_compile

    token = _listener.set(listener)
    try:
        with on_first_compile(lambda: listener(COMPILING, 0, None)):
            yield
    finally:
        _listener.reset(token)


COMPILING, RESUMING = "compiling", "resuming"


def report(stage: str, done: int, total: int | None = None) -> None:
    """Tell the listener, if there is one."""
    listener = _listener.get()
    if listener is not None:
        listener(stage, done, total)
