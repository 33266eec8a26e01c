"""Alternating least squares."""

from typing import Any, Self

from subspan._parameters import check_positive
from subspan.completion.scalable import CheckpointPath, ScalableEstimator
from subspan.scaling import Scale
from subspan.solvers.alternating import RidgeSolution, alternate
from subspan.solvers.outcome import AnyProblem, Checkpoints, Outcome


class ALS(ScalableEstimator):
    """The fastest good point estimate: offsets and factors by alternating least squares.

    Use it when time matters most or cells have known weights. ``LowRankImputer`` is more accurate
    and gives intervals.

    With ``z`` the standardised values and a given ``alpha``, it minimises ::

        sum_ij w_ij (z_ij - a_i - b_j - u_i.v_j)^2 + alpha (|U|^2 + |V|^2 + |a|^2 + |b|^2)

    over the observed cells. Without ``alpha``, each component gets its own penalty and each
    column its own noise level, from variational EM (Lim and Teh, 2007) with every row's Gram matrix
    taken as a multiple of the average one. A sweep over ``N`` cells at rank ``k`` costs about
    ``N k^2`` multiply-adds.

    Parameters
    ----------
    n_components : int, optional
        The rank. By default it starts at 14 and doubles, up to 126, while every component is in
        use. Ranks 14, 30, 46 and so on fill the processor's vectors; 0 fits offsets alone.
    alpha : float, optional
        The penalty. By default it is learnt.
    scale : {"auto", "shared", "columns"}
        Whether all values share one mean and standard deviation, or each column has its own.
    tol : float
        Stop when a sweep's mean squared change in the entries is below this share of the noise
        variance.
    max_iter : int
        The most sweeps.
    random_state : int, Generator or RandomState, optional
    n_jobs : int
        Threads; -1 is every core. The answer does not depend on it.

    See Also
    --------
    subspan.CompletionEstimator : The fitted attributes and the common calls.

    Examples
    --------
    >>> import numpy as np
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(200, 50, rank=3, noise=0.01, observed=0.5, random_state=0)
    >>> model = ALS(random_state=0).fit(X)
    >>> model.rank_
    3
    >>> bool(np.abs(model.transform(X) - truth).mean() < 0.01)
    True
    """

    _solution_type = RidgeSolution
    _takes_weights = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float | None = None,
        scale: Scale = "auto",
        tol: float = 5e-4,
        max_iter: int = 300,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: None = None, weights: Any = None, *, checkpoint: CheckpointPath = None
    ) -> Self:
        """Learn from an array or frame with gaps, a sparse array, or ``Observations``.

        ``weights`` is shaped like a dense ``X``, or has one number per observation. A cell of
        weight zero counts as missing. In a sparse array, an unstored cell is missing.
        ``checkpoint`` is as for ``LowRankImputer.fit``.
        """
        with self._fitting(X, weights, checkpoint) as arguments:
            return self._fit(*arguments)

    def _solve(self, problem: AnyProblem, checkpoints: Checkpoints | None = None) -> Outcome:
        alpha = None if self.alpha is None else check_positive("alpha", self.alpha)
        return alternate(
            problem, alpha=alpha, tol=self.tol, max_iter=self.max_iter, checkpoints=checkpoints
        )
