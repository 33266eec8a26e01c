"""Fits timed beside peers. Each time is the best of up to five fits, and starts from memory."""

from itertools import product

from benchmarks.race import Result, Track, show

COLUMNS = "Method", "Setting", "RMSE", "Seconds", "Peak MB", "Time over ours"
ALS = [
    {"method": "ALS", "n_components": rank, "max_iter": sweeps}
    for rank, sweeps in product((14, 30), (3, 4, 5, 6, 8, 12))
]
LIBMF = [
    {"rank": rank, "epochs": epochs, "l2": l2, "rate": rate}
    for rank, epochs, (l2, rate) in product(
        (16, 32, 64), (4, 5, 6, 8, 12), ((0.03, 0.1), (0.04, 0.1), (0.05, 0.1), (0.04, 0.15))
    )
]
CMFREC = [
    {"k": rank, "niter": sweeps, "lambda_": penalty, "scale_lam": scaled}
    for rank, sweeps, (penalty, scaled) in product(
        (10, 20, 40), (4, 6, 10), ((15, False), (20, False), (27, False), (0.06, True))
    )
]
MYFM = {
    "ml-100k": {"rank": 10, "sweeps": 512, "ordinal": True, "implicit": True},
    "ml-1m": {"rank": 32, "sweeps": 100},
}


def als(track: Track, names: list[str]) -> None:
    """For each method, the fastest setting in its grid that reaches a stated RMSE on ML-1M."""
    cells, most = track.load("ml-1m"), None if track.data else 1
    grids = {"subspan_model": ALS, "libmf": LIBMF, "cmfrec": CMFREC}
    results = {name: track.run(name, grid[:most], *cells) for name, grid in grids.items()}
    show("Goal", *COLUMNS, header=True)
    for goal in (0.855, 0.851) if track.data else (2,):
        ours = None
        for name, tried in results.items():
            reached = [result for result in tried if result.rmse <= goal]
            best = min(reached, key=lambda result: result.seconds, default=None)
            if tried and not best:
                show(goal, name, "never", f"{min(result.rmse for result in tried):.4f}", *"---")
                continue
            # Peak memory is the whole process's, so measure it again with this setting alone.
            again = track.run(name, [best.setting], *cells) if best else []
            again = [best._replace(megabytes=result.megabytes) for result in again]
            ours = ours or again
            show(goal, *_line(name, again, ours))
    untuned = track.run("subspan_model", [{"method": "ALS"}], *cells)
    show("none", *_line("subspan_model", untuned, untuned))


def default(track: Track, names: list[str]) -> None:
    """The default fit, all tuning included, beside myFM on ratings."""
    show("Data", *COLUMNS, header=True)
    for name in names or MYFM:
        _pair(track, name, {}, "myfm", MYFM.get(name, MYFM["ml-1m"]))


def table(track: Track, names: list[str]) -> None:
    """Fitting and filling a table, beside IterativeImputer at its defaults."""
    show("Data", *COLUMNS, header=True)
    for name in names or ("aqi-36", "camp-fire"):
        _pair(track, name, {"table": True}, "scikit_learn", {"method": "IterativeImputer"})


def _pair(track: Track, data: str, own: dict, peer: str, setting: dict) -> None:
    cells = track.load(data)
    ours = track.run("subspan_model", [{"method": "LowRankImputer", **own}], *cells)
    show(data, *_line("subspan_model", ours, ours))
    show(data, *_line(peer, track.run(peer, [setting], *cells), ours))


def _line(name: str, results: list[Result], ours: list[Result]) -> list[str]:
    if not results:
        return [name, "not installed", *"----"]
    setting, seconds, megabytes, rmse, _ = results[0]
    options = [f"{key}={value}" for key, value in setting.items() if key not in ("method", "table")]
    figures = (
        f"{rmse:.4f}",
        f"{seconds:.3f}",
        f"{megabytes:.0f}",
        f"{seconds / ours[0].seconds:.1f}",
    )
    return [setting.get("method", name), ", ".join(options) or "defaults", *figures]


SUITES = als, default, table
