"""`device="cuda"` as a user meets it. CI has no GPU, so these run only where there is one."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import streamcl
from benchmarks.harness.samples import fingerprint
from streamcl import Classifier, Regressor
from tests.learner.tensor.rig import NETWORKS, samples

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")

SNAPSHOTS = {"snapshots": ["vcl", "film", "prn"], "memory": 32, "prune_epochs": 1}
RULES = ["reg", "bbb", "bbb-reg"]


def taught(network, tasks, model=None, **options):
    model = model or Classifier(**{"device": "cuda", "batch_size": 4} | network | options)
    for task in tasks:
        model.boundary(f"task {task}")
        model.learn_many(*samples(network, 62, seed=task), epochs=2)
    return model


@pytest.mark.parametrize("network", ["mlp", "conv"])
@pytest.mark.parametrize("rule", ["reg", "bayes", "sgd", "bbb"])
def test_without_noise_a_gpu_learns_what_a_cpu_learns(rule, network, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    shape, options = NETWORKS[network], {"rule": rule, "sampling": "none", "prior_mix": 1}
    cpu, gpu = (taught(shape, [0], device=name, memory=0, **options) for name in ("cpu", "cuda"))
    xs = samples(shape, 20, seed=9)[0]
    np.testing.assert_allclose(gpu.predict_proba_many(xs), cpu.predict_proba_many(xs), atol=2e-3)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("rule", RULES)
def test_a_saved_model_goes_on_as_it_was_and_answers_on_a_cpu(rule, network, tmp_path):
    shape, path = NETWORKS[network], tmp_path / "model.npz"
    model, xs = taught(shape, [0], rule=rule, **SNAPSHOTS), samples(shape, 20, seed=9)[0]
    model.boundary("task 1")
    model.save(path)
    closed, on_cpu = model.predict_proba_many(xs, "task 0"), streamcl.load(path, device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba_many(xs, "task 0"), closed, atol=0.01)
    restarted = taught(shape, [1], streamcl.load(path))
    assert fingerprint(taught(shape, [1], model)._model) == fingerprint(restarted._model)
    for each in (model, taught(shape, [1], on_cpu)):
        np.testing.assert_allclose(each.predict_proba_many(xs, "task 0"), closed, atol=0.01)


def test_a_rollback_brings_back_the_answers():
    shape = NETWORKS["conv"]
    model, xs = taught(shape, [0], rule="bbb"), samples(shape, 20, seed=9)[0]
    before, snapshot = model.predict_proba_many(xs), model.boundary("task 1")
    assert (taught(shape, [1], model).predict_proba_many(xs) != before).any()
    model.rollback(snapshot)
    np.testing.assert_equal(model.predict_proba_many(xs), before)


def test_a_machine_without_a_gpu_refuses_the_file_until_it_is_given_a_device(tmp_path):
    taught(NETWORKS["conv"], [0]).save(path := tmp_path / "model.npz")
    code = f"import streamcl; print(streamcl.load({str(path)!r}, device='cpu').device)\n"
    command = [sys.executable, "-c", code + f"streamcl.load({str(path)!r})"]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.stdout == "cpu\n"
    assert "'device' cannot be 'cuda'" in result.stderr


@pytest.mark.parametrize("rule", ["reg", "bbb"])
def test_a_regressor_learns_a_sample_at_a_time(rule):
    model = Regressor(device="cuda", rule=rule, rate=0.01, batch_size=8, beta=0.01)
    xs = samples(NETWORKS["mlp"], 1100)[0]
    for x in xs[:1000]:
        model.learn_one(x, 3 * x[0] - x[1])
    errors = [model.predict_one(x) - 3 * x[0] + x[1] for x in xs[1000:]]
    assert np.abs(errors).mean() < 0.8


def test_models_in_several_threads_learn_as_they_do_alone():
    def learned(seed):
        return fingerprint(taught(NETWORKS["conv"], [0, 1], rule="bbb", seed=seed)._model)

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(learned, range(3)))
    assert together == [learned(seed) for seed in range(3)]
