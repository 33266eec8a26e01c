"""Regression on one linear index through an unknown monotone link."""

from collections.abc import Callable
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from subspan._convergence import warn_unconverged
from subspan._parameters import check_count, check_positive, make_rng
from subspan._typing import Array
from subspan.linalg.threads import threads
from subspan.solvers.isotron import Function, Isotron, cross_validate
from subspan.solvers.structures import FewGroups, LowRank, Structure

_SLOPES = 2.0 ** np.arange(8)  # In standard deviations of y per standard deviation of the index.


class SingleIndexRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Regression where the response is an unknown increasing function of a linear one.

    The model is ``E[y | x] = g(x . w + b)``. From ``w = 0``, the Lipschitz Isotron (Kakade, Kalai,
    Kanade and Shamir, 2011) repeats ::

        g = lipschitz_isotonic(X w, y)
        w = project(w + step X'(y - g(X w)) / n)

    where ``project`` keeps the weights sparse, group-sparse or of low rank, if that is asked for
    (Ganti, Rao, Balzano, Willett and Nowak, 2017). The Lipschitz constant and the number of steps
    are chosen by five-fold cross-validation.

    Parameters
    ----------
    link : callable, optional
        A known increasing ``g`` that takes arrays, such as ``scipy.special.expit``. This gives the
        GLM-tron.
    lipschitz : float, optional
        The largest slope of a learnt ``g``, in units of ``y`` per standard deviation of the index.
    n_nonzero : int, optional
        The most weights, or groups of them, that are not zero.
    groups : (n_features,) array, optional
        The label of each feature's group, for ``n_nonzero``.
    coef_rank : int, optional
        The largest rank of the weights, read row by row as a matrix of ``coef_shape``.
    coef_shape : (int, int), optional
    tol : float
        Stop when no step lowers the training loss by this share.
    max_iter : int
        The most steps.
    random_state : int, Generator or RandomState, optional
        Seeds the folds.

    Attributes
    ----------
    coef_ : (n_features,) array
    intercept_ : float
        With a learnt link only the direction of the weights has meaning, so the index
        ``X @ coef_ + intercept_`` is given mean 0 and variance 1 on the training data.
    link_ : callable
        Takes the index to the prediction.
    lipschitz_ : float or None
        The bound on the slope of a learnt link.
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    Departures from the papers: features are standardised, except under ``coef_rank``, where that
    would change the rank. The gradient is whitened, at the cost of an SVD of ``X`` for each fold.
    The step is one over the link's mean slope, halved until the training loss falls. After a
    projection, the weights that it kept are refitted by least squares. A learnt link carries on in
    a straight line for a while past the training indices, and is constant after that.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((500, 4))
    >>> y = np.tanh(X @ [2, -1, 0, 0])
    >>> model = SingleIndexRegressor(n_nonzero=2, random_state=0).fit(X, y)
    >>> (model.coef_ / model.coef_[0]).round(2)
    array([ 1. , -0.5,  0. ,  0. ])
    """

    def __init__(
        self,
        *,
        link: Callable[[Array], Array] | None = None,
        lipschitz: float | None = None,
        n_nonzero: int | None = None,
        groups: Any = None,
        coef_rank: int | None = None,
        coef_shape: tuple[int, int] | None = None,
        tol: float = 1e-5,
        max_iter: int = 500,
        random_state: Any = None,
    ) -> None:
        self.link = link
        self.lipschitz = lipschitz
        self.n_nonzero = n_nonzero
        self.groups = groups
        self.coef_rank = coef_rank
        self.coef_shape = coef_shape
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights and the link from a dense ``X`` with no gaps."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        y = y.astype(np.float64)
        tol, max_iter = check_positive("tol", self.tol), check_count("max_iter", self.max_iter, 1)
        structure = self._structure(X.shape[1])
        centres = X[0] + (X - X[0]).mean(axis=0)  # Exact for a constant feature.
        X = X - centres
        scales = X.std(axis=0) if self.coef_rank is None else np.full(X.shape[1], X.std())
        scales[scales == 0] = 1
        X /= scales

        links, rng = self._links(y), make_rng(self.random_state)
        with threads(1):  # The factorisations are mostly too small to share out.
            link, length = cross_validate(
                X, y, links, structure, tol=tol, max_iter=max_iter, rng=rng
            )
            run = Isotron(X, y, structure, tol).run(link)
            *_, (steps, model) = enumerate(islice(run, length + 1))
            self.converged_ = length < max_iter or next(run, None) is None
        self.n_iter_ = max(steps, 1)  # A first step is tried even if none is kept.
        if not self.converged_:
            warn_unconverged(self, max_iter, stacklevel=2)
        self.coef_ = model.weights / scales
        self.intercept_ = float(model.intercept - centres @ self.coef_)
        self.link_, self.lipschitz_ = model.link, None if callable(link) else link
        return self

    def predict(self, X: Any) -> Array:
        """``link_(X @ coef_ + intercept_)``."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray(self.link_(X @ self.coef_ + self.intercept_))

    def _links(self, y: Array) -> list[Function | float]:
        if self.link is None:
            if self.lipschitz is None:
                return list(_SLOPES * y.std())
            return [check_positive("lipschitz", self.lipschitz)]
        if self.lipschitz is not None:
            raise ValueError("lipschitz bounds a learnt link; leave it out when link is given.")
        if not callable(self.link):
            raise ValueError(f"link must be a function or None, got {self.link!r}.")
        with np.errstate(all="ignore"):
            probe = np.asarray(self.link(np.array([-1.0, 0, 1])))
        if probe.shape != (3,) or not (np.diff(probe) >= 0).all():
            raise ValueError(f"link must increase, entry by entry; it takes [-1, 0, 1] to {probe}.")
        return [self.link]

    def _structure(self, size: int) -> Structure | None:
        if self.groups is not None and self.n_nonzero is None:
            raise ValueError("groups needs n_nonzero, the number of groups to keep.")
        if (self.coef_rank is None) != (self.coef_shape is None):
            raise ValueError("Weights of low rank need both coef_rank and coef_shape.")
        if self.coef_shape is not None:
            if self.n_nonzero is not None:
                raise ValueError("Give n_nonzero or coef_rank, not both.")
            if np.shape(self.coef_shape) != (2,) or np.prod(self.coef_shape) != size:
                raise ValueError(
                    f"coef_shape={self.coef_shape} is not a matrix of {size} features."
                )
            height, width = (check_count("coef_shape", side, 1) for side in self.coef_shape)
            rank = check_count("coef_rank", self.coef_rank, 1)
            return LowRank((height, width), min(rank, height, width))
        if self.n_nonzero is None:
            return None
        labels = np.arange(size) if self.groups is None else np.asarray(self.groups)
        if labels.shape != (size,):
            raise ValueError(f"groups must have a label for each of the {size} features.")
        count = check_count("n_nonzero", self.n_nonzero, 1)
        return FewGroups(np.unique(labels, return_inverse=True)[1], count)
