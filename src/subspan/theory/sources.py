"""Whether to keep a noisy source, and how to weight it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subspan._parameters import check_count, check_positive
from subspan._typing import Array
from subspan.theory.pca import pca_recovery, recovery_threshold, sources
from subspan.theory.simulation import check_sizes, simulate_pca, simulated_cells

MOST_SOURCES = 1000
_STRATEGIES = "plain", "inverse_variance", "drop", "optimal"
_NOTICEABLE = 0.01  # A smaller change in recovery is not worth acting on.
_QUICK_CELLS, _QUICK_DRAWS = 600_000, 20


@dataclass(frozen=True, eq=False, repr=False)
class SourceAdvice:
    """What each way of using the sources would recover of one component. Print it.

    Recovery is the squared cosine between the component and its estimate, from 0 to 1.

    Attributes
    ----------
    sources : DataFrame
        For each source: ``n_samples``, ``noise_variance``, its optimal ``weight`` beside 1 for the
        best source, and the limit of recovery without it, under plain PCA (``plain_without``) and
        under optimal weights (``optimal_without``).
    recovery : DataFrame
        For ``plain`` PCA, ``inverse_variance`` weights, plain PCA after the ``drop`` and
        ``optimal`` weights: the ``limit``, and if there were draws their mean, ``simulated``, with
        their 5% and 95% points, ``low`` and ``high``.
    dropped : list
        What the ``drop`` leaves out: the noisiest source, and as many more as serve plain PCA best.
    amplitude : float
    recommendation : str
    """

    sources: pd.DataFrame
    recovery: pd.DataFrame
    dropped: list[Any]
    amplitude: float
    recommendation: str

    def __repr__(self) -> str:
        tables = self.sources, self.recovery
        texts = [table.to_string(float_format="{:.3g}".format) for table in tables]
        return "\n\n".join([*texts, self.recommendation])


def advise_sources(
    n_samples: Any,
    n_features: int,
    amplitude: float,
    variances: Any,
    *,
    names: Any = None,
    n_draws: int | None = None,
    dtype: Any = float,
    random_state: Any = 0,
) -> SourceAdvice:
    """Compare plain PCA, weighting and dropping data, for sources of known size and noise.

    To get the same from data, see ``HeteroscedasticPCA.advise``.

    Parameters
    ----------
    n_samples, variances : (n_sources,) arrays
        The number of samples from each source, and their noise variance in each feature.
    n_features : int
    amplitude : float
        The standard deviation of the signal along the weakest component that matters.
    names : sequence, optional
    n_draws : int, optional
        Data sets to simulate at this very size, for the limit is too low near the threshold. By
        default 20 if that takes only seconds, and otherwise none.
    dtype : {float, complex}

    Examples
    --------
    >>> advice = advise_sources([500, 500], 100, 1, [0.1, 3.25], names=["lab", "field"], n_draws=0)
    >>> advice.recovery["limit"].round(3).to_dict()
    {'plain': 0.243, 'inverse_variance': 0.977, 'drop': 0.978, 'optimal': 0.979}
    >>> advice.dropped
    ['field']
    """
    counts, d = check_sizes(n_samples, n_features)
    theta = check_positive("amplitude", amplitude, or_zero=True)
    c, p = counts.sum() / d, counts / counts.sum()
    v, _, inverse = sources(variances, p, "inverse_variance")
    labels = pd.Index(range(counts.size) if names is None else list(names), name="source")
    if v.shape != labels.shape or not counts.all():
        raise ValueError("Each source needs one name, one variance and at least one sample.")
    if counts.size > MOST_SOURCES:
        raise ValueError(f"Advice takes at most {MOST_SOURCES:,} sources, got {counts.size:,}.")
    if n_draws is None:
        n_draws = _QUICK_DRAWS * (simulated_cells(counts, d) <= _QUICK_CELLS)

    optimal, kept = sources(v, p, "optimal", theta)[2], _best_to_keep(c, theta, v, p)
    weights = np.array([np.ones(v.size), inverse, kept, optimal])
    recovery = pd.DataFrame({"limit": pca_recovery(c, theta, v, p, weights).subspace}, _STRATEGIES)
    if check_count("n_draws", n_draws, 0):
        draws = simulate_pca(
            counts, d, theta, v, weights, n_draws=n_draws, dtype=dtype, random_state=random_state
        ).subspace
        recovery["simulated"] = draws.mean(axis=0)
        recovery["low"], recovery["high"] = np.quantile(draws, [0.05, 0.95], axis=0)
    table = {"n_samples": counts, "noise_variance": v, "weight": optimal / optimal.max()}
    for name, weighting in ("plain_without", "uniform"), ("optimal_without", "optimal"):
        table[name] = _without_each(counts, d, theta, v, weighting)
    frame, dropped = pd.DataFrame(table, labels), labels[~kept].tolist()
    threshold = float(recovery_threshold(c, v, p, "optimal"))
    words = _recommend(frame, recovery, dropped, theta, threshold)
    return SourceAdvice(frame, recovery, dropped, theta, words)


def _best_to_keep(c: float, theta: float, v: Array, p: Array) -> Array:
    """The cleanest sources, short of all, on which plain PCA does best."""
    ranks = np.argsort(np.argsort(v, kind="stable"))
    choices = ranks < np.arange(max(v.size - 1, 1), 0, -1)[:, None]
    return np.asarray(choices[pca_recovery(c, theta, v, p, choices).subspace.argmax()])


def _without_each(counts: Array, d: int, theta: float, v: Array, weighting: str) -> Array:
    if counts.size == 1:
        return np.zeros(1)
    rest = counts * (1 - np.eye(counts.size))
    n = rest.sum(axis=1)
    return np.asarray(pca_recovery(n / d, theta, v, rest / n[:, None], weighting).subspace)


def _recommend(
    table: pd.DataFrame, recovery: pd.DataFrame, dropped: list[Any], theta: float, threshold: float
) -> str:
    plain, _, drop, optimal = recovery.get("simulated", recovery["limit"])
    if theta == 0:
        return "No component stands out from the noise, so no weighting or choice of sources helps."
    if theta <= threshold:
        return (
            "No weighting recovers a component this weak. That would take over "
            f"{(threshold / theta) ** 4:.3g} times as many samples, or cleaner ones."
        )
    if optimal - plain < _NOTICEABLE:
        return (
            f"Keep all the data. Plain PCA recovers {plain:.2f}, and weights add next to nothing."
        )
    words = f"Weight the sources: that recovers {optimal:.2f}, against {plain:.2f} for plain PCA."
    if drop - plain >= _NOTICEABLE:
        words += f" If you cannot, drop {_listed(dropped)}, which gives {drop:.2f}."
    else:
        words += " If you cannot, still keep them all."
    worst = int(table["noise_variance"].argmax())
    noisiest = table.index[worst]
    loss = recovery["limit"].iloc[-1] - table["optimal_without"].iloc[worst]
    worth = f"{loss:.2f}" if loss >= _NOTICEABLE else f"less than {_NOTICEABLE}"
    return f"{words} Once weighted, the noisiest source, {_listed([noisiest])}, adds {worth}."


def _listed(names: list[Any], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in names[:most]) + more
