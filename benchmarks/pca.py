"""Heteroscedastic PCA: recovery beside the theory, real sources of unequal quality, and speed."""

import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from benchmarks.data import from_table, split
from benchmarks.race import Track, show
from subspan import EmptyColumnWarning, HeteroscedasticPCA, WeightedPCA
from subspan.datasets import make_sources
from subspan.metrics import rmse, subspace_error
from subspan.theory import pca_recovery

SETTINGS = (
    ((0.5, 0.5), (0.1, 3.25)),
    ((0.1, 0.9), (0.1, 3.25)),
    ((0.5, 0.5), (1, 1.5)),
    ((0.1, 0.9), (1, 3.25)),
)


def _streamed(X, groups):
    model = HeteroscedasticPCA(1)
    for start in range(0, len(X), 100):
        model.partial_fit(X[start : start + 100], groups=groups[start : start + 100])
    return model


def pca_sources(track: Track, names: list[str]) -> None:
    """Recovery of a component of amplitude 1, at 10 samples per feature, with unknown variances."""
    d, n_draws = (500, 20) if track.data else (10, 1)
    fits = {
        "Plain PCA": lambda X, groups: HeteroscedasticPCA(1, noise="equal").fit(X),
        "Groups known": lambda X, groups: HeteroscedasticPCA().fit(X, groups=groups),
        "Groups unknown": lambda X, groups: HeteroscedasticPCA().fit(X),
        "WeightedPCA, groups known": lambda X, groups: WeightedPCA().fit(X, groups=groups),
        "One pass of partial_fit": _streamed,
    }
    show("Shares", "Variances", "Optimal limit", *fits, header=True)
    for p, v in SETTINGS if track.data else SETTINGS[:1]:
        found = np.zeros(len(fits))
        for seed in range(n_draws):
            counts = np.rint(np.multiply(p, 10 * d)).astype(int)
            X, groups, truth = make_sources(counts, d, 1, v, random_state=seed)
            leading = (fit(X, groups).components_[0] for fit in fits.values())
            found += [(component @ truth[0]) ** 2 / n_draws for component in leading]
        limit = pca_recovery(10, 1, v, p, "optimal").subspace
        show(
            *(", ".join(map(str, each)) for each in (p, v)), *(f"{x:.3f}" for x in (limit, *found))
        )


def _purpleair_and_reference(folder: Path):
    """A row for each low-cost sensor and for each distinct reference series; a column a day."""
    days = pd.read_csv(folder / "purpleair-vs-reference/daily.csv.gz")
    sensors, references = (
        days.pivot_table(value, "sensor_index", "DAILY") for value in ("A_B_Avg", "conc")
    )
    # Sensors that stand by one monitor repeat its readings, which would give away test cells.
    monitors: list[pd.Series] = []
    for _, series in references.iterrows():
        for place, monitor in enumerate(monitors):
            if (shared := (series - monitor).dropna()).size and (shared == 0).mean() > 0.9:
                monitors[place] = monitor.combine_first(series)
                break
        else:
            monitors.append(series)
    kinds = np.repeat(["reference", "PurpleAir"], [len(monitors), len(sensors)])
    return np.vstack([*monitors, sensors]), kinds


def _camp_fire(folder: Path):
    readings = pd.read_csv(folder / "camp-fire-pm25/pm25.csv", index_col=0)
    sites = pd.read_csv(folder / "camp-fire-pm25/sites.csv", index_col=0)
    return readings.to_numpy().T, sites.loc[
        readings.columns, "deploymentType"
    ].str.lower().to_numpy()


def _purpleair(folder: Path):
    readings = pd.read_csv(folder / "purpleair-scaqmd/pm25.csv", index_col=0)
    return readings.dropna(axis=1, how="all").to_numpy().T, None


def _survey(folder: Path):
    answers = pd.read_csv(folder / "bfi/bfi.csv")
    return answers.filter(regex=r"^[ACENO]\d$").to_numpy(float), None


REAL = {
    "PurpleAir and reference": _purpleair_and_reference,
    "Camp Fire": _camp_fire,
    "PurpleAir, California": _purpleair,
    "bfi survey": _survey,
}


def pca_real(track: Track, names: list[str]) -> None:
    """A fifth of the cells held out, under each model of the noise, with the rank that it chooses.

    The gain is the log density of the held-out cells given the others, per cell, over equal noise.
    """
    show("Data", "Noise", "Rank", "RMSE", "MAE", "Gain", "Noise s.d.", header=True)
    planted = make_sources([30, 30], 12, [4, 2], [0.1, 1], random_state=0)[:2]
    sets = {name: load(track.data) for name, load in REAL.items()} if track.data else {"-": planted}
    for name, (table, kinds) in sets.items():
        train, test = split(from_table(table))
        X = train.dense()
        for noise in ["equal", "group", "sample"] if kinds is not None else ["equal", "sample"]:
            groups = kinds if noise == "group" else None
            with warnings.catch_warnings(action="ignore", category=EmptyColumnWarning):
                model = HeteroscedasticPCA(noise=noise, n_jobs=track.threads).fit(X, groups=groups)
            estimates = model.denoise(X, groups)[test.rows, test.columns]
            whole, seen = (model.score_samples(each, groups).sum() for each in (table, X))
            density = (whole - seen) / test.values.size
            if noise == "equal":
                baseline = density
            errors = rmse(test.values, estimates), np.nanmean(np.abs(test.values - estimates))
            figures = [f"{error:.3f}" for error in errors] + [f"{density - baseline:.2f}"]
            show(name, noise, model.rank_, *figures, _levels(model, kinds))


def _levels(model: HeteroscedasticPCA, kinds) -> str:
    spreads = np.sqrt(model.noise_variance_)
    if model.groups_ is not None:
        return ", ".join(f"{g} {s:.2f}" for g, s in zip(model.groups_, spreads, strict=True))
    if np.ndim(spreads) and kinds is not None:
        medians = pd.Series(spreads).groupby(kinds).median()
        return "medians: " + ", ".join(f"{kind} {s:.2f}" for kind, s in medians.items())
    if np.ndim(spreads):
        return "{:.2f} to {:.2f}".format(*np.quantile(spreads, [0.05, 0.95]))
    return f"{spreads:.2f}"


def _best_time(track: Track, fit, patience: float = 2):
    """The result, and the least seconds of up to five runs by the clock and on the processor."""
    times = []
    with threadpool_limits(track.threads):
        while len(times) < (5 if track.data else 1) and sum(wall for wall, _ in times) < patience:
            wall, processor = time.perf_counter(), time.process_time()
            result = fit()
            times.append((time.perf_counter() - wall, time.process_time() - processor))
    return result, [f"{seconds:.2f}" for seconds in np.min(times, axis=0)]


def pca_speed(track: Track, names: list[str]) -> None:
    """Rank 10 with no gaps, beside scikit-learn's solvers."""
    n, d = (100_000, 500) if track.data else (200, 12)
    show("Data", "Method", "Seconds", "CPU seconds", "Subspace error", header=True)
    cases = {
        "Equal noise": (np.linspace(10, 2, 10), [1, 1]),
        "Two sources": (np.linspace(10, 2, 10), [0.1, 3.25]),
        "Two sources, weak signal": (np.linspace(1, 0.3, 10), [0.1, 3.25]),
    }
    for name, (amplitudes, variances) in list(cases.items())[: 3 if track.data else 1]:
        X, groups, truth = make_sources([n // 2] * 2, d, amplitudes, variances, random_state=1)
        solvers = ["covariance_eigh", "randomized", "arpack"][: 3 if name == "Equal noise" else 1]
        fits = {f"scikit-learn, {each}": (PCA(10, svd_solver=each), {}) for each in solvers}
        for title, given in ("Groups known", {"groups": groups}), ("Groups unknown", {}):
            fits[title] = HeteroscedasticPCA(10, n_jobs=track.threads), given
        for title, (model, given) in fits.items():
            _, seconds = _best_time(track, partial(model.fit, X, **given))
            show(name, title, *seconds, f"{subspace_error(truth, model.components_):.4f}")


def pca_gaps(track: Track, names: list[str]) -> None:
    """Rank 10 with gaps, beside statsmodels' PCA with EM filling. RMSE is from the true signal.

    The peer runs with its faster eigensolver, at its own tolerance and at looser ones.
    """
    from statsmodels.multivariate.pca import PCA as Peer

    show("Data", "Method", "Seconds", "CPU seconds", "RMSE in the gaps", header=True)
    cases = (20_000, 200, 0.8, [1, 1]), (5000, 500, 0.5, [1, 1]), (20_000, 200, 0.8, [0.1, 3.25])
    for n, d, observed, variances in cases if track.data else [(100, 24, 0.9, [1, 1])]:
        sizes, amplitudes = [n // 2] * 2, np.linspace(10, 2, 10)
        X = make_sources(sizes, d, amplitudes, variances, observed=observed, random_state=1)[0]
        signal, gaps = make_sources(sizes, d, amplitudes, [0, 0], random_state=1)[0], np.isnan(X)
        ours = HeteroscedasticPCA(10, n_jobs=track.threads)
        fits = {"HeteroscedasticPCA": lambda X=X, ours=ours: ours.fit(X).denoise(X)}
        for tol in (5e-8, 1e-2, 1e-1) if track.data else [1e-1]:
            settings = {"standardize": False, "missing": "fill-em", "method": "eig", "tol_em": tol}
            fits[f"statsmodels, tol_em={tol:g}"] = lambda X=X, s=settings: (
                Peer(X, 10, **s).projection
            )
        name = f"{n:,} x {d}, {1 - observed:.0%} gaps, variances {variances[0]} and {variances[1]}"
        for title, fit in fits.items():
            filled, seconds = _best_time(track, fit)
            show(name, title, *seconds, f"{rmse(signal[gaps], filled[gaps]):.4f}")


SUITES = pca_sources, pca_real, pca_speed, pca_gaps
