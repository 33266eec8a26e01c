"""Gauss-Newton completion."""

from typing import Any

from subspan.completion.published import FixedRankCompletion, Standardize
from subspan.linalg.factored import Factored
from subspan.scaling import Scale
from subspan.solvers.published.gauss_newton import gauss_newton_steps
from subspan.solvers.published.solution import PublishedSolution
from subspan.solvers.published.task import Steps, Task


class GaussNewtonCompletion(FixedRankCompletion):
    """Gauss-Newton on the factors, for ill-conditioned and barely sampled matrices.

    At ``X = U S V'`` it fits ``A V' + U B'`` to the residuals by preconditioned conjugate
    gradients, adds that, and truncates to the rank (compare Zilber and Nadler, 2022). The step does
    not depend on the spread of ``S``, and convergence to an exact fit is rapid. Two things keep it
    on course from few cells. Components join only as progress stalls. And the factors have a
    Gaussian prior that takes the mean squared misfit for the noise: it fades away at an exact fit,
    and shrinks a noisy one slightly. With ``N`` cells at rank ``r``, an iteration costs
    ``O(N r^2)``, and memory is ``r^2`` numbers for each row and column.

    Parameters
    ----------
    n_components : int, optional
        The rank. By default it is chosen by validation.

    See Also
    --------
    subspan.completion.published.FixedRankCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, observed=0.5, random_state=0)
    >>> model = GaussNewtonCompletion(3, tol=1e-10, random_state=0).fit(X)
    >>> bool(abs(model.transform(X) - truth).mean() < 1e-9)
    True
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-4,
        max_iter: int = 300,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _most_rank(self, task: Task, wanted: int | None) -> int:
        return task.rank_with_covariances(wanted)

    def _steps(self, task: Task, rank: int, start: Factored) -> Steps:
        return gauss_newton_steps(task, rank, start)
