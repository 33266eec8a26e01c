"""Low-rank estimation from messy data.

Names load on first use, so that the command line can print its help without the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subspan import datasets, distributed, io, metrics, model_selection, plot, theory
    from subspan._base import CompletionEstimator, EmptyColumnWarning
    from subspan.calibration import BlindCalibration, CalibrationWarning
    from subspan.cluster import ActiveSubspaceClustering, SubspaceClustering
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
    from subspan.decomposition import HeteroscedasticPCA, WeightedPCA
    from subspan.monotone import (
        MonotoneCompletion,
        SingleIndexRegressor,
        effective_rank,
        lipschitz_isotonic,
    )
    from subspan.observations import Observations
    from subspan.regression import (
        BestSubset,
        JamesStein,
        Lasso,
        LeastSquares,
        MultiTaskRegression,
        ReducedRankRegression,
        Ridge,
        TraceRegression,
    )
    from subspan.robust import RobustPCA, find_anomalies
    from subspan.streaming import GROUSE, PETRELS

__all__ = [
    "ALS",
    "APGL",
    "FPCA",
    "GROUSE",
    "PETRELS",
    "SVT",
    "ActiveSubspaceClustering",
    "BestSubset",
    "BlindCalibration",
    "CalibrationWarning",
    "CompletionEstimator",
    "EmptyColumnWarning",
    "GaussNewtonCompletion",
    "HeteroscedasticPCA",
    "IteratedSVD",
    "JamesStein",
    "LMaFit",
    "Lasso",
    "LeastSquares",
    "LowRankImputer",
    "MonotoneCompletion",
    "MultiTaskRegression",
    "NuclearNormCompletion",
    "Observations",
    "OptSpace",
    "ReducedRankRegression",
    "Ridge",
    "RobustPCA",
    "SingleIndexRegressor",
    "SoftImpute",
    "SubspaceClustering",
    "TraceRegression",
    "VariationalCompletion",
    "WeightedPCA",
    "complete",
    "datasets",
    "distributed",
    "effective_rank",
    "find_anomalies",
    "io",
    "lipschitz_isotonic",
    "load",
    "metrics",
    "model_selection",
    "plot",
    "theory",
]
__version__ = "0.3.0"

_HOMES = {
    "ALS": "completion",
    "APGL": "completion",
    "ActiveSubspaceClustering": "cluster",
    "BestSubset": "regression",
    "BlindCalibration": "calibration",
    "CalibrationWarning": "calibration",
    "CompletionEstimator": "_base",
    "EmptyColumnWarning": "_base",
    "FPCA": "completion",
    "GROUSE": "streaming",
    "GaussNewtonCompletion": "completion",
    "HeteroscedasticPCA": "decomposition",
    "IteratedSVD": "completion",
    "JamesStein": "regression",
    "LMaFit": "completion",
    "Lasso": "regression",
    "LeastSquares": "regression",
    "LowRankImputer": "completion",
    "MonotoneCompletion": "monotone",
    "MultiTaskRegression": "regression",
    "NuclearNormCompletion": "completion",
    "Observations": "observations",
    "OptSpace": "completion",
    "PETRELS": "streaming",
    "ReducedRankRegression": "regression",
    "Ridge": "regression",
    "RobustPCA": "robust",
    "SVT": "completion",
    "SingleIndexRegressor": "monotone",
    "SoftImpute": "completion",
    "SubspaceClustering": "cluster",
    "TraceRegression": "regression",
    "VariationalCompletion": "completion",
    "WeightedPCA": "decomposition",
    "complete": "completion",
    "effective_rank": "monotone",
    "find_anomalies": "robust",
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
