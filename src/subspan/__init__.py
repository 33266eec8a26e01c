"""Low-rank estimation from messy data.

Names load on first use, so that the command line can print its help without the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subspan import datasets, io, metrics, model_selection
    from subspan._base import CompletionEstimator, EmptyColumnWarning
    from subspan.completion import (
        ALS,
        APGL,
        FPCA,
        SVT,
        GaussNewtonCompletion,
        IteratedSVD,
        LMaFit,
        LowRankImputer,
        NuclearNormCompletion,
        OptSpace,
        SoftImpute,
        VariationalCompletion,
        complete,
        load,
    )
    from subspan.monotone import (
        MonotoneCompletion,
        SingleIndexRegressor,
        effective_rank,
        lipschitz_isotonic,
    )
    from subspan.observations import Observations

__all__ = [
    "ALS",
    "APGL",
    "FPCA",
    "SVT",
    "CompletionEstimator",
    "EmptyColumnWarning",
    "GaussNewtonCompletion",
    "IteratedSVD",
    "LMaFit",
    "LowRankImputer",
    "MonotoneCompletion",
    "NuclearNormCompletion",
    "Observations",
    "OptSpace",
    "SingleIndexRegressor",
    "SoftImpute",
    "VariationalCompletion",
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
    "APGL": "completion",
    "CompletionEstimator": "_base",
    "EmptyColumnWarning": "_base",
    "FPCA": "completion",
    "GaussNewtonCompletion": "completion",
    "IteratedSVD": "completion",
    "LMaFit": "completion",
    "LowRankImputer": "completion",
    "MonotoneCompletion": "monotone",
    "NuclearNormCompletion": "completion",
    "Observations": "observations",
    "OptSpace": "completion",
    "SVT": "completion",
    "SingleIndexRegressor": "monotone",
    "SoftImpute": "completion",
    "VariationalCompletion": "completion",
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
