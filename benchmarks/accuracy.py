"""Held-out error and interval coverage of the default model."""

import time

import numpy as np

import subspan
from benchmarks.data import RATINGS, TABLES
from benchmarks.race import Track, show
from subspan.datasets import make_low_rank
from subspan.metrics import coverage, rmse

PEERS = {
    "IterativeImputer": ("scikit_learn", [{"method": "IterativeImputer"}]),
    "KNNImputer": (
        "scikit_learn",
        [{"method": "KNNImputer", "n_neighbors": k, "weights": "distance"} for k in (2, 5, 12, 30)],
    ),
    "soft-impute": (
        "soft_impute",
        [{"share": s} for s in (0.3, 0.2, 0.1, 0.05, 0.02, 0.007, 0.002)],
    ),
}
LINKS = {
    "1/(1+exp(-4z))": lambda z: 1 / (1 + np.exp(-4 * z)),
    "tanh(2z)+0.1z": lambda z: np.tanh(2 * z) + 0.1 * z,
    "exp(0.7z)": lambda z: np.exp(0.7 * z),
    "round(z), from -2 to 2": lambda z: np.clip(np.round(z), -2, 2),
}


def ratings(track: Track, names: list[str]) -> None:
    """RMSE, and the share of test cells in the 90% intervals: overall, and in thirds."""
    show("Data", "Offsets", "`ALS`", "Default", "Covered", "By row count", "By width", header=True)
    for name in names or RATINGS:
        train, test = track.load(name)
        data = subspan.Observations.from_triplets(train.rows, train.columns, train.values)
        models = subspan.ALS(0), subspan.ALS(), subspan.LowRankImputer()
        errors = []
        for model in models:
            model.set_params(random_state=0, n_jobs=track.threads).fit(data)
            errors.append(rmse(test.values, model.predict_entries(test.rows, test.columns)))
        show(
            name, *(f"{error:.4f}" for error in errors), *interval_coverage(models[-1], train, test)
        )


def tables(track: Track, names: list[str]) -> None:
    """RMSE beside peers, given standardised columns and their best setting on the test cells."""
    show("Data", *PEERS, "Default", "Ratio", "Covered", "By row count", "By width", header=True)
    for name in names or TABLES:
        train, test = track.load(name)
        peers = [
            min(result.rmse for result in track.run(*peer, train, test, patience=0))
            for peer in PEERS.values()
        ]
        model = subspan.LowRankImputer(random_state=0, n_jobs=track.threads).fit(train.dense())
        error = rmse(test.values, model.predict_entries(test.rows, test.columns))
        errors = (f"{value:.4g}" for value in (*peers, error))
        show(name, *errors, f"{error / min(peers):.3f}", *interval_coverage(model, train, test))


def links(track: Track, names: list[str]) -> None:
    """Planted 400 x 300, rank 4, 25% observed, 2% noise: hidden error in standard deviations."""
    shape, seeds = ((400, 300), range(5)) if track.data else ((60, 40), range(1))
    show("Link", "Best linear fit", "Default", "Default, worst seed", "Seconds", header=True)
    for name, link in LINKS.items():
        results = []
        for seed in seeds:
            rng = np.random.default_rng(seed + 100)
            truth = link(make_low_rank(*shape, rank=4, random_state=seed)[1])
            truth, gaps = truth / truth.std(), rng.random(shape) > 0.25
            table = np.where(gaps, np.nan, truth + 0.02 * rng.standard_normal(shape))
            models = [subspan.ALS(rank, scale="shared") for rank in (4, 8, 14, 30)]
            errors = []
            for model in *models, subspan.LowRankImputer():
                start = time.perf_counter()
                filled = subspan.complete(table, model.set_params(n_jobs=track.threads))
                errors.append(rmse(truth[gaps], filled[gaps]))
            results.append((min(errors[:-1]), errors[-1], time.perf_counter() - start))
        (linear, ours, seconds), worst = np.median(results, axis=0), np.max(results, axis=0)[1]
        show(name, f"{linear:.3f}", f"{ours:.4f}", f"{worst:.4f}", f"{seconds:.1f}")


def interval_coverage(model, train, test) -> list[str]:
    """Percentages: overall, in thirds by the row's count, and in thirds by width."""
    rows = test.rows if model.row_labels_.dtype.kind == "i" else model.row_labels_[test.rows]
    low, high = model.predict_interval(rows, test.columns, level=0.9)
    counts = np.bincount(train.rows, minlength=train.shape[0])[test.rows]
    groups = [[slice(None)]]
    groups += [np.array_split(np.argsort(key, kind="stable"), 3) for key in (counts, high - low)]
    return [
        ", ".join(f"{100 * coverage(test.values[at], low[at], high[at]):.1f}" for at in parts)
        for parts in groups
    ]


SUITES = ratings, tables, links
