"""Labels of rows and columns, and their positions."""

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd

from subspan._typing import Array

if TYPE_CHECKING:
    Labels: TypeAlias = pd.Index[Any]
else:
    Labels = pd.Index

MOST_LINES = np.iinfo(np.int32).max - 2

_INDEXING = threading.Lock()  # An index builds its hash table at its first use, unguarded.


def as_labels(labels: Any) -> Labels:
    """Labels exactly as given: a list of numbers and text does not all turn into text."""
    if isinstance(labels, pd.Index):
        return labels
    if isinstance(labels, pd.Series | pd.Categorical):
        return pd.Index(labels)
    if hasattr(labels, "__array__"):
        labels = np.atleast_1d(labels)
        if labels.ndim != 1:
            raise ValueError(f"Ids must be one-dimensional, got an array of shape {labels.shape}.")
        return cast(Labels, pd.Index(labels, copy=False))
    items = list(labels) if pd.api.types.is_list_like(labels) else [labels]
    # As floats, 64-bit whole numbers would lose digits.
    mixed = pd.api.types.infer_dtype(items) == "mixed-integer-float"
    return cast(Labels, pd.Index(items, dtype=object if mixed else None))


@dataclass(frozen=True, eq=False)
class Axis:
    """The rows or the columns of a matrix. Without labels, they are known by position."""

    name: str
    size: int
    labels: Labels | None = None

    def __post_init__(self) -> None:
        if self.size > MOST_LINES:
            raise ValueError(f"At most {MOST_LINES:,} {self.name}s fit, got {self.size:,}.")

    def check(self) -> None:
        if self.labels is not None and len(self.labels) != self.size:
            raise ValueError(f"the {self.name} labels do not match their number.")

    @classmethod
    def factorise(cls, name: str, ids: Labels) -> tuple["Axis", Array]:
        """The axis of the distinct ids, sorted, and the ``int32`` position of each id."""
        if isinstance(ids.dtype, np.dtype) and ids.dtype.kind in "iu" and len(ids):
            numbers = ids.to_numpy()
            if numbers.min() >= 0 and (size := int(numbers.max()) + 1) <= 4 * len(ids):
                # Ids not much above their count index a small table, faster than hashing.
                present = np.zeros(size, bool)
                present[numbers] = True
                labels = pd.Index(np.flatnonzero(present).astype(numbers.dtype))
                if len(labels) == size:
                    return cls(name, size, labels), numbers.astype(np.int32)
                return cls(name, len(labels), labels), (present.cumsum(dtype=np.int32) - 1)[numbers]
        if isinstance(ids, pd.CategoricalIndex):
            # Only the categories in use are hashed and sorted, not every id.
            used = np.zeros(len(ids.categories), bool)
            used[ids.codes] = True
            axis, places = cls.factorise(name, ids.categories[used])
            return axis, places[(used.cumsum() - 1)[ids.codes]]
        positions, distinct = ids.factorize(sort=True)
        return cls(name, len(distinct), as_labels(distinct)), positions.astype(np.int32)

    def ids(self, positions: Array | slice = slice(None)) -> Array:
        """The labels at these positions, or the positions themselves."""
        index = pd.RangeIndex(self.size) if self.labels is None else self.labels
        return np.asarray(index[positions].to_numpy())

    def describe(self, position: int) -> str:
        """Such as ``row 3`` or ``column 'ozone'``."""
        return f"{self.name} {self.ids(np.array([position])).tolist()[0]!r}"

    def locate(self, ids: Any) -> Array:
        """The ``int32`` position of each id. A label that is not on the axis gets ``size``."""
        wanted = as_labels(ids)
        if not len(wanted):
            return np.empty(0, np.int32)
        if not isinstance(wanted, pd.MultiIndex) and wanted.hasnans:
            entry = np.flatnonzero(wanted.isna())[0]
            raise ValueError(f"The {self.name} id of entry {entry} is missing (NaN or None).")
        if self.labels is None:
            return self._check_positions(wanted)
        kinds = [_kind(index) for index in (self.labels, wanted)]
        if set(kinds) == {"text", "numbers"}:
            raise ValueError(
                f"The {self.name} labels are {kinds[0]}, such as {self.describe(0)}, but "
                f"{kinds[1]} were given, such as {wanted[:1].tolist()[0]!r}."
            )
        with _INDEXING:
            return self._find(wanted, self.labels)

    def _find(self, wanted: Labels, labels: Labels) -> Array:
        places = None
        if not labels.is_unique:
            repeated = labels.duplicated(keep=False)
            if (ambiguous := wanted[wanted.isin(labels[repeated])]).size:
                raise ValueError(
                    f"More than one {self.name} has the label {ambiguous.tolist()[0]!r}."
                )
            labels, places = labels[~repeated], np.append(np.flatnonzero(~repeated), -1)
        positions = labels.get_indexer(wanted)
        positions = positions if places is None else places[positions]
        return np.where(positions < 0, self.size, positions).astype(np.int32)

    def require_width(self, given: "Axis", estimator: object) -> None:
        """Refuse unnamed columns of another number, in the words that scikit-learn expects."""
        if given.labels is None and given.size != self.size:
            raise ValueError(
                f"X has {given.size} features, but {type(estimator).__name__} is expecting "
                f"{self.size} features as input."
            )

    def require_same(self, given: "Axis") -> None:
        """Raise an error that names the difference, unless both axes can be the same."""
        named = self.labels is not None or (
            given.labels is not None and _kind(given.labels) != "text"
        )
        if named and given.labels is not None:
            own, other = as_labels(self.ids()), given.labels
            for faulty, fault in (
                (own[~own.isin(other)], "lacks"),
                (other[~other.isin(own)], "adds"),
            ):
                if len(faulty):
                    raise ValueError(
                        f"The new data {fault} the {self.name}s {faulty[:5].tolist()}."
                    )
            if len(own) == len(other) and not own.equals(other):
                at = int(np.argmax(own != other))
                raise ValueError(
                    f"The {self.name}s are in another order than in training: {given.describe(at)} "
                    f"stands where {self.describe(at)} stood."
                )
        if given.size != self.size:
            raise ValueError(f"Expected {self.size} {self.name}s as in training, got {given.size}.")

    def _check_positions(self, wanted: Labels) -> Array:
        if not pd.api.types.is_integer_dtype(wanted.dtype):
            raise ValueError(
                f"The {self.name}s have no labels, so give whole-number positions, "
                f"not {wanted[:1].tolist()[0]!r}."
            )
        positions = wanted.to_numpy()
        if positions.min() < 0 or positions.max() >= self.size:
            outside = positions[(positions < 0) | (positions >= self.size)][0]
            raise IndexError(
                f"Position {outside} is out of range for {self.size} {self.name}s "
                f"(0 to {self.size - 1})."
            )
        return np.asarray(positions.astype(np.int32))


def _kind(labels: Labels) -> str:
    inferred = labels.inferred_type
    return {"string": "text", "integer": "numbers", "floating": "numbers"}.get(inferred, inferred)
