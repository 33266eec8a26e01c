"""The time to read and write text, beside pandas."""

import importlib.util
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.race import show
from subspan import Observations
from subspan.io import read_table, write_table


def write_ratings(path, n_lines):
    """Shuffled lines, with as many users and films for their number as MovieLens 10M has."""
    rng = np.random.default_rng(0)
    users, films = (rng.integers(0, 1 + n_lines // each, n_lines) for each in (140, 940))
    ratings = pl.DataFrame({"u": users, "f": films, "rating": rng.integers(1, 11, n_lines) / 2})
    ids = {"user": pl.format("user_{}", "u"), "item": pl.format("film_{}", "f")}
    ratings.select(**ids, rating="rating").write_csv(path)


def write_log(path, n_lines, title="", **marks):
    """A time and ten sensors on each line, with a tenth of the readings missing."""
    rng = np.random.default_rng(0)
    readings = rng.normal(50, 10, (n_lines, 10)).round(2)
    readings[rng.random(readings.shape) < 0.1] = np.nan
    times = pl.Series("time", np.arange(n_lines) * 60_000).cast(pl.Datetime("ms"))
    log = pl.from_numpy(readings).fill_nan(None).insert_column(0, times)
    path.write_text(title + log.write_csv(datetime_format="%Y-%m-%d %H:%M:%S", **marks))


def best(repeats, work, *arguments, **keywords):
    """The least of several times, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return min(times), result


def race_list(path, repeats):
    ours = best(repeats, lambda: read_table(path, long=True).observations())[0]
    split, frame = best(repeats, pd.read_csv, path)
    rest = best(repeats, Observations.from_triplets, *(frame[name] for name in frame))[0]
    return ours, split, split + rest


def race_table(path, repeats, marks, skip):
    def read():
        (table := read_table(path)).observations()
        return table

    ours, table = best(repeats, read)
    split, frame = best(repeats, pd.read_csv, path, skiprows=skip, **marks)
    rest = best(repeats, lambda: Observations(frame.assign(time=pd.to_datetime(frame["time"]))))[0]
    estimates, out = np.linspace(30, 70, table.gaps[0].size), path.with_name("out.csv")
    writing = best(1, write_table, table, estimates, out)[0]
    return ours, split, split + rest, writing, best(1, frame.to_csv, out, index=False, **marks)[0]


def file_reading(track, sets):
    """Seconds from a text file to cells, and back, beside pandas, which is told the layout."""
    n, repeats = (200, 1) if track.data is None else (1_000_000, 2)
    arrow = "with" if importlib.util.find_spec("pyarrow") else "without"
    print(f"pandas {pd.__version__} {arrow} PyArrow; Polars {pl.__version__}\n")
    heads = "Read", "`read_csv` alone", "`read_csv` to cells", "Write", "`to_csv`"
    show("File", *heads, header=True)
    logs = {
        "": ({}, {}, 0),
        ", under a title": ({"title": "Roof station\n\n"}, {}, 2),
        ", decimal commas": (
            {"separator": ";", "decimal_comma": True},
            {"sep": ";", "decimal": ","},
            0,
        ),
    }
    with TemporaryDirectory() as folder:
        write_ratings(path := Path(folder) / "data.csv", 10 * n)
        show(f"{10 * n:,} ratings", *(f"{each:.2f}" for each in race_list(path, repeats)), "", "")
        for name, (saving, marks, skip) in logs.items():
            write_log(path, n, **saving)
            seconds = race_table(path, repeats, marks, skip)
            show(f"Log of {n:,} x 10{name}", *(f"{each:.2f}" for each in seconds))


SUITES = [file_reading]
