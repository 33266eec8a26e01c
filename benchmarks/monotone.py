"""Monotone matrix completion on the experiments of Balzano's 2017 talk, and its cost."""

import time
import warnings
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import subspan
from benchmarks.data import Cells, first_fold, from_table, jester
from benchmarks.race import Track, show
from subspan.metrics import rmse

# Held-out RMSE in the talk: LMaFit-A, MMC-c at T = 1, and MMC-c.
PUBLISHED = {
    "jester-3": ("6.8728", "5.327", "5.2348"),
    "ml-100k": ("3.3101", "1.388", "1.1533"),
    "cameraman": ("0.0754", "0.1656", "0.06885"),
}
MODELS = {
    "Offsets": partial(subspan.ALS, 0, scale="shared"),
    "LMaFit-A": partial(subspan.LMaFit, grow=True, standardize=False),
    "LMaFit, rank by validation": subspan.LMaFit,
    "MMC-c, T = 1": partial(subspan.MonotoneCompletion, max_iter=1),
    "MMC-c": subspan.MonotoneCompletion,
    "MMC-LS": partial(subspan.MonotoneCompletion, loss="squared"),
    "Default": subspan.LowRankImputer,
}


def _jester(folder: Path, rng: np.random.Generator) -> tuple[Cells, Cells]:
    """Each user's ratings: five to train, five to validate, and the rest to test."""
    cells = jester(folder, 3)
    cells = cells[np.lexsort((rng.random(cells.rows.size), cells.rows))]
    place = np.arange(cells.rows.size) - np.searchsorted(cells.rows, cells.rows)
    return cells[place < 5], cells[place >= 10]


def _movielens(folder: Path, rng: np.random.Generator) -> tuple[Cells, Cells]:
    """The publisher's first split, with a fifth of the training part set aside to validate."""
    base, test = first_fold(folder)
    return base[rng.permutation(base.rows.size)[base.rows.size // 5 :]], test


def _cameraman(folder: Path, rng: np.random.Generator) -> tuple[Cells, Cells]:
    """1,536 random patches of 16 x 32 pixels in [0, 1]: 20% to train, 20% to validate, 60% to test.

    The talk gives only the matrix's size, so this is a reconstruction.
    """
    from matplotlib.image import imread

    picture = np.atleast_3d(imread(folder / "cameraman/cameraman.tif"))[..., 0] / 255
    windows = np.lib.stride_tricks.sliding_window_view(picture, (16, 32))
    patches = windows[*rng.integers(windows.shape[:2], size=(1536, 2)).T].reshape(1536, -1)
    order, fifth = rng.permutation(patches.size), patches.size // 5
    cells = from_table(patches, is_table=False)
    return cells[order[:fifth]], cells[order[2 * fifth :]]


SPLITS = {"jester-3": _jester, "ml-100k": _movielens, "cameraman": _cameraman}


def talk(track: Track, names: list[str]) -> None:
    """Held-out RMSE under the talk's protocol. Its fourth data set, PaperReco, is not available.

    Our models see only the training cells, and take their own validation cells from those.
    """
    columns = {}
    for name in names or SPLITS:
        if track.data:
            train, test = SPLITS[name](track.data, np.random.default_rng(0))
        else:
            train, test = track.load(name)
        published = PUBLISHED.get(name, "---")
        ours = {
            title: f"{_race(kind, track, train, test)[0]:#.4g}" for title, kind in MODELS.items()
        }
        columns[name] = {
            "Training cells": f"{train.values.size:,}",
            "Mean": f"{rmse(test.values, np.full(test.values.size, train.values.mean())):#.4g}",
            "Offsets": ours["Offsets"],
            "LMaFit-A, published": published[0],
            "LMaFit-A": ours["LMaFit-A"],
            "LMaFit, rank by validation": ours["LMaFit, rank by validation"],
            "MMC-c, T = 1, published": published[1],
            "MMC-c, T = 1": ours["MMC-c, T = 1"],
            "MMC-c, published": published[2],
        } | ours
    show("", *columns, header=True)
    for title in columns[name]:
        show(title, *(column[title] for column in columns.values()))


def monotone(track: Track, names: list[str]) -> None:
    """The whole fit of ``MonotoneCompletion``, with its choice of rank and step."""
    show("Data", "Method", "RMSE", "Seconds", "Rank", "Iterations", header=True)
    subspan.MonotoneCompletion().fit(subspan.datasets.make_ratings(99, 99, 2000, random_state=0))
    for name in names or ["ml-1m"]:
        cells = track.load(name)
        for title in "MMC-c", "MMC-LS":
            error, seconds, model = _race(MODELS[title], track, *cells)
            show(name, title, f"{error:.4f}", f"{seconds:.1f}", model.rank_, model.n_iter_)


def isotonic(track: Track, names: list[str]) -> None:
    """Seconds for ``lipschitz_isotonic``, sorting included, and for plain PAV through SciPy."""
    show("Input", "Points", "Slope at most 1", "Plain PAV", header=True)
    rng = np.random.default_rng(0)
    for n in (10**5, 10**6) if track.data else (100,):
        z, i = rng.standard_normal(n), np.arange(n, dtype=float)
        inputs = {"noisy": (z, np.tanh(z) + rng.standard_normal(n)), "(-1)^i i": (i, (-1) ** i * i)}
        for name, points in inputs.items():
            fits = (partial(subspan.lipschitz_isotonic, *points, bound) for bound in (1, np.inf))
            show(name, f"{n:,}", *(f"{min(repeat(fit, number=1, repeat=4)):.3f}" for fit in fits))


def _race(kind, track: Track, train: Cells, test: Cells):
    """The test error, the seconds that the fit took, and the model."""
    data = subspan.Observations.from_triplets(train.rows, train.columns, train.values)
    model, start = kind(random_state=0, n_jobs=track.threads), time.perf_counter()
    with warnings.catch_warnings():
        if model.max_iter == 1 or getattr(model, "grow", False):  # Both end by their limits.
            warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(data)
    seconds = time.perf_counter() - start
    return rmse(test.values, model.predict_entries(test.rows, test.columns)), seconds, model


SUITES = talk, monotone, isotonic
