"""Check four formulas for the risk of a regression by simulating the estimators.

    python examples/regression_risk.py [--repeats 1000] [-o regression-risk.png]

They are those of Suzuki's 2014 lecture. The noise has variance 1, and the risk is the mean squared
error of the fitted means. Bars show two standard errors.
"""

import argparse
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from subspan import JamesStein, LeastSquares, TraceRegression
from subspan.datasets import make_trace_regression
from subspan.theory import james_stein_risk, least_squares_risk, low_rank_risk, subset_risk

N = 100


class Panel(NamedTuple):
    title: str
    label: str
    x: list
    formula: np.ndarray
    simulated: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, title, label, x, formula, draws):
        errors = np.std(draws, axis=1, ddof=1) / np.sqrt(np.shape(draws)[1])
        return cls(title, label, x, np.array(formula), np.mean(draws, axis=1), errors)


def refits(model, X, means, repeats, rng):
    """The responses and the fitted means, for fresh noise each time."""
    responses = means + rng.standard_normal((repeats, len(means)))
    return responses, np.array([model.fit(X, y).predict(X) for y in responses])


def losses(model, X, means, repeats, rng):
    return np.mean((refits(model, X, means, repeats, rng)[1] - means) ** 2, axis=1)


def least_squares(repeats, rng):
    X, sizes = rng.standard_normal((N, 40)), [2, 10, 20, 30, 40]
    model = LeastSquares(fit_intercept=False)
    draws = [losses(model, X[:, :p], X[:, 0], repeats, rng) for p in sizes]
    formula = [least_squares_risk(N, p) for p in sizes]
    return Panel.of("Least squares has risk p / n", "Features p", sizes, formula, draws)


def stein(repeats, rng):
    X, sizes = rng.standard_normal((N, 10)), [0, 0.15, 0.3, 0.5, 0.75, 1]
    means, model = (
        X[:, 0] / np.mean(X[:, 0] ** 2) ** 0.5,
        JamesStein(fit_intercept=False, noise_variance=1),
    )
    draws = [losses(model, X, size * means, repeats, rng) for size in sizes]
    formula = [james_stein_risk(N, 10, size**2) for size in sizes]
    return Panel.of("Stein beats least squares", "Root mean square signal", sizes, formula, draws)


def aic(repeats, rng):
    """The first models lack true features, and AIC is unbiased for them too."""
    X, coef, sizes = rng.standard_normal((N, 30)), 0.6 ** np.arange(30), [1, 2, 4, 8, 16, 30]
    draws = []
    for p in sizes:
        y, fitted = refits(LeastSquares(fit_intercept=False), X[:, :p], X @ coef, repeats, rng)
        draws.append((np.sum((y - fitted) ** 2, axis=1) + 2 * p) / N - 1)
    formula = [subset_risk(X, coef, range(p)) for p in sizes]
    return Panel.of("AIC / n - 1 estimates the risk", "Features kept", sizes, formula, draws)


def low_rank(repeats, rng):
    n, shape, ranks, draws = 400, (16, 12), [1, 2, 3, 4], []
    for rank in ranks:
        X, means, _ = make_trace_regression(n, shape, rank=rank, noise=0, random_state=rng)
        model = TraceRegression("rank", n_components=rank, fit_intercept=False, tol=1e-4, n_jobs=1)
        draws.append(losses(model, X, 10 * means, repeats // 2, rng))
    formula = [low_rank_risk(n, shape, rank) for rank in ranks]
    return Panel.of("Rank r has risk r (M + N - r) / n", "Rank r", ranks, formula, draws)


def draw(panels):
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    for axes, panel in zip(figure.subplots(2, 2).flat, panels, strict=True):
        axes.plot(panel.x, panel.formula, label="Formula")
        axes.errorbar(panel.x, panel.simulated, 2 * panel.errors, fmt="o", ms=4, label="Simulated")
        axes.set(title=panel.title, xlabel=panel.label, ylabel="Risk")
    unconstrained = (1, least_squares_risk(N, 10)), (3, least_squares_risk(400, 16 * 12))
    for k, risk in unconstrained:
        figure.axes[k].axhline(risk, color="grey", linestyle="--", label="Least squares")
    for axes in figure.axes:
        axes.set_ylim(bottom=0)
    figure.axes[3].set_xticks(panels[3].x)
    figure.axes[1].legend(frameon=False, loc="lower right")
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("-o", "--output", default="regression-risk.png")
    options, rng = parser.parse_args(arguments), np.random.default_rng(0)
    panels = [simulate(options.repeats, rng) for simulate in (least_squares, stein, aic, low_rank)]
    for panel in panels:
        print(f"{panel.title}\n{panel.label:>25}  formula  simulated")
        for x, formula, mean, error in zip(*panel[2:], strict=True):
            print(f"{x:25}  {formula:7.4f}  {mean:7.4f} +- {error:.4f}")
    draw(panels).savefig(options.output, dpi=90)
    return panels


if __name__ == "__main__":
    main()
