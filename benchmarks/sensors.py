"""The default model on tables whose rows are times."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import subspan
from benchmarks.accuracy import interval_coverage
from benchmarks.data import Cells, from_table, load, load_whole, make_tiny
from benchmarks.race import Track, show
from subspan.datasets import make_sensor_table
from subspan.metrics import mae, rmse

SETS = (
    "aqi-36", "aqi-36 outages", "camp-fire", "air-quality", "air-quality days", "parking",
    "parking days", "metro", "metro days",
)  # fmt: skip


def _stamps(path: Path) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.read_csv(path, usecols=[0]).iloc[:, 0])


def _daily(start: str, days: int, slots: int, minutes: int) -> pd.DatetimeIndex:
    offsets = np.arange(days)[:, None] * 1440 + np.arange(slots) * minutes
    return pd.Timestamp(start) + pd.to_timedelta(offsets.ravel(), "min")


TIMES = {
    "aqi-36": lambda folder: _stamps(folder / "beijing-aqi36/pm25_ground.txt"),
    "camp-fire": lambda folder: _stamps(folder / "camp-fire-pm25/pm25.csv"),
    "air-quality": lambda folder: pd.date_range("2004-03-10 18:00", periods=9357, freq="h"),
    "parking": lambda folder: _daily("2016-10-04 08:00", 77, 18, 30),
    "metro": lambda folder: _daily("2019-01-01 06:00", 25, 108, 10),
}


def _problem(folder: Path | None, name: str) -> tuple[pd.DatetimeIndex, Cells, Cells]:
    """Random test cells; with "days", a fifth of the sensor-days; or the published "outages"."""
    if folder is None:
        train, test = make_tiny(name)
        return pd.date_range("2024", periods=train.shape[0], freq="h"), train, test
    name, _, gaps = name.partition(" ")
    times = TIMES[name](folder)
    if not gaps:
        return times, *load(folder, name)
    cells = load_whole(folder, name)
    if gaps == "days":
        days = pd.factorize(times.normalize())[0]
        hidden = np.random.default_rng(0).random((days[-1] + 1, cells.shape[1])) < 0.2
        is_test = hidden[days[cells.rows], cells.columns]
        return times, cells[~is_test], cells[is_test]
    shown = pd.read_csv(folder / "beijing-aqi36/pm25_missing.txt", index_col=0).to_numpy(float)
    is_test = np.isnan(shown[cells.rows, cells.columns]) & (times.month % 3 == 0)[cells.rows]
    return times, from_table(shown), cells[is_test]


def _timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def sensors(track: Track, names: list[str]) -> None:
    """RMSE / MAE beside interpolation in time and IterativeImputer, and the 90% coverage."""
    columns = "Interpolation", "IterativeImputer", "Default", "Covered", "By row count", "By width"
    show("Data", *columns, "Seconds", "IterativeImputer seconds", header=True)
    for name in names or SETS:
        times, train, test = _problem(track.data, name)
        frame, at = pd.DataFrame(train.dense(), times), (test.rows, test.columns)
        model = subspan.LowRankImputer(random_state=0, n_jobs=track.threads)
        runs = [_timed(lambda: model.fit_transform(frame)) for _ in range(3)]  # noqa: B023
        [peer] = track.run("scikit_learn", [{"method": "IterativeImputer"}], train, test, 0)
        lines = frame.interpolate("time", limit_direction="both").fillna(frame.mean()).to_numpy()
        errors = [
            f"{rmse(test.values, estimate):.4g} / {mae(test.values, estimate):.4g}"
            for estimate in (lines[at], peer.predictions, runs[0][0][at])
        ]
        covered = interval_coverage(model, train, test)
        show(name, *errors, *covered, f"{min(s for _, s in runs):.2f}", f"{peer.seconds:.2f}")


def sensor_growth(track: Track, names: list[str]) -> None:
    """Time and memory of the default fit in time, as rows and sensors grow tenfold and more."""
    sizes = [(5000, 30), (50_000, 30), (500_000, 30), (5000, 300), (5000, 3000)]
    show("Hours", "Sensors", "Seconds", "Microseconds a cell", "Peak MB", header=True)
    for n, m in sizes if track.data else [(60, 6)]:
        table = make_sensor_table(n, m, random_state=0)
        cells = from_table(table.ewm(alpha=0.3).mean().mask(table.isna()))  # The noise persists.
        setting = {"method": "LowRankImputer", "table": True, "hourly": True}
        [result] = track.run("subspan_model", [setting], cells, cells[:1])
        figures = f"{result.seconds:.1f}", f"{1e6 * result.seconds / (n * m):.1f}"
        show(f"{n:,}", f"{m:,}", *figures, f"{result.megabytes:.0f}")


SUITES = sensors, sensor_growth
