"""Singular value thresholding."""

from dataclasses import replace
from itertools import islice
from typing import Any

from subspan.completion.published import (
    PublishedCompletion,
    Standardize,
)
from subspan.scaling import Scale
from subspan.solvers.iteration import Stop
from subspan.solvers.published.interpolating import svt_steps
from subspan.solvers.published.penalised import Thresholding
from subspan.solvers.published.solution import Fit, PublishedSolution
from subspan.solvers.published.task import Steps, Task
from subspan.solvers.published.validation import Validation


class SVT(PublishedCompletion):
    """Singular value thresholding (Cai, Candès and Shen, 2010).

    It minimises ``tau |X|_* + |X|^2 / 2`` subject to ``P(X) = P(Y)``, where ``P`` keeps the
    observed cells, by ``X = D(W)``, ``W <- W + step P(Y - X)``. ``D`` lowers each singular value by
    ``tau``. That is the least nuclear norm only as ``tau`` grows without bound. It suits large,
    well-conditioned matrices with little noise. With ``N`` cells at rank ``r``, an iteration costs
    ``O(N r)``.

    Parameters
    ----------
    n_components : int, optional
        A bound on the rank.
    tau : float, optional
        By default ``5 sqrt(n_rows n_columns)`` times the values' root mean square.
    step : float, optional
        By default 1.2 over the share of cells observed. Only steps below 2 are sure to converge, so
        it is halved whenever it would lower the dual objective.
    early_stopping : bool
        Run to its end, SVT reproduces the noise. So unless ``tau`` is given, it stops at the
        iteration that did best on a held-out tenth of the cells.
    svd : {"warm", "frsvt"}
        The partial SVD: warm-started subspace iteration, or FRSVT (Oh et al., 2015).
    tol : float
        Stop when the norm of the misfit is below this share of that of the values.

    See Also
    --------
    subspan.completion.published.PublishedCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, observed=0.5, random_state=0)
    >>> model = SVT(tau=1000, step=1.9, random_state=0).fit(X)
    >>> bool(abs(model.transform(X) - truth).mean() < 1e-3)
    True
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tau: float | None = None,
        step: float | None = None,
        early_stopping: bool = True,
        svd: Thresholding = "warm",
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-4,
        max_iter: int = 5000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.tau = tau
        self.step = step
        self.early_stopping = early_stopping
        self.svd = svd
        self.standardize = standardize
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _has_penalty(self) -> bool:
        return self.tau is not None

    def _run(self, task: Task, rank: int | None) -> Fit:
        def steps(task: Task) -> Steps:
            return svt_steps(task, rank, self.tau, self.step, self.svd)

        best = None
        if self.early_stopping and self.tau is None:
            best = Validation.of(task).n_steps(steps, Stop(self.tol, max(self.max_iter, 100)))
        if best == 0:
            return self._nothing(task)
        result = self._stop.run(islice(steps(task), best))
        return Fit(replace(result, converged=result.converged or result.n_iter == best))
