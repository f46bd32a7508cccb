import json
import math
from typing import Any

import msgspec
import pytest

from streamcl.wire import requests as wire
from streamcl.wire.codec import decode, is_packed

ENCODINGS = [lambda value: json.dumps(value).encode(), msgspec.msgpack.encode]


@pytest.mark.parametrize("encode", ENCODINGS)
def test_both_encodings_give_the_same_request(encode):
    fields = {"x": {"é": 1.5, "on": True}, "y": "ok", "ref": [1], "producer": "p", "seq": 2}
    assert decode(encode({"op": "learn", **fields})) == wire.Learn(model="default", **fields)
    assert decode(encode({"op": "create", "from": "base"})).copy_of == "base"


def test_nan_is_missing_and_infinity_is_left_for_the_model_to_name():
    frame = b'{"op": "learn", "x": {"a": NaN, "b": -Infinity, "c": 1e999, "NaN": "NaN"}, "y": 1}'
    assert decode(frame).x == {"a": None, "b": -math.inf, "c": math.inf, "NaN": "NaN"}


def test_a_topic_names_the_model_unless_the_request_does():
    assert decode(b'{"op": "ping"}', "topic").model == "topic"
    assert decode(b'{"op": "ping", "model": "default"}', "topic").model == "default"


@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "'op' is None; use one of accept, accept_drift, boundary"),
        ({"op": "lern"}, "did you mean 'learn'?"),
        ({"op": "invalid"}, "'op' is 'invalid'"),
        ({"op": "learn", "lable": 1}, "learn has no field 'lable'"),
        ({"op": "predict", "seq": 1}, "predict has no field 'seq'"),
        ({"op": "ping", "model": "m" * 129}, "must be a string of 1 to 128 characters"),
        ({"op": "ping", "model": ""}, "'model' is ''"),
        ({"op": "learn", "seq": 0}, "'seq' is 0; it must be an integer from 1 up"),
        ({"op": "learn", "seq": True}, "'seq' is True"),
        ({"op": "label", "ids": ["a", 1.5]}, "'ids' is ['a', 1.5]"),
        ({"op": "create", "kind": "forest"}, 'it must be "classifier" or "regressor"'),
        ({"op": "boundary"}, "boundary needs the field 'task'"),
    ],
)
def test_a_refusal_names_the_field_and_keeps_the_ref(encode, fields, message):
    invalid = decode(encode(fields | {"ref": "r"}))
    assert message in invalid.message
    assert (invalid.code, invalid.ref) == ("bad_request", "r")


@pytest.mark.parametrize("op", wire.OPS)
def test_every_typed_field_says_what_it_must_be(op):
    for field in msgspec.structs.fields(wire.OPS[op]):
        if field.type is not Any:
            invalid = decode(json.dumps({"op": op, field.encode_name: [[]]}).encode())
            assert f"{field.encode_name!r} is [[]]; it must be " in invalid.message


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (b"", "bad_frame"),
        (b"\xff\xfe", "bad_frame"),
        (b"[1]", "bad_frame"),
        (b'{"op": "ping"} x', "bad_frame"),
        (b'{"op": "ping", "ref": "\\ud800"}', "bad_frame"),
        (b'{"op": "ping", "ref": ' + b"9" * 5000 + b"}", "bad_frame"),
        (b"\x82\xa2op\xa5learn\xa1x\xdd\xff\xff\xff\xff", "bad_frame"),
        (b"\x82\xa2op\xa5learn\xa1x\x81\x80\x01", "bad_frame"),
        (b'{"op": "learn", "x": ' + b"[" * 100_000, "over_limit"),
        (b"\x82\xa2op\xa5learn\xa1x" + b"\x91" * 100_000, "over_limit"),
        (b'{"op": "ping", "ref": [[[[[[[[[1]]]]]]]]]}', "over_limit"),
        (b'{"op": "ping", "ref": "' + b"r" * 2000 + b'"}', "over_limit"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_hostile_frame_is_refused(frame, code):
    assert decode(frame).code == code


def test_a_request_that_is_refused_still_tells_its_number():
    numbered = {"op": "learn", "model": "arm", "producer": "p", "seq": 7}
    for fault in ({"typo": 1}, {"x": "." * wire.MESSAGE_BYTES_MAX}):
        invalid = decode(msgspec.msgpack.encode(numbered | fault))
        assert (invalid.model, invalid.producer, invalid.seq) == ("arm", "p", 7)
    assert decode(json.dumps(numbered | {"model": 5}).encode()).seq is None


def test_garbage_is_answered_in_json():
    assert [is_packed(frame) for frame in (b"\x80", b"\x91\x01", b"", b"\xff", b" {")] == [
        *(True, True, False, False, False)
    ]
