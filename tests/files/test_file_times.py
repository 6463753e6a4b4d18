"""Times in files: formats, units, zones, and clocks that repeat themselves."""

from datetime import UTC, datetime
from random import Random
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from livefit.files import source
from livefit.files.problems import FileError
from livefit.files.reader import Choice
from tests.files.test_files import read
from tests.files.test_layouts import as_xlsx

NOON = datetime(2025, 3, 14, 12, tzinfo=UTC).timestamp()
BERLIN = ZoneInfo("Europe/Berlin")


def times(tmp_path, content, x="1", by=(), **hints):
    return [row[0] for row in read(tmp_path, content, Choice([x], "y", by=by), **hints)[0]]


@pytest.mark.parametrize(
    ("cells", "hints", "expected"),
    [
        ("1741953600", {"time_unit": "s"}, NOON),
        ("1741953600500", {"time_unit": "ms"}, NOON + 0.5),
        ("1741953600000000", {"time_unit": "us"}, NOON),
        ("1741953600000000000", {"time_unit": "ns"}, NOON),
        ("45730.5", {"time_unit": "excel"}, NOON),
        ("45730.5", {"time_unit": "excel", "timezone": BERLIN}, NOON - 3600),
        ("45730,12:00", {"time_unit": "excel"}, NOON),
        ("14032025", {"date_order": "dmy"}, NOON - 43200),
        ("250314", {"date_order": "ymd"}, NOON - 43200),
        ("20250314120000", {"date_order": "ymd"}, NOON),
        ("2025,73,1200", {"time_format": "%Y %j %H%M"}, NOON),
        ("25,3,14,12,0,0.25", {"time_format": "%y %m %d %H %M %S.%f"}, NOON + 0.25),
        ("14/Mar/2025:13:00:00 +0100", {"time_format": "%d/%b/%Y:%H:%M:%S %z"}, NOON),
        ("2025031413", {"time_format": "%Y%m%d%H", "timezone": BERLIN}, NOON),
        ("1,2,3", {"time_format": "%m %d %H"}, 86400 + 3 * 3600),
        ("2025-03-14,13:00", {"timezone": BERLIN}, NOON),
        ("2025-03-14 07:00-05:00\n2025-03-14 07:00-05:00", {}, NOON),
    ],
)
def test_a_time_in_each_form(tmp_path, cells, hints, expected):
    names = "abcdef"[: cells.partition("\n")[0].count(",") + 1]
    content = ",".join([*names, "y\n"]) + "".join(f"{row},1\n" for row in cells.split("\n"))
    assert times(tmp_path, content, "+".join(names), **hints)[0] == expected


def test_a_count_outside_the_calendar_is_left_out(tmp_path):
    found = read(tmp_path, "t,y\n45730.5,1\ninf,2\n1e306,3\n", time_unit="excel")
    assert found == ([(NOON, 1)], {"t is not a date": (2, [3, 4])})


def test_fields_that_touch_need_all_their_digits(tmp_path):
    found = read(tmp_path, "t,y\n0030,1\n130,2\n", time_format="%H%M")
    assert found == ([(1800, 1)], {"t is not a time": (1, [3])})


def local_rows(zone, start, minutes, count):
    instants = [start.timestamp() + 60 * minutes * i for i in range(count)]
    return instants, [f"{datetime.fromtimestamp(t, zone):%Y-%m-%d %H:%M:%S}" for t in instants]


@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "interleaved", "key by key"])
@pytest.mark.parametrize(
    ("zone", "start"),
    [(BERLIN, datetime(2025, 10, 25, 21)), (ZoneInfo("America/Denver"), datetime(2024, 11, 3, 4))],
)
def test_the_hour_that_daylight_saving_repeats(tmp_path, zone, start, order, minutes):
    rows = list(
        zip(*local_rows(zone, start.replace(tzinfo=UTC), minutes, 480 // minutes), strict=True)
    )
    keyed = {
        "oldest first": [(*row, "a") for row in rows],
        "newest first": [(*row, "a") for row in reversed(rows)],
        "interleaved": [(*row, key) for row in rows for key in "ab"],
        "key by key": [(*row, key) for key in "ab" for row in rows],
    }[order]
    content = "t,k,y\n" + "".join(f"{text},{key},1\n" for _, text, key in keyed)
    with pytest.raises(FileError, match="--timezone"):
        times(tmp_path, content, by=["k"])
    assert times(tmp_path, content, by=["k"], timezone=zone) == [row[0] for row in keyed]
    assert len(times(tmp_path, content, by=["k"], timezone=UTC)) == len(keyed)


def test_clocks_carry_over_from_piece_to_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_FIRST_PIECE", 100)
    monkeypatch.setattr(source, "_PIECE", 1)
    instants, texts = local_rows(BERLIN, datetime(2025, 10, 25, 21, tzinfo=UTC), 20, 24)
    content = "t,y\n" + "".join(f"{text},1\n" for text in texts)
    assert times(tmp_path, content, timezone=BERLIN) == instants
    with pytest.raises(FileError, match="repeats an hour on line 14"):
        times(tmp_path, content)
    content = "t,y\n" + "".join(f"{hour % 24:02}:00,1\n" for hour in range(60))
    assert times(tmp_path, content) == [3600 * hour for hour in range(60)]


def test_a_time_that_the_zone_skips_is_left_out(tmp_path):
    found = read(tmp_path, "t,y\n2025-03-30 02:30,1\n2025-03-30 03:30,2\n", timezone=BERLIN)
    expected = datetime(2025, 3, 30, 1, 30, tzinfo=UTC).timestamp()
    assert found == ([(expected, 2)], {"t is not a date": (1, [2])})


def test_a_zone_applies_to_stored_times(tmp_path):
    frame = pd.DataFrame({"t": [datetime(2025, 3, 14, 13)], "y": [1.0]})
    for content in (frame.to_parquet(), as_xlsx([["t", "y"], [datetime(2025, 3, 14, 13), 1]])):
        assert times(tmp_path, content, timezone=BERLIN) == [NOON]


def test_each_key_passes_midnight_by_itself(tmp_path):
    content = "t,k,y\n" + "".join(f"{t},{k},1\n" for k in "ab" for t in ("22:00", "23:00", "01:00"))
    assert times(tmp_path, content, by=["k"]) == [79200, 82800, 90000] * 2


@pytest.mark.parametrize("number_format", ["h:mm", "hh:mm:ss", "[h]:mm"])
def test_a_workbooks_times_run_past_24_hours(tmp_path, number_format):
    hours = [22, 23.5, 24, 25.5, 47, 49, 130.25]
    content = as_xlsx([["t", "y"], *([hour / 24, 1] for hour in hours)], number_format)
    assert times(tmp_path, content) == [3600 * hour for hour in hours]


def log_of(minutes):
    return "t,y\n" + "".join(f"{m // 60:02}:{m % 60:02},1\n" for m in minutes)


WORKING_DAY = list(range(8 * 60, 17 * 60 + 1, 5))
NEIGHBOURS_SWAPPED = [WORKING_DAY[i + j] for i in range(0, 108, 6) for j in (0, 1, 2, 5, 4, 3)]


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize(
    ("minutes", "line"),
    [
        pytest.param(WORKING_DAY * 3, 111, id="working days"),
        pytest.param(WORKING_DAY[::-1] * 3, 111, id="newest first"),
        pytest.param(WORKING_DAY[60:] + WORKING_DAY[:20], 51, id="an afternoon and a morning"),
        pytest.param(WORKING_DAY[:12] + NEIGHBOURS_SWAPPED[12:] * 3, 110, id="with late rows"),
        pytest.param([480, 1020, 483, 1018] * 9, 4, id="twice a day"),
        pytest.param(list(range(480, 500)) * 3, 22, id="twenty minutes a day"),
        pytest.param([60, 90, 120, 150, 120, 150, 180], 6, id="daylight saving ends"),
        pytest.param([660, 720, 779, 60, 120], 5, id="a 12-hour clock"),
    ],
)
def test_a_clock_that_starts_over_is_refused(tmp_path, monkeypatch, in_pieces, minutes, line):
    if in_pieces:
        monkeypatch.setattr(source, "_FIRST_PIECE", 100)
        monkeypatch.setattr(source, "_PIECE", 1)
    with pytest.raises(FileError, match=f"starts over on line {line}, as on a later day"):
        times(tmp_path, log_of(minutes))


@pytest.mark.parametrize(
    "minutes", [NEIGHBOURS_SWAPPED, WORKING_DAY[::-1], Random(0).sample(WORKING_DAY, 100)]
)
def test_one_days_rows_may_be_out_of_order(tmp_path, minutes):
    assert times(tmp_path, log_of(minutes)) == [60 * m for m in minutes]


def test_a_few_runners_times_are_no_log(tmp_path):
    minutes = [95, 130, 88, 121, 104, 91, 140, 99, 118, 86, 125, 97, 133, 90, 112, 150, 93, 127]
    minutes += [101, 138, 108]
    assert times(tmp_path, log_of(minutes)) == [60 * m for m in minutes]


def test_a_late_row_at_midnight_adds_no_day(tmp_path):
    with pytest.raises(FileError, match="not in order"):
        times(tmp_path, log_of([1425, 1430, 0, 1435, 5, 10]))


def test_a_log_of_working_days_is_told_to_use_its_dates(tmp_path):
    rows = (f"2025-03-{day},{hour}:00,1\n" for day in (14, 17) for hour in (12, 13, 14))
    content = "d,t,y\n" + "".join(rows)
    with pytest.raises(FileError, match=r"starts over on line 5.*Date\+Time"):
        times(tmp_path, content, "t")
    assert times(tmp_path, content, "d+t")[::3] == [NOON, NOON + 3 * 86400]


def test_a_response_may_be_any_time_of_day(tmp_path):
    found, _ = read(tmp_path, "x,y\n1,07:00\n2,08:00\n3,06:00\n4,07:00\n")
    assert [y / 3600 for _, y in found] == [7, 8, 6, 7]
