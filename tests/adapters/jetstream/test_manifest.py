"""However a stream is trimmed, what is left of it says all that the whole did."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from streamcl_adapters.jetstream.manifest import (
    MESSAGES_MAX,
    Erased,
    Manifest,
    ModelObjects,
    ObjectRef,
    Records,
    decode_commit,
    encode_commit,
)

STEPS = st.sampled_from(
    ["record", "record", "checkpoint", "snapshot", "erase", "trim", "trim failed"]
)


def contents(manifest):
    return {name: (h.objects, h.end, h.records()) for name, h in manifest.by_model.items()}


@settings(max_examples=300)
@given(st.lists(st.tuples(STEPS, st.sampled_from("abc")), min_size=15, max_size=40))
def test_a_trimmed_stream_loses_no_record_and_no_object(steps):
    live, stream, tails = Manifest(), {}, {}
    for seq, (step, name) in enumerate(steps, start=1):
        held, ref, start = live.of(name), ObjectRef(f"object-{seq}", "", 1), 0
        if step == "record":
            commit = [Records(name, held.end, [b"%d" % seq, b"and"])]
            tails[name] = [*tails.get(name, []), b"%d" % seq, b"and"]
        elif step == "checkpoint":
            commit, tails[name] = [replace(held.objects, position=held.end, checkpoint=ref)], []
        elif step == "snapshot":
            commit = [replace(held.objects, snapshots=held.objects.snapshots | {seq: ref})]
        elif step == "erase":
            commit, tails[name] = [Erased(name)], []
        else:
            start, commit = live.plan_trim(seq, {name} if step == "trim failed" else set())
        live.apply(seq, commit)
        stream = {n: r for n, r in stream.items() if n >= start} | {seq: encode_commit(commit)}
        successor = Manifest()
        for number, encoded in stream.items():
            successor.apply(number, decode_commit(encoded))
        assert contents(successor) == contents(live)
        assert all(successor.of(name).records() == tail for name, tail in tails.items())
        assert successor.tail_bytes == sum(len(e) for tail in tails.values() for e in tail)


def test_a_model_that_is_set_aside_does_not_pin_the_stream():
    manifest = Manifest()
    manifest.apply(1, [Records("failed", 0, [b"record"])])
    assert manifest.plan_trim(9, set()) == (1, [])
    assert manifest.plan_trim(9, {"failed"}) == (9, [Records("failed", 0, [b"record"])])


def test_a_quiet_model_pins_only_so_much_of_the_stream():
    manifest = Manifest()
    manifest.apply(1, [Records("quiet", 0, [b"record"])])
    assert manifest.plan_trim(MESSAGES_MAX + 5, set()) == (5, [Records("quiet", 0, [b"record"])])


def test_format_1_stays_readable():
    stored = bytes.fromhex(
        "9394a7456e7472696573a361726d0791c4016596a546696c6573a361726d0893a163a1"
        "6e01cb3ff8000000000000810293a173a16d0392a6457261736564a361726d"
    )
    assert decode_commit(stored) == [
        Records("arm", 7, [b"e"]),
        ModelObjects("arm", 8, ObjectRef("c", "n", 1), 1.5, {2: ObjectRef("s", "m", 3)}),
        Erased("arm"),
    ]
