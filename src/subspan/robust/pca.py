"""Principal components that outliers do not move."""

import warnings
from typing import Any, Literal, NamedTuple, Self, get_args

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from subspan._base import EmptyColumnWarning
from subspan._convergence import warn_unconverged
from subspan._parameters import check_choice, check_count, check_positive, check_rank, make_rng
from subspan._typing import Array
from subspan.linalg.cells import MOST_DENSE_CELLS, Cells
from subspan.linalg.threads import Threads, threads
from subspan.observations import Axis, Observations
from subspan.observations.features import FeaturesInMixin
from subspan.observations.tables import as_frame, is_frame
from subspan.robust.inputs import checked
from subspan.robust.models import FactorModel, Parts, PursuitModel
from subspan.solvers.robust.factors import USUAL_TOL, fit_factors
from subspan.solvers.robust.idle import Idle
from subspan.solvers.robust.pursuit import pursue
from subspan.solvers.robust.units import Units

Method = Literal["factor", "pcp"]

_PURSUIT_COPIES = 8


class _Form(NamedTuple):
    """How data came, so that results can go back the same way."""

    rows: Axis
    is_table: bool
    library: nw.Implementation | None

    @classmethod
    def of(cls, X: Any, data: Observations) -> Self:
        library = as_frame(X).implementation if is_frame(X) else None
        return cls(data.row_axis, data.is_table, library)


class RobustPCA(
    FeaturesInMixin,
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Split a matrix with gaps into a low-rank part and the cells that are grossly wrong.

    The default method takes ``y_ij = mean_j + u_i . v_j + noise_ij``, with a noise level for each
    column and more for a noisy row. Each cell is predicted from the rest of its row and column,
    and weighs ``1 / (1 + (z / 2.7)^4)`` in the next least-squares step if it is ``z`` standard
    deviations off. Components are added while they stand out from the residuals with random signs
    and improve those predictions. The columns' units do not matter, a step costs about ``rank^2``
    per observed cell, and without noise the recovery is exact. The problem is not convex.

    ``method="pcp"`` is principal component pursuit (Candes, Li, Ma and Wright 2011, eq. 1.1):

        minimise  |L|_*  +  alpha |P(X - L)|_1,   where P keeps the observed cells.

    It is convex and comes with a duality gap. It takes the values as they are, uncentred and in
    one unit, and has no place for dense noise, which raises the rank of ``L``.

    Parameters
    ----------
    n_components : int, optional
        The rank; by default it is found, and may be 0. The pursuit always finds its own, so there
        this only limits ``components_`` and ``transform`` to the strongest.
    method : {"factor", "pcp"}
    threshold : float
        For the default method, how many standard deviations off an outlier is.
    alpha : float, optional
        For the pursuit. By default ``1 / sqrt(observed share * longer side)``.
    tol : float, optional
        For the default method, the last move of the fit relative to the noise; by default 0.03.
        For the pursuit, the duality gap relative to the objective; by default 1e-3, taken on
        toward 1e-9 if the rank is low or the matrix small, for as long as it falls quickly.
    max_iter : int
        The most steps once the rank is known.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads; -1 is every core. It does not change the answer.

    Attributes
    ----------
    components_ : (n_components_, n_features) array
        Orthonormal, strongest first.
    mean_ : (n_features,) array
        Zero for the pursuit, and NaN for a column with no values.
    explained_variance_ : (n_components_,) array
        The mean square of each score, over the rows that fit.
    noise_variance_ : (n_features,) array
        Of each column, outliers aside. Only from the default method.
    objective_, duality_gap_, alpha_ : float
        No ``L`` has an objective below ``objective_ - duality_gap_``. Only from the pursuit.
    n_components_, rank_ : int
        The number of components.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(200, 30, rank=2, noise=0.01, observed=0.8, random_state=0)
    >>> X[5, 7] = truth[5, 7] + 3
    >>> model = RobustPCA(random_state=0).fit(X)
    >>> model.n_components_, round(float(model.outliers()[5, 7]), 1)
    (2, 3.0)
    >>> bool(np.abs(model.low_rank() - truth).max() < 0.05)
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: Method = "factor",
        threshold: float = 4.5,
        alpha: float | None = None,
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.threshold = threshold
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from an array or frame with gaps, a sparse array, or ``Observations``.

        NaN, null and masked cells are missing. In a sparse array an unstored cell is missing and a
        stored zero is an observation. ``y`` is ignored.
        """
        data = checked(X, "RobustPCA")
        self._check_parameters(data.shape)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        with threads(self.n_jobs) as pool:
            fit = self._pursue if self.method == "pcp" else self._fit_factors
            self._model, self._parts = fit(data, make_rng(self.random_state), pool)
            self._find_axes()
        self._form, self._columns = _Form.of(X, data), data.column_axis
        self.mean_ = self._model.mean
        if not self.converged_:
            warn_unconverged(self, self.max_iter, stacklevel=2)
        if (empty := np.flatnonzero(np.isnan(self.mean_))).size:
            names = self._columns.ids(empty[:10]).tolist()
            message = f"{empty.size} of the columns have no values and stay missing: {names}."
            warnings.warn(message, EmptyColumnWarning, stacklevel=2)
        return self

    def _check_parameters(self, shape: tuple[int, int]) -> None:
        check_choice("method", self.method, get_args(Method))
        check_count("max_iter", self.max_iter, 1)
        check_positive("threshold", self.threshold)
        for name in "alpha", "tol":
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        if self.alpha is not None and self.method != "pcp":
            raise ValueError("alpha belongs to the pursuit, so add method='pcp' or leave it out.")
        if self.n_components is not None:
            check_rank(self.n_components, 0, n_samples=shape[0], n_features=shape[1])

    def _fit_factors(
        self, data: Observations, rng: np.random.Generator, pool: Threads
    ) -> tuple[FactorModel | PursuitModel, Parts]:
        idle = Idle.of(data.cells, pool)
        learnt = data.cells if (kept := idle.thinned(data.cells)).all() else data.cells[kept]
        units, cells = Units.of(learnt), learnt.by_row()
        settings = self.n_components, self.tol or USUAL_TOL, self.max_iter
        fit = fit_factors(units.standardise(cells), units, *settings, rng, pool, idle.among(cells))
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.noise_variance_ = fit.columns.noise * units.spreads**2 + 0 * units.centres
        model = FactorModel.of(units, fit.columns, learnt, self.threshold)
        return model, model.split(cells if learnt is data.cells else data.cells.by_row(), pool)

    def _pursue(
        self, data: Observations, rng: np.random.Generator, pool: Threads
    ) -> tuple[FactorModel | PursuitModel, Parts]:
        n, m = data.shape
        if _PURSUIT_COPIES * n * m > max(MOST_DENSE_CELLS, 4 * _PURSUIT_COPIES * len(data)):
            raise ValueError(
                f"The pursuit works on all {n:,} x {m:,} cells, which would take "
                f"{8e-9 * _PURSUIT_COPIES * n * m:,.1f} GB for {len(data):,} observed ones. "
                "The default method works on the observed cells alone."
            )
        self.alpha_ = float(self.alpha or np.sqrt(min(n, m) / len(data)))
        table = _as_table(data)
        found = pursue(table, self.alpha_, self.tol, self.max_iter, rng, pool)
        self.objective_, self.duality_gap_, self.n_iter_, self.converged_ = found[1:]
        mean = np.where(np.isnan(table).all(axis=0), np.nan, 0.0)
        some = data.values[:: 1 + len(data) // 10_000]
        spread = float(np.median(np.abs(some - np.median(some))) or np.abs(some).mean())
        model = PursuitModel(mean, found.low_rank.right, self.alpha_, spread)
        return model, model.parts(table, found.low_rank.left, pool)

    def _find_axes(self) -> None:
        """The principal axes, and the matrix that turns the model's scores onto them."""
        axes, sizes, turn = (x[..., : self.n_components] for x in self._model.singular())
        signs = np.where(axes.max(axis=0) >= -axes.min(axis=0), 1.0, -1.0)
        self.components_, self._turn = (axes * signs).T, turn * sizes * signs
        self.n_components_ = self.rank_ = self._n_features_out = sizes.size
        n = len(self._parts.scores)
        self.explained_variance_ = sizes**4 / n if self.method == "pcp" else sizes**2

    def fit_transform(self, X: Any, y: None = None) -> Array:
        """Fit, and return the scores of the same rows."""
        return np.asarray(self.fit(X)._parts.scores @ self._turn)

    def transform(self, X: Any) -> Array:
        """The rows' scores on ``components_``, from their sound cells. The rows may be new."""
        check_is_fitted(self)
        return np.asarray(self._split(X)[0].scores @ self._turn)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have these scores: ``mean_ + X @ components_``."""
        check_is_fitted(self)
        scores = check_array(X, dtype=np.float64, ensure_min_features=0)
        if scores.shape[1] != self.n_components_:
            raise ValueError(f"Expected {self.n_components_} scores a row, got {scores.shape[1]}.")
        return np.asarray(self.mean_ + scores @ self.components_)

    def low_rank(self, X: Any = None) -> Any:
        """Every cell of the low-rank part of new rows, or by default of the training rows.

        A frame gives a frame, and anything else an array.
        """
        (scores, outliers), form = self._parts_of(X)
        if not form.is_table and (size := np.prod(outliers.shape, dtype=float)) > MOST_DENSE_CELLS:
            raise ValueError(
                f"The low-rank part would take {8e-9 * size:,.1f} GB. Take fewer rows at a time, "
                "or work with transform(X) and components_."
            )
        return self._in_form(self.mean_ + scores @ self._model.loadings.T, form)

    def outliers(self, X: Any = None) -> Any:
        """How far each outlier is from the low-rank part, and 0 in all other cells and in gaps.

        The rows are new ones, or by default the training rows. A frame gives a frame, an array an
        array, and a sparse array or a list of triplets a sparse array.
        """
        (_, found), form = self._parts_of(X)
        if not isinstance(found, Cells):
            return self._in_form(found.copy(), form) if form.is_table else sparse.coo_array(found)
        if not form.is_table:
            places = found.rows, found.columns
            return sparse.coo_array((found.values, places), found.shape, copy=True)
        found.write_into(table := np.zeros(found.shape))
        return self._in_form(table, form)

    def _parts_of(self, X: Any) -> tuple[Parts, _Form]:
        check_is_fitted(self)
        return (self._parts, self._form) if X is None else self._split(X)

    def _split(self, X: Any) -> tuple[Parts, _Form]:
        data = checked(X, "RobustPCA", may_be_empty=True)
        with threads(self.n_jobs) as pool:
            return self._model.split(self._aligned(data).by_row(), pool), _Form.of(X, data)

    def _aligned(self, data: Observations) -> Cells:
        self._columns.require_width(data.column_axis, self)
        return data.on_columns(self._columns, of_table=True)

    def _in_form(self, table: Array, form: _Form) -> Any:
        if form.library is None:
            return table
        if form.library.is_pandas():
            return pd.DataFrame(table, form.rows.labels, self._columns.labels, copy=False)
        names = [str(name) for name in self._columns.ids()]
        return nw.from_numpy(table, names, backend=form.library.to_native_namespace()).to_native()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _as_table(data: Observations) -> Array:
    """NaN in the gaps. A complete table is not copied."""
    (n, m), cells = data.shape, data.cells
    if len(cells) == n * m:
        rows, columns = cells.rows.reshape(n, m), cells.columns.reshape(n, m)
        if (np.arange(n, dtype="i4") == rows.T).all() and (
            columns == np.arange(m, dtype="i4")
        ).all():
            return cells.values.reshape(n, m)
    return data.to_dense()
