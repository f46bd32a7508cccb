import subprocess

import pytest

from benchmarks.harness.service import eventually
from streamcl import Classifier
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

    def samples():
        return service.ask({"op": "status"})["samples"]

    def publish_and_get_under_way():
        before = samples()
        for _ in range(1000):
            device.publish("arm", next(payloads))
        eventually(lambda: samples() > before, timeout_s=60)

    with bridging(*arguments):
        publish_and_get_under_way()
    assert samples() < 1000
    with bridging(*arguments) as bridge:
        publish_and_get_under_way()
        service.kill()
        service.start()
        publish_and_get_under_way()
        broker.stop()
        broker.start()
        publish_and_get_under_way()
        eventually(lambda: samples() >= 4000, timeout_s=100)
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
    assert "pass --kind" in run("bridge", *arguments, status=1).stderr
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
