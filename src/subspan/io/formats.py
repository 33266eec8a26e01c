"""Which format a file has, told by its content, so that a pipe is read like any other file."""

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from subspan.io.grid import Grid
from subspan.io.options import Options
from subspan.io.text import read_text
from subspan.io.workbooks import choose_part, read_workbook

Source = str | os.PathLike[str]

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*((?:\[\s*)?\{\s*"[^"]*"\s*:)')
_DAMAGE = (
    EOFError,
    NotImplementedError,
    gzip.BadGzipFile,
    pl.exceptions.PanicException,
    pl.exceptions.PolarsError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_grid(source: Source, options: Options) -> Grid:
    """The cells of a file, or of standard input if it is ``-``."""
    data = sys.stdin.buffer.read() if os.fspath(source) == "-" else Path(source).read_bytes()
    with refusing_damage():
        return _read(data, options)


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"The file is cut off or damaged: {error}.") from None


def _read(data: bytes, options: Options) -> Grid:
    if data.startswith(b"\x1f\x8b"):
        return _read(gzip.decompress(data), options)
    if data.startswith(b"PK\x03\x04"):
        return _read_archive(data, options)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return read_workbook(data, options.sheet)
    if data.startswith(b"PAR1\x15"):
        frame = pl.read_parquet(data)
        return Grid(frame, typed=True, names=frame.columns)
    if data.startswith(b"\x93NUMPY"):
        return _from_matrix(np.load(io.BytesIO(data)))
    if data.startswith(b"%%MatrixMarket"):
        return _read_matrix_market(data)
    if records := _JSON.match(data):
        return _read_records(data[records.start(1) :])
    return read_text(data, options.separator)


def _read_records(data: bytes) -> Grid:
    """JSON objects in one list, or one on each line."""
    read = pl.read_json if data.startswith(b"[") else pl.read_ndjson
    frame = read(data, infer_schema_length=None)
    return Grid(frame, typed=True, names=frame.columns)


def _read_archive(data: bytes, options: Options) -> Grid:
    """Workbooks and ``.npz`` files are zip archives too."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            return read_workbook(data, options.sheet)
        if {"format.npy", "shape.npy", "data.npy"} <= set(names):
            return _from_matrix(sparse.load_npz(io.BytesIO(data)))
        parts = {name.removesuffix(".npy"): name for name in names}
        wanted = [part for part in parts if len(parts) == 1 or options.sheet in (None, part)]
        member = archive.getinfo(parts[choose_part(wanted, list(parts), options.sheet)])
        if member.flag_bits & 1:
            raise ValueError("The archive has a password; unpack it first.")
        return _read(archive.read(member), options)


def _read_matrix_market(data: bytes) -> Grid:
    from scipy.io import mmread

    if b"pattern" in data[:100].splitlines()[0].lower():
        raise ValueError("This Matrix Market file lists positions but no values.")
    return _from_matrix(mmread(io.BytesIO(data)), first_id=1)


def _from_matrix(matrix: Any, first_id: int = 0) -> Grid:
    """A sparse matrix becomes a list of its stored cells."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"Expected a 2-D array of real numbers, got shape {matrix.shape} of {matrix.dtype}."
        )
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if not sparse.issparse(matrix):
        return Grid(pl.from_numpy(matrix.astype(dtype), orient="row"), typed=True)
    cells = matrix.tocoo()
    rows, columns = cells.row + first_id, cells.col + first_id
    frame = pl.DataFrame({"row": rows, "column": columns, "value": cells.data.astype(dtype)})
    return Grid(frame, typed=True, names=frame.columns, is_list=True)
