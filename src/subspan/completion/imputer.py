"""The default model."""

from functools import partial
from typing import Any, Literal, cast

import numpy as np

from subspan._parameters import check_choice, check_count, check_share, make_rng
from subspan._typing import Array
from subspan.completion.scalable import ScalableEstimator
from subspan.linalg.threads import threads
from subspan.scaling import Scale
from subspan.solvers.bayes.schedule import fit_posterior
from subspan.solvers.bayes.solution import BayesianSolution
from subspan.solvers.outcome import AnyProblem, Checkpoints, Outcome, Problem
from subspan.solvers.temporal.rows import Timing
from subspan.solvers.temporal.schedule import fit_in_time
from subspan.solvers.temporal.solution import Timeline

_SKETCH = 50  # Where time fills the gaps, the factors are averaged to this multiple of tol.


class LowRankImputer(ScalableEstimator):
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
    time : {"auto", "ignore"}
        Whether to use the rows' times, if they have any and held-out gaps show that it pays. Gaps
        are then filled by a sparse vector autoregression with daily and weekly cycles, and the
        factors answer for the observed cells and for rows with no time.
    scale : {"auto", "shared", "columns"}
        Whether all values share one mean and standard deviation, or each column has its own.
    tol : float
        Stop when one more draw would cut the expected error by less than this share. Beyond 10
        million cells, it is raised in proportion to the square root of their number.
    max_iter : int
        The most sweeps.
    random_state : int, Generator or RandomState, optional
    n_jobs : int
        Threads; -1 is every core. The answer does not depend on it.

    Attributes
    ----------
    has_time_ : bool
        Whether the times are used.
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
        time: Literal["auto", "ignore"] = "auto",
        scale: Scale = "auto",
        tol: float = 2e-5,
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.link = link
        self.time = time
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _solve(
        self, problem: AnyProblem, checkpoints: Checkpoints | None = None, slack: float = 1
    ) -> Outcome:
        check_choice("link", self.link, ("auto", "identity"))
        check_choice("time", self.time, ("auto", "ignore"))
        return fit_posterior(
            problem,
            learn_link=self.link == "auto",
            tol=slack * self.tol,
            max_iter=self.max_iter,
            checkpoints=checkpoints,
        )

    def _solve_in_time(self, problem: Problem, timing: Timing) -> tuple[Outcome, Timeline] | None:
        if self.time != "auto":
            return None
        sketch = partial(self._solve, slack=_SKETCH)
        return fit_in_time(problem, timing, sketch, learn_link=self.link == "auto")

    @property
    def has_time_(self) -> bool:
        return self._fitted.timeline is not None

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
        slots, bounds, rest = matrix.slots(i, j), np.empty((2, i.size)), np.ones(i.size, bool)
        if (timeline := matrix.timeline) is not None:
            found, at = timeline.find(i, slots[1])
            width = timeline.model.calibration.multiple(level)
            bounds[:, found] = timeline.bounds(-width, at), timeline.bounds(width, at)
            rest[found] = False
        with threads(self.n_jobs) as pool:
            others = slots[0][rest], slots[1][rest]
            cells = self._solution.posterior.uncertain(*others, self._solution.factors, pool)
        bounds[:, rest] = cells.bound(-multiple), cells.bound(multiple)
        scaling = matrix.layout.scaling
        low, high = scaling.restore(bounds, j)
        unbounded = ~scaling.measured[j] & ~np.isnan(low)
        low[unbounded], high[unbounded] = -np.inf, np.inf
        return low, high

    def sample(self, X: Any, n_draws: int = 5, *, random_state: Any = None) -> Array:
        """Random completions of ``X`` for multiple imputation: ``(n_draws, n_rows, n_columns)``.

        Run an analysis on each and combine the results by Rubin's rules. The seed defaults to the
        estimator's.
        """
        n_draws = check_count("n_draws", n_draws, 1)
        axis, cells, times = self._new_rows(X)
        cells.check_table_fits(n_draws)
        rng = make_rng(self.random_state if random_state is None else random_state)
        model, draws = self._fold_in(axis, cells, times), np.empty((n_draws, *cells.shape))
        standardised = self._fitted.layout.with_rows(axis, cells)[1]
        with threads(self.n_jobs) as pool:
            timeline = model._fitted.timeline
            in_time = [None] * n_draws if timeline is None else timeline.draws(n_draws, rng, pool)
            for t, noise in enumerate(model._solution.deviations(standardised, n_draws, rng, pool)):
                draws[t] = model._fitted.table(cells, noise, in_time[t])
        return draws

    @property
    def row_noise_(self) -> Array:
        posterior = self._solution.posterior
        levels = np.append(posterior.rows.noise, posterior.average_noise)
        return np.asarray(levels[self._fitted.layout.rows.slots[:-1]])

    @property
    def expected_error_(self) -> Array:
        layout, variances = self._fitted.layout, self._solution.error_variances()
        if (timeline := self._fitted.timeline) is not None:
            in_time = timeline.error_variances()
            variances = np.where(np.isnan(in_time), variances, in_time)
        errors = np.sqrt(np.append(variances, variances.mean()))[layout.columns.slots]
        return np.where(layout.scaling.measured, errors * layout.scaling.scales, np.nan)[:-1]
