"""What is timed: every public name and command, with its problem and its peers."""

import inspect
from dataclasses import dataclass, field

from sklearn.base import is_regressor
from sklearn.utils import get_tags

import subspan
from benchmarks.survey.problems import N_CLUSTERS, RANK, SHAPES
from subspan.cli import app
from subspan.completion.published import FixedRankCompletion, PenalisedCompletion

TABLES = "tall", "wide"


@dataclass(frozen=True)
class Peer:
    """``shapes`` are those that it can take. It runs under ``--python`` if it ``is_apart``."""

    title: str
    contestant: str
    settings: dict = field(default_factory=dict, hash=False)
    shapes: tuple[str, ...] = SHAPES
    is_apart: bool = False


@dataclass(frozen=True)
class Entry:
    """A line of the tables.

    It is timed at its defaults. If its peers are told something, it is timed again when ``told``
    the same. ``growth`` is the power of the size that its job needs, where that is not 1.
    """

    title: str
    contestant: str
    job: str
    settings: dict
    shapes: tuple[str, ...] = SHAPES
    peers: tuple[Peer, ...] = ()
    told: dict | None = None
    growth: dict = field(default_factory=dict)


def _library(title: str, contestant: str, path: str, shapes=SHAPES, **settings) -> Peer:
    is_apart = not path.startswith("sklearn")
    return Peer(title, contestant, {"path": path} | settings, shapes, is_apart)


def _linear(name: str, shapes=SHAPES, **settings) -> tuple[Peer]:
    return (_library(name, "regressor", f"sklearn.linear_model.{name}", shapes, **settings),)


_RANKED = {"n_components": RANK}
_IMPUTERS = (
    _library("IterativeImputer", "imputer", "sklearn.impute.IterativeImputer", ("tall",)),
    _library("KNNImputer", "imputer", "sklearn.impute.KNNImputer", ("wide",)),
    Peer("myFM", "myfm", {"rank": RANK, "sweeps": 50}, ("sparse",), is_apart=True),
)
_SOFT = (
    Peer("softImpute", "in_r", {"method": "soft", "rank": 2 * RANK}),
    _library("fancyimpute", "imputer", "fancyimpute.SoftImpute", TABLES, verbose=False),
)
_HARD = (
    Peer("softImpute at rank", "in_r", {"method": "hard", "rank": RANK}),
    _library(
        "IterativeSVD", "imputer", "fancyimpute.IterativeSVD", TABLES, rank=RANK, verbose=False
    ),
)
_LIBMF = (Peer("LIBMF", "in_r", {"method": "libmf", "rank": RANK}),)
_PCA = (_library("PCA", "decomposer", "sklearn.decomposition.PCA", TABLES, **_RANKED),)
_FILLING = (
    Peer("statsmodels", "filling_pca", {"ncomp": RANK, "tol_em": 0.1, "method": "eig"}, ("tall",)),
)
_INCREMENTAL = (
    _library(
        "IncrementalPCA", "decomposer", "sklearn.decomposition.IncrementalPCA", TABLES, **_RANKED
    ),
)
_PYRPCA = (Peer("pyrpca", "pursuit", {"tol": 1e-4}, TABLES, is_apart=True),)
_SPECTRAL = (
    Peer("SpectralClustering", "spectral",
         {"n_clusters": N_CLUSTERS, "eigen_solver": "lobpcg", "random_state": 0}, TABLES),
)  # fmt: skip
_PLS = (
    _library("PLSRegression", "regressor", "sklearn.cross_decomposition.PLSRegression", TABLES),
)
_LEAPS = (Peer("leaps", "in_r", {"method": "leaps"}, ("tall",)),)
_ALPHAS = [10.0**power for power in range(-2, 6)]

# For each public name: how it is called, its problem, and the other fields of its entry.
_NAMES = {
    "ALS": ("completer", "completion", {"peers": _LIBMF, "told": _RANKED}),
    "LowRankImputer": ("completer", "completion", {"peers": _IMPUTERS}),
    "MonotoneCompletion": ("completer", "saturated", {}),
    "HeteroscedasticPCA": ("decomposer", "sources", {"peers": _PCA, "told": _RANKED}),
    "WeightedPCA": ("decomposer", "sources", {"peers": _PCA, "told": _RANKED}),
    "GROUSE": ("tracker", "subspace", {"peers": _INCREMENTAL, "told": _RANKED}),
    "PETRELS": ("tracker", "subspace", {"peers": _INCREMENTAL, "told": _RANKED}),
    "RobustPCA": ("separator", "outliers", {"peers": _PYRPCA}),
    "BlindCalibration": ("calibrator", "drift", {"shapes": TABLES, "growth": {"wide": 2}}),
    "SubspaceClustering": (
        "clusterer", "union", {"peers": _SPECTRAL, "told": {"n_clusters": N_CLUSTERS}},
    ),
    "ActiveSubspaceClustering": ("clusterer", "union", {}),
    "LeastSquares": ("regressor", "regression", {"peers": _linear("LinearRegression")}),
    "Ridge": ("regressor", "regression", {"peers": _linear("RidgeCV", alphas=_ALPHAS)}),
    "Lasso": ("regressor", "regression", {"peers": _linear("LassoCV")}),
    "BestSubset": ("regressor", "regression", {"peers": _LEAPS, "shapes": TABLES}),
    "SingleIndexRegressor": ("regressor", "single_index", {}),
    "ReducedRankRegression": ("regressor", "responses", {"peers": _PLS}),
    "MultiTaskRegression": ("regressor", "tasks", {}),
    "TraceRegression": ("regressor", "matrices", {}),
    "complete": ("function", "completion", {"shapes": TABLES}),
    "effective_rank": ("function", "subspace", {"shapes": TABLES}),
    "find_anomalies": ("function", "outliers", {}),
    "lipschitz_isotonic": (
        "function", "curve", {"peers": (Peer("SciPy", "isotonic"),), "shapes": ("tall",)},
    ),
}  # fmt: skip
# Inputs that take an estimator down another road than its own entry does.
_VARIANTS = {
    "LowRankImputer": ("with times", {"job": "series", "shapes": TABLES, "peers": _IMPUTERS[:2]}),
    "HeteroscedasticPCA": (
        "with gaps",
        {"job": "gappy_sources", "shapes": TABLES, "peers": _FILLING},
    ),
}
# For each command: its arguments, its problem and its shapes. Any other reads a table.
_COMMANDS = {
    "demo": ("", "completion", ()),
    "complete": ("data.csv -o out.csv", "completion", TABLES),
    "evaluate": ("data.csv", "completion", ("tall", "sparse")),
    "fit": ("data.csv -o fitted.model", "listed", ("sparse",)),
    "predict": ("fitted.model pairs.csv -o out.csv", "listed", ("sparse",)),
    "recommend": ("fitted.model -o out.csv", "listed", ("sparse",)),
    "anomalies": ("data.csv -o out.csv", "outliers", TABLES),
    "track": ("data.csv -o out.csv", "completion", TABLES),
    "calibrate": (
        "data.csv --subspace subspace.csv --most-unchanged -o out.csv",
        "drift",
        ("tall",),
    ),
    "pca": ("data.csv -o out.csv", "gappy_sources", SHAPES),
    "regress": ("data.csv --target y", "regression", TABLES),
    "cluster": ("data.csv -o out.csv", "union", TABLES),
    "report": ("data.csv -o report.html", "completion", SHAPES),
}


def _by_kind(name: str, public) -> tuple[str, str, dict]:
    """The entry of a name that is not listed above follows from what it is."""
    if inspect.isclass(public):
        if issubclass(public, PenalisedCompletion):
            told = {"alpha": None, "n_components": 2 * RANK}
            return "completer", "completion", {"peers": _SOFT, "told": told}
        if issubclass(public, FixedRankCompletion):
            told = _RANKED | {"standardize": False}
            return "completer", "completion", {"peers": _HARD, "told": told}
        if issubclass(public, subspan.CompletionEstimator):
            return "completer", "completion", {}
        if is_regressor(public()):
            return "regressor", "regression", {}
    raise LookupError(f"subspan.{name} is not timed. Give it an entry in {__file__}.")


def entries() -> list[Entry]:
    """Estimators and functions by job, and then the commands in the order of their help."""
    found = []
    for name in subspan.__all__:
        public = getattr(subspan, name)
        is_estimator = hasattr(public, "get_params") and not inspect.isabstract(public)
        if is_estimator or (inspect.isfunction(public) and name != "load"):
            contestant, job, fields = _NAMES.get(name) or _by_kind(name, public)
            fields = {"contestant": contestant, "job": job, "settings": {"name": name}} | fields
            if contestant == "regressor" and not get_tags(public()).input_tags.sparse:
                fields["shapes"] = TABLES
            found.append(Entry(f"`{name}`", **fields))
            if name in _VARIANTS:
                found.append(Entry(f"`{name}` {_VARIANTS[name][0]}", **fields | _VARIANTS[name][1]))
    order = [contestant for contestant, _, _ in _NAMES.values()]
    found.sort(key=lambda entry: order.index(entry.contestant))
    for command in app.registered_commands:
        name = command.name or command.callback.__name__
        words, job, shapes = _COMMANDS.get(name, ("data.csv", "completion", TABLES))
        found.append(
            Entry(f"`subspan {name}`", "command", job, {"name": name, "words": words}, shapes)
        )
    return found
