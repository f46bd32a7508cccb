"""Each limit is reached, and then holds without harm."""

import numpy as np
import pytest

from streamcl import Classifier, Regressor
from streamcl.errors import BadOption, OverLimit
from streamcl.schema import limits
from streamcl.schema.batches import Batch
from streamcl.schema.features import Features
from streamcl.schema.labels import Classes
from streamcl.schema.options import Options
from tests.support.estimators import digest

TINY = {"hidden": [1], "memory": 0}


def assert_refused(model, cause, x, y):
    before = digest(model)
    with pytest.raises(OverLimit, match=cause):
        model.learn_one(x, y)
    assert digest(model) == before


def test_features():
    model = Classifier(**TINY)
    assert_refused(model, "16,385 features", np.ones(limits.FEATURES_MAX + 1), 0)
    model.learn_one(np.ones(limits.FEATURES_MAX), 0)
    assert_refused(model, "16,385 features", {"one more": 1}, 0)
    assert model.predict_one({"0": 1, "one more": 1}) == 0


def test_categories_and_classes():
    def read(ids, labels):
        batch = Batch(Features(Options.parse({})), Classes())
        batch.read_inputs([{"id": str(each)} for each in ids])
        batch.read_labels(labels)
        return len(batch.features.categories), len(batch.labels.names)

    assert read(range(1000), range(1000)) == (limits.CATEGORIES_MAX, limits.OUTPUTS_MAX)
    assert read(range(1001), [0] * 1001) == (limits.CATEGORIES_MAX, 1)
    with pytest.raises(OverLimit, match=r"row 1000: .*classes.*use a regressor"):
        read([0] * 1001, range(1001))


def test_targets():
    model = Regressor(**TINY)
    model.learn_one([1], dict.fromkeys(range(limits.OUTPUTS_MAX), 1.0))
    assert_refused(model, "1,001 targets", [1], {"one more": 1.0})


def test_tasks():
    model = Classifier(**TINY)
    for number in range(1, limits.TASKS_MAX):
        model.boundary(str(number))
    with pytest.raises(OverLimit, match="1,001 tasks"):
        model.boundary("one more")
    model.boundary("1")
    assert model.report().task == "1"


def test_names():
    name, model = "é" * limits.NAME_CHARACTERS_MAX, Classifier(**TINY)
    model.learn_one({name: name}, name)
    for x, y in [({name + "!": 1}, name), ({name: name + "!"}, name), ({name: name}, name + "!")]:
        assert_refused(model, "257 characters", x, y)


def test_weights_and_remembered_values():
    with pytest.raises(OverLimit, match="weights"):
        Classifier(hidden=[8000, 8000])
    assert_refused(Classifier(hidden=[4096]), "weights", np.ones(10_000), 0)
    assert_refused(Classifier(memory=100_000), "smaller 'memory'", np.ones(2000), 0)


def test_values_in_a_batch():
    model = Classifier(**TINY)
    model.learn_one(np.ones(1024), 0)
    with pytest.raises(OverLimit, match="send fewer rows"):
        model.predict_many([{}] * (limits.SAMPLE_VALUES_MAX // 1024 + 1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"memori": 10}, "did you mean 'memory'"),
        ({"rule": "adam"}, "choose from 'reg'"),
        ({"snapshots": ["ewc"]}, "choose from 'vcl'"),
        ({"memory": -1}, "'memory' cannot be -1"),
        ({"memory": True}, "'memory' cannot be True"),
        ({"hidden": [0]}, "'hidden' cannot be"),
        ({"rate": float("nan")}, "'rate' cannot be nan"),
        ({"probe_share": 0.9}, "'probe_share' cannot be 0.9"),
        ({"network": "conv"}, "needs 'input_shape'"),
    ],
)
def test_options(options, cause):
    with pytest.raises(BadOption, match=cause):
        Classifier(**options)
