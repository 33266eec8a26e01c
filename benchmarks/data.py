"""The real data sets, as cells in file order, and the split that every benchmark uses."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from subspan.datasets import make_ratings, make_sensor_table


@dataclass(frozen=True)
class Cells:
    """Observed cells by position. ``is_table`` says that columns may have their own units."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]
    is_table: bool = False

    def __getitem__(self, which) -> "Cells":
        return replace(
            self, rows=self.rows[which], columns=self.columns[which], values=self.values[which]
        )

    def dense(self) -> np.ndarray:
        table = np.full(self.shape, np.nan)
        table[self.rows, self.columns] = self.values
        return table


def split(cells: Cells, seed: int = 0) -> tuple[Cells, Cells]:
    """Train and test cells: the first fifth of a seeded permutation is the test."""
    order = np.random.default_rng(seed).permutation(cells.values.size)
    return cells[order[order.size // 5 :]], cells[order[: order.size // 5]]


def from_table(table, *, missing: float | None = None, is_table: bool = True) -> Cells:
    table = np.asarray(table, float)
    rows, columns = np.nonzero(~np.isnan(table) & (table != missing))
    return Cells(rows, columns, table[rows, columns], table.shape, is_table)


def from_list(frame: pd.DataFrame) -> Cells:
    rows, columns = (pd.factorize(frame.iloc[:, k], sort=True)[0] for k in (0, 1))
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    return Cells(rows, columns, frame.iloc[:, 2].to_numpy(float), shape)


def _member(archive: Path, name: str) -> io.BytesIO:
    with zipfile.ZipFile(archive) as opened:
        return io.BytesIO(opened.read(name))


def jester(folder: Path, part: int) -> Cells:
    name = f"jester-data-{part}"
    book = _member(folder / "jester" / f"{name}.zip", f"{name}.xls")
    table = pd.read_excel(book, header=None, engine="calamine").iloc[:, 1:]
    return from_table(table, missing=99, is_table=False)


def first_fold(folder: Path) -> tuple[Cells, Cells]:
    base, test = (
        pd.read_csv(folder / "ml-100k" / f"u1.{part}.gz", sep="\t", header=None)
        for part in ("base", "test")
    )
    cells = from_list(pd.concat([base, test]))
    return cells[: len(base)], cells[len(base) :]


def _fewer_jokes(folder: Path) -> tuple[Cells, Cells]:
    train, test = split(jester(folder, 3))
    return train[:124_690], test


def _csv_table(path: str, **options) -> Callable[[Path], Cells]:
    return lambda folder: from_table(pd.read_csv(folder / path, **options))


def _csv_list(path: str, **options) -> Callable[[Path], Cells]:
    return lambda folder: from_list(pd.read_csv(folder / path, **options))


def _air_quality(folder: Path) -> Cells:
    frame = pd.read_csv(folder / "uci-air-quality/AirQualityUCI.csv", sep=";", decimal=",")
    return from_table(frame.iloc[:, 2:15].dropna(how="all"), missing=-200)


_LOADERS: dict[str, Callable[[Path], Cells]] = {
    "ml-100k": _csv_list("ml-100k/u.data", sep="\t", header=None),
    "ml-1m": lambda folder: from_table(
        loadmat(folder / "ml-1m/movielens1M.mat")["X"], missing=0, is_table=False
    ),
    "jester-3": lambda folder: jester(folder, 3),
    "jester-1": lambda folder: jester(folder, 1),
    "ml-latest-small": lambda folder: from_list(
        pd.read_csv(
            _member(folder / "ml-latest-small/ml-latest-small.zip", "ml-latest-small/ratings.csv")
        )
    ),
    "filmtrust": _csv_list("filmtrust/ratings.txt", sep=" ", header=None),
    "douban": _csv_list("monti/douban.csv.gz"),
    "flixster": _csv_list("monti/flixster.csv.gz"),
    "yahoo-music": _csv_list("monti/yahoo_music.csv.gz"),
    "bfi": _csv_table("bfi/bfi.csv", usecols=range(1, 26)),
    "yeast": _csv_table("yeast-cell-cycle/y.csv.gz", index_col=0),
    "intel-temperature": _csv_table("intel-lab/intelTemperatureTrain.csv", header=None),
    "intel-humidity": _csv_table("intel-lab/intelHumidityTrain.csv", header=None),
    "intel-temperature-2": _csv_table("intel-lab/intelTemperatureTest.csv", header=None),
    "intel-humidity-2": _csv_table("intel-lab/intelHumidityTest.csv", header=None),
    "yeast-binding": _csv_table("yeast-cell-cycle/x.csv.gz", index_col=0),
    "mice": _csv_table("mice-eqtl/y.csv.gz", index_col=0),
    "aqi-36": _csv_table("beijing-aqi36/pm25_ground.txt", index_col=0),
    "camp-fire": _csv_table("camp-fire-pm25/pm25.csv", index_col=0),
    "air-quality": _air_quality,
    "parking": lambda folder: from_table(
        loadmat(folder / "birmingham-parking/tensor.mat")["tensor"].reshape(30, -1).T, missing=0
    ),
    "metro": lambda folder: from_table(
        loadmat(folder / "hangzhou-metro/tensor.mat")["tensor"].reshape(80, -1).T
    ),
    "faces": lambda folder: from_table(loadmat(folder / "orl/ORL_32x32.mat")["fea"]),
}
_OWN_SPLITS = {"ml-100k-u1": first_fold, "jester-3-sparse": _fewer_jokes}

RATINGS = "ml-100k", "ml-100k-u1", "ml-1m", "jester-3", "jester-3-sparse"
TABLES = "bfi", "yeast", "intel-temperature", "intel-humidity"


def make_tiny(name: str) -> tuple[Cells, Cells]:
    """A small generated stand-in for a named data set."""
    if name in RATINGS:
        ratings = make_ratings(60, 30, 900, random_state=0)
        return split(Cells(*ratings.to_triplets(), ratings.shape))
    return split(from_table(make_sensor_table(60, 6, random_state=0)))


def load_whole(folder: Path, name: str) -> Cells:
    return _LOADERS[name](folder)


def load(folder: Path, name: str) -> tuple[Cells, Cells]:
    """The train and test cells of a named data set."""
    return _OWN_SPLITS[name](folder) if name in _OWN_SPLITS else split(load_whole(folder, name))
