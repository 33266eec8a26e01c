"""The default model."""

from typing import Any, Literal, cast

import numpy as np

from subspan._base import CompletionEstimator
from subspan._parameters import check_choice, check_count, check_share, make_rng
from subspan._typing import Array
from subspan.linalg.threads import threads
from subspan.scaling import Scale
from subspan.solvers.bayes.schedule import fit_posterior
from subspan.solvers.bayes.solution import BayesianSolution
from subspan.solvers.outcome import Outcome, Problem


class LowRankImputer(CompletionEstimator):
    """Fill the gaps in a table or ratings list with no tuning, and say how far to trust each value.

    The model, for standardised values, is ::

        z_ij = g_j(a_i + b_j + u_i.v_j),  with noise of variance r_i c_j before or after g_j

    The link ``g`` is the identity unless held-out cells call for a logarithm or a learnt curve.
    Factors and offsets have Gaussian priors whose covariances are learnt (Salakhutdinov and Mnih,
    2008), and whose means depend on which cells the row or column has. The estimate is the mean of
    Gibbs draws. Cells held out early in the fit decide whether noisy rows are trusted less,
    whether a narrow table gets a free covariance, and whether similar rows are consulted. They
    calibrate the intervals, and then go back in.
    A sweep over ``N`` cells at rank ``k`` costs about ``N k^2`` multiply-adds.

    Parameters
    ----------
    n_components : int, optional
        The rank of each draw. By default it starts at 14 and doubles, up to 126, while the
        components are in use. Spare components do no harm.
    link : {"auto", "identity"}
        Whether to learn a monotone link where one pays, or to keep the model linear.
    scale : {"auto", "shared", "columns"}
        Whether all values share one mean and standard deviation, or each column has its own.
    tol : float
        Stop when one more draw would cut the expected error by less than this share.
    max_iter : int
        The most sweeps.
    random_state : int, Generator or RandomState, optional
    n_jobs : int
        Threads; -1 is every core. The answer does not depend on it.

    Attributes
    ----------
    row_noise_ : (n_rows,) array
        Each row's noise variance as a multiple of ``noise_variance_``.
    expected_error_ : (n_columns,) array
        The root mean squared error to expect in each column's gaps, from held-out cells. It is NaN
        if the data had under 60 cells, too few to hold any out.

    See Also
    --------
    subspan.CompletionEstimator : The other fitted attributes and the common calls.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(200, 50, rank=3, noise=0.1, observed=0.5, random_state=0)
    >>> model = LowRankImputer(random_state=0).fit(X)
    >>> model.rank_
    3
    >>> rows, cols = np.nonzero(np.isnan(X))
    >>> low, high = model.predict_interval(rows, cols, level=0.9)
    >>> round(float(np.median(high - low)), 1)
    0.4
    """

    _solution_type = BayesianSolution

    def __init__(
        self,
        n_components: int | None = None,
        *,
        link: Literal["auto", "identity"] = "auto",
        scale: Scale = "auto",
        tol: float = 2e-5,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.link = link
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _solve(self, problem: Problem) -> Outcome:
        check_choice("link", self.link, ("auto", "identity"))
        return fit_posterior(
            problem, learn_link=self.link == "auto", tol=self.tol, max_iter=self.max_iter
        )

    @property
    def _solution(self) -> BayesianSolution:
        return cast(BayesianSolution, self._fitted.solution)

    def predict_interval(self, rows: Any, cols: Any, level: float = 0.9) -> tuple[Array, Array]:
        """Bounds within which a new observation of each cell falls with probability ``level``.

        Cells are given as for ``predict_entries``. The width holds for gaps that are like the
        observed cells; if values are missing because they are extreme, no method can tell. A column
        with a single value gives no idea of its spread, so its bounds are infinite.
        """
        matrix, (i, j) = self._fitted, self._locate(rows, cols)
        multiple = self._solution.calibration.multiple(check_share("level", level))
        with threads(self.n_jobs) as pool:
            slots = matrix.slots(i, j)
            cells = self._solution.posterior.uncertain(*slots, self._solution.factors, pool)
        scaling = matrix.layout.scaling
        low, high = (scaling.restore(cells.bound(side), j) for side in (-multiple, multiple))
        unbounded = ~scaling.measured[j] & ~np.isnan(low)
        low[unbounded], high[unbounded] = -np.inf, np.inf
        return low, high

    def sample(self, X: Any, n_draws: int = 5, *, random_state: Any = None) -> Array:
        """Random completions of ``X`` for multiple imputation: ``(n_draws, n_rows, n_columns)``.

        Run an analysis on each and combine the results by Rubin's rules. The seed defaults to the
        estimator's.
        """
        n_draws = check_count("n_draws", n_draws, 1)
        axis, cells = self._new_rows(X)
        cells.check_table_fits(n_draws)
        rng = make_rng(self.random_state if random_state is None else random_state)
        model, draws = self._fold_in(axis, cells), np.empty((n_draws, *cells.shape))
        standardised = self._fitted.layout.with_rows(axis, cells)[1]
        with threads(self.n_jobs) as pool:
            for t, noise in enumerate(model._solution.deviations(standardised, n_draws, rng, pool)):
                draws[t] = model._fitted.table(cells, noise)
        return draws

    @property
    def row_noise_(self) -> Array:
        posterior = self._solution.posterior
        levels = np.append(posterior.rows.noise, posterior.average_noise)
        return np.asarray(levels[self._fitted.layout.rows.slots[:-1]])

    @property
    def expected_error_(self) -> Array:
        layout, variances = self._fitted.layout, self._solution.error_variances()
        errors = np.sqrt(np.append(variances, variances.mean()))[layout.columns.slots]
        return np.where(layout.scaling.measured, errors * layout.scaling.scales, np.nan)[:-1]
