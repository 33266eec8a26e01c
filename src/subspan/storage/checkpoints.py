"""The state of a long fit in a file, from which a fit that was stopped goes on.

The file is an archive of arrays, with a pickle of how they fit together. The pickle may name only
the solvers' own classes and functions. Shards and threads stay out of it: the fit that resumes
brings its own.
"""

import io
import json
import os
import pickle
import time
import warnings
import zipfile
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from types import MethodType
from typing import Any, TypeVar, cast

import numpy as np

from subspan._files import replacing
from subspan._typing import Array
from subspan.progress import RESUMING, report

State = TypeVar("State")

SECONDS = 60.0  # Between checkpoints, and before the first.
_MOST_TIME = 0.05  # The share of a fit that may go on writing them.
_FORMAT = "subspan checkpoint"
_OWN = "subspan.linalg.", "subspan.links", "subspan.scaling", "subspan.solvers."
_OTHERS = {("builtins", "slice"), ("functools", "partial")}


class CheckpointFile:
    """The checkpoints of one fit. ``identify`` gives a text that differs for any other fit."""

    def __init__(
        self, path: str | os.PathLike[str], identify: Callable[[], str], outside: Sequence[object]
    ) -> None:
        self._path, self._identify, self._outside = Path(path), identify, outside
        self._due = time.monotonic() + SECONDS

    @cached_property
    def _key(self) -> str:
        return self._identify()

    def resume(self, start: Callable[[], State]) -> State:
        """The last state that this same fit kept, or else a new one."""
        if not is_checkpoint(self._path):
            return start()
        try:
            with np.load(self._path) as members:
                if members[_FORMAT].item() == self._key:
                    state = _Reader(members, self._outside).load()
                    report(RESUMING, 0)
                    return cast(State, state)
        except (zipfile.BadZipFile, pickle.UnpicklingError) as fault:
            message = f"The checkpoint {self._path} is damaged ({fault}); delete it to start again."
            raise ValueError(message) from None
        return start()

    def keep(self, state: object) -> None:
        """Write the state if it is time to, whole or not at all."""
        if (began := time.monotonic()) < self._due:
            return
        structure = io.BytesIO()
        writer = _Writer(structure, self._outside)
        writer.dump(state)
        members = {_FORMAT: np.array(self._key), "state": np.frombuffer(structure.getvalue(), "u1")}
        try:
            with replacing(self._path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, **members, **dict(writer.arrays.values()))
        except OSError as error:
            warnings.warn(f"The fit goes on without a new checkpoint: {error}", stacklevel=2)
        now = time.monotonic()
        self._due = now + (SECONDS and max(SECONDS, (now - began) / _MOST_TIME))


def is_checkpoint(path: Path) -> bool:
    """Whether there is one. Any other file of that name is an error, for it would be replaced."""
    if not path.exists():
        path.parent.resolve(strict=True)
        return False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if f"{_FORMAT}.npy" in archive.namelist():
                return True
    raise ValueError(f"{path} is in the way of this fit's checkpoint; move it, or delete it.")


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, outside: Sequence[object]) -> None:
        super().__init__(file)
        self._outside = {id(each): place for place, each in enumerate(outside)}
        self.arrays: dict[int, tuple[str, Array]] = {}

    def persistent_id(self, value: Any) -> Any:
        if id(value) in self._outside:
            return "outside", self._outside[id(value)]
        if isinstance(value, np.ndarray | np.generic):
            name = self.arrays.setdefault(id(value), (str(len(self.arrays)), cast(Array, value)))[0]
            return "array" if isinstance(value, np.ndarray) else "scalar", name
        if isinstance(value, np.dtype):
            return "dtype", value.str
        if isinstance(value, np.random.Generator):
            return "generator", json.dumps(value.bit_generator.state, default=np.ndarray.tolist)
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, MethodType):
            return partial, (value.__func__, value.__self__)
        return NotImplemented


class _Reader(pickle.Unpickler):
    def __init__(self, members: Any, outside: Sequence[object]) -> None:
        super().__init__(io.BytesIO(members["state"].tobytes()))
        self._members, self._outside = members, outside
        self._made: dict[Any, Any] = {}

    def persistent_load(self, key: Any) -> Any:
        if key not in self._made:
            self._made[key] = self._make(*key)
        return self._made[key]

    def _make(self, kind: str, name: Any) -> Any:
        if kind == "outside":
            return self._outside[name]
        if kind == "dtype":
            return np.dtype(name)
        if kind == "generator":
            state = json.loads(name)
            kinds = {each.__name__: each for each in np.random.BitGenerator.__subclasses__()}
            bits = kinds[state["bit_generator"]]()
            bits.state = state
            return np.random.Generator(bits)
        return self._members[name] if kind == "array" else self._members[name][()]

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(_OWN) or (module, name) in _OTHERS:
            found = super().find_class(module, name)
            if getattr(found, "__module__", None) == module:
                return found
        raise pickle.UnpicklingError(f"it names {module}.{name}")
