"""Subspace tracking and blind calibration."""

import time
import warnings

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
    """One pass over 20,000 x 1,000 at rank 10, the best of three. The peer takes no gaps."""
    n, m = (20_000, 1000) if track.data else (200, 20)
    gappy, truth = make_low_rank(n, m, rank=10, noise=0.1, observed=0.5, random_state=0)
    whole = truth + 0.1 * np.random.default_rng(1).standard_normal(truth.shape)
    basis = np.linalg.svd(truth[:100], full_matrices=False)[2][:10]

    def line(title: str, threads: int, rows: np.ndarray, fit, repeats: int = 3) -> None:
        times = []
        for _ in range(repeats if track.data else 1):
            with threadpool_limits(threads):
                start = np.array([time.perf_counter(), time.process_time()])
                model = fit(rows)
                times.append([time.perf_counter(), time.process_time()] - start)
        seconds = (f"{each:.2f}" for each in np.min(times, axis=0))
        error = subspace_error(basis, model.components_)
        show(title, threads, f"{np.isnan(rows).mean():.0%}", *seconds, f"{error:.4f}")

    show("Method", "Threads", "Gaps", "Seconds", "CPU seconds", "Subspace error", header=True)
    for size, threads in (100, track.threads), (100, 1), (50, 1), (25, 1):
        peer = IncrementalPCA(10, batch_size=size)
        line(
            f"IncrementalPCA, batches of {size}", threads, whole, peer.fit, 3 if threads == 1 else 1
        )
    for kind in GROUSE, PETRELS:
        for rows in whole, gappy:
            line(
                kind.__name__, 1, rows, lambda X, kind=kind: kind(10, random_state=0).partial_fit(X)
            )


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
    table = table.T if track.data and name.startswith("intel") else table  # Its rows are sensors.
    return table[:, np.fmax.reduce(table) > np.fmin.reduce(table)]


SUITES = tracking_speed, tracking_sensors, calibration_drift
