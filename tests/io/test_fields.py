"""The quick ways to split and edit text agree with the standard library's parser."""

import csv
import io

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from subspan.io import read_table
from subspan.io.dates import read_dates
from subspan.io.fields import Fields
from subspan.io.text import Dialect, TextGrid, _split_any, _split_quickly

FIELDS = ["", "1.5", "NA", "  NA", " ", "é", '"a,b"', '"two\nlines"', '"say ""hi"""', '""']
lines = st.lists(st.sampled_from(FIELDS), min_size=1, max_size=4).map(",".join)
texts = st.builds(
    lambda lines, end, last: end.join([*lines, "1,2,3"]) + end * last,
    st.lists(lines, max_size=6),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)


def parsed(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@settings(max_examples=80)
@given(texts)
def test_lines_of_any_length_are_split_as_the_parser_splits_them(text):
    quick, odd = _split_quickly(text.encode(), Dialect(","), 3)
    slow, expected = _split_any(text.encode(), Dialect(","), 3)
    assert quick.fill_null("").rows() == slow.fill_null("").rows()
    assert odd == expected


@settings(max_examples=80)
@given(texts, st.sampled_from(["7", "7,5"]), st.randoms(use_true_random=False))
def test_edits_are_those_that_the_parser_makes(text, new, random):
    records = parsed(text)
    cells = [(i, j) for i in range(len(records)) for j in range(4) if records[i]]
    cells = random.sample(cells, 3)
    grid = TextGrid(pl.DataFrame(), source=text.encode(), encoding="utf_8", dialect=Dialect(","))
    edited = grid.edited(*np.transpose(cells), [new] * 3)
    edits = {i: {j: new for line, j in cells if line == i} for i, _ in cells}
    assert edited == grid._edited_by_parsing(edits)


def test_a_quote_within_a_field_is_left_to_the_parser(tmp_path):
    text = 'Pipes of 5" and more\n\npipe,flow,loss\n6" steel,1.5,\n"8"" clay",2.5,3\n'
    assert Fields.find(text.encode(), ",") is None
    (path := tmp_path / "pipes.csv").write_text(text)
    assert read_table(path).to_frame().index.tolist() == ['6" steel', '8" clay']


def test_iso_times_are_read_as_any_others_are():
    plain = pl.Series(["2024-02-28 23:59:58", None, "1969-03-01T00:00:00"])
    [quick], _ = read_dates(plain, None)
    np.testing.assert_array_equal(quick, read_dates(plain + " UTC", None)[0][0])
    assert quick[0] == np.datetime64("2024-02-28T23:59:58").astype(int)
    one_wrong = pl.concat([plain.str.replace("28", "30"), *[plain] * 4])
    assert np.isnan(read_dates(one_wrong, None)[0][0][0])
