import pytest
from hypothesis import given
from hypothesis import strategies as st
from influxdb_client import Point as InfluxPoint
from streamcl_adapters.line_protocol import is_line_protocol, parse

from streamcl.errors import BadInput

NAMES = st.text("ab é,=", min_size=1, max_size=5)
VALUES = (
    st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('ai1 é,="\\#', max_size=8)
)


@given(NAMES, st.dictionaries(NAMES, NAMES), st.dictionaries(NAMES, VALUES, min_size=1))
def test_it_reads_what_influxdb_client_writes(measurement, tags, fields):
    given = {"measurement": measurement, "tags": tags, "fields": fields, "time": 1500}
    line = InfluxPoint.from_dict(given).to_line_protocol().encode()
    assert is_line_protocol(line)
    assert parse(line, 1e3) == [(fields, measurement, tuple(sorted(tags.items())), 1.5)]


@given(st.text('a1 ,="\\\n#i', max_size=20))
def test_any_text_is_read_or_refused(text):
    try:
        assert all(point.fields and point.measurement for point in parse(text.encode()))
    except BadInput as error:
        message = str(error)
        assert message.startswith("line ")


def test_comments_blank_lines_and_any_line_ending_are_passed_over():
    points = parse(b"\xef\xbb\xbf# note\r\n\r\nm a=1u,b=F 1700000000\r\n  m  a=-1e3  5\n\0")
    assert [(p.fields, p.time) for p in points] == [
        ({"a": 1, "b": False}, 1.7e9),
        ({"a": -1e3}, 5e-9),
    ]


@pytest.mark.parametrize(
    "line",
    [
        b"m",
        b"m a",
        b"m a=",
        b'm a="',
        b'm a="b',
        b"m a=on",
        b"m a=1,5",
        b"m,t a=1",
        b"m a=1 b=2",
        b"m a=1 2 3",
        b"m\xff a=1",
        b"m =1",
    ],
)
def test_a_malformed_line_is_named(line):
    with pytest.raises(BadInput, match="line 2 is"):
        parse(b"m a=1\n" + line)


@pytest.mark.parametrize("payload", [b"21.5", b"NOT READY", b'"a b=c"', b'{"a": "b=c"}', b"a=1"])
def test_other_payloads_are_not_taken_for_lines(payload):
    assert not is_line_protocol(payload)
