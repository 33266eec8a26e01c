"""What the estimators of the published methods share."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from sklearn.base import clone

from subspan._base import CompletionEstimator
from subspan._parameters import check_choice, check_positive, check_standardize
from subspan.linalg.factored import Factored
from subspan.observations import Observations
from subspan.scaling import Scale
from subspan.solvers.iteration import Stop
from subspan.solvers.outcome import Outcome, Problem
from subspan.solvers.published.penalised import Penalised, Thresholding
from subspan.solvers.published.preparation import prepare
from subspan.solvers.published.solution import Fit, PublishedSolution, conclude
from subspan.solvers.published.task import Steps, Task
from subspan.solvers.published.validation import Validation

Standardize = bool | Literal["auto"]

_PATIENCE = 100


class PublishedCompletion(CompletionEstimator):
    """Base of the published methods. The parameters below are common to all of them.

    Parameters
    ----------
    standardize : bool or "auto"
        If False, the method gets the values exactly as they are, and its estimates are returned
        as they are: this is the published problem. If True, gross outliers are set aside, values
        are scaled (a table's columns to about equal noise), columns get centres that are fitted
        along with the matrix (noisy lists get row and column offsets beforehand instead), and
        estimates keep to the data's bounds. "auto" is False when a penalty is given, so that it is
        in the data's units, and True otherwise.
    scale : {"auto", "shared", "columns", "alike"}
        When standardising, whether all values share one scale or each column has its own.
    max_iter : int
        The most iterations in the fit to all the cells. Trials for validation have their own limit.
    random_state : int, Generator or RandomState, optional
    n_jobs : int
        Threads; -1 is every core. The answer does not depend on it.

    Attributes
    ----------
    history_ : DataFrame
        For each iteration of the fit to all the cells: the ``objective``, the ``residual`` that is
        compared with ``tol``, and the ``seconds`` so far. A model file does not keep it.
    """

    standardize: Standardize

    @abstractmethod
    def _run(self, task: Task, rank: int | None) -> Fit:
        """Fit a task that has something to fit, at a rank that is not 0."""

    def _has_penalty(self) -> bool:
        return False

    def _check(self) -> None:
        """Check whichever of the methods' own parameters this one has."""
        if hasattr(self, "svd"):
            check_choice("svd", self.svd, get_args(Thresholding))
        for name in "step", "tau":
            if getattr(self, name, None) is not None:
                check_positive(name, getattr(self, name))
        for name in "weighted", "debias", "grow", "early_stopping":
            if not isinstance(flag := getattr(self, name, False), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {flag!r}.")

    def _units(self) -> Scale | None:
        is_auto = check_standardize(self.standardize) == "auto"
        wanted = not self._has_penalty() if is_auto else self.standardize
        return self.scale if wanted else None

    @property
    def _stop(self) -> Stop:
        return Stop(self.tol, self.max_iter)

    def _adapt(self, task: Task) -> Task:
        return task

    def _nothing(self, task: Task) -> Fit:
        return Fit.of_zero(task)

    def _solve(self, problem: Problem) -> Outcome:
        self._check()
        prepared = prepare(problem, self._units() is not None)
        task = self._adapt(prepared.task)
        rank = problem.rank and min(problem.rank, task.most_rank)
        is_empty = task.size <= 1e-12 * np.linalg.norm(problem.cells.values)
        fit = self._nothing(task) if rank == 0 or is_empty else self._run(task, rank)
        result = fit.result
        self._history = np.column_stack([result.objectives, result.residuals, result.seconds])
        return conclude(problem, prepared._replace(task=task), fit)

    @property
    def _solution(self) -> PublishedSolution:
        solution = self._fitted.solution
        assert isinstance(solution, PublishedSolution)
        return solution

    @property
    def history_(self) -> pd.DataFrame:
        if self._fitted and not hasattr(self, "_history"):
            raise AttributeError("A model file does not keep the history of the fit.")
        index = pd.RangeIndex(1, len(self._history) + 1, name="iteration")
        return pd.DataFrame(self._history, index, ["objective", "residual", "seconds"])


class FixedRankCompletion(PublishedCompletion):
    """Base of the methods that minimise ``|P(Y - X)|^2 / 2`` at a given rank.

    ``P`` keeps the observed cells. Without ``n_components``, the method itself is run at growing
    ranks on nine tenths of the cells, and carries on with all of them from the rank that best
    predicts the rest. It stops when the norm of the misfit is below ``tol`` times that of the
    values, or changes by less than that share in an iteration.
    """

    @abstractmethod
    def _steps(self, task: Task, rank: int, start: Factored) -> Steps: ...

    def _most_rank(self, task: Task, wanted: int | None) -> int:
        return task.most_rank

    def _run(self, task: Task, rank: int | None) -> Fit:
        start, most = Factored.zeros(task.shape), self._most_rank(task, rank)
        if rank is None:
            start = Validation.of(task).rank(self._steps, most, self.tol)
            if not (rank := start.rank):
                return self._nothing(task)
        return Fit(self._stop.run(self._steps(task, rank, start)))


class PenalisedCompletion(PublishedCompletion):
    """Base of the methods that minimise ``|P(Y - X)|^2 / 2 + alpha |X|_*``.

    ``P`` keeps the observed cells, and ``|X|_*`` is the sum of the singular values. ``X = 0`` once
    ``alpha`` reaches the largest singular value of ``P(Y)``.

    Parameters
    ----------
    n_components : int, optional
        A bound on the rank. While it is reached, the problem is not convex, and ``tol`` also bounds
        the objective's fall over three iterations, as a share of the loss.
    alpha : float, optional
        The penalty. By default it is chosen on a tenth of the cells. All the methods have the same
        solutions, so the quickest traces that path, and the named one carries on from there. If
        that has not converged after 100 iterations, the quickest finishes.
    tol : float
        Stop when the duality gap is below this share of the objective.

    Attributes
    ----------
    alpha_ : float
        The penalty used. To repeat a default fit, give it with ``standardize=True``.
    duality_gap_ : float
        The objective is within this share of the least possible, at any rank.
    """

    alpha: float | None

    @abstractmethod
    def _steps(self, problem: Penalised) -> Steps: ...

    def _has_penalty(self) -> bool:
        return self.alpha is not None

    def _check(self) -> None:
        super()._check()
        if self.alpha is not None:
            self._check_alpha()

    def _check_alpha(self) -> None:
        if self.alpha == 0:
            raise ValueError("alpha must be positive. NuclearNormCompletion takes alpha=0.")
        check_positive("alpha", self.alpha)

    def _nothing(self, task: Task) -> Fit:
        largest = task.largest_alpha
        alpha = largest if self.alpha is None else float(self.alpha)
        return Fit.of_zero(task, alpha, (1 - alpha / largest) ** 2 if alpha < largest else 0.0)

    def _finish(self, task: Task, matrix: Factored) -> Factored:
        return matrix

    def _run(self, task: Task, rank: int | None) -> Fit:
        if self.alpha is None:
            validation = Validation.of(task)
            above, start, _ = validation.alpha(rank, self._finish)
            if not start.rank:
                return self._nothing(task)
            alpha = above = above * (len(task.cells) / len(validation.task.cells)) ** 0.5
            rank = rank or (None if task.rank_limit >= min(task.shape) else task.rank_limit)
        else:
            alpha, warm = float(self.alpha), getattr(self, "_warm", None)
            above, start = warm or (task.largest_alpha, Factored.zeros(task.shape))
        problem = Penalised(task, alpha, rank, start, above, self.tol)
        steps = self._steps(problem)
        result = self._stop.run(steps if self.alpha else problem.rescued(steps, _PATIENCE))
        if hasattr(self, "_warm"):
            self._warm = (alpha, result.solution) if result.solution.rank else None
        gap = problem.gap(result)
        finished = self._finish(task, result.solution)
        return Fit(replace(result, solution=finished), alpha, gap, finished is result.solution)

    def path(self, X: Any, alphas: Iterable[float]) -> list[Self]:
        """A fitted copy for each penalty, in their order. Each starts from the next larger."""
        data, alphas = Observations(X), [check_positive("alpha", alpha) for alpha in alphas]
        models, warm = {}, None
        for alpha in sorted(set(alphas), reverse=True):
            model = models[alpha] = clone(self).set_params(alpha=alpha)
            model._warm = warm
            warm = vars(model._fit(data)).pop("_warm")
        return [models[alpha] for alpha in alphas]

    @property
    def alpha_(self) -> float:
        return self._solution.alpha

    @property
    def duality_gap_(self) -> float:
        return self._solution.gap
