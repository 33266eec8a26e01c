"""APGL."""

from typing import Any

from subspan.completion.published import PenalisedCompletion, Standardize
from subspan.scaling import Scale
from subspan.solvers.published.penalised import Penalised, Thresholding
from subspan.solvers.published.solution import PublishedSolution
from subspan.solvers.published.task import Steps


class APGL(PenalisedCompletion):
    """Accelerated proximal gradient with a line search (Toh and Yun, 2010).

    It minimises ``|P(Y - X)|^2 / 2 + alpha |X|_*``, where ``P`` keeps the observed cells, with
    Nesterov's momentum. Each step first tries 1.25 times the last one's length, and the penalty
    falls to ``alpha`` by factors of 0.7, or 0.5 if most cells are observed. With ``N`` cells at
    rank ``r``, an iteration costs ``O(N r)``.

    There are three departures. The momentum restarts when the objective rises. The penalty waits
    to fall while the objective is falling fast, which keeps the rank low without the paper's
    truncation. And it stops on the duality gap.

    Parameters
    ----------
    alpha : float, optional
        The penalty, in the data's units. By default it is chosen by validation.
    svd : {"warm", "frsvt"}
        The partial SVD: warm-started subspace iteration, or FRSVT (Oh et al., 2015).

    See Also
    --------
    subspan.completion.published.PenalisedCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(60, 50, rank=3, noise=0.1, observed=0.5, random_state=0)
    >>> model = APGL(alpha=2, random_state=0).fit(X)
    >>> model.n_components_, model.duality_gap_ < 1e-3
    (3, True)
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float | None = None,
        svd: Thresholding = "warm",
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-3,
        max_iter: int = 2000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.svd = svd
        self.standardize = standardize
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _steps(self, problem: Penalised) -> Steps:
        return problem.proximal(self.svd, 0.7, 0.05, step=1.0, growth=1.25)
