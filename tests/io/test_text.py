"""The ways of saving one table give one result, and it is written back the way it came."""

import csv
import gzip
import io
import re
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from subspan.io import read_table, write_table

CLEAN = """\
date,town,temp,ozone,count
2024-01-02,Zürich,12.5,1040.25,3
2024-01-13,Köln,-3.25,NA,4
2024-01-14,Paris,7.5,1200.5,5
2024-01-15,Rome,8.5,990.5,6
"""
VALUES = [[12.5, 1040.25, 3], [-3.25, np.nan, 4], [7.5, 1200.5, 5], [8.5, 990.5, 6]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN)

TEXTS = {
    "clean": CLEAN,
    **{repr(mark): CLEAN.replace(",", mark) for mark in (";", "\t", " ", "|", "::", ", ")},
    "aligned": "".join(
        "".join(f"{field:>12}" for field in line.split(",")) + "\n" for line in CLEAN.splitlines()
    ),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": QUOTED.replace(".", ","),
    "thousands commas": CLEAN.replace("1040.25", '"1,040.25"'),
    "thousands points": GERMAN.replace("1040", "1.040"),
    "thousands spaces": GERMAN.replace("1040", "1\N{NO-BREAK SPACE}040"),
    "typographic minus": CLEAN.replace("-3", "\N{MINUS SIGN}3"),
    "quoted": QUOTED,
    "quoted after spaces": QUOTED.replace(",", ", "),
    "separator in quotes": CLEAN.replace("Köln", '"Köln, ""Dom""\nplatz"'),
    "inch mark": CLEAN.replace("Köln", '5" pipe'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "title": f"Air, as measured in 2024\n\n{CLEAN}",
    "padded title": f"Air quality,,,,\n,,,,\n{CLEAN}",
    "title of five words": f"Air as measured last year\n{CLEAN}".replace(",", ";"),
    "title over spaces": "Air quality in some towns, as measured\n" + CLEAN.replace(",", " "),
    "export details": f"Exported,2024-02-01\nRows,4\n\n{CLEAN}",
    "separator line": f"sep=;\n{GERMAN}",
    "group names": f",,Air,,Other\n{CLEAN}",
    "empty lines": "\n" + CLEAN.replace("3\n", "3\n\n  \n,,,,\n") + ",,,,\n\n\n",
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "empty last column in the data only": CLEAN.replace("\n", ",\n").replace("count,", "count"),
    "no units": CLEAN.replace("count\n", "count\n,,-,-,-\n"),
    "source": f"{CLEAN}Source: the city,,,,\n",
    "total": f"{CLEAN}Total,,25.25,3231.25,18\n",
    "note": f"{CLEAN}\nSource: the city,,,,\n",
}
FILES = {name: text.encode() for name, text in TEXTS.items()} | {
    encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "latin-1")
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_reads_as_the_clean_file(read, name):
    frame = read(FILES[name]).to_frame()
    assert_array_equal(frame, VALUES)
    assert list(frame.columns) == ["temp", "ozone", "count"]
    assert frame.index[0] == "2024-01-02"


@pytest.mark.parametrize("name", FILES)
def test_only_the_gap_changes_when_written(read, tmp_path, name):
    write_table(read(FILES[name]), np.array([1000.5]), tmp_path / "out.csv")
    encoding = "utf-16-le" if name == "utf-16" else "ascii"
    filled = "1000,5" if "8,5" in TEXTS.get(name, "") else "1000.5"
    expected = FILES[name].replace("NA".encode(encoding), filled.encode(encoding))
    assert (tmp_path / "out.csv").read_bytes() == expected


def test_gzip_zip_and_standard_input(read, monkeypatch):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("export/air.csv", CLEAN)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    for table in read(gzip.compress(CLEAN.encode())), read(archive.getvalue()), read_table("-"):
        assert_array_equal(table.values, VALUES)


def test_a_late_accent_does_not_disturb_the_encoding(read):
    text = "name,a,b\n" + "".join(f"n{i},{i}.5,{i % 7}\n" for i in range(30_000)) + "é,1,2\n"
    assert read(text.encode("latin-1")).to_frame().index[-1] == "é"


@pytest.mark.parametrize(
    "text",
    [
        "Air, roof\nMay, 2024\nw;x;y;z\na;b;c;1,5\nd;e;f;2,5\n",
        "w,x,y,z\n1 Jan 2024,a,b,1.5\n2 Jan 2024,c,d,2.5\n",
        "w,z\na;b,1.5\nc;d,2.5\n",
        "w|z\nRoom 1 2|1.5\nRoom 3 4|2.5\n",
    ],
)
def test_another_mark_on_every_line_is_not_the_separator(read, text):
    assert read(text).to_frame().to_dict("list") == {"z": [1.5, 2.5]}


@pytest.mark.parametrize("separator", "\t ,")
@pytest.mark.parametrize("rows", [("1", "2", "3"), ('"7"', '"2"', '"5"'), ("x", "y", "z")])
def test_a_header_with_no_field_for_the_row_names(read, tmp_path, separator, rows):
    text = '"a" "b"\n{} NA 1.5\n{} 2.5 3\n{} 4 5\n'.format(*rows).replace(" ", separator)
    table = read(text)
    assert list(table.to_frame()) == ["a", "b"]
    assert_array_equal(table.values, [[np.nan, 1.5], [2.5, 3], [4, 5]])
    for name in "out.csv", "out.xlsx":
        write_table(table, np.array([3.5]), tmp_path / name)
        assert read_table(tmp_path / name).to_frame()["a"].tolist() == [3.5, 2.5, 4]
    assert (tmp_path / "out.csv").read_text() == text.replace("NA", "3.5")


@pytest.mark.parametrize(
    ("text", "names"),
    [("10 20\n1 2.5 3\n2 4 5\n", ["10", "20"]), ("a,b\n1.5,2,3\n4,5,6\n", ["a", "b", "3"])],
)
def test_another_short_first_line_is_refused(read, text, names):
    with pytest.raises(ValueError, match=r"Line 1 has 2 fields.*--header-rows 1"):
        read(text)
    assert list(read(text, header_rows=1).to_frame()) == names


def test_single_spaces_can_enclose_a_gap(read):
    assert_array_equal(read("1.5 2 3\n4  6\n7 8 9\n").values[1], [4, np.nan, 6])


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NaN", "NULL", "-", "#N/A", "#n/a", '""'])
def test_spellings_of_a_gap(read, gap):
    assert_array_equal(read(CLEAN.replace("NA", gap)).values, VALUES)


def test_a_mark_is_decided_by_its_column_and_then_by_the_file(read):
    assert read('a,b\n"1,234",1\n"12,5",2\n').values[0, 0] == 1.234
    assert read('a,b\n"1,234",1\n"1,234,567",2\n').values[0, 0] == 1234
    assert read("a;b\n1,234;1,5\n7;2\n").values[0, 0] == 1.234
    assert read("a;b\n1.234;1,5\n7;2\n").values[0, 0] == 1234
    assert read("a,b\n1.234,1\n7,2\n").values[0, 0] == 1.234


def test_the_other_columns_do_not_overrule_the_look_of_thousands(read):
    with pytest.raises(ValueError, match="holds '1,020'"):
        read("a;b\n950;1,5\n1,020;2,5\n")


@pytest.mark.parametrize(("cell", "values"), [("1,234", (1234, 1.234)), ("1.234", (1.234, 1234))])
def test_a_mark_that_stays_open_is_refused(read, cell, values):
    text = f"a;b\n7;2\n{cell};1\n"
    with pytest.raises(ValueError, match=f"Line 3, column 'a' holds '{cell}'.*--decimal"):
        read(text)
    assert tuple(read(text, decimal=mark).values[1, 0] for mark in ".,") == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (bytes(range(256)) * 9, "not text"),
        (",,\n,,\n", "empty"),
        ("a,b,c\n", "no data"),
        (CLEAN.replace("7.5", "<LOD"), "Line 4, column 'temp' holds '<LOD'.*--missing '<LOD'"),
        (CLEAN.replace("7.5", "inf"), "Line 4, column 'temp' holds 'inf'"),
        (CLEAN.replace("7.5", '"7,5"'), "Line 4, column 'temp' holds '7,5'"),
        (CLEAN.replace("7.5,", ""), "Line 4 has 4 fields where the others have 5"),
        (CLEAN.replace("7.5,", "7,5,"), "Line 4 has 6 fields"),
        (CLEAN[:-5], "Line 5 has 4 fields"),
        (CLEAN.replace("Paris", '"Paris'), "quotes in line 4"),
        ("a,b\n12%,1\n13%,2\n,3\n", "'12%'"),
        ("a,b\nx,y\nz,w\n", "No column holds measurements"),
        (gzip.compress(CLEAN.encode())[:-9], "cut off"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read(content)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    notes=st.lists(st.text('ab ,;"\n\ré=', max_size=6), min_size=4, max_size=4),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_any_text_in_other_columns_survives(read, tmp_path, notes, separator, quoting):
    rows = [["note", "a", "b"], *([note, k + 0.5, k] for k, note in enumerate(notes))]
    rows[2][1] = ""
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
    write_table(read(text.getvalue(), keep="note"), np.array([1.5]), tmp_path / "out.csv")
    rows[2][1] = 1.5
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file, delimiter=separator)) == [list(map(str, r)) for r in rows]
