"""An ONNX file answers in onnxruntime as the model does with no short-term correction."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from streamcl import BadInput, Classifier, Detector, Regressor
from streamcl.learner.kernel import blend
from tests.test_docs import PAGES, examples


def stream(count, seed=0):
    """Samples with gaps, categories, a constant and a huge offset, and a number for each."""
    random, xs, ys = np.random.default_rng(seed), [], []
    for a, b, gear in zip(
        *random.normal(size=(2, count)), random.integers(0, 3, count), strict=True
    ):
        x = {"a": 1e9 + a, "b": b, "still": 4.0, "gear": ["low", "mid", "high"][gear]}
        xs.append({name: value for name, value in x.items() if random.random() > 0.1})
        ys.append(np.sin(2 * a) + b * (gear - 1))
    return xs, np.array(ys)


ASKED = [*stream(300, seed=1)[0], {"a": -1e300, "b": 50.0}, {"b": 1.0, "gear": "reverse"}]


def run(model, path, xs=ASKED, **how):
    model.to_onnx(path, **how)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}

    def cell(x, name):
        known = metadata["categories"].get(name, [])
        value = x.get(name, np.nan)
        return (known.index(value) if value in known else -1) if isinstance(value, str) else value

    x = np.array([[cell(x, name) for name in metadata["features"]] for x in xs], float)
    return session.run(None, {"x": x})[0], metadata


@pytest.mark.parametrize(
    "options",
    [{}, {"memory": 0}, {"random_features": 0}, {"hidden": [], "knots": 0, "random_features": 40}],
    ids=str,
)
def test_classes_and_targets_are_the_librarys(options, tmp_path):
    (xs, ys), path = stream(1500), tmp_path / "m.onnx"
    classifier, regressor = (form(correction=False, **options) for form in (Classifier, Regressor))
    classifier.learn_many(xs, np.array(["down", "level", "up"])[np.digitize(ys, [-0.5, 1.8])])
    regressor.learn_many(xs, [{"torque": 1e3 * y, "heat": -y} for y in ys])

    probabilities, metadata = run(classifier, path)
    assert sorted(metadata["features"]) == ["a", "b", "gear", "still"]
    assert metadata["classes"] == [*classifier.predict_proba_one(xs[0])]
    np.testing.assert_allclose(probabilities, classifier.predict_proba_many(ASKED), atol=1e-3)
    values, metadata = run(regressor, path)
    assert metadata["targets"] == ["heat", "torque"]
    np.testing.assert_allclose(
        values / [1, 1e3], regressor.predict_many(ASKED) / [1, 1e3], atol=1e-4
    )
    assert np.isnan(run(regressor, path, [{}])[0]).all()


@pytest.mark.parametrize("method", ["film", "prn"])
def test_each_task_has_its_own_file(method, tmp_path):
    (xs, ys), model = stream(800), Regressor(correction=False, snapshots=[method], hidden=[16])
    for task, sign in (("push", 1), ("pull", -1)):
        model.boundary(task)
        model.learn_many(xs, sign * ys)
    for task in ("push", "pull"):
        values = run(model, tmp_path / "m.onnx", task=task)[0][:, 0]
        np.testing.assert_allclose(values, model.predict_many(ASKED, task), atol=1e-4)


def test_an_old_model_discounts_its_linear_model_there_too(tmp_path):
    (xs, ys), model = stream(600), Regressor(correction=False, scale=False, knots=0)
    model.learn_many([{"b": x.get("b", 0.0)} for x in xs], ys)
    model._model.learner._arrays.linear.samples[:] = 20 * blend.DISCOUNT_AFTER
    asked = [{"b": b} for b in np.linspace(-9, 9, 50)]
    values = run(model, tmp_path / "m.onnx", asked)[0][:, 0]
    np.testing.assert_allclose(values, model.predict_many(asked), atol=1e-4)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (Classifier, "no label yet"),
        (lambda: Classifier(window=8), "earlier readings"),
        (lambda: Regressor(forecast="a"), "earlier readings|learns from labels"),
        (lambda: Classifier(suspect_as_missing=True), "each sensor's past"),
        (lambda: Classifier(network="conv", input_shape=(8, 8)), "dense network"),
        (Detector, "learns from labels"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(make, reason, tmp_path):
    with pytest.raises(BadInput, match=reason):
        make().to_onnx(tmp_path / "m.onnx")
    assert not any(tmp_path.iterdir())


def test_the_manuals_loop_is_renewed_from_a_running_service(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = examples(PAGES["docs/onnx.md"])
    names = {}
    exec(example.replace("tcp://127.0.0.1:5555", service.endpoint), names)
    assert names["latest"][2] == ["free", "carrying", "jammed"]
