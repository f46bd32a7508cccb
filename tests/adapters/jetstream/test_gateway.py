"""A gateway and two workers on a three-node cluster, beside a single node."""

import json
import subprocess
from pathlib import Path

import msgspec
import numpy as np
import pytest
import zmq

from benchmarks.harness.failures import exported, fingerprint_of
from benchmarks.harness.fleet import Cluster, Fleet, await_even_shares, names_for
from benchmarks.harness.life import life
from benchmarks.harness.samples import SMALL, samples
from benchmarks.harness.service import Service, connected, eventually, http_adapter
from streamcl.client import Client, Refused, Unreachable
from streamcl.storage.archive import unpack_state
from streamcl.storage.parts import CHECKPOINT_FORM
from streamcl.wire.keys import write_pair
from streamcl.wire.requests import MESSAGE_BYTES_MAX, OPS
from tests.support.commands import run
from tests.support.http import curl
from tests.support.monitor import FLEET_METRIC, series
from tests.support.programs import program

SHARDS = 2
CONFIG = (
    "[defaults]\noptions = {hidden = [8], memory = 50, probe_share = 0.1, random_features = 8}\n"
)
INPUTS = "".join(f'{name} = "tcp://127.0.0.1:0"\n' for name in ("pull", "sub", "events"))
XS, YS = samples(200)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    home = tmp_path_factory.mktemp("fleet")
    config = CONFIG + "[storage]\ncheckpoint_interval_s = 0.3\n"
    with (
        Cluster(home / "nats", program("nats-server")) as cluster,
        Fleet(
            home, cluster, "hall", config, f"shards = {SHARDS}\nlease_s = 60\nsync_interval_s = 0"
        ) as fleet,
    ):
        fleet.gateway, *fleet.workers = fleet.start("gateway", "worker", "worker", config=INPUTS)
        await_even_shares(fleet.workers, SHARDS)
        yield fleet


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("single"), config=CONFIG) as service:
        yield service


def conversation(service, encoding):
    """Every op, and some faulty frames. Returns each request with its reply."""
    base, copy = names_for(SHARDS, stem=encoding.__name__)
    said = []
    with connected(zmq.REQ, service.endpoint, rcvtimeo=120_000) as socket:

        def ask(request):
            is_raw = isinstance(request, bytes)
            socket.send(request if is_raw else encoding.encode({"ref": len(said)} | request))
            reply = (msgspec.json if is_raw else encoding).decode(socket.recv())
            said.append((None if is_raw else request.get("op"), reply))
            return reply

        for request in [*life(base), life(base)[3], life(base)[0] | {"seq": 99}]:
            ask(request)
        ask({"op": "create", "model": copy, "from": "nobody"})
        ask({"op": "create", "model": copy, "from": base})
        for request in (
            {"op": "predict", "x": XS[0], "id": "a", "detail": True},
            {"op": "predict", "x": XS[0], "id": "a"},
            {"op": "label", "id": "a", "y": YS[0]},
            {"op": "observe", "xs": XS[:3], "times": [1, 2, 3], "source": "imu"},
            {"op": "label", "source": "imu", "from": 1, "to": 2, "y": YS[0]},
            {"op": "name_target", "target": "heat"},
            {"op": "accept", "source": "imu"},
            {"op": "accept_drift"},
            {"op": "wanted"},
            {"op": "rename", "from": YS[0], "to": YS[0]},
            {"op": "label", "source": "imu", "from": 1, "to": 1, "y": "corrected"},
            {"op": "configure", "options": {"memory": 60}},
            {"op": "retract", "source": "imu", "from": 2},
            {"op": "freeze"},
            {"op": "learn", "x": XS[0], "y": YS[0]},
            {"op": "status", "producer": "p"},
            {"op": "lern"},
            {"op": "learn", "ex": 1, "producer": "q", "seq": 1},
        ):
            ask(request | {"model": copy})
        data = ask({"op": "export", "model": copy})["data"]
        ask({"op": "drop", "model": copy})
        ask({"op": "upload", "model": copy, "transfer": "t", "data": data})
        ask({"op": "import", "model": copy, "transfer": "t"})
        more = dict(zip(("xs", "ys"), samples(300), strict=True))
        ask({"op": "learn", "model": base} | more)
        ask({"op": "drop", "model": copy})
        ask({"op": "create", "model": copy, "from": base})
        ask({"op": "learn", "model": copy} | more)
        ask({"op": "merge", "model": f"{base}-merged", "models": [copy], "base": base})
        ask({"op": "predict", "model": f"{base}-merged", "x": XS[0], "detail": True})
        for snapshot in ask({"op": "snapshots", "model": base})["snapshots"]:
            del snapshot["time"]
        listing = ask({"op": "models"})
        listing["models"] = [each for each in listing["models"] if each["name"] in (base, copy)]
        ask({"op": "ping"})
        ask(b"\xff garbage")
        ask(b'{"op": "predict", "model": "%s", "x": {"f0": NaN}}' % base.encode())
        ask(b'{"op": "ping", "ref": "%s"}' % (b"x" * MESSAGE_BYTES_MAX))
    return said


@pytest.mark.parametrize("encoding", [msgspec.json, msgspec.msgpack])
def test_every_op_gets_the_reply_that_a_single_node_gives(fleet, single, encoding):
    ours, theirs = conversation(fleet.gateway, encoding), conversation(single, encoding)
    for said in (ours, theirs):
        for op, reply in said:
            if op == "export":
                del reply["transfer"]  # Each dispatcher numbers its own.
                reply["data"] = fingerprint_of(msgspec.convert(reply["data"], bytes))
    assert ours == theirs
    assert {op for op, reply in ours if reply["ok"]} >= set(OPS)


def test_requests_replies_and_models_may_exceed_what_nats_carries(fleet, single, tmp_path):
    base, copy = names_for(SHARDS, stem="large")
    rows = np.random.default_rng(0).normal(size=(1200, 200))
    answers = []
    for service in (fleet.gateway, single):
        with service.client(base) as client:
            client.create("classifier", {"memory": 1200})
            client.learn_many(rows, (rows[:, 0] > 0).astype(int))
            answers.append(client.predict_many(rows[:900]))
        with service.client(copy) as client:
            client.create(copy_of=base)
            client.checkpoint()
    assert answers[0] == answers[1]
    archive = exported(fleet.gateway, copy, tmp_path)
    assert len(archive) > 2**20
    assert fingerprint_of(archive) == fingerprint_of(exported(single, copy, tmp_path))


def test_a_forecaster_answers_as_on_a_single_node(fleet, single):
    name, answers = names_for(SHARDS, stem="meter")[0], []
    for service in (fleet.gateway, single):
        with service.client(name) as client:
            client.create("regressor", {"forecast": ["kw"], "ahead": [1, 2], "hidden": [8]})
            for hour in range(40):
                known = [{"on": (hour + lead) % 3} for lead in (1, 2)]
                answer = client.observe({"kw": hour % 3}, time=1.7e9 + 3600 * hour, future=known)
            answers.append((answer, client.status().forecasts))
    assert answers[0][0].ready
    assert answers[0] == answers[1]


def test_one_way_inputs_teach_and_events_come_out(fleet):
    gateway = fleet.gateway
    with (
        connected(zmq.SUB, gateway.addresses["events"], subscribe=b"pushed") as events,
        connected(zmq.PUSH, gateway.addresses["pull"]) as push,
        gateway.client("pushed") as client,
    ):
        for x, y in zip(XS, YS, strict=True):
            push.send_multipart([b"pushed", json.dumps({"op": "learn", "x": x, "y": y}).encode()])
        eventually(lambda: client.status().samples == len(XS))
        eventually(lambda: client.freeze() or client.freeze(False) or events.poll(50))
        topic, event = events.recv_multipart()
    assert (topic, json.loads(event)["model"]) == (b"pushed", "pushed")


def test_a_flood_is_held_back_and_not_refused(fleet):
    count = 12_000
    with connected(zmq.DEALER, fleet.gateway.endpoint, sndhwm=0, rcvhwm=0) as socket:
        for seq in range(1, count + 1):
            request = {"op": "learn", "model": "flood", "x": XS[seq % 200], "y": YS[seq % 200]}
            socket.send(msgspec.msgpack.encode(request | {"producer": "p", "seq": seq}))
        replies = [msgspec.msgpack.decode(socket.recv()) for _ in range(count)]
    assert [reply.get("samples") for reply in replies] == list(range(1, count + 1))


def test_the_log_is_trimmed_and_only_needed_objects_stay(fleet):
    name = names_for(SHARDS, stem="tidy")[0]

    async def stored(js):
        bucket = await js.object_store("hall-objects-0")
        return {info.name: info.size for info in await bucket.list()}

    def messages():
        return fleet.cluster.call(lambda js: js.stream_info("hall-journal-0")).state.messages

    with fleet.gateway.client(name) as client:
        for x, y in zip(XS[:20], YS[:20], strict=True):
            client.learn(x, y)
            client.checkpoint()
        client.boundary("yard")
        models = [each.name for each in client.models()]
    eventually(lambda: messages() <= 2)

    def checkpoints():
        return [name for name in fleet.cluster.call(stored) if name.startswith("checkpoint")]

    eventually(lambda: len(checkpoints()) <= len(models))

    async def read(js):
        return (await (await js.object_store("hall-objects-0")).get(checkpoint)).data

    checkpoint = checkpoints()[0]
    assert "model" in unpack_state(fleet.cluster.call(read), CHECKPOINT_FORM, 3, checkpoint)[1]


def test_the_alerts_and_panels_ask_only_for_metrics_that_a_fleet_has(fleet):
    shown = fleet.gateway.get("/metrics") + fleet.workers[0].get("/metrics")
    for file in ("prometheus/alerts.yml", "grafana/dashboards/streamcl.json"):
        asked = set(FLEET_METRIC.findall((Path(__file__).parents[3] / "deploy" / file).read_text()))
        assert set() < asked <= set(FLEET_METRIC.findall(shown))


def test_metrics_show_models_ownership_and_lag(fleet):
    names = names_for(SHARDS, stem="seen")
    for name in names:
        with fleet.gateway.client(name) as client:
            client.learn_many(XS, YS)
            client.status()
    for worker in fleet.workers:
        (shard,), page = worker.owned(), worker.get("/metrics")
        assert series(page, "streamcl_samples_total", model=names[shard]) == [len(XS)]
        assert series(page, "streamcl_samples_total", model=names[1 - shard]) == []
        assert worker.by_shard("streamcl_shard_lag_requests") == {shard: 0}
        assert worker.get("/readyz") == "ready\n"
    for node in (fleet.workers[0], fleet.gateway):
        command = [program("promtool"), "check", "metrics"]
        subprocess.run(command, input=node.get("/metrics"), text=True, check=True)
    assert fleet.gateway.by_shard("streamcl_gateway_shard_served") == {0: 1, 1: 1}
    assert series(fleet.gateway.get("/metrics"), "streamcl_gateway_workers") == [2]


def test_keys_and_roles_hold_as_on_one_node(fleet, tmp_path):
    public = {name: write_pair(tmp_path / name) for name in ("server", "robot", "admin", "other")}
    clients = tmp_path / "clients"
    clients.write_text(f"predict {public['robot']}\nadmin {public['admin']}\n")
    config = f'security = {{key = "{tmp_path}/server.key", clients = "{clients}"}}\n'
    (gateway,) = fleet.start("gateway", config=config)

    def client(name, **options):
        keys = {"key": tmp_path / f"{name}.key", "server_key": tmp_path / "server.pub"}
        return gateway.client("guarded", **keys, **options)

    with client("robot") as robot, client("admin") as admin:
        with pytest.raises(Refused, match="needs 'teach'"):
            robot.predict(XS[0], id="would make the model")
        admin.create("classifier", SMALL)
        assert not robot.predict(XS[0], id="now it is there").ready
        with pytest.raises(Refused, match="needs 'admin'"):
            robot.drop()
        clients.write_text(f"admin {public['admin']}\n")

        def is_revoked():
            try:
                robot.ping()
            except Refused as error:
                return error.code == "forbidden"

        eventually(is_revoked)
    with pytest.raises(Unreachable, match="refused this client's key"), client("other") as other:
        other.ping()
    with pytest.raises(Unreachable), Client(gateway.endpoint, timeout_s=0.3) as keyless:
        keyless.ping()
    assert gateway.stop() == 0


def test_a_gateway_beyond_loopback_needs_keys():
    assert "--insecure" in run("gateway", "--listen", "tcp://0.0.0.0:0", status=1).stderr


def test_the_number_of_shards_cannot_change(fleet):
    options = ["--nats", fleet.cluster.urls[0], "--fleet", "hall", "--http", "127.0.0.1:0"]
    assert "made with 2 shards" in run("worker", *options, "--shards", 3, status=1).stderr


def test_http_teaches_and_asks_every_shard(fleet):
    names = names_for(SHARDS, stem="posted")
    with http_adapter(fleet.gateway.endpoint) as url:
        assert curl(f"{url}/write", "".join(f'{name} a=1,y="{name}"\n' for name in names))[0] == 204
        for name in names:
            assert curl(f"{url}/v1/predict", {"model": name, "x": {"a": 1}})[1]["y"] == name
