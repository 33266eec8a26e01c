"""Workbooks, Parquet, NumPy and Matrix Market, and writing whole or not at all."""

import datetime
import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from python_calamine import CalamineWorkbook
from scipy import io as scipy_io
from scipy import sparse

from subspan.io import read_observations, read_table, write_frame, write_table

ARRAY = np.array([[0.1 + 0.2, np.nan, 3], [np.nan, np.nan, np.nan], [7, 8, 1e-300]])
DAY = datetime.date(2024, 5, 1)


def save_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return path


def cells(path):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python(skip_empty_area=False)


def test_a_workbook_keeps_its_layout_and_types(tmp_path):
    rows = [
        ["", "Roof", "", "", ""],
        ["", "", "", "", ""],
        ["", "day", "code", "a", "b"],
        ["", DAY, "007", 1.234, "2,5"],
        ["", DAY, "7", "n/a", 3],
    ]
    table = read_table(save_workbook(tmp_path / "in.xlsx", Notes=[["Read me"]], Air=rows))
    assert_array_equal(table.values, [[1.234, 2.5], [np.nan, 3]])
    write_table(table, np.array([1.5]), tmp_path / "out.xlsx")
    rows[3][4], rows[4][3] = 2.5, 1.5
    assert cells(tmp_path / "out.xlsx") == rows


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    path = save_workbook(tmp_path / "in.xlsx", May=[["a", "b"], [1, 2]], June=[["a", "b"], [3, 4]])
    with pytest.raises(ValueError, match=r"'May', 'June'.*--sheet"):
        read_table(path)
    with pytest.raises(ValueError, match=r"'July'.*'May', 'June'"):
        read_table(path, sheet="July")
    assert read_table(path, sheet="June").values.tolist() == [[3, 4]]


def test_labels_stay_text_in_a_workbook(read, tmp_path):
    labels = ["=1+1", "{=A1}", "https://example.org", "<script>", "007"]
    table = read("name,=SUM(A1)\n" + "".join(f"{label},1.5\n" for label in labels))
    write_table(table, np.empty(0), tmp_path / "table.xlsx")
    write_frame(pd.DataFrame({"row": labels, "long id": 2**53 + 1}), tmp_path / "frame.xlsx")
    for name in "table.xlsx", "frame.xlsx":
        assert [row[0] for row in cells(tmp_path / name)[1:]] == labels
        with zipfile.ZipFile(tmp_path / name) as book:
            assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
    assert cells(tmp_path / "frame.xlsx")[1][1] == str(2**53 + 1)


def test_ids_from_text_become_integers_only_if_nothing_is_lost(read, tmp_path):
    write_table(read("id,zip,x\n1,007,1.5\n2,7,\n"), np.array([2.5]), tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [(1, "007", 1.5), (2, "7", 2.5)]


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame(
        {
            "day": [DAY, DAY],
            "tags": [["x"], []],
            "flag": [True, None],
            "single": pl.Series([0.1, None], dtype=pl.Float32),
            "whole": [1, 2],
            "gappy": [None, 4],
        }
    )
    frame.write_parquet(path := tmp_path / "it's [1].parquet")
    write_table(read_table(path), np.array([3.5, 0.5]), path)
    expected = frame.with_columns(pl.col("single").fill_null(0.5), gappy=pl.Series([3.5, 4]))
    assert pl.read_parquet(path.read_bytes()).equals(expected)
    assert pl.read_parquet(path.read_bytes()).schema == expected.schema


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".csv.gz", ".xlsx", ".parquet", ".npy"])
def test_observed_values_survive_every_format_exactly(tmp_path, suffix):
    np.save(tmp_path / "in.npy", ARRAY)
    write_table(read_table(tmp_path / "in.npy"), np.full(4, 2.5), out := tmp_path / f"out{suffix}")
    assert_array_equal(read_table(out).values, np.nan_to_num(ARRAY, nan=2.5))
    if suffix == ".csv.gz":
        assert gzip.decompress(out.read_bytes()).startswith(b"0.30000000000000004,2.5,3")


def test_an_npz_array_is_chosen_by_name(tmp_path):
    np.savez(tmp_path / "one.npz", ARRAY)
    np.savez(tmp_path / "two.npz", x=ARRAY, y=[1, 2])
    assert_array_equal(read_table(tmp_path / "one.npz").values, ARRAY)
    assert_array_equal(read_table(tmp_path / "two.npz", sheet="x").values, ARRAY)
    with pytest.raises(ValueError, match="2-D"):
        read_table(tmp_path / "two.npz", sheet="y")


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    with pytest.raises(ValueError, match="Object arrays"):
        read_table(tmp_path / "objects.npy")


def test_sparse_files_stay_sparse_and_keep_their_zeros(tmp_path):
    matrix = sparse.coo_array(([0.0, 2.5], ([0, 10**8], [10**8, 3])))
    sparse.save_npz(tmp_path / "m.npz", matrix)
    scipy_io.mmwrite(tmp_path / "m.mtx", matrix)
    for name, first in ("m.npz", 0), ("m.mtx", 1):
        rows, columns, values = read_observations(tmp_path / name).to_triplets()
        assert_array_equal([rows - first, columns - first, values], [*matrix.coords, matrix.data])


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy"])
def test_a_cut_off_file_is_refused(read, tmp_path, suffix):
    write_table(read("a,b\n1,2\n"), np.empty(0), path := tmp_path / f"out{suffix}")
    with pytest.raises(ValueError, match=r"data\.csv"):
        read(path.read_bytes()[:-12])


def test_estimates_have_sensible_digits_and_an_unknown_one_leaves_its_gap(read, tmp_path):
    table = read("stars,tiny,dead\n1,0.000011,NA\n5,0.000052,NA\n,,NA\n")
    write_table(table, np.array([np.nan, np.nan, 10 / 3, 1e-4 / 3, np.nan]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[-1] == "3.33,3.33e-05,NA"


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file(read, tmp_path, monkeypatch, failure):
    def write_half(path, data):
        path.write_text("half")
        raise failure

    table = read("a,b\n1,\n3,4\n")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(type(failure)):
        write_table(table, np.array([2.0]), tmp_path / "data.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a,b\n1,\n3,4\n"]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff[\n {"car": "007", "mpg": 18, "hp": null},\n {"car": "7", "mpg": 15.5, "hp": 90}]',
        '{"car": "007", "mpg": 18}\n{"car": "7", "mpg": 15.5, "hp": 90}\n',
    ],
    ids=["a list", "one on each line"],
)
def test_json_records_are_a_table(read, text):
    table = read(text, keep="car")
    assert [column.name for column in table.measured] == ["mpg", "hp"]
    assert_array_equal(table.values, [[18, np.nan], [15.5, 90]])
    with pytest.raises(ValueError, match="cut off or damaged"):
        read(text[:-9])


@pytest.mark.parametrize(
    ("given", "name", "expected"),
    [
        ("a;b\n1,5;2\n", "out.csv", "site;x\nSt. Ives, roof;0,25\n"),
        ("a;b\n1.5;2\n", "out.csv", "site;x\nSt. Ives, roof;0.25\n"),
        ("a;b\n1,5;2\n", "out.tsv", "site\tx\nSt. Ives, roof\t0,25\n"),
        ("a\tb\n1.5\t2\n", "out.csv", 'site,x\n"St. Ives, roof",0.25\n'),
    ],
)
def test_results_follow_a_file_with_semicolons(read, tmp_path, given, name, expected):
    results = pd.DataFrame({"site": ["St. Ives, roof"], "x": [0.25]})
    write_frame(results, tmp_path / name, like=read(given))
    assert (tmp_path / name).read_text() == expected
