"""Runs a contestant in a process of its own and collects its time, memory and predictions.

The two talk through a folder. ``train.bin`` and ``test.bin`` hold rows, then columns, then values,
all as float64; the test values are blanked. For setting ``k`` the contestant writes ``k.bin``: the
seconds of its best fit, the peak bytes of its process, and its predictions.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.contestants import MISSING
from benchmarks.data import Cells, load, make_tiny
from subspan.metrics import rmse

HERE = Path(__file__).parent


class Result(NamedTuple):
    setting: dict
    seconds: float
    megabytes: float
    rmse: float
    predictions: np.ndarray


@dataclass(frozen=True)
class Track:
    """Where the data and the peers are. With no data folder, tiny generated sets stand in."""

    data: Path | None
    python: str
    rscript: str
    threads: int

    def load(self, name: str) -> tuple[Cells, Cells]:
        return make_tiny(name) if self.data is None else load(self.data, name)

    def run(
        self, name: str, settings: list[dict], train: Cells, test: Cells, patience: float = 8
    ) -> list[Result]:
        """A result for each setting; none if the contestant is not installed.

        A fit is repeated, up to five times, until ``patience`` seconds are spent.
        """
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            np.array([train.rows, train.columns, train.values], float).tofile(folder / "train.bin")
            np.array([test.rows, test.columns, 0 * test.rows], float).tofile(folder / "test.bin")
            job = {"shape": train.shape, "settings": settings, "patience": patience}
            (folder / "job.json").write_text(json.dumps(job))
            if not self._launch(name, settings, folder, patience):
                return []
            outputs = [np.fromfile(folder / f"{number}.bin") for number in range(len(settings))]
        return [
            Result(setting, out[0], out[1] / 1e6, rmse(test.values, out[2:]), out[2:])
            for setting, out in zip(settings, outputs, strict=True)
        ]

    def _launch(self, name: str, settings: list[dict], folder: Path, patience: float) -> bool:
        if name == "libmf":
            listed = [",".join(map(str, setting.values())) for setting in settings]
            command = [
                self.rscript,
                HERE / "libmf.R",
                folder,
                str(self.threads),
                str(patience),
                *listed,
            ]
        else:
            python = self.python if name in ("cmfrec", "myfm", "spark") else sys.executable
            command = [python, HERE / "contestants.py", folder, name, str(self.threads)]
        return self.launch(command) is not None

    def launch(self, command: list) -> str | None:
        """What a program prints, run with the track's threads; None if it lacks a library."""
        if not shutil.which(command[0]):
            return None
        limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(self.threads))
        done = subprocess.run(command, env=os.environ | limits, capture_output=True, text=True)
        if done.returncode not in (0, MISSING):
            raise RuntimeError(f"{command[1]} failed:\n{done.stderr[-2000:]}")
        return None if done.returncode else done.stdout


def show(*cells: object, header: bool = False) -> None:
    """Print a line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
