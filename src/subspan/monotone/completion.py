"""Matrix completion under an unknown monotone link."""

from typing import Any, get_args

from subspan._base import CompletionEstimator
from subspan._parameters import check_choice, check_positive, check_share
from subspan.scaling import Scale
from subspan.solvers.monotone import Loss, MonotoneSolution, complete_monotone
from subspan.solvers.outcome import Outcome, Problem


class MonotoneCompletion(CompletionEstimator):
    """Fill a matrix that is a low-rank one seen through an unknown increasing function.

    This is MMC of Ganti, Balzano and Willett (2015). It has no penalty and no offsets, so on sparse
    ratings ``LowRankImputer`` is more accurate.

    Let ``Y`` hold the standardised values, ``rho`` be the share of cells observed and ``L`` be
    ``lipschitz``. The first iteration sets ``Z = P_r(Y / rho)``, where ``P_r`` keeps ``r`` singular
    values, and each later one takes a step on the observed cells ::

        Z = P_r(Z - step / (rho L)   * (g(Z) - Y))            loss="calibrated", MMC-c
        Z = P_r(Z - step / (rho L^2) * (g(Z) - Y) * g'(Z))    loss="squared", MMC-LS

    Each ends by fitting ``g`` to the pairs ``(Z, Y)`` with ``lipschitz_isotonic``. The estimate is
    ``g(Z)``. With ``N`` cells, an iteration costs about ``4 N r`` multiply-adds.

    The rank starts at 1 and grows by 1 whenever progress stalls. The rank, the step and the number
    of iterations are chosen on validation cells, and the fit is then repeated on all cells.

    Parameters
    ----------
    n_components : int, optional
        A fixed rank.
    loss : {"calibrated", "squared"}
        The calibrated loss is convex in ``Z``, and keeps moving cells that lie where ``g`` is flat.
    step : float, optional
        By default the better of 1 and 4. It is halved when it proves too long, and restored when
        the rank grows.
    lipschitz : float
        The largest slope of ``g``, which sets the units of ``Z``.
    validation_fraction : float
        The share of cells held out. With 0, give ``n_components``: the training error then decides.
    scale : {"alike", "auto", "shared", "columns"}
        One link for all columns needs one scale, so "alike" gives them one unless their spreads
        show that they have different units. Then each column is standardised first.
    tol : float
        Stop when an iteration lowers the training error by less than this share. The rank grows at
        ten times this share.
    max_iter : int
        The most iterations. 1 gives the paper's one-step estimator, which warns that it has not
        converged.
    random_state : int, Generator or RandomState, optional
    n_jobs : int
        Threads; -1 is every core. The answer does not depend on it.

    Notes
    -----
    Departures from the paper: the mean is subtracted first; ``P_r`` is a sweep of subspace
    iteration from the last ``Z``; beyond 16,384 cells, ``g`` is fitted to the means of 4,096 bins
    of ``Z``; and the final ``g`` carries on in a straight line for a while past the fitted values
    of ``Z``. A new row minimises the calibrated loss, shrunk toward the average row.

    See Also
    --------
    subspan.CompletionEstimator : The fitted attributes, among them ``link_``, and the common calls.

    Examples
    --------
    >>> import numpy as np
    >>> from subspan.datasets import make_low_rank
    >>> Z, truth = make_low_rank(200, 100, rank=3, noise=0.02, observed=0.4, random_state=0)
    >>> model = MonotoneCompletion(random_state=0).fit(np.tanh(2 * Z))
    >>> model.rank_
    3
    >>> bool(np.abs(model.transform(np.tanh(2 * Z)) - np.tanh(2 * truth)).mean() < 0.02)
    True
    """

    _solution_type = MonotoneSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        loss: Loss = "calibrated",
        step: float | None = None,
        lipschitz: float = 1.0,
        validation_fraction: float = 0.1,
        scale: Scale = "alike",
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.step = step
        self.lipschitz = lipschitz
        self.validation_fraction = validation_fraction
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _solve(self, problem: Problem) -> Outcome:
        check_choice("loss", self.loss, get_args(Loss))
        if self.validation_fraction != 0:
            check_share("validation_fraction", self.validation_fraction)
        elif problem.rank is None:
            raise ValueError("With validation_fraction=0, the rank must be given as n_components.")
        return complete_monotone(
            problem,
            loss=self.loss,
            step=None if self.step is None else check_positive("step", self.step),
            lipschitz=check_positive("lipschitz", self.lipschitz),
            validation_fraction=self.validation_fraction,
            tol=self.tol,
            max_iter=self.max_iter,
        )
