"""Plot what PCA recovers from samples of unequal quality, in theory and in simulation.

    python examples/heteroscedastic_pca.py [--sizes 100 1000] [--draws 20] [-o heteroscedastic.png]

These are the figures of Balzano's 2017 talk. Recovery is the squared cosine between a component and
its estimate. Bands hold the middle half of the draws.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from subspan.theory import pca_recovery, recovery_threshold, simulate_pca

C = 10  # Samples per feature.
AMPLITUDES = 1, 0.8
VARIANCES = 0.1, 3.25
MEAN_ONE = {
    "All at 1": ([1], [1]),
    "99% at 1.01,\n1% at 0.01": ([1.01, 0.01], [0.99, 0.01]),
    "99% at 0.01,\n1% at 99.01": ([0.01, 99.01], [0.99, 0.01]),
}


def contamination(axes, n_features, n_draws):
    """Plain PCA as a noisy source takes over from a clean one."""
    shares, n = np.linspace(0, 1, 201), C * n_features
    coarse = shares[:: 10 if n_draws > 2 else 50]
    sizes = [[n - noisy, noisy] for noisy in np.rint(n * coarse)]
    draws = [
        simulate_pca(each, n_features, AMPLITUDES, VARIANCES, n_draws=n_draws, random_state=seed)
        for seed, each in enumerate(sizes)
    ]
    low, high = np.quantile([each.subspace for each in draws], [0.25, 0.75], axis=1)
    for j, theta in enumerate(AMPLITUDES):
        limit = pca_recovery(C, theta, VARIANCES, np.column_stack([1 - shares, shares]))
        axes.plot(shares, limit.subspace, color=f"C{j}", label=rf"$\theta = {theta}$")
        axes.fill_between(coarse, low[:, j], high[:, j], color=f"C{j}", alpha=0.3, linewidth=0)
    axes.set(title=f"{n:,} samples of {n_features:,} features", ylabel="Recovery", ylim=(0, 1))
    axes.set(xlabel="Share at variance 3.25, the rest at 0.1", xlim=(0, 1))
    axes.legend(frameon=False)


def mean_variance_one(axes):
    """The mean variance does not tell how well plain PCA does."""
    places = np.arange(len(MEAN_ONE))
    for shift, weights, label in (-0.2, None, "Plain PCA"), (0.2, "optimal", "Optimal weights"):
        found = [pca_recovery(C, 1, v, p, weights).subspace for v, p in MEAN_ONE.values()]
        bars = axes.bar(places + shift, found, 0.4, label=label, color="C2" if weights else "C7")
        axes.bar_label(bars, fmt="%.3f", fontsize=8)
    axes.set_xticks(places, MEAN_ONE, fontsize=8)
    axes.set(title="Three ways to a mean variance of 1", ylim=(0, 1.25), yticks=[0, 0.5, 1])
    axes.legend(frameon=False, ncols=2, loc="upper center", fontsize=9)


def recovery_map(axes, x, y, recovery):
    return axes.contourf(x, y, recovery, levels=np.linspace(0, 1, 11))


def two_variances(axes):
    """Along the line, the mean variance is 1.74, and equal variances do best."""
    v, p = np.linspace(0, 6, 121), (0.7, 0.3)
    recovery = pca_recovery(C, 1, np.stack(np.meshgrid(v, v), axis=-1), p).subspace
    image = recovery_map(axes, v, v, recovery)
    axes.plot([0, 1.74 / p[0]], [1.74 / p[1], 0], "w--", 1.74, 1.74, "wo")
    axes.set(title="Two variances", xlabel="Variance of 70%", ylabel="Variance of 30%")
    return image


def size_and_amplitude(axes, variances, proportions, title):
    """Below the line, nothing is recovered."""
    c, theta = np.linspace(0.02, 2, 100), np.linspace(0, 2.5, 101)
    recovery_map(axes, c, theta, pca_recovery(c, theta[:, None], variances, proportions).subspace)
    axes.plot(c, recovery_threshold(c, variances, proportions), "w--")
    axes.set(title=title, xlabel="Samples per feature", ylabel=r"Amplitude $\theta$", ylim=(0, 2.5))


def draw(sizes, n_draws):
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    top, bottom = figure.subplots(2, 3)
    for axes, size in zip(top[:2], sizes, strict=True):
        contamination(axes, size, n_draws)
    mean_variance_one(top[2])
    image = two_variances(bottom[0])
    size_and_amplitude(bottom[1], [1], [1], "All at variance 1")
    size_and_amplitude(bottom[2], [0.8, 1.8], [0.8, 0.2], "80% at 0.8, 20% at 1.8")
    figure.colorbar(image, ax=bottom[2], label="Recovery")
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs=2, default=[100, 1000], help="of features")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("-o", "--output", default="heteroscedastic.png")
    options = parser.parse_args(arguments)
    figure = draw(options.sizes, options.draws)
    figure.savefig(options.output, dpi=90)
    return figure


if __name__ == "__main__":
    main()
