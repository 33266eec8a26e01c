"""Variational Bayesian completion."""

from typing import Any

from subspan.completion.published import PublishedCompletion, Standardize
from subspan.scaling import Scale
from subspan.solvers.published.solution import Fit, PublishedSolution
from subspan.solvers.published.task import Task
from subspan.solvers.published.variational import variational_steps


class VariationalCompletion(PublishedCompletion):
    """Sparse Bayesian learning of the rank (Babacan, Luessi, Molina and Katsaggelos, 2012).

    It finds the rank and the noise with no cells held out, and is among the most accurate of the
    published methods on noisy data. The model is ``Y = AB' + noise``, where column ``k`` of both
    factors is ``N(0, I / gamma_k)``, and each ``gamma_k`` has a vague gamma prior. Sweeps update a
    Gaussian for each row of ``B`` and of ``A``, the ``gamma_k`` and the noise. Components whose
    means have died out are dropped. With ``N`` cells at rank ``r``, a sweep costs ``O(N r^2)``, and
    memory is ``r^2`` numbers for each row or column.

    There are three departures. Where a row sums the other factor's covariances over its cells, each
    is taken as a multiple of the average one. After each sweep the factors are rotated to raise the
    bound (Luttinen and Ilin, 2010), which changes no fixed point and saves most sweeps. And if the
    noise is low, a dropped component comes back when it stands out from the residuals.

    Parameters
    ----------
    n_components : int, optional
        The rank to start from. By default 14, doubled up to 126 while no component dies.
    tol : float
        Stop when the root of the expected squared error over the cells is below this share of the
        values, or changes by less than this share over two sweeps.

    See Also
    --------
    subspan.completion.published.PublishedCompletion : The other parameters and attributes.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, _ = make_low_rank(60, 50, rank=3, noise=0.3, observed=0.5, random_state=0)
    >>> model = VariationalCompletion(random_state=0).fit(X)
    >>> model.n_components_, round(float(model.noise_variance_.mean()) ** 0.5, 1)
    (3, 0.3)
    """

    _solution_type = PublishedSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        standardize: Standardize = "auto",
        scale: Scale = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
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

    def _run(self, task: Task, rank: int | None) -> Fit:
        return Fit(self._stop.run(variational_steps(task, rank)))
