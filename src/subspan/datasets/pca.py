"""Planted samples from sources of unequal quality."""

from typing import Any

import numpy as np

from subspan._parameters import make_rng
from subspan._typing import Array


def make_sources(
    n_samples: Any,
    n_features: int,
    amplitudes: Any,
    variances: Any,
    *,
    observed: float = 1.0,
    dtype: Any = float,
    random_state: Any = None,
) -> tuple[Array, Array, Array]:
    """Samples in random order, the source of each, and the true components in rows.

    Source ``l`` gives ``n_samples[l]`` samples with noise variance ``variances[l]``. The signal has
    standard deviation ``amplitudes[j]`` along component ``j``. Each cell is kept with probability
    ``observed``, and ``dtype`` is ``float`` or ``complex``.
    """
    rng, amplitudes = make_rng(random_state), np.atleast_1d(amplitudes)

    def gaussian(*shape: int) -> Array:
        if np.dtype(dtype).kind == "c":
            return rng.normal(0, 0.5**0.5, (*shape, 2)).view(np.complex128)[..., 0]
        return rng.standard_normal(shape)

    groups = rng.permutation(np.repeat(np.arange(np.size(n_samples)), n_samples))
    components = np.linalg.qr(gaussian(n_features, amplitudes.size))[0].T
    X = gaussian(groups.size, n_features)
    X *= np.sqrt(np.atleast_1d(variances))[groups, None]
    X += (gaussian(groups.size, amplitudes.size) * amplitudes) @ components
    if observed < 1:
        X[rng.random(X.shape) >= observed] = np.nan
    return X, groups, components
