"""Section 1 of the FiLM paper's supplement."""

import numpy as np
import pytest
import torch

from streamcl.learner.tensor.divergence import kl_gradients
from tests.learner.tensor.rig import NETWORKS, copied, model_of, samples, step_of, unsettled

SHALLOW = {"input_shape": (5,), "hidden": (4,)}
VCL_FILM = {"rule": "bbb", "snapshots": ["vcl", "film"], "prior_mix": 1}


def optimal_scale(learner, prior_mu, prior_sigma):
    """c*, for each unit of the first layer."""
    mu = copied(learner, "mu")["dense0"]
    sigma = learner.options.sigma0 * copied(learner, "sigma")["dense0"]
    agreement = (prior_mu * mu / prior_sigma**2).sum(dim=0)
    size = ((sigma**2 + mu**2) / prior_sigma**2).sum(dim=0)
    return (agreement + (agreement**2 + 4 * len(mu) * size).sqrt()) / (2 * size)


def scales(model):
    return copied(model.learner, "mu")["dense0.film/0"][0]


def test_scaling_by_c_star_keeps_the_answers_and_minimises_the_kl():
    learner = unsettled(SHALLOW, **VCL_FILM)
    posterior, xs = learner._posterior, samples(SHALLOW, 10)[0]
    posterior.view("prior", "dense0")[:] = 4
    best = optimal_scale(learner, copied(learner, "anchor")["dense0"], 4 * learner.options.sigma0)
    answers, slopes = learner.values(0, xs, corrected=False), []
    for factor in (0.9 * best.numpy(), 1 / 0.9, 1.1):
        for field in ("mu", "sigma"):
            posterior.view(field, "dense0")[:] *= factor
        posterior.view("mu", "dense0.film/0")[0] /= factor
        np.testing.assert_allclose(learner.values(0, xs, corrected=False), answers, atol=1e-6)
        step = step_of(learner)
        with torch.no_grad():
            by_mu, by_sigma = kl_gradients(step, "dense0")
            slopes.append((by_mu * step.mu["dense0"] + by_sigma * step.sigma["dense0"]).sum(dim=0))
    below, at, above = slopes
    assert below.max() < -0.1
    assert at.abs().max() < 1e-3
    assert above.min() > 0.1


def test_training_finds_c_star_and_the_scales_then_stay_put():
    model = model_of(SHALLOW, **VCL_FILM, batch_size=256, kl_samples=256, rate=0.03)
    xs, ys = samples(SHALLOW, 256)
    ys[::4] = 0  # With noisy labels, nothing is gained by ever larger logits.
    model.learn_many(xs, ys)
    assert optimal_scale(model.learner, 0, 1).min() > 2

    model.learn_many(xs, ys, epochs=600)
    settled = scales(model).abs().max()
    model.learn_many(xs, ys, epochs=600)
    np.testing.assert_allclose(optimal_scale(model.learner, 0, 1), 1, atol=0.1)
    assert scales(model).abs().max() < 1.25 * settled


def test_the_default_rule_keeps_the_scales_bounded():
    """Its pull is a penalty on point estimates, which is the case that the supplement warns of."""
    model = model_of(SHALLOW, snapshots=["film"], scale=True, memory=500)
    largest = []
    for seed in range(4):
        model.learn_many(*samples(SHALLOW, 50_000, seed))
        largest.append(float(scales(model).abs().max()))
    assert 1 < max(largest) < 3
    assert largest[-1] < 1.1 * largest[-2]


@pytest.mark.parametrize("rule", ["reg", "bbb", "bbb-reg"])
@pytest.mark.parametrize(
    ("film", "moved"), [("scale", [1, 0]), ("shift", [0, 1]), ("both", [1, 1])]
)
def test_an_ablation_leaves_the_other_half_at_its_start(film, moved, rule):
    model = model_of(NETWORKS["conv"], rule=rule, snapshots=["film"], film=film)
    model.learn_many(*samples(NETWORKS["conv"], 32))
    for layer in ("conv0", "conv1", "dense0"):
        values = copied(model.learner, "mu")[f"{layer}.film/0"]
        assert (values != torch.tensor([[1], [0]])).any(dim=1).tolist() == moved
