"""Headers, roles, codes for gaps, lists, and the matching of one file to another."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from subspan.io import match_ids, read_observations, read_pairs
from subspan.io.codes import find_codes


def roles(table):
    return {column.name: column.role for column in table.columns}


def as_csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.fixture
def readings(rng):
    return rng.normal(20, 3, (40, 10)).round(1)


@pytest.mark.parametrize(
    "names",
    [
        range(10),
        range(2015, 2025),
        [f"00100{j}" for j in (3, 1, 2, 4, 5, 6, 7, 8, 9, 0)],
        np.linspace(15, 24, 10) + 0.5,
        [907, 512, 640, 333, 1200, 450, 777, 801, 655, 999],
    ],
)
def test_a_header_of_numbers(read, readings, names):
    frame = read(pd.DataFrame(readings, columns=list(names)).to_csv(index=False)).to_frame()
    assert list(frame.columns) == [str(name) for name in names]
    assert_array_equal(frame, readings)


@pytest.mark.parametrize(
    "text", ["when,0,1\n2024-05-01,2,1\n", "user,0,1\nann,2,1\n", ",0,1\n0,2,1\n"]
)
def test_a_header_of_numbers_beside_labels(read, text):
    assert read(text).to_frame().to_dict("list") == {"0": [2], "1": [1]}


def labelled(values, names, corner="gene"):
    index = pd.Index([f"g{i}" for i in range(len(values))], name=corner)
    return pd.DataFrame(values, index, list(names))


@pytest.mark.parametrize("names", [range(2000, 2025, 5), range(2022, 2018, -1), [1990, 2020]])
@pytest.mark.parametrize("decimals", [0, 1])
def test_a_header_of_years_within_the_range_of_the_values(read, rng, names, decimals):
    values = rng.uniform(500, 90_000, (30, len(names))).round(decimals)
    assert_array_equal(read(labelled(values, names, "Country").to_csv()).values, values)


def test_a_header_of_doses_is_taken_or_asked_about(read, readings):
    doses, values = [0, 2, 4, 8, 24], readings[:, :5]
    assert_array_equal(read(labelled(values, doses).to_csv()).values, values)
    text = labelled(values.round(), doses).to_csv()
    with pytest.raises(ValueError, match=r"Line 1 \(gene, 0, 2.*--header-rows 1.*--header-rows 0"):
        read(text)
    assert [len(read(text, header_rows=n).values) for n in (0, 1)] == [41, 40]


def test_a_first_line_that_happens_to_rise_is_data(read, readings):
    readings[0].sort()
    values = readings[:, :4]
    assert_array_equal(read(labelled(values, "abcd").to_csv(header=False)).values, values)


@pytest.mark.parametrize("title", ["", "Readings\n\n"])
@pytest.mark.parametrize("change", [np.asarray, np.round, lambda x: x.cumsum(axis=1).round()])
def test_no_header(read, readings, title, change):
    text = pd.DataFrame(change(readings)).to_csv(index=False, header=False)
    assert_array_equal(read(title + text).values, change(readings))


def test_a_bad_first_line_is_not_taken_for_a_header(read):
    for text in "<1,<1\n2.5,3\n4,5\n", "2024-05-01,off,off\n2024-05-02,2,3\n2024-05-03,4,5\n":
        with pytest.raises(ValueError, match="Line 1"):
            read(text)


def test_a_line_of_units_is_named_and_can_be_declared(read):
    text = "temp,wind\n°C,m/s\n1.5,2\n3,4\n5,6\n"
    with pytest.raises(ValueError, match="--header-rows 2"):
        read(text)
    assert read(text, header_rows=2).to_frame().to_dict("list") == {
        "temp": [1.5, 3, 5],
        "wind": [2, 4, 6],
    }


@pytest.mark.parametrize(
    "footers",
    [
        {"Total 2024": "sum"},
        {"Total (all sites)": "sum"},
        {"Total": "sum", "Count": "count"},
        {"Mean": "mean", "SD": "std"},
        {"Average": "mean", "Min": "min", "Max": "max", "Count": "count"},
        {"N": "count", "Median": "median", "Std. dev.": "std"},
        {"Max": "max"},
    ],
)
def test_summary_lines_are_not_data(read, readings, footers):
    frame = labelled(readings[:, :3], "abc")
    summary = frame.agg(list(footers.values())).set_axis(list(footers)).round(1)
    assert_array_equal(read(frame.to_csv() + summary.to_csv(header=False)).values, frame)


@pytest.mark.parametrize("label", ["Totalia", "Maxwell", "Max", "SD", "Total nitrogen"])
@pytest.mark.parametrize("footer", ["", "Total,800,800,800\n"])
def test_a_last_row_named_like_a_summary_is_data(read, readings, label, footer):
    frame = labelled(readings[:, :3], "abc").rename({"g39": label})
    assert_array_equal(read(frame.to_csv() + footer).values, frame)


def test_repeated_names_stay_apart(read):
    assert list(read("a,a,a (2)\n1.5,2,3\n4,5,6\n").to_frame()) == ["a", "a (2)", "a (2) (2)"]


def test_roles_and_their_overrides(read):
    text = (
        ",patientId,postal,year,day,clock,note,NO,UV index,time,dead,\n"
        "0,61617,01234,2020,10/03/2004,18.00.00,Ann,4,1,0.31,,\n"
        "1,61618,20000,2021,11/03/2004,19.00.00,1917,5,2,,,\n"
        "2,61620,30000,2021,12/03/2004,20.00.00,Bo,7,3,0.4,,\n"
    )
    expected = ["id"] * 3 + ["time"] * 3 + ["text"] + ["measurement"] * 4 + ["blank"]
    assert list(roles(read(text)).values()) == expected
    changed = roles(read(text, keep=["NO", 9], measure="year"))
    assert [changed[name] for name in ("NO", "UV index", "year")] == ["kept", "kept", "measurement"]
    with pytest.raises(ValueError, match="no column 'ozone'"):
        read(text, keep="ozone")


def test_a_counter_is_an_id_unless_the_table_leans_on_it(read, readings):
    x = np.arange(1, 41)
    assert roles(read(as_csv(n=x, **dict(zip("abc", readings.T, strict=False)))))["n"] == "id"
    assert roles(read(as_csv(n=x, double=2.0 * x)))["n"] == "measurement"


def test_a_column_of_mostly_remarks_is_not_dropped(read):
    with pytest.raises(ValueError, match="'<LOD'"):
        read(as_csv(a=["<LOD"] * 7 + [1.5], b=range(8)))
    assert read(as_csv(a=["<LOD"] * 7 + [1.5], b=range(8)), missing="<lod").gaps[0].size == 7


@pytest.mark.parametrize("code", [-200, -9999, 99, -1, 999.9])
def test_a_recurring_code_is_refused_until_it_is_declared(read, readings, code):
    readings[[3, 9, 20], 1] = code
    text = pd.DataFrame(readings).add_prefix("s").to_csv(index=False)
    with pytest.raises(ValueError, match=f"{code} appears 3 times.*'s1'.*--not-missing {code}"):
        read(text)
    assert read(text, missing=code).gaps[0].tolist() == [3, 9, 20]
    assert_array_equal(read(text, not_missing=code).values, readings)


def test_the_message_names_a_column_in_which_the_code_is_a_value(read, rng):
    with pytest.raises(ValueError, match=r"Column 'count' has 99 among.*--keep count"):
        read(as_csv(count=range(100, 80, -1), joke=[99, 99, *rng.uniform(-10, 10, 18)]))


def test_each_of_two_codes_is_found(read, rng):
    text = as_csv(a=[*rng.integers(1, 6, 40), 98, 98, 99, 99, 99], b=rng.random(45))
    with pytest.raises(ValueError, match="98 appears 2"):
        read(text, missing=99)
    assert read(text, missing=[98, 99]).gaps[0].size == 5


@pytest.mark.parametrize("codes", [(-200, -300), (-200, 500), (500, 600, 700), (-1, -2)])
def test_codes_do_not_hide_each_other(read, readings, codes):
    readings[: 4 * len(codes), 1] = np.repeat(codes, 4)
    text = pd.DataFrame(readings).add_prefix("s").to_csv(index=False)
    for code in codes:
        with pytest.raises(ValueError, match=f"(value|goes for.*) {code}\\b"):
            read(text)
    assert read(text, missing=codes).gaps[0].size == 4 * len(codes)


def test_an_outlier_does_not_hide_a_code(read, readings):
    with pytest.raises(ValueError, match="500 appears 3"):
        read(as_csv(a=[*readings[:, 0], 500, 500, 500, 7000]))


def test_ordinary_extremes_are_values(read, rng):
    text = as_csv(
        rain=np.where(rng.random(300) < 0.6, 0, rng.normal(500, 5, 300)),
        stars=rng.choice([1, 4, 5], 300),
        nine_points=rng.integers(1, 10, 300),
        agreement=rng.integers(-1, 4, 300),
        percent=rng.integers(0, 100, 300),
        skewed=rng.lognormal(0, 2, 300).round(),
        lone=[-9999, *rng.random(299)],
    )
    assert not read(text).gaps[0].size


LISTS = {
    "header": "user,item,rating\n1,10,4\n1,20,2.5\n2,10,5\n3,20,1\n",
    "no header": "1\t10\t4\t881250949\n1\t20\t2.5\t88125\n2\t10\t5\t8812\n3\t20\t1\t881\n",
    "colons": "1::10::4\r\n1::20::2.5\n2::10::5\n3::20::1\n",
    "other names": "who,what,score\n1,10,4\n1,20,2.5\n2,10,5\n3,20,1\n",
    "reversed": "rating;movieId;userId\n4;10;1\n2,5;20;1\n5;10;2\n1;20;3\n",
    "index": ",user,item,rating\n0,1,10,4\n1,1,20,2.5\n2,2,10,5\n3,3,20,1\n",
    "spaces": "user, item, rating\n1, 10, 4\n 1 , 20, 2.5\n2, 10, 5\n3, 20, 1\n",
}


@pytest.mark.parametrize("name", LISTS)
def test_a_list_is_recognised_and_read_in_order(save, name):
    path = save(LISTS[name])
    with pytest.raises(ValueError, match="--long"):
        read_observations(path)
    triplets = read_observations(path, long=True).to_triplets()
    assert [side.tolist() for side in triplets] == [[1, 1, 2, 3], [10, 20, 10, 20], [4, 2.5, 5, 1]]


def test_tables_that_resemble_lists(read, rng):
    whole = rng.integers(50, 99, (3, 30))
    assert len(read(as_csv(height=whole[0], weight=whole[1], age=whole[2])).measured) == 3
    panel = "day,town,a,b\n2024-05-01,x,1,2\n2024-05-01,y,3,4\n2024-05-02,x,5,6\n"
    assert len(read(panel).measured) == 2
    assert len(read(LISTS["colons"], long=False).measured) == 3


def test_ids_are_kept_exactly_and_a_repeated_pair_counts_twice(save):
    text = "007,9007199254740993,1\n7,9007199254740992,2\nNA,-1,3\n7,9007199254740992,4\n"
    rows, columns, values = read_observations(save(text), long=True).to_triplets()
    assert rows.tolist() == ["007", "7", "NA", "7"]
    assert columns.tolist() == [2**53 + 1, 2**53, -1, 2**53]
    assert values.tolist() == [1, 2, 3, 4]


def a_list(header):
    """Forty ratings, with the columns that a header asks for."""
    n = np.arange(40)
    columns = {
        "review_id": [f"r{k}" for k in n],
        "year": 1990 + n % 7,
        "timestamp": 1_600_000_000 + n,
        "date": [f"2024-05-0{1 + k % 8}" for k in n],
        "note": ["good", "bad"] * 20,
    }
    columns |= dict.fromkeys(["user", "user_id", "who", "station"], n // 8)
    columns |= dict.fromkeys(["item", "movie_id", "business_id", "visit_id", "what"], n % 8)
    return as_csv(**{name: columns.get(name, 1 + n % 5) for name in header.split(",")})


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("review_id,user_id,business_id,stars", "user_id,business_id,stars"),
        ("review_id,who,what,stars", "who,what,stars"),
        ("user_id,year,business_id,stars", "user_id,business_id,stars"),
        ("user_id,movie_id,year,user_rating", "user_id,movie_id,user_rating"),
        ("user,item,timestamp,stars_given", "user,item,stars_given"),
        ("user,item,timestamp,note,plays", "user,item,plays"),
        ("user,item,created_at,plays", "user,item,plays"),
        ("user,item,plays,likes", "user,item,plays"),
        ("who,what,plays,timestamp", "who,what,plays"),
        ("date,station,ozone", "date,station,ozone"),
        ("station,ozone,date", "station,date,ozone"),
    ],
)
def test_the_columns_of_a_list_are_found(read, header, expected):
    found = {role: name for name, role in roles(read(a_list(header), long=True)).items()}
    assert ",".join(found[role] for role in ("row id", "column id", "value")) == expected


@pytest.mark.parametrize(
    "header",
    [
        "user,item,timestamp",
        "user,item,year,plays,likes",
        "user,item,review_time,plays",
        "user,item,food_rating,service_rating",
        "user_id,visit_id,business_id,stars",
        "date,user,note,rating",
    ],
)
def test_columns_that_stay_open_are_refused(read, header):
    with pytest.raises(ValueError, match="--columns"):
        read(a_list(header), long=True)


def test_the_columns_of_a_list_can_be_chosen(read):
    table = read("a,b,c,d\nx,1,p,4\ny,2,q,5\n", long=True, columns=["c", 1, "d"])
    assert [side.tolist() for side in table.ids()] == [["p", "q"], ["x", "y"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u,i,r\n1,2,3\n,2,4\n", "Line 3, column 'u' lacks an id"),
        ("u,i,r\n1,2,3\n1,3,good\n2,3,4\n", "Line 3, column 'r' holds 'good'"),
        ("ann,x,good\nann,y,3\nbo,x,4\n", "Line 1, column 3 holds 'good'"),
        ("1,2\n3,4\n", "needs 3 columns"),
    ],
)
def test_faults_in_a_list(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, long=True)


@pytest.mark.parametrize("header", ["", "user,item\n"])
def test_pairs_take_the_types_of_a_models_labels(save, header):
    rows, columns = read_pairs(save(f"{header}7,x\n007,y\nann,x\n"), [7, 8], ["x"])
    assert (rows.tolist(), columns.tolist()) == ([7, "007", "ann"], ["x", "y", "x"])
    assert read_pairs(save(f"{header}7,1\n9,2\n"), ["007", "7"], [1])[0].tolist() == ["7", "9"]
    assert len(read_pairs(save(f"{header}id_1,x\nid_2,y\n"), ["id_1"], ["x"])[0]) == 2
    days = pd.date_range("2024-05-01", periods=3)
    assert match_ids(["2024-05-02"], days.to_numpy()).tolist() == [days[1]]


def test_a_test_table_is_matched_by_its_labels(read):
    train = read("name,a,b\nx,1.5,\ny,,4\n")
    test = read("name,b,a\ny,4,3\nx,2,\n").held_out_from(train)
    assert list(zip(*test.to_triplets(), strict=True)) == [("y", "a", 3), ("x", "b", 2)]


def test_a_test_table_without_ids_is_matched_line_by_line(read):
    train = read("a,b\n1.5,\n3,4\n,6\n")
    test = read("a,b\n,2\n,\n5,\n").held_out_from(train)
    assert list(zip(*test.to_triplets(), strict=True)) == [(0, "b", 2), (2, "a", 5)]
    with pytest.raises(ValueError, match="line by line"):
        read("a,b\n,2\n5,\n").held_out_from(train)
    with pytest.raises(ValueError, match="no value where"):
        train.held_out_from(train)


def test_naming_the_columns_says_that_it_is_a_list(read):
    text = "s,d,age,y\n1,7,20,5\n1,8,20,3\n2,7,31,4\n"
    assert read(text, columns=["s", "d", "y"]).observations().shape == (2, 2)
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        read(text, columns=["s", "d", "Age"])


@pytest.mark.parametrize("code", [-1, -9999, 999])
@pytest.mark.parametrize("decimals", [0, 2])
def test_a_code_is_found_on_lines_that_a_sample_passes_over(rng, code, decimals):
    values = rng.uniform(1, 9, (12_000, 1)).round(decimals)
    values[[1, 2, 4]] = code
    assert list(find_codes(values, [])) == [code]
