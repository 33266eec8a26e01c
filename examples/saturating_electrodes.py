"""Recover the readings of electrodes that saturate, and the concentrations behind them.

    python examples/saturating_electrodes.py [--samples 400] [-o saturating_electrodes.png]

Forty electrodes of one make each respond to their own mix of three ions, through a curve that
flattens at both ends. No gain and offset can undo that, but a monotone link can. The readings give
the mixes only up to a scale and a shift, so the plot aligns those with the truth.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from subspan import ALS, MonotoneCompletion
from subspan.datasets import make_low_rank
from subspan.metrics import rmse

NOISE = 0.5  # Millivolts.


def response(mix):
    """The electrodes' voltage in millivolts, which the models are not told."""
    return 200 + 100 * np.tanh(1.5 * mix)


def recover(n_samples):
    """The true mixes, the gaps, and for each model its readings and its estimate of the mixes."""
    seen, mix = make_low_rank(n_samples, 40, rank=3, observed=0.6, random_state=0)
    X = response(seen) + NOISE * np.random.default_rng(1).standard_normal(mix.shape)
    models = {
        "Linear, any rank": ALS(scale="shared", random_state=0),
        "Monotone link": MonotoneCompletion(3, loss="squared", scale="shared", random_state=0),
    }
    results = {}
    for name, model in models.items():
        readings = model.fit_transform(X)
        # The low-rank matrix, before it goes through the link.
        rows = model.row_offsets_[:, None] + model.row_factors_ @ model.components_
        index = model.mean_ + model.column_offsets_ + model.scale_ * rows
        results[name] = readings, np.polyval(np.polyfit(index.ravel(), mix.ravel(), 1), index)
    return mix, np.isnan(X), results


def draw(mix, gaps, results):
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    for name, (readings, estimate) in results.items():
        error = rmse(response(mix[gaps]), readings[gaps])
        left.plot(mix[gaps], readings[gaps], ".", markersize=1.5, label=f"{name}: {error:.1f} mV")
        label = f"{name}: {rmse(mix[gaps], estimate[gaps]):.2f}"
        right.plot(mix[gaps], estimate[gaps], ".", markersize=1.5, label=label)
    left.set(ylabel="Filled reading (mV)")
    right.set(ylabel="Recovered mix")
    for axes in left, right:
        axes.set(xlabel="True mix of ions")
        axes.legend(title="Error in the gaps", markerscale=6, frameon=False, fontsize="small")
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("-o", "--output", default="saturating_electrodes.png")
    options = parser.parse_args(arguments)
    draw(*recover(options.samples)).savefig(options.output, dpi=90)


if __name__ == "__main__":
    main()
