"""Exactly once."""

from itertools import count

import pytest

from benchmarks.harness.samples import samples
from streamcl.service.core import dedup

XS, YS = samples(10)


def learn(rig, seq, producer="p", **fields):
    return rig.ask(
        {"op": "learn", "x": XS[0], "y": YS[0], "producer": producer, "seq": seq} | fields
    )


def expected(rig, producer="p", **fields):
    return rig.ok("status", producer=producer, **fields)["expected"]


def test_a_repeat_is_acknowledged_and_not_applied_even_after_a_crash(rig):
    assert expected(rig) == 1
    assert learn(rig, 1) == {"ok": True, "samples": 1}
    rig.crash_and_restart()
    assert learn(rig, 1) == {"ok": True, "samples": 1, "duplicate": True}
    assert learn(rig, 1, producer="q")["samples"] == 2
    assert (expected(rig), expected(rig, model="other")) == (2, 1)


def test_a_gap_is_refused_unless_it_is_allowed_and_then_it_is_counted(rig):
    learn(rig, 1)
    reply = learn(rig, 5)
    assert (reply["error"]["code"], reply["expected"]) == ("out_of_order", 2)
    assert learn(rig, 5, allow_gap=True)["samples"] == 2
    assert (expected(rig), rig.ok("status")["skipped"]) == (6, 3)


@pytest.mark.parametrize("fault", [{"y": [[]]}, {"typo": 1}, {"y": 20}, {"op": "lern"}])
def test_a_refusal_for_content_uses_its_number_and_is_repeated(rig, fault):
    error = learn(rig, 1, **fault)["error"]
    rig.crash_and_restart()
    assert learn(rig, 1)["error"] == error
    assert rig.ok("models")["models"] == []
    assert learn(rig, 2) == {"ok": True, "samples": 1}


def test_refusals_are_repeated_only_within_their_window(rig, monkeypatch):
    monkeypatch.setattr(dedup, "REPLIES_MAX", 2)
    for seq in (1, 2, 3):
        learn(rig, seq, typo=1)
    assert [learn(rig, seq)["ok"] for seq in (1, 2, 3)] == [True, False, False]


def test_a_refusal_for_permission_uses_no_number(rig):
    for fields in ({"y": "a"}, {"typo": 1}, {"op": "lern"}):
        request = {"op": "learn", "x": XS[0], "producer": "p", "seq": 1} | fields
        assert rig.ask(request, role="predict")["error"]["code"] == "forbidden"
    assert expected(rig) == 1


def test_producer_and_seq_go_together(rig):
    rig.refused("bad_request", "learn", x=XS[0], y=YS[0], seq=1)
    rig.refused("bad_request", "learn", x=XS[0], y=YS[0], producer="p")


def test_the_quietest_producer_is_evicted_and_told_so(start_rig):
    rig = start_rig(limits={"producers": 2})
    for producer, seq in (("p", 1), ("q", 1), ("p", 2), ("r", 1)):
        learn(rig, seq, producer)
    rig.ok("checkpoint")
    rig.crash_and_restart()
    assert [learn(rig, seq, "q")["error"]["code"] for seq in (1, 2)] == ["unknown_producer"] * 2
    assert learn(rig, 3)["samples"] == 5


def test_neither_rollback_nor_drop_rewinds_a_number(rig):
    learn(rig, 1)
    boundary = rig.ok("boundary", task="b", producer="p", seq=2)
    learn(rig, 3)
    rollback = rig.ok("rollback", to=boundary["snapshot"], producer="p", seq=4)
    assert rig.ok("boundary", task="b", producer="p", seq=2) == boundary | {"duplicate": True}
    assert rig.ok("rollback", to="", producer="p", seq=4)["undo"] == rollback["undo"]
    assert learn(rig, 3)["duplicate"]
    rig.ok("drop", producer="p", seq=5)
    rig.crash_and_restart()
    assert learn(rig, 1)["duplicate"]
    assert (rig.ok("models")["models"], expected(rig)) == ([], 6)


def test_a_takeover_fences_off_every_other_instance(rig):
    def code(seq, instance, **fields):
        reply = learn(rig, seq, instance=instance, **fields)
        return reply["error"]["code"] if "error" in reply else reply.get("duplicate", "applied")

    assert [code(1, 7, takeover=True), code(2, 7)] == ["applied", "applied"]
    assert code(1, 8, takeover=True) == "producer_in_use"
    assert code(3, 9, takeover=True, typo=1) == "bad_request"
    rig.crash_and_restart()
    assert [code(3, 7), code(4, 7), code(4, 9)] == ["producer_in_use", "producer_in_use", "applied"]
    rig.ok("checkpoint")
    rig.crash_and_restart()
    assert (code(4, 9), code(5, 7), rig.ok("status")["samples"]) == (True, "producer_in_use", 3)


def test_a_digest_tells_a_repeat_from_numbers_that_have_restarted(rig, monkeypatch):
    monkeypatch.setattr(dedup, "DIGESTS_MAX", 4)
    for seq in (1, 2):
        learn(rig, seq)
    assert learn(rig, 2, digest=12)["duplicate"]
    assert not learn(rig, 3, digest=13, y=[[]])["ok"]
    assert [learn(rig, seq, digest=20 + seq)["samples"] for seq in (1, 2, 3)] == [3, 4, 5]
    rig.ok("checkpoint")
    rig.crash_and_restart()
    assert all(learn(rig, seq, digest=digest)["duplicate"] for seq, digest in [(1, 21), (3, 23)])
    learn(rig, 4, digest=24)
    assert [*rig.dispatcher.registry.loaded["default"].metadata.dedup.digests] == [21, 22, 23, 24]
    assert (expected(rig), rig.ok("status")["skipped"]) == (5, 0)


def test_an_origin_tells_resends_and_redeliveries_from_a_reboot_even_after_a_crash(rig):
    numbers = count(1)

    def is_repeat(packet, seq=None, redelivered=False):
        origin = {"delivery": packet, "redelivered": redelivered}
        origin |= {} if seq is None else {"device": 7, "seq": seq, "digest": seq << 32}
        return learn(rig, next(numbers), origin=origin).get("repeated", False)

    stream = [(1, 0), (2, 0), (3, 1), (4, 2), (5, 1), (6, 0), (7, 1), (8, None), (9, None)]
    assert [packet for packet, seq in stream if is_repeat(packet, seq)] == [2, 5]
    rig.crash_and_restart()
    assert all(is_repeat(packet, seq, redelivered=True) for packet, seq in stream)
    rig.ok("checkpoint")
    rig.crash_and_restart()
    assert is_repeat(10, 1)
    assert not is_repeat(11, 2, redelivered=True)  # Its first delivery never came.
    assert not is_repeat(8)  # The broker has used the packet id again.
    assert rig.ok("status")["samples"] == 9


def test_a_malformed_message_of_a_bridge_costs_only_itself(rig):
    refused = learn(rig, 1, source="s" * 200, origin={"delivery": 1})
    assert "'source' is" in refused["error"]["message"]
    assert learn(rig, 2, origin={"delivery": 2})["samples"] == 1
    rig.crash_and_restart()
    assert expected(rig) == 3
