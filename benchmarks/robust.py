"""Robust PCA beside pyrpca, and the search for anomalies on real tables with planted faults."""

import json
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.contestants import MISSING
from benchmarks.race import Track, show
from subspan import RobustPCA, find_anomalies
from subspan.datasets import add_faults, add_outliers, make_low_rank
from subspan.metrics import rmse

# It gets the table with its long side down, which is the quicker way for LAPACK.
PYRPCA = f"""
import json, sys, time
try:
    import numpy as np
    from pyrpca import rpca_pcp_ialm
except ImportError:
    sys.exit({MISSING})
settings = json.loads(sys.argv[2])
table = np.load(sys.argv[1]).astype(settings.pop("dtype", float))
start = time.perf_counter()
low_rank = rpca_pcp_ialm(table, len(table) ** -0.5, verbose=False, **settings)[0]
print(time.perf_counter() - start)
np.save(sys.argv[1], low_rank.astype(float))
"""
PYRPCA_SETTINGS = (
    {},
    {"dtype": "float32", "tol": 1e-4},
    {"dtype": "float32", "tol": 1e-4, "rho": 1.3},
)
SENSOR_TABLES = (
    "aqi-36", "camp-fire", "air-quality", "parking", "metro",
    "intel-temperature", "intel-temperature-2", "intel-humidity-2",
)  # fmt: skip
FAULTS = "spike", "misfit", "stuck", "drifting", "noisy"


def _pyrpca(track: Track, table: np.ndarray, settings: dict) -> tuple[np.ndarray, float] | None:
    """The low-rank part and the seconds; None if it is not installed."""
    is_wide = table.shape[0] < table.shape[1]
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "table.npy", table.T if is_wide else table)
        seconds = track.launch([track.python, "-c", PYRPCA, path, json.dumps(settings)])
        return seconds and (np.load(path).T if is_wide else np.load(path), float(seconds))


def _timed(track: Track, table: np.ndarray, **settings) -> tuple[RobustPCA, float]:
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = RobustPCA(random_state=0, n_jobs=track.threads, **settings).fit(table)
    return model, time.perf_counter() - start


def _planted(n: int, m: int, noise: float, observed: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    table, truth = make_low_rank(n, m, rank=5, noise=noise, observed=observed, random_state=10)
    return add_outliers(table, 0.05, 10, random_state=11)[0], truth


def pursuit_race(track: Track, names: list[str]) -> None:
    """Principal component pursuit of a video: pyrpca, and then ours to an objective as low."""
    if track.data is None:
        table = _planted(30, 200, 0.1)[0]
    else:
        frames = np.load(track.data / "video" / f"{(names or ['shop'])[0]}.npz")["frames"]
        table = frames.reshape(len(frames), -1).astype(float)

    def objective(low_rank: np.ndarray) -> float:
        misfit = np.abs(table - low_rank).sum() / np.sqrt(max(table.shape))
        return np.linalg.svdvals(low_rank).sum() + misfit

    def line(**settings) -> tuple[float, float]:
        runs = [_timed(track, table, method="pcp", **settings) for _ in range(2)]
        return objective(runs[0][0].low_rank()), min(seconds for _, seconds in runs)

    show("Method", "Setting", "Objective", "Seconds", "Time over ours", header=True)
    value, seconds = line()
    show("subspan", "defaults", f"{value:,.0f}", f"{seconds:.2f}", "-")
    for settings in PYRPCA_SETTINGS:
        if not (peer := _pyrpca(track, table, settings)):
            show("pyrpca", "not installed", *"---")
            break
        goal = objective(peer[0])
        for steps in *range(10, 40, 2), 40, 50, 70, 100, 200:
            if _timed(track, table, method="pcp", max_iter=steps, tol=1e-9)[0].objective_ <= goal:
                break
        value, seconds = line(max_iter=steps, tol=1e-9)
        given = ", ".join(f"{key}={each}" for key, each in settings.items()) or "defaults"
        ratio = f"{peer[1] / seconds:.1f}" if value <= goal else "never reached"
        show("pyrpca", given, f"{goal:,.0f}", f"{peer[1]:.2f}", ratio)
        show("subspan", f"{steps} steps", f"{value:,.0f}", f"{seconds:.2f}", "1.0")


def robust_recovery(track: Track, names: list[str]) -> None:
    """Rank, RMSE and seconds on a matrix of rank 5 and variance 1, with 5% of cells off by 10."""
    show("Size", "Noise", "Observed", "Default", "Pursuit", "pyrpca", header=True)
    cases = (500, 300, 0, 1), (500, 300, 0.01, 1), (500, 300, 0.3, 1), (500, 300, 0.1, 0.3)
    cases = (*cases, (20_000, 100, 0.1, 1)) if track.data else [(60, 40, 0.1, 1)]
    for n, m, noise, observed in cases:
        table, truth = _planted(n, m, noise, observed)
        _timed(track, table[:20, :20]), _timed(track, table[:20, :20], method="pcp", max_iter=2)
        fits = (_timed(track, table, method=method) for method in ("factor", "pcp"))
        cells = [_recovery(truth, model.low_rank(), model.n_components_, t) for model, t in fits]
        if observed < 1:
            cells.append("takes no gaps")
        elif peer := _pyrpca(track, table, {}):
            cells.append(
                _recovery(truth, peer[0], np.linalg.matrix_rank(peer[0], rtol=1e-6), peer[1])
            )
        else:
            cells.append("not installed")
        show(f"{n:,} x {m}", noise, f"{observed:.0%}", *cells)


def _recovery(truth: np.ndarray, low_rank: np.ndarray, rank: int, seconds: float) -> str:
    return f"{rank}, {rmse(truth, low_rank):.2g}, {seconds:.2f} s"


def planted_faults(track: Track, names: list[str]) -> None:
    """What is listed in a table as it is, and how many faults are found in three faulty copies."""
    show(
        "Table",
        "Cells",
        "Listed: sensors, rows, cells",
        *FAULTS,
        "Rule: listed, spikes",
        header=True,
    )
    for name in names or SENSOR_TABLES:
        table = np.fmax(*(part.dense() for part in track.load(name)))
        table = table.T if name.startswith("intel") else table
        kinds = find_anomalies(table, n_jobs=track.threads)["kind"]
        tallies = []
        for seed in range(10, 13 if track.data else 11):
            faulty, planted = add_faults(table, random_state=seed)
            found, is_far = find_anomalies(faulty, n_jobs=track.threads), _far_from_median(faulty)
            hits = [_is_found(found, *fault) for fault in planted.itertuples(index=False)]
            tallies.append(
                planted.assign(hit=hits, rule=is_far[planted["start"], planted["column"]])
            )
        by_fault = pd.concat(tallies).groupby("fault")
        hits, totals = by_fault[["hit", "rule"]].sum(), by_fault.size()
        show(
            name,
            f"{np.sum(~np.isnan(table)):,}",
            ", ".join(str((kinds == kind).sum()) for kind in ("sensor", "row", "cell")),
            *(f"{hits['hit'][fault]}/{totals[fault]}" for fault in FAULTS),
            f"{_far_from_median(table).sum():,}, {hits['rule']['spike']}/{totals['spike']}",
        )


def _far_from_median(table: np.ndarray) -> np.ndarray:
    """The usual rule: over 3.5 robust standard deviations from the column's median."""
    distances = np.abs(table - np.nanmedian(table, axis=0))
    return distances > 3.5 * 1.4826 * np.nanmedian(distances, axis=0)


def _is_found(found: pd.DataFrame, fault: str, column: int, start: int, stop: int) -> bool:
    """Whether a finding names this very fault, in the right column and rows."""
    overlaps = (found["first_row"] < stop) & (found["last_row"] >= start)
    return (
        overlaps & (found["fault"] == fault) & ((found["column"] == column) | (column < 0))
    ).any()


SUITES = pursuit_race, robust_recovery, planted_faults
