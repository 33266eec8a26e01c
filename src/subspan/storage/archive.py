"""Nested records as named arrays in an archive.

A record is a dataclass or a named tuple. Each field is stored under its dotted path, and a field
that is None is left out. The code's annotations decide what is built on reading, never the file.
So the fields are the format: renaming one needs a new ``VERSION`` and a migration.
"""

import dataclasses
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from subspan._files import replacing
from subspan._typing import Array
from subspan.storage.labels import from_json, pack_labels, to_json, unpack_labels

FORMAT = "subspan model"
VERSION = 2

Record = TypeVar("Record")


def write_model(
    path: str | os.PathLike[str], header: Mapping[str, Any], records: Mapping[str, Any]
) -> None:
    """Write the header and the named records, whole or not at all."""
    members = {"header": to_json({"format": FORMAT, "version": VERSION, **header})}
    for name, record in records.items():
        members.update(_flatten(name, record))
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **members)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, pd.Index):
        yield from ((f"{name}.{part}", array) for part, array in pack_labels(value).items())
    elif fields := _fields(type(value)):
        for field in fields:
            yield from _flatten(f"{name}.{field}", getattr(value, field))
    elif value is not None:
        yield name, np.asarray(value)


def _fields(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))


@dataclasses.dataclass(frozen=True)
class ModelFile:
    """An open model file."""

    header: dict[str, Any]
    members: Mapping[str, Array]

    def read(self, name: str, kind: type[Record]) -> Record:
        """The record stored under ``name``. One that has a ``check`` method must pass it."""
        return cast(Record, self._read(name, kind))

    def find(self, name: str, kind: type[Record]) -> Record | None:
        """As ``read``, or None if nothing is stored under ``name``."""
        stored = any(f"{member}.".startswith(f"{name}.") for member in self.members)
        return self.read(name, kind) if stored else None

    def _read(self, name: str, kind: Any) -> Any:
        if type(None) in get_args(kind):
            return self.find(name, get_args(kind)[0])
        if kind is pd.Index:
            return unpack_labels(self.members[f"{name}.type"], self.members[f"{name}.values"])
        if fields := _fields(kind):
            kinds = get_type_hints(kind)
            record = kind(*(self._read(f"{name}.{field}", kinds[field]) for field in fields))
            getattr(record, "check", lambda: None)()
            return record
        array = self.members[name]
        if get_origin(kind) is tuple:
            return tuple(array.tolist())
        return kind(array.item()) if kind in (bool, int, float, str) else array


@contextmanager
def open_model(path: str | os.PathLike[str]) -> Iterator[ModelFile]:
    """Open a model file. Whatever is wrong with its contents comes out as a ``ValueError``."""
    name = repr(os.fspath(path))
    with Path(path).open("rb") as file:
        try:
            members = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = from_json(members["header"])
            version = int(header["version"]) if header["format"] == FORMAT else None
        except _FAULTS:
            version = None
        if version is None:
            raise ValueError(f"{name} is not a subspan model file, or it was cut off.")
        if version > VERSION:
            raise ValueError(
                f"{name} has format version {version}, and this subspan reads up to {VERSION}. "
                "Upgrade subspan."
            )
        try:
            yield ModelFile(header, members)
        except _FAULTS as fault:
            raise ValueError(f"The model file {name} cannot be read: {fault}") from fault


_FAULTS = (
    zipfile.BadZipFile, zlib.error, AttributeError, EOFError, LookupError,
    OSError, RuntimeError, TypeError, ValueError,
)  # fmt: skip
