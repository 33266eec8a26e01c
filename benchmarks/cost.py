"""What subspan costs on its own: growth with size, start-up, serving, and the row kernel."""

import os
import subprocess
import sys
import timeit
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

import subspan
from benchmarks.race import Track, show
from subspan.datasets import make_ratings, make_sensor_table
from subspan.linalg.cells import Cells
from subspan.linalg.ridge import solve_rows


def best_time(work, repeats: int = 5) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def growth(track: Track, names: list[str]) -> None:
    """Generated ratings, 100 to a row. Bytes are the peak above the input, factors included."""
    show("Method", "Cells", "Sweeps", "Seconds", "ns per cell and sweep", "Bytes per cell",
         header=True)  # fmt: skip
    for kind in subspan.ALS, subspan.LowRankImputer:
        for size in (10**6, 3 * 10**6, 10**7) if track.data else (5000,):
            triplets = make_ratings(size // 100, size // 400, size, random_state=0).to_triplets()
            model = kind(random_state=0, n_jobs=track.threads)

            def fit(model=model, triplets=triplets):
                model.fit(subspan.Observations.from_triplets(*triplets))

            seconds = best_time(fit, 2)
            tracemalloc.start()
            fit()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            show(kind.__name__, f"{size:,}", model.n_iter_, f"{seconds:.2f}",
                 f"{1e9 * seconds / size / model.n_iter_:.1f}", f"{peak / size:.0f}")  # fmt: skip


def start(track: Track, names: list[str]) -> None:
    """Whole commands. The first fill starts with an empty cache of compiled code."""
    show("Command", "Seconds", header=True)
    with TemporaryDirectory() as folder:
        make_sensor_table(200, 12, random_state=0).to_csv(Path(folder) / "table.csv")
        cache = {"NUMBA_CACHE_DIR": folder} if track.data else {}

        def run(*words: str) -> None:
            command, env = [sys.executable, "-m", "subspan", *words], os.environ | cache
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)

        fill = partial(run, "complete", "table.csv", "-o", "filled.csv")
        repeats = 5 if track.data else 1
        show("`--help`", f"{best_time(partial(run, '--help'), repeats):.2f}")
        show("`complete`, 200 x 12, first time", f"{best_time(fill, 1):.1f}")
        show("`complete`, 200 x 12, afterwards", f"{best_time(fill, repeats):.2f}")


def serving(track: Track, names: list[str]) -> None:
    """A loaded model of ML-1M, with users in rows, and a new user with 20 ratings."""
    train, _ = track.load("ml-1m")
    data = subspan.Observations.from_triplets(train.columns, train.rows, train.values)
    user = dict(zip(np.unique(train.rows)[:20].tolist(), train.values.tolist(), strict=False))
    show("Method", "File MB", "Load ms", "New user's top 10, ms", "All top 10s, ms", header=True)
    for kind in subspan.ALS, subspan.LowRankImputer:
        with TemporaryDirectory() as folder:
            path = Path(folder) / "model"
            kind(random_state=0, n_jobs=track.threads).fit(data).save(path)
            model, size = subspan.load(path), path.stat().st_size
            seconds = (
                best_time(partial(subspan.load, path)),
                best_time(lambda model=model: model.fold_in(user).recommend(0), 50),
                best_time(model.recommend_many),
            )
        show(kind.__name__, f"{size / 1e6:.1f}", *(f"{1e3 * each:.2f}" for each in seconds))


def kernel(track: Track, names: list[str]) -> None:
    """One core in single precision: ns per cell, and useful arithmetic as a share of the peak.

    The peak is the rate of a large BLAS matrix product. Useful arithmetic counts one triangle of
    each Gram matrix and its Cholesky factor.
    """
    rng, lengths = np.random.default_rng(0), (5, 70, 5000)
    n_cells, side = (400_000, 2048) if track.data else (5000, 64)
    square = rng.random((side, side), np.float32)
    with threadpool_limits(1):
        peak = 2 * side**3 / best_time(partial(np.matmul, square, square.copy()))
    print(f"Peak: {peak / 1e9:.0f} GFLOPS\n")
    show("Rank", *(f"{length} cells a row" for length in lengths), header=True)
    for rank in 8, 14, 16, 30, 32, 62, 64, 126, 128:
        d, figures = rank + 1, []
        design = rng.standard_normal((4000, d), np.float32)
        for length in lengths:
            n = min(n_cells // length, 10_000)
            rows = np.repeat(np.arange(n, dtype=np.int32), length)
            columns = rng.integers(0, len(design), rows.size, np.int32)
            cells = Cells(rows, columns, rng.random(rows.size), (n, len(design))).by_row(np.float32)
            seconds = best_time(partial(solve_rows, cells, design, np.eye(d)))
            useful = rows.size * (d + 1) * (d + 2) + n * (d**3 / 3 + 2 * d**2)
            figures.append(f"{1e9 * seconds / rows.size:.1f} ns, {useful / seconds / peak:.0%}")
        show(rank, *figures)


SUITES = growth, start, serving, kernel
