"""The nuclear norm, by the quickest route."""

from dataclasses import replace
from typing import Any

from subspan._parameters import check_positive
from subspan.completion.published import PenalisedCompletion, Standardize
from subspan.linalg.factored import Factored
from subspan.scaling import Scale
from subspan.solvers.published.fixed_rank import refitted
from subspan.solvers.published.interpolating import least_norm_steps, without_repeats
from subspan.solvers.published.penalised import Penalised
from subspan.solvers.published.solution import Fit, PublishedSolution
from subspan.solvers.published.task import Steps, Task


class NuclearNormCompletion(PenalisedCompletion):
    """The nuclear-norm problem, solved quickly and with a certificate.

    With ``P`` keeping the observed cells, it minimises ``|P(Y - X)|^2 / 2 + alpha |X|_*``. With
    ``alpha=0`` it minimises ``|X|_*`` subject to ``P(X) = P(Y)`` (Candès and Recht, 2009), where a
    repeated cell has its mean value. ``duality_gap_`` bounds the share of the objective by which
    any other matrix can do better.

    If a fifth of the cells are observed it takes accelerated proximal steps. Otherwise it
    alternates ridge regressions on the factors, with momentum, at ``O(N r^2)`` for ``N`` cells and
    rank ``r``; occasional proximal steps adjust the rank. The constraint is met by the method of
    multipliers.

    Parameters
    ----------
    alpha : float, optional
        The penalty, in the data's units. By default it is chosen by validation.
    weighted : bool
        For uneven sampling, penalise ``|diag(r)^(1/2) X diag(c)^(1/2)|_*`` (Negahban and
        Wainwright, 2012). ``r`` and ``c`` are the mean of 1 and each row's or column's count over
        the average count.
    debias : bool
        Undo the shrinkage: keep the solution's row and column spaces, and refit the small matrix
        between them by least squares. ``duality_gap_`` and ``history_`` describe the fit before.

    See Also
    --------
    subspan.completion.published.PenalisedCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, observed=0.5, random_state=0)
    >>> model = NuclearNormCompletion(alpha=0, tol=1e-8, random_state=0).fit(X)
    >>> model.duality_gap_ < 1e-8, bool(abs(model.transform(X) - truth).max() < 1e-6)
    (True, True)
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float | None = None,
        weighted: bool = False,
        debias: bool = False,
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-3,
        max_iter: int = 2000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.weighted = weighted
        self.debias = debias
        self.standardize = standardize
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_alpha(self) -> None:
        check_positive("alpha", self.alpha, or_zero=True)

    def _adapt(self, task: Task) -> Task:
        cells = without_repeats(task.cells) if self.alpha == 0 else task.cells
        return replace(task, cells=cells, weighted=bool(self.weighted))

    def _steps(self, problem: Penalised) -> Steps:
        return problem.fastest()

    def _finish(self, task: Task, matrix: Factored) -> Factored:
        return refitted(task, matrix) if self.debias else matrix

    def _run(self, task: Task, rank: int | None) -> Fit:
        if self.alpha != 0:
            return super()._run(task, rank)
        result = self._stop.run(least_norm_steps(task, rank, self.tol))
        return Fit(result, 0.0, result.residual)
