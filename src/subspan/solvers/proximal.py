"""Proximal gradient descent on a squared loss plus a penalty, for dense or factored unknowns."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, repeat
from typing import Any, TypeVar

import numpy as np

from subspan._typing import Array
from subspan.linalg.factored import Factored, dense, norm
from subspan.losses import EntrySampling, SquaredLoss
from subspan.penalties import Penalty, Spectral
from subspan.solvers.iteration import Result, Step, Stop

__all__ = ["Result", "Step", "Stop", "duality_gap", "proximal_gradient", "proximal_steps"]

Unknown = TypeVar("Unknown", Array, Factored)

_LONGEST_STEP = 1e8  # In safe steps.
_ROUGH = 1e-2  # The relative error of a norm that only says whether to find it exactly.


def proximal_gradient(
    loss: SquaredLoss, penalty: Penalty, start: Unknown, stop: Stop, **options: Any
) -> Result[Unknown]:
    """Minimise ``loss + penalty``. The solution is of the same kind as ``start``.

    If the penalty is a norm, ``stop.tol`` bounds the duality gap as a share of the objective.
    Otherwise it bounds the last step as a share of the solution, which is then a stationary point.
    The ``options`` are those of ``proximal_steps``.

    >>> from subspan.losses import Design
    >>> from subspan.penalties import L1
    >>> loss = SquaredLoss(Design(np.eye(3)), np.array([3, 0.5, -2]))
    >>> proximal_gradient(loss, L1(1), np.zeros(3), Stop(1e-9, 100)).solution
    array([ 2.,  0., -1.])
    """
    gap = stop.tol if penalty.is_norm else None
    return stop.run(proximal_steps(loss, penalty, start, gap=gap, **options))


def proximal_steps(
    loss: SquaredLoss,
    penalty: Penalty,
    start: Unknown,
    *,
    accelerate: bool = True,
    step: float | None = None,
    growth: float = 1.0,
    continuation: Iterable[float] = (),
    gap: float | None = None,
) -> Iterator[Step[Unknown]]:
    """The iterates of ``x <- prox(w - step * gradient(w))``, without end.

    Parameters
    ----------
    accelerate : bool
        Whether ``w`` runs ahead of ``x`` as in FISTA (Beck and Teboulle, 2009). The momentum
        restarts when the objective rises. Without it the objective never rises.
    step : float, optional
        The first step; by default the safe one, ``1 / loss.lipschitz``. A longer one is cut back
        whenever the loss curves more than it allows.
    growth : float
        Each step first tries this multiple of the last: 1.25, say, for a line search.
    continuation : iterable of float
        Multiples of the penalty for the first iterations, which never count as converged.
    gap : float, optional
        The relative duality gap that is sought; the residuals are then such gaps. Otherwise they
        are ``|x - w| / |x|``.
    """
    safe = 1 / (loss.lipschitz or 1)
    step = safe if step is None else step
    certificate = None if gap is None else Certificate(loss, penalty, gap)
    point: Any = start
    residuals = loss.residuals(point)
    if is_dense := isinstance(loss.descent(residuals), np.ndarray):
        point = dense(point)
    ahead, ahead_residuals, momentum, objective = point, residuals, 1.0, np.inf

    for multiple in chain(continuation, repeat(1.0)):
        while True:
            found, cost = penalty.prox(
                loss.descended(ahead, ahead_residuals, step), step * multiple
            )
            new: Any = dense(found) if is_dense else found
            new_residuals = loss.residuals(new)
            moved = norm(new - ahead) if step > safe or certificate is None else 0.0
            curvature = 2 * loss.value(new_residuals - ahead_residuals) if step > safe else 0.0
            if step * curvature <= (1 + 1e-5) * moved**2:
                break
            step = max(safe, min(step / 1.5, moved**2 / curvature))

        before, objective = objective, loss.value(new_residuals) + cost
        if multiple != 1:
            residual = np.inf
        elif certificate is None:
            residual = moved / (norm(new) or moved or 1)
        else:
            residual = certificate.gap(objective, new_residuals)
        solution: Any = new if isinstance(start, np.ndarray) else found
        yield Step(solution, objective, residual)

        last = 1.0 if objective > before or not accelerate else momentum
        momentum = (1 + (1 + 4 * last**2) ** 0.5) / 2
        ahead, ahead_residuals = new, new_residuals
        if lead := (last - 1) / momentum:
            ahead = _beyond(new, point, lead)
            ahead_residuals = _beyond(new_residuals, residuals, lead)
        point, residuals = new, new_residuals
        step = min(step * growth, max(step, _LONGEST_STEP * safe))


def _beyond(new: Any, old: Any, lead: float) -> Any:
    """``new + lead * (new - old)``, with one new array."""
    if isinstance(new, Factored):
        return new * (1 + lead) + old * -lead
    ahead = new - old
    ahead *= lead
    ahead += new
    return ahead


def lower_bound(loss: SquaredLoss, penalty: Penalty, residuals: Array) -> float:
    """No objective is below this. It scales any residuals to a feasible point of the dual."""
    size = penalty.dual_norm(loss.descent(residuals))
    return loss.dual_value(residuals, 1 / size if size else np.inf)


def duality_gap(loss: SquaredLoss, penalty: Penalty, point: Array | Factored) -> float:
    """A bound on how far the objective at ``point`` is above the least, for a norm penalty."""
    residuals = loss.residuals(point)
    objective = loss.value(residuals) + penalty.value(point)
    return max(objective - lower_bound(loss, penalty, residuals), 0.0)


class Certificate:
    """Relative duality gaps along a run, each against the best lower bound so far.

    A new bound can cost more than a step, so one is sought only when the objective has all but
    settled, and then at intervals that grow with the run. With a ``tol`` of 0, none ever is.
    """

    def __init__(self, loss: SquaredLoss, penalty: Penalty, tol: float) -> None:
        self._loss, self._penalty, self._tol = loss, penalty, tol
        self._bound, self._objective, self._due, self._steps = 0.0, np.inf, 0, count(1)

    def gap(self, objective: float, residuals: Array) -> float:
        done, fall, self._objective = next(self._steps), self._objective - objective, objective
        settled = fall <= self._tol * objective or done >= self._due + 50
        if self._tol > 0 and done >= self._due and settled:
            if not self._bound or self._may_close(objective, residuals):
                self._bound = max(self._bound, lower_bound(self._loss, self._penalty, residuals))
            self._due = done + 2 + done // 8
        return max(1 - self._bound / objective, 0.0) if objective else 0.0

    def _may_close(self, objective: float, residuals: Array) -> bool:
        """A rough norm of sparse residuals is too low, so its bound can only be too good."""
        loss, penalty = self._loss, self._penalty
        is_sparse = isinstance(loss.map, EntrySampling) and not loss.map.is_dense
        if not (is_sparse and isinstance(penalty, Spectral)):
            return True
        size = penalty.dual_norm(loss.descent(residuals), _ROUGH)
        best = loss.dual_value(residuals, 1 / size if size else np.inf)
        return best >= (1 - self._tol) * objective
