"""Planted problems, as dictionaries of arrays, and the files that commands read.

``X`` is what is fitted: an array, or a sparse one. ``truth`` is what an answer is compared with.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from subspan.linalg.thresholding import spectral_norm

RANK, NOISE, N_CLUSTERS, N_TASKS = 4, 0.3, 4, 10
SHAPES = "tall", "wide", "sparse"
SIZES = {
    "tiny": (80, 12),
    "tall": (3000, 36),
    "tall x10": (30_000, 36),
    "wide": (72, 1500),
    "wide x10": (72, 15_000),
    "sparse": (2000, 1000),
    "sparse x10": (20_000, 10_000),
}
_CELLS_A_ROW = 45  # Of a sparse input.
_HELD = 2000
_SPREADS = np.geomspace(1, 0.5, RANK) / np.linalg.norm(np.geomspace(1, 0.5, RANK))


class Planter:
    """Makes the problems of one size. Each public method is a job."""

    def __init__(self, size: str) -> None:
        self.shape, self.is_sparse = SIZES[size], size.startswith("sparse")
        self.rng = rng = np.random.default_rng([2027, *self.shape])
        self.left, self.right = (rng.standard_normal((side, RANK)) for side in self.shape)
        self.left *= _SPREADS

    def _cells(self, observed: float) -> tuple[np.ndarray, np.ndarray]:
        """Some rows and columns of a sparse input have several times the cells of others."""
        (n, m), rng = self.shape, self.rng
        if not self.is_sparse:
            return np.nonzero(rng.random(self.shape) < observed)
        shares = (rng.lognormal(0, 0.5, side) for side in self.shape)
        rows, columns = (rng.choice(p.size, n * _CELLS_A_ROW, p=p / p.sum()) for p in shares)
        return np.divmod(np.unique(rows * m + columns), m)

    def _signal(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self.left[rows], self.right[columns])

    def _noisy(self, values: np.ndarray, noise=NOISE) -> np.ndarray:
        return values + noise * self.rng.standard_normal(values.shape)

    def _matrix(self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray):
        if self.is_sparse:
            return sparse.csr_array((values, np.int32([rows, columns])), self.shape)
        table = np.full(self.shape, np.nan)
        table[rows, columns] = values
        return table

    def completion(self, link=np.positive, noise=NOISE) -> dict:
        rows, columns = self._cells(0.8)
        signal, held = link(self._signal(rows, columns)), np.zeros(rows.size, bool)
        held[self.rng.choice(rows.size, min(_HELD, rows.size // 10), replace=False)] = True
        X = self._matrix(rows[~held], columns[~held], self._noisy(signal[~held], noise))
        # The largest singular value of such noise, at which a nuclear norm just removes it.
        pure = sparse.csr_array((self._noisy(0 * signal, noise), (rows, columns)), self.shape)
        alpha = spectral_norm(pure, 1e-3)
        return {"X": X, "at": (rows[held], columns[held]), "truth": signal[held], "alpha": alpha}

    def listed(self) -> dict:
        """As cells, whatever the size."""
        self.is_sparse = True
        return self.completion()

    def saturated(self) -> dict:
        return self.completion(lambda signal: np.tanh(1.5 * signal), 0.05)

    def series(self) -> dict:
        """Hourly rows, whose factors wander."""
        for hour in range(1, len(self.left)):
            self.left[hour] = 0.95 * self.left[hour - 1] + 0.31 * self.left[hour]
        return self.completion() | {"times": np.arange(len(self.left)).astype("datetime64[h]")}

    def subspace(self, observed: float = 1.0, noises=(NOISE, NOISE)) -> dict:
        rows, columns = self._cells(observed)
        groups = (self.rng.random(self.shape[0]) < 0.7).astype(int)
        values = self._noisy(self._signal(rows, columns), np.array(noises)[groups[rows]])
        return {"X": self._matrix(rows, columns, values), "groups": groups, "truth": self.right.T}

    def sources(self) -> dict:
        return self.subspace(1.0, (NOISE, 4 * NOISE))

    def gappy_sources(self) -> dict:
        return self.subspace(0.7, (NOISE, 4 * NOISE))

    def outliers(self) -> dict:
        rows, columns = self._cells(1.0)
        signal, rng = self._signal(rows, columns), self.rng
        values = self._noisy(signal, 0.1) + self._noisy(0 * signal, 8) * (
            rng.random(rows.size) < 0.03
        )
        X = self._matrix(rows, columns, values)
        return {"X": X, "at": (rows, columns), "truth": signal}

    def drift(self) -> dict:
        rows, columns = self._cells(0.9)
        gains = np.ones(self.shape[1])
        gains[::6] = self.rng.lognormal(0, 0.2, gains[::6].size)
        values = self._noisy(self._signal(rows, columns), 0.02) / gains[columns]
        return {"X": self._matrix(rows, columns, values), "subspace": self.right.T, "truth": gains}

    def union(self) -> dict:
        (rows, columns), labels = (
            self._cells(1.0),
            self.rng.integers(N_CLUSTERS, size=self.shape[0]),
        )
        bases = self.rng.standard_normal((N_CLUSTERS, *self.right.shape))
        signal = np.einsum("ij,ij->i", self.left[rows], bases[labels[rows], columns])
        return {"X": self._matrix(rows, columns, self._noisy(signal, 0.1)), "truth": labels}

    def _design(self):
        if not self.is_sparse:
            return self.rng.standard_normal(self.shape) + self.left @ self.right.T / 2
        rows, columns = self._cells(1.0)
        return self._matrix(rows, columns, self.rng.standard_normal(rows.size))

    def regression(self, coefficients=None, link=np.positive) -> dict:
        """By default a few features matter: six of a table's, and a tenth of a sparse one's."""
        X, new, m = self._design(), self._design(), self.shape[1]
        if coefficients is None:
            coefficients = np.zeros(m)
            count = m // 10 if self.is_sparse else 6
            coefficients[self.rng.choice(m, count, replace=False)] = self.rng.uniform(0.5, 1, count)
        scale = (X @ coefficients).std()
        y, truth = (link(part @ coefficients / scale) for part in (X, new))
        return {"X": X, "y": self._noisy(y), "new": new, "truth": truth}

    def single_index(self) -> dict:
        return self.regression(link=lambda index: 2 * np.tanh(index))

    def responses(self) -> dict:
        return self.regression(self.right[:, :2] @ self.rng.standard_normal((2, N_TASKS)))

    def tasks(self) -> dict:
        data, tasks = self.responses(), np.arange(self.shape[0]) % N_TASKS
        own = {name: data[name][np.arange(tasks.size), tasks] for name in ("y", "truth")}
        return data | own | {"tasks": tasks}

    def matrices(self) -> dict:
        m = self.shape[1]
        height = max(side for side in range(1, int(m**0.5) + 1) if not m % side)
        sides = self.right[:height, :2], self.right[-(m // height) :, :2]
        return self.regression((sides[0] @ sides[1].T).ravel()) | {
            "coef_shape": (height, m // height)
        }

    def curve(self) -> dict:
        """As many points as the table has cells."""
        z = self.rng.standard_normal(np.prod(self.shape))
        return {"X": z, "y": self._noisy(np.tanh(z)), "truth": np.tanh(z)}


def write_files(data: dict, folder: Path) -> None:
    """``data.csv``, a table or a list, and any other files that the problem has parts for."""
    X, folder = data["X"], Path(folder)
    names = np.char.add("c", np.arange(X.shape[1]).astype(str))
    if sparse.issparse(X):
        X = X.tocoo()
        frame = pd.DataFrame({"user": X.row, "item": X.col, "rating": X.data.round(4)})
        if "at" in data:
            pairs = pd.DataFrame(dict(zip(["user", "item"], data["at"], strict=True)))
            pairs.to_csv(folder / "pairs.csv", index=False)
    else:
        frame = pd.DataFrame(X.round(4), columns=names)
        if "y" in data:
            frame = frame.join(pd.Series(data["y"].round(4), name="y"))
        if "times" in data:
            frame = pd.DataFrame({"time": data["times"].astype("datetime64[s]")}).join(frame)
    frame.to_csv(folder / "data.csv", index=False)
    if "subspace" in data:
        pd.DataFrame(data["subspace"], columns=names).to_csv(folder / "subspace.csv", index=False)
