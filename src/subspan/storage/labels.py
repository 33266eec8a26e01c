"""Labels of any ordinary type as plain arrays."""

import datetime
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from subspan._typing import Array
from subspan.observations.labels import Labels, as_labels

# Labels that JSON lacks are stored as {"tag": "text"}. A subclass stands before its base.
_TAGGED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, lambda time: time.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def to_json(value: Any) -> Array:
    """JSON text as an array of bytes."""
    return np.frombuffer(json.dumps(value, default=_tag).encode(), np.uint8)


def from_json(array: Array) -> Any:
    return json.loads(array.tobytes())


def _tag(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    for tag, (kind, write, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    raise ValueError(f"A model file cannot hold the label {value!r}. Turn such labels into text.")


def _untag(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_untag, value))
    if isinstance(value, dict):
        ((tag, text),) = value.items()
        return _TAGGED[tag][2](text)
    return value


def pack_labels(labels: Labels) -> dict[str, Array]:
    """The name of the labels' type, and their values: as they are if NumPy has the type."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = as_labels(labels.tolist())
    dtype = labels.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return {"type": np.array("array"), "values": labels.to_numpy()}
    if isinstance(dtype, pd.PeriodDtype | pd.DatetimeTZDtype):
        return {"type": np.array(str(dtype)), "values": to_json(list(map(str, labels)))}
    return {"type": np.array("json"), "values": to_json(labels.tolist())}


def unpack_labels(kind: Array, values: Array) -> Labels:
    if kind.item() == "array":
        return as_labels(values)
    items = list(_untag(from_json(values)))
    return as_labels(items if kind.item() == "json" else pd.Index(items, dtype=kind.item()))
