"""Whether a link pays, and which kind: quick low-rank fits, judged on held-out cells.

Linear data costs one short run of alternating least squares. Skewed values add two more, on
shifted logs. A chain that learns a curve is run only if the values bend against their estimates.
"""

from dataclasses import replace

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.links import Link
from subspan.progress import report
from subspan.solvers.alternating import alternate
from subspan.solvers.bayes.curves import (
    Curves,
    as_link,
    exponentials,
    fit_curves,
    symmetrising_shifts,
)
from subspan.solvers.bayes.linked import LinkedChain, Sharing
from subspan.solvers.bayes.response import Response, Uncertain, blurred
from subspan.solvers.bayes.trials import advantage
from subspan.solvers.limits import FIRST_RANK
from subspan.solvers.outcome import Problem

_LEAST_CELLS = 500
_CELLS_FOR_OWN_LINK = 40
_SAMPLE, _SAMPLE_PER_COLUMN = 40_000, 200
_FINE_KNOTS = np.concatenate([[-1e4], np.sinh(np.linspace(-3, 3, 255)), [1e4]])
_MILDER = 5.0
_BENT = 0.04  # The share of the squared error that a curve must promise to save.
_CURVE_SWEEPS, _CURVE_DRAWS = 20, 6
_CURVE_MARGIN = (
    0.85  # A curve's error must be this share of the rival's: sampling alone gains some.
)
_ALIKE = 10.0  # Columns whose spreads differ by more than this factor are different instruments.


def choose_link(problem: Problem) -> Response | Sharing | None:
    """A fixed link, or how a chain should learn one, or None for the identity."""
    cells, units, _, _, threads = problem
    rng = problem.rng.spawn(1)[0]  # What is tried here must not move the rest of the fit.
    if len(cells) < _LEAST_CELLS or min(cells.shape) < 3:
        return None
    report("looking for a link", 0)
    sample = _some_rows(cells)
    train, probe = sample.split(rng.choice(len(sample), min(len(sample) // 6, 20_000), False))
    rank = min(FIRST_RANK, min(sample.shape) - 1)

    def index(targets: Cells) -> Array:
        quick = Problem(targets, None, rank, np.random.default_rng(0), threads)
        fit = alternate(quick, alpha=None, tol=1e-3, max_iter=8)
        return fit.solution.factors.at(probe.rows, probe.columns)

    linear = index(train)
    best: Response | Sharing | None = None
    residuals = probe.values - linear
    for response in _logs(cells, sample, Sharing(units is None)):
        estimate = index(response.targets(train))
        spread = np.std(response.targets(probe).values - estimate)
        rival = probe.values - blurred(response.link, spread)[0](estimate, probe.columns)
        if advantage(rival, residuals) > (1 if best is None else 0):
            best, residuals = response, rival

    sharings = _sharings(cells, units)
    if not any(_bends(linear, probe, sharing) for sharing in sharings):
        sharings = [sharing for sharing in sharings if sharing.shared and best is not None]
    error = _CURVE_MARGIN**2 * np.mean(np.square(residuals))
    for sharing in sharings:
        if isinstance(best, Sharing) and not _bends(probe.values - residuals, probe, sharing):
            break
        rival = probe.values - _try_curve(LinkedChain(train, sharing, rng, threads), rank, probe)
        if np.mean(np.square(rival)) < error and advantage(rival, residuals) > 1:
            best, residuals, error = sharing, rival, np.mean(np.square(rival))
    return best


def read_through_link(held: Uncertain, probe: Cells, units: Array | None) -> Response | None:
    """A link from a linear fit's estimates to the held-out values, if they bend against them.

    It sharpens the estimates of values that come in steps, such as answers on a short scale.
    """
    if len(probe) < _LEAST_CELLS // 2:
        return None
    fits = [(_curves(held.index, probe, sharing), sharing) for sharing in _sharings(probe, units)]
    fits = [fit for fit in fits if _is_bent(fit[0], probe)]
    if not fits:
        return None
    curves, sharing = max(fits, key=lambda fit: fit[0].gain)
    link = as_link(curves.values, sharing.shared)
    if sharing.units is not None:  # Each column's index is in that column's own standard units.
        centres, scales = np.column_stack([sharing.units, [0, 1]])[:, :, None]
        link = Link(_FINE_KNOTS, (link(centres + scales * _FINE_KNOTS) - centres) / scales)
    squares = np.square(probe.values - link(held.index, probe.columns))
    share = np.median(squares / held.noise) / 0.455  # The median of a chi-square.
    return Response(
        link, None, 0.0, np.full(probe.shape[1] + 1, share + 1e-6), shapes_the_fit=False
    )


def _some_rows(cells: Cells) -> Cells:
    stride = len(cells) // max(_SAMPLE, _SAMPLE_PER_COLUMN * cells.shape[1])
    if stride < 2:
        return cells
    kept = cells[cells.rows % stride == 0]
    shape = -(-cells.shape[0] // stride), cells.shape[1]
    return replace(kept, rows=kept.rows // stride, shape=shape)


def _logs(cells: Cells, sample: Cells, sharing: Sharing) -> list[Response]:
    """The logs that make skewed values symmetric, and milder ones first."""
    shifts = symmetrising_shifts(sample.values, *sharing.groups(sample))
    if np.isinf(shifts).all():
        return []
    groups, no_noise = sharing.groups(cells)[0], np.zeros(cells.shape[1] + 1)
    tables = (exponentials(cells.values, groups, times * shifts) for times in (_MILDER, 1))
    return [Response(as_link(table, sharing.shared), None, 1.0, no_noise) for table in tables]


def _sharings(cells: Cells, units: Array | None) -> list[Sharing]:
    """The ways to share a link that the data could support."""
    if units is None:
        return [Sharing(True)]
    centres, scales = units[0] - units[0].mean(), units[1]
    spread = np.sqrt(np.mean(centres**2 + scales**2))
    alike = spread < _ALIKE * np.median(scales)
    full = len(cells) >= _CELLS_FOR_OWN_LINK * cells.shape[1]
    return [Sharing(True, np.array([centres, scales]) / spread)] * bool(alike) + [
        Sharing(False)
    ] * full


def _curves(estimate: Array, probe: Cells, sharing: Sharing) -> Curves:
    index, values = sharing.values(replace(probe, values=estimate)), sharing.values(probe)
    return fit_curves(index, values, np.ones(len(probe)), *sharing.groups(probe))


def _is_bent(curves: Curves, probe: Cells) -> bool:
    return curves.gain > _BENT + 10 / len(probe)


def _bends(estimate: Array, probe: Cells, sharing: Sharing) -> bool:
    return _is_bent(_curves(estimate, probe, sharing), probe)


def _try_curve(chain: LinkedChain, rank: int, probe: Cells) -> Array:
    """The mean estimate of the probe's cells after a short run."""
    chain.widen(rank)
    chain.sharp, total = True, np.zeros(len(probe))
    for done in range(_CURVE_SWEEPS + _CURVE_DRAWS):
        report("looking for a link", done, _CURVE_SWEEPS + _CURVE_DRAWS)
        chain.overrelaxed = done > _CURVE_SWEEPS / 2
        chain.sweep()
        if done >= _CURVE_SWEEPS and chain.response is not None:
            chain.fix_link()
            total += chain.response.link(
                chain.estimate().at(probe.rows, probe.columns), probe.columns
            )
    return total / _CURVE_DRAWS
