"""What happens around every command: shared options, progress, warnings, and ways to fail."""

import dataclasses
import gc
import inspect
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import typer

from subspan.cli.options import Running
from subspan.cli.terminal import printable

_BAD_INPUT, _FAILURE = 2, 1
_BAD_PATHS = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError


def command(function: Callable[..., None]) -> Callable[..., None]:
    """A Typer command from a function, with an option for each field of its dataclass parameters.

    One of those, named ``running``, says how the command runs.
    """
    parameters = inspect.signature(function).parameters
    groups = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        with _without_tracebacks(), _cleaning_up_if_ended():
            _load_libraries(given["running"])
            with _showing_warnings():
                function(**given)

    flat = [parameter for name, parameter in parameters.items() if name not in groups]
    flat += [field for group in fields.values() for field in group.values()]
    run.__name__, run.__doc__ = function.__name__, function.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    return run


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Typer itself ends quietly on Ctrl-C and on a closed pipe."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        _drop_stuck_output()
        message = f"{error.filename}: " * bool(error.filename) + f"{error.strerror or error}."
        raise _failure(message, _BAD_INPUT if isinstance(error, _BAD_PATHS) else _FAILURE) from None
    except (ValueError, IndexError, MemoryError) as error:
        raise _failure(str(error) or "There is not enough memory.", _BAD_INPUT) from None


def _drop_stuck_output() -> None:
    """Python would try standard output again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _failure(message: str, status: int) -> typer.Exit:
    typer.echo(f"Error: {printable(message)}", err=True)
    return typer.Exit(status)


@contextmanager
def _cleaning_up_if_ended() -> Iterator[None]:
    """By default, ``kill`` would leave a temporary file behind."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _load_libraries(running: Running) -> None:
    """Import with the garbage collector off: its passes over modules take half a second."""
    if "subspan.io" in sys.modules:
        return
    if running.threads:
        os.environ["POLARS_MAX_THREADS"] = str(running.threads)
    gc.disable()
    try:
        for name in "subspan.completion", "subspan.io":
            import_module(name)
        gc.freeze()
    finally:
        gc.enable()


@contextmanager
def _showing_warnings() -> Iterator[None]:
    """Show each warning as a plain line."""
    from subspan import EmptyColumnWarning

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        typer.echo(f"Warning: {printable(str(message))}", err=True)

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.simplefilter("ignore", EmptyColumnWarning)  # The summary names those columns.
        warnings.showwarning = show
        yield
