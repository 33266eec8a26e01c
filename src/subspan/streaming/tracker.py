"""The calls that every subspace tracker answers."""

import os
from collections.abc import Iterator
from datetime import date
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from subspan._kernels.memory import OPENING
from subspan._parameters import check_rank, make_rng
from subspan._typing import Array
from subspan.linalg.blocks import blocks
from subspan.linalg.cells import LARGEST_VALUE, Cells
from subspan.observations import Axis, Observations
from subspan.observations.features import FeaturesInMixin
from subspan.observations.tables import as_table, without_times
from subspan.solvers.tracking import FIRST_RANK, Settings, Stream
from subspan.storage import ModelFile, open_model, write_model

_BLOCK_CELLS = 2**20  # Sparse rows are made dense this many cells at a time.


class Tracked(NamedTuple):
    """The rows with their gaps filled, and the residual score of each row."""

    filled: Array
    scores: Array


class Subspace(NamedTuple):
    """What the fitted attributes of the same names hold."""

    mean: Array
    scale: Array
    components: Array
    noise_variance: Array


class SubspaceTracker(
    FeaturesInMixin,
    OneToOneFeatureMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Base of the estimators that follow a subspace through a stream of rows with gaps.

    The model is ``row = mean + w @ basis + noise``. The published methods take centred data in one
    unit and a known rank, so unless ``as_published`` is set, their update is wrapped as follows.

    - Each sensor's mean, variance and noise are tracked, and it is weighed by them.
    - ``w`` is a ridge regression on the row's readings, with a prior learnt by online EM. So spare
      components do little harm, and a row may have fewer readings than the rank.
    - ``track`` fills a gap from the rows before too, as far as ``w`` and each sensor's residual
      have proved to persist from row to row.
    - A stray reading, beyond all earlier ones by over twice their range, is not learnt from unless
      the sensor's previous reading was a stray of another value. A sensor's first eight readings
      are judged together, and until then its gaps get their median.

    The result does not depend on the columns' units, nor on how the rows are cut into batches.

    Attributes
    ----------
    components_ : (n_components_, n_columns) array
        Orthonormal rows in the data's units. The first ``rank_`` span the signal.
    mean_, scale_ : (n_columns,) arrays
        Rows lie near ``mean_ + scale_ * (w @ components_)``. For a stream, ``scale_`` is 1.
    rank_ : int
        How many of the components stand out from the noise.
    noise_variance_ : (n_columns,) array
        The recent mean squared residual of each column, in its own units squared.
    n_samples_seen_ : int
    n_strays_ : int
        How many readings were not learnt from, because they were strays.
    """

    n_components: int | None
    forgetting: float | None
    robust: bool
    as_published: bool
    random_state: Any

    _is_recursive: ClassVar[bool]
    _published_forgetting: ClassVar[float]

    def fit(self, X: Any, y: None = None) -> Self:
        """Forget everything, and then learn from the rows of ``X`` in order."""
        self.__dict__.pop("_stream", None)
        self._follow(X, learn=True)
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from one more row, or from several in order.

        ``X`` is an array or frame with NaN for gaps, or a sparse array, in which an unstored cell
        is a gap. One row may be given as a 1-D array or a Series. A column of dates is left out.
        """
        self._follow(_as_rows(X), learn=True)
        return self

    def track(self, X: Any) -> Tracked:
        """As ``partial_fit``, and return each row as it was filled and scored on its arrival.

        Nothing depends on a later row. A sensor with no reading so far stays NaN. A row's score
        is the root mean square of its residuals, each over its sensor's usual one: about 1 for an
        ordinary row, and NaN for a row that cannot be judged.
        """
        rows = _as_rows(X)
        tracked = self._follow(rows, learn=True, fill=True, score=True)
        return tracked if rows is X else Tracked(tracked.filled[0], tracked.scores[0])

    def transform(self, X: Any) -> Array:
        """The rows with their gaps filled, each from its own readings alone. Nothing is learnt."""
        return self._follow(X, learn=False, fill=True).filled

    def residual_scores(self, X: Any) -> Array:
        """The score of each row, as in ``track``. Nothing is learnt."""
        return self._follow(_as_rows(X), learn=False, score=True).scores

    def _follow(self, X: Any, *, learn: bool, fill: bool = False, score: bool = False) -> Tracked:
        settings, (data, columns) = self._settings(), _checked(X)
        if isinstance(data, Cells) and fill:
            data.check_table_fits()
        if learn and not self.__sklearn_is_fitted__():
            self._axis, self._stream = columns, self._start(columns.size)
        self._columns.require_width(columns, self)
        self._columns.require_same(columns)
        stream = self._open_stream(learn)
        if learn and (
            self.n_components not in (None, stream.rank) or stream.plain != bool(self.as_published)
        ):
            raise ValueError("n_components and as_published cannot change within a stream.")
        n = data.shape[0]
        filled, scores = np.empty((n * fill, columns.size)), np.empty(n * score)
        for part, rows in _dense_parts(data):
            stream.follow(rows, filled[part], scores[part], settings, learn)
        return Tracked(filled, scores)

    def _settings(self) -> Settings:
        forgetting = self.forgetting
        if forgetting is None:
            forgetting = self._published_forgetting if self.as_published else None
        elif not isinstance(forgetting, Real) or not 0 <= float(forgetting) <= 1:
            raise ValueError(
                f"forgetting must lie from 0 to 1, such as 0.99 for a memory of 100 readings; "
                f"got {forgetting!r}."
            )
        grows = self.n_components is None
        return Settings(forgetting, bool(self.robust), grows)

    def _start(self, n_columns: int, least_rank: int = 1) -> Stream:
        if self.n_components is None:
            rank = max(min(FIRST_RANK, n_columns - 1), least_rank, 1)
        else:
            rank = check_rank(self.n_components, 1, n_features=n_columns)
        rng = make_rng(self.random_state)
        recursive, plain = self._is_recursive, bool(self.as_published)
        return Stream.start(n_columns, max(rank, least_rank), rng, recursive=recursive, plain=plain)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stream")

    def _open_stream(self, learn: bool = False) -> Stream:
        if not hasattr(self, "_stream"):
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet; call fit or partial_fit first.")
        return self._stream

    @property
    def _columns(self) -> Axis:  # type: ignore[override]
        self._open_stream()
        return self._axis

    def save(self, path: str | os.PathLike[str], notes: Any = None) -> None:
        """Write the state to a model file, whole or not at all. ``load`` resumes from it exactly.

        ``notes`` is anything that JSON can hold, such as a place in a log, and comes back as
        ``notes_``. The file holds the first and the latest readings, so guard it as you would them.
        """
        own = next(kind for kind in type(self).__mro__ if "_is_recursive" in vars(kind))
        parameters = {name: getattr(self, name) for name in own().get_params()}
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        header = {"estimator": own.__name__, "parameters": parameters, "tracker": {"notes": notes}}
        write_model(path, header, {"columns": self._columns, "stream": self._open_stream()})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the state that ``save`` wrote. Nothing in the file is run.

        ``SubspaceTracker.load`` reads that of any tracker.
        """
        kinds = {kind.__name__: kind for kind in (cls, *cls.__subclasses__())}
        with open_model(path) as file:
            if (name := file.header["estimator"]) not in kinds or "tracker" not in file.header:
                raise ValueError(f"it holds a {name} model, not the state of a {cls.__name__}.")
            return kinds[name]._read_stream(file)

    @classmethod
    def _read_stream(cls, file: ModelFile) -> Self:
        self = cls(**file.header["parameters"])
        self._axis, self._stream = file.read("columns", Axis), file.read("stream", Stream)
        if self._columns.size != self._stream.memory.mean.size:
            raise ValueError("the columns do not match the stream.")
        self.notes_ = file.header["tracker"]["notes"]
        return self

    @property
    def _subspace(self) -> Subspace:
        stream = self._open_stream()
        memory = stream.memory
        return Subspace(
            np.where(memory.readings > 0, memory.mean, np.nan),
            np.ones(memory.mean.size),
            stream.components(),
            np.where(memory.readings >= OPENING, memory.noise, np.nan),
        )

    @property
    def mean_(self) -> Array:
        return self._subspace.mean

    @property
    def scale_(self) -> Array:
        return self._subspace.scale

    @property
    def components_(self) -> Array:
        return self._subspace.components

    @property
    def noise_variance_(self) -> Array:
        return self._subspace.noise_variance

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def rank_(self) -> int:
        return self._open_stream().strong_rank()

    @property
    def n_samples_seen_(self) -> int:
        return self._open_stream().n_rows

    @property
    def n_strays_(self) -> int:
        return self._open_stream().n_strays

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _as_rows(X: Any) -> Any:
    """One row as a table of one row. A table is returned as it is."""
    if isinstance(X, pd.Series):
        if X.dtype == object:  # As a row of a frame with a column of dates is.
            X = X[[not isinstance(value, date) for value in X]]
        return pd.DataFrame(X.to_numpy(np.float64, na_value=np.nan)[None], columns=X.index)
    is_list = isinstance(X, list | tuple) and X and np.ndim(X[0]) == 0
    if is_list or (getattr(X, "ndim", 2) == 1 and not sparse.issparse(X)):
        return np.ma.asanyarray(X, float)[None] if np.ma.isMA(X) else np.asarray(X, float)[None]
    return X


def _checked(X: Any) -> tuple[Array | Cells, Axis]:
    """The rows and their columns. All is checked first, so a bad batch leaves no trace."""
    data: Array | Cells
    if sparse.issparse(X) or isinstance(X, Observations):
        observations = Observations(X)
        data, columns, values = observations.cells, observations.column_axis, observations.values
    else:
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
        if is_plain:
            data, columns = X, Axis("column", X.shape[1])
        else:
            data, _, columns = as_table(without_times(X)[0])
        values = np.asarray(data)
    flat = values.ravel("K")
    for start in range(0, flat.size, 2**16):  # A block stays in the cache for both passes.
        block = flat[start : start + 2**16]
        if np.fmax.reduce(block) > LARGEST_VALUE or np.fmin.reduce(block) < -LARGEST_VALUE:
            cells = Observations(X)  # This names an infinite value.
            place = cells.describe(int(np.abs(cells.values).argmax()))
            raise ValueError(
                f"The value at {place} is beyond {LARGEST_VALUE:g}. Use NaN for a gap."
            )
    return data, columns


def _dense_parts(data: Array | Cells) -> Iterator[tuple[slice, Array]]:
    if not isinstance(data, Cells):
        yield slice(None), data
        return
    rows = data.by_row()
    for part in blocks(rows.n_rows, _BLOCK_CELLS // data.shape[1]):
        cells = Cells.from_rows(rows.take(np.arange(part.start, part.stop)))
        cells.write_into(block := np.full(cells.shape, np.nan))
        yield part, block
