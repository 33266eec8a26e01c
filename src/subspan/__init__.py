"""Low-rank estimation from messy data.

Names load on first use, so that the command line can print its help without the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subspan import datasets, io, metrics, model_selection
    from subspan._base import CompletionEstimator, EmptyColumnWarning
    from subspan.cluster import ActiveSubspaceClustering, SubspaceClustering
    from subspan.completion import ALS, LowRankImputer, complete, load
    from subspan.monotone import (
        MonotoneCompletion,
        SingleIndexRegressor,
        effective_rank,
        lipschitz_isotonic,
    )
    from subspan.observations import Observations

__all__ = [
    "ALS",
    "ActiveSubspaceClustering",
    "CompletionEstimator",
    "EmptyColumnWarning",
    "LowRankImputer",
    "MonotoneCompletion",
    "Observations",
    "SingleIndexRegressor",
    "SubspaceClustering",
    "complete",
    "datasets",
    "effective_rank",
    "io",
    "lipschitz_isotonic",
    "load",
    "metrics",
    "model_selection",
]
__version__ = "0.1.0"

_HOMES = {
    "ALS": "completion",
    "ActiveSubspaceClustering": "cluster",
    "CompletionEstimator": "_base",
    "EmptyColumnWarning": "_base",
    "LowRankImputer": "completion",
    "MonotoneCompletion": "monotone",
    "Observations": "observations",
    "SingleIndexRegressor": "monotone",
    "SubspaceClustering": "cluster",
    "complete": "completion",
    "effective_rank": "monotone",
    "lipschitz_isotonic": "monotone",
    "load": "completion",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"subspan.{_HOMES[name]}"), name)
        return globals()[name]
    if name in __all__:
        return import_module(f"subspan.{name}")
    raise AttributeError(f"module 'subspan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
