import json
from shlex import quote

import onnx
import pytest

import streamcl
from benchmarks.harness.service import Service
from streamcl.storage.state_folder import model_path
from tests.support.commands import call, readings, run


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("operated")) as service:
        yield service


@pytest.fixture
def service(shared):
    """It has no models when a test begins."""
    yield shared
    for model in shared.ask({"op": "models"})["models"]:
        assert shared.ask({"op": "drop", "model": model["name"]})["ok"]


@pytest.fixture
def arm(service):
    with service.client("arm", kind="classifier") as client:
        client.learn_many(*readings(3000))
        client.flush()
        yield client


@pytest.fixture
def command(service):
    def command(*arguments, model="arm", status=0):
        return run(*arguments, "--connect", service.endpoint, "--model", model, status=status)

    return command


def test_status(arm, command):
    report = arm.status()
    shown = command("status").stdout
    assert "arm: classifier, 3,000 samples" in shown
    assert f"{report.retained_accuracy:.1%}" in shown
    assert json.loads(command("status", "--json").stdout)["probes"] == report.probes
    assert "arm" in command("status", model="default").stdout
    assert "did you mean 'arm'?" in command("status", model="arn", status=1).stderr


def test_status_of_an_empty_service_makes_no_model(service, command):
    assert "no models yet" in command("status", model="default").stdout
    assert service.ask({"op": "models"})["models"] == []
    service.ask({"op": "learn", "model": "arm", "x": {"a": 1}, "y": "low"})
    assert "no snapshots yet" in command("rollback").stdout


def test_bad_labels_are_undone_and_so_is_the_undoing(arm, command):
    xs, ys = readings(6000, seed=1)
    good = arm.predict(xs[0]).probabilities  # A boundary's snapshot is from just before it.
    closed = command("boundary", "[/yard]").stdout
    _by_count, snapshot = arm.snapshots()
    assert snapshot.name in closed
    assert "already on task" in command("boundary", "[/yard]").stdout
    arm.learn_many(xs, [1 - y for y in ys])
    bad = arm.predict(xs[0]).probabilities
    status, advised = command("status").stdout, f"streamcl rollback {quote(snapshot.name)} --model"
    assert "Forgetting: " in status
    assert advised in status
    assert "streamcl freeze --off --model arm --connect tcp://" in status

    listing = command("rollback").stdout
    assert all(text in listing for text in (snapshot.name, f"{snapshot.retained:.1%}", "[/yard]"))
    assert advised in listing
    undo = command("rollback", snapshot.name).stdout.split()[-1]
    assert arm.predict(xs[0]).probabilities == good != bad
    command("rollback", undo)
    assert arm.predict(xs[0]).probabilities == bad
    assert "nonesuch" in command("rollback", "nonesuch", status=1).stderr


def test_freeze_pauses_learning_until_it_is_lifted(arm, command, service):
    (x,), (y,) = readings(1)
    command("freeze")
    assert "frozen" in command("status").stdout
    assert service.ask({"op": "learn", "model": "arm", "x": x, "y": y})["error"]["code"] == "frozen"
    assert arm.predict(x).ready
    command("freeze", "--off")
    assert service.ask({"op": "learn", "model": "arm", "x": x, "y": y})["samples"] == 3001


def test_commands_use_their_keys(tmp_path, start_service):
    server, robot = tmp_path / "server", tmp_path / "robot"
    run("keygen", server)
    (tmp_path / "clients").write_text(f"teach {run('keygen', robot).stdout}")
    config = f'[security]\nkey = "{server}.key"\nclients = "{tmp_path}/clients"\n'
    keyed = ["--connect", start_service(config=config).endpoint]
    keyed += ["--key", f"{robot}.key", "--server-key", f"{server}.pub"]
    run("feed", "-", "--target", "y", *keyed, stdin="x,y\n1,a\n")
    assert "1 sample" in run("status", *keyed).stdout
    assert "admin" in run("freeze", *keyed, status=1).stderr


def test_status_names_a_broken_sensor(arm, command):
    arm.observe_many([x | {"b": 0.5} for x in readings(200)[0]])
    assert "'b' of source 'default' is stuck" in " ".join(command("status").stdout.split())


def test_a_model_is_exported_and_imported_under_another_name(arm, command, service, tmp_path):
    file = tmp_path / "arm.npz"
    assert "format PyTorch" in command("export", tmp_path / "m.PT", status=1).stderr
    assert not (tmp_path / "m.PT").exists()
    command("export", tmp_path / "m.ONNX")
    assert onnx.load(tmp_path / "m.ONNX", "protobuf").graph.output[0].name == "probabilities"
    with pytest.raises(streamcl.BadInput, match="format ONNX"):
        arm.export_model(tmp_path / "m.onnx")
    command("export", file)
    assert streamcl.load(file).report() == arm.status()
    assert "--force" in command("export", file, status=1).stderr
    assert "drop it first" in command("import", file, status=1).stderr
    assert "3,000 samples" in command("import", file, model="leg").stdout
    with service.client("leg") as leg:
        assert leg.status() == arm.status()


def test_a_model_is_dropped_only_when_that_is_confirmed(arm, service):
    drop = ["drop", "--connect", service.endpoint, "--model"]
    assert "add --force" in call(*drop, "arm", status=1).stderr
    assert "did you mean 'arm'?" in call(*drop, "arn", "--force", status=1).stderr
    assert arm.status().samples == 3000
    call(*drop, "arm", "--force")
    assert arm.models() == []


def test_status_says_why_a_model_is_not_learning(start_service):
    service, sample = start_service(), {"op": "learn", "x": {"a": 1}, "y": "low"}
    service.ask(sample)
    (log,) = model_path(service.state, "default").glob("journal-*")
    log.unlink()
    log.mkdir()
    assert service.ask(sample)["error"]["code"] == "storage_failed"
    shown = call("status", "--connect", service.endpoint).stdout
    assert "Not learning: the service cannot write its state" in shown
