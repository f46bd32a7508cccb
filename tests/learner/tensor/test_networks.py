import numpy as np
import pytest

from streamcl import Classifier, load
from streamcl.learner.posterior import plan_blocks
from streamcl.model import Options
from tests.learner.tensor import reference
from tests.learner.tensor.rig import NETWORKS, copied, samples, unsettled


@pytest.mark.parametrize("network", NETWORKS)
def test_predictions_are_those_of_the_papers_network_at_its_means(network):
    learner = unsettled(NETWORKS[network], snapshots=["film"], random_features=0)
    xs, ys = samples(NETWORKS[network], 4)
    ours = -np.log(learner.values(0, xs, corrected=False)[range(4), ys]).sum()
    wanted = reference.log_loss(learner.options, copied(learner, "mu"), xs, ys)
    assert ours == pytest.approx(float(wanted), rel=1e-4)


def test_resnet18_has_the_usual_eleven_million_weights():
    options = Options.parse({"network": "resnet18", "input_shape": (3, 32, 32)})
    blocks = plan_blocks(options, 0, 10, 1).values()
    # The CIFAR ResNet-18 has 11,173,962. Of those, 4800 channels' batch normalisation takes two
    # each, where ours have one bias.
    assert sum(block.rows * block.units for block in blocks) == 11_173_962 - 4800


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("rule", "snapshots"),
    [("reg", ["prn"]), ("bbb", ["prn", "vcl", "film"]), ("bbb-reg", ["prn"])],
    ids=str,
)
def test_a_pruned_task_stays_identical_to_the_bit(rule, snapshots, network, tmp_path):
    shape = NETWORKS[network]
    model = Classifier(**shape, rule=rule, snapshots=snapshots, memory=32, prune_epochs=1, seed=1)
    asked = samples(shape, 5, seed=9)[0]

    def answers(model, task):
        return [model.predict_proba_one(x, task) for x in asked]

    model.learn_many(*samples(shape, 24))
    model.boundary("second")
    closed = answers(model, "default")
    assert len({answer[0] for answer in closed}) == len(asked)

    xs, ys = samples(shape, 40, seed=1)
    model.learn_many(3 * xs[:20] + 1, ys[:20] + 2)  # Other inputs, and new classes.
    halfway = answers(model, "second")
    assert answers(model, "default") == closed

    model.save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert answers(model, "default") == closed

    model.learn_many(xs[20:], ys[20:])
    model.boundary("third")
    assert answers(model, "second") != halfway
    assert answers(model, "default") == closed
