"""Plot how the trackers recover when the subspace of a stream jumps.

    python examples/subspace_jump.py [--rows 4500] [-o subspace_jump.png]

Fifty sensors in unrelated units share four patterns, which are drawn anew twice. Three readings in
ten are missing. A tracker that is told to forget nothing is shown too, as the case that fails.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

from subspan import GROUSE, PETRELS
from subspan.datasets import make_stream

WINDOW = 25
TRACKERS = {
    "PETRELS": PETRELS(random_state=0),
    "GROUSE": GROUSE(random_state=0),
    "GROUSE, forgetting=1": GROUSE(forgetting=1, random_state=0),
}


def follow(n_rows):
    """For each tracker, the error of its filled values in each window, and the rows' scores."""
    X, truth = make_stream(n_rows, 50, rank=4, n_jumps=2, noise=0.05, observed=0.7, random_state=0)
    units, results = np.geomspace(1e-3, 1e3, 50), {}
    for name, tracker in TRACKERS.items():
        filled, scores = clone(tracker).track((X + 100) * units)
        squares = np.where(np.isnan(X), filled / units - 100 - truth, np.nan) ** 2
        windows = squares[: n_rows // WINDOW * WINDOW].reshape(n_rows // WINDOW, -1)
        results[name] = np.sqrt(np.nanmean(windows, axis=1)), scores
    return results


def draw(results):
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for name, (errors, _) in results.items():
        above.semilogy(WINDOW * (np.arange(errors.size) + 0.5), errors, label=name)
    above.axhline(0.05, color="grey", linestyle="--", label="Noise")
    above.set(ylabel="Error of the filled values")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    below.semilogy(results["PETRELS"][1], linewidth=0.5)
    below.set(xlabel="Row", ylabel="PETRELS' score")
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=4500)
    parser.add_argument("-o", "--output", default="subspace_jump.png")
    options = parser.parse_args(arguments)
    draw(follow(options.rows)).savefig(options.output, dpi=90)


if __name__ == "__main__":
    main()
