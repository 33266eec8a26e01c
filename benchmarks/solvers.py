"""The published completion methods: beside their peers, on exact recovery, and on real data."""

import json
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import subspan
from benchmarks.contestants import peak_bytes
from benchmarks.data import Cells, from_table
from benchmarks.race import HERE, Track, show
from subspan.completion import METHODS
from subspan.completion.published import PublishedCompletion
from subspan.datasets import make_low_rank, make_sampled_matrix
from subspan.metrics import rmse

PUBLISHED = [kind for kind in METHODS.values() if issubclass(kind, PublishedCompletion)]


def nuclear_norm_race(track: Track, names: list[str]) -> None:
    """Seconds for ``NuclearNormCompletion`` to reach the objective at which a peer stops.

    Ratings have their mean taken out. Our time is that of a whole fit from cells in memory, with
    the fewest iterations that do as well; the last two columns are for the default tolerance.
    """
    ratings = track.load("ml-1m")[0]
    ratings = replace(ratings, values=ratings.values - ratings.values.mean())
    shape, rank = ((3000, 600), 20) if track.data else ((30, 10), 2)
    table = from_table(make_low_rank(*shape, rank=rank, noise=0.5, observed=0.5, random_state=0)[0])
    edge = round(0.5 * sum((size / 2) ** 0.5 for size in shape))
    r, fancy = [track.rscript, HERE / "softimpute.R"], [track.python, HERE / "fancy.py"]
    races = [
        ("ML-1M", ratings, "softImpute", r, 25, 30),
        ("ML-1M", ratings, "softImpute", r, 60, 15),
        ("Table", table, "fancyimpute", fancy, edge, None),
        ("Table", table, "fancyimpute", fancy, edge, rank + 5),
    ]
    titles = "Its objective", "Its seconds", "Our seconds", "Ratio", "Default seconds", "Gap"
    show("Data", "alpha", "Most rank", "Peer", *titles, header=True)
    for name, cells, peer, command, alpha, most in races if track.data else races[1:3]:
        with TemporaryDirectory() as folder:
            np.array([cells.rows, cells.columns, cells.values]).tofile(Path(folder, "train.bin"))
            printed = track.launch([*command, folder, str(alpha), str(most or 0)])
        model = subspan.NuclearNormCompletion(most, alpha=alpha, n_jobs=track.threads)
        default = f"{_best_time(model.set_params(random_state=0), cells, 2):.2f}"
        gap, figures = f"{model.duality_gap_:.0e}", ["not installed", *"---"]
        if printed:
            theirs, goal = map(float, printed.split())
            _best_time(model.set_params(tol=1e-5, max_iter=40), cells, 1)
            model.set_params(max_iter=int((model.history_["objective"] <= goal).idxmax()))
            ours = _best_time(model, cells, 3)
            reached = _objective(model, cells) <= goal
            figures = [f"{goal:.1f}", f"{theirs:.2f}"]
            figures += [f"{ours:.2f}", f"{theirs / ours:.1f}"] if reached else ["never", "-"]
        show(name, alpha, most or "-", peer, *figures, default, gap)


def _observations(cells: Cells) -> subspan.Observations:
    return subspan.Observations.from_triplets(cells.rows, cells.columns, cells.values)


def _best_time(model, cells: Cells, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            start = time.perf_counter()
            model.fit(_observations(cells))
            times.append(time.perf_counter() - start)
    return min(times)


def _objective(model, cells: Cells) -> float:
    """From the model's public attributes, and not from the solver's own report."""
    rows, columns = model.row_offsets_, model.mean_ + model.column_offsets_
    left = np.column_stack([model.row_factors_, rows, np.ones(rows.size)])
    right = np.column_stack([model.components_.T, np.ones(columns.size), columns])
    spectrum = np.linalg.svdvals(np.linalg.qr(left, "r") @ right.T)
    misfit = model.predict_entries(cells.rows, cells.columns) - cells.values
    return misfit @ misfit / 2 + model.alpha * spectrum.sum()


def exact_recovery(track: Track, names: list[str]) -> None:
    """Noiseless matrices of known rank: the error on random cells, the time and the peak memory."""
    show("Side", "Rank", "Condition", "Cells", "Method", "Error", "Seconds", "Peak MB", header=True)
    hard = [(1000, 5, 1000, int(2.5 * 5 * 1995), kind) for kind in ("gauss-newton", "lmafit")]
    large = [(100_000, 10, 1, 12_000_000, kind) for kind in ("gauss-newton", "lmafit")]
    for case in hard + large if track.data else [(40, 2, 10, 800, "gauss-newton")]:
        if track.data:  # A process of its own has a peak of its own.
            command = [sys.executable, "-m", "benchmarks.solvers", json.dumps(case)]
            error, seconds, peak = json.loads(track.launch(command))
        else:
            error, seconds, peak = _recover(*case)
        sizes = (f"{number:,}" for number in case[:4])
        show(*sizes, METHODS[case[4]].__name__, f"{error:.0e}", f"{seconds:.1f}", f"{peak:,.0f}")


def _recover(side: int, rank: int, condition: float, n_cells: int, method: str) -> list[float]:
    cells, left, right = make_sampled_matrix(
        side, side, n_cells, rank=rank, condition=condition, random_state=0
    )
    model = METHODS[method](rank, standardize=False, tol=1e-7, random_state=0)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(cells)
    seconds = time.perf_counter() - start
    rows, columns = np.random.default_rng(1).integers(side, size=(2, 100 * side))[:, :200_000]
    truth = np.vecdot(left[rows], right[columns])
    error = rmse(truth, model.predict_entries(rows, columns)) / rmse(truth, 0 * truth)
    return [error, seconds, peak_bytes() / 1e6]


def published_defaults(track: Track, names: list[str]) -> None:
    """Held-out RMSE and seconds at default settings, validation included."""
    sets = {name: track.load(name) for name in names or ("ml-100k", "bfi", "camp-fire")}
    show("Method", *sets, header=True)
    for kind in *PUBLISHED, subspan.ALS:
        figures = []
        for train, test in sets.values():
            data = train.dense() if train.is_table else _observations(train)
            model, times = kind(random_state=0, n_jobs=track.threads), []
            for _ in range(2 if track.data else 1):
                start = time.perf_counter()
                model.fit(data)
                times.append(time.perf_counter() - start)
            error = rmse(test.values, model.predict_entries(test.rows, test.columns))
            figures.append(f"{error:#.4g} in {min(times):.2f} s")
        show(kind.__name__, *figures)


SUITES = nuclear_norm_race, exact_recovery, published_defaults

if __name__ == "__main__":
    print(json.dumps(_recover(*json.loads(sys.argv[1]))))
