"""Compare the published methods on noiseless matrices: python examples/compare_solvers.py FIGURE

"phases" shows which ranks each method recovers from how many cells. "times" shows each method's
error against time, on a well-conditioned and on an ill-conditioned matrix.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning

import subspan
from subspan.datasets import make_sampled_matrix

# The convex methods are not told the rank. For the variational one, it is a bound.
METHODS = {
    "NuclearNormCompletion": lambda rank: subspan.NuclearNormCompletion(alpha=0),
    "SoftImpute": lambda rank: subspan.SoftImpute(alpha=1e-5),
    "APGL": lambda rank: subspan.APGL(alpha=1e-5),
    "FPCA": lambda rank: subspan.FPCA(alpha=1e-5),
    "SVT": lambda rank: subspan.SVT(early_stopping=False),
    "IteratedSVD": subspan.IteratedSVD,
    "LMaFit": subspan.LMaFit,
    "OptSpace": subspan.OptSpace,
    "VariationalCompletion": subspan.VariationalCompletion,
    "GaussNewtonCompletion": subspan.GaussNewtonCompletion,
}
RECOVERED = 1e-3


def attempt(name: str, problem: tuple, **settings) -> tuple[float, float, bool]:
    """The relative error, the processor's seconds, and whether the method converged."""
    cells, left, right = problem
    model = METHODS[name](left.shape[1])
    model.set_params(standardize=False, random_state=0, n_jobs=1, **settings)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(cells)
    seconds, truth = time.process_time() - start, left @ right.T
    found = model.predict_entries(*np.indices(truth.shape).reshape(2, -1))
    return np.linalg.norm(found - truth.ravel()) / np.linalg.norm(truth), seconds, model.converged_


def recovery_rates(name: str, side: int, ranks, shares, trials: int) -> np.ndarray:
    """For each rank and share of cells. Past its first failure outright, a rank is not tried on."""
    rates = np.zeros((len(ranks), len(shares)))
    for i, rank in enumerate(ranks):
        for j, share in reversed(list(enumerate(shares))):
            make = partial(make_sampled_matrix, side, side, int(share * side**2), rank=rank)
            fits = (
                attempt(name, make(random_state=seed), tol=1e-5, max_iter=1500)
                for seed in range(trials)
            )
            rates[i, j] = np.mean([error < RECOVERED for error, _, _ in fits])
            if not rates[i, j]:
                break
    return rates


def phases(side: int, size: int, trials: int) -> Figure:
    ranks, shares = 2 * np.arange(1, size + 1), np.linspace(0.9, 0, size, endpoint=False)[::-1]
    figure = Figure((10, 4.6), layout="constrained")
    grid = figure.subplots(2, 5, sharex=True, sharey=True)
    for axes, name in zip(grid.flat, METHODS, strict=True):
        rates = recovery_rates(name, side, ranks, shares, trials)
        mesh = axes.pcolormesh(shares, ranks, rates, cmap="Blues", vmin=0, vmax=1)
        axes.plot(ranks * (2 * side - ranks) / side**2, ranks, color="tab:red", scalex=False)
        axes.set_title(name.removesuffix("Completion"), size=10)
    figure.colorbar(mesh, ax=grid, label=f"Share of trials with error below {RECOVERED:g}")
    figure.supxlabel(f"Share of the {side} x {side} cells observed. Red: the degrees of freedom")
    figure.supylabel("Rank")
    return figure


def times(side: int, budget: float) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    grid = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (condition, multiple) in zip(grid, [(1, 8), (1000, 2.5)], strict=True):
        count = min(int(multiple * 5 * (2 * side - 5)), side**2)
        problem = make_sampled_matrix(
            side, side, count, rank=5, condition=condition, random_state=0
        )
        for name in METHODS:
            attempt(name, problem, max_iter=1)  # Kernels load outside the timings.
            points = []
            for limit in 2 ** np.arange(12):
                error, seconds, converged = attempt(name, problem, tol=1e-8, max_iter=int(limit))
                points.append((seconds, error))
                if converged or error < 1e-7 or seconds > budget:
                    break
            axes.loglog(*np.transpose(points), ".-", label=name)
        axes.set_title(f"Condition {condition:,}; {multiple} times the degrees of freedom", size=10)
        axes.set(xlabel="Seconds on one core", ylim=(1e-8, 10))
    grid[0].set_ylabel(f"Relative error, {side:,} x {side:,} of rank 5")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", fontsize=9)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["phases", "times"])
    parser.add_argument("--tiny", action="store_true", help="only check that it runs")
    parser.add_argument("-o", "--output", help="by default FIGURE.png")
    options = parser.parse_args(arguments)
    if options.figure == "phases":
        figure = phases(16, 1, 1) if options.tiny else phases(50, 8, 3)
    else:
        figure = times(12, 0) if options.tiny else times(1000, 0.8)
    figure.savefig(options.output or f"{options.figure}.png", dpi=90)


if __name__ == "__main__":
    main()
