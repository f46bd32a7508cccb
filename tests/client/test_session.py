"""The session, against a scripted peer that drops, delays and refuses."""

import threading
from contextlib import closing, contextmanager

import msgspec
import pytest
import zmq

from benchmarks.harness.service import eventually
from streamcl.client import Client, Refused, Unreachable
from streamcl.client.connection import Connection
from streamcl.client.session import Producer, RetryPolicy, Session
from streamcl.wire.refusals import refusal

ANSWER = {"ok": True, "y": "a", "task": "default", "classes": ["a"], "probabilities": [1.0]}


@contextmanager
def peer(answer):
    """Yields an endpoint and the requests that came. `answer` gives a reply, or None for none."""
    received, done = [], threading.Event()

    def serve():
        while not done.is_set():
            if socket.poll(10):
                identity, frame = socket.recv_multipart()
                received.append(request := msgspec.msgpack.decode(frame))
                if (reply := answer(request, len(received))) is not None:
                    body = msgspec.msgpack.encode(reply | {"ref": request.get("ref")})
                    socket.send_multipart([identity, body])

    with zmq.Context.instance().socket(zmq.ROUTER) as socket:
        socket.linger = 0
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        (thread := threading.Thread(target=serve)).start()
        try:
            yield f"tcp://127.0.0.1:{port}", received
        finally:
            done.set()
            thread.join()


def test_with_no_service_every_wait_ends_with_a_clear_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = Client("ipc://nobody", timeout_s=0.1, window=2)
    with pytest.raises(
        Unreachable, match=r"ipc://nobody within 0.1 s .is `streamcl serve` running"
    ):
        client.predict([1])
    client.learn([1], "a")
    client.learn([2], "a")
    with pytest.raises(Unreachable, match="own request was not kept") as raised:
        client.observe([3])
    assert (raised.value.kept, client.unacknowledged, client.is_connected) == (False, 2, False)
    for call in (lambda: client.learn([3], "a"), client.status, client.close):
        with pytest.raises(Unreachable, match="not acknowledged: 2"):
            call()


@pytest.mark.parametrize(("producer", "kept"), [(None, True), ("named", False)])
def test_a_timeout_says_whether_the_sample_was_kept(tmp_path, producer, kept):
    client = Client(f"ipc://{tmp_path}/nobody", timeout_s=0.05, producer=producer)
    with pytest.raises(Unreachable, match="was kept" if kept else "was not kept") as raised, client:
        client.observe([1])
    assert raised.value.kept is kept


def test_what_follows_a_gap_is_delivered_and_the_gap_is_reported_once():
    stored = []

    def answer(request, count):
        if count == 6:
            del stored[2:]  # A backup is restored.
        expected = stored[-1] + 1 if stored else 1
        if request["seq"] < expected:
            return {"ok": True, "duplicate": True}
        if request["seq"] > expected and not request.get("allow_gap"):
            return refusal(Refused("gap", "out_of_order")) | {"expected": expected}
        stored.append(request["seq"])
        return ANSWER

    with peer(answer) as (endpoint, _), Client(endpoint, timeout_s=60) as client:
        for _ in range(5):
            client.checkpoint()
        assert client.observe([6]).y == "a"
        with pytest.raises(Refused, match=r"has lost .* from seq 3 on") as raised:
            client.flush()
        client.learn([7], "a")
    assert (stored, raised.value.lost) == ([1, 2, 6, 7], {"out_of_order": 3})


def test_a_prediction_that_timed_out_does_not_run_late_and_learning_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = Client("ipc://late", timeout_s=1)
    client.learn([1], "a")
    with pytest.raises(Unreachable):
        client.predict([1], id="stale")
    with zmq.Context.instance().socket(zmq.ROUTER) as late:
        late.linger, late.rcvtimeo = 0, 30_000
        late.bind("ipc://late")
        client.learn([2], "a")
        assert [msgspec.msgpack.decode(late.recv_multipart()[1]).get("seq") for _ in "12"] == [1, 2]
        with pytest.raises(Unreachable):
            client.close()


def test_transient_refusals_are_resent_in_order():
    applied = []

    def answer(request, count):
        if count == 2:
            return refusal(Refused("wait", "busy"))
        if request["seq"] > len(applied) + 1:
            return refusal(Refused("gap", "out_of_order")) | {"expected": len(applied) + 1}
        applied[request["seq"] - 1 : request["seq"]] = request["x"]
        return {"ok": True}

    with peer(answer) as (endpoint, _), Client(endpoint, window=4, timeout_s=60) as client:
        for number in range(10):
            client.learn([number], "a")
    assert applied == list(range(10))


def test_a_refusal_that_lasts_is_raised():
    with peer(lambda *_: refusal(Refused("no room", "disk_full"))) as (endpoint, _):
        client = Client(endpoint, timeout_s=1)
        client.learn([1], "a")
        with pytest.raises(Refused, match="no room; requests not acknowledged: 1") as raised:
            client.close()
    assert raised.value.retry


def test_a_client_whose_numbers_were_forgotten_says_so_and_starts_afresh():
    def answer(request, count):
        return refusal(Refused("who?", "unknown_producer")) if count == 2 else {"ok": True}

    with peer(answer) as (endpoint, received), Client(endpoint, timeout_s=60) as client:
        client.checkpoint()
        with pytest.raises(Refused, match="who"):
            client.checkpoint()
        client.checkpoint()
    assert [request["seq"] for request in received] == [1, 2, 1]
    assert received[2]["producer"] != received[0]["producer"]


def test_slow_work_is_awaited_while_pings_are_answered_but_not_for_ever(monkeypatch):
    monkeypatch.setattr("streamcl.client.client.SLOW_WORK_TIMEOUTS", 3)

    def answer(request, count):
        return {"ok": True} if request["op"] == "ping" else None

    with peer(answer) as (endpoint, received):
        client = Client(endpoint, timeout_s=0.5)
        client.learn([1], "a")
        with pytest.raises(Unreachable):
            client.close()
    assert sum(request["op"] == "ping" for request in received) > 4


def test_a_resent_prediction_is_not_refused_for_its_own_id():
    def answer(request, count):
        if request["id"] is None:
            return ANSWER
        return refusal(Refused("taken", "duplicate_id")) if count > 1 else None

    with peer(answer) as (endpoint, _), Client(endpoint, timeout_s=2) as client:
        assert client.predict([1], id="once").y == "a"


def test_readings_that_were_answered_and_then_lost_are_sent_again():
    stored = []

    def answer(request, count):
        if count == 4:
            del stored[1:]  # A crash, before the last two were on disk.
        if request["seq"] <= len(stored):
            return {"ok": True, "duplicate": True}
        if request["seq"] > len(stored) + 1:
            return refusal(Refused("gap", "out_of_order")) | {"expected": len(stored) + 1}
        stored.extend(request["x"])
        return ANSWER

    with peer(answer) as (endpoint, received), Client(endpoint, window=16, timeout_s=60) as client:
        assert [client.observe([number]).y for number in range(40)] == ["a"] * 40
    assert stored == list(range(40))
    assert len(received) < 60


def test_a_reading_whose_answer_was_lost_is_predicted():
    def answer(request, count):
        return ANSWER if request["op"] == "predict" else {"ok": True, "duplicate": True}

    with peer(answer) as (endpoint, _), Client(endpoint, timeout_s=60) as client:
        assert client.observe([1]).y == "a"


def test_an_export_begins_again_when_the_service_has_forgotten_it(tmp_path):
    def answer(request, count):
        if count == 2:
            return refusal(Refused("restarted", "unknown_transfer"))
        data = {1: b"old", 3: b"ne", 4: b"w!"}[count]
        return {"ok": True, "transfer": "t", "size": 4, "data": data}

    with peer(answer) as (endpoint, _), Client(endpoint, timeout_s=60) as client:
        client.export_model(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").read_bytes() == b"new!"


def test_replies_are_delivered_in_the_order_of_sending_and_only_the_unanswered_are_resent():
    def answer(request, count):
        is_lost = count == 1 or request["op"] == "ping"
        return None if is_lost else {"ok": True, "model": request["model"]}

    replies, causes = [], []
    policy = RetryPolicy(timeout_s=1, on_timeout=causes.append)
    with (
        peer(answer) as (endpoint, received),
        closing(Session(Connection(endpoint, None, None, 60), policy)) as session,
    ):
        for model in "abc":
            session.send({"op": "checkpoint", "model": model}, Producer(), replies.append)
        session.flush()
    assert [reply["model"] for reply in replies] == [*"abc"]
    assert [request["model"] for request in received if "model" in request] == [*"abca"]
    assert "not acknowledged: 1" in str(causes[0])


def test_a_busy_query_is_raised_by_a_client_and_retried_for_a_command():
    def answer(request, count):
        return refusal(Refused("wait", "busy")) if count < 3 else {"ok": True, "version": "1"}

    with peer(answer) as (endpoint, _):
        with Client(endpoint, timeout_s=60) as client, pytest.raises(Refused, match="wait"):
            client.ping()
        connection = Connection(endpoint, None, None, 60)
        with closing(Session(connection, RetryPolicy(timeout_s=60))) as session:
            assert session.ask({"op": "ping"})["version"] == "1"


@pytest.mark.parametrize("may_be_repeat", [False, True])
def test_an_id_that_is_taken_is_left_out_only_for_a_repeat(may_be_repeat):
    def answer(request, count):
        return ANSWER if request["id"] is None else refusal(Refused("taken", "duplicate_id"))

    with peer(answer) as (endpoint, _):
        connection = Connection(endpoint, None, None, 60)
        with closing(Session(connection, RetryPolicy(timeout_s=60))) as session:
            reply = session.call({"op": "predict", "id": "a"}, may_be_repeat=may_be_repeat)
    assert reply["ok"] == may_be_repeat


@pytest.mark.parametrize("code", ["forbidden", "model_failed", "disk_full", "unknown_producer"])
def test_a_spool_keeps_what_a_refusal_left_unused(tmp_path, code):
    applied, expected = [], {}

    def answer(request, count):
        name, seq = request["producer"], request["seq"]
        is_evicted = code == "unknown_producer" and name == received[0]["producer"]
        if 3 <= count < 12 or (count >= 3 and is_evicted):
            return refusal(Refused("no", code))
        if seq > expected.setdefault(name, 1):
            return refusal(Refused("gap", "out_of_order")) | {"expected": expected[name]}
        if seq == expected[name]:
            expected[name] += 1
            applied.extend(request["x"])
        return {"ok": True}

    with peer(answer) as (endpoint, received), Client(endpoint, spool=tmp_path) as client:
        for number in range(8):
            client.learn([number], "a")
        eventually(lambda: client.unacknowledged == 0)
    assert applied == list(range(8))
