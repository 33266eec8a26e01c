"""The peers. Each is told what it cannot find for itself: the rank, the penalty or the count."""

import shutil
import subprocess
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import contestants
from benchmarks.survey.worker import Clock, mislabelled, rmse, subspace_error


def _class(path: str):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def _cells(X) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if sparse.issparse(X):
        X = X.tocoo()
        return X.row, X.col, X.data
    seen = ~np.isnan(X)
    return *np.nonzero(seen), X[seen]


def imputer(data: dict, clock: Clock, path: str, **settings) -> float:
    import_module("sklearn.experimental.enable_iterative_imputer")
    if path == "fancyimpute.SoftImpute":
        settings["shrinkage_value"] = data["alpha"]
    filled = clock("fit", partial(_class(path)(**settings).fit_transform, data["X"]))
    return rmse(filled[data["at"]], data["truth"])


def myfm(data: dict, clock: Clock, **settings) -> float:
    X = data["X"]
    fit = contestants.myfm(_cells(X), data["at"], X.shape, clock.threads, **settings)
    return rmse(clock("fit", fit)(), data["truth"])


def decomposer(data: dict, clock: Clock, path: str, **settings) -> float:
    model = clock("fit", partial(_class(path)(**settings).fit, data["X"]))
    return subspace_error(model.components_, data["truth"])


def filling_pca(data: dict, clock: Clock, **settings) -> float:
    from statsmodels.multivariate.pca import PCA

    model = clock("fit", partial(PCA, data["X"], standardize=False, missing="fill-em", **settings))
    return subspace_error(model.loadings.T, data["truth"])


def pursuit(data: dict, clock: Clock, **settings) -> float:
    """In single precision and with its long side down, which is its quickest."""
    from pyrpca import rpca_pcp_ialm

    turn = np.transpose if len(data["X"]) < data["X"].shape[1] else np.asarray
    table = turn(data["X"]).astype(np.float32)
    fit = partial(rpca_pcp_ialm, table, len(table) ** -0.5, verbose=False, **settings)
    return rmse(turn(clock("fit", fit)[0])[data["at"]][:20_000], data["truth"][:20_000])


def spectral(data: dict, clock: Clock, **settings) -> float:
    """On the graph of the rows that make the least angles with one another, either way round."""
    from sklearn.cluster import SpectralClustering
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    def fit() -> np.ndarray:
        X, n = normalize(data["X"]), len(data["X"])
        graph = NearestNeighbors(n_neighbors=8).fit(np.vstack([X, -X])).kneighbors_graph(X)
        graph = graph[:, :n] + graph[:, n:]
        return SpectralClustering(affinity="precomputed", **settings).fit_predict(graph + graph.T)

    return mislabelled(clock("fit", fit), data["truth"])


def regressor(data: dict, clock: Clock, path: str, **settings) -> float:
    model = clock("fit", partial(_class(path)(**settings).fit, data["X"], data["y"]))
    return rmse(model.predict(data["new"]), data["truth"])


def isotonic(data: dict, clock: Clock) -> float:
    from scipy.optimize import isotonic_regression

    def fit() -> np.ndarray:
        order, fitted = data["X"].argsort(), np.empty(data["X"].size)
        fitted[order] = isotonic_regression(data["y"][order]).x
        return fitted

    return rmse(clock("fit", fit), data["truth"])


def in_r(data: dict, clock: Clock, rscript: str, method: str, rank: int = 0) -> float:
    """The arrays are those that ``peers.R`` describes."""
    if not shutil.which(rscript):
        raise ImportError(rscript)
    if method == "leaps":
        arrays = np.column_stack([data["X"], data["y"]]).T, data["new"].T
    else:
        arrays = np.array(_cells(data["X"])), np.array(data["at"])
    for name, array in zip(["train", "test"], arrays, strict=True):
        np.append(len(array), array).astype(float).tofile(clock.folder / f"{name}.bin")
    numbers = clock.threads, clock.cap or 10, rank, data.get("alpha", 0)
    command = [rscript, Path(__file__).with_name("peers.R"), clock.folder, method]
    patience = (clock.cap or 10) * (10 if clock.threads == 1 else 1) + 3
    try:
        done = subprocess.run([*command, *map(str, numbers)], capture_output=True, timeout=patience)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if done.returncode == contestants.MISSING:
        raise ImportError(method)
    if done.returncode:
        raise TimeoutError if b"time limit" in done.stderr else RuntimeError(done.stderr.decode())
    output = np.fromfile(clock.folder / "answer.bin")
    clock.seconds["fit"] = output[0]
    return rmse(output[1:], data["truth"])
