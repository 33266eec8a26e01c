"""How held-out values bend against their estimates: along a curve, or in a staircase."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.links import Link
from subspan.solvers.bayes.curves import Curves, find_levels, fit_curves
from subspan.solvers.bayes.linked import Sharing
from subspan.solvers.bayes.response import Response, Uncertain

LEAST_CELLS = 500  # For any link.

_CELLS_FOR_OWN_LINK = 40
_FINE_KNOTS = np.concatenate([[-1e4], np.sinh(np.linspace(-3, 3, 255)), [1e4]])
_BENT = 0.04  # The share of the squared error that a curve must promise to save.
_ALIKE = 10.0  # Columns whose spreads differ by more than this factor are different instruments.


def sharpened(held: Uncertain, probe: Cells, units: Array | None) -> Uncertain:
    """The held-out cells, read through a staircase if their values call for one."""
    if (stairs := staircase(held.bound(0.0), probe, units)) is None:
        return held
    columns = np.arange(probe.shape[1] + 1)[:, None]
    table = _FINE_KNOTS if held.response is None else held.response.link(_FINE_KNOTS, columns)
    link = Link(_FINE_KNOTS, stairs(table, columns))
    squares = np.square(probe.values - link(held.index, probe.columns))
    share = np.median(squares / held.noise) / 0.455 + 1e-6  # The median of a chi-square.
    return replace(held, response=Response(link, None, 0.0, np.full(columns.size, share)))


def staircase(
    estimate: Array, probe: Cells, units: Array | None
) -> Callable[[Array, Array], Array] | None:
    """A curve from estimates to values that come in a few steps, if it is clearly no line.

    A link that can be fitted through must be smooth, so this one comes after it.
    """
    sharings = possible_sharings(probe, units)
    if len(probe) < LEAST_CELLS // 2 or not sharings or not sharings[0].shared:
        return None
    values, estimates = (
        sharings[0].values(replace(probe, values=x)) for x in (probe.values, estimate)
    )
    if (levels := find_levels(values)) is None:
        return None
    nearest = levels[np.abs(values[:, None] - levels).argmin(axis=1)]
    within, foreseen = values - nearest, estimates - nearest
    if within @ foreseen > 0.2 * np.linalg.norm(within) * np.linalg.norm(foreseen) + 1e-9:
        return None  # The model tells a level's values apart, so they are clusters and no steps.
    curves = _curves(estimate, probe, sharings[0])
    held = np.clip(curves.values, levels[0], levels[-1])
    return partial(sharings[0].apply, held) if _is_bent(curves, probe) else None


def possible_sharings(cells: Cells, units: Array | None) -> list[Sharing]:
    """The ways to share a link that the data could support."""
    if units is None:
        return [Sharing(True)]
    centres, scales = units[0] - units[0].mean(), units[1]
    spread = np.sqrt(np.mean(centres**2 + scales**2))
    sharings = []
    if spread < _ALIKE * np.median(scales):
        sharings.append(Sharing(True, np.array([centres, scales]) / spread))
    if len(cells) >= _CELLS_FOR_OWN_LINK * cells.shape[1]:
        sharings.append(Sharing(False))
    return sharings


def _curves(estimate: Array, probe: Cells, sharing: Sharing) -> Curves:
    index, values = sharing.values(replace(probe, values=estimate)), sharing.values(probe)
    return fit_curves(index, values, np.ones(len(probe)), *sharing.groups(probe))


def _is_bent(curves: Curves, probe: Cells) -> bool:
    return curves.gain > _BENT + 10 / len(probe)


def bends(estimate: Array, probe: Cells, sharing: Sharing) -> bool:
    return _is_bent(_curves(estimate, probe, sharing), probe)
