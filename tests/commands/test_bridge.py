import hashlib
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.harness.samples import fingerprint, samples, taught
from benchmarks.harness.service import eventually
from streamcl import Classifier
from streamcl.service.recovery import read_model
from streamcl.storage.state_folder import model_path
from tests.support.commands import assert_same_model, readings, run, written
from tests.support.mqtt import Device, Mosquitto, bridging, spools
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
        {**x, "y": y} | ({"producer": "arm", "seq": n + 1} if n >= 1000 else {})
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


def test_an_idle_bridge_stops_with_its_counts(broker, remote):
    with bridging("--broker", broker.url, "--topic", "arm", *remote) as bridge:
        time.sleep(1.5)  # Longer than a stopping bridge waits for a silent service.
        bridge.send_signal(signal.SIGINT)
        assert (bridge.wait(), bridge.stdout.read()[:18]) == (0, "Messages: 0 taught")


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


def publish(device, rows, *names):
    for row in rows:
        for name in names:
            sent = device.publish(f"in/{name}", {"a": row, "y": "ab"[row % 2]})
    sent.wait_for_publish()


def samples_of(service, name):
    return service.ask({"op": "status", "model": name}).get("samples")


def assert_taught_in_order(service, name, rows):
    eventually(lambda: samples_of(service, name) == len(rows))
    service.ask({"op": "checkpoint", "model": name})
    library = taught([{"a": row} for row in rows], ["ab"[row % 2] for row in rows])
    assert fingerprint(read_model(service.state, name)) == fingerprint(library)


def summary(bridge):
    bridge.terminate()
    return bridge.stdout.read().removeprefix("Messages: ").rstrip(".\n")


@pytest.fixture
def each_topic_a_model(broker, service):
    return (
        "--broker",
        broker.url,
        "--connect",
        service.endpoint,
        "--topic",
        "in/+",
        "--model",
        "{1}",
    )


def test_a_stop_amid_a_backlog_delivers_its_acknowledgements(device, service, each_topic_a_model):
    with bridging(*each_topic_a_model):
        pass
    publish(device, range(5000), "arm")
    for _ in range(4):
        least = min(samples_of(service, "arm") + 200, 5000)
        with bridging(*each_topic_a_model) as bridge:
            eventually(lambda least=least: samples_of(service, "arm") >= least)
            assert ", 0 repeated" in summary(bridge)


def test_a_frozen_model_stalls_no_other_and_later_learns_all_in_order(
    device, service, each_topic_a_model
):
    device.subscribe("streamcl/warm/prediction")
    with service.client("cold") as cold:
        with bridging(*each_topic_a_model):
            publish(device, range(10), "cold")
            eventually(lambda: samples_of(service, "cold") == 10)
            cold.freeze()
            publish(device, range(10, 60), "cold", "warm")
            eventually(lambda: samples_of(service, "warm") == 50)
        with bridging(*each_topic_a_model) as bridge:
            publish(device, range(60, 70), "cold")
            device.publish("in/warm", {"a": 1})
            device.hear()
            assert summary(bridge).endswith(" held")
        with bridging(*each_topic_a_model) as bridge:
            cold.freeze(False)
            publish(device, range(70, 300), "cold")
            eventually(lambda: samples_of(service, "cold") == 300)
            assert summary(bridge).startswith("290 taught, 0 answered")
    assert_taught_in_order(service, "cold", range(300))


def test_a_frozen_model_answers_and_what_is_held_is_discarded_only_by_choice(
    broker, device, remote, client
):
    client.create("classifier")
    client.freeze()
    with bridging("--broker", broker.url, "--topic", "in/+", "--reply", "said", *remote) as bridge:
        device.subscribe("said")
        publish(device, range(30), "arm")
        assert any("holding the messages" in line for line in bridge.stderr)
        device.publish("in/arm", {"a": 1})
        device.hear()
        assert summary(bridge) == "0 taught, 1 answered, 0 repeated, 0 refused, 30 held"
    run("freeze", "--discard", *remote)
    with bridging("--broker", broker.url, "--topic", "in/+", *remote) as bridge:
        eventually(lambda: not spools())
        assert summary(bridge) == "0 taught, 0 answered, 0 repeated, 0 refused, 30 discarded"


def test_a_model_that_cannot_be_stored_loses_nothing_and_stalls_no_other(
    device, service, each_topic_a_model, tmp_path
):
    def swap_log():
        """Between its log and a folder, which not even root can write to."""
        (log,) = model_path(service.state, "bad").glob("journal-*")
        for old, new in (log, tmp_path / "held"), (spare, log), (tmp_path / "held", spare):
            old.rename(new)

    (spare := tmp_path / "spare").mkdir()
    device.subscribe("streamcl/good/prediction")
    with bridging(*each_topic_a_model) as bridge:
        publish(device, range(5), "bad", "good")
        device.publish("in/good", {"a": 1})
        device.hear()  # So all before it is stored.
        swap_log()
        publish(device, range(5, 35), "bad")
        publish(device, range(5, 35), "good")
        eventually(lambda: samples_of(service, "good") == 35)
        swap_log()
        publish(device, range(35, 40), "bad")
        assert_taught_in_order(service, "bad", range(40))
        assert summary(bridge) == "75 taught, 1 answered, 0 repeated, 0 refused"


@pytest.mark.skipif(sys.platform != "linux", reason="It sets another process's limits.")
def test_what_the_spool_cannot_store_stays_with_the_broker(device, service, each_topic_a_model):
    with service.client("cold") as cold:
        cold.create("classifier")
        cold.freeze()
        for rows in range(50), range(50, 100):
            with bridging(*each_topic_a_model) as bridge:
                limits = resource.prlimit(bridge.pid, resource.RLIMIT_FSIZE)
                resource.prlimit(bridge.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
                publish(device, rows, "cold")
                assert any("every model waits" in line for line in bridge.stderr)
                if rows.start:  # The first run is killed, and the second gets room again.
                    resource.prlimit(bridge.pid, resource.RLIMIT_FSIZE, limits)
                    cold.freeze(False)
                    assert_taught_in_order(service, "cold", range(100))


def test_a_dropped_model_is_made_again_with_the_same_options_or_is_not_taught(
    broker, device, shared_service, remote, client
):
    arguments = ["--broker", broker.url, "--topic", "in/+", "--option", "memory=0", *remote]
    with bridging(*arguments) as bridge:
        publish(device, range(3), "arm")
        eventually(lambda: client.status().samples == 3)
        client.drop()
        publish(device, range(30), "arm")
        eventually(lambda: client.status().samples == 30)
        assert shared_service.ask({"op": "status", "model": remote[3]})["options"]["memory"] == 0
        client.drop()
        client.create("classifier")
        publish(device, range(30), "arm")
        assert "has memory" in bridge.stderr.read()
    client.drop()
    with bridging(*arguments):
        eventually(lambda: client.status().samples == 30)


def test_a_device_that_reboots_and_idles_is_learned_and_its_resends_are_not(
    broker, device, remote, client
):
    def send(*numbers):
        for seq in numbers:
            device.publish("arm", {"rpm": 0, "y": "idle", "producer": "p", "seq": seq})

    arguments = ["--broker", broker.url, "--topic", "arm", "--reply", "said", *remote]
    device.subscribe("said")
    for _ in range(2):
        with bridging(*arguments) as bridge:
            send(1, 1, *range(2, 21), 18, 19, 20, *range(1, 21), 20)
            device.publish("arm", {"rpm": 0})
            device.hear()
            assert summary(bridge) == "40 taught, 1 answered, 5 repeated, 0 refused"
    assert client.status().samples == 80


def test_the_session_of_release_0_1_is_resumed_and_outlives_changes_of_topics(
    broker, device, remote, client
):
    named = ascii((socket.gethostname(), ["in/a"], remote[3], remote[1]))
    client_id = f"streamcl{hashlib.blake2b(named.encode(), digest_size=7).hexdigest()}"
    released = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=False)
    released.on_subscribe = lambda *_: released.disconnect()
    released.connect("127.0.0.1", broker.port)
    released.subscribe("in/a", 1)
    released.loop_forever()
    for run_number, topics in enumerate([["in/a"], ["in/b", "in/a"], ["in/+"], ["in/a"]], 1):
        publish(device, range(50), "a")
        with bridging("--broker", broker.url, *(f"--topic={t}" for t in topics), *remote) as bridge:
            eventually(lambda count=50 * run_number: client.status().samples == count)
            assert summary(bridge) == "50 taught, 0 answered, 0 repeated, 0 refused"


def test_a_bridge_for_other_topics_leaves_a_stopped_ones_session_alone(
    broker, device, remote, client
):
    arguments = ["--broker", broker.url, "--topic", "labels", *remote]
    with bridging(*arguments, "--topic", "in/a"):
        pass
    publish(device, range(5), "a")
    with bridging(*arguments, "--topic", "in/b"), bridging(*arguments, "--topic", "in/a"):
        eventually(lambda: client.status().samples == 5)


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


def test_stops_amid_bare_values_neither_lose_a_reading_nor_split_one(
    device, service, each_topic_a_model
):
    arguments = [*each_topic_a_model[:4], "--topic", "in/+/+", "--model", "{1}", "--join", 60]
    with bridging(*arguments):
        pass
    for row in range(1001):  # Each reading ends at the next one's first value.
        for field, value in {"a": row, "y": "ab"[row % 2]}.items():
            for name in ("left", "right"):
                sent = device.publish(f"in/{name}/{field}", str(value))
    sent.wait_for_publish()
    for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        least = min(samples_of(service, "left") + 20, 1000)
        with bridging(*arguments) as bridge:
            eventually(lambda least=least: samples_of(service, "left") >= least)
            bridge.send_signal(stop)
            bridge.wait()
    with bridging(*arguments):
        for name in ("left", "right"):
            assert_taught_in_order(service, name, range(1000))
    with bridging(*arguments, "--join", 0.5):
        assert_taught_in_order(service, "left", range(1001))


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


def test_two_bridges_with_one_client_id_name_the_cause(broker, remote, tmp_path):
    arguments = ["--broker", broker.url, "--topic", "arm", *remote]
    with bridging(*arguments) as first:
        assert "running here already" in run("bridge", *arguments, status=1).stderr
        with bridging(*arguments, "--spool", tmp_path / "as on another host"):
            assert any("its own --client-id" in line for line in first.stderr)


@pytest.mark.parametrize(
    "given", [["--broker", "mqtt://arm:s3cret@{}"], ["--username", "arm", "--broker", "{}"]]
)
def test_credentials_in_clear_text_stay_on_loopback(broker, remote, given):
    """127.1 reaches the test's broker, but is not known for a loopback address."""
    arguments = [word.format(f"127.1:{broker.port}") for word in given]
    arguments += ["--topic", "arm", *remote]
    assert "clear text" in run("bridge", *arguments, status=1).stderr
    with bridging(*arguments, "--insecure") as bridge:
        assert "no TLS" in bridge.stderr.readline()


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
    assert answers[59]["measured"]["y"] > 15 > 5 > answers[59]["expected"]["y"]
    assert [answer["ready"] for answer in answers] == [False] * 40 + [True] * 20
    assert (answers[44]["alarm"], answers[59]["alarm"], answers[59]["causes"]) == (
        False,
        True,
        ["y"],
    )


def test_lines_and_arrays_are_read_record_by_record(broker, device, shared_service):
    device.subscribe("streamcl/+/prediction")
    array = [{"a": seq, "y": "k", "producer": "p", "seq": seq} for seq in (1, 2, 3)]
    arguments = ["--broker", broker.url, "--connect", shared_service.endpoint, "--topic", "in"]
    with bridging(*arguments) as bridge:
        for payload in (array, [*array, 4], 'fan,unit=7 rpm=1,y="ok"\nfan,unit=7 rpm=2 1700000000'):
            device.publish("in", payload)
        topic, answer = device.hear()
        bridge.terminate()
        out, _ = bridge.communicate()
    assert topic == "streamcl/fan/prediction"
    assert (answer["y"], answer["source"], answer["time"]) == ("ok", "7", 1.7e9)
    assert out == "Messages: 4 taught, 1 answered, 3 repeated, 1 refused.\n"
