"""The limits of weighted PCA on samples of unequal quality, as the data grow in both directions.

Sample ``i`` is ``sum_j theta_j u_j z_ij + noise``, with orthonormal ``u_j`` and scores of variance
1, real or complex. A share ``p_l`` of the samples has noise variance ``v_l`` in every feature, and
there are ``c`` samples per feature. Weighted PCA takes the eigenvectors of ``mean(w_i y_i y_i')``,
with weights scaled to a mean of 1. With ``s_l = w_l v_l``, everything follows from

    A(x) = 1 - c sum p s^2 / (x - s)^2
    B(x) = 1 - c theta^2 sum p w / (x - s)
    C(x) = 1 + c sum p s / (x - s)

and from ``alpha`` and ``beta``, the largest roots of ``A`` and ``B``.

References
----------
Hong, Balzano and Fessler (2018), Asymptotic performance of PCA for high-dimensional
heteroscedastic data. Hong, Yang, Fessler and Balzano (2023), Optimally weighted PCA for
high-dimensional heteroscedastic data.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from subspan._parameters import check_choice
from subspan._typing import Array

WEIGHTINGS = "uniform", "inverse_variance", "optimal"
_MOST_STEPS = 100


@dataclass(frozen=True)
class Recovery:
    """How well PCA finds one component: a number, or an array with an entry for each setting.

    Attributes
    ----------
    amplitude_squared
        The eigenvalue, which overestimates ``theta^2``.
    subspace
        The squared cosine between the component and its estimate, from 0 to 1.
    scores
        The same between the estimated scores and the true ones, both times the root weights.
    """

    amplitude_squared: Any
    subspace: Any
    scores: Any


def pca_recovery(
    c: Any, amplitude: Any, variances: Any, proportions: Any = None, weights: Any = None
) -> Recovery:
    """The limits of the eigenvalue, and of the recovery of a component and its scores.

    The eigenvalue tends to ``x C(x) / c`` at ``x = max(alpha, beta)``. If ``beta > alpha``, the
    subspace recovery tends to ``A(beta) / (beta B'(beta))`` and that of the scores to
    ``A(beta) / (c theta^2 C(beta) B'(beta))``. Otherwise both are given as 0, which the papers
    conjecture. Near that threshold a finite sample does better: see ``simulate_pca``.

    Parameters
    ----------
    c : float or array
        Samples per feature.
    amplitude : float or array
        ``theta``, the standard deviation of the signal along the component.
    variances : float or (..., n_sources) array
        The noise variance of each source. Sources lie along the last axis; the other axes, which
        broadcast with ``c`` and ``amplitude``, are settings.
    proportions : (..., n_sources) array, optional
        Each source's share of the samples. By default they are equal.
    weights : (..., n_sources) array or {"uniform", "inverse_variance", "optimal"}, optional
        A weight of 0 drops a source. By default, plain PCA.

    Examples
    --------
    >>> plain = pca_recovery(10, 1, [0.1, 3.25], [0.5, 0.5])
    >>> best = pca_recovery(10, 1, [0.1, 3.25], [0.5, 0.5], "optimal")
    >>> print(f"{plain.subspace:.3f} {best.subspace:.3f}")
    0.243 0.979
    >>> pca_recovery([1, 2, 4], 1, 1).subspace.round(3)
    array([0.   , 0.333, 0.6  ])
    """
    power = checked("amplitude", amplitude, or_zero=True)[..., None] ** 2
    noise = _Noise.of(c, variances, proportions, weights, amplitude)
    pulls = noise.c * power * noise.p * noise.w
    alpha, beta = noise.alpha(), _secular_root(pulls, noise.gaps, 1)
    found = beta > alpha
    at = np.maximum(alpha, beta)
    # With neither noise nor signal, any point will do: the results there are 0.
    safe = np.where(at > 0, at, 1)
    A, C = noise.A(safe), noise.C(safe)
    slope = np.where(found, _total(pulls / (safe + noise.gaps) ** 2), 1)
    subspace = A / ((safe + noise.top) * slope)
    scores = A / (noise.c * np.where(found, power, 1) * C * slope)
    return Recovery(
        _result((at + noise.top) * C / noise.c),
        *(_result(np.where(found, np.clip(share, 0, 1), 0)) for share in (subspace, scores)),
    )


def optimal_weights(amplitude: Any, variances: Any, proportions: Any = None) -> Array:
    """The weights ``1 / (v (theta^2 + v))`` that best recover a component, scaled to a mean of 1.

    For a strong component they are inverse variances, and for a weak one their squares.

    >>> optimal_weights(1, [1, 2])
    array([1.5, 0.5])
    """
    return _Noise.of(1, variances, proportions, "optimal", amplitude).w


def recovery_threshold(c: Any, variances: Any, proportions: Any = None, weights: Any = None) -> Any:
    """The amplitude at and below which nothing is recovered. See ``pca_recovery``.

    It solves ``B(alpha) = 0``. Under optimal weights it is ``(c sum p / v^2)^(-1/4)``.

    >>> float(recovery_threshold(16, 1))
    0.5
    """
    if isinstance(weights, str) and weights == "optimal":
        v, p, w = sources(variances, proportions, weights, 0)
        # These weights are 1 / v^2 over its mean, and they cope with a variance of 0.
        return _result((_total(p * (w * v) ** 2) / checked("c", c)[..., None]) ** 0.25)
    noise = _Noise.of(c, variances, proportions, weights)
    return _result(noise.amplitude(noise.alpha()))


def noise_edge(c: Any, variances: Any, proportions: Any = None, weights: Any = None) -> Any:
    """The largest eigenvalue that noise alone gives, ``alpha C(alpha) / c``.

    >>> float(noise_edge(4, 1))
    2.25
    """
    noise = _Noise.of(c, variances, proportions, weights)
    return _result(noise.eigenvalue(noise.alpha()))


def debiased_amplitude(
    eigenvalue: Any, c: Any, variances: Any, proportions: Any = None, weights: Any = None
) -> Any:
    """The amplitude whose eigenvalue tends to the one observed; 0 up to the ``noise_edge``.

    >>> print(f"{debiased_amplitude(2.2, 10, 1):.6f}")
    1.000000
    """
    target = checked("eigenvalue", eigenvalue, or_zero=True)[..., None]
    noise = _Noise.of(c, variances, proportions, weights)
    edge = noise.eigenvalue(noise.alpha())
    found = target > edge
    target = np.where(found, target, np.where(edge > 0, 2 * edge, 1))
    # x C(x) / c is convex, with slope A(x) / c, so Newton's method descends to the root.
    at = noise.c * target - noise.top
    for _ in range(_MOST_STEPS):
        step = np.maximum(noise.eigenvalue(at) - target, 0) * noise.c / noise.A(at)
        at = at - step
        if (step <= 1e-12 * at).all():
            break
    return _result(np.where(found, noise.amplitude(at), 0))


def score_variances(
    c: Any, amplitude: Any, variances: Any, proportions: Any = None, weights: Any = None
) -> Array:
    """The limit of each source's variance along the estimated component.

    A new sample would have ``theta^2 subspace + v``. One that took part has drawn the estimate
    toward itself, and its score is larger by ``x / (x - s)`` at ``x = max(alpha, beta)``.
    """
    power = checked("amplitude", amplitude, or_zero=True)[..., None] ** 2
    noise = _Noise.of(c, variances, proportions, weights, amplitude)
    beta = _secular_root(noise.c * power * noise.p * noise.w, noise.gaps, 1)
    at = np.maximum(noise.alpha(), beta)
    subspace = pca_recovery(c, amplitude, variances, proportions, weights).subspace[..., None]
    return np.asarray((power * subspace + variances) * _ratio(at + noise.top, at + noise.gaps) ** 2)


def checked(name: str, values: Any, *, or_zero: bool = False) -> Array:
    """The values as an array, if all are finite and positive."""
    kind = "zero or positive" if or_zero else "positive"
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be {kind} numbers, got {values!r}.") from None
    if (faulty := ~np.isfinite(array) | (array < 0 if or_zero else array <= 0)).any():
        raise ValueError(f"{name} must be finite and {kind}, got {array[faulty].flat[0]:g}.")
    return array


def sources(
    variances: Any, proportions: Any, weights: Any, amplitude: Any = None
) -> tuple[Array, Array, Array]:
    """Checked variances, proportions and weights of mean 1, with sources along the last axis."""
    v = np.atleast_1d(checked("variances", variances, or_zero=True))
    if not (count := v.shape[-1]):
        raise ValueError("variances must describe at least one source.")

    def per_source(name: str, values: Any) -> Array:
        array = np.atleast_1d(checked(name, values, or_zero=True))
        if array.shape[-1] != count:
            raise ValueError(
                f"Sources lie along the last axis, where variances has {count} entries and "
                f"{name} has {array.shape[-1]}."
            )
        return array

    p = np.full(count, 1 / count) if proportions is None else per_source("proportions", proportions)
    if (np.abs(_total(p) - 1) > 1e-6).any():
        raise ValueError("proportions must add up to 1.")
    if weights is None or isinstance(weights, str):
        w = _named_weights(weights or "uniform", v, p, amplitude)
    else:
        w = per_source("weights", weights)
    if not (mean := _total(p * w)).all():
        raise ValueError("weights must be positive for at least one source that has samples.")
    return v, p, w / mean


def _named_weights(name: str, v: Array, p: Array, amplitude: Any) -> Array:
    check_choice("weights", name, WEIGHTINGS[: 2 if amplitude is None else 3])
    if name == "uniform":
        return np.ones(v.shape[-1])
    # Relative to the cleanest source, so that one with no noise takes all the weight.
    least = np.where(p > 0, v, np.inf).min(axis=-1, keepdims=True)
    shifts: list[Any] = [0.0]
    if name == "optimal":
        shifts.append(checked("amplitude", amplitude, or_zero=True)[..., None] ** 2)
    w = np.ones(1)
    for shift in shifts:
        total = v + shift
        w = w * np.where(total > 0, (least + shift) / np.where(total > 0, total, 1), 1)
    return w


@dataclass(frozen=True)
class _Noise:
    """Weighted sources. A point ``x`` goes by its distance above ``top``, the largest ``s``."""

    c: Array
    p: Array
    w: Array
    s: Array
    top: Array
    gaps: Array

    @classmethod
    def of(
        cls, c: Any, variances: Any, proportions: Any, weights: Any, amplitude: Any = None
    ) -> Self:
        v, p, w = sources(variances, proportions, weights, amplitude)
        s = np.where(p > 0, w * v, 0)
        top = s.max(axis=-1, keepdims=True)
        return cls(checked("c", c)[..., None], p, w, s, top, top - s)

    def alpha(self) -> Array:
        return _secular_root(self.c * self.p * self.s**2, self.gaps, 2)

    def A(self, at: Array) -> Array:
        return np.asarray(1 - self.c * _total(self.p * _ratio(self.s, at + self.gaps) ** 2))

    def C(self, at: Array) -> Array:
        return np.asarray(1 + self.c * _total(self.p * _ratio(self.s, at + self.gaps)))

    def eigenvalue(self, at: Array) -> Array:
        return np.asarray((at + self.top) * self.C(at) / self.c)

    def amplitude(self, at: Array) -> Array:
        """The amplitude for which this point is ``beta``."""
        return np.sqrt(_ratio(np.ones(1), self.c * _total(_ratio(self.p * self.w, at + self.gaps))))


def _secular_root(terms: Array, gaps: Array, power: int) -> Array:
    """The largest ``t`` at which ``f(t) = sum terms / (t + gaps)^power`` is 1; 0 if ``f`` is 0.

    ``f^(-1/power)`` is concave and nearly straight, so Newton's method climbs to its root fast.
    """
    at: Array = np.maximum(terms ** (1 / power) - gaps, 0).max(axis=-1, keepdims=True)
    for _ in range(_MOST_STEPS):
        parts = _ratio(terms, (at + gaps) ** power)
        f = _total(parts)
        step = _ratio(f * (f ** (1 / power) - 1), _total(_ratio(parts, at + gaps)))
        at = at + np.maximum(step, 0)
        if (step <= 1e-13 * at).all():
            break
    return at


def _ratio(above: Array, below: Array) -> Array:
    """The quotient, or 0 where ``below`` is 0."""
    return np.asarray(above / np.where(below > 0, below, np.inf))


def _total(terms: Array) -> Array:
    return np.asarray(terms.sum(axis=-1, keepdims=True))


def _result(values: Array) -> Any:
    return values[..., 0][()]
