"""Estimators that fill the gaps in a matrix."""

from subspan.completion.als import ALS
from subspan.completion.apgl import APGL
from subspan.completion.fpca import FPCA
from subspan.completion.gauss_newton import GaussNewtonCompletion
from subspan.completion.imputer import LowRankImputer
from subspan.completion.iterated_svd import IteratedSVD
from subspan.completion.lmafit import LMaFit
from subspan.completion.methods import METHODS, load
from subspan.completion.nuclear import NuclearNormCompletion
from subspan.completion.optspace import OptSpace
from subspan.completion.soft_impute import SoftImpute
from subspan.completion.svt import SVT
from subspan.completion.tables import complete
from subspan.completion.variational import VariationalCompletion

__all__ = [
    "ALS",
    "APGL",
    "FPCA",
    "METHODS",
    "SVT",
    "GaussNewtonCompletion",
    "IteratedSVD",
    "LMaFit",
    "LowRankImputer",
    "NuclearNormCompletion",
    "OptSpace",
    "SoftImpute",
    "VariationalCompletion",
    "complete",
    "load",
]
