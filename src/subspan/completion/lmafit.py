"""LMaFit."""

from typing import Any

from subspan.completion.published import FixedRankCompletion, Standardize
from subspan.linalg.factored import Factored
from subspan.scaling import Scale
from subspan.solvers.published.fixed_rank import lmafit_steps
from subspan.solvers.published.solution import Fit, PublishedSolution
from subspan.solvers.published.task import Steps, Task


class LMaFit(FixedRankCompletion):
    """Factors by nonlinear successive over-relaxation (Wen, Yin and Zhang, 2012).

    It needs no SVD, and is the quickest route to a well-conditioned matrix with little noise. With
    ``R`` the residuals, it repeats ``Z = AB + omega R``, ``A = orth(Z B')``, ``B = A'Z``, raising
    ``omega`` while progress is slow and resetting it when a step fails. With ``N`` cells at rank
    ``r``, an iteration costs ``O(N r)``. A stall is judged by ``tol``, where the authors use half.

    Parameters
    ----------
    n_components : int, optional
        The rank. By default it grows, as in LMaFit-A, and validation says where to stop.
    grow : bool
        LMaFit-A as published: the rank starts at 1, and grows whenever an iteration lowers the
        misfit by less than ``10 tol``. It ends at an exact fit or at ``n_components``, by default a
        tenth of the shorter side. Noise drives it to that limit.

    See Also
    --------
    subspan.completion.published.FixedRankCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, observed=0.5, random_state=0)
    >>> model = LMaFit(grow=True, random_state=0).fit(X)
    >>> bool(abs(model.transform(X) - truth).mean() < 1e-3)
    True
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        grow: bool = False,
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.grow = grow
        self.standardize = standardize
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _steps(self, task: Task, rank: int, start: Factored) -> Steps:
        return lmafit_steps(task, rank, start)

    def _run(self, task: Task, rank: int | None) -> Fit:
        if not self.grow:
            return super()._run(task, rank)
        most = rank or min(max(min(task.shape) // 10, 2), task.most_rank)
        steps = lmafit_steps(task, most, Factored.zeros(task.shape), grow_below=10 * self.tol)
        return Fit(self._stop.run(steps))
