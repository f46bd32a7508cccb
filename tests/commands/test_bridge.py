import shutil
import subprocess
import threading
from contextlib import closing

import pytest
from streamcl_adapters.mqtt import bridge as bridge_module
from streamcl_adapters.mqtt.bridge import Bridge
from streamcl_adapters.mqtt.broker import Access, Broker
from streamcl_adapters.mqtt.joiner import Joiner
from streamcl_adapters.mqtt.payloads import Payloads
from streamcl_adapters.mqtt.routes import Routes
from streamcl_adapters.mqtt.storage_faults import StorageFaults
from streamcl_adapters.provisioning import ModelSpec

from benchmarks.harness.samples import fingerprint, samples, taught
from benchmarks.harness.service import eventually
from streamcl import BadInput, Classifier
from streamcl.commands.remote import Remote
from streamcl.service.recovery import read_model
from streamcl.storage.state_folder import model_path
from tests.support.commands import assert_same_model, readings, run, written
from tests.support.mqtt import Device, Mosquitto, bridging
from tests.support.programs import program


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def device(broker):
    with Device(broker) as device:
        yield device


def test_restarts_of_each_part_lose_nothing_and_repeat_nothing(broker, device, service, tmp_path):
    xs, ys = readings(4000)
    payloads = iter(
        {**x, "y": y, "producer": "arm", "seq": n + 1}
        for n, (x, y) in enumerate(zip(xs, ys, strict=True))
    )
    arguments = ["--broker", broker.url, "--connect", service.endpoint]
    arguments += ["--topic", "arm", "--kind", "classifier"]

    def learned():
        return service.ask({"op": "status"})["samples"]

    def publish_and_get_under_way():
        before = learned()
        for _ in range(1000):
            device.publish("arm", next(payloads))
        eventually(lambda: learned() > before, timeout_s=60)

    with bridging(*arguments):
        publish_and_get_under_way()
    assert learned() < 1000
    with bridging(*arguments) as bridge:
        publish_and_get_under_way()
        service.kill()
        service.start()
        publish_and_get_under_way()
        broker.stop()
        broker.start()
        publish_and_get_under_way()
        eventually(lambda: learned() >= 4000, timeout_s=100)
        bridge.terminate()
        assert bridge.wait() == 0
    library = Classifier()
    library.learn_many(xs, ys)
    library.save(tmp_path / "library.npz")
    with service.client() as client:
        client.export_model(tmp_path / "bridged.npz")
    assert_same_model(tmp_path / "library.npz", tmp_path / "bridged.npz")


def test_a_message_stays_with_the_broker_until_the_service_has_it(
    broker, device, remote, client, tmp_path
):
    arguments = ["--broker", broker.url, "--topic", "arm", "--client-id", "kept", *remote]
    with bridging(*arguments, "--connect", f"ipc://{tmp_path}/none", "--timeout", 0.1) as bridge:
        device.publish("arm", {"a": 1, "y": 7})
        assert any("no answer" in line for line in bridge.stderr)
        bridge.terminate()
        assert "the broker keeps the rest" in bridge.stderr.read()
    client.create("regressor")
    assert "is a regressor" in run("bridge", *arguments, "--kind", "classifier", status=1).stderr
    with bridging(*arguments, "--kind", "regressor"):
        eventually(lambda: client.status().samples == 1)


def test_topics_name_models_and_predictions_come_back(broker, device, shared_service):
    arguments = ["--broker", broker.url, "--connect", shared_service.endpoint, "--target", "fault"]
    arguments += ["--topic", "cell/+/#", "--model", "cell-{1}", "--reply", "cell/{1}/said"]
    device.publish("cell/4/old", {"rpm": 1, "fault": "retained"}, retain=True).wait_for_publish()
    device.subscribe("cell/+/said")
    with bridging(*arguments) as bridge:
        for payload in (
            {"rpm": 10, "fault": "worn", "producer": "p", "seq": 5},
            {"rpm": 10, "fault": "worn", "producer": "p", "seq": 5},
            "{broken",
            {"id": "never", "fault": "worn"},
            {"rpm": 11, "id": "a17"},
            {"id": "a17", "fault": "late", "producer": "p", "seq": 7},
            {"rpm": 12, "time": 3},
            {"from": 2, "to": 4, "fault": "span"},
            {"rpm": 13},
        ):
            device.publish("cell/4/in", payload)
        (topic, first), (_, second), (_, third) = (device.hear() for _ in range(3))
        bridge.terminate()
        out, err = bridge.communicate()
    assert (topic, first["id"], first["y"], second["time"]) == ("cell/4/said", "a17", "worn", 3)
    assert (third["samples"], third["classes"]) == (3, ["worn", "late", "span"])
    assert out == "Messages: 3 taught, 3 answered, 1 repeated, 2 refused.\n"
    assert "skipped a message on 'cell/4/in': it is not JSON" in err


def test_five_devices_that_misbehave_cost_the_other_fifteen_nothing(broker, device, start_service):
    service = start_service(config="[memory]\nidle_after_s = 0.5")
    with service.client("m-aside") as aside:
        aside.learn({"a": 1}, "lost")
        eventually(lambda: aside.models()[0].idle)
    service.stop()
    service.config.write_text("")  # On a busy machine the others would idle between two rows.
    service.start()
    shutil.rmtree(model_path(service.state, "m-aside"))
    streams = {f"good{n}": samples(40, seed=n) for n in range(15)} | {"reboots": samples(40)}
    garbage = [b"\xff\xfe", b"[" * 99_999, b'{"a": "\\ud800"}', b'{"a": 1, "id": {}}', b'{"y": 1}']
    garbage += [b'{"a": 1e999, "y": "k"}', b'{"a": 1, "time": "x"}', b'{"a": 1, "task": ""}']

    def publish(row):
        for name, (xs, ys) in streams.items():
            seq = row % 15 + 1 if name == "reboots" else row + 1
            payload = xs[row] | {"y": ys[row], "producer": "p", "seq": seq}
            for _ in range(1 + (row % 7 == 0)):
                device.publish(f"in/{name}", payload)
        device.publish("in/whole", {"a": row, "y": 0})
        device.publish("in/aside", {"a": row, "y": "k"})
        device.publish("in/garbage", garbage[row % len(garbage)])
        device.publish(f"in/{'long' * 40}", {"a": row, "y": "k"})

    def learned(name):
        return service.ask({"op": "status", "model": f"m-{name}"})["samples"]

    arguments = ["--broker", broker.url, "--connect", service.endpoint]
    arguments += ["--topic", "in/+", "--model", "m-{1}"]
    with bridging(*arguments):
        for row in range(20):
            publish(row)
        eventually(lambda: learned("reboots") > 12, timeout_s=60)
    with bridging(*arguments) as bridge:
        for row in range(20, 40):
            publish(row)
        for row in range(3):
            device.publish("in/shelly", {"id": 0, "a": row, "time": row})
        device.publish("in/shelly", {"id": 0, "y": "newest"})
        device.publish("in/shelly", {"from": 0, "to": 1, "y": "span"})
        eventually(lambda: learned("shelly") == 3, timeout_s=60)
        bridge.terminate()
        err = bridge.communicate()[1]
    assert (bridge.returncode, learned("whole"), learned("garbage")) == (0, 0, 0)
    assert "pass --kind" in err
    assert "is missing" in err
    with service.client("m-shelly") as shelly:
        assert shelly.predict({"a": 2}).y == "newest"
    for name, (xs, ys) in streams.items():
        assert fingerprint(read_model(service.state, f"m-{name}")) == fingerprint(taught(xs, ys))


def test_a_model_that_cannot_be_stored_is_waited_for_only_while_no_other_can_be(
    broker, device, service, tmp_path
):
    def publish(rows, *names):
        for row in rows:
            for name in names:
                device.publish(f"in/{name}", {"a": row, "y": "k"})

    def learned(name):
        return service.ask({"op": "status", "model": name})["samples"]

    def swap_log(name):
        """Between its log and a folder, which not even root can write to."""
        (log,) = model_path(service.state, name).glob("journal-*")
        if not (spare := tmp_path / name).exists():
            spare.mkdir()
        for old, new in (log, tmp_path / "held"), (spare, log), (tmp_path / "held", spare):
            old.rename(new)

    arguments = ["--broker", broker.url, "--connect", service.endpoint, "--timeout", 3]
    arguments += ["--topic", "in/+", "--model", "{1}"]
    with bridging(*arguments) as bridge, service.client() as client:
        publish(range(5), "bad", "good")
        device.subscribe("streamcl/good/prediction")
        device.publish("in/good", {"a": 1})
        device.hear()  # So all before it is stored.
        swap_log("bad")
        swap_log("good")
        publish(range(30), "bad")  # The broker holds back all that follows these.
        publish(range(30), "good")
        assert any("cannot write its state" in line for line in bridge.stderr)
        swap_log("good")
        assert "though it stores others" in next(x for x in bridge.stderr if "trying on" not in x)
        eventually(lambda: learned("good") == 35)
        swap_log("bad")
        eventually(lambda: not any(each.problem for each in client.models()))
        publish(range(5), "bad")
        eventually(lambda: learned("bad") == 10)
        bridge.terminate()
        assert bridge.stdout.read() == "Messages: 45 taught, 1 answered, 0 repeated, 30 refused.\n"


def test_a_model_that_came_back_with_other_options_is_noticed(
    broker, device, shared_service, client, request, monkeypatch
):
    monkeypatch.setattr(bridge_module, "RECHECK_S", 0)
    remote = Remote(connect=shared_service.endpoint, model=request.node.name)
    routes = Routes(topics=["arm"], model=remote.model, source=None, reply="said")
    parts = routes, Payloads(), Joiner(["y"], 1, False), ModelSpec(None, {"memory": 0})
    subscribed = threading.Event()
    with (
        closing(Broker(Access(url=broker.url, client_id="b"), ["arm"], subscribed.set)) as source,
        closing(remote.session()) as session,
    ):
        assert subscribed.wait(60)
        bridge = Bridge(source, session, *parts, StorageFaults(remote.session, 10))
        device.publish("arm", {"a": 1, "y": "k"})
        bridge.run(lambda: bridge.counts["taught"] == 1)
        client.drop()
        client.create("classifier")
        device.publish("arm", {"a": 2, "y": "k"})
        with pytest.raises(BadInput, match="has memory"):
            bridge.run(lambda: bridge.counts["taught"] == 2)


def test_bare_values_are_joined_into_readings(broker, device, remote, client):
    device.publish("plant/p7/gear", "low", retain=True).wait_for_publish()
    device.subscribe("said")
    arguments = ["--broker", broker.url, "--topic", "plant/+/+", "--source", "{1}", *remote]
    with bridging(*arguments, "--target", "state", "--reply", "said"):
        for row in range(50):
            for name, value in {"rpm": row % 2, "fan": "ON", "state": "ab"[row % 2]}.items():
                device.publish(f"plant/p7/{name}", str(value))
        device.publish("plant/p7/rpm", "1")
        answer = device.hear()[1]
    assert (answer["source"], answer["y"], client.status().samples) == ("p7", "b", 50)
    assert answer["suspect"] == []


def test_what_would_go_wrong_in_silence_is_warned_of(tmp_path, remote):
    with (
        Mosquitto(tmp_path, "allow_anonymous true\nmax_qos 0") as broker,
        Device(broker) as device,
        bridging("--broker", broker.url, "--topic", "imu", *remote) as bridge,
    ):
        device.publish("imu", {"x": 0.1, "y": 0.2, "z": 9.8}, qos=0)
        device.publish("imu", {"from": 1, "to": 2, "y": 0.5}, qos=0)
        for warning in ("only QoS 0", "with --target, or pass --no-target", "--timezone"):
            assert any(warning in line for line in bridge.stderr)


def test_bridges_that_share_a_subscription_both_run(broker, device, remote, client):
    arguments = ["--broker", broker.url, "--topic", "$share/all/arm", *remote]
    with bridging(*arguments) as first, bridging(*arguments) as second:
        for seq in range(1, 101):
            device.publish("arm", {"a": seq, "y": "k", "producer": "p", "seq": seq})
        eventually(lambda: client.status().samples == 100)
        for bridge in (first, second):
            bridge.terminate()
            out, err = bridge.communicate()
            assert out.startswith("Messages: 50 taught")
            assert "lost" not in err


def test_two_bridges_with_one_client_id_name_the_cause(broker, remote):
    arguments = ["--broker", broker.url, "--topic", "arm", *remote]
    with bridging(*arguments) as first, bridging(*arguments):
        assert any("its own --client-id" in line for line in first.stderr)


def test_credentials_and_tls(tmp_path, remote):
    cert, key, users = (tmp_path / name for name in ("cert.pem", "key.pem", "users"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "arm", "s3cret"], check=True)
    settings = f"password_file {users}\nrequire_certificate true\n"
    settings += f"cafile {cert}\ncertfile {cert}\nkeyfile {key}"
    with Mosquitto(tmp_path, settings) as broker:
        arguments = ["--broker", broker.url.replace("mqtt:", "mqtts:"), "--topic", "arm", *remote]
        arguments += ["--username", "arm", "--cert", cert, "--cert-key", key]
        assert "check --ca" in run("bridge", *arguments, status=1).stderr
        wrong = ["--password-file", written(tmp_path / "wrong", "guess\n")]
        assert (
            "refused the bridge" in run("bridge", *arguments, "--ca", cert, *wrong, status=1).stderr
        )
        with bridging(*arguments, "--ca", cert, STREAMCL_MQTT_PASSWORD="s3cret") as bridge:
            assert "connected to the broker" in bridge.stderr.readline()


def test_a_detector_takes_every_field_and_its_alarms_come_back(broker, device, remote):
    arguments = ["--broker", broker.url, "--topic", "shaker", "--reply", "shaker/said", *remote]
    device.subscribe("shaker/said")
    with bridging(*arguments, "--kind", "detector", "--option", "normal=40"):
        for row, x in enumerate(readings(60)[0]):
            device.publish("shaker", {"x": x["a"], "y": x["b"] + 20 * (row >= 45)})
        answers = [device.hear()[1] for _ in range(60)]
    assert [answer["ready"] for answer in answers] == [False] * 40 + [True] * 20
    assert (answers[44]["alarm"], answers[59]["alarm"], answers[59]["causes"]) == (
        False,
        True,
        ["y"],
    )
