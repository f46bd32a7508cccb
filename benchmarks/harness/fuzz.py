"""Generated requests, sound and unsound, and what must hold after each one."""

import json

import msgspec
from hypothesis import strategies as st

from benchmarks.harness.samples import fingerprint
from streamcl.wire.refusals import CODES
from streamcl.wire.requests import OPS

_numbers = st.floats() | st.integers(-5, 5) | st.sampled_from([2**63, -(2**63), 2**64 - 1])
_scalars = _numbers | st.none() | st.booleans() | st.text(max_size=3)
_anything = st.recursive(
    _scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)
_array = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(["uint8", "float16", "bool", "O"]),
        "shape": st.lists(st.integers(-1, 4), max_size=3),
        "data": st.sampled_from(["", "AAE=", "AHwAfg==", "?"]),
    }
)
_x = st.dictionaries(st.sampled_from("abc"), _scalars) | st.lists(_numbers, max_size=3) | _array
_y = st.sampled_from(["p", "q", 1, True, 0.5, [1.5, 2], {"t": 1.0}])
_id = st.integers(0, 5)
_task = st.sampled_from(["default", "a", "b", "auto"])
_time = st.integers(0, 3) | _numbers
_source = st.sampled_from(["default", "s"])
_transfer = st.sampled_from(["t", "u"])
_kind = st.sampled_from(["classifier", "regressor"])
_options = st.dictionaries(
    st.sampled_from(["rule", "memory", "hidden", "seed", "scale", "window", "hop"]), _anything
) | st.just({"window": 4, "hop": 1, "suspect_as_missing": True})


def _pairs(values):
    return st.lists(values, min_size=2, max_size=2)


def _request(op, optional=(), **required):
    optional = {"model": st.sampled_from(["m", "n"]), **dict(optional)}
    return st.fixed_dictionaries({"op": st.just(op), **required}, optional=optional)


_scoped = {"task": _task, "kind": _kind, "source": _source}
_sound = st.one_of(
    _request("learn", _scoped, x=_x, y=_y),
    _request("learn", _scoped, xs=_pairs(_x) | _array, ys=_pairs(_y)),
    _request("predict", _scoped | {"id": _id, "detail": st.booleans()}, x=_x),
    _request("predict", {"ids": _pairs(_id), "detail": st.booleans()}, xs=_pairs(_x) | _array),
    _request("label", id=_id, y=_y),
    _request("label", ids=_pairs(_id), ys=_pairs(_y)),
    _request("observe", _scoped | {"time": _time, "detail": st.booleans()}, x=_x),
    _request("observe", _scoped | {"times": _pairs(_time) | _array}, xs=_pairs(_x) | _array),
    _request(
        "observe", xs=st.just([{"a": n % 3, "b": n} for n in range(6)]), times=st.just([1] * 6)
    ),
    _request("label", {"source": _source}, y=_y, **{"from": st.just(0) | _time, "to": _time}),
    _request("export", {"transfer": _transfer, "offset": _id}),
    _request("upload", {"offset": _id}, transfer=_transfer, data=st.sampled_from(["UEs=", "?"])),
    _request("import", transfer=_transfer),
    _request("boundary", task=_task),
    _request("merge", {"models": st.just(["m"]), "base": st.just("m")}),
    _request("create", {"kind": _kind, "options": _options, "from": st.just("m")}),
    _request("rollback", to=st.sampled_from(["default@1", "default@2", "undo@1"])),
    _request("accept", forget=st.booleans()),
    _request("rename", **{"from": st.sampled_from(["a", "b", 1]), "to": st.sampled_from(["a", 2])}),
    _request("configure", options=_options),
    _request("retract", {"source": _source, "from": _time, "to": _time, "fed": st.booleans()}),
    _request("wanted"),
    _request("freeze", frozen=st.sampled_from([False, False, True])),
    st.sampled_from(sorted(OPS)).flatmap(_request),
)
_FIELDS = sorted({"op", *(name for form in OPS.values() for name in form.__struct_encode_fields__)})
_extras = st.one_of(
    st.just({}),
    st.fixed_dictionaries(
        {"producer": st.text("pq", min_size=1), "seq": st.integers(1, 2)},
        optional={"origin": st.just({"delivery": 1}), "source": _anything},
    ),
    st.dictionaries(st.sampled_from(_FIELDS), _anything, max_size=2),
)


@st.composite
def frames(draw):
    request = draw(_sound) | draw(_extras)
    frame = msgspec.msgpack.encode(request) if draw(st.booleans()) else json.dumps(request).encode()
    if draw(st.integers(0, 3)) == 0:
        offset = draw(st.integers(0, len(frame)))
        frame = (
            frame[:offset] + draw(st.binary(max_size=4)) + frame[offset + draw(st.integers(0, 3)) :]
        )
    return frame


def everything(rig):
    """All that a refused request must leave alone."""
    return {
        name: (
            fingerprint(entry.model),
            entry.metadata.kind,
            entry.metadata.frozen,
            [*entry.pending],
        )
        for name, entry in rig.dispatcher.registry.loaded.items()
        if entry.model is not None
    }


def check_frames(rig, sequence):
    """Each gets one reply, a refusal changes nothing, and the log replays to the bit.

    Returns how many were refused.
    """
    before, refused = everything(rig), 0
    for frame in sequence:
        reply = rig.ask(frame)
        after = everything(rig)
        if not reply["ok"]:
            assert reply["error"]["code"] in set(CODES) - {"internal_error"}, (frame, reply)
            assert len(reply["error"]["message"]) < 1000
            assert after == before, (frame, reply)
            refused += 1
        before = after
    rig.crash_and_restart()
    assert everything(rig) == before
    return refused
