"""How each kind of estimator, function and command of subspan is called and scored."""

import contextlib
import io
import pickle
from functools import partial

import numpy as np
from scipy import sparse

import subspan
from benchmarks.survey.worker import Clock, mislabelled, rmse, subspace_error


def _make(name: str, data: dict, clock: Clock, told: dict):
    """A setting given as None is the problem's own, such as its ``alpha``."""
    model = getattr(subspan, name)()
    wanted = {"random_state": 0, "n_jobs": clock.threads}
    wanted = {key: value for key, value in wanted.items() if key in model.get_params()}
    return model.set_params(**wanted, **{k: data[k] if v is None else v for k, v in told.items()})


def _transform(model, X, clock: Clock) -> None:
    """Sparse rows would be filled into a dense table, so only a hundred of them are."""
    clock("transform", partial(model.transform, X[:100] if sparse.issparse(X) else X))


def _store(model, clock: Clock) -> None:
    """In its model file if it has one, and otherwise as a pickle."""
    path = clock.folder / "model"
    if hasattr(model, "save"):
        clock("save", partial(model.save, path))
        clock("load", partial(getattr(model, "load", subspan.load), path))
    else:
        clock("save", lambda: path.write_bytes(pickle.dumps(model)))
        clock("load", lambda: pickle.loads(path.read_bytes()))


def completer(data: dict, clock: Clock, name: str, **told) -> float:
    model, X = _make(name, data, clock, told), data["X"]
    if "times" in data:
        X = subspan.Observations(X, times=data["times"])
    clock("fit", partial(model.fit, X))
    answer = clock("predict", partial(model.predict_entries, *data["at"]))
    if not told:
        _transform(model, X, clock)
        _store(model, clock)
    return rmse(answer, data["truth"])


def decomposer(data: dict, clock: Clock, name: str, **told) -> float:
    model = _make(name, data, clock, told)
    groups = {"groups": data["groups"]} if name == "WeightedPCA" else {}
    clock("fit", partial(model.fit, data["X"], **groups))
    if not told:
        clock("transform", partial(model.transform, data["X"]))
        _store(model, clock)
    return subspace_error(model.components_, data["truth"])


def tracker(data: dict, clock: Clock, name: str, **told) -> float:
    """One pass, where ``fit`` might make many."""
    model = clock("fit", lambda: _make(name, data, clock, told).partial_fit(data["X"]))
    if not told:
        _transform(model, data["X"], clock)
        _store(model, clock)
    return subspace_error(model.components_, data["truth"])


def separator(data: dict, clock: Clock, name: str, **told) -> float:
    model = _make(name, data, clock, told)
    scores = clock("fit", partial(model.fit_transform, data["X"]))
    if not told:
        clock("transform", partial(model.transform, data["X"]))
        _store(model, clock)
    rows, columns = (part[:20_000] for part in data["at"])
    low_rank = model.inverse_transform(scores[: rows.max() + 1])
    return rmse(np.asarray(low_rank)[rows, columns], data["truth"][: rows.size])


def calibrator(data: dict, clock: Clock, name: str) -> float:
    model = _make(name, data, clock, {"subspace": None, "most_unchanged": True})
    clock("fit", partial(model.fit, data["X"]))
    _transform(model, data["X"], clock)
    _store(model, clock)
    return rmse(np.nan_to_num(model.gains_, nan=1), data["truth"])


def clusterer(data: dict, clock: Clock, name: str, **told) -> float:
    model, truth = _make(name, data, clock, told), data["truth"]
    oracle = {"oracle": lambda i, j: truth[i] == truth[j], "n_queries": 20}
    clock("fit", partial(model.fit, data["X"], **(oracle if hasattr(model, "query") else {})))
    if not told:
        _transform(model, data["X"], clock)
        clock("predict", partial(model.predict, data["X"]))
        _store(model, clock)
    return mislabelled(model.labels_, truth)


def regressor(data: dict, clock: Clock, name: str, **told) -> float:
    model = _make(name, data, clock, told | {k: None for k in data if k == "coef_shape"})
    tasks = {"tasks": data["tasks"]} if "tasks" in data else {}
    clock("fit", partial(model.fit, data["X"], data["y"], **tasks))
    answer = clock("predict", partial(model.predict, data["new"], **tasks))
    _store(model, clock)
    return rmse(answer, data["truth"])


def function(data: dict, clock: Clock, name: str) -> float | None:
    call, X = getattr(subspan, name), data["X"]
    if name == "lipschitz_isotonic":
        return rmse(clock("fit", partial(call, X, data["y"])), data["truth"])
    result = clock("fit", partial(call, X, *([0.5] if name == "effective_rank" else [])))
    return rmse(result[data["at"]], data["truth"]) if name == "complete" else None


def command(data: dict, clock: Clock, name: str, words: str) -> None:
    """In this process, so that only the first case pays for the imports."""
    from subspan.cli import main

    def run(*words: str) -> None:
        said = io.StringIO()
        with (
            contextlib.chdir(clock.folder),
            contextlib.redirect_stdout(said),
            contextlib.redirect_stderr(said),
        ):
            try:
                main([*words, "--threads", str(clock.threads), "--quiet"])
            except SystemExit as ended:
                if ended.code:
                    raise ValueError(said.getvalue().strip()) from None

    if words.startswith("fitted.model") and not (clock.folder / "fitted.model").exists():
        run("fit", "data.csv", "--long", "-o", "fitted.model")
    if sparse.issparse(data["X"]):
        words = words.replace("data.csv", "data.csv --long")
    clock("fit", partial(run, name, *words.split()))
