"""Subspace clustering on tracked points and photographs, with gaps, with questions, and at size."""

import json
import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.sparse import csr_array
from sklearn.cluster import spectral_clustering

import subspan
from benchmarks.contestants import peak_bytes
from benchmarks.race import Track, show
from subspan.datasets import make_union
from subspan.metrics import mislabelled

SIZES = (100_000, 100, 1), (100_000, 100, 0.5), (1_000_000, 100, 1), (1_000_000, 100, 0.5)


def problems(folder: Path | None, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows and their labels. ``NAME-30`` hides 30% of the cells at random."""
    name, _, hidden = name.partition("-")
    rng = np.random.default_rng(0)
    for X, labels in _complete_problems(folder, name):
        yield np.where(rng.random(X.shape) < int(hidden or 0) / 100, np.nan, X), labels.ravel()


def _complete_problems(folder: Path | None, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if folder is None:
        yield make_union([25, 25], 12, dimension=2, noise=0.1, random_state=0)[::2]
    elif name == "hopkins":
        with np.load(folder / "hopkins155/hopkins155.npz") as file:
            for key in sorted(key for key in file if key.endswith("__x")):
                tracks = file[key].transpose(1, 2, 0)
                yield tracks.reshape(len(tracks), -1), file[key[:-1] + "s"]
    elif name == "yale":
        file = loadmat(folder / "yale-b/ExtendedYaleB.mat")
        yield file["EYALEB_DATA"].T, file["EYALEB_LABEL"]
    elif name == "digits":
        from sklearn.datasets import load_digits

        yield load_digits(return_X_y=True)
    else:
        file = loadmat(folder / {"coil": "coil-20/COIL20.mat", "orl": "orl/ORL_32x32.mat"}[name])
        yield file["fea"], file["gnd"]


def _scored(method, sets: list) -> tuple[float, float]:
    start = time.perf_counter()
    errors = [mislabelled(labels, method(X, np.unique(labels).size)) for X, labels in sets]
    return np.mean(errors), time.perf_counter() - start


def cluster_accuracy(track: Track, names: list[str]) -> None:
    """The mean share of rows mislabelled, given the number of clusters and, with no gaps, not."""
    show("Data", "Number given", "Seconds", "Number estimated", "Seconds", "Clusters", header=True)
    for name in names or ("hopkins", "hopkins-30", "yale", "coil", "orl", "digits"):
        sets, found = list(problems(track.data, name)), []

        def fit(X, count, found=found):
            model = subspan.SubspaceClustering(count, random_state=0, n_jobs=track.threads).fit(X)
            found.append(model.n_clusters_)
            return model.labels_

        if "-" in name:
            error, seconds = _scored(fit, sets)
            show(name, f"{error:.2%}", f"{seconds:.1f}", "-", "-", "-")
            continue
        results = _scored(fit, sets), _scored(lambda X, _: fit(X, None), sets)
        true, estimated = np.reshape(found, (2, -1))
        right = f"right in {(true == estimated).sum()} of {len(sets)}"
        cells = [cell for error, seconds in results for cell in (f"{error:.2%}", f"{seconds:.1f}")]
        show(name, *cells, right if len(sets) > 1 else f"{estimated[0]} for {true[0]}")


def _thresholded_ridge(X: np.ndarray, count: int, penalty: float, kept: int) -> np.ndarray:
    """Peng, Yi and Tang's (2015) method, at one setting, with scikit-learn's spectral step."""
    X = X / (np.linalg.norm(X, axis=1, keepdims=True) + 1e-12)
    if len(X) <= X.shape[1] * 2:
        weights = np.abs(np.linalg.inv(X @ X.T + penalty * np.eye(len(X))))
    else:
        weights = np.abs(X @ np.linalg.solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T))
    np.fill_diagonal(weights, 0)
    weights *= weights >= np.partition(weights, -kept, axis=1)[:, [-kept]]
    graph = csr_array(weights / (weights.sum(axis=1, keepdims=True) + 1e-12))
    with warnings.catch_warnings(action="ignore"):
        return spectral_clustering(
            graph + graph.T, n_clusters=count, assign_labels="discretize", random_state=0
        )


def cluster_race(track: Track, names: list[str]) -> None:
    """Beside one run of thresholded ridge regression, at the setting that the labels favour."""
    show("Data", "subspan", "Seconds", "Thresholded ridge", "Seconds", "Setting", header=True)
    grid = [*product((1e-3, 1e-2, 0.1, 1, 10), (5, 10))] if track.data else [(0.1, 5)]
    for name in names or ("hopkins", "yale", "coil", "orl", "digits")[: 5 if track.data else 1]:
        sets = list(problems(track.data, name))

        def fit(X, count):
            model = subspan.SubspaceClustering(count, random_state=0, n_jobs=track.threads)
            return model.fit_predict(X)

        fit(sets[0][0][:100], 2)
        runs = {
            s: _scored(partial(_thresholded_ridge, penalty=s[0], kept=s[1]), sets) for s in grid
        }
        best = min(runs, key=runs.get)
        results = _scored(fit, sets), runs[best]
        cells = [cell for error, seconds in results for cell in (f"{error:.2%}", f"{seconds:.2f}")]
        show(name, *cells, "penalty {:g}, {} neighbours".format(*best))


def union_completion(track: Track, names: list[str]) -> None:
    """Ten subspaces of dimension 5 in 50 columns, 300 rows each, with half of the cells hidden."""
    sizes, columns, dimension = ([300] * 10, 50, 5) if track.data else ([40] * 2, 20, 2)
    X, truth, _ = make_union(sizes, columns, dimension=dimension, observed=0.5, random_state=0)
    show("Method", "Relative error", "Seconds", header=True)
    for kind in (subspan.SubspaceClustering, subspan.LowRankImputer)[: 2 if track.data else 1]:
        start, gaps = time.perf_counter(), np.isnan(X)
        filled = kind(random_state=0, n_jobs=track.threads).fit_transform(X)
        error = np.linalg.norm((filled - truth)[gaps]) / np.linalg.norm(truth[gaps])
        show(kind.__name__, f"{error:.2g}", f"{time.perf_counter() - start:.1f}")


def cluster_questions(track: Track, names: list[str]) -> None:
    """The share mislabelled after so many answers, to the model's questions and to random pairs."""
    budgets = (0, 200, 400, 800, 1600, 3200) if track.data else (0, 5)
    show("Data", "Pairs", *(f"{budget:,}" for budget in budgets), header=True)
    for name in names or ("coil",):
        [(X, truth)], rng = problems(track.data, name), np.random.default_rng(0)
        for is_active in True, False:
            model = subspan.ActiveSubspaceClustering(
                np.unique(truth).size, random_state=0, n_jobs=track.threads
            ).fit(X)
            placed, errors = np.flatnonzero(model.labels_ >= 0), []
            for more in np.diff(budgets, prepend=0):
                if is_active and errors[-1:] == [0]:
                    break
                for _ in range(more):
                    pair = model.ask() if is_active else rng.choice(placed, 2, replace=False)
                    if pair is not None:
                        model.tell(*pair, truth[pair[0]] == truth[pair[1]])
                errors.append(mislabelled(truth[placed], model.labels_[placed]))
            cells = [f"{error:.1%}" for error in errors] + [""] * (len(budgets) - len(errors))
            show(name, "chosen" if is_active else "random", *cells)


def cluster_size(track: Track, names: list[str]) -> None:
    """Ten noisy subspaces of dimension 5, their number not given. Memory is the whole process's."""
    show(
        "Rows", "Columns", "Observed", "Clusters", "Mislabelled", "Seconds", "Peak GB", header=True
    )
    for rows, columns, observed in SIZES if track.data else [(100, 20, 1)]:
        arguments = rows, columns, observed, track.threads
        if track.data:
            script = f"import benchmarks.clustering as c; print(c.at_size{arguments})"
            seconds, peak, count, error = json.loads(track.launch([sys.executable, "-c", script]))
        else:
            seconds, peak, count, error = json.loads(at_size(*arguments))
        show(f"{rows:,}", columns, f"{observed:.0%}", count, f"{error:.2%}", f"{seconds:.1f}",
             f"{peak / 1e9:.2f}")  # fmt: skip


def at_size(rows: int, columns: int, observed: float, threads: int) -> str:
    X, truth = make_union(
        [rows // 10] * 10, columns, dimension=5, noise=0.1, observed=observed, random_state=0
    )[::2]
    start = time.perf_counter()
    model = subspan.SubspaceClustering(random_state=0, n_jobs=threads).fit(X)
    seconds, error = time.perf_counter() - start, mislabelled(truth, model.labels_)
    return json.dumps([seconds, peak_bytes(), model.n_clusters_, error])


SUITES = cluster_accuracy, cluster_race, union_completion, cluster_questions, cluster_size
