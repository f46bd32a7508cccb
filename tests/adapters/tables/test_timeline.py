"""The order, repeats, spacing and clock changes of a table's times."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamcl.errors import BadInput

START = datetime(2024, 5, 14, tzinfo=UTC)
HOURS = [START + timedelta(hours=n) for n in range(40)]


def table(times, form="%Y-%m-%d %H:%M:%S", head="at"):
    rows = (f"{time:{form}},{n * 37 % 41 / 7},{n % 2}\n" for n, time in enumerate(times))
    return f"{head},x,y\n" + "".join(rows)


def steps(found):
    return set(np.diff([sample.time for sample in found.samples]))


@pytest.mark.parametrize(
    ("head", "form"),
    [
        ("at", "%Y-%m-%d %H:%M"),
        ("at", "%Y%m%d:%H%M"),
        ("date", "%Y%m%d%H"),
        ("at", "%m/%d/%Y %I:%M %p"),
        ("at", "%a %b %d %H:%M:%S %Y"),
        ("at", "%Y:%m:%d %H:%M:%S"),
        ("day,clock", "%d.%m.%Y,%H:%M:%S"),
        ("clock,day", "%H:%M:%S,%Y-%m-%d"),
        ("Year,Month,Day,Hour,Minute,Second", "%Y,%m,%d,%H,%M,%S"),
        ("fix time,at", "-,%Y-%m-%dT%H:%MZ"),
    ],
)
def test_every_sample_has_its_time_and_no_part_of_it_is_a_feature(read, head, form):
    found = read(table(HOURS, form, head))
    assert [sample.time for sample in found.samples] == [time.timestamp() for time in HOURS]
    assert found.table.features == ["x"]


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M"])
def test_times_that_run_backwards_stop_the_reading(read, form):
    text = table([time - timedelta(days=10) for time in reversed(HOURS)], form)
    with pytest.raises(BadInput, match=r"run backwards.*--ignore 'at'"):
        read(text)
    assert len(read(text, ignore=["at"]).samples) == 40


def test_shuffled_or_shared_times_stop_only_what_needs_their_order(read):
    for times in (np.random.default_rng(0).permutation(HOURS), sorted(HOURS * 2), HOURS * 2):
        assert "goes back in" in read(table(times)).said
        with pytest.raises(BadInput, match=r"sort the rows.*--source-column"):
            read(table(times), ahead=1)


def test_rows_that_stand_twice_are_read_once(read):
    head, *rows = table(HOURS).splitlines(keepends=True)
    text = head + "".join(row * 2 for row in rows)
    found = read(text, ahead=1)
    assert (steps(found), found.table.rows.passed) == ({3600}, {"repeated row": 40})
    assert len(read(text, keeps_copies=True).samples) == 80


def test_a_time_of_day_goes_on_past_midnight(read):
    assert steps(read(table(HOURS, "%H:%M"))) == {3600}


def test_gaps_are_counted(read):
    assert "a gap in 1 of" in read(table(HOURS[:9] + HOURS[12:]), ahead=1).said


@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Berlin", datetime(2024, 10, 26, 18, tzinfo=UTC)),
        ("America/New_York", datetime(2024, 11, 3, tzinfo=UTC)),
        ("Australia/Sydney", datetime(2024, 4, 6, 10, tzinfo=UTC)),
    ],
)
def test_a_clock_that_is_put_back_keeps_the_order(read, zone, start, minutes):
    moments = (start + timedelta(minutes=n) for n in range(0, 720, minutes))
    times = [moment.astimezone(ZoneInfo(zone)) for moment in moments]
    assert steps(read(table(times))) == {60 * minutes}
    rows = (f"{t:%F %T},{s},{n * n}\n" for n, t in enumerate(times) for s in "xy")
    found = read("time,sensor,value\n" + "".join(rows), kind="regressor")
    assert [sample.y for sample in found.samples] == [n * n for n in range(len(times))]
    assert steps(found) == {60 * minutes}


def test_a_time_that_cannot_be_read_spoils_its_row_only_if_it_is_needed(read):
    text = table(HOURS) + "soon,0.5,1\n"
    assert read(text).samples[-1].time is None
    assert [row.line for row in read(text, timed=True).bad] == [42]


@pytest.mark.parametrize("zone", ["+01:00", " GMT+0100 (CET)", " UTC+01:00"])
def test_a_zone_ahead_of_greenwich_makes_the_moment_earlier(read, zone):
    found = read(table(HOURS, f"%Y-%m-%d %H:%M:%S{zone}"))
    assert [sample.time for sample in found.samples] == [t.timestamp() - 3600 for t in HOURS]
