"""OptSpace."""

from typing import Any

from subspan.completion.published import FixedRankCompletion, Standardize
from subspan.linalg.factored import Factored
from subspan.scaling import Scale
from subspan.solvers.published.fixed_rank import optspace_steps
from subspan.solvers.published.solution import PublishedSolution
from subspan.solvers.published.task import Steps, Task


class OptSpace(FixedRankCompletion):
    """A spectral start, then descent on the subspaces (Keshavan, Montanari and Oh, 2010).

    It recovers a well-conditioned matrix from few cells, and is slow on an ill-conditioned one.
    Rows and columns with over twice the mean count are thinned for the start. Then gradient steps
    with backtracking move orthonormal ``U`` and ``V`` to lower ::

        F(U, V) = min over r x r matrices S of |P(U S V' - Y)|^2 / 2

    where ``P`` keeps the observed cells. ``S`` comes from conjugate gradients, so with ``N`` cells
    an iteration costs a few times ``O(N r)``. As in the authors' code, the paper's incoherence
    penalty is left out.

    Parameters
    ----------
    n_components : int, optional
        The rank. By default it is chosen by validation, not by the authors' spectral guess.

    See Also
    --------
    subspan.completion.published.FixedRankCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, observed=0.5, random_state=0)
    >>> model = OptSpace(3, random_state=0).fit(X)
    >>> bool(abs(model.transform(X) - truth).mean() < 1e-3)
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
        max_iter: int = 1000,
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

    def _steps(self, task: Task, rank: int, start: Factored) -> Steps:
        return optspace_steps(task, rank, start)
