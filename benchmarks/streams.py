"""Subspace tracking and blind calibration."""

import warnings
from functools import partial
from timeit import repeat

import numpy as np
import pandas as pd
from sklearn.decomposition import IncrementalPCA
from threadpoolctl import threadpool_limits

from benchmarks.data import Cells
from benchmarks.race import Track, show
from subspan import GROUSE, PETRELS, BlindCalibration
from subspan.calibration import CalibrationWarning
from subspan.datasets import make_low_rank
from subspan.metrics import subspace_error

SENSORS = "air-quality", "parking", "metro", "intel-temperature", "aqi-36", "camp-fire"


def tracking_speed(track: Track, names: list[str]) -> None:
    """One pass over 20,000 x 1,000 at rank 10. The peer gets its best batch size and threads."""
    n, m = (20_000, 1000) if track.data else (200, 20)
    gappy, truth = make_low_rank(n, m, rank=10, noise=0.1, observed=0.5, random_state=0)
    whole = truth + 0.1 * np.random.default_rng(1).standard_normal(truth.shape)
    basis = np.linalg.svd(truth[:100], full_matrices=False)[2][:10]

    def seconds(fit, times=3) -> float:
        return min(repeat(fit, number=1, repeat=times if track.data else 1))

    def peer(size: int, threads: int, rows=whole) -> IncrementalPCA:
        with threadpool_limits(threads):
            return IncrementalPCA(10, batch_size=size).fit(rows)

    def line(title: str, gaps: str, fit, times=3) -> float:
        models = []
        spent = seconds(lambda: models.append(fit()), times)
        error = subspace_error(basis, models[-1].components_)
        show(title, gaps, f"{spent:.2f}", f"{(best or spent) / spent:.1f}", f"{error:.4f}")
        return spent

    settings = [(size, threads) for size in (20, 50, 100, 200) for threads in {1, track.threads}]
    size, threads = min(settings, key=lambda each: seconds(partial(peer, *each, whole[:600]), 2))
    show("Method", "Gaps", "Seconds", "Times the peer's speed", "Subspace error", header=True)
    best = None
    best = line(f"IncrementalPCA, batches of {size}", "none", partial(peer, size, threads), 2)
    for kind in GROUSE, PETRELS:
        for gaps, rows in ("none", whole), ("50%", gappy):
            line(kind.__name__, gaps, lambda k=kind, X=rows: k(10, random_state=0).partial_fit(X))


def tracking_sensors(track: Track, names: list[str]) -> None:
    """The error of values filled on arrival, in standard deviations of their sensors.

    A fifth of the readings are hidden, singly or in runs of 24 rows. Scoring starts after the first
    tenth of the rows, and at each sensor's first reading.
    """
    show("Data", "Hidden", "Last reading", "GROUSE", "PETRELS", header=True)
    for name in names or SENSORS:
        table = _table(track, name)
        for run in 1, 24:
            draws = np.random.default_rng(0).random((len(table) // run + 1, table.shape[1]))
            hidden = np.repeat(draws < 0.2, run, axis=0)[: len(table)]
            shown = np.where(hidden, np.nan, table)
            fills = [pd.DataFrame(shown).ffill().to_numpy()]
            fills += [kind(random_state=0).track(shown).filled for kind in (GROUSE, PETRELS)]
            hidden[: len(table) // 10] = False
            errors = (((filled - table) / np.nanstd(table, axis=0))[hidden] for filled in fills)
            scores = (f"{np.sqrt(np.nanmean(np.square(each))):.3f}" for each in errors)
            show(name, "cells" if run == 1 else "runs", *scores)


def calibration_drift(track: Track, names: list[str]) -> None:
    """Gains of 0.5 to 2 are planted in the second half of real data; the first half is trusted.

    Any drift that the sensors really had counts as error.
    """
    titles = "Sensors", "Gains given", "Median error", "By equal spreads", "Within 2 errors"
    show("Data", *titles, header=True)
    for name in names or SENSORS:
        trusted, later = np.array_split(_table(track, name), 2)
        gains = 2 ** np.random.default_rng(0).uniform(-1, 1, later.shape[1])
        with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
            model = BlindCalibration(trusted=trusted).fit(later / gains)
        if not (given := ~np.isnan(model.gains_)).any():
            show(name, gains.size, 0, "-", "-", "-")
            continue
        spreads = np.nanstd(trusted[:, given], axis=0) / np.nanstd(later[:, given], axis=0)
        ratios = model.gains_[given] / gains[given], spreads
        ours, plain = (np.abs(each / np.median(each) - 1) for each in ratios)
        within = np.mean(ours <= 2 * (model.gain_errors_ / model.gains_)[given])
        shares = f"{np.median(ours):.1%}", f"{np.median(plain):.1%}", f"{within:.0%}"
        show(name, gains.size, given.sum(), *shares)


def _table(track: Track, name: str) -> np.ndarray:
    """Every cell of a data set, in its sensors that vary."""
    train, test = map(Cells.dense, track.load(name))
    table = np.where(np.isnan(train), test, train)
    return table[:, np.fmax.reduce(table) > np.fmin.reduce(table)]


SUITES = tracking_speed, tracking_sensors, calibration_drift
