"""The regression estimators beside their peers: speed, and error on real and planted data."""

import time
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.linalg import toeplitz
from sklearn.cross_decomposition import PLSRegression
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, MultiTaskLassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold

import subspan
from benchmarks.race import HERE, Track, show
from subspan.datasets import make_reduced_rank, make_trace_regression
from subspan.metrics import rmse
from subspan.theory import simulated_penalty

RIDGES = np.logspace(-2, 5, 29)


def _timed(call, patience=1.0):
    """The least seconds of up to five calls, and the last result."""
    times = []
    while len(times) < 5 and (not times or sum(times) < patience):
        start, result = time.perf_counter(), call()
        times.append(time.perf_counter() - start)
    return min(times), result


def _correlated(n, p, rho=0.8):
    """Neighbouring columns are correlated, and a quarter of them have a small effect."""
    rng = np.random.default_rng(p)
    X = rng.standard_normal((n, p)) @ np.linalg.cholesky(toeplitz(rho ** np.arange(p))).T
    return X, X[:, ::4] @ rng.normal(0, 0.3, -(-p // 4)) + rng.standard_normal(n)


def least_squares(track: Track, names: list[str]) -> None:
    """Milliseconds for a fit. Those of subspan and statsmodels include the standard errors."""
    show("Samples", "Features", "subspan", "statsmodels", "scikit-learn", header=True)
    for n, p in [(100, 5), (10_000, 50), (200_000, 100)] if track.data else [(50, 3)]:
        X, y = _correlated(n, p)
        ours, theirs = (
            _timed(partial(k().fit, X, y))[0] for k in (subspan.LeastSquares, LinearRegression)
        )
        peer = "not installed"
        if find_spec("statsmodels"):
            from statsmodels.regression.linear_model import OLS

            design = np.c_[np.ones(n), X]
            fits = (lambda m=m, d=design, y=y: OLS(y, d).fit(m).bse for m in ("qr", "pinv"))
            peer = f"{1e3 * min(_timed(fit)[0] for fit in fits):.2f}"
        show(f"{n:,}", p, f"{1e3 * ours:.2f}", peer, f"{1e3 * theirs:.2f}")


def best_subset(track: Track, names: list[str]) -> None:
    """Seconds to find and prove the subset with the least AIC, for 500 samples."""
    show("Features", "subspan", "leaps", "Ratio", "AIC", "AIC by leaps", header=True)
    for p in (15, 20, 30, 40, 50) if track.data else (6,):
        X, y = _correlated(500, p)
        subspan.BestSubset().fit(X[:, :3], y)
        seconds, model = _timed(partial(subspan.BestSubset().fit, X, y))
        theirs = ["not run", "-", "-"]
        if p <= 40:
            with TemporaryDirectory() as folder:
                np.savetxt(path := Path(folder, "data.csv"), np.c_[X, y], delimiter=",")
                printed = track.launch([track.rscript, HERE / "leaps.R", path])
            theirs[0] = "not installed"
            if printed:
                peer, aic = map(float, printed.split())
                theirs = [f"{peer:.4f}", f"{peer / seconds:.1f}", f"{aic:.4f}"]
        aic = f"{model.criterion_:.4f}" + " (unproven)" * (not model.proven_)
        show(p, f"{seconds:.4f}", *theirs[:2], aic, theirs[2])


def nuclear_trace(track: Track, names: list[str]) -> None:
    """Nuclear-norm trace regression of rank 3 at one penalty: 30 x 30, with 1,000 samples."""
    n, shape = (1000, (30, 30)) if track.data else (30, (4, 3))
    X, y, _ = make_trace_regression(n, shape, rank=3, noise=0.3, random_state=0)
    alpha, flat = simulated_penalty(X, 0.09, random_state=0), X.reshape(n, -1)

    def report(name, seconds, A):
        value = np.sum((y - flat @ A.ravel()) ** 2) / (2 * n) + alpha * np.linalg.norm(A, "nuc")
        show(name, f"{seconds:.4f}", f"{value:.9f}")

    show("Solver", "Seconds", "Objective", header=True)
    for tol in 1e-3, 3e-4, 1e-4, 1e-6:
        model = subspan.TraceRegression(alpha=alpha, fit_intercept=False, tol=tol)
        report(f"subspan, tol {tol:g}", _timed(partial(model.fit, X, y))[0], model.coef_)
    if not find_spec("cvxpy"):
        return show("CVXPY", "not installed", "-")
    import cvxpy as cp

    def solve(is_quadratic, eps):
        A = cp.Variable(shape)
        a = cp.vec(A, order="C")
        loss = cp.sum_squares(flat @ a - y)
        if is_quadratic:
            loss = cp.quad_form(a, flat.T @ flat, assume_PSD=True) - 2 * (y @ flat) @ a
        cp.Problem(cp.Minimize(loss / (2 * n) + alpha * cp.normNuc(A))).solve(cp.SCS, eps=eps)
        return A.value

    for form in "sum_squares", "quad_form":
        for eps in (1e-4, 1e-5, 1e-6) if track.data else (1e-4,):
            fit = _timed(partial(solve, form == "quad_form", eps), 0)
            report(f"CVXPY, SCS, {form}, eps {eps:g}", *fit)
    return None


def trace_methods(track: Track, names: list[str]) -> None:
    """Each method at its defaults, tuning included, on the same problem."""
    n, shape = (1000, (30, 30)) if track.data else (30, (4, 3))
    X, y, truth = make_trace_regression(n, shape, rank=3, noise=0.3, random_state=0)
    show("Method", "Relative error", "Rank", "Seconds", header=True)
    for method in ("nuclear", "schatten", "rank", "bayes") if track.data else ("rank",):
        model = subspan.TraceRegression(method, random_state=0, n_jobs=track.threads)
        seconds, _ = _timed(partial(model.fit, X, y), 0)
        error = np.linalg.norm(model.coef_ - truth) / np.linalg.norm(truth)
        show(method, f"{error:.3f}", model.rank_, f"{seconds:.2f}")


def many_responses(track: Track, names: list[str]) -> None:
    """Mean squared error over five folds, and seconds a fit, with all tuning inside each fold."""
    models = {
        "Mean": DummyRegressor(),
        "RidgeCV": RidgeCV(RIDGES),
        "ReducedRankRegression": subspan.ReducedRankRegression(
            random_state=0, n_jobs=track.threads
        ),
    }
    sets = {"planted": make_reduced_rank(30, 4, 3, rank=1, random_state=0)[:2]}
    if track.data:
        models["PLS, tuned"] = GridSearchCV(
            PLSRegression(), {"n_components": range(1, 11)}, scoring="neg_mean_squared_error"
        )
        models["MultiTaskLassoCV"] = MultiTaskLassoCV(alphas=30, eps=0.03)
        sets = {
            name: [
                pd.read_csv(track.data / name / f"{side}.csv.gz", index_col=0).to_numpy(float)
                for side in "xy"
            ]
            for name in ("yeast-cell-cycle", "mice-eqtl")
        }
    show("Data", "Method", "Error", "Seconds", header=True)
    for name, (X, Y) in sets.items():
        for title, model in models.items():
            errors, start = [], time.perf_counter()
            for train, test in KFold(5, shuffle=True, random_state=0).split(X):
                with warnings.catch_warnings(action="ignore"):
                    errors.append(
                        rmse(Y[test], model.fit(X[train], Y[train]).predict(X[test])) ** 2
                    )
            show(name, title, f"{np.mean(errors):.4f}", f"{(time.perf_counter() - start) / 5:.2f}")


def school(track: Track, names: list[str]) -> None:
    """RMSE of examination scores, on a random fifth of 15,362 pupils in 139 schools."""
    if track.data:
        cells = loadmat(track.data / "school/school.mat")
        X, y = (
            np.vstack(cells["X"][0]).astype(float),
            np.vstack(cells["Y"][0]).astype(float).ravel(),
        )
        tasks = np.repeat(range(cells["Y"].size), [len(scores) for scores in cells["Y"][0]])
    else:
        (X, y), tasks = _correlated(60, 3), np.arange(60) % 3
    test, train = np.split(np.random.default_rng(0).permutation(y.size), [y.size // 5])

    def ridge(X, rows):
        return RidgeCV(RIDGES).fit(X[rows], y[rows]).predict(X)

    def apart():
        each = [ridge(X, train[tasks[train] == task]) for task in range(tasks.max() + 1)]
        return np.array(each)[tasks, range(y.size)]

    def together():
        model = subspan.MultiTaskRegression(random_state=0, n_jobs=track.threads)
        return model.fit(X[train], y[train], tasks[train]).predict(X, tasks)

    fits = {
        "RidgeCV for each school": apart,
        "RidgeCV, pooled": partial(ridge, X, train),
        "RidgeCV, pooled, with offsets": partial(
            ridge, np.c_[X, np.eye(tasks.max() + 1)[tasks]], train
        ),
        "MultiTaskRegression": together,
    }
    show("Method", "RMSE", "Seconds", header=True)
    for title, fit in fits.items():
        seconds, predicted = _timed(fit, 0)
        show(title, f"{rmse(y[test], predicted[test]):.3f}", f"{seconds:.2f}")


SUITES = least_squares, best_subset, nuclear_trace, trace_methods, many_responses, school
