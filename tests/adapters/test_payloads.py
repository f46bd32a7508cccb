import json
from zoneinfo import ZoneInfo

import pytest
from streamcl_adapters.mqtt.joiner import Joiner
from streamcl_adapters.mqtt.routes import Routes
from streamcl_adapters.payloads import Payloads, read_points

from streamcl.errors import BadInput

OBSERVE = {"op": "observe", "detail": True, "durable": True}


@pytest.mark.parametrize(
    ("options", "payload", "asked"),
    [
        ({}, {"x": {"a": 1}, "y": 2, "fw": 7}, {"op": "learn", "x": {"a": 1}, "y": 2}),
        (
            {},
            {"x": [1, None], "y": [3, 4]},
            {"op": "learn", "x": {"0": 1, "1": None}, "y": {"0": 3, "1": 4}},
        ),
        (
            {"targets": ["state"], "ignore": ["fw*"], "missing": ["-200"]},
            {
                "x": 1,
                "y": -200,
                "z": "NaN",
                "fw": {"v": 2},
                "State": "on",
                "at": "2024-01-01 10:00",
            },
            {"op": "learn", "x": {"x": 1, "y": None, "z": None}, "y": "on"},
        ),
        (
            {"features": ["imu"]},
            {"imu": {"a": 1}, "b": 2, "y": "k", "producer": 7, "seq": 3.0, "task": "t"},
            {"op": "learn", "x": {"imu.a": 1}, "y": "k", "producer": "7", "seq": 3, "task": "t"},
        ),
        ({}, {"a": 1, "y": 2, "time": "soon"}, {"op": "learn", "x": {"a": 1}, "y": 2}),
        ({}, {"a": 1, "seq": 4, "y": None}, OBSERVE | {"x": {"a": 1}}),
        (
            {},
            {"a": 1, "timestamp": 1_700_000_000_500},
            OBSERVE | {"x": {"a": 1}, "time": 1_700_000_000.5},
        ),
        (
            {},
            {"a": 1, "id": "k", "producer": "p", "seq": 1},
            OBSERVE | {"x": {"a": 1}, "id": "k", "producer": "p", "seq": 1},
        ),
        ({"ignore": ["id"]}, {"a": 1, "id": 0}, OBSERVE | {"x": {"a": 1}}),
        ({"targets": ()}, {"x": 1, "y": 2}, OBSERVE | {"x": {"x": 1, "y": 2}}),
        (
            {"zone": ZoneInfo("Europe/Berlin")},
            {"from": "2024-07-01 02:00:00", "to": "2024-07-01T02:00:00Z", "y": "k"},
            {"op": "label", "from": 1_719_792_000, "to": 1_719_799_200, "y": "k"},
        ),
        ({}, {"id": 5, "y": False, "time": 3}, {"op": "label", "id": 5, "y": False}),
        (
            {},
            {"from": "1970-01-01T00:01:00Z", "to": 90, "y": "k", "source": "s"},
            {"op": "label", "from": 60, "to": 90, "y": "k", "source": "s"},
        ),
    ],
)
def test_what_a_payload_asks(options, payload, asked):
    (point,) = read_points(json.dumps(payload).encode())
    assert Payloads(**options).request(point) == asked | {"model": "default"}


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"{\xff", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[21.5]", "not a JSON object"),
        (b'{"y": 1}', "no features"),
        (b'{"a": 1, "time": "soon"}', "not a time"),
        (b'{"a": 1, "producer": "p", "seq": -1}', "from 1"),
        (b'{"a": 1, "producer": "p", "seq": Infinity}', "from 1"),
    ],
    ids=range(7),
)
def test_a_payload_that_asks_nothing_is_named(payload, cause):
    with pytest.raises(BadInput, match=cause):
        Payloads().request(*read_points(payload))


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"topics": ["a/#/b"]}, "is no filter"),
        ({"model": "{2}"}, "needs wildcard 2"),
        ({"reply": "out/#"}, "no . or #"),
        ({"reply": "a/{1}"}, "could be any message's topic"),
    ],
)
def test_routes_that_cannot_work_are_refused(changed, cause):
    with pytest.raises(BadInput, match=cause):
        Routes(**{"topics": ["a/+"], "model": "m", "source": None, "reply": "out"} | changed)


@pytest.mark.parametrize(
    ("filters", "model", "topic", "field"),
    [
        (["plant/+/+"], "{1}", "plant/p7/rpm", "rpm"),
        (["plant/+/+"], "one", "plant/p7/rpm", "p7.rpm"),
        (["$share/g/shellies/+/#"], "{1}", "shellies/s1/relay/0/power", "relay.0.power"),
        (["+/rpm/state", "+/heat/state"], "{1}", "p7/heat/state", "heat"),
        (["plant/+/rpm"], "{1}", "plant/p7/rpm", "rpm"),
    ],
)
def test_a_bare_value_is_named_by_its_topic(filters, model, topic, field):
    assert Routes(topics=filters, model=model, source=None, reply="out").route(topic).field == field


@pytest.mark.parametrize("holds_label", [False, True])
def test_a_reading_ends_at_a_repeat_or_a_pause_and_holds_the_latest_values(holds_label):
    route = Routes(topics=["+/+"], model="{1}", source=None, reply="a/b/c").route
    joiner, readings = Joiner(["state"], 1, holds_label), []
    joiner.add_retained(route("p/gear"), "low")
    joiner.add_retained(route("p/state"), "old")
    for topic, value in [("p/rpm", 1), ("q/rpm", 9), ("p/rpm", 2), ("p/state", "ok"), ("p/rpm", 3)]:
        readings += joiner.add(route(topic), value, 0, {"delivery": 1})
    assert not [*joiner.ended(0.9)]
    assert [(at.model, values) for at, values, _ in [*readings, *joiner.ended(1)]] == [
        ("p", {"gear": "low", "rpm": 1} | ({"state": "old"} if holds_label else {})),
        ("p", {"gear": "low", "rpm": 2, "state": "ok"}),
        ("q", {"rpm": 9}),
        ("p", {"gear": "low", "rpm": 3} | ({"state": "ok"} if holds_label else {})),
    ]


@pytest.mark.parametrize(
    ("payload", "flags", "model", "source"),
    [
        (b'{"a": 1, "source": "init"}', ("m", "plug"), "m", "plug"),
        (b'{"a": 1, "source": "own"}', ("{x}", None), "{x}", "own"),
        (b'pump,unit=7,hall=b a=1,source="init"', ("", None), "pump", "b/7"),
        (b"pump,source=p7,hall=b a=1", ("", None), "pump", "p7"),
        (b"pump,unit=7,y=worn,task=t a=1", ("", None), "pump", "7"),
        (b"pump,unit=7,hall=b a=1", ("{measurement}-{hall}", "u{unit}"), "pump-b", "u7"),
    ],
)
def test_flags_then_tags_then_fields_name_the_model_and_the_source(payload, flags, model, source):
    request = Payloads().request(*read_points(payload), *flags)
    assert (request["model"], request["source"], request["x"]) == (model, source, {"a": 1})


def test_nan_is_missing_as_c_prints_it():
    (point,) = read_points(b'{"a":nan,"b":-nan,"c":NaN,"d":2,"nan":"a \\" nan"}')
    x = {"a": None, "b": None, "c": None, "d": 2, "nan": 'a " nan'}
    assert Payloads().request(point)["x"] == x
