"""``python -m benchmarks.survey.worker ORDER``: times one contestant, a line of JSON for each case.

A contestant is a function of a problem, a ``Clock`` and its settings. It passes each call that is
to be timed through the clock, and returns its error. A call that passes the cap ends the process.
"""

import ctypes
import json
import pickle
import re
import resource
import signal
import sys
import time
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

_PATIENCE, _REPEATS = 0.25, 5  # A call is repeated until these seconds are spent, or so often.


def _resident(field: str) -> float:
    """Megabytes, from Linux alone."""
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else np.nan


def _reset_peak() -> float:
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return _resident("VmRSS")


def _cpu_seconds() -> float:
    """``time.process_time`` moves in ticks while a timer is set."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


class Clock:
    """The best time of each call of a case. With one thread, it counts CPU seconds.

    With no ``cap``, the case runs in the caller's process, and each call once.
    """

    def __init__(self, threads: int, cap: float | None, folder: Path, born: float = 0) -> None:
        self.threads, self.cap, self.folder, self.born = threads, cap, folder, born
        self.now = _cpu_seconds if threads == 1 else time.time
        self.seconds, self.start, self.was_compiling = {}, None, False
        self._timer = signal.ITIMER_PROF if threads == 1 else signal.ITIMER_REAL

    def __call__(self, name: str, call):
        times = []
        while len(times) < (_REPEATS if self.cap else 1) and sum(times) < _PATIENCE:
            self.limit(self.cap)
            began, self.was_compiling = self.now(), False
            result = call()
            ended = self.now()
            self.limit(0)
            self.start = self.start or ended - (0 if self.threads == 1 else self.born)
            if not self.was_compiling:
                times.append(ended - began)
        self.seconds[name] = min(times)
        return result

    def limit(self, seconds: float | None) -> None:
        if self.cap:
            signal.setitimer(self._timer, seconds)


def rmse(answer, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(answer - truth))))


def subspace_error(rows: np.ndarray, truth: np.ndarray) -> float:
    """The root mean square sine of the angles to the true subspace."""
    found, wanted = (np.linalg.qr(np.asarray(part).T)[0] for part in (rows, truth))
    return float(np.sqrt(max(1 - np.square(found.T @ wanted).sum() / len(truth), 0)))


def mislabelled(labels: np.ndarray, truth: np.ndarray) -> float:
    counts = sparse.coo_array((np.ones(truth.size), (labels - labels.min(), truth))).toarray()
    return float(1 - counts[linear_sum_assignment(-counts)].sum() / truth.size)


def save_problem(data: dict, path: Path) -> None:
    """Sparse arrays are taken apart, for a peer may have another version of SciPy."""
    parts = {
        name: [(value.data, value.indices, value.indptr), value.shape]
        for name, value in data.items()
        if sparse.issparse(value)
    }
    path.write_bytes(pickle.dumps(data | parts))


def _load_problem(path: Path) -> dict:
    data = pickle.loads(path.read_bytes())
    return data | {k: sparse.csr_array(*v) for k, v in data.items() if isinstance(v, list)}


def run_case(case: dict, clock: Clock) -> dict:
    """Its ``status`` is "ok", "refused", "capped" or "missing"."""
    module, _, name = case["contestant"].partition(".")
    contestant = getattr(import_module(f"benchmarks.survey.{module}"), name)
    data = _load_problem(clock.folder / "problem")
    before = _reset_peak()
    try:
        with warnings.catch_warnings(action="ignore"):
            error = contestant(data, clock, **case["settings"])
    except ImportError:
        return {"status": "missing"}
    except TimeoutError:
        return {"status": "capped"}
    except ValueError as refusal:
        return {"status": "refused", "reason": str(refusal)}
    finally:
        clock.limit(0)
    megabytes = _resident("VmHWM") - before
    return {"status": "ok", "seconds": clock.seconds, "error": error, "megabytes": megabytes}


def _overlook_compiling(clocks: list[Clock]) -> None:
    """A run that compiles or loads a kernel is not counted, nor held to the cap meanwhile."""
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, _) -> None:
            clocks[-1].was_compiling = True
            clocks[-1].limit(10 * clocks[-1].cap)

        def on_end(self, _) -> None:
            clocks[-1].limit(clocks[-1].cap)

    event.register("numba:compiler_lock", Listener())


def main(order: dict) -> None:
    clocks = []
    if order["is_ours"]:
        _overlook_compiling(clocks)
    for line in sys.stdin:
        case = json.loads(line)
        clocks.append(Clock(order["threads"], order["cap"], Path(case["folder"]), order["born"]))
        result = run_case(case, clocks[-1])
        print(json.dumps(result | {"start": clocks[-1].start}), flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
