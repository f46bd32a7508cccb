from copy import deepcopy

import pytest

from benchmarks.harness.streams import states
from streamcl import load
from streamcl.client import Refused
from tests.support.commands import call, run
from tests.support.estimators import accuracy, fitted


@pytest.fixture
def folder(tmp_path):
    base = fitted(*states(400, classes=(0, 1)), random_features=64, memory=200)
    base.save(tmp_path / "base")
    for name, label in (("left", 2), ("right", 3)):
        robot = deepcopy(base)
        robot.learn_many(*states(200, classes=(label,)))
        robot.save(tmp_path / name)
    return tmp_path


def test_saved_models_are_merged_and_a_refusal_names_the_file(folder, monkeypatch):
    monkeypatch.chdir(folder)
    arguments = "merge", "left", "right", "--output", "all", "--base"
    assert "'left' lacks the base's 3" in run(*arguments, "right", status=1).stderr
    assert "2 models into all, with 800 samples" in run(*arguments, "base").stdout
    assert accuracy(load("all"), *states(300, seed=1)) > 0.9
    assert "--force" in run(*arguments, "base", status=1).stderr
    onnx = call("merge", "left", "--base", "base", "--output", "all.onnx", status=1)
    assert "names the format ONNX" in onnx.stderr


def test_a_service_merges_its_models_and_keeps_the_result_through_a_kill(folder, service):
    for name in ("base", "left", "right"):
        with service.client(name) as client:
            client.import_model(folder / name)
    xs, ys = states(300, seed=1)
    with service.client("all") as client:
        with pytest.raises(Refused, match="no model 'lft' to merge"):
            client.merge(["lft"], base="base")
        with pytest.raises(Refused, match="model 'left' lacks"):
            client.merge(["left"], base="right")
        client.merge(["left", "right"], base="base")
        answers = client.predict_many(xs)
        assert ([answer.y for answer in answers] == ys).mean() > 0.9
        service.kill()
        service.start()
        assert client.predict_many(xs) == answers
        with pytest.raises(Refused, match="exists"):
            client.merge(["left"], base="base")
