"""A model's answers for a list of cells, as a frame."""

from typing import Any

import pandas as pd

from subspan._base import CompletionEstimator


def score_pairs(
    model: CompletionEstimator, rows: Any, cols: Any, level: float | None
) -> pd.DataFrame:
    """Lines of row, column, value, the bounds if there is a ``level``, and known."""
    result = pd.DataFrame({"row": rows, "column": cols})
    result["value"] = model.predict_entries(rows, cols)
    if level is not None:
        if not hasattr(model, "predict_interval"):
            raise ValueError(f"{type(model).__name__} gives no intervals; LowRankImputer does.")
        result["low"], result["high"] = model.predict_interval(rows, cols, level)
    result["known"] = model.is_known(rows, cols)
    return result
