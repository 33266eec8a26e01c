"""Plot how a monotone link raises the effective rank of a low-rank matrix.

    python examples/effective_rank.py [--size 1000] [--rank 50] [-o effective_rank.png]

These are the two plots of Balzano's 2017 talk. The talk does not give the matrix's scale, so here
it is a product of standard Gaussian factors.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from subspan import effective_rank

GAINS = 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6
LEVELS = 5, 10, 20, 40, 60, 80, 100, 120


def quantise(Z, levels):
    """Round to evenly spaced levels from the least entry to the greatest."""
    spacing = np.ptp(Z) / (levels - 1)
    return Z.min() + spacing * np.round((Z - Z.min()) / spacing)


def draw(size, rank):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((size, rank)) @ rng.standard_normal((rank, size))
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.plot(GAINS, [effective_rank(expit(gain * Z), 0.01) for gain in GAINS], "o-")
    left.set(title=r"Logistic link, $\epsilon = 0.01$", xlabel=r"$\gamma$ in $1/(1+e^{-\gamma Z})$")
    right.plot(LEVELS, [effective_rank(quantise(Z, levels), 0.001) for levels in LEVELS], "o-")
    right.set(title=r"Rounding, $\epsilon = 0.001$", xlabel="Number of levels")
    left.set(ylabel="Effective rank", ylim=(0, 1.03 * size))
    for axes in left, right:
        axes.axhline(rank, color="grey", linestyle="--", label=f"Rank of Z: {rank}")
    right.legend(loc="center right", frameon=False)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--rank", type=int, default=50)
    parser.add_argument("-o", "--output", default="effective_rank.png")
    options = parser.parse_args(arguments)
    draw(options.size, options.rank).savefig(options.output, dpi=90)


if __name__ == "__main__":
    main()
