from datetime import datetime

import pandas as pd
import pytest

from satcore import logs


@pytest.fixture
def times(saved):
    def read(*cells, **options):
        text = "arm,reward,at\n" + "".join(f'a,1,"{cell}"\n' for cell in cells)
        return logs.read(saved(text), time="at", **options).times.tolist()

    return read


def utc(text):
    return datetime.fromisoformat(text + "Z").timestamp()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 14:05",
        "2024/1/31 2:05:00 pm",
        "2024-01-31T14:05:00,0Z",
        "31.01.2024, 14:05",
        "1/31/24 2:05\u202fPM",
        "31 January 2024 14:05",
        "31-Jan-24 14:05",
        "Jan 31, 2024 14:05:00.000",
        "Wed, 31 Jan 2024 16:05:00 +0200",
        "2024-01-31 16:05:00 +0200",
        "2024-01-31 16:05:00+0200",
        "2024-01-31 19:35:00 UTC+05:30",
        "2024-01-31 09:05 GMT-5",
        "2024-01-31 15:05:00 CET",
        "2024-01-31 15:05:00 Europe/Vienna",
        "2024-02-01 12:05 AM +10",
        "1706709900",
        "1706709900000",
        "1706709900000000",
        "1706709900000000000",
    ],
)
def test_spellings_of_one_time(times, cell):
    assert times(cell) == [utc("2024-01-31T14:05")]


@pytest.mark.parametrize(
    ("cell", "time_format", "time"),
    [
        ("20240131", "%Y%m%d", "2024-01-31T00:00"),
        ("240131", "%y%m%d", "2024-01-31T00:00"),
        ("31012024", "%d%m%Y", "2024-01-31T00:00"),
        ("2024013112", "%Y%m%d%H", "2024-01-31T12:00"),
        ("202401311230", "%Y%m%d%H%M", "2024-01-31T12:30"),
        ("20240131120000", "%Y%m%d%H%M%S", "2024-01-31T12:00"),
        ("24-01-31", "%y-%m-%d", "2024-01-31T00:00"),
        ("24-01-15", "%y-%m-%d", "2024-01-15T00:00"),
        ("20240131", "%s", "1970-08-23T06:15:31"),
        ("45322", "%s", "1970-01-01T12:35:22"),
    ],
)
def test_a_time_that_is_open_needs_its_format(times, cell, time_format, time):
    with pytest.raises(ValueError, match="time_format"):
        times(cell)
    assert times(cell, time_format=time_format) == [utc(time)]


def test_a_date_held_as_a_number_in_a_frame():
    frame = pd.DataFrame({"arm": "a", "reward": 1, "day": [20240131.0]})
    with pytest.raises(ValueError, match="time_format"):
        logs.read(frame, time="day")
    assert logs.read(frame, time="day", time_format="%Y%m%d").times[0] == utc("2024-01-31T00:00")


def test_years_of_two_digits(times):
    assert times("31/01/99") == [utc("1999-01-31T00:00")]
    assert times("13/02/24", "14/02/24")[0] == utc("2024-02-13T00:00")
    with pytest.raises(ValueError, match="year may come first or last"):
        times("24/01/15", "24/01/16")
    with pytest.raises(ValueError, match="year may come first or last: set the time_format"):
        times("13/02/24")
    assert times("24-01-15", dayfirst=True) == [utc("2015-01-24T00:00")]


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2024-07-01 12:00:00 BST", {}),
        ("2024-07-01 12:00:00 IST", {"time_format": "%Y-%m-%d %H:%M:%S %Z"}),
        ("2024-07-01 12:00:00 Mars/Olympus", {}),
        ("2024-07-01 13:00 PM", {}),
        ("31/02/2024", {}),
        ("31/01/24", {"time_format": "%d/%m/%Y"}),
        ("12:00", {"time_format": "%H:%M"}),
    ],
)
def test_what_is_no_time(times, cell, options):
    with pytest.raises(ValueError, match=r"row 1 .* no time"):
        times(cell, **options)


@pytest.mark.parametrize(
    ("zone", "hours"), [("UTC+05:30", 5.5), ("+0200", 2), ("GMT-3", -3), ("Asia/Tokyo", 9)]
)
def test_zones(times, zone, hours):
    assert times("2024-01-31 00:00", timezone=zone) == [utc("2024-01-31T00:00") - 3600 * hours]


def test_a_zone_or_an_hour_that_is_open(times):
    with pytest.raises(ValueError, match=r"'BST' .* several zones"):
        times("2024-07-01", timezone="BST")
    with pytest.warns(logs.LogWarning, match="an hour off in 1 row, first in row 2"):
        times("2024-10-27 02:30:00+02:00", "2024-10-27 02:30:00", timezone="Europe/Vienna")
