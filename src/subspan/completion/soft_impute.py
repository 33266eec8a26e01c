"""Soft-Impute."""

from typing import Any

from subspan.completion.published import PenalisedCompletion, Standardize
from subspan.scaling import Scale
from subspan.solvers.published.penalised import Penalised, Thresholding
from subspan.solvers.published.solution import PublishedSolution
from subspan.solvers.published.task import Steps


class SoftImpute(PenalisedCompletion):
    """Fill the gaps, shrink the SVD, and repeat (Mazumder, Hastie and Tibshirani, 2010).

    It minimises ``|P(Y - X)|^2 / 2 + alpha |X|_*``, where ``P`` keeps the observed cells, by
    ``X <- D(X + step P(Y - X))``, where ``D`` lowers each singular value by ``step * alpha``. As in
    the paper, it reaches ``alpha`` along a warm-started path, here of halvings; ``path`` returns
    the fits at penalties of your choice. It stops on the duality gap, not on the size of a step.
    With ``N`` cells at rank ``r``, an iteration costs ``O(N r)``. ``NuclearNormCompletion`` gives
    the same answer sooner.

    Parameters
    ----------
    alpha : float, optional
        The penalty, in the data's units. By default it is chosen by validation.
    step : float, optional
        The published step is 1. That is the default if a fifth of the cells are observed. On
        sparser data it crawls, so the default is a line search.
    svd : {"warm", "frsvt"}
        The partial SVD: warm-started subspace iteration, or FRSVT (Oh et al., 2015).

    See Also
    --------
    subspan.completion.published.PenalisedCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, noise=0.1, observed=0.5, random_state=0)
    >>> model = SoftImpute(alpha=2, random_state=0).fit(X)
    >>> model.n_components_, model.duality_gap_ < 1e-3
    (3, True)
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float | None = None,
        step: float | None = None,
        svd: Thresholding = "warm",
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-3,
        max_iter: int = 5000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.step = step
        self.svd = svd
        self.standardize = standardize
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _steps(self, problem: Penalised) -> Steps:
        stepping = problem.task.stepping(self.step)
        return problem.proximal(self.svd, 0.5, 1e-3, accelerate=False, **stepping)
