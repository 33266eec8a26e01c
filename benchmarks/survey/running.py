"""Runs the cases of the plan, each contestant in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.race import Track
from benchmarks.survey.plan import Entry, Peer, entries
from benchmarks.survey.problems import SHAPES, SIZES, Planter, write_files
from benchmarks.survey.worker import Clock, run_case, save_problem

CAP = 6.0  # Seconds for one call.
_QUICK = "ALS", "Ridge", "pca"  # What --tiny runs.


class Timed(NamedTuple):
    """An entry's results by size: at its defaults, when told what its peers are, and theirs."""

    entry: Entry
    defaults: dict[str, dict]
    told: dict[str, dict]
    peers: dict[str, dict[str, dict]]


class _Worker:
    """A process that is started when there is a case for it, and again after one passes the cap."""

    def __init__(self, track: Track, python: str, is_ours: bool) -> None:
        self.track, self.python, self.is_ours, self.process = track, python, is_ours, None

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        if self.process:
            self.process.communicate()
        self.process = None

    def run(self, case: dict) -> dict:
        threads = self.track.threads
        if self.track.data is None:
            return run_case(case, Clock(threads, None, Path(case["folder"])))
        if not self.process:
            order = {"threads": threads, "cap": CAP, "born": time.time(), "is_ours": self.is_ours}
            limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
            self.process = subprocess.Popen(
                [self.python, "-m", "benchmarks.survey.worker", json.dumps(order)],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                cwd=Path(__file__).parents[2], env=os.environ | limits,
            )  # fmt: skip
        print(json.dumps(case), file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return json.loads(line)
        ended = self.process.wait()
        self.__exit__()
        return {"status": "capped" if -ended in (signal.SIGALRM, signal.SIGPROF) else "failed"}


class _Survey:
    def __init__(self, track: Track, folder: Path, sizes: list[str]) -> None:
        self.track, self.folder, self.sizes, self.raced = track, folder, sizes, {}

    def _problem(self, job: str, size: str, as_files: bool) -> Path:
        folder = self.folder / f"{job} {size}"
        if not folder.exists() or (as_files and not (folder / "data.csv").exists()):
            folder.mkdir(exist_ok=True)
            save_problem(data := getattr(Planter(size), job)(), folder / "problem")
            if as_files:
                write_files(data, folder)
        return folder

    def _series(self, worker: _Worker, title: str, case: dict, job: str, shapes) -> dict:
        """Ten times an input is skipped if that would surely pass the cap."""
        results = {}
        for size in self.sizes:
            usual = results.get(shape := size.removesuffix(" x10"))
            if shape not in (*shapes, "tiny"):
                continue
            if usual and usual["status"] != "ok":
                continue
            if usual and usual["seconds"]["fit"] > CAP / (3 if worker.is_ours else 8):
                continue
            folder = self._problem(job, size, case["contestant"] == "ours.command")
            results[size] = worker.run(case | {"folder": str(folder)})
            if self.track.data:
                print(title, size, json.dumps(results[size]), sep="\t", file=sys.stderr)
        return results

    def _peer(self, peer: Peer, entry: Entry) -> dict:
        job, shapes = entry.job, tuple(shape for shape in peer.shapes if shape in entry.shapes)
        if (key := (peer, job, shapes)) not in self.raced:
            rscript = {"rscript": self.track.rscript} if peer.contestant == "in_r" else {}
            case = {"contestant": f"peers.{peer.contestant}", "settings": peer.settings | rscript}
            python = self.track.python if peer.is_apart else sys.executable
            with _Worker(self.track, python, is_ours=False) as worker:
                self.raced[key] = self._series(worker, peer.title, case, job, shapes)
        return self.raced[key]

    def time(self, entry: Entry) -> Timed:
        case = {"contestant": f"ours.{entry.contestant}", "settings": entry.settings}
        with _Worker(self.track, sys.executable, is_ours=True) as worker:
            told = defaults = self._series(worker, entry.title, case, entry.job, entry.shapes)
            if entry.told:
                case["settings"] = entry.settings | entry.told
                shapes = [s for s in entry.shapes if any(s in peer.shapes for peer in entry.peers)]
                told = self._series(worker, f"{entry.title} told", case, entry.job, shapes)
        peers = {peer.title: self._peer(peer, entry) for peer in entry.peers}
        return Timed(entry, defaults, told, peers)


def survey(track: Track, names: list[str]) -> list[Timed]:
    """``names`` may hold estimators, commands, kinds such as "regressor", and shapes."""
    shapes = {*names} & {"tiny", *SHAPES} or {*SHAPES}
    sizes = [size for size in SIZES if size.removesuffix(" x10") in {"tiny", *shapes}]
    wanted, plan = {*names} - shapes, entries()
    if track.data is None:
        wanted, sizes = {*_QUICK}, ["tiny"]
    known = [{entry.settings["name"], entry.contestant} for entry in plan]
    if unknown := wanted.difference(*known):
        sys.exit(f"No such estimator, command, kind or shape: {', '.join(sorted(unknown))}")
    chosen = [entry for entry, own in zip(plan, known, strict=True) if not wanted or own & wanted]
    with TemporaryDirectory() as folder:
        return list(map(_Survey(track, Path(folder), sizes).time, chosen))
