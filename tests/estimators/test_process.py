"""What the default path imports and compiles, seen in a process of its own."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamcl import Classifier

LIFE = """
import gc, json, sys
import numpy as np
from numba.core.dispatcher import Dispatcher
from streamcl import Classifier, Regressor, load
from streamcl.model import warm_up

def signatures():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    ours = [each for each in kernels if each.__module__.startswith("streamcl")]
    ours = [each for each in ours if not each.targetoptions.get("no_cpython_wrapper")]
    return {f"{each.__module__}.{each.__name__}": len(each.signatures) for each in ours}

warm_up()
warmed = signatures()
random = np.random.default_rng(0)
for options in (
    {"memory": 600},
    {"memory": 0, "rule": "sgd", "scale": False, "hidden": ()},
    {"rule": "bayes", "snapshots": ("vcl", "film", "prn"), "prune_drop": 0.1, "memory": 100},
    {"window": 8, "hop": 1, "suspect_as_missing": True, "memory": 100},
):
    for kind, form, width in ((Classifier, int, 3), (Regressor, float, 1)):
        model, xs = kind(**{"hidden": (8,)} | options), random.normal(size=(1200, width))
        ys = (np.arange(len(xs)) // 50 % 2).astype(form)
        model.assess_one(xs[0])
        model.learn_many(np.asfortranarray(xs, np.float32), ys)
        model.boundary("next")
        model.learn_many(xs[:60], ys[:60], epochs=2)
        model.learn_one({"0": 1e30, "gear": "low"}, ys[0])
        model.save(sys.argv[1])
        model = load(sys.argv[1])
        model.observe_one(xs[0])
        model.label_span(-1e9, 1e9, ys[0])
        model.predict_one(xs[0].tolist(), task="auto")
        model.predict_many(xs[:20:2])
        model.assess_one(xs[0])
        model.report()
print(json.dumps({"warmed": warmed, "used": signatures(), "modules": list(sys.modules)}))
"""


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    path = tmp_path_factory.mktemp("process") / "model.npz"
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", LIFE, str(path)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_the_default_path_never_imports_torch_or_the_service(life):
    assert "numba" in life["modules"]
    assert {"torch", "zmq", "prometheus_client", "scipy.stats"}.isdisjoint(life["modules"])


def test_nothing_compiles_after_warming_up(life):
    assert len(life["warmed"]) >= 10
    assert [name for name, signatures in life["warmed"].items() if signatures != 1] == []
    assert life["used"] == life["warmed"]


def test_threads_that_share_an_estimator_get_right_answers():
    xs = np.random.default_rng(0).normal(size=(3000, 4))
    model = Classifier()
    model.learn_many(xs, xs[:, 0] > 0)
    samples = [xs[xs[:, 0] > 1].tolist() * 10, xs[xs[:, 0] < -1].tolist() * 10]
    with ThreadPoolExecutor(2) as pool:
        said = [*pool.map(lambda own: {model.predict_one(x) for x in own}, samples)]
    assert said == [{True}, {False}]
