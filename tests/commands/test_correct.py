"""`configure`, `retract`, and `feed` with a file of spans that is edited."""

import numpy as np
import pytest

from streamcl import Classifier, Detector, load
from tests.support.commands import call, readings, written

XS, YS = readings(200)


def test_configure_changes_a_model_a_copy_or_a_file(client, remote, shared_service, tmp_path):
    client.create("classifier")
    client.learn_many(XS, YS)
    client.export_model(path := tmp_path / "model.npz")
    assert "roll back to 'undo@200'" in call("configure", *remote, "--option", "memory=99").stdout
    call("configure", *remote, "--option", "hidden=16", "--as", "narrow")
    call("configure", "--load", path, "--option", "hidden=8,8")
    assert load(path).hidden == (8, 8)
    with shared_service.client("narrow") as copy:
        copy.export_model(path)
    assert (load(path).hidden, load(path).memory, load(path).report().samples) == ((16,), 99, 200)
    assert client.configure(hidden=[64, 64]) is None
    assert "cannot change" in call("configure", *remote, "--option", "window=8", status=1).stderr


def test_retract_goes_by_the_times_of_a_fed_file(client, remote, tmp_path):
    rows = (f"2024-03-01 {8 + at // 60:02}:{at % 60:02},{at % 7},c{at % 2}\n" for at in range(180))
    fed = written(tmp_path / "fed.csv", "time,a,y\n" + "".join(rows))
    call("feed", fed, "--target", "y", *remote)
    span = "--from", "2024-03-01T10:00+01:00", "--to", "2024-03-01T09:59Z"
    assert "60 of the samples" in call("retract", *remote, *span).stdout
    assert client.status().samples == 120
    assert "holds no such sample" in call("retract", *remote, *span, status=1).stderr
    assert "with its zone" in call("retract", *remote, "--to", "2024-03-01", status=1).stderr
    assert "say what" in call("retract", *remote, status=1).stderr


def test_retract_changes_a_saved_model(tmp_path):
    model, path = Classifier(), tmp_path / "model.npz"
    model.learn_many(XS, YS, source="arm")
    model.save(path)
    call("retract", "--load", path, "--source", "arm", "--from", 150)
    assert load(path).report().samples == 150
    Detector().save(path)
    assert "no labels" in call("retract", "--load", path, "--source", "arm", status=1).stderr


@pytest.mark.parametrize("flags", [(), ("--window", 4, "--hop", 1), ("--delay", 5)])
def test_feed_follows_edited_labels_and_spares_other_files(client, remote, tmp_path, flags):
    def feed(name, first_level, *labels):
        noise = np.random.default_rng(first_level).normal(0, 0.1, 400)
        rows = (f"{at},{first_level + at // 100 + noise[at]:.3f}\n" for at in range(400))
        spans = (f"{100 * at},{100 * at + 99},{y}\n" for at, y in enumerate(labels) if y)
        data = written(tmp_path / f"{name}.csv", "time,level\n" + "".join(rows))
        edited = written(tmp_path / f"{name}-spans.csv", "start,end,state\n" + "".join(spans))
        return call("feed", data, "--labels", edited, *remote, *flags)

    def counts():
        return {each.label: round(each.count, -1) for each in client.status().classes}

    feed("other", 10, "x", "y")
    feed("own", 0, "a", "c", None, None)
    grown = feed("own", 0, "a", "c", "c", None)
    assert ("was edited" in grown.stderr) == ("--window" in flags)
    assert counts() == {"x": 100, "y": 100, "a": 100, "c": 200}
    assert "was edited" in feed("own", 0, "a", "b", "c", None).stderr
    assert counts() == dict.fromkeys("xyabc", 100)
    assert client.predict_many([{"level": 1.0}] * 5, source="new")[-1].y == "b"
    done = feed("own", 0, None, "b", None, "d")
    assert counts() == dict.fromkeys("xybd", 100) | {"a": 0, "c": 0}
    assert f"which now has {client.status().samples}" in done.stdout
    assert "Taught 0" in feed("own", 0, None, "b", None, "d").stdout
