import numpy as np
import pytest
import torch

from benchmarks.harness.samples import fingerprint
from streamcl.errors import BadOption
from streamcl.learner.tensor.weights import Weights
from streamcl.model import restored_model
from tests.learner.tensor.rig import CLASSES, NETWORKS, group_of, model_of, samples, unsettled

COPYING_DEVICE = "cpu:0"  # torch copies to it, as it does to a GPU.
EVERYTHING = {"snapshots": ["vcl", "film", "prn"], "memory": 16, "prune_epochs": 1, "batch_size": 4}
RULES = ["reg", "bbb", "bbb-reg"]


def teach(model, network, tasks):
    for task in tasks:
        model.boundary(f"task {task}")
        model.learn_many(*samples(network, 10, seed=task))
    return model


def test_a_copy_reaches_the_arrays_only_when_it_is_written_back():
    posterior = unsettled(NETWORKS["mlp"])._posterior
    weights = Weights(posterior, torch.device(COPYING_DEVICE))
    weights.view("mu", "dense0").fill_(7)
    assert (posterior.view("mu", "dense0") != 7).all()
    weights.write_back()
    assert (posterior.view("mu", "dense0") == 7).all()


@pytest.mark.parametrize("network", ["mlp", "conv"])
@pytest.mark.parametrize("rule", RULES)
def test_a_device_that_needs_copies_learns_the_same_model(rule, network):
    shape = NETWORKS[network]
    viewing, copying = (
        teach(model_of(shape, rule=rule, device=device, **EVERYTHING), shape, [0, 1, 0])
        for device in ("cpu", COPYING_DEVICE)
    )
    np.testing.assert_equal(copying.state()["learner"], viewing.state()["learner"])
    assert copying.predict_many(samples(shape, 3)[0]) == viewing.predict_many(samples(shape, 3)[0])


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(BadOption, match="'device' cannot be 'cuda:99'"):
        model_of(NETWORKS["mlp"], device="cuda:99")


@pytest.mark.parametrize("rule", RULES)
def test_a_restart_within_a_batch_leaves_no_trace(rule):
    shape = NETWORKS["conv"]
    unbroken = teach(model_of(shape, rule=rule, **EVERYTHING), shape, [0, 1])
    restarted = restored_model(unbroken.state())
    first, second = (fingerprint(teach(model, shape, [1, 2])) for model in (unbroken, restarted))
    assert first == second


@pytest.mark.parametrize("rule", RULES)
def test_a_batch_that_overflows_teaches_nothing(rule):
    learner = unsettled(NETWORKS["mlp"], rule=rule, batch_size=8)
    xs, ys = samples(NETWORKS["mlp"], 8)
    before = {field: array.copy() for field, array in learner._posterior.arrays.items()}
    learner._trainer.step([group_of(1e30 * xs, np.eye(CLASSES)[ys])])
    np.testing.assert_equal(learner._posterior.arrays, before)


def test_learning_works_where_the_caller_has_switched_gradients_off():
    shape = NETWORKS["mlp"]
    usual = fingerprint(teach(model_of(shape, rule="bbb", **EVERYTHING), shape, [0, 1]))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert (
                fingerprint(teach(model_of(shape, rule="bbb", **EVERYTHING), shape, [0, 1]))
                == usual
            )
