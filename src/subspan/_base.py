"""The calls that every completion estimator answers."""

import copy
import os
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self, cast, get_args

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from subspan._convergence import warn_unconverged
from subspan._parameters import (
    check_choice,
    check_count,
    check_positive,
    check_rank,
    make_rng,
    refuse_weights,
)
from subspan._typing import Array
from subspan.fitted import FittedMatrix
from subspan.layout import Layout
from subspan.linalg.cells import Cells
from subspan.linalg.threads import threads
from subspan.metrics import rmse
from subspan.observations import Axis, Observations
from subspan.observations.features import FeaturesInMixin
from subspan.observations.labels import as_labels
from subspan.observations.sharded import ShardedObservations
from subspan.observations.times import Times
from subspan.scaling import Scale
from subspan.solvers.outcome import Outcome, Problem, Solution
from subspan.solvers.temporal.rows import Timing
from subspan.solvers.temporal.solution import Timeline
from subspan.storage import ModelFile, write_model

_LARGEST_GIVEN_RANK = 1000
_RESULTS = "rank_", "n_iter_", "converged_"


class EmptyColumnWarning(UserWarning):
    """A column has no values and shares no scale with the others, so it stays missing."""


class CompletionEstimator(
    FeaturesInMixin,
    OneToOneFeatureMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    metaclass=ABCMeta,
):
    """Base of the estimators that fill a matrix from some of its cells.

    Attributes
    ----------
    mean_, column_offsets_, scale_ : (n_columns,) arrays
    row_offsets_ : (n_rows,) array
    row_factors_ : (n_rows, n_components_) array
    components_ : (n_components_, n_columns) array
        Before it is held to the data's bounds, the fitted matrix is ``link_`` of
        ``mean_ + column_offsets_ + scale_ * (row_offsets_[:, None] + row_factors_ @ components_)``.
        Components are orthonormal, strongest first. ``scale_`` is 1 if columns share their units.
    link_ : callable
        ``link_(z, column=None)`` takes entries of that low-rank matrix to values, unchanged unless
        ``has_link_``. Where columns have their own links, name one, or give whole rows.
    rank_ : int
        How many of the components stand out from the noise.
    noise_variance_ : (n_columns,) array
        What the factors leave unexplained in each column, in its own units squared.
    row_labels_, column_labels_ : arrays
        The labels of the rows and columns in all of the above, or their positions.
    empty_columns_ : array
        The columns that had no values.
    outliers_ : DataFrame
        The row, column and value of each gross outlier that the fit ignored.
    n_iter_ : int
    converged_ : bool
    """

    n_components: int | None
    scale: Scale
    tol: float
    max_iter: int
    random_state: Any
    n_jobs: int | None

    _solution_type: ClassVar[type[Solution]]
    _takes_weights = False

    @abstractmethod
    def _solve(self, problem: Problem) -> Outcome:
        """Fit standardised cells."""

    def _solve_in_time(self, problem: Problem, timing: Timing) -> tuple[Outcome, Timeline] | None:
        """Fit rows that have times, or give None to treat them as any other rows."""
        return None

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from an array or frame with gaps, a sparse array, or ``Observations``.

        NaN, null and masked cells are missing. In a sparse array an unstored cell is missing and a
        stored zero is an observation. ``y`` is ignored.
        """
        return self._fit(Observations(X))

    def _fit(
        self, data: Observations | ShardedObservations,
        solve: Callable[[Problem], Outcome] | None = None,
    ) -> Self:  # fmt: skip
        """Only an estimator whose solver takes shards may be given them."""
        check_choice("scale", self.scale, get_args(Scale))
        check_positive("tol", self.tol)
        check_count("max_iter", self.max_iter, 1)
        self._check_weights(data)
        layout, cells = Layout.fit(data, self._units())
        rank = self._given_rank(data.shape)
        with threads(self.n_jobs) as pool:
            rank = rank and min(rank, *cells.shape)
            rng = make_rng(self.random_state)
            problem = Problem(cast(Cells, cells), layout.units(), rank, rng, pool)
            timing = data.times and Timing(data.times, layout.rows.positions)
            timed = timing and self._solve_in_time(problem, timing)
            outcome, timeline = timed or ((solve or self._solve)(problem), None)

        self._matrix = FittedMatrix.of(layout, outcome.solution, timeline)
        self.rank_, self.n_iter_, self.converged_ = outcome[1:]
        if not self.converged_:
            warn_unconverged(self, self.max_iter, stacklevel=3)
        if (lost := np.flatnonzero(np.isnan(layout.scaling.centres[:-1]))).size:
            names = ", ".join(map(repr, layout.columns.axis.ids(lost[:10]).tolist()))
            more = f" and {lost.size - 10} more" if lost.size > 10 else ""
            message = f"Columns with no values stay missing: {names}{more}."
            warnings.warn(message, EmptyColumnWarning, stacklevel=3)
        return self

    def _units(self) -> Scale | None:
        """How the values are standardised. None leaves them as they are."""
        return self.scale

    def _given_rank(self, shape: tuple[int, int]) -> int | None:
        if self.n_components is None:
            return None
        rank = check_rank(self.n_components, 0, n_samples=shape[0], n_features=shape[1])
        if rank > _LARGEST_GIVEN_RANK:
            raise ValueError(f"n_components={rank} is above the limit of {_LARGEST_GIVEN_RANK}.")
        return rank

    def _check_weights(self, data: Observations | ShardedObservations) -> None:
        if not self._takes_weights:
            refuse_weights(data.cells.roots, type(self).__name__)

    @property
    def _fitted(self) -> FittedMatrix:
        if not hasattr(self, "_matrix"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._matrix

    def predict_entries(self, rows: Any, cols: Any) -> Array:
        """The estimate of each cell, given by labels if the data had them, else by positions.

        An unknown or empty row or column is taken to be the average one; ``is_known`` tells which
        cells that applies to. A single id is paired with each id on the other side.
        """
        return self._fitted.entries(*self._locate(rows, cols))

    def is_known(self, rows: Any, cols: Any) -> Array:
        """Whether both the row and the column of each cell had observations."""
        layout, (i, j) = self._fitted.layout, self._fitted.locate(rows, cols)
        return np.asarray(layout.rows.observed[i] & layout.columns.observed[j])

    def _locate(self, rows: Any, cols: Any) -> tuple[Array, Array]:
        layout, (i, j) = self._fitted.layout, self._fitted.locate(rows, cols)
        unknown = j == layout.columns.axis.size
        if layout.is_table and np.isnan(layout.scaling.centres[-1]) and unknown.any():
            labels = as_labels(cols)
            label = labels[unknown[: len(labels)]].tolist()[0]
            raise ValueError(f"The table had no column {label!r}, and its units cannot be guessed.")
        return i, j

    def fold_in(self, X: Any) -> Self:
        """A copy of the model whose rows are those of ``X``, solved without a refit.

        The copy answers every call for the new rows. ``X`` is anything that ``fit`` takes, or one
        row as a mapping from columns to values, which becomes row 0.
        """
        return self._fold_in(*self._new_rows(X))

    def _new_rows(self, X: Any) -> tuple[Axis, Cells, Times | None]:
        layout = self._fitted.layout
        data = Observations.from_row(X) if isinstance(X, Mapping) else Observations(X)
        self._check_weights(data)
        layout.columns.axis.require_width(data.column_axis, self)
        cells = data.on_columns(layout.columns.axis, of_table=layout.is_table)
        return data.row_axis, cells, data.times

    def _fold_in(self, axis: Axis, cells: Cells, times: Times | None) -> Self:
        other = copy.copy(self)
        with threads(self.n_jobs) as pool:
            other._matrix = self._fitted.fold_in(axis, cells, times, pool)
        return other

    def transform(self, X: Any) -> Array:
        """The rows of ``X`` with their gaps filled and their observed cells untouched.

        The rows may be new: each is solved from its own cells, without a refit. A model that uses
        time also consults the other rows of ``X``.
        """
        axis, cells, times = self._new_rows(X)
        cells.check_table_fits()
        return self._fold_in(axis, cells, times)._fitted.table(cells)

    def recommend(self, row: Any, k: int = 10) -> Array:
        """The ``k`` unobserved columns with the highest estimates in a row, best first."""
        columns = self._best([row], k)[1][0]
        return self._fitted.layout.columns.axis.ids(columns[columns >= 0])

    def recommend_many(self, rows: Any = None, k: int = 10) -> pd.DataFrame:
        """``recommend`` for many rows (by default all), as lines of row, rank, column and value."""
        layout = self._fitted.layout
        positions, columns, values = self._best(rows, k)
        which, places = np.nonzero(columns >= 0)
        ids = layout.rows.axis.ids(positions) if rows is None else as_labels(rows).to_numpy()
        best = layout.columns.axis.ids(columns[which, places])
        return pd.DataFrame(
            {"row": ids[which], "rank": places + 1, "column": best, "value": values[which, places]}
        )

    def _best(self, rows: Any, k: int) -> tuple[Array, Array, Array]:
        axis = self._fitted.layout.rows.axis
        positions = np.arange(axis.size) if rows is None else axis.locate(rows)
        with threads(self.n_jobs) as pool:
            return positions, *self._fitted.best(positions, check_count("k", k, 1), pool)

    def score(self, X: Any, y: None = None) -> float:
        """The negative root mean squared error on held-out cells, so that higher is better.

        ``Observations`` are held-out cells of the training matrix. Anything else holds new rows:
        a fifth of their cells are hidden and predicted from the rest.
        """
        if isinstance(X, Observations):
            rows, columns, values = X.to_triplets()
            return -rmse(values, self.predict_entries(rows, columns))
        axis, cells, times = self._new_rows(X)
        hide = np.random.default_rng(0).permutation(len(cells))[: -(-len(cells) // 5)]
        shown, hidden = cells.split(hide)
        matrix = self._fold_in(axis, shown, times)._fitted
        return -rmse(hidden.values, matrix.entries(hidden.rows, hidden.columns))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file for ``subspan.load``, whole or not at all.

        The file holds the labels, which cells were observed, and a close fit to their values, so
        guard it as you would the data.
        """
        matrix, parameters = self._fitted, self._saved_parameters()
        results = {name: getattr(self, name) for name in _RESULTS}
        header = {"estimator": self._own().__name__, "parameters": parameters, "results": results}
        records = "layout", "solution", "empty_row", "timeline"
        write_model(path, header, {name: getattr(matrix, name) for name in records})

    @classmethod
    def _own(cls) -> type[Self]:
        """The class that a model file names, which is never a user's subclass."""
        return next(kind for kind in cls.__mro__ if "_solution_type" in vars(kind))

    def _saved_parameters(self) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in self._own()().get_params()}
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        return parameters

    @classmethod
    def _read(cls, file: ModelFile) -> Self:
        self, layout = cls(**file.header["parameters"]), file.read("layout", Layout)
        solution = file.read("solution", cls._solution_type)
        empty_row = None if solution.link is None else file.read("empty_row", np.ndarray)
        self._matrix = FittedMatrix(layout, solution, empty_row, file.find("timeline", Timeline))
        for name in _RESULTS:
            setattr(self, name, file.header["results"][name])
        return self

    @property
    def _columns(self) -> Axis:  # type: ignore[override]
        return self._fitted.layout.columns.axis

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that ``transform`` returns."""
        labels = self._fitted.layout.columns.axis.labels
        if labels is None or input_features is not None:
            return np.asarray(super().get_feature_names_out(input_features))
        return np.array([str(label) for label in labels], object)

    @property
    def has_link_(self) -> bool:
        return self._fitted.solution.link is not None

    @property
    def link_(self) -> Callable[..., Array]:
        matrix = self._fitted

        def link(z: Any, column: Any = None) -> Array:
            index, axis = np.array(z, float, ndmin=1), matrix.layout.columns.axis
            if column is not None:
                columns = axis.locate(column)
            elif matrix.has_one_link:
                columns = np.zeros(1, np.int32)
            elif index.shape[-1] == axis.size:
                columns = np.arange(axis.size)
            else:
                raise ValueError("Each column has its own link, so call link_(z, column).")
            return matrix.through_link(index, columns).reshape(np.shape(z))

        return link

    @property
    def mean_(self) -> Array:
        return self._fitted.parts.mean

    @property
    def scale_(self) -> Array:
        return self._fitted.parts.scale

    @property
    def row_offsets_(self) -> Array:
        return self._fitted.parts.row_offsets

    @property
    def column_offsets_(self) -> Array:
        return self._fitted.parts.column_offsets

    @property
    def row_factors_(self) -> Array:
        return self._fitted.parts.row_factors

    @property
    def components_(self) -> Array:
        return self._fitted.parts.components

    @property
    def n_components_(self) -> int:
        return self._fitted.solution.factors.rank

    @property
    def noise_variance_(self) -> Array:
        layout, noise = self._fitted.layout, self._fitted.solution.column_noise
        noise = np.append(noise, noise.mean())[layout.columns.slots] * layout.scaling.scales**2
        return np.where(layout.scaling.measured, noise, np.nan)[:-1]

    @property
    def row_labels_(self) -> Array:
        return self._fitted.layout.rows.axis.ids()

    @property
    def column_labels_(self) -> Array:
        return self._fitted.layout.columns.axis.ids()

    @property
    def empty_columns_(self) -> Array:
        columns = self._fitted.layout.columns
        return columns.axis.ids(np.flatnonzero(~columns.observed[:-1]))

    @property
    def outliers_(self) -> pd.DataFrame:
        layout = self._fitted.layout
        rows, columns = layout.rows.axis, layout.columns.axis
        cells = layout.outliers
        return pd.DataFrame(
            {
                "row": rows.ids(cells.rows),
                "column": columns.ids(cells.columns),
                "value": cells.values,
            }
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
