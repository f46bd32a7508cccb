import subprocess
import sys
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import streamcl
from benchmarks.harness.samples import WINDOWED, fingerprint, samples, signals, taught
from streamcl import BadInput, Client
from streamcl.client import Refused
from streamcl.service.recovery import read_model
from streamcl.wire.requests import MESSAGE_BYTES_MAX

XS, YS = samples(600)


@pytest.fixture
def client(shared, request):
    with shared.client(request.node.name) as client:
        yield client


def test_it_imports_nothing_heavy():
    code = "import sys; from streamcl import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "torch", "river", "prometheus_client", "typer"} & set(loaded)


def test_it_answers_as_the_library_does(client):
    assert not client.predict(XS[0]).ready
    for x, y in zip(XS, YS, strict=True):
        client.learn(x, y)
    model = taught(XS, YS)
    assert client.predict(XS[0]) == model.predict(XS[0])
    assert client.predict(XS[0], detail=True) == model.predict(XS[0], detail=True)
    assert client.predict_many(XS[:99], detail=True) == model.predict_many(XS[:99], detail=True)
    assert client.status() == model.report()


def test_regression_keeps_the_form_of_its_targets(shared):
    targets = pd.DataFrame({"left": np.arange(600) / 7, "right": [1.5, None] * 300})
    with shared.client("arm", kind="regressor") as client:
        client.learn_many(pd.DataFrame(XS), targets)
        expected = taught(XS, targets.to_dict("records"), kind="regressor").predict(
            XS[0], detail=True
        )
        assert client.predict(XS[0], detail=True) == expected


def test_arrays_frames_and_their_scalars_are_accepted(shared):
    values = np.arange(24, dtype=np.float32).reshape(4, 6).T
    frame = pd.DataFrame({"n": pd.array([1, None], "Int64"), "gear": pd.Categorical(["low", None])})
    with shared.client("forms", kind="classifier") as client:
        client.learn_many(values, np.arange(6))
        client.learn_many(iter(values[:2]), pd.Series([0, 1]))
        client.learn_many(frame, (1, 2))
        client.learn(frame.iloc[0], np.int64(3))
        client.learn(MappingProxyType({np.str_("n"): Fraction(1, 2), "on": np.True_}), 3.0)
        client.learn({"n": 10**30}, 4)
    rows = [{"n": 1, "gear": "low"}, {"n": None, "gear": None}]
    xs = [*values, *values[:2], *rows, rows[0], {"n": 0.5, "on": True}, {"n": 1e30}]
    expected = taught(xs, [*range(6), 0, 1, 1, 2, 3, 3, 4])
    assert fingerprint(read_model(shared.state, "forms")) == fingerprint(expected)


def test_images_teach_a_convolutional_network_through_a_boundary(shared):
    images = np.random.default_rng(0).integers(256, size=(60, 1, 12, 12), dtype=np.uint8)
    options = {"network": "conv", "input_shape": [1, 12, 12], "snapshots": ["vcl", "film"]}
    model = taught(options=options)
    with shared.client("camera") as client:
        client.create("classifier", options)
        for learner in (client, model):
            learner.learn_many(images[:30], YS[:30])
            learner.boundary("night")
            learner.learn_many(images[30:], YS[30:60])
        expected = model.predict(images[0], "default").probabilities
        assert client.predict(images[0], task="default").probabilities == pytest.approx(expected)


@pytest.mark.parametrize("window", [1, 256])
def test_it_observes_and_labels_spans_as_the_library_does(shared, window):
    (xs, ys), model, imu = signals(500), taught(options=WINDOWED), {"source": "imu7"}
    with shared.client(f"raw {window}", window=window) as client:
        client.create(options=WINDOWED)
        rows = np.array([[*x.values()] for x in xs])
        times = np.arange(200.0)
        assert client.observe_many(rows[:200], times=times, **imu) == model.observe_many(
            rows[:200], times, **imu
        )
        for start in (0, 100):
            span = (start, start + 99, ys[start])
            assert client.label_span(*span, **imu) == model.label_span("imu7", *span) > 0
        for row in range(200, 500):
            how = {"time": row, "detail": True, **imu}
            assert client.observe(rows[row], **how) == model.observe(rows[row], **how)
        with pytest.raises(Refused, match="infinite"):
            client.observe([np.inf])
        assert client.status() == model.report()
    assert fingerprint(read_model(shared.state, f"raw {window}")) == fingerprint(model)


def test_a_model_larger_than_a_message_goes_in_and_comes_out_the_same(client, tmp_path):
    model = streamcl.Classifier(hidden=[1500, 1500], memory=10)
    model.learn_many(XS[:10], YS[:10])
    model.save(tmp_path / "in.npz")
    assert (tmp_path / "in.npz").stat().st_size > MESSAGE_BYTES_MAX
    with pytest.raises(Refused, match="no model"):
        client.export_model(tmp_path / "in.npz")
    client.import_model(tmp_path / "in.npz")
    client.export_model(tmp_path / "out.npz")
    streamcl.load(tmp_path / "out.npz").save(tmp_path / "out.npz")
    assert (tmp_path / "out.npz").read_bytes() == (tmp_path / "in.npz").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npz", "out.npz"]
    with pytest.raises(FileNotFoundError, match=r"nowhere/out\.npz"):
        client.export_model(tmp_path / "nowhere/out.npz")


def test_a_refusal_raises_once_and_costs_no_other_sample(client):
    refusals = []
    for call in (
        lambda: client.learn({"a": float("inf")}, "x"),
        lambda: client.learn(XS[0], YS[0]),
        client.flush,
    ):
        try:
            call()
        except Refused as error:
            refusals.append((error.code, error.retry))
    assert refusals == [("bad_sample", False)]
    assert client.status().samples == 1


@pytest.mark.parametrize("x", [{"a": object()}, {"a": "\ud800"}, {"a": 10**400}, np.zeros(2**22)])
def test_what_cannot_be_sent_raises_at_once_and_uses_no_number(client, x):
    with pytest.raises(BadInput):
        client.learn(x, "a")
    client.learn(XS[0], YS[0])
    assert client.status().samples == 1


def test_every_other_request_has_a_method(shared, client):
    client.create("classifier", {"memory": 0})
    client.predict_many(XS[:2], ids=np.arange(2))
    client.predict(XS[2], id="c")
    client.label_many([0, 1], YS[:2])
    snapshot = client.boundary("yard")
    client.label("c", YS[2])
    undo = client.rollback(snapshot)
    assert [(each.name, each.samples) for each in client.snapshots()] == [(snapshot, 2), (undo, 3)]
    client.freeze()
    client.checkpoint()
    (frozen,) = [model for model in client.models() if model.frozen]
    with shared.client("copy") as copy:
        copy.create(copy_of=frozen.name)
        assert copy.status().samples == 2
    client.drop()
    assert frozen.name not in [model.name for model in client.models()]
    assert client.ping()[0].isdigit()


def test_a_script_that_never_closes_loses_nothing(shared):
    code = "c = Client(sys.argv[1], 'script', timeout_s=60); [c.learn([n], 'a') for n in range(99)]"
    code = f"import sys; from streamcl import Client; {code}"
    subprocess.run([sys.executable, "-c", code, shared.endpoint], check=True)
    assert shared.ask({"op": "status", "model": "script"})["samples"] == 99


def test_a_named_producer_carries_on_where_it_stopped(shared):
    for row in range(2):
        with shared.client("named", producer="robot-7") as client:
            client.learn(XS[row], YS[row])
    assert shared.ask({"op": "status", "model": "named", "producer": "robot-7"})["expected"] == 3
    with pytest.raises(BadInput, match="closed"):
        client.ping()


@pytest.mark.parametrize(
    "options", [{"endpoint": "5555"}, {"timeout_s": None}, {"window": 0}, {"key": "alone.key"}]
)
def test_faulty_settings_are_refused(options):
    with pytest.raises(BadInput):
        Client(**options)
