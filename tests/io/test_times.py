import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subspan.io import read_observations, write_frame

HOURS = pd.date_range("2024-03-05 18:00", periods=60, freq="h")
SECONDS = (HOURS - pd.Timestamp(0)).total_seconds().to_numpy()


@pytest.fixture
def times(tmp_path, rng):
    """The times that are read from a file with these columns before two measurements."""

    def times(columns, name="t.csv", trend=0, **options):
        frame = pd.DataFrame(columns)
        frame[["x", "y"]] = rng.random((len(frame), 2)) + np.reshape(trend, (-1, 1))
        write_frame(frame, tmp_path / name)
        return read_observations(tmp_path / name, **options).times

    return times


@pytest.mark.parametrize(
    "layouts",
    [
        {"when": "%Y-%m-%dT%H:%M:%SZ"},
        {"when": "%Y/%m/%d %H:%M:%S"},
        {"when": "%d/%m/%Y %H:%M"},
        {"when": "%m/%d/%y %I:%M %p"},
        {"when": "%d-%b-%Y %H:%M"},
        {"when": "%Y-%m-%d %H:%M CET"},
        {"when": "%Y-%m-%d_%H-%M-%S"},
        {"when": "%d.%m.%Y %H.%M"},
        {"when": "%d.%m.%Y %H:%M - %d.%m.%Y %H:59"},
        {"when": "%H:%M %d/%m/%Y"},
        {"when": "%y-%m-%d %H:%M"},
        {"when": "%d %B %Y %H:%M"},
        {"date": "%Y%m%d%H"},
        {"timestamp": "%Y%m%d%H%M%S"},
        {"date": "%Y-%m-%d", "hour": "%H00"},
        {"date": "%Y-%m-%d", "time": "%H"},
        {"date": "%Y-%m-%d", "stamp": "%Y-%m-%d %H:%M"},
        {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"},
        {"Zeit": "%H:%M", "Datum": "%d.%m.%y"},
        {"date": "%b %d, %Y", "time": "%I:%M %p"},
        {"date": "%Y%m%d", "hour": "%H"},
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"},
    ],
    ids=lambda layouts: " ".join(layouts.values()),
)
def test_dates_as_people_write_them(times, layouts):
    found = times({name: HOURS.strftime(layout) for name, layout in layouts.items()})
    assert_allclose(found, [SECONDS, SECONDS], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("column", "name"),
    [
        (HOURS, "t.xlsx"),
        (HOURS, "t.parquet"),
        (SECONDS, "t.csv"),
        (1000 * SECONDS, "t.csv"),
        (25_569 + SECONDS / 86_400, "t.csv"),
    ],
)
def test_stored_dates_and_timestamps(times, column, name):
    assert_allclose(times({"timestamp": column}, name).elapsed, SECONDS, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "layout", ["%b-%y", "%B %Y", "%Y-%m", "%Y%m", "%d/%m/%y", "%m/%d/%Y", "%d%m%Y"]
)
def test_months_over_decades(times, layout):
    months = pd.date_range("1962-01-01", periods=500, freq="MS")
    assert (
        pd.to_datetime(times({"date": months.strftime(layout)}).clock, unit="s") == months
    ).all()


def test_midnight_as_24_and_iso_among_other_dates(times):
    written = (HOURS - pd.Timedelta("1min")).strftime("%d/%m/%Y ") + [
        f"{h or 24}:00" for h in HOURS.hour
    ]
    written = written.where(np.arange(60) % 7 > 0, HOURS.strftime("%Y-%m-%d %H:%M"))
    assert_allclose(times({"when": written}).elapsed, SECONDS, rtol=0, atol=1e-3)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_clock_alone_goes_round(times, direction):
    found = times({"time": HOURS.strftime("%H:%M")[::direction]})
    assert_allclose(np.diff(found.elapsed), 3600 * direction)


def test_other_digits_give_no_times(times):
    found = times({"when": ["\uff10\uff19:\uff11\uff11"] * 20})
    assert found is None or np.isnan(found.clock).all()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_clock_change_keeps_both_the_spacing_and_the_local_hour(times, name):
    zoned = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Rome")
    found = times({"when": zoned.astype(str) if name == "t.csv" else zoned}, name)
    assert_allclose(np.diff(found.elapsed), 3600)
    assert_allclose(found.clock // 3600 % 24, zoned.hour)


def test_a_cell_that_is_no_date_leaves_its_row_without_a_time(times):
    written = HOURS.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00").to_numpy(copy=True)
    written[[3, 9]] = "", "unknown"
    expected = np.where(np.isin(np.arange(60), [3, 9]), np.nan, SECONDS)
    assert_allclose(times({"when": written}).elapsed, expected, rtol=0, atol=1e-3)


def test_day_and_month_that_stay_open_stop_the_reading(times, rng):
    days, months = rng.integers(1, 13, (2, 40))
    column = {"seen": [f"{d}/{m}/2024" for d, m in zip(days, months, strict=True)]}
    with pytest.raises(ValueError, match=r"'seen'.*--dates dmy"):
        times(column, trend=months)
    assert times(column) is None  # The readings owe nothing to the dates.
    for order, expected in ("dmy", months), ("mdy", days):
        assert (pd.to_datetime(times(column, dates=order).clock, unit="s").month == expected).all()
    assert times(column, trend=months, ignore_time=True) is None
    assert times(column, trend=months, keep="seen") is None


def test_an_order_that_the_dates_rule_out_is_refused(times):
    with pytest.raises(ValueError, match="cannot be in the order mdy"):
        times({"day": [f"{day}/03/2024" for day in range(1, 20)]}, dates="mdy")


def test_the_row_ids_of_a_list_are_times_only_if_they_look_it(tmp_path, rng):
    for ids, expected in (HOURS.strftime("%d/%m/%Y %H:%M"), SECONDS), (np.arange(60), None):
        lines = {"row": np.repeat(ids, 2), "site": ["a", "b"] * 60, "value": rng.random(120)}
        pd.DataFrame(lines).to_csv(tmp_path / "list.csv", index=False)
        data = read_observations(tmp_path / "list.csv", long=True)
        if expected is None:
            assert data.times is None
        else:
            assert_allclose(data.times.elapsed[data.rows[::2]], expected, rtol=0, atol=1e-3)
