"""The walk-throughs of the pages on files, bags and MQTT, run as they are printed."""

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest

from benchmarks.harness.service import eventually
from streamcl.wire.requests import DEFAULT_ENDPOINT
from tests.support.bags import drive, write_bag
from tests.support.commands import call, readings
from tests.support.mqtt import Device, Mosquitto, bridging
from tests.support.programs import program

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def commands(page):
    return [shlex.split(line) for line in "".join(blocks(page, "sh")).splitlines()]


def outputs(page, service):
    remote = ["--connect", service.endpoint]
    return [
        call(*words, *remote * (words[0] in ("feed", "status"))).stdout
        for _, *words in commands(page)
    ]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_a_log_to_predictions(shared_service):
    log, spans = blocks("files.md", "text")
    header, *shown = (line.partition(";")[2] for line in log.splitlines())
    rows = [shown[at % 2 if at < 300 else 2] for at in range(600)]
    lines = [f"2024-03-01 08:{at // 60:02}:{at % 60:02};{row}\n" for at, row in enumerate(rows)]
    Path("pump.csv").write_text(f"Time;{header}\n{''.join(lines)}")
    Path("spans.csv").write_text(spans)
    compared, _, fed, status, windowed = outputs("files.md", shared_service)
    assert "river's forest" in compared
    assert "<h1>" in Path("pump.html").read_text()
    predicted = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    assert [row["prediction"] for row in predicted] == ["healthy"] * 300 + ["worn"] * 300
    assert "Taught 600 samples" in fed
    assert "worn" in status
    assert "worn" in windowed


def test_from_a_bag_to_a_model_that_a_live_node_goes_on_with(shared_service, tmp_path):
    xs, ys = readings(300)
    write_bag(tmp_path, "ros1", drive(xs, [("tile", "carpet")[y] for y in ys]))
    listed, evaluated, fed = outputs("bags.md", shared_service)
    assert "/joint_states.effort.left" in listed
    assert "carpet" in evaluated
    assert "Taught 300 samples" in fed

    def spin(node):
        heard = {each.args[1]: each.args[2] for each in node.create_subscription.call_args_list}
        heard["floor"](SimpleNamespace(data="carpet"))
        reading = SimpleNamespace(linear_acceleration=SimpleNamespace(x=1.0, y=-1.0, z=9.8))
        heard["imu"](reading)
        names["client"].flush()
        names["guesses"].publish.assert_called_once_with(SimpleNamespace(data="carpet"))
        shared_service.ask({"op": "freeze", "model": "floor"})
        for _ in range(20):
            heard["imu"](reading)
        assert (names["guesses"].publish.call_count, names["client"].unacknowledged) == (21, 20)
        shared_service.ask({"op": "freeze", "model": "floor", "frozen": False})
        assert names["client"].status().samples == 321
        assert node.create_subscription.call_args.args[3] is qos.qos_profile_sensor_data

    qos = Mock()
    messages, names = SimpleNamespace(Imu=SimpleNamespace, String=SimpleNamespace), {}
    ros = {"rclpy": Mock(spin=spin), "sensor_msgs.msg": messages, "std_msgs.msg": messages}
    ros["rclpy.qos"] = qos
    (code,) = blocks("bags.md", "python")
    code = code.replace(DEFAULT_ENDPOINT, shared_service.endpoint)
    with patch.dict(sys.modules, ros):
        exec(code.replace("timeout_s=1,", "timeout_s=60,"), names)
    qos.QoSProfile.assert_called_once_with(depth=1, durability=qos.DurabilityPolicy.TRANSIENT_LOCAL)
    assert names["node"].create_subscription.call_args_list[0].args[3] is names["latched"]
    status = shared_service.ask({"op": "status", "model": "floor"})
    assert (status["samples"], len(status["features"])) == (321, 3)


def test_from_a_topic_to_predictions(shared_service, tmp_path):
    with Mosquitto(tmp_path) as broker, Device(broker) as device:
        device.subscribe("streamcl/pump-7/prediction")
        bridge, *publishing = (
            [word.replace("1883", str(broker.port)) for word in words]
            for words in commands("mqtt.md")
        )
        with bridging(*bridge[2:], "--connect", shared_service.endpoint):
            for name, *arguments in publishing:
                subprocess.run([program(name), "-h", "127.0.0.1", *arguments], check=True)
            _, answer = device.hear()
            status = {"op": "status", "model": "pump-7"}
            eventually(lambda: shared_service.ask(status)["samples"] == 3)
    assert (answer["id"], answer["y"]) == ("a17", "straining")
