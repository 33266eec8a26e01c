"""Time the reading of a ratings CSV with string ids, beside ``pandas.read_csv``.

    python benchmarks/reading.py [--lines 10000000] [--repeats 3]

pandas only splits the text into a frame. subspan also finds the layout, checks the values and
turns the ids into positions, so the second pandas line does that last step too.
"""

import argparse
import importlib.util
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from subspan import Observations
from subspan.io import read_observations


def write_ratings(path, n_lines):
    """Shuffled lines, with as many users and films for their number as MovieLens 10M has."""
    rng = np.random.default_rng(0)
    users, films = (rng.integers(0, 1 + n_lines // each, n_lines) for each in (140, 940))
    ratings = pl.DataFrame({"u": users, "f": films, "rating": rng.integers(1, 11, n_lines) / 2})
    ids = {"user": pl.format("user_{}", "u"), "item": pl.format("film_{}", "f")}
    ratings.select(**ids, rating="rating").write_csv(path)


def through_pandas(path):
    frame = pd.read_csv(path)
    return Observations.from_triplets(frame["user"], frame["item"], frame["rating"])


READERS = {
    "subspan.io.read_observations": lambda path: read_observations(path, long=True),
    "pandas.read_csv": pd.read_csv,
    "pandas.read_csv, from_triplets": through_pandas,
}


def main(args=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args(args)
    seconds = {name: [] for name in READERS}
    with tempfile.TemporaryDirectory() as folder:
        write_ratings(path := Path(folder) / "ratings.csv", args.lines)
        for _ in range(args.repeats):
            for name, read in READERS.items():
                start = time.perf_counter()
                result = read(path)
                seconds[name].append(time.perf_counter() - start)
                assert len(result) == args.lines
                del result
    arrow = "with" if importlib.util.find_spec("pyarrow") else "without"
    print(f"{args.lines:,} cells; pandas {pd.__version__} {arrow} PyArrow; Polars {pl.__version__}")
    for name, times in seconds.items():
        print(f"{name:32}{min(times):6.2f} s")


if __name__ == "__main__":
    main()
