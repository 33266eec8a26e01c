"""Generated ratings in the shape of the Netflix Prize: on one machine, and on a Dask cluster.

``--sets`` gives the sizes, in millions of ratings. A size keeps Netflix's 17,770 items and its 208
ratings to a user. The test cells are 1% more ratings.
"""

import atexit
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

import numpy as np
import polars as pl

import subspan
from benchmarks.data import Cells
from benchmarks.race import Track, show
from subspan.datasets import write_ratings

# The command, and then its peak memory.
MEASURED = (
    "import atexit, sys; from benchmarks.contestants import peak_bytes; "
    "atexit.register(lambda: print(peak_bytes())); from subspan.cli import main; main()"
)
ALS = [
    {"method": "ALS", "n_components": rank, "max_iter": sweeps}
    for rank, sweeps in ((14, 3), (14, 4), (30, 4), (30, 6))
]
LIBMF = [
    {"rank": rank, "epochs": epochs, "l2": l2, "rate": rate}
    for rank, epochs, l2, rate in (
        (32, 3, 0.01, 0.15),
        (32, 6, 0.02, 0.15),
        (64, 12, 0.025, 0.1),
    )
]
SPARK = [
    {"rank": rank, "sweeps": sweeps, "penalty": penalty}
    for rank, sweeps, penalty in ((10, 4, 0.03), (16, 5, 0.03), (32, 6, 0.04))
]


class Ratings(NamedTuple):
    path: Path
    shape: tuple[int, int]
    size: int

    def cells(self, name: str) -> Cells:
        frame = pl.read_parquet(self.path.with_stem(name))
        return Cells(*(column.to_numpy() for column in frame), self.shape)

    def estimates(self, model) -> np.ndarray:
        test = self.cells("test")
        return model.predict_entries(test.rows, test.columns)

    def rmse(self, model) -> str:
        return f"{subspan.metrics.rmse(self.cells('test').values, self.estimates(model)):.4f}"


def generated(track: Track, names: list[str], usual: tuple[int, ...]) -> Iterator[Ratings]:
    millions = [float(name) for name in names if name[0].isdigit()] or usual
    sizes = [(round(4800 * m), 17_770, round(1e6 * m)) for m in millions]
    return (_written(*size) for size in (sizes if track.data else [(200, 100, 3000)]))


@cache
def _written(n_rows: int, n_columns: int, size: int) -> Ratings:
    """The suites of one run share the files."""
    path = Path(folder := mkdtemp()) / "train.parquet"
    atexit.register(shutil.rmtree, folder)
    write_ratings(path, n_rows, n_columns, size, test=path.with_stem("test"), random_state=0)
    return Ratings(path, (n_rows, n_columns), size)


def netflix(track: Track, names: list[str]) -> None:
    """The whole of ``subspan fit --long``: starting, reading Parquet, fitting and saving."""
    show("Ratings", "Method", "Sweeps", "RMSE", "Seconds", "Peak GB", "Model GB", header=True)
    methods = {"`ALS`, rank 32": ["--method", "als", "--n-components", "32"], "Default": []}
    for ratings in generated(track, names, (10, 100)):
        saved = ratings.path.with_name("model")
        for name, flags in list(methods.items())[: None if track.data else 1]:
            words = "fit", ratings.path, "--long", "-o", saved, "--threads", str(track.threads)
            start = time.perf_counter()
            peak = float(track.launch([sys.executable, "-c", MEASURED, *words, *flags]))
            seconds, model = time.perf_counter() - start, subspan.load(saved)
            show(f"{ratings.size:,}", name, model.n_iter_, ratings.rmse(model), f"{seconds:.1f}",
                 f"{peak / 1e9:.2f}", f"{saved.stat().st_size / 1e9:.2f}")  # fmt: skip


def netflix_libmf(track: Track, names: list[str]) -> None:
    """From triplets in memory: each run of LIBMF, and our fastest that is as accurate."""
    _race(track, generated(track, names, (10, 100)), "subspan_model", "libmf", LIBMF)


def netflix_spark(track: Track, names: list[str]) -> None:
    """From a frame on a running cluster: Spark's ALS, and our fastest that is as accurate."""
    _race(track, generated(track, names, (10,)), "subspan_cluster", "spark", SPARK)


def _race(track: Track, sets: Iterator[Ratings], own: str, peer: str, grid: list[dict]) -> None:
    show("Ratings", "Peer's setting", "RMSE", "Seconds", "Our setting", "RMSE", "Seconds",
         "Time over ours", header=True)  # fmt: skip
    for ratings in sets:
        cells, most = (ratings.cells("train"), ratings.cells("test")), None if track.data else 1
        if not (rivals := track.run(peer, grid[:most], *cells, patience=15)):
            show(f"{ratings.size:,}", f"{peer} is not installed", *"------")
            continue
        ours = track.run(own, ALS[:most], *cells)
        for rival in rivals:
            reached = [result for result in ours if result.rmse <= rival.rmse]
            best = min(reached, key=lambda result: result.seconds, default=None)
            found = [*_figures(best), f"{rival.seconds / best.seconds:.1f}"] if best else "----"
            show(f"{ratings.size:,}", *_figures(rival), *found)


def _figures(result) -> list[str]:
    setting = ", ".join(
        f"{key}={value}" for key, value in result.setting.items() if key != "method"
    )
    return [setting, f"{result.rmse:.4f}", f"{result.seconds:.1f}"]


@contextmanager
def _cluster(track: Track, memory: float | str):
    from distributed import Client

    with (
        TemporaryDirectory() as folder,
        Client(n_workers=track.threads, threads_per_worker=1, memory_limit=memory, silence_logs=50,
               host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=folder) as client,
    ):  # fmt: skip
        yield client


class Meter:
    """Reads the loopback device's count of bytes at each sweep, and can kill a worker at one."""

    def __init__(self, client, kill_at: int | None) -> None:
        self.client, self.kill_at, self.readings, self.spilled = client, kill_at, [], 0

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        import psutil

        if stage not in ("fitting", "averaging"):
            return
        devices = psutil.net_io_counters(pernic=True)
        self.readings.append(
            sum(devices[name].bytes_sent for name in ("lo", "lo0") if name in devices)
        )
        workers = self.client.scheduler_info(-1)["workers"].values()
        on_disk = sum(worker["metrics"]["spilled_bytes"]["memory"] for worker in workers)
        self.spilled = max(self.spilled, on_disk)
        if done == self.kill_at:
            os.kill(next(iter(self.client.run(os.getpid).values())), signal.SIGKILL)


def netflix_dask(track: Track, names: list[str]) -> None:
    """From Parquet on one worker process for each thread, against the same fit with no cluster.

    The default model runs on up to 20 million ratings, and the workers are short of memory from 50.
    """
    show("Ratings", "Method", "Cluster", "Seconds", "Largest difference", "MB moved a sweep",
         "GB on disk", header=True)  # fmt: skip
    for ratings in generated(track, names, (10, 100)):
        trials = [("healthy", "auto", None), ("a worker killed", "auto", 2)]
        trials += [("1 GB a worker", 1e9, None)] * (ratings.size >= 5e7)
        methods = {"`ALS`, rank 32": (subspan.ALS(32), trials)}
        if track.data and ratings.size <= 2e7:
            methods["Default"] = subspan.LowRankImputer(), trials[:1]
        for name, (model, tried) in methods.items():
            model.set_params(random_state=0, n_jobs=track.threads)
            start = time.perf_counter()
            model.fit(subspan.io.LongList(ratings.path).observations())
            show(f"{ratings.size:,}", name, "none", f"{time.perf_counter() - start:.1f}", *"---")
            expected = ratings.estimates(model)
            for state, memory, kill_at in tried[: None if track.data else 1]:
                with _cluster(track, memory) as client:
                    start, meter = time.perf_counter(), Meter(client, kill_at)
                    with subspan.progress.listen(meter):
                        subspan.distributed.fit(model, ratings.path, client=client)
                    seconds = time.perf_counter() - start
                difference = np.abs(ratings.estimates(model) - expected).max()
                show(f"{ratings.size:,}", name, state, f"{seconds:.1f}", f"{difference:.1g}",
                     f"{np.median(np.diff(meter.readings)) / 1e6:.0f}",
                     f"{meter.spilled / 1e9:.1f}")  # fmt: skip


SUITES = netflix, netflix_libmf, netflix_spark, netflix_dask
