"""Subspace tracking, and matrix completion, by gradient steps on the Grassmannian."""

import os
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from subspan._base import CompletionEstimator
from subspan._typing import Array
from subspan.fitted import FittedMatrix
from subspan.linalg.compressed import count_cells
from subspan.observations import Axis, Observations
from subspan.scaling import Scale
from subspan.solvers.alternating import RidgeSolution
from subspan.solvers.grouse import grouse
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.tracking import Stream
from subspan.storage import ModelFile
from subspan.streaming.tracker import Subspace, SubspaceTracker


class GROUSE(SubspaceTracker, CompletionEstimator):
    """Track a subspace through a stream with the least time and memory, or complete a matrix.

    This is GROUSE of Balzano, Nowak and Recht (2010). For each row ``y`` it fits ``p = U w`` to the
    readings, with residual ``e``, and turns the orthonormal ``U`` toward the row ::

        U += ((cos t - 1) p / |p| + sin t e / |e|) w' / |w|,    tan t = s |e| / |p|

    The greedy step has ``s = 1``. Noise needs less, so at rank ``k`` we take
    ``s = min(1, (1 - forgetting) k |p|^2 / mean |p|^2)``. Where components differ much in strength,
    the weak ones are learnt slowly, and ``PETRELS`` is more accurate. Unless ``as_published``, what
    the turn leaves still is judged in the metric of the row's own readings. With ``m`` sensors, a
    row costs about ``m k^2 / 2`` multiply-adds, and the state holds ``m (2 k + 22)`` numbers.

    ``partial_fit`` and ``track`` follow a stream, and keep no rows. ``fit`` completes a matrix, and
    then answers the calls of ``CompletionEstimator``. It passes over the rows in random order, at a
    cost that follows the observed cells, and shortens the step whenever a pass gains little. A
    stream may go on from where ``fit`` ended.

    Parameters
    ----------
    n_components : int, optional
        The rank. By default ``fit`` chooses it on a tenth of the cells. A stream starts at 10 and
        grows, up to 40, while every component is in use.
    forgetting : float, optional
        The share of its past that a sensor keeps at each reading, so that it remembers about
        ``1 / (1 - forgetting)`` readings, though at least 10 and twice the rank. 1 forgets nothing.
        By default the memory grows to 30 times the rank, or 300 if that is more, and starts again
        when the subspace jumps.
    robust : bool
        Resist frequent outliers, by reweighting each row's readings. It takes about thrice as long.
    as_published : bool
        Run the paper's method alone: no mean, units, prior or screening, and by default the greedy
        step, which is a ``forgetting`` of 0. This and the two before it are for streams only.
    scale : {"auto", "shared", "columns"}
        Whether all values share one mean and standard deviation, or each column has its own.
    tol : float
        Stop when a pass's mean squared change in the entries is below this share of the noise
        variance.
    max_iter : int
        The most passes.
    n_jobs : int
        Threads for solving the rows; -1 is every core. The answer does not depend on it. This and
        the three before it are for ``fit`` only.
    random_state : int, Generator or RandomState, optional
        Seeds the directions in which new components start, and the order of the rows in ``fit``.

    See Also
    --------
    subspan.streaming.SubspaceTracker : The model of a stream, and its fitted attributes.
    subspan.CompletionEstimator : The calls and attributes after ``fit``.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(600, 40, rank=3, noise=0.01, observed=0.7, random_state=0)
    >>> model = GROUSE(random_state=0).fit(X[:500])
    >>> model.rank_
    3
    >>> bool(np.abs(model.track(X[500:]).filled - truth[500:]).mean() < 0.01)
    True
    """

    _solution_type = RidgeSolution
    _is_recursive = False
    _published_forgetting = 0.0

    def __init__(
        self,
        n_components: int | None = None,
        *,
        forgetting: float | None = None,
        robust: bool = False,
        as_published: bool = False,
        scale: Scale = "auto",
        tol: float = 1e-3,
        max_iter: int = 300,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.forgetting = forgetting
        self.robust = robust
        self.as_published = as_published
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Complete an array or frame with gaps, a sparse array, or ``Observations``.

        In a sparse array an unstored cell is missing and a stored zero is an observation.
        """
        if self.as_published:
            raise ValueError("as_published=True is for streams; call partial_fit instead of fit.")
        self.__dict__.pop("_stream", None)
        return self._fit(Observations(X))

    def _solve(self, problem: Problem) -> Outcome:
        return grouse(problem, tol=self.tol, max_iter=self.max_iter)

    @property
    def _is_batch(self) -> bool:
        """Whether ``fit`` was the last to learn anything."""
        return hasattr(self, "_matrix")

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_batch or super().__sklearn_is_fitted__()

    @property
    def _fitted(self) -> FittedMatrix:
        if hasattr(self, "_stream"):
            raise NotFittedError(
                "This GROUSE follows a stream and keeps no rows, so it cannot answer that call. "
                "Use track or transform, or call fit."
            )
        return super()._fitted

    def _open_stream(self, learn: bool = False) -> Stream:
        if not self._is_batch:
            return super()._open_stream()
        stream = self._stream_from_fit()
        if learn:
            self._axis, self._stream = self._columns, stream
            del self._matrix, self.n_iter_, self.converged_
        return stream

    def _stream_from_fit(self) -> Stream:
        layout, solution = self._matrix.layout, self._matrix.solution
        scaling, slots, left = layout.scaling, layout.columns.slots, solution.factors.left[:-1, :-1]
        right = solution.factors.right[slots].T * scaling.scales
        counts = count_cells(solution.pattern.indices, layout.columns.count + 1)[slots]
        counts[scaling.scales == 0] = len(left)  # The solver never saw the constant columns.
        counts[np.isinf(scaling.reach)] = 0
        ends = np.clip(scaling.centres + [[-1], [1]] * scaling.reach, scaling.low, scaling.high)
        stream = self._start(self._columns.size, left.shape[1])
        stream.n_rows = layout.rows.axis.size
        stream.prime(
            (scaling.centres + right[-1])[:-1],
            np.sqrt(np.mean(np.square(left), axis=0))[:, None] * right[:-1, :-1],
            np.nan_to_num(self.noise_variance_),
            ends[:, :-1],
            counts[:-1],
        )
        return stream

    def transform(self, X: Any) -> Array:
        """The rows with their gaps filled, each from its own cells alone. Nothing is learnt."""
        return (CompletionEstimator if self._is_batch else SubspaceTracker).transform(self, X)

    def save(self, path: str | os.PathLike[str], notes: Any = None) -> None:
        """Write a model for ``subspan.load`` after ``fit``, or else a state for ``GROUSE.load``."""
        if self._is_batch and notes is None:
            CompletionEstimator.save(self, path)
        else:
            super().save(path, notes)

    @classmethod
    def _read(cls, file: ModelFile) -> Self:
        return cls._read_stream(file) if "tracker" in file.header else super()._read(file)

    @property
    def _columns(self) -> Axis:  # type: ignore[override]
        return self._matrix.layout.columns.axis if self._is_batch else super()._columns

    @property
    def _subspace(self) -> Subspace:
        if not self._is_batch:
            return super()._subspace
        parts, noise = self._matrix.parts, super(SubspaceTracker, self).noise_variance_
        return Subspace(parts.mean, parts.scale, parts.components, noise)

    @property
    def rank_(self) -> int:
        return self._batch_rank if self._is_batch else super().rank_

    @rank_.setter
    def rank_(self, rank: int) -> None:
        self._batch_rank = rank
