import pytest
import torch

from streamcl.learner.architecture import convolutions
from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.tensor.layers import Layers
from tests.learner.tensor import reference
from tests.learner.tensor.rig import NETWORKS, copied, step_of, unsettled

DRAWS = 4000


@pytest.mark.parametrize(
    ("network", "name", "shape"), [("mlp", "dense0", (5,)), ("conv", "conv0", (2, 3, 3))]
)
def test_sampled_activations_have_the_moments_that_sampled_weights_give(network, name, shape):
    learner = unsettled(NETWORKS[network], rule="bbb", sigma0=0.5)
    step, random = step_of(learner), torch.Generator().manual_seed(1)
    x = torch.randn(1, *shape, generator=random)
    convolution = next(iter(convolutions(learner.options)), None)
    ours = Layers(step.weights, 0, FREE, step).apply(name, x.expand(DRAWS, *shape), convolution)

    mu, sigma = copied(learner, "mu")[name], 0.5 * copied(learner, "sigma")[name]
    draws = mu + sigma * torch.randn(DRAWS, *mu.shape, generator=random)
    theirs = torch.cat([reference.affine(w, x) for w in draws.float()])

    standard_error = theirs.std(dim=0) * (2 / DRAWS) ** 0.5
    assert ((ours.mean(dim=0) - theirs.mean(dim=0)).abs() < 4 * standard_error).all()
    torch.testing.assert_close(ours.std(dim=0), theirs.std(dim=0), rtol=0.07, atol=0)
