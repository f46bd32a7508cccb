"""What loggers and instruments write around their readings, and the account of every row."""

import io

import pyarrow
import pytest
from pyarrow import parquet

from streamcl.errors import BadInput

A = [round(n * 37 % 41 / 7 + 0.13, 3) for n in range(40)]
B = [round(n * 29 % 43 / 9 - 2.01, 3) for n in range(40)]


def lines(form):
    rows = (form.format(n=n, a=a, b=b, y="pq"[n % 2]) for n, (a, b) in enumerate(zip(A, B)))  # noqa: B905
    return "".join(f"{row}\n" for row in rows)


LABVIEW = (
    "LabVIEW Measurement\t\nDate\t2024/01/31\n***End_of_Header***\t\n\t\nSamples\t40\t40\t\n"
    "Y_Unit_Label\tV\tN\t\nX0\t0.0\t0.0\t\n***End_of_Header***\t\t\t\nX_Value\tu\tv\tComment\n"
)
LOGS = {  # The text, the target that holds B, and the one feature, which holds A.
    "a separator at each end": (lines("{a},{b},"), "last", "0"),
    "a terminator and an uptime": (lines("{a},7{n:03}00{n:02}00000,{b};"), "last", "0"),
    "the serial monitor": (lines("09:30:{n:02}.125 -> {a},{b}"), "last", "1"),
    "the serial plotter": (lines("u:{a}\tv:{b}"), "last", "u"),
    "both": (lines("09:30:{n:02}.125 -> u:{a}, v:{b}"), "v", "u"),
    "limits that are not set": ("u,top,v\n" + lines("{a},inf,{b}"), "v", "u"),
    "LabVIEW": (LABVIEW + lines("0.{n:02}\t{a}\t{b}"), "v", "u"),
    "LabVIEW with no times": (LABVIEW + lines("\t{a}\t{b}\t"), "2", "u"),
    "settings in the header": ("u,v,Start,Step,\nV,V,-1e-3,5e-5\n" + lines("{a},{b},"), "v", "u"),
    "settings in pairs": ("Gain=2, Offset=3\n" * 25 + "u,v\n" + lines("{a},{b}"), "v", "u"),
    "elapsed hours": ("u,v,Hours\n" + lines("{a},{b},0.{n:03}"), "v", "u"),
    "a ROS stamp": (lines("1700000000,{n}0000000,{a},{b}"), "last", "2"),
    "a unit with no space": ("u,v\n" + lines("{a}rpm,{b}"), "v", "u"),
    "ARFF with spaces": (
        "@attribute u real\n@attribute v real\n@data\n" + lines("{a} {b}"),
        "v",
        "u",
    ),
}


@pytest.mark.parametrize("log", LOGS)
def test_a_log_gives_its_readings_and_nothing_else(read, log):
    text, target, feature = LOGS[log]
    found = read(text, targets=[target])
    assert (found.pairs, found.bad) == ([({feature: a}, b) for a, b in zip(A, B, strict=True)], [])


def test_the_halves_of_a_ros_stamp_are_one_time(read):
    found = read(LOGS["a ROS stamp"][0], targets=["last"], table={"timed": True})
    assert found.samples[25].time == 1_700_000_000.25


SCOPE = lines(",,0.{n:03},{b}").replace(",,", "Source,CH1,", 1).replace("\n,,", "\nScale,2.0,", 1)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (SCOPE, {"targets": ["3"]}, "no features.*settings: '0', '1'"),
        (
            "Hour\tProbes (C)\n" + lines("{n}\t{a}\t{b}\t1\t"),
            {"targets": ["probes"]},
            "2 names for 4",
        ),
        ("u,v,y\n" + lines("{a},{b},{y}"), {"features": ["u", "y"]}, "'y' is named by --feature"),
        ("u,v,y\n" + lines("{a},<{n}.5,{y}"), {}, "'v' is '<0.5', which is not a number"),
        ("u,y\n" + lines("{a} W,p") + "1.5 kW,q\n" * 3, {}, "3 of the 3 rows of the class 'q'.*kW"),
        ("u,y\n" + lines("{a},1") + "1.5,R\n" * 3, {}, "the class 'R'"),
        ("u,y\n" + lines("{a},p") + "reset\n" * 14, {}, "14 of the first 54 rows.*--skip-bad"),
    ],
    ids=range(7),
)
def test_what_would_be_lost_in_silence_stops_the_reading(read, text, options, cause):
    with pytest.raises(BadInput, match=cause):
        read(text, **options)


def test_a_class_that_is_lost_after_the_survey_is_named_too(read):
    text = "u,y\n" + lines("{a} W,p") * 260 + "1.5 kW,q\n" * 5
    with pytest.raises(BadInput, match=r"class 'q'.*line 10402"):
        read(text)
    assert len(read(text, skip_bad=True).bad) == 5


def test_a_row_of_failed_readings_is_no_header(read):
    found = read("NA,NA,p\n" + lines("{a},{b},{y}"), targets=["last"])
    assert (len(found.samples), found.table.features) == (41, ["0", "1"])


def test_a_first_cell_may_look_like_a_comment_or_a_summary(read):
    text = (
        "pump,u,y\n" + lines("# 2 pump,{a},{y}") + "# restarted\npump,u,y\nmax,1.5,p\nTotal,99,\n"
    )
    found = read(text)
    assert [x["pump"] for x, _ in found.pairs] == ["# 2 pump"] * 40 + ["max"]
    assert [row.line for row in found.bad] == [45]
    assert found.table.rows.passed == {"comment": 1, "repeated header": 1}


def test_a_header_in_two_rows_gives_whole_names(read):
    spaced = "     In   Out\n y  Temp  Temp\n--------------\n" + lines("{y} {a} {b}")
    headers = (",In,Out\ny,Temp,Temp\n", "y,Temp,Temp\n,In,Out\n")
    upper, lower = (header + lines("{y},{a},{b}") for header in headers)
    assert read(lower).table.features == ["Temp In", "Temp Out"]
    for text in (spaced, upper):
        assert read(text).samples[0].x == {"In Temp": A[0], "Out Temp": B[0]}
    assert read("u,u,y\n" + lines("{a},{b},{y}"), targets=["0"]).samples[0].y == A[0]


def test_a_log_that_a_power_cut_padded_is_text(read):
    assert len(read(("u,y\n" + lines("{a},{y}")).encode() + bytes(500)).samples) == 40


def test_too_many_columns_are_refused_before_any_is_judged(read):
    with pytest.raises(BadInput, match="over 16,500 columns"):
        read(("1," * 16_600 + "a\n") * 3)


def test_typed_text_stays_text(read):
    labels = ["01", "1", "NA", None] * 10
    parquet.write_table(pyarrow.table({"u": A, "y": labels}), file := io.BytesIO())
    assert [sample.y for sample in read(file.getvalue()).samples] == labels
    arff = "@attribute u real\n@attribute y {NA,None,ok}\n@data\n1.5,NA\n?,None\n2,ok\n3,?\n"
    assert [sample.y for sample in read(arff).samples] == ["NA", "None", "ok", None]
    assert [sample.y for sample in read("u,y\n1.5,01\n2.5,1\n").samples] == ["01", "1"]


def test_a_late_accent_is_utf8_unless_the_flag_says_otherwise(read):
    text = "u,y\n" + f"0.{'5' * 300},p\n" * 1000 + "1.5,usé\n"
    assert read(text.encode()).samples[-1].y == "usé"
    assert "--encoding" in read(text.encode("cp1252")).bad[0].cause
    assert read(text.encode("cp1252"), encoding="cp1252").samples[-1].y == "usé"


@pytest.mark.parametrize("other", [b"# \xff\n", b"1.\xb05,ok\n", b"2.5,us\xc3\xa9\xe9\n"])
@pytest.mark.parametrize("name", ["T °C", "T"])
def test_a_stray_byte_in_utf8_teaches_nothing_garbled(read, other, name):
    rows = lines("{a},usé").encode().splitlines(keepends=True)
    content = b"".join([f"{name},y\n".encode(), *rows[:20], other, *rows[20:]])
    with pytest.raises(BadInput, match=r"garbled.*--encoding"):
        read(content)
    found = read(content, encoding="utf-8")
    assert (found.table.features, [y for _, y in found.pairs]) == ([name], ["usé"] * 40)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_short_wide_text_needs_no_byte_order_mark(read, encoding):
    assert read("温度,y\n1.5,正常\n".encode(encoding)).pairs == [({"温度": 1.5}, "正常")]
