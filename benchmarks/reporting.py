"""What ``subspan report`` costs."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.contestants import peak_bytes
from benchmarks.race import Track, show
from subspan.cli import main
from subspan.datasets import make_ratings

REAL = {
    "bfi": ["bfi/bfi.csv"],
    "aqi-36": ["beijing-aqi36/pm25_ground.txt"],
    "ml-100k": ["ml-100k/u.data", "--long"],
}
GENERATED = {"1M ratings": 10**6, "10M ratings": 10**7}


def report_cost(track: Track, names: list[str]) -> None:
    """The whole command, with start-up and reading, beside `subspan fit` on the same file."""
    show("Data", "Page kB", "Seconds", "Peak MB", "`fit`, seconds", "`fit`, peak MB", header=True)
    with TemporaryDirectory() as temporary:
        page, model, ratings = (Path(temporary, name) for name in ("a.html", "a.npz", "a.csv"))
        for name in names or [*REAL, *GENERATED] if track.data else ["generated"]:
            if name in REAL:
                source = [track.data / REAL[name][0], *REAL[name][1:]]
            else:
                _write_ratings(ratings, GENERATED[name] if track.data else 1500)
                source = [ratings, "--long"]
            figures = _measure(track, "report", *source, "-o", page)
            figures += _measure(track, "fit", *source, "-o", model)
            show(name, f"{page.stat().st_size / 1e3:.0f}", *figures)


def _write_ratings(path: Path, size: int) -> None:
    """With as many users and items for their number as MovieLens 10M has."""
    data = make_ratings(20 + size // 140, 20 + size // 940, size, random_state=0)
    pl.DataFrame(data.to_triplets(), ["user", "item", "rating"], orient="col").write_csv(path)


def _measure(track: Track, *words: object) -> list[str]:
    command, start = [*map(str, words), "-q", "--threads", str(track.threads)], time.perf_counter()
    if track.data:  # A process of its own has a peak of its own.
        peak = json.loads(track.launch([sys.executable, "-m", "benchmarks.reporting", *command]))
    else:
        peak = _run(command)
    return [f"{time.perf_counter() - start:.1f}", f"{peak / 1e6:,.0f}"]


def _run(command: list[str]) -> float:
    try:
        main(command)
    except SystemExit as end:
        if end.code:
            raise
    return peak_bytes()


SUITES = (report_cost,)

if __name__ == "__main__":
    print(json.dumps(_run(sys.argv[1:])))
