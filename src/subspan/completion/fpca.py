"""FPCA."""

from typing import Any

from subspan.completion.published import PenalisedCompletion, Standardize
from subspan.scaling import Scale
from subspan.solvers.published.penalised import Penalised, Thresholding
from subspan.solvers.published.solution import PublishedSolution
from subspan.solvers.published.task import Steps


class FPCA(PenalisedCompletion):
    """Fixed-point continuation with an approximate SVD (Ma, Goldfarb and Chen, 2011).

    It minimises ``|P(Y - X)|^2 / 2 + alpha |X|_*``, where ``P`` keeps the observed cells, by
    ``X <- D(X + step P(Y - X))``, where ``D`` lowers each singular value by ``step * mu``. Each
    time the objective settles, ``mu`` falls to a quarter, until it reaches ``alpha``. With ``N``
    cells at rank ``r``, an iteration costs ``O(N r)``.

    The paper's approximate SVD samples columns. Here the randomised FRSVT stands in for it, and the
    last stage stops on the duality gap.

    Parameters
    ----------
    alpha : float, optional
        The penalty, in the data's units. By default it is chosen by validation.
        For the paper's noiseless setting, give one that is tiny beside the values.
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
    >>> model = FPCA(alpha=2, random_state=0).fit(X)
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
        svd: Thresholding = "frsvt",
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
        return problem.proximal(self.svd, 0.25, 3e-4, accelerate=False, **stepping)
