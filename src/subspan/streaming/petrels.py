"""Subspace tracking by recursive least squares."""

from typing import Any

from subspan.streaming.tracker import SubspaceTracker


class PETRELS(SubspaceTracker):
    """Fill and score a stream of rows with gaps. It is usually the more accurate tracker.

    This is PETRELS of Chi, Eldar and Calderbank (2013). For each row ``y``, it fits ``w`` to the
    readings, and then each sensor ``i`` that has one takes a step of recursive least squares ::

        R_i = forgetting R_i + w w'
        u_i += (y_i - u_i . w) R_i^-1 w

    With ``m`` sensors and rank ``k``, a row costs about ``2 m k^2`` multiply-adds, and the state
    holds ``m k^2 / 2`` numbers.

    Parameters
    ----------
    n_components : int, optional
        The rank. By default it starts at 10 and grows, up to 40, while every component is in use.
    forgetting : float, optional
        The share of its past that a sensor keeps at each reading, so that it remembers about
        ``1 / (1 - forgetting)`` readings, though at least 10 and twice the rank. 1 forgets nothing.
        By default the memory grows to 30 times the rank, or 300 if that is more, and starts again
        when the subspace jumps.
    robust : bool
        Resist frequent outliers, by reweighting each row's readings. It takes about twice as long.
    as_published : bool
        Run the paper's method alone: no mean, units, prior or screening, and a ``forgetting`` of
        0.98 by default, which every sensor pays at every row that has readings.
    random_state : int, Generator or RandomState, optional
        Seeds the directions in which new components start.

    Notes
    -----
    So that ``R_i^-1`` stays finite, forgetting pauses while it is large, and a sensor keeps at
    least 1e-4 of ``R_i`` through an outage. Unless ``as_published``, the uncertainty of ``w``
    shrinks ``u_i`` a little, as it would in EM.

    See Also
    --------
    subspan.streaming.SubspaceTracker : The model around the update, and the fitted attributes.

    Examples
    --------
    >>> import numpy as np
    >>> from subspan.datasets import make_low_rank
    >>> X, truth = make_low_rank(1000, 40, rank=3, noise=0.01, observed=0.7, random_state=0)
    >>> tracker = PETRELS(random_state=0).partial_fit(X[:900])
    >>> filled, scores = tracker.track(X[900:])
    >>> tracker.rank_, bool(np.abs(filled - truth[900:]).mean() < 0.01)
    (3, True)
    """

    _is_recursive = True
    _published_forgetting = 0.98

    def __init__(
        self,
        n_components: int | None = None,
        *,
        forgetting: float | None = None,
        robust: bool = False,
        as_published: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.forgetting = forgetting
        self.robust = robust
        self.as_published = as_published
        self.random_state = random_state
