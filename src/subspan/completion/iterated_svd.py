"""The iterated SVD."""

from typing import Any

from subspan.completion.published import FixedRankCompletion, Standardize
from subspan.linalg.factored import Factored
from subspan.scaling import Scale
from subspan.solvers.published.fixed_rank import iterated_svd_steps
from subspan.solvers.published.penalised import Thresholding
from subspan.solvers.published.solution import PublishedSolution
from subspan.solvers.published.task import Steps, Task


class IteratedSVD(FixedRankCompletion):
    """Fill the gaps, truncate the SVD, and repeat (Mazumder, Hastie and Tibshirani, 2010).

    Also known as hard-impute. It is the simplest method, and suits well-observed tables. From
    zero it repeats ``X <- P_r(X + step P(Y - X))``, where ``P`` keeps the observed cells and
    ``P_r`` the ``r`` largest singular values. With ``N`` cells, an iteration costs ``O(N r)``.

    Parameters
    ----------
    n_components : int, optional
        The rank. By default it is chosen by validation.
    step : float, optional
        The published step is 1. That is the default if a fifth of the cells are observed. On
        sparser data it crawls, so the default is a line search. That is singular value projection
        (Jain, Meka and Dhillon, 2010).
    svd : {"warm", "frsvt"}
        The partial SVD: warm-started subspace iteration, or FRSVT (Oh et al., 2015).

    See Also
    --------
    subspan.completion.published.FixedRankCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, observed=0.5, random_state=0)
    >>> model = IteratedSVD(3, random_state=0).fit(X)
    >>> bool(abs(model.transform(X) - truth).mean() < 1e-3)
    True
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        step: float | None = None,
        svd: Thresholding = "warm",
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.step = step
        self.svd = svd
        self.standardize = standardize
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _steps(self, task: Task, rank: int, start: Factored) -> Steps:
        return iterated_svd_steps(task, rank, start, self.step, self.svd)
