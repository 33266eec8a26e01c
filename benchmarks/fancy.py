"""``fancy.py FOLDER ALPHA RANK``: prints the seconds of fancyimpute's best fit, and its objective.

It runs under a Python of its own, for fancyimpute needs scikit-learn<1.6. A rank of 0 is no bound.
"""

import sys
import time
from pathlib import Path

import numpy as np


def main(folder: Path, alpha: float, rank: int) -> None:
    try:
        from fancyimpute import SoftImpute
    except ImportError:
        sys.exit(3)
    rows, columns, values = np.fromfile(folder / "train.bin").reshape(3, -1)
    where = rows.astype(int), columns.astype(int)
    table = np.full([side.max() + 1 for side in where], np.nan)
    table[where] = values
    times = []
    for _ in range(2):
        start = time.perf_counter()
        filled = SoftImpute(alpha, max_rank=rank or None, verbose=False).fit_transform(table)
        times.append(time.perf_counter() - start)
    # It returns only the filled table. One more step, not timed, gives its low-rank matrix.
    left, spectrum, right = np.linalg.svd(filled, full_matrices=False)
    spectrum = np.maximum(spectrum - alpha, 0)
    misfit = (left * spectrum @ right)[where] - values
    print(min(times), misfit @ misfit / 2 + alpha * spectrum.sum())


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
