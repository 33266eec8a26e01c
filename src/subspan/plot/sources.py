"""The noise of each column or row."""

from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from subspan._parameters import check_choice, check_count
from subspan._typing import Array
from subspan.plot import canvas
from subspan.plot.study import Study, TooLittleData
from subspan.plot.text import number, percent

FEWEST_VALUES = 15
MOST_SHOWN = 10


class Ranking(NamedTuple):
    """Positions of rows or columns, noisiest first, and the standard deviation of their noise.

    A column's is a share of its spread, unless all share one scale. A row's is a multiple of the
    median row's.
    """

    axis: Literal["columns", "rows"]
    positions: Array
    levels: Array

    @classmethod
    def of(cls, study: Study, axis: Literal["columns", "rows"]) -> "Ranking":
        study.require_relations()
        if axis == "rows":
            counts, levels = study.row_counts, np.sqrt(study.model.row_noise_)
        else:
            counts, levels = study.column_counts, np.sqrt(study.model.noise_variance_)
            levels = levels if study.has_one_scale else levels / study.spreads
        judged = np.flatnonzero((counts >= FEWEST_VALUES) & (levels > 0))
        if judged.size < 2:
            raise TooLittleData(f"Too few {axis} have {FEWEST_VALUES} values to judge their noise.")
        positions = judged[np.argsort(-levels[judged], kind="stable")]
        if axis == "rows":
            return cls(axis, positions, levels[positions] / np.median(levels[judged]))
        return cls(
            axis, positions, np.minimum(levels[positions], np.inf if study.has_one_scale else 1)
        )

    @property
    def typical(self) -> float:
        return float(np.median(self.levels))


def noise(
    data: Any,
    axis: Literal["columns", "rows"] = "columns",
    *,
    most: int = MOST_SHOWN,
    ax: Axes | None = None,
) -> Axes:
    """Rank the columns or rows by what the others leave unexplained in them, worst first.

    A column's bar is the standard deviation of its noise: in the data's units if all columns share
    one scale, as in a list of ratings, and otherwise as a share of its own standard deviation. A
    row's is a multiple of the median row's. Those with under 15 values are left out.

    Parameters
    ----------
    data : Study, or anything that an estimator fits
    axis : {"columns", "rows"}
    most : int
        How many to show. The median of them all comes last.
    ax : matplotlib.axes.Axes, optional
    """
    check_choice("axis", axis, ("columns", "rows"))
    study, most = Study.of(data), check_count("most", most, 1)
    ranking, name = Ranking.of(study, axis), study.row_name if axis == "rows" else study.column_name
    levels = np.append(ranking.levels[:most], ranking.typical)
    ax = canvas.prepare(ax, levels.size)
    if axis == "rows":
        notes, label = (
            [f"{level:.1f}\N{MULTIPLICATION SIGN}" for level in levels],
            "Noise / median",
        )
    elif study.has_one_scale:
        notes, label = [f"±{number(level)}" for level in levels], "Noise"
    else:
        notes, label = [percent(level) for level in levels], "Noise / spread"
    canvas.bars(ax, levels, notes, [canvas.BLUE] * (levels.size - 1) + [canvas.GREY])
    canvas.name_lines(ax, [*map(name, ranking.positions[:most]), "median"], 0.45)
    ax.set_xlabel(label, loc="left")
    return ax
