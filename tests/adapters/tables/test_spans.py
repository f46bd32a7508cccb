from datetime import UTC, datetime

import pytest
from streamcl_adapters.tables.times import Clock

from streamcl.errors import BadInput

MOMENT = datetime(2024, 3, 13, 14, 5, 6, 500_000, UTC).timestamp()


@pytest.fixture
def labels(read, tmp_path):
    def labels(samples, spans, **choices):
        (path := tmp_path / "spans.csv").write_text(spans)
        found = read(samples, table={"labels": str(path)}, **{"targets": ()} | choices)
        return [sample.y for sample in found.samples]

    return labels


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-13T14:05:06.5Z",
        "2024-03-13 15:35:06,500+01:30",
        "2024-03-13T09:05:06.5-0500",
        "13/03/2024 14.05.06.5",
        "3/13/2024 2:05:06.5 PM",
        "13.03.2024 14:05:06.5",
        "13 Mar 2024 14:05:06.5",
        str(MOMENT),
        str(round(MOMENT * 1000)),
        str(round(MOMENT * 1000) * 10**6),
    ],
)
def test_a_time_is_read_in_each_spelling(text):
    assert Clock("time", [text], None).seconds(text) == pytest.approx(MOMENT, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("20240313T140506", MOMENT - 0.5),
        ("2024-03-13_14:05:06.5", MOMENT),
        ("Wed, 13 Mar 2024 14:05:06.5 GMT", MOMENT),
        ("2024-03-01", datetime(2024, 3, 1, tzinfo=UTC).timestamp()),
        ("1710338706 500000000", MOMENT),
        ("25:00:01", 90_001),
        ("20240313:1405", MOMENT - 6.5),
        ("2024 3 13 14 5 6.5", MOMENT),
        ("(1710338706.5)", MOMENT),
        ("45364.586875001", MOMENT - 0.5),
        ("45364.25", 45364.25),
    ],
)
def test_the_order_of_day_and_month_leaves_other_spellings_alone(text, seconds):
    assert [Clock("t", [text], order).seconds(text) for order in (True, None)] == [seconds] * 2


@pytest.mark.parametrize("text", ["13/03/2024", "2024-03-01 10:00 CST", "May", "2024-02-30"])
def test_a_time_is_never_guessed(text):
    with pytest.raises(BadInput, match="not a time"):
        Clock("t", [], day_first=False).seconds(text)


def test_a_date_that_reads_two_ways_needs_the_user():
    with pytest.raises(BadInput, match=r"'01/02/2024'.*--day-first"):
        Clock("time", ["01/02/2024 10:00"], None)
    by_day, by_month = (Clock("t", [], order).seconds("01/02/2024") for order in (True, False))
    assert by_day - by_month == 30 * 86_400


def test_a_row_takes_the_label_of_its_span(labels):
    samples = "time,x\n" + "".join(f"{n},0.5\n" for n in range(8))
    spans = "From;To;Activity\n6;6,5;sit\n1;3;walk\n3;4;run\n"
    assert labels(samples, spans) == [None, "walk", "walk", "run", "run", None, "sit", None]


def test_plain_numbers_share_the_samples_unit_unless_they_name_their_own(labels):
    samples = "time_ms,x\n500,1\n1500,1\n"
    assert labels(samples, "start,end,y\n1000,2000,a\n") == [None, "a"]
    assert labels(samples, "start_s,end_s,y\n0,1,a\n") == ["a", None]


def test_times_of_day_label_rows_whose_date_and_time_stand_apart(labels):
    samples = "Date;Time;x\n13/03/2024;10.01.00;1\n13/03/2024;10.03.00;1\n"
    assert labels(samples, "start,end,y\n10:02,10:05,walk\n") == [None, "walk"]
    assert labels(samples, "start,end,y\n2024-03-13 10:00,2024-03-13 10:02,a\n") == ["a", None]


def test_spans_may_be_for_one_source_each(labels):
    samples = "time,imu,x\n1,left,0.5\n1,right,0.5\n"
    spans = "imu,start,end,y,by\nleft,0,2,walk,log\nright,0,2,sit,log\n"
    assert labels(samples, spans, source_column="imu", targets=["y"]) == ["walk", "sit"]


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ("start,end,y\n0,5,a\n4,6,b\n", "lines 2 and 3 .* overlap"),
        ("start,end,y\n0,1,a\n1,2,a\n5,4,a\n", "line 4: the span ends before"),
        ("start,end,y\n0,1,a\n1,2,a\nsoon,4,a\n", "line 4: .*not a time"),
        ("at,y\n0,a\n", "needs the columns start, end"),
        ("start,end,y\n2024-01-01 10:00,2024-01-01 11:00,a\n", "time zone"),
    ],
)
def test_spans_that_cannot_be_trusted_stop_everything(labels, spans, cause):
    with pytest.raises(BadInput, match=cause):
        labels("time,x\n2024-01-01T10:30+02:00,1\n", spans)
