"""However a stream is trimmed, what is left of it says all that the whole did."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from streamcl_adapters.jetstream.holdings import (
    Entries,
    Erased,
    Files,
    Holdings,
    decode_record,
    encode_record,
)
from streamcl_adapters.jetstream.objects import Blob

STEPS = st.sampled_from(["entry", "entry", "checkpoint", "snapshot", "erase", "trim", "trim stuck"])


def contents(holdings):
    return {name: (h.files, h.end, h.entries()) for name, h in holdings.by_model.items()}


@settings(max_examples=300)
@given(st.lists(st.tuples(STEPS, st.sampled_from("abc")), min_size=15, max_size=40))
def test_a_trimmed_stream_loses_no_entry_and_no_file(steps):
    live, stream, tails = Holdings(), {}, {}
    for seq, (step, name) in enumerate(steps, start=1):
        held, blob, start = live.of(name), Blob(f"object-{seq}", "", 1), 0
        if step == "entry":
            record = [Entries(name, held.end, [b"%d" % seq, b"and"])]
            tails[name] = [*tails.get(name, []), b"%d" % seq, b"and"]
        elif step == "checkpoint":
            record, tails[name] = [replace(held.files, position=held.end, checkpoint=blob)], []
        elif step == "snapshot":
            record = [replace(held.files, snapshots=held.files.snapshots | {seq: blob})]
        elif step == "erase":
            record, tails[name] = [Erased(name)], []
        else:
            start, record = live.plan_trim(seq, {name} if step == "trim stuck" else set())
        live.apply(seq, record)
        stream = {n: r for n, r in stream.items() if n >= start} | {seq: encode_record(record)}
        successor = Holdings()
        for number, encoded in stream.items():
            successor.apply(number, decode_record(encoded))
        assert contents(successor) == contents(live)
        assert all(successor.of(name).entries() == tail for name, tail in tails.items())
        assert successor.tail_bytes == sum(len(e) for tail in tails.values() for e in tail)


def test_a_model_that_is_set_aside_does_not_pin_the_stream():
    holdings = Holdings()
    holdings.apply(1, [Entries("stuck", 0, [b"entry"])])
    assert holdings.plan_trim(9, set()) == (1, [])
    assert holdings.plan_trim(9, {"stuck"}) == (9, [Entries("stuck", 0, [b"entry"])])


def test_format_1_stays_readable():
    stored = bytes.fromhex(
        "9394a7456e7472696573a361726d0791c4016596a546696c6573a361726d0893a163a1"
        "6e01cb3ff8000000000000810293a173a16d0392a6457261736564a361726d"
    )
    assert decode_record(stored) == [
        Entries("arm", 7, [b"e"]),
        Files("arm", 8, Blob("c", "n", 1), 1.5, {2: Blob("s", "m", 3)}),
        Erased("arm"),
    ]
