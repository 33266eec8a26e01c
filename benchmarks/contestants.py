"""The methods that race, each in a process of its own: ``contestants.py FOLDER NAME THREADS``.

Peers run this file under their own interpreter, so it imports nothing of the project at the top.
A contestant does whatever it does not need timed and returns ``fit``, which returns ``predict``.
The files in FOLDER are described in ``race.py``.
"""

import json
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np

MISSING = 3  # The exit status that says that a library is not installed.


def subspan_model(train, test, shape, threads, *, method, table=False, hourly=False, **parameters):
    import subspan

    data = _dense(train, shape) if table else None
    if hourly:
        data = subspan.Observations(data, times=np.arange(shape[0]).astype("datetime64[h]"))

    def fit():
        model = getattr(subspan, method)(random_state=0, n_jobs=threads, **parameters)
        model.fit(data if table else subspan.Observations.from_triplets(*train))
        filled = model.transform(data) if table else None
        return lambda: filled[test[:2]] if table else model.predict_entries(*test[:2])

    return fit


def cmfrec(train, test, shape, threads, **parameters):
    from cmfrec import CMF
    from scipy.sparse import coo_matrix

    matrix = coo_matrix((train[2].astype(np.float32), train[:2]), shape)
    fastest = {"use_float": True, "finalize_chol": False, "precompute_for_predictions": False}

    def fit():
        model = CMF(nthreads=threads, verbose=False, **fastest, **parameters).fit(matrix)
        return lambda: np.clip(model.predict(*test[:2]), train[2].min(), train[2].max())

    return fit


def myfm(train, test, shape, threads, *, rank, sweeps, ordinal=False, implicit=False):
    """Bayesian factorisation machines with grouped priors, optionally told who rated what."""
    import myfm
    from scipy import sparse

    mask = sparse.csr_matrix((np.ones(train[2].size), train[:2]), shape)
    sides, groups = [], []
    for seen in mask, mask.T.tocsr():
        parts = [sparse.identity(seen.shape[0], format="csr")]
        if implicit:
            parts.append(sparse.diags(np.maximum(seen.getnnz(axis=1), 1) ** -0.5) @ seen)
        sides.append(sparse.hstack(parts, format="csr"))
        groups += [part.shape[1] for part in parts]
    levels, codes = np.unique(train[2], return_inverse=True)
    mean, scale = train[2].mean(), train[2].std()

    def blocks(cells):
        return [myfm.RelationBlock(ids, side) for ids, side in zip(cells, sides, strict=False)]

    def fit():
        model = (myfm.MyFMOrderedProbit if ordinal else myfm.MyFMRegressor)(rank, random_seed=0)
        target = codes if ordinal else (train[2] - mean) / scale
        model.fit(None, target, X_rel=blocks(train), n_iter=sweeps, group_shapes=groups,
                  n_kept_samples=sweeps - 5)  # fmt: skip
        if ordinal:
            return lambda: model.predict_proba(None, blocks(test)) @ levels
        return lambda: np.clip(mean + scale * model.predict(None, blocks(test)), *levels[[0, -1]])

    return fit


def spark(train, test, shape, threads, *, rank, sweeps, penalty, blocks=None):
    """Spark's ALS, from a cached frame. Having no offsets, it gets the values less their mean."""
    import pandas as pd
    from pyspark.ml.recommendation import ALS

    session, mean = _spark_session(threads), train[2].mean()

    def frame(cells, name):
        path, ids = Path(sys.argv[1]) / name, [side.astype(np.int32) for side in cells[:2]]
        columns = {"user": ids[0], "item": ids[1], "rating": (cells[2] - mean).astype(np.float32)}
        if not path.exists():
            order = {"line": np.arange(ids[0].size)} if cells is test else {}
            pd.DataFrame(columns | order).to_parquet(path, row_group_size=2**20)
        cached = session.read.parquet(str(path)).cache()
        cached.count()
        return cached

    ratings, pairs, blocks = frame(train, "train"), frame(test, "test"), blocks or threads
    solver = ALS(rank=rank, maxIter=sweeps, regParam=penalty, seed=0)
    solver.setNumUserBlocks(blocks).setNumItemBlocks(blocks)

    def fit():
        model = solver.fit(ratings)

        def predict():
            lines = model.transform(pairs).select("line", "prediction").toPandas()
            guess = mean + lines.sort_values("line")["prediction"].fillna(0).to_numpy()
            return np.clip(guess, train[2].min(), train[2].max())

        return predict

    return fit


def _spark_session(threads):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.local.dir": sys.argv[1],
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.kryoserializer.buffer.max": "1g",
        "spark.shuffle.compress": "false",
        "spark.sql.shuffle.partitions": str(threads),
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.master(f"local[{threads}]").config(map=settings).getOrCreate()


def subspan_cluster(train, test, shape, threads, *, method, **parameters):
    """From a frame that is held by worker processes of one thread each."""
    import subspan

    client, frame = _dask_frame(train, threads)

    def fit():
        model = getattr(subspan, method)(random_state=0, n_jobs=threads, **parameters)
        subspan.distributed.fit(model, frame, client=client)
        return lambda: model.predict_entries(*test[:2])

    return fit


def _dask_frame(train, threads, made=[]):  # noqa: B006  (One cluster serves every setting.)
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client, wait

    if not made:
        client = Client(n_workers=threads, threads_per_worker=1, host="127.0.0.1",
                        dashboard_address="127.0.0.1:0")  # fmt: skip
        ids = [side.astype(np.int32) for side in train[:2]]
        frame = pd.DataFrame({"user": ids[0], "item": ids[1], "rating": train[2]})
        frame = dd.from_pandas(frame, npartitions=2 * threads).persist()
        wait(frame)
        made += client, frame
    return made


def scikit_learn(train, test, shape, threads, *, method, **parameters):
    from sklearn import impute
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401

    return _on_standardised(getattr(impute, method)(**parameters).fit_transform, train, test, shape)


def soft_impute(train, test, shape, threads, *, share):
    """Mazumder, Hastie and Tibshirani (2010), at a share of the penalty that gives zero."""

    def fill(table):
        gaps, low = np.isnan(table), np.zeros(shape)
        largest = np.linalg.norm(np.nan_to_num(table), 2)
        for penalty in largest * np.geomspace(0.5, share, 6):
            for _ in range(200):
                left, values, right = np.linalg.svd(np.where(gaps, low, table), False)
                before, low = low, left * np.maximum(values - penalty, 0) @ right
                if np.square(low - before).sum() <= 1e-7 * np.square(low).sum():
                    break
        return low

    return _on_standardised(fill, train, test, shape)


def _on_standardised(fill, train, test, shape):
    table = _dense(train, shape)
    means, scales = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
    table = (table - means) / np.where(scales > 0, scales, 1)

    def fit():
        filled = means + scales * fill(table)
        return lambda: filled[test[:2]]

    return fit


def _dense(cells, shape):
    table = np.full(shape, np.nan)
    table[cells[:2]] = cells[2]
    return table


def _read(path):
    rows, columns, values = np.fromfile(path).reshape(3, -1)
    return rows.astype(np.int64), columns.astype(np.int64), values.copy()


def peak_bytes():
    """From Linux alone: the portable figure starts at the parent's peak."""
    status = Path("/proc/self/status")
    return (
        1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
        if status.exists()
        else np.nan
    )


def main(folder, name, threads):
    warnings.simplefilter("ignore")
    train, test = _read(folder / "train.bin"), _read(folder / "test.bin")
    job = json.loads((folder / "job.json").read_text())
    for number, setting in enumerate(job["settings"]):
        try:
            fit = globals()[name](train, test, tuple(job["shape"]), threads, **setting)
        except ImportError:
            sys.exit(MISSING)
        times = []
        while len(times) < 5 and sum(times) <= job["patience"]:
            start = time.perf_counter()
            predict = fit()
            times.append(time.perf_counter() - start)
        peak = peak_bytes()
        np.concatenate([[min(times), peak], predict()]).tofile(folder / f"{number}.bin")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
