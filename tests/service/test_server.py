"""The real process, over real sockets."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import zmq

from benchmarks.harness.kills import survive
from benchmarks.harness.samples import fingerprint, samples, taught
from benchmarks.harness.service import Service, connected, eventually
from streamcl.service.recovery import read_model
from streamcl.wire.requests import MESSAGE_BYTES_MAX

XS, YS = samples(300)
ANY_PORT = "tcp://127.0.0.1:*"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or prlimit")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    config = "".join(f'{name} = "{ANY_PORT}"\n' for name in ("pull", "sub", "events"))
    with Service(tmp_path_factory.mktemp("shared"), config=config) as service:
        yield service


def learn(model, **fields):
    return json.dumps({"op": "learn", "x": XS[0], "y": YS[0], "model": model} | fields).encode()


def test_each_reply_has_its_requests_encoding_envelope_and_ref(shared):
    with connected(zmq.REQ, shared.endpoint, req_correlate=1) as socket:
        socket.send(msgspec.msgpack.encode({"op": "ping", "ref": b"\xff"}))
        assert msgspec.msgpack.decode(socket.recv())["ref"] == b"\xff"
    with connected(zmq.DEALER, shared.endpoint) as socket:
        socket.send_multipart([b"one", b"", b"two", learn("envelope", ref={"n": 1})])
        *envelope, body = socket.recv_multipart()
    assert envelope == [b"one", b"", b"two"]
    assert json.loads(body) == {"ok": True, "samples": 1, "ref": {"n": 1}}


def test_bad_messages_are_answered_counted_and_kept_out_of_the_logs_way(shared):
    too_long = learn("bad", x="." * MESSAGE_BYTES_MAX)
    with connected(zmq.DEALER, shared.endpoint) as socket:
        for frames, code in [
            *[([b"\x00garbage"], "bad_frame")] * 20,
            ([too_long], "over_limit"),
            ([*[b"envelope"] * 1000, learn("bad")], "over_limit"),
            ([learn("\n\x1b[2J", x={"a": []})], "bad_sample"),
        ]:
            socket.send_multipart(frames)
            assert json.loads(socket.recv_multipart()[-1])["error"]["code"] == code
    assert 'streamcl_rejected_total{code="bad_frame"} 20.0' in shared.get("/metrics")
    assert shared.log().count("bad_frame") <= 2
    assert "\x1b" not in shared.log()


def test_metrics_are_as_fresh_as_a_status_reply(shared):
    with shared.client("fresh") as client:
        client.learn_many(XS, YS)
        accuracy = client.status().recent_accuracy
    metrics = shared.get("/metrics")
    assert f'streamcl_recent_accuracy_ratio{{model="fresh"}} {accuracy}' in metrics
    assert 'streamcl_samples_total{model="fresh"} 300.0' in metrics


def test_a_client_that_reads_late_loses_nothing_and_one_that_never_reads_stops_no_one(shared):
    request = json.dumps({"op": "ping", "ref": "r" * 900}).encode()
    tight = {"rcvhwm": 1, "rcvbuf": 4096}
    with connected(zmq.DEALER, shared.endpoint, **tight) as socket:
        for _ in range(8000):
            socket.send(request)
        assert shared.ask({"op": "ping"})["ok"]
        assert all(socket.recv() for _ in range(8000))
        for _ in range(30_000):
            socket.send(request)
        eventually(lambda: "not reading" in shared.log())
        assert shared.ask(json.loads(learn("patient")))["ok"]


def test_pull_and_sub_teach_without_replies_and_a_topic_names_the_model(shared):
    def learned(model):
        return shared.ask({"op": "status", "model": model})["samples"]

    with connected(zmq.PUSH, shared.addresses["pull"]) as push:
        for frame in (learn("pushed"), learn("pushed", typo=1), learn("pushed")):
            push.send(frame)
        eventually(lambda: learned("pushed") == 2)
    with connected(zmq.XPUB, shared.addresses["sub"]) as publisher:
        publisher.recv()  # The service's subscription.
        request = json.dumps({"op": "learn", "x": XS[0], "y": YS[0]}).encode()
        publisher.send_multipart([b"t" * 129, request])
        publisher.send_multipart([b"by topic", request])
        eventually(lambda: learned("by topic") == 1)


def test_events_are_logged_and_published_under_the_models_name(shared):
    with (
        connected(zmq.SUB, shared.addresses["events"]) as subscriber,
        shared.client("loud") as client,
    ):
        client.create("classifier")
        subscriber.subscribe(b"loud")
        eventually(lambda: client.freeze() or client.freeze(False) or subscriber.poll(50))
        topic, body = subscriber.recv_multipart()
    assert (topic, json.loads(body)["kind"]) == (b"loud", "freeze")
    assert "model 'loud': freeze: learning is paused" in shared.log()


@on_linux
def test_the_default_path_never_loads_torch(shared):
    with shared.client("light") as client:
        client.learn_many(XS, YS)
        client.predict(XS[0], detail=True)
        client.boundary("next")
    assert "libtorch" not in Path(f"/proc/{shared.process.pid}/maps").read_text()


def test_no_request_needs_a_kernel_that_was_not_loaded_at_the_start(tmp_path):
    script = """
import gc, pathlib, sys
from numba.core.dispatcher import Dispatcher
from benchmarks.harness.rig import Rig
from benchmarks.harness.samples import samples

def kernels():
    return {(k, s) for k in gc.get_objects() if isinstance(k, Dispatcher) for s in k.signatures}

xs, classes = samples(1500)
defaults = {"options": {"snapshots": ["vcl", "film", "prn"]}}
with Rig(pathlib.Path(sys.argv[1]), defaults=defaults) as rig:
    loaded = kernels()
    for model, ys in (("classes", classes), ("values", [x["f0"] for x in xs])):
        rig.ok("learn", model=model, xs=xs, ys=ys)
        rig.ok("boundary", model=model, task="next")
        rig.ok("learn", model=model, x={"gear": "low"}, y=ys[0])
        rig.ok("predict", model=model, x=xs[0], id=1, task="auto", detail=True)
        rig.ok("label", model=model, id=1, y=ys[0])
        rig.ok("predict", model=model, xs=xs)
        rig.ok("status", model=model)
        rig.ok("create", model=f"refitted {model}", options={"snapshots": []})
        rig.ok("learn", model=f"refitted {model}", xs=xs, ys=ys)
        raw = {"model": f"raw {model}"}
        rig.ok("create", options={"window": 16, "suspect_as_missing": True}, **raw)
        rig.ok("observe", xs=xs, times=[1] * len(xs), detail=True, **raw)
        rig.ok("label", y=ys[0], **{"from": 0, "to": 1}, **raw)
        rig.ok("learn", xs=xs, ys=ys[:1] * len(xs), **raw)
        rig.ok("observe", x=xs[0], detail=True, **raw)
        rig.ok("status", **raw)
    assert loaded and kernels() == loaded, kernels() - loaded
"""
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", script, tmp_path], cwd=root).returncode == 0


def test_a_clean_stop_leaves_nothing_to_replay(start_service):
    with zmq.Context.instance().socket(zmq.XPUB) as sensor:
        sensor.linger, sensor.rcvtimeo = 0, 30_000
        port = sensor.bind_to_random_port("tcp://127.0.0.1")
        service = start_service(
            "--kind", "regressor", config=f'sub_connect = ["tcp://127.0.0.1:{port}"]'
        )
        sensor.recv()
        sensor.send(learn("default", y=3))
        eventually(lambda: service.ask({"op": "status"})["samples"])
    service.ask({"op": "predict", "x": XS[1], "id": "late"})
    assert service.stop() == 0
    service.start()
    assert "1 samples; 0 entries replayed" in service.log()
    assert service.ask({"op": "label", "id": "late", "y": 4})["samples"] == 2


@on_linux
def test_a_client_carries_on_through_a_disk_that_the_system_says_is_full(service):
    _, hard = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    with service.client() as client:
        client.learn_many(XS[:100], YS[:100])
        client.flush()
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, hard))
        client.learn_many(XS[100:], YS[100:])
        eventually(lambda: "streamcl_storage_failing 1" in service.get("/metrics"))
        assert service.ask({"op": "predict", "x": XS[0]})["y"] is not None
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    assert fingerprint(read_model(service.state)) == fingerprint(taught(XS, YS))


def test_the_model_is_identical_after_a_few_kills(tmp_path):
    taught, is_identical = survive(tmp_path, kills=4, seed=0)
    assert taught > 300
    assert is_identical
