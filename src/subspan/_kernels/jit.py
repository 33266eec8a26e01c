"""The one compilation policy, and a hook that tells a program when compiling starts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from subspan._typing import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused so that they vectorise. The flags that assume no NaN stay off.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk if any folder is writable."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS)(function))


def plain(array: Any, dtype: Any = None) -> Array:
    """A writable C-ordered ``ndarray``, copied only if need be, so that kernels compile once."""
    return np.require(array, dtype, ("C", "W", "E"))


def frozen(array: Array) -> Array:
    """A read-only view. A kernel that only ever gets these takes any array without a copy."""
    view = array.view()
    view.flags.writeable = False
    return view


def step(function: Function) -> Function:
    """Compile a part of a kernel. Python never calls it, so it needs no wrapper and no cache."""
    compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)
    return cast(Function, compiler(function))


@contextmanager
def on_first_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call ``callback`` once if a kernel has to be compiled inside the ``with`` block."""
    pending = [callback]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
