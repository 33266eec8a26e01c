"""The completion estimators by name, for the command line and for model files."""

import os

from subspan._base import CompletionEstimator
from subspan.completion.als import ALS
from subspan.completion.apgl import APGL
from subspan.completion.fpca import FPCA
from subspan.completion.gauss_newton import GaussNewtonCompletion
from subspan.completion.imputer import LowRankImputer
from subspan.completion.iterated_svd import IteratedSVD
from subspan.completion.lmafit import LMaFit
from subspan.completion.nuclear import NuclearNormCompletion
from subspan.completion.optspace import OptSpace
from subspan.completion.soft_impute import SoftImpute
from subspan.completion.svt import SVT
from subspan.completion.variational import VariationalCompletion
from subspan.monotone import MonotoneCompletion
from subspan.storage import open_model
from subspan.streaming import GROUSE

METHODS: dict[str, type[CompletionEstimator]] = {
    "default": LowRankImputer,
    "als": ALS,
    "monotone": MonotoneCompletion,
    "grouse": GROUSE,
    "nuclear-norm": NuclearNormCompletion,
    "soft-impute": SoftImpute,
    "apgl": APGL,
    "fpca": FPCA,
    "svt": SVT,
    "iterated-svd": IteratedSVD,
    "lmafit": LMaFit,
    "optspace": OptSpace,
    "gauss-newton": GaussNewtonCompletion,
    "variational": VariationalCompletion,
}


def load(path: str | os.PathLike[str]) -> CompletionEstimator:
    """Read a model that ``save`` wrote. It answers exactly as the saved one did.

    Nothing in the file is run. A cut-off, foreign or newer file raises ``ValueError``.
    """
    classes = {estimator.__name__: estimator for estimator in METHODS.values()}
    with open_model(path) as file:
        if file.header["estimator"] == "PETRELS":
            raise ValueError("it holds a stream's state, for PETRELS.load or 'subspan track'.")
        if (name := file.header["estimator"]) not in classes:
            raise ValueError(f"it holds a {name}, which needs a newer subspan.")
        return classes[name]._read(file)
